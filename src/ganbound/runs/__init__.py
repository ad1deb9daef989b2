"""Starts, resumes, opens and migrates runs, and owns the output directory of every command."""
