"""The parts of `score`: what is scored, the stream of images, and Algorithm 3."""
