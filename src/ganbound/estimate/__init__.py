"""Label-free error estimation. Tensors in, scores out: no files, training or wording."""
