"""A pure-Python tape over NumPy: what the compiled core has to beat.

It does only what the workloads need, and does it as quickly as readable Python allows. It checks
nothing and has no views or version counters, all of which works in its favour.
"""

from benchmarks.baseline import tape as autograd
from benchmarks.baseline.operators import Tensor, exp, from_numpy, linalg, sin, sqrt, tanh

__all__ = ["Tensor", "autograd", "exp", "from_numpy", "linalg", "sin", "sqrt", "tanh"]
