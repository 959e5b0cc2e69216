"""Functions of matrices, and matrix equations. No rule uses eigenvectors, so ties do not matter."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._C.api.internals import raw_ndarray
from pyautograd._C.dispatch.primitive import INPUTS, RESULT, Primitive
from pyautograd.linalg._common import add_present
from pyautograd.scipy._closures import Outdated, is_recorded
from pyautograd.scipy._frame import NotCovered
from pyautograd.scipy._linalg.common import (
    covered,
    each_matrix,
    matrix,
    operands,
    scipys,
    square,
    stacked,
)
from pyautograd.scipy._mirror import original

_NOT_UNIQUE = "The equation has no derivative: it is singular, so its solution is not unique."
_SINGULAR = "sqrtm and logm have no derivative at a matrix that is singular to within rounding."


class _Sylvester(Primitive):
    """Solves `A @ X + X @ B = Q`. `params` is the error if that is singular, or None for none."""

    name = "scipy.linalg.solve_sylvester"
    saves = INPUTS | RESULT

    def kernel(self, params: str | None, A: np.ndarray, B: np.ndarray, Q: np.ndarray) -> np.ndarray:
        if params and Q.size:  # LAPACK would perturb the equation in silence.
            sums = abs(np.linalg.eigvals(A)[..., None] + np.linalg.eigvals(B)[..., None, :])
            # The eigenvalues of a square root have the root of the rounding error.
            rounding = np.finfo(A.dtype).eps ** (0.5 if params == _SINGULAR else 1)
            if (sums.min((-2, -1)) <= rounding * sums.max((-2, -1))).any():
                raise np.linalg.LinAlgError(params)
        return each_matrix(scipys("solve_sylvester"), A, B, Q)

    def vjp(self, call: Any, grad: Tensor) -> tuple[Tensor, ...]:
        G = self(call.input(0).mH, call.input(1).mH, grad, params=call.params or _NOT_UNIQUE)
        XH = -call.result(0).mH
        return G @ XH, XH @ G, G

    def jvp(self, call: Any, dA: Tensor | None, dB: Tensor | None, dQ: Tensor | None) -> Tensor:
        X = -call.result(0)
        change = add_present(dQ, None if dA is None else dA @ X, None if dB is None else X @ dB)
        return self(call.input(0), call.input(1), change, params=call.params or _NOT_UNIQUE)


class _DiscreteLyapunov(Primitive):
    """Solves `X - A @ X @ A.mH = Q`. `params` is SciPy's method."""

    name = "scipy.linalg.solve_discrete_lyapunov"
    saves = INPUTS | RESULT

    def kernel(self, params: str | None, A: np.ndarray, Q: np.ndarray) -> np.ndarray:
        found = each_matrix(partial(scipys("solve_discrete_lyapunov"), method=params), A, Q)
        return found.astype(A.dtype, copy=False)

    def vjp(self, call: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        A, X = call.input(0), call.result(0)
        G = self(A.mH, grad, params=call.params)
        return G @ A @ X.mH + G.mH @ A @ X, G

    def jvp(self, call: Any, dA: Tensor | None, dQ: Tensor | None) -> Tensor:
        A, X = call.input(0), call.result(0)
        change = add_present(dQ, None if dA is None else dA @ X @ A.mH + A @ X @ dA.mH)
        return self(A, change, params=call.params)


class _OtherDtype(Outdated):
    """A real matrix has a complex function where a real one was expected, or the reverse."""


class _MatrixFunction(Primitive):
    """`params` says whether SciPy's result is complex, or is None to keep the input's dtype."""

    saves = RESULT

    def values(self, A: np.ndarray) -> np.ndarray:
        return each_matrix(original(self.name), A)

    def kernel(self, params: bool | None, A: np.ndarray) -> np.ndarray:
        X = self.values(A)
        if params is not None and params != np.iscomplexobj(X):
            raise _OtherDtype(f"{self.name} is real for some matrices and complex for others.")
        dtype = np.promote_types(A.dtype, np.complex64) if params else A.dtype
        return (X if dtype.kind == "c" else X.real).astype(dtype, copy=False)

    def of(self, A: Tensor) -> Tensor:
        if A.is_complex():
            return self(A, params=None)
        if is_recorded():  # A recording cannot hold an operator that failed.
            return self(A, params=np.iscomplexobj(self.values(raw_ndarray(A))))
        try:
            return self(A, params=False)
        except _OtherDtype:
            return self(A, params=True)

    def frechet(self, X: Tensor, E: Tensor) -> Tensor:
        """The derivative along `E`, where the function's value is `X`."""
        raise NotImplementedError

    def vjp(self, call: Any, grad: Tensor) -> Tensor:
        grad = self.frechet(call.result(0), grad.mH).mH
        return grad if call.dtype(0).is_complex else grad.real

    def jvp(self, call: Any, tangent: Tensor) -> Tensor:
        return self.frechet(call.result(0), tangent.to(call.result(0).dtype))


class _Sqrtm(_MatrixFunction):
    name = "scipy.linalg.sqrtm"

    def frechet(self, X: Tensor, E: Tensor) -> Tensor:
        return _SYLVESTER(X, X, E, params=_SINGULAR)


class _Logm(_MatrixFunction):
    name = "scipy.linalg.logm"

    def values(self, A: np.ndarray) -> np.ndarray:
        # SciPy estimates norms with NumPy's global generator, which a derivative must not advance.
        state = np.random.get_state()
        try:
            return super().values(A)
        finally:
            np.random.set_state(state)

    def frechet(self, X: Tensor, E: Tensor) -> Tensor:
        # The derivative along E is a corner of the logarithm of [[A, E], [0, A]]. Rounding could
        # put that matrix's paired eigenvalues on both sides of the branch cut, which those of the
        # square root are far from: log(A) = 2 log(root).
        root, n = pa.linalg.matrix_exp(X / 2), X.shape[-1]
        E = _SQRTM.frechet(root, E)
        size, length = (each.detach().abs().amax((-2, -1), True) for each in (root, E))
        scale = pa.where(length > 0, length / size, 1)
        rows = [pa.cat([root, E / scale], -1), pa.cat([pa.zeros_like(root), root], -1)]
        return self(pa.cat(rows, -2), params=None)[..., :n, n:] * (2 * scale)


_SYLVESTER, _DISCRETE_LYAPUNOV = _Sylvester(), _DiscreteLyapunov()
_SQRTM, _LOGM = _Sqrtm(), _Logm()


@covered
def expm(A: Any) -> Tensor:
    """The exponential of a matrix."""
    return pa.linalg.matrix_exp(square(*operands(False, A)))


@covered
def sqrtm(A: Any, disp: Any = None, blocksize: Any = None) -> Tensor:
    """The principal square root of a matrix."""
    if disp is not None or blocksize is not None:
        raise NotCovered("`disp` or `blocksize`")
    return _SQRTM.of(square(*operands(False, A)))


@covered
def logm(A: Any, disp: Any = None) -> Tensor:
    """The principal logarithm of a matrix."""
    if disp is not None:
        raise NotCovered("`disp`")
    return _LOGM.of(square(*operands(False, A)))


@covered
def solve_sylvester(a: Any, b: Any, q: Any) -> Tensor:
    """Solve `a @ x + x @ b = q`."""
    a, b, q = operands(True, a, b, q)
    return _SYLVESTER(*stacked(square(a), square(b), matrix(q)))


@covered
def solve_continuous_lyapunov(a: Any, q: Any) -> Tensor:
    """Solve `a @ x + x @ a.conj().T = q`."""
    a, q = map(square, operands(True, a, q))
    return _SYLVESTER(*stacked(a, a.mH, q))


@covered
def solve_discrete_lyapunov(a: Any, q: Any, method: str | None = None) -> Tensor:
    """Solve `a @ x @ a.conj().T - x + q = 0`."""
    return _DISCRETE_LYAPUNOV(*stacked(*map(square, operands(True, a, q))), params=method)
