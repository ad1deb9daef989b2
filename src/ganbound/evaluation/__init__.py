"""Applies the `Estimator` to image sets and candidates, for every command."""
