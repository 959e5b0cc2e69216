"""Eigenvalues and singular values that are equal to rounding. See Note [Ties]."""

from __future__ import annotations

import itertools
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np

import pyautograd
from pyautograd import Tensor
from pyautograd._C.api.internals import raw_ndarray
from pyautograd._C.dispatch.primitive import INPUTS, Primitive
from pyautograd._C.ops.indexing import readable

# Note [Ties]
# The vectors of tied values have no derivative. Dividing by a gap that is only rounding error would
# give a finite, wrong number, so the rules leave those terms out and mark the columns instead. In
# forward mode a marked column is NaN. In reverse mode it is NaN if the loss uses it: if its
# gradient is not zero, or if the gradient of the values shows that it matters anyway, as in
# `(V * w) @ V.mH` with `w` zero.

_ERRORS = {"f": 2.0**-23, "F": 2.0**-23, "d": 8 * 2.0**-52, "D": 8 * 2.0**-52}
_FEW = 16  # values, which Python compares sooner than the kernels start
_postponed: ContextVar[set[str] | None] = ContextVar("postponed", default=None)


@contextmanager
def warning_only_if_used() -> Iterator[list[Tensor | None]]:
    """Hold back the warnings of ties, and give them if a tangent put in the list has a NaN."""
    tangents: list[Tensor | None] = []
    if _postponed.get() is not None:  # The outermost block sees the final tangents.
        yield tangents
        return
    messages: set[str] = set()
    token = _postponed.set(messages)
    try:
        yield tangents
    finally:
        _postponed.reset(token)
    if messages and any(t is not None and np.isnan(raw_ndarray(t)).any() for t in tangents):
        for message in sorted(messages):
            warnings.warn(message, RuntimeWarning, stacklevel=3)


def rounding(values: np.ndarray | Tensor) -> float:
    """The relative error that forming and decomposing a matrix leaves in its spectrum."""
    dtype = values.dtype.numpy if isinstance(values, Tensor) else values.dtype
    return _ERRORS[dtype.char] * (4 + math.sqrt(values.shape[-1]))


def _columns(mask: np.ndarray) -> np.ndarray:
    return mask[..., None, :]


def _within(values: np.ndarray, distance: np.ndarray) -> np.ndarray:
    return np.abs(values[..., None] - values[..., None, :]) <= distance


def _reach(values: np.ndarray) -> np.ndarray:
    return rounding(values) * np.abs(values).max(-1, keepdims=True, initial=0)


def _used(
    values: np.ndarray, pairs: np.ndarray, undefined: np.ndarray, grad: np.ndarray | None
) -> np.ndarray:
    """The undefined vectors that matter to a loss whose gradient by the values is `grad`."""
    if grad is None or not undefined.any():
        return np.zeros_like(undefined)
    differs = (pairs & ~_within(grad, _reach(grad)[..., None])).any(-1)
    return undefined & (differs | ((values == 0) & (grad != 0)))


class Ties(NamedTuple):
    """`pairs` is true at `[i, j]` for tied values, and the others are rows that mark vectors."""

    pairs: Tensor
    undefined: Tensor
    used: Tensor


def _pairs_and_marks(values: Tensor, marks: int) -> list[Any]:
    """The shapes and dtypes of a mask of pairs of `values`, and of some marks of columns."""
    *batch, size = values.shape
    return [((*batch, rows, size), pyautograd.bool) for rows in (size, *[1] * marks)]


class _FindTies(Primitive):
    name = "find_ties"
    differentiable = False

    def shape_rule(self, params: bool, values: Tensor, *_: Tensor) -> Any:
        return _pairs_and_marks(values, 2)

    # `params` says whether the vector of a value that is zero is undefined too.
    def kernel(
        self, params: bool, values: np.ndarray, grad: np.ndarray | None = None
    ) -> tuple[np.ndarray, ...]:
        reach = _reach(values)
        pairs = _within(values, reach[..., None])
        undefined = pairs.sum(-1) > 1
        if params:
            undefined |= values <= reach
        return pairs, _columns(undefined), _columns(_used(values, pairs, undefined, grad))


