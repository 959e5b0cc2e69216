"""The routines of `scipy.linalg`. Importing a module puts its routines in `FUNCTIONS`."""

from pyautograd.scipy._linalg import (
    banded,
    constructors,
    factors,
    matrix_functions,
    riccati,
    solvers,
    spectra,
)
from pyautograd.scipy._linalg.common import FUNCTIONS

__all__ = [
    "FUNCTIONS",
    "banded",
    "constructors",
    "factors",
    "matrix_functions",
    "riccati",
    "solvers",
    "spectra",
]
