"""Arguments and terminal output. Importing this package does not import PyTorch."""
