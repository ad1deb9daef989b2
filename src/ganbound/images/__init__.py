"""Find, decode, scale and batch images; generate the demo task."""
