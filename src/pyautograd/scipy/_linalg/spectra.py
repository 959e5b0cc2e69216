"""Eigenvalues and singular values: SciPy's vectors, with the rules of `pyautograd.linalg`."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd import Tensor
from pyautograd.linalg._eigen import _Eigh
from pyautograd.linalg._svd import _Svd
from pyautograd.scipy._frame import NotCovered, Routine, require_default
from pyautograd.scipy._linalg.common import (
    covered,
    each_matrix,
    hermitian,
    leave_constants_to_scipy,
    matrix,
    operands,
    scipys,
    square,
    stacked,
    values_from,
)


class _SciPySvd(_Svd):
    name = "scipy.linalg.svd"

    def kernel(self, params: Any, A: np.ndarray) -> tuple[np.ndarray, ...]:
        full, driver = params
        options = {"full_matrices": full, "lapack_driver": driver, "check_finite": False}
        return each_matrix(partial(scipys("svd"), **options), A)


class _KnownEigh(_Eigh):
    """Gives the derivatives in `A` to its decomposition, which SciPy has found."""

    name = "scipy.linalg.eigh"

    def kernel(self, params: Any, A: np.ndarray, *found: np.ndarray) -> tuple[np.ndarray, ...]:
        return found

    def jvp(self, call: Any, tangent: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
        return super().jvp(call, tangent)


_SVD, _EIGH = _SciPySvd(), _KnownEigh()


@covered
def svd(
    a: Any,
    full_matrices: bool = True,
    compute_uv: bool = True,
    overwrite_a: bool = False,
    check_finite: bool = True,
    lapack_driver: str = "gesdd",
) -> Any:
    """`U`, the singular values and `Vh`, or only the values."""
    a = matrix(*operands(check_finite, a))
    if not compute_uv:
        return pa.linalg.svdvals(a)
    return tuple(_SVD(a, params=(bool(full_matrices), lapack_driver)))


@covered
def svdvals(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Tensor:
    """The singular values, in descending order."""
    return svd(a, compute_uv=False, check_finite=check_finite)


@covered
def eig(
    a: Any,
    b: Any = None,
    left: bool = False,
    right: bool = True,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    homogeneous_eigvals: bool = False,
) -> Any:
    """The complex eigenvalues, and the right eigenvectors, which are real if they can be."""
    if b is not None:
        raise NotCovered("a second matrix `b`")
    require_default(left=(left, False), homogeneous_eigvals=(homogeneous_eigvals, False))
    a = square(*operands(check_finite, a))
    values, vectors = pa.linalg.eig(a)
    if not right:
        return values
    return values, vectors if a.is_complex() or values.imag.any() else vectors.real


@covered
def eigvals(
    a: Any,
    b: Any = None,
    overwrite_a: bool = False,
    *,  # SciPy 1.18 moved these along
    overwrite_b: bool = False,
    check_finite: bool = True,
    homogeneous_eigvals: bool = False,
) -> Tensor:
    """The complex eigenvalues."""
    return eig(
        a, b, right=False, check_finite=check_finite, homogeneous_eigvals=homogeneous_eigvals
    )


def _whole_spectrum(
    routine: Routine, selection: dict[str, Any], first: Any, *matrices: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Every eigenpair, as the rules need, with the signs that SciPy gives to those selected."""
    values, vectors = routine(*matrices)
    if selection:
        chosen, columns = routine(*matrices, **selection)
        if len(chosen):
            start = np.abs(values - chosen[0]).argmin() if first is None else first
            ours = vectors[:, start : start + len(chosen)]
            overlap = (ours.conj() * columns[:, : ours.shape[1]]).sum(0)
            ours *= np.divide(overlap, abs(overlap), out=np.ones_like(overlap), where=overlap != 0)
    return values, vectors


def _selected(
    values: Tensor, vectors: Tensor, by_index: Any, by_value: Any, only_values: bool
) -> Any:
    if by_index is not None:
        chosen: Any = slice(int(by_index[0]), int(by_index[1]) + 1)
    elif by_value is not None:
        if values.ndim > 1:
            raise NotCovered("a range of values for a batch of matrices")
        chosen = (by_value[0] < values) & (values <= by_value[1])
    else:
        return values if only_values else (values, vectors)
    return values[..., chosen] if only_values else (values[..., chosen], vectors[..., chosen])


