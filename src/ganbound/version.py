"""The release number. Package metadata is absent when the source runs from PYTHONPATH."""

VERSION = "0.1.0"
