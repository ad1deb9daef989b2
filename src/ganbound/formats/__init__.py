"""Decoding and encoding of image and volume files."""