@covered
def eigh(
    a: Any,
    b: Any = None,
    *,
    lower: bool = True,
    eigvals_only: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    type: int = 1,
    check_finite: bool = True,
    subset_by_index: Any = None,
    subset_by_value: Any = None,
    driver: str | None = None,
) -> Any:
    """The eigenpairs of `a @ v = w * b @ v`, for Hermitian matrices given by one triangle."""
    given = stacked(*map(square, operands(check_finite, *([a] if b is None else [a, b]))))
    leave_constants_to_scipy(*given)
    routine = partial(scipys("eigh"), lower=lower, type=type, driver=driver, check_finite=False)
    subsets = {"subset_by_index": subset_by_index, "subset_by_value": subset_by_value}
    selection = {name: [*map(float, x)] for name, x in subsets.items() if x is not None}
    first = None if subset_by_index is None else int(subset_by_index[0])
    values, vectors = values_from(partial(_whole_spectrum, routine, selection, first), *given)
    a = hermitian(given[0], lower)
    if b is None:
        values, vectors = _EIGH(a, values, vectors)
        return _selected(values, vectors, subset_by_index, subset_by_value, eigvals_only)
    # With `b = L @ L.mH`, each type is a standard problem in other coordinates.
    L, divide = pa.linalg.cholesky(hermitian(given[1], lower)), pa.linalg.solve_triangular
    reduced = divide(L, divide(L, a, upper=False).mH, upper=False) if type == 1 else L.mH @ a @ L
    basis = divide(L, vectors, upper=False) if type == 3 else L.mH @ vectors
    values, basis = _EIGH(reduced, values, basis.detach())
    vectors = L @ basis if type == 3 else divide(L.mH, basis, upper=True)
    return _selected(values, vectors, subset_by_index, subset_by_value, eigvals_only)


@covered
def eigvalsh(
    a: Any,
    b: Any = None,
    *,
    lower: bool = True,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    type: int = 1,
    check_finite: bool = True,
    subset_by_index: Any = None,
    subset_by_value: Any = None,
    driver: str | None = None,
) -> Tensor:
    """The eigenvalues of `eigh`."""
    return eigh(
        a,
        b,
        lower=lower,
        eigvals_only=True,
        type=type,
        check_finite=check_finite,
        subset_by_index=subset_by_index,
        subset_by_value=subset_by_value,
        driver=driver,
    )


def _tridiagonal_pairs(a: np.ndarray, **options: Any) -> Any:
    return scipys("eigh_tridiagonal")(a.diagonal(), a.diagonal(1), **options)


@covered
def eigh_tridiagonal(
    d: Any,
    e: Any,
    eigvals_only: bool = False,
    select: Any = "a",
    select_range: Any = None,
    check_finite: bool = True,
    tol: float = 0.0,
    lapack_driver: str = "auto",
) -> Any:
    """The eigenpairs of a symmetric tridiagonal matrix. A derivative computes all of them."""
    d, e = operands(check_finite, d, e)
    leave_constants_to_scipy(d, e)
    if d.ndim != 1 or e.shape != (len(d) - 1,):
        raise ValueError("d and e must be vectors, and d must have one more element than e.")
    kinds = {
        "a": "a",
        "all": "a",
        0: "a",
        "v": "v",
        "value": "v",
        1: "v",
        "i": "i",
        "index": "i",
        2: "i",
    }
    kind = kinds.get(select.lower() if isinstance(select, str) else select)
    if kind is None:
        raise ValueError(f"select must be 'a', 'v' or 'i', not {select!r}.")
    by_index, by_value = (select_range if kind == each else None for each in "iv")
    selection = {} if kind == "a" else {"select": kind, "select_range": np.array(select_range)}
    routine = partial(_tridiagonal_pairs, tol=tol, lapack_driver=lapack_driver, check_finite=False)
    first = None if by_index is None else int(by_index[0])
    a = pa.diag_embed(d) + pa.diag_embed(e, 1) + pa.diag_embed(e, -1)
    values, vectors = _EIGH(a, *values_from(partial(_whole_spectrum, routine, selection, first), a))
    return _selected(values, vectors, by_index, by_value, eigvals_only)


@covered
def eigvalsh_tridiagonal(
    d: Any,
    e: Any,
    select: Any = "a",
    select_range: Any = None,
    check_finite: bool = True,
    tol: float = 0.0,
    lapack_driver: str = "auto",
) -> Tensor:
    """The eigenvalues of `eigh_tridiagonal`."""
    return eigh_tridiagonal(d, e, True, select, select_range, check_finite, tol, lapack_driver)
