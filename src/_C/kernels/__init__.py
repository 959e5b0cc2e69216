"""Loops over arrays. They know nothing of gradients."""
