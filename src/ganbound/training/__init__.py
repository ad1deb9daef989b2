"""The training step and loop, resumable state, time budgets and devices."""
