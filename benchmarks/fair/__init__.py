"""Whole models, from ndarray to ndarray, with each peer written as its own experts would."""
