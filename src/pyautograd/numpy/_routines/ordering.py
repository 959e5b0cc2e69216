"""NumPy's order of complex numbers: by the real part, and then by the imaginary one."""

from __future__ import annotations

import math
from collections.abc import Callable

import pyautograd as pa
from pyautograd import Tensor

Binary = Callable[[Tensor, Tensor], Tensor]


def comparison(compare: Binary) -> Binary:
    """Extend `<`, `<=`, `>` or `>=` to complex tensors."""

    def routine(a: Tensor, b: Tensor) -> Tensor:
        if not a.is_complex():
            return compare(a, b)
        holds = pa.where(a.real == b.real, compare(a.imag, b.imag), compare(a.real, b.real))
        return holds & ~a.isnan() & ~b.isnan()

    return routine


def choice(choose: Binary, keeps_first: Binary, skip_nan: bool) -> Binary:
    """Extend an elementwise maximum or minimum to complex tensors."""

    def routine(a: Tensor, b: Tensor) -> Tensor:
        if not a.is_complex():
            return choose(a, b)
        return pa.where(comparison(keeps_first)(a, b) | (b if skip_nan else a).isnan(), a, b)

    return routine


maximum = choice(pa.maximum, pa.ge, skip_nan=False)
minimum = choice(pa.minimum, pa.le, skip_nan=False)


def position_of_extreme(rows: Tensor, largest: bool) -> Tensor:
    """Where each row has its first NaN, or else its first largest or smallest value."""
    if not rows.is_complex():
        rows = rows.long() if rows.dtype is pa.bool else rows
        return rows.argmax(-1) if largest else rows.argmin(-1)
    rows = rows.detach() if largest else -rows.detach()
    leading = rows.real == rows.real.amax(-1, keepdim=True)
    leading = leading & (rows.imag == rows.imag.where(leading, -math.inf).amax(-1, keepdim=True))
    return (2 * rows.isnan() + leading).argmax(-1)


def sorted_with_order(a: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """A stable sort, with NaN last."""
    if not a.is_complex():
        return a.sort(dim=axis, stable=True)
    real, imag = a.detach().real, a.detach().imag
    order = imag.argsort(dim=axis, stable=True)
    for key in (real, 2 * real.isnan() + imag.isnan()):
        order = order.gather(axis, key.gather(axis, order).argsort(dim=axis, stable=True))
    return a.gather(axis, order), order
