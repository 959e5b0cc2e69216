"""What the adaptive routines share: SciPy's own run where nothing varies, and as an operator."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._C.api.ndarray import array_of, ndarray, tensor_of
from pyautograd._C.dispatch.primitive import Primitive
from pyautograd._C.graph.observer import Observer
from pyautograd._pytree import flatten, map_leaves
from pyautograd.scipy._closures import Outdated, is_recorded
from pyautograd.scipy._fields import broadcast_rows, numerically, vanishing
from pyautograd.scipy._frame import NotCovered, as_tensor, holds_tensor, varies
from pyautograd.scipy._mirror import plain

Function = TypeVar("Function", bound=Callable[..., Any])


def public(function: Function) -> Function:
    function.__module__ = "pyautograd.scipy.integrate"
    return function


def any_varies(tree: Any) -> bool:
    leaves = [tensor_of(x) if type(x) is ndarray else x for x in flatten(tree)[0]]
    return any(isinstance(leaf, Tensor) and varies(leaf) for leaf in leaves)


def setting(value: Any) -> Any:
    """An option such as a tolerance, in plain numbers. The exact result does not depend on it."""
    return map_leaves(
        lambda x: as_tensor(x).detach().tolist() if isinstance(x, (Tensor, ndarray)) else x, value
    )


class _Varies(Exception):
    """The run needs the callback to be recorded."""


class _Comparisons(Observer):
    """A value that only decides a branch leaves no trace in the result, yet moves a jump."""

    intercepts, hears_nodes = True, False

    def intercept(self, use: Any, tensors: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        if any(map(varies, tensors)):
            raise _Varies
        return tensors

    def read(self, tensor: Tensor, how: str) -> None:
        self.intercept(how, (tensor,))


class Call:
    """One call of a routine by the user. `tensors` says whether it deals in Tensors."""

    def __init__(self, name: str, *inputs: Any) -> None:
        self.user, self._inputs = f"scipy.integrate.{name}", inputs
        self.tensors = self.returns_tensors = holds_tensor(inputs)

    def run(self, by_scipy: Callable[[], Any], recorded: Callable[[], Any]) -> Any:
        """`by_scipy()` if that meets nothing that varies, and `recorded()` otherwise."""
        is_plain = not any_varies(self._inputs)
        if is_plain and not is_recorded() and (found := self._attempt(by_scipy)):
            return found[0]
        try:
            return recorded()
        except (NotCovered, TypeError, NotImplementedError) as error:
            if is_plain and is_recorded() and (found := self._attempt(by_scipy)):
                return found[0]
            if not isinstance(error, NotCovered):
                raise
            raise TypeError(
                f"{self.user} with {error.args[0]} has no derivative, and met a value that is "
                "being differentiated. To treat the value as a constant, pass it through "
                "pyautograd.derivatives.stop_gradient."
            ) from None

    def _attempt(self, by_scipy: Callable[[], Any]) -> tuple[Any] | None:
        watch = _Comparisons()
        watch.attach()
        try:
            return (by_scipy(),)
        except _Varies:
            return None
        finally:
            watch.detach()

    def plain(self, tree: Any) -> Any:
        if any_varies(tree):
            raise _Varies
        return plain(tree, self.user)

    def for_scipy(self, function: Any, args: tuple[Any, ...] = ()) -> Any:
        """`function` with `args` bound, from ndarrays to ndarrays."""
        if not callable(function):
            return self.plain(function)

        def call(*given: Any) -> Any:
            if self.tensors:
                given = tuple(pa.tensor(np.asarray(each)) for each in given)
            try:
                result = function(*given, *args)
            except (TypeError, ValueError) as error:  # as from an ndarray that is given what varies
                raise _Varies from error
            if type(result) in (float, np.float64, np.ndarray):
                return result
            self.returns_tensors = self.returns_tensors or holds_tensor(result)
            return self.plain(result)

        return call

    def result(self, value: Any) -> Any:
        """A tensor or a plain value, as the user gets it."""
        tensor = as_tensor(value)
        return tensor if self.returns_tensors else array_of(tensor, True)


class Primal:
    """SciPy's run on the values of some vectors, as an operator without derivatives.

    The outline of a run is whatever decides which operators follow it, such as its number of
    events. A repeat on other values must have the outline of the first run.
    """

    def __init__(self, user: str) -> None:
        self.user = user
        self.outline: Any = None
        self.report: Any = None  # what SciPy returned for the first run
        self._last: tuple[Any, ...] = (None,)

    def compute(self, *vectors: np.ndarray) -> tuple[tuple[np.ndarray, ...], Any, Any]:
        """The results, the outline and the report."""
        raise NotImplementedError

    def remembered(self, *vectors: np.ndarray) -> tuple[tuple[np.ndarray, ...], Any]:
        key = [each.tobytes() for each in vectors]
        if key != self._last[0]:
            results, outline, report = self.compute(*vectors)
            outline = outline, [each.shape for each in results]
            if self.outline is None:
                self.outline, self.report = outline, report
            if outline != self.outline:
                raise Outdated(
                    f"The runs of {self.user} in one batch must agree in their status, their "
                    "events and their number of output times. Give t_eval, or use a loop."
                )
            self._last = key, tuple(np.array(each, float) for each in results), report
        return self._last[1:]

    def __call__(self, *vectors: Tensor) -> tuple[Tensor, ...]:
        return constant(lambda *values: self.remembered(*values)[0], *vectors)


class _Constant(Primitive):
    name = "scipy_solve"
    differentiable = False

    def kernel(self, function: Callable[..., Any], *operands: np.ndarray) -> Any:
        return numerically(function, *operands)


_CONSTANT = _Constant()


def constant(function: Callable[..., Any], *vectors: Tensor) -> Any:
    """`function` of the vectors' values, as an operator without derivatives."""
    return _CONSTANT(*broadcast_rows(*vectors), params=function)


def offset(x: Tensor) -> Tensor:
    """Zeros with the derivatives of `x`."""
    return x - x.detach()


def refusal(order: int, message: str, *vectors: Tensor) -> Tensor:
    """A zero to add to a result, whose derivative of that order in the vectors is an error."""
    return vanishing(pa.cat(vectors), order, message).sum()


def lead(tensor: Tensor) -> tuple[int, ...]:
    return tuple(tensor.shape)[:-1]
