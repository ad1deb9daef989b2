"""Generator and discriminator architectures, and pretrained vision models."""
