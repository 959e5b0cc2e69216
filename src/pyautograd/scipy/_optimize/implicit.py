"""The derivatives of a solution of `residual(x) = 0`, however it was found.

With the Jacobian `J` held constant, the step

    x = x - inv(J) @ (residual(x) - its value)

leaves the value of `x` alone, and makes one more order of its derivatives those of the exact root.
It is made of ordinary operators and calls of the user's function, so it works in every mode, and
reaches whatever that function uses.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd import Tensor, derivatives, func
from pyautograd._C.dispatch.primitive import Primitive
from pyautograd._escapes import irregular
from pyautograd.scipy._closures import is_recorded
from pyautograd.scipy._fields import pull, vanishing
from pyautograd.scipy._frame import Routine, as_tensor, piecewise_constant
from pyautograd.scipy._optimize.evaluators import argument

Residual = Callable[[Tensor], Tensor]  # of a vector

_ORDERS = 3
# Limits on a Newton step from the solution. At a double root it halves the Jacobian.
_MOST_CHANGE = 0.1  # of the Jacobian
_LONGEST_STEP = 1e-2  # relative to 1 + |x|
_NOISE = 1e-6  # likewise: a step this short need not be followed by a shorter one


def _derivative(on_tape: Routine, in_level: Routine, function: Routine, x: Any) -> Tensor:
    def of_tensor(x: Any) -> Tensor:
        return as_tensor(function(argument(as_tensor(x), x.shape)))

    # A recording can follow a transform through ndarray operands, but not a pass over the tape.
    return as_tensor((in_level if is_recorded() else on_tape)(of_tensor)(as_tensor(x)))


def _grad_in_level(function: Routine) -> Routine:
    """As `func.grad`, which outside other transforms may use the tape."""
    return lambda x: pull(function, [x], x.new_ones(()))[0]


def gradient(function: Routine) -> Routine:
    """The gradient of a function of an array, as a tensor."""
    return partial(_derivative, derivatives.grad, _grad_in_level, function)


def jacobian(function: Routine) -> Routine:
    """The Jacobian of a function of an array, as a tensor."""
    return partial(_derivative, derivatives.jacobian, func.jacfwd, function)


class _Checked(Primitive):
    name = "scipy_solution_check"
    differentiable = False

    def kernel(self, params: Callable[..., np.ndarray], *matrices: np.ndarray) -> np.ndarray:
        lead = np.broadcast_shapes(*[each.shape[:-2] for each in matrices])
        return params(*[np.broadcast_to(each, lead + each.shape[-2:]) for each in matrices])


_CHECKED = _Checked()


def _singular(user: str) -> Exception:
    return np.linalg.LinAlgError(
        f"The solution from {user} has no derivative: the Jacobian there (for a minimum, the "
        "Hessian) is singular or not finite, or too nearly singular for the solver's tolerance. "
        "Remove redundant unknowns, or tighten the tolerance."
    )


def _inverse(user: str, J: np.ndarray) -> np.ndarray:
    # Equilibrated, so that the units of the unknowns and of the equations do not count.
    rows = abs(J).max(-1, keepdims=True)
    columns = abs(J / rows).max(-2, keepdims=True)
    scaled = J / rows / columns
    if not np.isfinite(scaled).all() or (np.linalg.cond(scaled, 1) > 1e14).any():
        raise _singular(user)
    return np.linalg.inv(scaled) / (columns * rows).swapaxes(-2, -1)


def _newton_step(
    user: str, J: np.ndarray, r: np.ndarray, x: np.ndarray, *limits: np.ndarray
) -> np.ndarray:
    def require_inside(x: np.ndarray) -> None:
        if limits and ((x <= limits[0]) | (x >= limits[1])).any():
            raise RuntimeError(
                f"The solution from {user} is not differentiated at an active bound. Hold that "
                "unknown fixed, or change variables so that it needs no bound."
            )

    require_inside(x)
    moved = x - _inverse(user, J) @ r
    require_inside(moved)
    return moved


def _verified_inverse(
    user: str, J: np.ndarray, x: np.ndarray, moved_J: np.ndarray, moved: np.ndarray, r: np.ndarray
) -> np.ndarray:
    """The inverse of `moved_J`, if Newton's method converges from `x` as at a simple root."""
    inverse = _inverse(user, moved_J)
    change = inverse @ (J - moved_J)
    # The spectral radius does not depend on units. A norm bounds it, at less cost.
    is_small = abs(change).sum(-1).max() <= _MOST_CHANGE
    if not is_small and abs(np.linalg.eigvals(change)).max() > _MOST_CHANGE:
        raise _singular(user)
    step, following = ((abs(each) / (1 + abs(x))).max(-2) for each in (moved - x, inverse @ r))
    if not ((step <= _LONGEST_STEP) & (following <= step / 2 + _NOISE)).all():
        raise RuntimeError(
            f"The solution from {user} has no derivative: the solver stopped at a point that is "
            "not a smooth root or minimum. Tighten its tolerance, and check that the function has "
            "no jump or kink there."
        )
    return inverse


def _uncoupled(user: str, diagonal: np.ndarray, probed: np.ndarray) -> np.ndarray:
    if not np.allclose(diagonal, probed, rtol=1e-8, atol=0, equal_nan=True):
        raise ValueError(
            f"{user} solves one equation for each element of x0, but these depend on each other. "
            "Use scipy.optimize.root."
        )
    return diagonal


def _jacobian(user: str, residual: Residual, x: Tensor, elementwise: bool) -> Tensor:
    """The Jacobian; if `elementwise`, as a batch of matrices of one element."""
    with pa.no_grad():
        if not elementwise:
            return jacobian(lambda x: residual(as_tensor(x)))(x).detach()

        def weighted(weights: Any) -> Tensor:
            slopes = gradient(lambda x: (residual(as_tensor(x)) * weights).sum())(x)
            return slopes.detach() / weights

        probe = pa.tensor(irregular((len(x),)))
        return piecewise_constant(partial(_uncoupled, user), weighted(1.0), weighted(probe))[
            :, None, None
        ]


def with_derivatives(
    user: str, residual: Residual, x: Tensor, limits: tuple[Tensor, ...], elementwise: bool
) -> Tensor:
    """The vector `x`, with the derivatives of the root of `residual` beside it."""
    shape = (-1, 1, 1) if elementwise else (-1, 1)

    def columns(*vectors: Tensor) -> list[Tensor]:
        return [each.detach().reshape(shape) for each in vectors]

    r = residual(x)
    if r.shape != x.shape:
        raise ValueError(f"{user} has {len(r)} equations for {len(x)} unknowns, so no derivative.")
    # Derivatives are taken one Newton step on, which squares the error that the solver has left.
    J, limits = (
        _jacobian(user, residual, x, elementwise),
        tuple(each.expand(len(x)) for each in limits),
    )
    root = _CHECKED(J, *columns(r, x, *limits), params=partial(_newton_step, user)).reshape(-1)
    r, moved_J = residual(root), _jacobian(user, residual, root, elementwise)
    inverse = _CHECKED(
        J, *columns(x), moved_J, *columns(root, r), params=partial(_verified_inverse, user)
    )
    for order in range(_ORDERS):
        r = residual(root) if order else r
        root = root - (inverse @ (r - r.detach()).reshape(shape)).reshape(-1)
    limit = vanishing(root, _ORDERS + 1, f"{user} has derivatives up to order {_ORDERS}.")
    return x + (root - root.detach()) + limit
