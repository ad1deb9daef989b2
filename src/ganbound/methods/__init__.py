"""Training methods: one module for each, with its networks and losses."""
