"""Rankings and estimates against true errors. See `python -m benchmarks accuracy --help`."""
