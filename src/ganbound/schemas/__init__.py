"""Settings, the manifest and results. Importing them does not import PyTorch."""
