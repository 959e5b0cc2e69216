"""The user's function and its derivatives, as functions of ndarrays for SciPy to call."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd import Tensor, derivatives
from pyautograd._C.api.internals import raw_ndarray
from pyautograd._C.api.ndarray import array_of, has_derivative, ndarray
from pyautograd._C.graph.observer import Observer
from pyautograd._C.graph.state import thread_state
from pyautograd.scipy._fields import Field, jacobian_rule
from pyautograd.scipy._frame import Routine, as_tensor, holds_tensor
from pyautograd.scipy._mirror import STEPS, plain

Shape = tuple[int, ...]


class Batched(Exception):
    """A value is one of a batch under `vmap`, so that each member needs a solve of its own."""


def argument(x: Tensor, shape: Shape) -> ndarray:
    """What the user's function gets for the unknowns: a copy, to which it may write."""
    return array_of(x.reshape(shape).clone(), not shape)


class _Comparisons(Observer):
    """Hears a differentiated value being compared: that can move a root, and leaves no history."""

    adopts = intercepts = True
    hears_nodes = False
    met_derivative = False

    def intercept(self, use: Any, tensors: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        if getattr(use, "name", use) in STEPS:
            self.met_derivative |= any(map(has_derivative, tensors))
        return tensors


class Direct:
    """Calls the function each time, so that it may do anything. Notes what its results carry."""

    def __init__(self, function: Routine, shape: Shape, user: str) -> None:
        self._function, self._shape, self._user = function, shape, user
        self.met_derivative = self.met_tensor = False
        self._gives_arrays, self._is_first = True, True

    def values_of(self, result: Any) -> Any:
        if not isinstance(result, (Tensor, ndarray, list, tuple)):
            return plain(result, self._user)
        tensor = as_tensor(result)
        values = raw_ndarray(tensor)
        if values.ndim > tensor.ndim:
            raise Batched
        self.met_derivative |= has_derivative(tensor)
        return values.copy()[()]

    def _argument(self, x: Any) -> Any:
        x = np.array(x, np.result_type(x, 1.0)).reshape(self._shape)
        return array_of(pa.tensor(x), not self._shape) if self._gives_arrays else x[()]

    def _call(self, x: Any) -> Any:
        result = self._function(x)
        self.met_tensor |= holds_tensor(result)
        return result

    def value(self, x: Any) -> Any:
        if not self._is_first:
            return self.values_of(self._call(self._argument(x)))
        self._is_first, state, comparisons = False, thread_state(), _Comparisons()
        observers = state.observers
        state.set_observers((*observers, comparisons))
        try:
            return self.value(x)
        finally:
            state.set_observers(observers)
            self.met_derivative |= comparisons.met_derivative

    def given(
        self, function: Routine, args: tuple, returns_several: bool = False
    ) -> Routine | None:
        """A function of the user's that gives derivatives. It only steers the iteration."""

        def call(x: Any, *rest: Any) -> Any:
            result = function(self._argument(x), *rest, *args)
            self.met_tensor |= holds_tensor(result)
            return tuple(map(self.values_of, result)) if returns_several else self.values_of(result)

        return call

    def can_differentiate(self, x: np.ndarray) -> bool:
        """Try at `x`. If not, the function gets real ndarrays from here on, as from SciPy."""

        def total(x: ndarray) -> Tensor:
            result = as_tensor(self._call(x))
            if not has_derivative(result):
                raise TypeError("The result has no derivative.")
            return result.sum()

        try:
            slopes = self.values_of(derivatives.grad(total)(self._argument(x)))
            self._gives_arrays = bool(np.isfinite(slopes).all())
        except Batched:
            raise
        except Exception:  # An error that has another cause comes again, on plain values.
            self._gives_arrays = False
        return self._gives_arrays

    def _scalar(self, x: ndarray) -> Tensor:
        return as_tensor(self._call(x)).sum()

    def value_and_grad(self, x: np.ndarray) -> tuple[Any, ...]:
        return tuple(
            map(self.values_of, derivatives.value_and_grad(self._scalar)(self._argument(x)))
        )

    def hessian(self, x: np.ndarray) -> np.ndarray:
        return self.values_of(derivatives.hessian(self._scalar)(self._argument(x)))

    def hessian_times(self, x: np.ndarray, v: np.ndarray) -> np.ndarray:
        return self.values_of(derivatives.hvp(self._scalar)(self._argument(x), 1.0 * v))

    def jacobian(self, x: Any) -> np.ndarray:
        found = derivatives.jacobian(lambda x: as_tensor(self._call(x)))(self._argument(x))
        return self.values_of(found).reshape(-1, np.size(x))


class Replayed:
    """Runs the function's recording, on the values `p` and `c` of what it closes over."""

    def __init__(self, field: Field, size: int, p: np.ndarray, c: np.ndarray) -> None:
        self._callback, self._size = field.callback, size
        first = field.derive(jacobian_rule)
        self._orders: list[Callable[..., np.ndarray]] = [
            each.bind(p, c, size) for each in (field, first, first.derive(jacobian_rule))
        ]

    def _evaluate(self, order: int, x: Any) -> np.ndarray:
        return self._orders[order](0.0, np.ravel(x)).copy()

    def value(self, x: Any) -> Any:
        return self._evaluate(0, x).reshape(self._callback.shape)[()]

    def given(
        self, function: Routine, args: tuple, returns_several: bool = False
    ) -> Routine | None:
        """None: what such a function closes over is not followed, so the exact one stands in."""
        return None

    def can_differentiate(self, x: np.ndarray) -> bool:
        return True

    def value_and_grad(self, x: np.ndarray) -> tuple[Any, ...]:
        return self._evaluate(0, x)[0], self._evaluate(1, x)

    def hessian(self, x: np.ndarray) -> np.ndarray:
        return self._evaluate(2, x).reshape(self._size, self._size)

    def hessian_times(self, x: np.ndarray, v: np.ndarray) -> np.ndarray:
        return self.hessian(x) @ v

    def jacobian(self, x: Any) -> np.ndarray:
        return self._evaluate(1, x).reshape(self._size, -1).T


Evaluator = Direct | Replayed
