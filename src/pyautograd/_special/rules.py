"""Elementwise primitives from a kernel over ndarrays and partial derivatives in tensor operators.

The kernel is SciPy's own ufunc where there is one, which is exact in the tails where a composition
would not be.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._C.api.dunders import NotCovered
from pyautograd._C.dispatch.primitive import INPUTS, RESULT, Primitive
from pyautograd._extras import require
from pyautograd._ops._arguments import private_copies

Routine = Callable[..., Any]

# SciPy's ufuncs, by name. They take tensors of the dtypes that the ufunc's loop has.
OPERATORS: dict[str, Routine] = {}

_ROWS = 128  # of a kernel that integrates, so that its table of nodes stays in the cache


def scipy_special(user: str = "This special function") -> Any:
    return require("scipy.special", user)


def _total(terms: list[Tensor]) -> Tensor | None:
    return functools.reduce(operator.add, terms) if terms else None


class _Elementwise(Primitive):
    elementwise = True
    saves = INPUTS | RESULT
    arity: int
    outputs: int
    values: Routine
    partial: Routine

    def shape_rule(self, params: Any, *inputs: Tensor) -> Any:
        result = np.broadcast_shapes(*(x.shape for x in inputs)), inputs[-1].dtype
        return result if self.outputs == 1 else [result] * self.outputs

    def kernel(self, params: Any, *inputs: np.ndarray) -> Any:
        found, dtype = self.values(params, *inputs), inputs[-1].dtype
        if self.outputs == 1:
            return np.asarray(found, dtype)
        return tuple(np.asarray(each, dtype) for each in found)

    def _slopes(self, call: Any, position: int) -> Any:
        """The derivative of each result in one operand."""
        results, inputs = map(call.result, range(self.outputs)), map(call.input, range(self.arity))
        found = self.partial(call.params, position, *results, *inputs)
        return (found,) if self.outputs == 1 else found

    def vjp(self, call: Any, *grads: Any) -> tuple[Tensor | None, ...]:
        if self.outputs == self.arity == 1:
            return (grads[0] * self.partial(call.params, 0, call.result(), call.input(0)).conj(),)

        def pulled(position: int) -> Tensor | None:
            pairs = zip(grads, self._slopes(call, position), strict=True)
            return _total([grad * slope.conj() for grad, slope in pairs if grad is not None])

        return tuple(pulled(i) if call.needs(i) else None for i in range(self.arity))

    def jvp(self, call: Any, *tangents: Tensor | None) -> tuple[Tensor | None, ...]:
        terms = [
            [tangent * slope for slope in self._slopes(call, position)]
            for position, tangent in enumerate(tangents)
            if tangent is not None
        ]
        return tuple(_total(list(column)) for column in zip(*terms, strict=True))


def elementwise(
    name: str, arity: int, values: Routine, partial: Routine, outputs: int = 1
) -> Routine:
    """An operator `f(*tensors, params=None)`, real or holomorphic, of its last operand's dtype.

    `values(params, *ndarrays)` is its kernel, and `partial(params, position, *results, *inputs)`
    its derivative in one operand.
    """
    fields = {"name": name, "node_name": f"{name.title()}Backward0"}
    rules = {"values": staticmethod(values), "partial": staticmethod(partial)}
    primitive = type(
        name, (_Elementwise,), {**fields, **rules, "arity": arity, "outputs": outputs}
    )()

    def apply(*inputs: Tensor, params: Any = None) -> Any:
        return primitive(*pa.broadcast_tensors(*inputs), params=params)

    return apply if arity > 1 else primitive


def by_rows(formula: Routine) -> Routine:
    """A kernel from `formula(params, *columns)`, which gets a few float64 rows at a time."""

    def values(params: Any, *inputs: np.ndarray) -> np.ndarray:
        columns = [x.astype(np.float64).reshape(-1, 1) for x in inputs]
        result = np.empty(inputs[0].size)
        for start in range(0, result.size, _ROWS):
            rows = slice(start, start + _ROWS)
            result[rows] = formula(params, *(x[rows] for x in columns)).ravel()
        return result.reshape(inputs[0].shape)

    return values


def real_only(routine: Routine) -> Routine:
    def checked(*inputs: Tensor, **options: Any) -> Any:
        for x in inputs:
            if x.is_complex():
                raise NotCovered("complex values")
        return routine(*inputs, **options)

    return checked


def from_scipy(name: str, *partials: Routine | None, outputs: int = 1) -> Routine:
    """SciPy's function as an operator. A partial takes the results and the inputs, or is None."""

    def values(params: None, *inputs: np.ndarray) -> Any:
        return getattr(np if name == "cbrt" else require("scipy.special", name), name)(*inputs)

    def partial(params: None, position: int, *tensors: Tensor) -> Any:
        formula = partials[position]
        if formula is None:
            raise NotImplementedError(
                f"scipy.special.{name} has no derivative in argument {position} here. "
                "Detach that argument, or wrap the call in a pyautograd.Function."
            )
        return formula(*tensors)

    return elementwise(name, len(partials), values, partial, outputs)


def ufunc(name: str, *partials: Routine | None, outputs: int = 1, copies: bool = False) -> None:
    """Cover one of SciPy's ufuncs for real operands. See `from_scipy`.

    With `copies`, the caller may overwrite the inputs and the result before backward.
    """
    direct = from_scipy(name, *partials, outputs=outputs)

    def copying(*inputs: Tensor) -> Any:
        return private_copies(direct(*private_copies(*inputs)))[0]

    OPERATORS[name] = real_only(copying if copies else direct)


def call(name: str, *inputs: Tensor | float) -> Any:
    """Apply a covered ufunc. Numbers take the dtype of the last tensor."""
    if len(inputs) == 1:
        return OPERATORS[name](*inputs)
    like = next(x for x in reversed(inputs) if isinstance(x, Tensor))
    return OPERATORS[name](*(x if isinstance(x, Tensor) else like.new_full((), x) for x in inputs))
