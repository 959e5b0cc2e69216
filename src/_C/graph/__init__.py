"""Tensors, nodes, saved values, hooks and per-thread modes."""
