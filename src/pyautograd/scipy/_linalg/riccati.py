"""The algebraic Riccati equations, differentiated implicitly.

With `G = b @ inv(r) @ b.mH`, a change of the solution `X` solves a Lyapunov equation of the closed
loop, forced by `dA.mH @ W + W.mH @ dA - W.mH @ dG @ W + dQ`. In continuous time `W` is `X`, and in
discrete time `X` times the closed loop.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._C.dispatch.primitive import INPUTS, RESULT, Primitive
from pyautograd.linalg._common import hermitian_part, identity
from pyautograd.scipy._fields import or_zeros
from pyautograd.scipy._frame import require_default
from pyautograd.scipy._linalg.common import (
    covered,
    leave_constants_to_scipy,
    operands,
    scipys,
    stacked,
    values_from,
)
from pyautograd.scipy._linalg.matrix_functions import (
    solve_continuous_lyapunov,
    solve_discrete_lyapunov,
)


def _lyapunov(is_discrete: bool, loop: Tensor, forcing: Tensor) -> Tensor:
    if is_discrete:
        return solve_discrete_lyapunov(loop, forcing)
    return solve_continuous_lyapunov(loop, -forcing)


def _closed_loop(call: Any) -> tuple[Tensor, Tensor]:
    A, G, X = call.input(0), call.input(1), call.result()
    if not call.params:
        return A - G @ X, X
    loop = pa.linalg.solve(identity(X, X.shape[-1]) + G @ X, A)
    return loop, X @ loop


class _Riccati(Primitive):
    """Of `A`, `G`, `Q` and SciPy's solution. The params say whether time is discrete."""

    name = "scipy.linalg.riccati"
    saves = INPUTS | RESULT

    def kernel(self, params: bool, *matrices: np.ndarray) -> np.ndarray:
        return matrices[3].copy()

    def vjp(self, call: Any, grad: Tensor) -> tuple[Tensor, ...]:
        loop, W = _closed_loop(call)
        adjoint = _lyapunov(call.params, loop, hermitian_part(grad))
        return 2 * W @ adjoint, -(W @ adjoint @ W.mH), adjoint

    def jvp(self, call: Any, *tangents: Tensor | None) -> Tensor:
        loop, W = _closed_loop(call)
        dA, dG, dQ = or_zeros(tangents[:3], [W] * 3)
        return _lyapunov(call.params, loop.mH, hermitian_part(W.mH @ (2 * dA - dG @ W) + dQ))


_RICCATI = _Riccati()


def _solve(name: str, is_discrete: bool, balanced: bool, *matrices: Any) -> Tensor:
    a, b, q, r = (pa.atleast_2d(each) for each in operands(False, *matrices))
    leave_constants_to_scipy(a, b, q, r)
    X = values_from(partial(scipys(name), balanced=balanced), a, b, q, r).to(a.dtype)
    G = b @ pa.linalg.inv(r) @ b.mH
    return _RICCATI(*stacked(a, G, q, X), params=is_discrete)


@covered
def solve_continuous_are(
    a: Any, b: Any, q: Any, r: Any, e: Any = None, s: Any = None, balanced: bool = True
) -> Tensor:
    """The stabilising solution of the Riccati equation in continuous time."""
    require_default(e=(e, None), s=(s, None))
    return _solve("solve_continuous_are", False, balanced, a, b, q, r)


@covered
def solve_discrete_are(
    a: Any, b: Any, q: Any, r: Any, e: Any = None, s: Any = None, balanced: bool = True
) -> Tensor:
    """The stabilising solution of the Riccati equation in discrete time."""
    require_default(e=(e, None), s=(s, None))
    return _solve("solve_discrete_are", True, balanced, a, b, q, r)
