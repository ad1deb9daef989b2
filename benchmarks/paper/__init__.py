"""The paper's Table 1, and the lecture's ring experiment. See `python -m benchmarks paper -h`."""
