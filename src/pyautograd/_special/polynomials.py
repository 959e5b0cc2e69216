"""Orthogonal polynomials. The derivative of each is one of the degree below."""

from __future__ import annotations

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._special.rules import (
    Routine,
    call,
    ufunc,
)


def _below(name: str, n: Tensor, *others: Tensor | float) -> Tensor:
    """The polynomial of degree `n - 1`, and zero if `n` is."""
    return pa.where(n == 0, 0.0, call(name, pa.where(n == 0, n, n - 1), *others))


def _legendre_slope(n: Tensor, x: Tensor) -> Tensor:
    return _below("eval_gegenbauer", pa.where(n <= -1, -n - 1, n), 1.5, x)


def _chebyt_slope(n: Tensor, x: Tensor) -> Tensor:
    return n.abs() * _below("eval_chebyu", n.abs(), x)


def _chebyu_slope(n: Tensor, x: Tensor) -> Tensor:
    degree = pa.where(n <= -1, -n - 2, n)
    return 2 * (n + 1).sign() * _below("eval_gegenbauer", pa.where(n == -1, 0, degree), 2, x)


def _cover(name: str, slope: Routine) -> None:
    """`slope` takes the ufunc's operands, and is the derivative in the last."""
    fixed = [None] * (slope.__code__.co_argcount - 1)
    ufunc(f"eval_{name}", *fixed, lambda y, *inputs: slope(*inputs))


_cover("legendre", _legendre_slope)
_cover("chebyt", _chebyt_slope)
_cover("chebyu", _chebyu_slope)
_cover("sh_legendre", lambda n, x: 2 * _legendre_slope(n, 2 * x - 1))
_cover("sh_chebyt", lambda n, x: 2 * _chebyt_slope(n, 2 * x - 1))
_cover("sh_chebyu", lambda n, x: 2 * _chebyu_slope(n, 2 * x - 1))
_cover("chebyc", lambda n, x: _chebyt_slope(n, x / 2))
_cover("chebys", lambda n, x: _chebyu_slope(n, x / 2) / 2)
_cover("gegenbauer", lambda n, a, x: 2 * a * _below("eval_gegenbauer", n, a + 1, x))
_cover("jacobi", lambda n, a, b, x: (n + a + b + 1) / 2 * _below("eval_jacobi", n, a + 1, b + 1, x))
_cover("laguerre", lambda n, x: -_below("eval_genlaguerre", n, 1, x))
_cover("genlaguerre", lambda n, a, x: -_below("eval_genlaguerre", n, a + 1, x))
_cover("hermite", lambda n, x: 2 * n * _below("eval_hermite", n, x))
_cover("hermitenorm", lambda n, x: n * _below("eval_hermitenorm", n, x))
