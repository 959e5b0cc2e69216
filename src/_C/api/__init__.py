"""The public Tensor class."""
