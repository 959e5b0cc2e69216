"""`scipy.integrate`: initial value problems, quadrature and rules for samples."""

from pyautograd.scipy._mirror import mirror as _mirror
from pyautograd.scipy.integrate._fixed_rules import (
    cumulative_simpson,
    cumulative_trapezoid,
    fixed_quad,
    romb,
    simpson,
    trapezoid,
)
from pyautograd.scipy.integrate._ivp import odeint, solve_ivp
from pyautograd.scipy.integrate._multiple import dblquad, tplquad
from pyautograd.scipy.integrate._quadrature import quad, quad_vec

__all__ = [
    "cumulative_simpson",
    "cumulative_trapezoid",
    "dblquad",
    "fixed_quad",
    "odeint",
    "quad",
    "quad_vec",
    "romb",
    "simpson",
    "solve_ivp",
    "tplquad",
    "trapezoid",
]
__getattr__, __dir__ = _mirror(__name__)
