"""Verifies on the pixels that stored outputs are paired and aligned with their inputs."""
