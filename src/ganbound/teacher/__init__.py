"""Computes what the method `transport` learns from, once for each run."""
