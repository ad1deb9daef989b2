"""Atomic writes, digests, output directory checks and safetensors files."""
