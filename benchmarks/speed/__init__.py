"""The speed suite. Each benchmark module has `run_benchmark` and its table's `COLUMNS`."""
