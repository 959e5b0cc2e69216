"""Special functions of tensors, below `pyautograd.special`, `scipy.special` and the real ufuncs."""

from pyautograd._special import (  # noqa: F401  (each covers its ufuncs)
    bessel,
    elementary,
    elliptic,
    faddeeva,
    gamma,
    incomplete,
    polynomials,
)
from pyautograd._special.elementary import IN_NUMPY
from pyautograd._special.rules import OPERATORS, call

__all__ = ["IN_NUMPY", "OPERATORS", "call"]
