"""Special functions of tensors, below `pyautograd.special`, `scipy.special` and the real ufuncs."""

from pyautograd._special.ufuncs import IN_NUMPY, OPERATORS

__all__ = ["IN_NUMPY", "OPERATORS"]
