"""Elliptic integrals and Jacobi's elliptic functions.

The textbook derivatives are 0 / 0 at `m = 0` and at equal arguments. So each is taken under the
integral sign, where it only raises a power in Carlson's integral of `prod((t + z) ** -power)`.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from pyautograd import Tensor
from pyautograd._special.rules import (
    Routine,
    by_rows,
    elementwise,
    ufunc,
)

_STEP, _MARGIN = 0.4, 80.0  # of the trapezoid rule in log(t); the integrand falls as sqrt or faster


def _integral(powers: tuple[float, ...], *columns: np.ndarray) -> np.ndarray:
    z = np.hstack(np.broadcast_arrays(*columns))
    logs = np.log(z)
    sizes = np.where(np.isfinite(logs), logs, 0.0)
    low = sizes.min(axis=1, keepdims=True) - _MARGIN
    s = low + np.arange(0, np.max(sizes - low) + _MARGIN, _STEP)
    exponent = s - sum(p * np.logaddexp(s, logs[:, [j]]) for j, p in enumerate(powers))
    total = np.exp(exponent).sum(axis=1, keepdims=True) * _STEP
    return np.where((z == 0) @ np.array(powers)[:, None] >= 1, np.inf, total)


def _carlson_partial(powers: tuple[float, ...], position: int, y: Any, *z: Tensor) -> Tensor:
    raised = tuple(p + (j == position) for j, p in enumerate(powers))
    return -powers[position] * _carlson(raised, *z)


_CARLSON = {
    n: elementwise(f"carlson{n}", n, by_rows(_integral), _carlson_partial) for n in (2, 3, 4)
}


def _carlson(powers: tuple[float, ...], *z: Tensor) -> Tensor:
    return _CARLSON[len(z)](*z, params=powers)


def _symmetric(name: str, factor: float, *powers: float) -> None:
    def partial(position: int) -> Routine:
        return lambda y, *z: factor * _carlson_partial(powers, position, y, *z)

    ufunc(name, *map(partial, range(len(powers))))


def _elliprg_slope(x: Tensor, y: Tensor, z: Tensor) -> Tensor:
    return _carlson((-1, 1.5, 0.5, 0.5), x.new_zeros(()), x, y, z) / 8


_symmetric("elliprc", 0.5, 0.5, 1)
_symmetric("elliprf", 0.5, 0.5, 0.5, 0.5)
_symmetric("elliprd", 1.5, 0.5, 0.5, 1.5)
_symmetric("elliprj", 1.5, 0.5, 0.5, 0.5, 1)
ufunc(
    "elliprg",
    lambda r, x, y, z: _elliprg_slope(x, y, z),
    lambda r, x, y, z: _elliprg_slope(y, z, x),
    lambda r, x, y, z: _elliprg_slope(z, x, y),
)


def _legendre_values(params: tuple[int, float], phi: np.ndarray, m: np.ndarray) -> np.ndarray:
    """The integral of `sin(t) ** (2 * n) * (1 - m * sin(t) ** 2) ** -power` from 0 to `phi`."""
    n, power = params
    powers, one = (0.5, power, n + 1 - power), np.ones_like(m)
    periods = np.round(phi / np.pi)
    sine = np.sin(phi) * (-1) ** periods
    result = sine ** (2 * n + 1) * _integral(powers, np.cos(phi) ** 2, 1 - m * sine**2, one) / 2
    if periods.any():
        result += np.where(periods == 0, 0, periods * _integral(powers, 0 * one, 1 - m, one))
    return result


def _legendre_partial(
    params: tuple[int, float], position: int, y: Any, phi: Tensor, m: Tensor
) -> Tensor:
    n, power = params
    if position == 1:
        return power * _LEGENDRE(phi, m, params=(n + 1, power + 1))
    square = phi.sin().square()
    return square**n * (1 - m * square) ** -power


def _legendre(name: str, power: float) -> None:
    ufunc(name, *(functools.partial(_legendre_partial, (0, power), i) for i in range(2)))


def _complete_slope(power: float, p: Tensor) -> Tensor:
    """In `m = 1 - p`."""
    return power / 2 * _carlson((0.5, 1 - power, 1 + power), p.new_zeros(()), p.new_ones(()), p)


def _jacobi_by_argument(
    sn: Tensor, cn: Tensor, dn: Tensor, ph: Tensor, u: Tensor, m: Tensor
) -> Any:
    return cn * dn, -sn * dn, -m * sn * cn, dn


def _jacobi_by_parameter(
    sn: Tensor, cn: Tensor, dn: Tensor, ph: Tensor, u: Tensor, m: Tensor
) -> Any:
    turn = -dn * _legendre_partial((0, 0.5), 1, None, ph, m)  # from ellipkinc(ph, m) = u
    return cn * turn, -sn * turn, -(sn * sn / 2 + m * sn * cn * turn) / dn, turn


_LEGENDRE = elementwise("legendre_integral", 2, by_rows(_legendre_values), _legendre_partial)
_legendre("ellipkinc", 0.5)
_legendre("ellipeinc", -0.5)
ufunc("ellipk", lambda y, m: _complete_slope(0.5, 1 - m))
ufunc("ellipkm1", lambda y, p: -_complete_slope(0.5, p))
ufunc("ellipe", lambda y, m: _complete_slope(-0.5, 1 - m))
ufunc("ellipj", _jacobi_by_argument, _jacobi_by_parameter, outputs=4)
