"""`scipy.sparse.linalg`, differentiable."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd import Tensor
from pyautograd.scipy import _frame
from pyautograd.scipy._mirror import call_plain, original, plain
from pyautograd.scipy._mirror import mirror as _mirror
from pyautograd.scipy.sparse import _solvers
from pyautograd.scipy.sparse._construct import tril as _tril
from pyautograd.scipy.sparse._construct import triu as _triu
from pyautograd.scipy.sparse._matrix import Sparse, dense_result, is_traced, issparse, lift


def _solver(routine: Callable[..., Any]) -> Callable[..., Any]:
    """Leave a call on plain values to SciPy, with its own ways of reporting a failure."""
    path = f"scipy.sparse.linalg.{routine.__name__}"

    @functools.wraps(routine)
    def function(*args: Any, **kwargs: Any) -> Any:
        given, user = (*args, *kwargs.values()), path
        if is_traced(given):
            try:
                return routine(*args, **kwargs)
            except _frame.NotCovered as error:
                user = f"{path} with {error.args[0]}"
            plain([each._values for each in given if isinstance(each, Sparse)], user)
        result = call_plain(original(path), user, args, kwargs)
        solution, *rest = result if isinstance(result, tuple) else (result,)
        if not issparse(solution):
            solution = dense_result(_frame.as_tensor(solution), given)
        return (solution, *rest) if rest else solution

    return function


def _square(A: Any) -> Sparse:
    if hasattr(type(A), "matvec"):
        raise _frame.NotCovered("a LinearOperator as its matrix")
    matrix = lift(A)
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"matrix must be square (has shape {matrix.shape})")
    return matrix


def _solution(
    solver: _solvers.Solver, matrix: Sparse, b: Any, *aids: Tensor, system: str = _solvers.GIVEN
) -> Tensor:
    if issparse(b):
        raise _frame.NotCovered("a sparse right-hand side")
    values, rhs = _frame.inexact(matrix._values, _frame.as_tensor(b))
    if rhs.ndim not in (1, 2) or len(rhs) != matrix.shape[0]:
        raise ValueError(f"matrix - rhs dimension mismatch ({matrix.shape} - {tuple(rhs.shape)})")
    if rhs.ndim == 1:
        return _solvers.solve(solver, system, values, rhs, *aids)
    return _solvers.solve(solver, system, values, rhs.T, *aids).T.contiguous()


@_solver
def spsolve(A: Any, b: Any, permc_spec: Any = None, use_umfpack: bool = True) -> Any:
    """Solve `A @ x = b`. Derivatives reuse the factors."""
    matrix = _square(A)
    x = _solution(_solvers.Direct(matrix._pattern, permc_spec=permc_spec), matrix, b)
    return dense_result(x.squeeze(1) if x.ndim == 2 else x, A, b)


@_solver
def spsolve_triangular(
    A: Any,
    b: Any,
    lower: bool = True,
    overwrite_A: bool = False,
    overwrite_b: bool = False,
    unit_diagonal: bool = False,
) -> Any:
    """Solve `A @ x = b` for a triangular `A`."""
    matrix, k = _square(A), int(unit_diagonal)
    matrix = lift(_tril(matrix, -k) if lower else _triu(matrix, k))
    if unit_diagonal:
        matrix = matrix + original("scipy.sparse.identity")(matrix.shape[0], matrix.dtype)
    solver = _solvers.Triangular(matrix._pattern, lower=lower)
    return dense_result(_solution(solver, matrix, b), A, b)


class _Factors:
    """What `splu` returns: SciPy's `SuperLU`, with a `solve` that is differentiable."""

    def __init__(self, A: Any, **options: Any) -> None:
        matrix = _square(A)
        self._matrix = matrix._with(*_frame.inexact(matrix._values.clone()))
        self._solver = _solvers.Direct(matrix._pattern, **options)
        self.shape = matrix.shape
        self.solve(np.zeros(self.shape[0], self._matrix.dtype))  # a singular matrix fails here

    def solve(self, rhs: Any, trans: str = "N") -> Any:
        """Solve with the matrix ("N"), its transpose ("T") or its adjoint ("H")."""
        if trans not in ("N", "T", "H"):
            raise ValueError("trans must be N, T, or H")
        b = _frame.as_tensor(rhs)
        system = _solvers.GIVEN if trans == "N" else _solvers.ADJOINT
        x = _solution(self._solver, self._matrix, b.conj() if trans == "T" else b, system=system)
        return dense_result(x.conj() if trans == "T" else x, self._matrix, rhs)

    def __getattr__(self, name: str) -> Any:
        if name not in ("L", "U", "nnz", "perm_c", "perm_r"):
            raise AttributeError(f"'SuperLU' object has no attribute {name!r}")
        values = self._matrix._values if name in "LU" else self._matrix._values.detach()
        return getattr(self._solver.factors(plain(values, f"SuperLU.{name}")), name)


def splu(
    A: Any,
    permc_spec: Any = None,
    diag_pivot_thresh: Any = None,
    relax: Any = None,
    panel_size: Any = None,
    options: Any = None,
) -> _Factors:
    """Factor once, for many solves and their derivatives."""
    pivoting = {"permc_spec": permc_spec, "diag_pivot_thresh": diag_pivot_thresh}
    return _Factors(A, **pivoting, relax=relax, panel_size=panel_size, options=options)


def factorized(A: Any) -> Callable[..., Any]:
    """A function that solves `A @ x = b` with one factorisation."""
    return splu(A).solve


def _iterate(name: str, A: Any, b: Any, x0: Any, M: Any, **options: Any) -> tuple[Any, int]:
    matrix, rhs = _square(A), _frame.as_tensor(b)
    if rhs.shape not in (matrix.shape[:1], (matrix.shape[0], 1)):
        raise ValueError(f"shapes of A {matrix.shape} and b {tuple(rhs.shape)} are incompatible")
    guess = scaling = pa.zeros(1, dtype=pa.float64)
    if isinstance(x0, str):
        options["x0"], x0 = x0, None
    elif x0 is not None:
        guess = _frame.as_tensor(x0).detach().flatten()
    if M is not None and not hasattr(type(M), "matvec"):
        M, scaling = lift(M)._pattern, lift(M)._values.detach()
    solver = _solvers.Iterative(matrix._pattern, name, M, has_guess=x0 is not None, **options)
    return dense_result(_solution(solver, matrix, rhs.flatten(), guess, scaling), A, b), 0


def _krylov(name: str) -> Callable[..., Any]:
    """SciPy's function of this name. SciPy itself checks the keywords."""

    def routine(A: Any, b: Any, x0: Any = None, *, M: Any = None, **options: Any) -> Any:
        if options.get("shift"):
            raise _frame.NotCovered("shift")
        return _iterate(name, A, b, x0, M, **{"rtol": 1e-5, "maxiter": None, **options})

    routine.__name__ = routine.__qualname__ = name
    routine.__doc__ = f"Solve `A @ x = b` by `{name}`. Each derivative takes one more such solve."
    return _solver(routine)


cg, gmres, bicgstab, minres = map(_krylov, ["cg", "gmres", "bicgstab", "minres"])

__all__ = "bicgstab cg factorized gmres minres splu spsolve spsolve_triangular".split()
__getattr__, __dir__ = _mirror(__name__)
