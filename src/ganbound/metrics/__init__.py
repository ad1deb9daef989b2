"""Distances between images and between image sets, and statistics for validation."""