class _FindGeneralTies(Primitive):
    """Gives the ties of any square matrix, then the same two marks for its eigenvalues."""

    name = "find_general_ties"
    differentiable = False

    def shape_rule(self, params: None, A: Tensor, values: Tensor, *_: Tensor) -> Any:
        return _pairs_and_marks(values, 4)

    def kernel(
        self,
        params: None,
        A: np.ndarray,
        values: np.ndarray,
        V: np.ndarray,
        left: np.ndarray,
        grad: np.ndarray | None = None,
    ) -> tuple[np.ndarray, ...]:
        # How far rounding the elements of A moves each eigenvalue, to first order.
        # The errors are independent, so they add in squares.
        unit = np.abs(A).max((-2, -1), keepdims=True, initial=np.finfo(A.dtype).tiny)
        squares = [np.square(np.abs(each), dtype=np.float64) for each in (left, A / unit, V)]
        spread = np.sqrt((squares[0] @ squares[1] * squares[2].swapaxes(-2, -1)).sum(-1))
        moves = 8 * rounding(values) * spread * unit[..., 0]
        reach = np.maximum(np.where(np.isnan(moves), np.inf, moves), _reach(values))
        pairs = _within(values, np.minimum(reach[..., None], reach[..., None, :]))
        undefined = pairs.sum(-1) > 1
        eps = np.finfo(values.dtype).eps
        defective = undefined & ~(np.abs(left).max(-1, initial=0) < eps**-0.2)
        used = _used(values, pairs, undefined, grad)
        lost, lost_used = defective, np.zeros_like(defective)
        if defective.any():
            # Without a basis of eigenvectors, no vector's rule holds, and that of a simple
            # eigenvalue does only if its row of the inverse is still a left eigenvector.
            spoilt = defective.any(-1, keepdims=True)
            sizes = np.abs(left) @ np.abs(A)
            residual = np.abs(left @ A - values[..., None] * left).max(-1)
            lost = defective | (spoilt & ~(residual <= eps**0.75 * sizes.max(-1)))
            undefined = undefined | spoilt
            if grad is not None:
                # A smooth function can be flat at a defective eigenvalue and have a gradient.
                lost_used = defective & ((values == 0) | ~grad.any(-1, keepdims=True))
        return pairs, *map(_columns, (undefined, used, lost, lost_used))


class _Undefine(Primitive):
    """Fills the marked columns with NaN or, in reverse, those of them that are used."""

    name = "undefine"
    saves = INPUTS

    def shape_rule(self, params: Any, change: Tensor, *_: Tensor) -> Tensor:
        return change

    # `params` are the warning, and whether the change is a gradient.
    def kernel(
        self,
        params: tuple[str, bool],
        change: np.ndarray,
        undefined: np.ndarray,
        used: np.ndarray | None = None,
    ) -> np.ndarray:
        message, is_gradient = params
        if is_gradient and undefined.any():
            undefined = undefined & change.any(-2, keepdims=True)
            undefined = undefined if used is None else undefined | used
        if not undefined.any():
            return change.copy()
        if not is_gradient and (postponed := _postponed.get()) is not None:
            postponed.add(message)
        else:
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        return np.where(undefined, change * np.nan, change)

    def vjp(self, call: Any, grad: Tensor) -> tuple[Tensor]:
        message, is_gradient = call.params
        return (self(grad, call.input(1), params=(message, not is_gradient)),)

    def jvp(self, call: Any, tangent: Tensor, *_: None) -> Tensor:
        return self(tangent, call.input(1), params=call.params)


