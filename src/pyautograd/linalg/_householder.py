"""Products of Householder reflectors `I - tau * v @ v.mH`, packed as LAPACK packs them.

With the vectors as the columns of `V`, the product is `I - V @ T @ V.mH`, where the triangular `T`
solves `(I + diag(tau) @ triu(V.mH @ V, 1)) @ T = diag(tau)`. So nothing loops over reflectors.
"""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np

from pyautograd import Tensor
from pyautograd._C.dispatch.export import export
from pyautograd._C.dispatch.primitive import Primitive
from pyautograd._C.kernels import lapack
from pyautograd._C.ops.linalg import check_matrices, solve_triangular
from pyautograd._ops._arguments import require_same_dtype
from pyautograd.linalg._common import first_columns, identity


def reflect(name: str, A: Tensor, tau: Tensor, other: Tensor, adjoint: bool = False) -> Tensor:
    """Multiply `other` from the left by the product of the reflectors, or by its adjoint."""
    check_matrices(name, A)
    require_same_dtype(name, A, tau, other)
    if not tau.ndim or tau.shape[:-1] != A.shape[:-2] or tau.shape[-1] > min(A.shape[-2:]):
        raise RuntimeError(
            f"{name} needs a tau with the batch shape of {list(A.shape)} and at most "
            f"{min(A.shape[-2:])} weights, but got shape {list(tau.shape)}"
        )
    V = first_columns(A, tau.shape[-1]).tril(-1) + identity(A, A.shape[-2], tau.shape[-1])
    weights = tau.unsqueeze(-1)
    coupling, along = weights * (V.mH @ V), V.mH @ other
    if adjoint:
        along = solve_triangular(coupling.mH, along, upper=False, unitriangular=True)
        return other - V @ (weights.conj() * along)
    return other - V @ solve_triangular(coupling, weights * along, upper=True, unitriangular=True)


@export(function=False)
def householder_product(input: Tensor, tau: Tensor) -> Tensor:
    """Return the first columns of the product of the reflectors below the diagonal of `input`."""
    name = "linalg.householder_product"
    check_matrices(name, input)
    rows, columns = input.shape[-2:]
    if rows < columns:
        raise RuntimeError(f"{name} needs no more columns than rows, but got {list(input.shape)}")
    return reflect(name, input, tau, identity(input, rows, columns))


class _Geqrf(Primitive):
    name = "linalg.geqrf"
    node_name = "GeqrfBackward0"

    def shape_rule(self, params: None, A: Tensor) -> Any:
        return [A, ((*A.shape[:-2], min(A.shape[-2:])), A.dtype)]

    def kernel(self, params: None, A: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return lapack.packed_qr(A)

    def vjp(self, call: Any, *changes: Tensor | None) -> NoReturn:
        raise NotImplementedError("geqrf has no derivative. Use linalg.qr, which has.")

    jvp = vjp


_GEQRF = _Geqrf()


def packed_qr(A: Tensor) -> tuple[Tensor, Tensor]:
    """The body of `geqrf`."""
    check_matrices("geqrf", A)
    return _GEQRF(A)
