"""The primitives of interpolation: finding a point's interval, and solving for coefficients."""

from __future__ import annotations

from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._C.dispatch.primitive import INPUTS, RESULT, Primitive
from pyautograd.scipy._mirror import original

_WIDEST_BAND = 32  # A periodic system has corners, so its band is the whole matrix.


class _Locate(Primitive):
    name = "locate"
    differentiable = False

    def kernel(self, params: Any, breaks: np.ndarray, points: np.ndarray) -> np.ndarray:
        if breaks.ndim > 1:
            found = np.empty(points.shape, np.int64)
            for item in np.ndindex(breaks.shape[:-1]):
                found[item] = self.kernel(params, breaks[item], points[item])
            return found
        inner = breaks[1:-1]
        if breaks[0] > breaks[-1]:
            inner, points = -inner, -points
        return inner.searchsorted(points, params).astype(np.int64, copy=False)


_LOCATE = _Locate()


def locate(breaks: Tensor, points: Tensor, side: str = "right") -> Tensor:
    """The interval of each point, or the nearest. A break belongs to the interval on its `side`."""
    return _LOCATE(breaks, points, params=side)


def _solve(entries: np.ndarray, rows: np.ndarray, columns: np.ndarray, rhs: np.ndarray) -> Any:
    size, offsets = len(rhs), rows - columns
    lower, upper = max(offsets.max(), 0), max(-offsets.min(), 0)
    if lower + upper > _WIDEST_BAND:
        matrix = original("scipy.sparse.csc_array")((entries, (rows, columns)), (size, size))
        return original("scipy.sparse.linalg.splu")(matrix.astype(rhs.dtype)).solve(rhs)
    band = np.bincount((upper + offsets) * size + columns, entries, (lower + upper + 1) * size)
    solve_banded = original("scipy.linalg.solve_banded")
    return solve_banded((lower, upper), band.reshape(-1, size), rhs, check_finite=False)


def _spread(index: Tensor, like: Tensor) -> Tensor:
    return index.unsqueeze(-1).expand(*index.shape, like.shape[-1])


class _SolveCoefficients(Primitive):
    """Operands: a real matrix's entries, their rows and columns, and columns to solve for.

    Entries at one place add up.
    """

    saves = INPUTS | RESULT

    def kernel(self, params: None, *inputs: np.ndarray) -> np.ndarray:
        solution = np.empty(inputs[3].shape, inputs[3].dtype)
        for item in np.ndindex(solution.shape[:-2]) if solution.size else ():
            solution[item] = _solve(*[x[item] for x in inputs])
        return solution

    def vjp(self, call: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        entries, rows, columns = map(call.input, range(3))
        adjoint = self(entries, columns, rows, grad)
        if not call.needs(0):
            return None, None, None, adjoint
        met = call.result().gather(-2, _spread(columns, grad)).conj()
        return -(adjoint.gather(-2, _spread(rows, grad)) * met).real.sum(-1), None, None, adjoint

    def jvp(self, call: Any, *tangents: Tensor | None) -> Tensor:
        entries, rows, columns = map(call.input, range(3))
        solution = call.result()
        change = pa.zeros_like(solution) if tangents[3] is None else tangents[3]
        if tangents[0] is not None:
            terms = tangents[0].unsqueeze(-1) * solution.gather(-2, _spread(columns, solution))
            change = change.scatter_add(-2, _spread(rows, solution), -terms)
        return self(entries, rows, columns, change)


_SOLVE = _SolveCoefficients()


def solve_equations(equations: list[tuple[Tensor, Tensor, Tensor]]) -> Tensor:
    """Solve blocks of (weights, their unknowns' numbers, right sides). Each row is an equation."""
    rhs = pa.cat([block[2] for block in equations])
    entries, columns = (pa.cat([block[i].reshape(-1) for block in equations]) for i in (0, 1))
    widths = np.concatenate([np.full(*block[0].shape) for block in equations])
    rows = pa.tensor(np.repeat(np.arange(len(rhs)), widths))
    return _SOLVE(entries, rows, columns, rhs.reshape(len(rhs), -1)).reshape(rhs.shape)
