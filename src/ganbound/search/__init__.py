"""Search over configurations: the Hyperband schedule, executors, and the evaluation of trials."""