class _HoldUnused(Primitive):
    """The identity on vectors, which drops the undefined tangents of those with no weight."""

    name = "hold_unused"
    saves = INPUTS

    def shape_rule(self, params: Any, vectors: Tensor, *_: Tensor) -> Tensor:
        return vectors

    def kernel(self, params: None, vectors: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return vectors.copy()

    def vjp(self, call: Any, grad: Tensor) -> tuple[Tensor]:
        return (grad,)

    def jvp(self, call: Any, tangent: Tensor | None, change: Tensor | None) -> Tensor:
        if tangent is None:
            return pyautograd.zeros_like(call.input(0))
        unused = call.input(1) == 0
        if change is not None:
            unused = unused & (change == 0)
        return tangent.masked_fill(unused.unsqueeze(-2) & tangent.isnan(), 0)


_HOLD_UNUSED = _HoldUnused()
_FIND_TIES, _FIND_GENERAL_TIES, _UNDEFINE = _FindTies(), _FindGeneralTies(), _Undefine()


def _present(*tensors: Tensor | None) -> list[Tensor]:
    return [tensor for tensor in tensors if tensor is not None]


def _total_size(tensor: Tensor) -> float:
    return float(tensor.detach().abs().sum())


def _no_ties(values: Tensor, distance: float) -> Ties | None:
    """Empty marks, if the values are further apart than this. See Note [Eager shortcuts]."""
    *batch, size = values.shape
    if not distance < math.inf:
        return None
    for row in values.detach().reshape(-1, size).tolist():
        for first, second in itertools.combinations(row, 2):
            if not abs(first - second) > distance:
                return None
    marks = pyautograd.zeros(*batch, 1, size, dtype=pyautograd.bool)
    return Ties(pyautograd.eye(size, dtype=pyautograd.bool), marks, marks)


def find_ties(values: Tensor, grad: Tensor | None = None, or_zero: bool = False) -> Ties:
    """The ties among real values, whose gradient is `grad`."""
    if 0 < values.numel() <= _FEW and readable(values):
        reach = 2 * rounding(values) * _total_size(values)  # more than the kernel's
        is_clear = not or_zero or float(values.detach().min()) > reach
        if is_clear and (ties := _no_ties(values, reach)):
            return ties
    return Ties(*_FIND_TIES(*_present(values, grad), params=or_zero))


def find_general_ties(
    A: Tensor, values: Tensor, V: Tensor, left: Tensor, grad: Tensor | None = None
) -> tuple[Ties, Ties]:
    """The marks for the eigenvectors `V`, whose inverse is `left`, and for the eigenvalues."""
    if 0 < values.numel() <= _FEW and readable(A, values, left):
        # The columns of V have length 1, so this is more than any reach that the kernel finds.
        reach = 16 * rounding(values) * _total_size(left) * (_total_size(A) + 1e-37)
        if ties := _no_ties(values, reach):
            return ties, ties
    pairs, *marks = _FIND_GENERAL_TIES(*_present(A, values, V, left, grad))
    return Ties(pairs, *marks[:2]), Ties(pairs, *marks[2:])


def undefine(change: Tensor, ties: Ties, message: str, is_gradient: bool) -> Tensor:
    """Put NaN in the columns of a tangent or gradient that ties leave undefined, and warn."""
    if readable(change, ties.undefined) and not ties.undefined.any():
        return change
    return _UNDEFINE(change, ties.undefined, ties.used, params=(message, is_gradient))


def weighted_outer(left: Tensor, weights: Tensor, right: Tensor) -> Tensor:
    """`left @ diag(weights) @ right.mH`, the gradient of a spectrum, unharmed by unused ties."""
    if pyautograd.is_grad_enabled():
        left, right = _HOLD_UNUSED(left, weights), _HOLD_UNUSED(right, weights)
    return (left * weights.unsqueeze(-2)) @ right.mH


def inverse_gaps(values: Tensor, ties: Ties) -> Tensor:
    """The matrix of `1 / (values[j] - values[i])`, with zeros for ties and on the diagonal."""
    gaps = values.unsqueeze(-2) - values.unsqueeze(-1)
    return pyautograd.where(ties.pairs, 0, pyautograd.where(ties.pairs, 1, gaps).reciprocal())
