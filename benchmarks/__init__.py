"""Accuracy and speed benchmarks, and the paper's experiments. See `python -m benchmarks --help`."""
