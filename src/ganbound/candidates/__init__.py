"""Candidate discovery, and one loader for each candidate format."""
