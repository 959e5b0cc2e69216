"""Bessel and Airy functions."""

from __future__ import annotations

import math

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._special.rules import (
    Routine,
    call,
    from_scipy,
    real_only,
    ufunc,
)
from pyautograd._special.slopes import (
    ive_slope,
    kve_slope,
)


def _neighbours(name: str, below: float, above: float) -> Routine:
    """The derivative of a Bessel function, from those of the orders next to it."""
    return lambda y, v, x: below * call(name, v - 1, x) + above * call(name, v + 1, x)


ufunc("jv", None, _neighbours("jv", 0.5, -0.5))
ufunc("yv", None, _neighbours("yv", 0.5, -0.5))
ufunc("iv", None, _neighbours("iv", 0.5, 0.5))
ufunc("kv", None, _neighbours("kv", -0.5, -0.5))
ufunc("ive", None, lambda y, v, x: ive_slope(v, x))
ufunc("kve", None, lambda y, v, x: kve_slope(v, x))
ufunc("j0", lambda y, x: -call("j1", x))
ufunc("y0", lambda y, x: -call("y1", x))
ufunc("i0", lambda y, x: call("i1", x))
ufunc("k0", lambda y, x: -call("k1", x))
ufunc("j1", lambda y, x: (call("j0", x) - call("jv", x.new_full((), 2), x)) / 2)
ufunc("y1", lambda y, x: call("y0", x) - y / x)
ufunc("i1", lambda y, x: call("i0", x) / 2 + call("iv", x.new_full((), 2), x) / 2)
ufunc("k1", lambda y, x: -call("k0", x) - y / x)
ufunc("i0e", lambda y, x: ive_slope(pa.zeros_like(x), x))
ufunc("i1e", lambda y, x: ive_slope(pa.ones_like(x), x))
ufunc("k0e", lambda y, x: kve_slope(pa.zeros_like(x), x))
ufunc("k1e", lambda y, x: kve_slope(pa.ones_like(x), x))

ufunc("yn", None, lambda y, n, x: _neighbours("yv", 0.5, -0.5)(y, n.to(x.dtype).trunc(), x))
ufunc("kn", None, lambda y, n, x: _neighbours("kv", -0.5, -0.5)(y, n.to(x.dtype).trunc(), x))
ufunc("airy", lambda ai, aip, bi, bip, x: (aip, x * ai, bip, x * bi), outputs=4)

# The signs of the orders below and above in a spherical function's derivative.
_SIGNS = {"jn": (1, -1), "yn": (1, -1), "in": (1, 1), "kn": (-1, -1)}


def spherical_slope(kind: str, n: Tensor, x: Tensor) -> Tensor:
    (below, above), function = _SIGNS[kind], SPHERICAL[kind]
    terms = below * n * function((n - 1).abs(), x) + above * (n + 1) * function(n + 1, x)
    return pa.where(n < 0, math.nan, terms / (2 * n + 1))


def _spherical(kind: str) -> Routine:
    return from_scipy(f"spherical_{kind}", None, lambda y, n, x: spherical_slope(kind, n, x))


# Of an integer order and a real argument.
SPHERICAL = {kind: real_only(_spherical(kind)) for kind in _SIGNS}
