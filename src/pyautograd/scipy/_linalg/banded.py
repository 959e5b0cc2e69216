"""Banded systems, in LAPACK's storage: `ab[upper + i - j, j]` is `a[i, j]`."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import numpy as np

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._C.dispatch.primitive import INPUTS, RESULT, Primitive
from pyautograd.linalg._common import add_present
from pyautograd.scipy._linalg.common import (
    covered,
    each_matrix,
    hermitian,
    leave_constants_to_scipy,
    matrix,
    on_columns,
    operands,
    scipys,
)

_SMALLEST_BLOCK = 32  # of `cholesky_banded`; smaller ones would spend their time in Python


class _Band(NamedTuple):
    lower: int
    upper: int
    is_positive: bool = False

    def offsets(self) -> range:
        """`i - j` for each row of the storage."""
        return range(-self.upper, self.lower + 1)

    def transposed(self) -> _Band:
        return _Band(self.upper, self.lower, self.is_positive)


def _shifted(x: Tensor, offset: int, dim: int = -1) -> Tensor:
    """`x` moved to later indices, with zeros moved in."""
    size, shape = x.shape[dim], list(x.shape)
    shape[dim] = gap = min(abs(offset), size)
    if offset < 0:
        return pa.cat([x.narrow(dim, gap, size - gap), x.new_zeros(shape)], dim)
    return pa.cat([x.new_zeros(shape), x.narrow(dim, 0, size - gap)], dim)


def _adjoint(ab: Tensor, band: _Band) -> Tensor:
    rows = [_shifted(row, d) for row, d in zip(ab.unbind(-2), band.offsets(), strict=True)]
    return pa.stack(rows[::-1], -2).conj()


class _SolveBanded(Primitive):
    name = "scipy.linalg.solve_banded"
    saves = INPUTS | RESULT

    def kernel(self, band: _Band, ab: np.ndarray, b: np.ndarray) -> np.ndarray:
        if band.is_positive and ab.shape[-1] > 1:
            solver = partial(scipys("solveh_banded"), check_finite=False)
            return each_matrix(solver, ab[..., : band.upper + 1, :], b)
        return each_matrix(partial(scipys("solve_banded"), band[:2], check_finite=False), ab, b)

    def vjp(self, call: Any, grad: Tensor) -> tuple[Tensor | None, Tensor]:
        band = call.params
        grad_b = self(_adjoint(call.input(0), band), grad, params=band.transposed())
        if not call.needs(0):
            return None, grad_b
        x = -call.result(0).conj()
        return pa.stack(
            [(_shifted(grad_b, -d, -2) * x).sum(-1) for d in band.offsets()], -2
        ), grad_b

    def jvp(self, call: Any, tangent_ab: Tensor | None, tangent_b: Tensor | None) -> Tensor:
        terms, x = [tangent_b], -call.result(0)
        if tangent_ab is not None:
            rows = zip(tangent_ab.unbind(-2), call.params.offsets(), strict=True)
            terms += [_shifted(row.unsqueeze(-1) * x, d, -2) for row, d in rows]
        return self(call.input(0), add_present(*terms), params=call.params)


_SOLVE = _SolveBanded()


def solve_tridiagonal(a: Tensor, b: Tensor) -> Tensor:
    """Solve with the three middle diagonals of a dense matrix."""
    rows = [a.roll(-d, -2).diagonal(0, -2, -1) for d in (-1, 0, 1)]
    return _SOLVE(pa.stack(rows, -2), b, params=_Band(1, 1))


def _as_lower(ab: Tensor, lower: bool) -> Tensor:
    """The lower band of a Hermitian matrix or of its Cholesky factor, from either band."""
    return ab if lower else _adjoint(ab, _Band(0, ab.shape[-2] - 1))


@covered
def solve_banded(
    l_and_u: Any,
    ab: Any,
    b: Any,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Tensor:
    """Solve with a matrix of `l_and_u` diagonals below and above the main one."""
    ab, b = operands(check_finite, ab, b)
    lower, upper = map(int, l_and_u)
    return on_columns(partial(_SOLVE, params=_Band(lower, upper)), matrix(ab), b)


@covered
def solveh_banded(
    ab: Any,
    b: Any,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    lower: bool = False,
    check_finite: bool = True,
) -> Tensor:
    """Solve with a positive definite matrix, given by its upper or lower band."""
    ab, b = operands(check_finite, ab, b)
    below, width = _as_lower(matrix(ab), lower), ab.shape[-2] - 1
    above, middle = _adjoint(below, _Band(width, 0))[..., :-1, :], below[..., :1, :].real
    whole = pa.cat([above, middle.to(ab.dtype), below[..., 1:, :]], -2)
    return on_columns(partial(_SOLVE, params=_Band(width, width, True)), whole, b)


@covered
def cho_solve_banded(
    cb_and_lower: Any, b: Any, overwrite_b: bool = False, check_finite: bool = True
) -> Tensor:
    """Solve `a @ x = b`, given `cholesky_banded` of `a`."""
    cb, lower = cb_and_lower
    cb, b = operands(check_finite, cb, b)
    band = _Band(matrix(cb).shape[-2] - 1, 0)

    def solver(L: Tensor, b: Tensor) -> Tensor:
        return _SOLVE(_adjoint(L, band), _SOLVE(L, b, params=band), params=band.transposed())

    return on_columns(solver, _as_lower(cb, lower), b)


def _lower_factor(ab: Tensor) -> Tensor:
    """The factor of a lower band, which is block bidiagonal: a dense factorisation per block."""
    *lead, rows, n = ab.shape
    size = min(n, max(rows - 1, _SMALLEST_BLOCK))
    # A panel is a diagonal block with the block below it, and holds `size` columns of the band.
    depth = pa.arange(2 * size).unsqueeze(-1) - pa.arange(size)
    in_band, row_of = (depth >= 0) & (depth < rows), depth.clamp(0, rows - 1)
    place = (pa.arange(rows).unsqueeze(-1) + pa.arange(size)).clamp(max=2 * size - 1)
    parts, beside = [], None
    for start in range(0, n, size):
        width = min(size, n - start)
        index = row_of[:, :width].expand(*lead, 2 * size, width)
        panel = pa.where(in_band[:, :width], ab[..., start : start + width].gather(-2, index), 0)
        block = hermitian(panel[..., :width, :], lower=True)
        if beside is not None:
            block = block - beside[..., :width, :] @ beside[..., :width, :].mH
        L = pa.linalg.cholesky(block)
        beside = pa.linalg.solve_triangular(L.mH, panel[..., width:, :], upper=True, left=False)
        parts.append(
            pa.cat([L, beside], -2).gather(-2, place[:, :width].expand(*lead, rows, width))
        )
    return pa.cat(parts, -1)


@covered
def cholesky_banded(
    ab: Any, overwrite_ab: bool = False, lower: bool = False, check_finite: bool = True
) -> Tensor:
    """The band of the Cholesky factor. Its unused corner is that of `ab`."""
    ab = matrix(*operands(check_finite, ab))
    leave_constants_to_scipy(ab)
    rows, n = ab.shape[-2:]
    is_used = pa.arange(rows).unsqueeze(-1) + pa.arange(n) < n
    factor = _lower_factor(pa.where(is_used, _as_lower(ab, lower), 0))
    if lower:
        return pa.where(is_used, factor, ab)
    return pa.where(is_used.flip(0, 1), _adjoint(factor, _Band(rows - 1, 0)), ab)
