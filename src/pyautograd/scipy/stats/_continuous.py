"""The continuous distributions."""

from __future__ import annotations

from pyautograd._densities import continuous as density
from pyautograd._densities.elementary import LOG_ROOT_2PI
from pyautograd._special import OPERATORS
from pyautograd.scipy.stats._univariate import Family, Tails

NORMAL = Tails(
    lambda upper, z: OPERATORS["ndtr"](-z if upper else z),
    lambda upper, z: OPERATORS["log_ndtr"](-z if upper else z),
    lambda upper, q: OPERATORS["ndtri"](q) * (-1 if upper else 1),
)
FAMILIES = {
    "norm": Family("", density.normal, NORMAL, lambda: LOG_ROOT_2PI + 0.5, lambda: (0, 1, 0, 0))
}
