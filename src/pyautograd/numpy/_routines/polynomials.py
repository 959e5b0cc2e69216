"""Polynomials, as coefficients from the highest power down."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd import Tensor
from pyautograd.numpy._routines.conversion import promoted
from pyautograd.numpy._routines.functions import implements
from pyautograd.numpy._routines.linalg import lstsq


@implements("polyval")
def polyval(p: Tensor, x: Tensor) -> Tensor:
    if len(p):
        p, x = promoted(p, x)
    total = pa.zeros_like(x)
    for coefficient in p.unbind(0):
        total = total * x + coefficient
    return total


def _termwise(combine: Callable[..., Any]) -> Callable[..., Tensor]:
    def routine(a1: Tensor, a2: Tensor) -> Tensor:
        terms = [pa.atleast_1d(a) for a in (a1, a2)]
        length = max(map(len, terms))
        return combine(*(pa.cat([a.new_zeros(length - len(a), *a.shape[1:]), a]) for a in terms))

    return routine


implements("polyadd")(_termwise(np.add))
implements("polysub")(_termwise(np.subtract))


@implements("polyder")
def polyder(p: Tensor, m: int = 1) -> Tensor:
    if m < 0:
        raise ValueError(f"The order of a derivative cannot be {m}.")
    for _ in range(min(int(m), len(p) + 1)):
        p = pa.mul(*promoted(p[:-1], np.arange(len(p) - 1, 0, -1)))
    return p


@implements("vander")
def vander(x: Tensor, N: int | None = None, increasing: bool = False) -> Tensor:
    return pa.vander(promoted(x, np.zeros(0, int))[0], N, increasing)


@implements("polyfit")
def polyfit(
    x: Tensor,
    y: Tensor,
    deg: int,
    rcond: float | None = None,
    full: bool = False,
    w: Tensor | None = None,
    cov: bool | str = False,
) -> Any:
    if deg < 0 or x.ndim != 1 or not len(x) or y.ndim not in (1, 2) or len(y) != len(x):
        raise ValueError("np.polyfit needs deg >= 0, a vector x, and a row of y for each of x.")
    terms = int(deg) + 1
    x = promoted(x, 0.0)[0]
    rcond = len(x) * pa.finfo(x.real.dtype).eps if rcond is None else rcond
    design, columns = promoted(vander(x, terms), y.reshape(len(y), -1))
    if w is not None:
        design, columns = promoted(design * w.unsqueeze(1), columns * w.unsqueeze(1))
    scale = design.norm(2, 0)
    design = design / scale

    def unscaled(solution: Tensor) -> Tensor:
        return (solution / scale.unsqueeze(1)).reshape(terms, *y.shape[1:])

    if not full and not cov:  # The rest reads the rank, which `vmap` cannot.
        return unscaled(pa.linalg.lstsq(design, columns, rcond).solution)
    solution, residuals, rank, singular_values = lstsq(design, columns, rcond)
    if full:
        return unscaled(solution), residuals, rank, singular_values, rcond
    spread = pa.linalg.inv(design.mT @ design) / pa.outer(scale, scale)
    spread = spread if x.is_complex() else spread.real
    spread = spread if y.ndim == 1 else spread.unsqueeze(-1)
    if cov == "unscaled":
        return unscaled(solution), spread
    if len(x) <= terms:
        raise ValueError("Scaling the covariance needs more points than coefficients.")
    return unscaled(solution), spread * residuals / (len(x) - terms)
