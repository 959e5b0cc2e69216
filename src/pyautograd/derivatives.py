"""Derivatives of NumPy programs: plain values in and out, to any order."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Any

import numpy as np

from pyautograd import Tensor, func, is_grad_enabled, set_grad_enabled
from pyautograd._C.api.ndarray import array_of, has_derivative, is_scalar, ndarray, tensor_of
from pyautograd._C.graph.state import thread_state
from pyautograd._pytree import map_leaves
from pyautograd._transforms.arguments import standing_for
from pyautograd.func._arguments import ArgNums
from pyautograd.numpy import asarray

__all__ = ["grad", "stop_gradient", "value_and_grad"]


def _map(function: Callable[[Any], Any], tree: Any) -> Any:
    """`map_leaves`, which also looks into dataclasses."""

    def visit(leaf: Any) -> Any:
        if not dataclasses.is_dataclass(leaf) or isinstance(leaf, type):
            return function(leaf)
        mapped = copy(leaf)  # not through __init__, whose checks need not hold of a gradient
        for field in dataclasses.fields(leaf):
            object.__setattr__(mapped, field.name, _map(function, getattr(leaf, field.name)))
        return mapped

    return map_leaves(visit, tree)


def _replace_leaves(tree: Any, values: Any) -> Any:
    supply = iter(values)
    return _map(lambda _: next(supply), tree)


def _is_number(value: Any) -> bool:
    return isinstance(value, (int, float, complex, np.generic)) or is_scalar(value)


def _primal(value: Any) -> Tensor:
    array = asarray(value)
    if type(array) is not ndarray or array.dtype.kind == "b":
        raise TypeError(
            f"Cannot differentiate with respect to a {type(value).__name__} of {array.dtype}. Pass "
            "it in an argument that argnums does not name."
        )
    return tensor_of(array if array.dtype.kind in "fc" else array.astype(float))


def _is_nested(arguments: Any) -> bool:
    """Whether something outside this call may differentiate its result."""
    leaves: list[Any] = []
    _map(leaves.append, arguments)
    state = thread_state()
    return state.level is not None or state.dual is not None or any(map(has_derivative, leaves))


def _result(nested: bool, tensor: Tensor, scalar: bool) -> Any:
    """A plain value, or an array if an enclosing transform is to follow it."""
    if nested:
        return array_of(tensor.clone(), scalar)
    values = tensor.numpy(force=True)
    return values.item() if scalar and values.ndim == 0 else values.copy()


def _auxiliary(nested: bool, leaf: Any) -> Any:
    if type(leaf) is not ndarray:
        return _result(nested, leaf, False) if isinstance(leaf, Tensor) else leaf
    return _result(nested, tensor_of(leaf), is_scalar(leaf))


def _positions(argnums: ArgNums, count: int) -> list[int]:
    numbers = argnums if isinstance(argnums, tuple) else (argnums,)
    if not numbers or not all(type(each) is int and -count <= each < count for each in numbers):
        raise ValueError(f"argnums={argnums!r} must name some of the {count} positional arguments.")
    positions = [number % count for number in numbers]
    if len(set(positions)) < len(positions):
        raise ValueError(f"argnums={argnums!r} names an argument twice.")
    return positions


def _objective(value: Any) -> Tensor:
    array = asarray(value)
    if type(array) is not ndarray or array.size != 1 or array.dtype.kind == "c":
        raise TypeError(
            "A gradient needs a function that returns one real number, but it returned shape "
            f"{array.shape} and dtype {array.dtype}. Reduce it, or use has_aux=True."
        )
    return tensor_of(array if array.dtype.kind == "f" else array.astype(float)).reshape(())


def value_and_grad(
    f: Callable[..., Any], argnums: ArgNums = 0, *, has_aux: bool = False
) -> Callable[..., Any]:
    """Return a function that gives `(f(*args), gradient)`, as `minimize(..., jac=True)` takes it.

    `f` gets copies of the arguments in `argnums`, as arrays. Each may be a number, an ndarray, or
    lists, tuples, dicts and dataclasses of them, and its gradient has the same structure. With
    `has_aux`, `f` returns `(value, aux)`, and that pair takes the place of the value.
    """

    def evaluate(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        positions = _positions(argnums, len(args))
        chosen = tuple(args[position] for position in positions)
        leaves: list[Any] = []
        _map(leaves.append, chosen)
        scalars = list(map(_is_number, leaves))
        aux = None

        def on_tensors(tensors: list[Tensor]) -> Tensor:
            nonlocal aux
            arrays = map(array_of, [tensor.clone() for tensor in tensors], scalars)
            given = dict(zip(positions, _replace_leaves(chosen, arrays), strict=True))
            value = f(*[given.get(i, arg) for i, arg in enumerate(args)], **kwargs)
            if has_aux:
                if not (isinstance(value, tuple) and len(value) == 2):
                    raise TypeError("With has_aux=True, the function must return (value, aux).")
                value, aux = value
            return _objective(value)

        nested = _is_nested((args, kwargs))
        # A backward pass that records nothing undoes n writes in O(n).
        with set_grad_enabled(nested and is_grad_enabled()):
            found, value = func.grad_and_value(on_tensors)(list(map(_primal, leaves)))
        gradients = _replace_leaves(chosen, map(partial(_result, nested), found, scalars))
        result = _result(nested, value, True)
        return (
            (result, _map(partial(_auxiliary, nested), aux)) if has_aux else result,
            gradients if isinstance(argnums, tuple) else gradients[0],
        )

    return standing_for(f, evaluate)


def grad(
    f: Callable[..., Any], argnums: ArgNums = 0, *, has_aux: bool = False
) -> Callable[..., Any]:
    """Like `value_and_grad`, but the result is the gradient or, with aux, `(gradient, aux)`."""
    both = value_and_grad(f, argnums, has_aux=has_aux)

    def gradient(*args: Any, **kwargs: Any) -> Any:
        value, found = both(*args, **kwargs)
        return (found, value[1]) if has_aux else found

    return standing_for(f, gradient)


def stop_gradient(x: Any) -> Any:
    """A copy of `x`, or of the arrays and tensors in it, that is constant to every derivative."""

    def constant(leaf: Any) -> Any:
        if type(leaf) is ndarray:
            return array_of(tensor_of(leaf).detach().clone(), is_scalar(leaf))
        return leaf.detach().clone() if isinstance(leaf, Tensor) else leaf

    return _map(constant, x)
