"""Calls that the real library runs, on the plain values of arrays."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any, NoReturn

import numpy as np

from pyautograd import Tensor
from pyautograd._C.api.ndarray import (
    array_of,
    has_derivative,
    is_followed,
    is_scalar,
    ndarray,
    values_of,
)
from pyautograd.numpy._creation import from_real

_MAX_NESTING = 32
_PLAIN = {int, float, complex, bool, str}


def refuse_conversion(what: str) -> NoReturn:
    raise TypeError(
        f"{what} would drop the derivative of an array that is being differentiated. Keep it an "
        "array: use the functions of pyautograd.numpy in place of those of math and numpy, and "
        "make the arrays that you assign into with it. For pandas, write df.values @ x or "
        "np.dot(df, x). To treat the value as a constant, pass it through "
        "pyautograd.derivatives.stop_gradient."
    )


def refuse_call(name: str) -> NoReturn:
    raise TypeError(
        f"{name} has no derivative here, and was given an array that is being differentiated. "
        "Wrap it in a pyautograd.Function that gives its derivative. To treat the array as a "
        "constant, pass it through pyautograd.derivatives.stop_gradient."
    )


def map_nested(function: Callable[[Any], Any], value: Any, depth: int = _MAX_NESTING) -> Any:
    """Map over nested lists, tuples and dicts. One in which nothing changes is kept as it is."""
    if type(value) is dict and depth:
        return {key: map_nested(function, item, depth - 1) for key, item in value.items()}
    if not (isinstance(value, (list, tuple)) and depth):
        return function(value)
    if set(map(type, value)) <= _PLAIN:
        return value
    items = [map_nested(function, item, depth - 1) for item in value]
    if all(new is old for new, old in zip(items, value, strict=True)):
        return value
    if isinstance(value, list):
        return items
    return value._make(items) if hasattr(value, "_make") else tuple(items)


def leaves_of(value: Any) -> list[Any]:
    """What nested lists, tuples and dicts hold, apart from runs of Python's numbers."""
    leaves: list[Any] = []

    def collect(leaf: Any) -> Any:
        leaves.append(leaf)
        return leaf

    map_nested(collect, value)
    return leaves


def holds_derivative(value: Any) -> bool:
    return any(map(has_derivative, leaves_of(value)))


def _is_live(value: Any) -> bool:
    return is_followed(value) if type(value) is ndarray else has_derivative(value)


def read(value: Any) -> Any:
    """The read-only ndarray or NumPy scalar for an array, and anything else as it is."""
    if isinstance(value, Tensor):
        value = array_of(value)
    if type(value) is not ndarray:
        return value
    # `compile` guards "values" and gives up at "numpy". What is differentiated changes every call.
    values = values_of(value, "numpy" if has_derivative(value) else "values")
    return values[()] if is_scalar(value) else values


def peek(value: Any, how: str | None = None) -> Any:
    """The ndarray for an array or a tensor, of which observers hear only `how`."""
    if isinstance(value, Tensor):
        value = array_of(value)
    return values_of(value, how) if type(value) is ndarray else value


def as_result(leaf: Any) -> Any:
    """What NumPy returned, with arrays for the ndarrays and scalars that arrays can hold."""
    if type(leaf) is tuple:
        return tuple(map(as_result, leaf))
    if type(leaf) is np.ndarray:
        return from_real(leaf)
    is_number = isinstance(leaf, (np.number, np.bool_)) and leaf.dtype.char not in "gGm"
    return from_real(np.asarray(leaf), True) if is_number else leaf


def call_on_values(
    function: Callable[..., Any], args: Any, kwargs: dict[str, Any], writes: bool = False
) -> Any:
    """Call `function` on ndarrays, and return arrays. It may write to `out`, or if `writes` any."""
    given: dict[int, Any] = {}

    def readable(leaf: Any) -> Any:
        values = read(leaf)
        if type(values) is np.ndarray:
            given[id(values)] = leaf, values
        return values

    def writable(leaf: Any) -> Any:
        if type(leaf) is not ndarray or is_scalar(leaf):
            return readable(leaf)
        values = np.asarray(leaf)
        given[id(values)] = leaf, values
        return values

    def as_array(leaf: Any) -> Any:
        if id(leaf) in given:
            return given[id(leaf)][0]
        result = as_result(leaf)
        if not (type(result) is ndarray or type(result) in _PLAIN or result is None):
            for argument, _ in given.values():  # Any other object may keep their memory.
                peek(argument, "numpy")
        return result

    usual = writable if writes else readable
    named = {k: map_nested(writable if k == "out" else usual, v) for k, v in kwargs.items()}
    return map_nested(as_array, function(*map_nested(usual, tuple(args)), **named))


def on_values(
    function: Callable[..., Any], name: str, *, reads: bool = False, writes: bool = False
) -> Callable[..., Any]:
    """`function` for arrays. It refuses derivatives, unless it only `reads` and so loses none."""

    @wraps(function, updated=())
    def call(*args: Any, **kwargs: Any) -> Any:
        if not reads and any(map(_is_live, leaves_of((args, kwargs)))):
            refuse_call(name)
        return call_on_values(function, args, kwargs, writes)

    return call
