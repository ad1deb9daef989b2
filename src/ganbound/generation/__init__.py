"""Generators from noise, and the comparison of generated and real image sets."""
