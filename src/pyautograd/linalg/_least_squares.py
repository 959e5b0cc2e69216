"""The pseudoinverse, and the rank and least-squares solutions that go with it."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

import pyautograd
from pyautograd import Tensor
from pyautograd._C.dispatch.export import export
from pyautograd._C.dispatch.primitive import INPUTS, RESULT, Primitive
from pyautograd._C.kernels import lapack
from pyautograd._C.ops.linalg import check_matrices, check_square
from pyautograd._ops._arguments import require_same_dtype
from pyautograd.linalg._common import decompose, hermitian_part
from pyautograd.linalg._eigen import eigvalsh
from pyautograd.linalg._svd import svd, svdvals
from pyautograd.linalg._ties import find_ties
from pyautograd.return_types import LstsqResult

Tolerance = float | Tensor | None


class _Options(NamedTuple):
    hermitian: bool
    # Whether the tolerances can drop singular values that are more than rounding errors.
    truncates: bool
    # Absolute and relative, unless they are operands with one value for each matrix.
    tolerances: tuple[float, ...]


def _apply_truncation(A: Tensor, rank: Tensor, change: Tensor) -> Tensor:
    """Add to a change of `A` the turn that the dropped singular vectors give to the kept ones.

    The map is self-adjoint, so it serves both modes.
    """
    U, S, Vh = svd(A, full_matrices=False)
    kept = pyautograd.arange(S.shape[-1], device=S.device) < rank.unsqueeze(-1)
    # Values that are zero to rounding turn nothing, and tied ones have no vectors to differentiate.
    null = find_ties(S, or_zero=A.shape[-2] != A.shape[-1] or A.is_complex()).undefined
    null = null & (~kept & (S[..., :1] * _epsilon(A.dtype) * max(A.shape[-2:]) >= S)).unsqueeze(-2)
    U, Vh = U.masked_fill(null, 0), Vh.masked_fill(null.mT, 0)
    across = kept.unsqueeze(-1) & ~kept.unsqueeze(-2)
    large, small = S.unsqueeze(-1), S.unsqueeze(-2)
    weight = across * small / pyautograd.where(across, large * large - small * small, 1.0)
    direct, mirrored = weight * small, weight * large
    inner = U.mH @ change @ Vh.mH
    return change + U @ ((direct + direct.mT) * inner + (mirrored + mirrored.mT) * inner.mH) @ Vh


def _pinv_change(A: Tensor, P: Tensor, change: Tensor, adjoint: bool) -> Tensor:
    """Golub and Pereyra's derivative of `P = pinv(A)` at constant rank, or its adjoint.

    Every intermediate is at most the size of `A`.
    """
    if A.shape[-2] < A.shape[-1]:
        return _pinv_change(A.mH, P.mH, change.mH, adjoint).mH
    PH, changeH = P.mH, change.mH
    if adjoint:
        through = P @ changeH
        # The sum of -P.mH G P.mH, (I - A P) G.mH P P.mH and P.mH P G.mH (I - P A).
        outside = (changeH - A @ through) @ (P @ PH)
        return outside + PH @ (through - through @ (P @ A) - through.mH)
    through = P @ change
    outside = (P @ PH) @ (changeH - (changeH @ A) @ P)
    return outside + (through.mH - (P @ A) @ through.mH - through) @ P


class _Pinv(Primitive):
    """Gives the pseudoinverse and the rank."""

    name = "linalg.pinv"
    node_name = "LinalgPinvBackward0"
    saves = INPUTS | RESULT

    def shape_rule(self, params: _Options, A: Tensor, *each: Tensor) -> Any:
        *batch, rows, columns = A.shape
        return [((*batch, columns, rows), A.dtype), (batch, pyautograd.int64)]

    def kernel(self, params: _Options, A: np.ndarray, *each: np.ndarray) -> tuple[np.ndarray, ...]:
        atol, rtol = params.tolerances or [tolerance[..., None] for tolerance in each]
        U, S, Vh = decompose(self.name, lapack.svd, A, False, params.hermitian)
        kept = np.maximum(atol, rtol * S[..., :1]) < S
        scaled = U / np.where(kept, S, np.inf)[..., None, :]
        rank = np.add.reduce(kept, -1, np.int64)
        return (Vh.swapaxes(-2, -1) @ scaled.swapaxes(-2, -1)).conj(), rank

    def _restrict(self, call: Any, change: Tensor) -> Tensor:
        if call.params.hermitian:
            change = hermitian_part(change)
        if call.params.truncates:
            change = _apply_truncation(call.input(0), call.result(1), change)
        return change

    def vjp(self, call: Any, grad: Tensor, _: None) -> tuple[Tensor]:
        grad = _pinv_change(call.input(0), call.result(0), grad, adjoint=True)
        return (self._restrict(call, grad),)

    def jvp(self, call: Any, tangent: Tensor, *_: None) -> tuple[Tensor, None]:
        tangent = self._restrict(call, tangent)
        return _pinv_change(call.input(0), call.result(0), tangent, adjoint=False), None


_PINV = _Pinv()


def _tolerances(
    name: str, A: Tensor, atol: Tolerance, rtol: Tolerance, hermitian: bool
) -> tuple[Any, Any]:
    """Each tolerance as a float, or as a constant tensor."""
    (check_square if hermitian else check_matrices)(name, A)
    if atol is None and rtol is None:
        return 0.0, _epsilon(A.dtype) * max(A.shape[-2:])

    def convert(value: Any) -> Any:
        if isinstance(value, complex) or (isinstance(value, Tensor) and value.is_complex()):
            raise RuntimeError(f"{name}: tolerances must be real")
        if isinstance(value, (int, float)):
            return float(value)
        return pyautograd.as_tensor(value, dtype=pyautograd.float64).detach()

    absolute = convert(0.0 if atol is None else atol)
    if rtol is None:
        return absolute, convert(absolute <= 0) * _epsilon(A.dtype) * max(A.shape[-2:])
    return absolute, convert(rtol)


@functools.cache
def _epsilon(dtype: pyautograd.dtype) -> float:
    return pyautograd.finfo(dtype).eps


def _pinv_and_rank(
    name: str, A: Tensor, atol: Tolerance, rtol: Tolerance, hermitian: bool
) -> tuple[Tensor, Tensor]:
    absolute, relative = _tolerances(name, A, atol, rtol, hermitian)
    if isinstance(absolute, float) and isinstance(relative, float):
        truncates = absolute > 0 or relative > _epsilon(A.dtype) ** 0.5
        return _PINV(A, params=_Options(bool(hermitian), truncates, (absolute, relative)))
    tolerances = [pyautograd.as_tensor(t, dtype=pyautograd.float64) for t in (absolute, relative)]
    batch = np.broadcast_shapes(A.shape[:-2], *(t.shape for t in tolerances))
    return _PINV(
        A.expand(*batch, *A.shape[-2:]),
        *(t.expand(batch) for t in tolerances),
        params=_Options(bool(hermitian), True, ()),
    )


@export(function=False)
def pinv(
    input: Tensor,
    rcond: Tolerance = None,
    hermitian: bool = False,
    *,
    atol: Tolerance = None,
    rtol: Tolerance = None,
) -> Tensor:
    """Return the Moore-Penrose pseudoinverse, differentiable among matrices of the same rank.

    Singular values up to `max(atol, rtol * largest)` count as zero. `rtol`, also named `rcond`,
    defaults to `max(m, n) * eps` unless `atol` is positive. With `hermitian`, only the lower
    triangle is read.
    """
    if rcond is not None and (atol is not None or rtol is not None):
        raise TypeError("linalg.pinv takes either rcond, or atol and rtol")
    rtol = rtol if rcond is None else rcond
    return _pinv_and_rank("linalg.pinv", input, atol, rtol, hermitian)[0]


@export(function=False)
def matrix_rank(
    input: Tensor,
    tol: Tolerance = None,
    hermitian: bool = False,
    *,
    atol: Tolerance = None,
    rtol: Tolerance = None,
) -> Tensor:
    """Count the singular values that `pinv` would keep. `tol` is another name for `atol`."""
    if tol is not None:
        if atol is not None or rtol is not None:
            raise TypeError("linalg.matrix_rank takes either tol, or atol and rtol")
        atol, rtol = tol, 0.0
    absolute, relative = _tolerances("linalg.matrix_rank", input, atol, rtol, hermitian)
    S = (
        eigvalsh(input.detach()).abs().sort(descending=True)[0]
        if hermitian
        else svdvals(input.detach())
    )
    absolute, relative = (t if isinstance(t, float) else t[..., None] for t in (absolute, relative))
    return ((absolute < S) & (relative * S[..., :1] < S)).sum(-1)


@export(function=False)
def lstsq(
    input: Tensor, b: Tensor, rcond: float | None = None, *, driver: str | None = None
) -> LstsqResult:
    """Return the `X` of least norm that minimises the norm of `input @ X - b`.

    Every driver computes it from the SVD. The default, "gelsy", also gives the rank; "gels"
    the squared residuals; "gelsd" and "gelss" both, and the singular values. Residuals are given
    only for tall matrices of full rank.
    """
    check_matrices("linalg.lstsq", input)
    require_same_dtype("linalg.lstsq", input, b)
    driver = "gelsy" if driver is None else str(driver).lower()
    if driver not in ("gels", "gelsy", "gelsd", "gelss"):
        raise RuntimeError(f"linalg.lstsq: {driver!r} is not 'gels', 'gelsy', 'gelsd' or 'gelss'")
    is_vector = b.ndim == 1 or b.shape == input.shape[:-1]
    columns = b.unsqueeze(-1) if is_vector else b
    if columns.ndim != input.ndim or columns.shape[-2] != input.shape[-2]:
        raise RuntimeError(
            f"linalg.lstsq: b of shape {list(b.shape)} does not fit matrices {list(input.shape)}"
        )
    if rcond is not None and rcond < 0:
        rcond = _epsilon(input.dtype)
    inverse, rank = _pinv_and_rank("linalg.lstsq", input, None, rcond, hermitian=False)
    solution = inverse @ columns

    m, n = input.shape[-2:]
    real = input.real
    residuals, singular_values = real.new_empty(0), real.new_empty(0)
    if m > n and (driver == "gels" or (driver != "gelsy" and bool((rank == n).all()))):
        misfit = input @ solution - columns
        residuals = (misfit * misfit.conj()).real.sum(-2)
    if driver in ("gelsd", "gelss"):
        singular_values = svdvals(input)
    return LstsqResult(
        solution.squeeze(-1) if is_vector else solution,
        residuals,
        rank.new_empty(0) if driver == "gels" else rank,
        singular_values,
    )
