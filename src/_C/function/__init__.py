"""Custom Functions and the backward pass."""
