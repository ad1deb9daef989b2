"""Trains candidates and witnesses, and holds the algorithms of the paper."""
