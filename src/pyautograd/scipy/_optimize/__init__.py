"""The routines of `scipy.optimize`. Importing a module puts its routines in `FUNCTIONS`."""

from pyautograd.scipy._optimize import fits, minima, roots
from pyautograd.scipy._optimize.problem import FUNCTIONS

__all__ = ["FUNCTIONS", "fits", "minima", "roots"]
