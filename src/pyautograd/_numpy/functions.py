"""The table of NumPy's functions, and `__array_function__` over it.

An implementation has NumPy's parameters, and their annotations say what it receives: anything
array-like becomes a `Tensor`, and any name of a dtype a `pa.dtype`. A parameter `out` only holds
its place: the result is stored here. A call with other arguments than those is not covered.
"""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from pyautograd import Tensor
from pyautograd._numpy.conversion import (
    NotCovered,
    as_dtype,
    as_tensor,
    leave_to_numpy,
    map_tensors,
    store,
)

_Routine = TypeVar("_Routine", bound=Callable[..., Any])

# NumPy's own default for many keywords, which its functions pass on to each other.
_NO_VALUE = vars(np).get("_NoValue", object())
_CONVERTERS: dict[str, Callable[[Any], Any]] = {
    "Tensor": as_tensor,
    "Tensor | None": lambda value: None if value is None else as_tensor(value),
    "list[Tensor]": lambda values: [as_tensor(value) for value in values],
    "pa.dtype | None": lambda value: None if value is None else as_dtype(value),
}


class _Implementation:
    def __init__(self, routine: Callable[..., Any]) -> None:
        self.routine = routine
        self.most = 0
        self.keywords: set[str] | None = set()
        self.converters: list[tuple[int, str, Callable[[Any], Any]]] = []
        self.out_position = sys.maxsize
        for parameter in inspect.signature(routine).parameters.values():
            self._add(parameter)

    def _add(self, parameter: inspect.Parameter) -> None:
        if parameter.kind is parameter.VAR_POSITIONAL:
            self.most = sys.maxsize
        elif parameter.kind is parameter.VAR_KEYWORD or self.keywords is None:
            self.keywords = None
        else:
            position = sys.maxsize if parameter.kind is parameter.KEYWORD_ONLY else self.most
            self.most = max(self.most, position + 1) if position < sys.maxsize else self.most
            self.keywords.add(parameter.name)
            if parameter.name == "out":
                self.out_position = position
            elif parameter.annotation in _CONVERTERS:
                self.converters.append(
                    (position, parameter.name, _CONVERTERS[parameter.annotation])
                )

    def call(self, given: tuple, keywords: dict[str, Any]) -> Any:
        args, count = list(given), len(given)
        if count > self.most:
            raise NotCovered(f"{count} positional arguments")
        out = args[self.out_position] if self.out_position < count else None
        if keywords:
            keywords = {name: value for name, value in keywords.items() if value is not _NO_VALUE}
            if self.keywords is not None and not keywords.keys() <= self.keywords:
                raise NotCovered(f"the argument {min(keywords.keys() - self.keywords)!r}")
            out = keywords.pop("out", out)
        for position, name, convert in self.converters:
            if position < count:
                args[position] = convert(args[position])
            elif name in keywords:
                keywords[name] = convert(keywords[name])
        result = self.routine(*args, **keywords)
        if out is None:
            return result
        if out.shape != result.shape:
            raise ValueError(f"out has shape {tuple(out.shape)}, not {tuple(result.shape)}.")
        return store(out, result)


# The paths below `numpy` that have an implementation, also those that this NumPy lacks.
PATHS: list[str] = []
_ROUTINES: dict[Any, Callable[..., Any]] = {}
_IMPLEMENTATIONS: dict[Any, _Implementation] = {}


def find(path: str) -> Any:
    """The object at a dotted path below `numpy`, or None."""
    found: Any = np
    for name in path.split("."):
        found = getattr(found, name, None)
    return found


def implements(*paths: str) -> Callable[[_Routine], _Routine]:
    """Serve these functions of NumPy with the decorated one."""

    def register(routine: _Routine) -> _Routine:
        PATHS.extend(paths)
        _ROUTINES.update({function: routine for function in map(find, paths) if function})
        return routine

    return register


def _on_detached(function: Callable[..., Any]) -> Callable[..., Any]:
    def routine(*args: Any, **kwargs: Any) -> Any:
        def values(tensor: Tensor) -> np.ndarray:
            return tensor.detach().numpy()

        return function(*map_tensors(values, args), **map_tensors(values, kwargs))

    return routine


def reads_values(*paths: str) -> None:
    """Let NumPy itself run functions whose results have no derivative to lose."""
    for path in paths:
        implements(path)(_on_detached(find(path)))


def array_function(tensor: Tensor, func: Any, types: Any, args: tuple, kwargs: dict) -> Any:
    """The body of `Tensor.__array_function__`."""
    try:
        implementation = _IMPLEMENTATIONS.get(func)
        if implementation is None:
            if func not in _ROUTINES:
                raise NotCovered
            implementation = _IMPLEMENTATIONS[func] = _Implementation(_ROUTINES[func])
        return implementation.call(args, kwargs)
    except NotCovered as error:
        why = error
    # NumPy's own body, since dispatching again would find any tensor that is nested out of sight.
    routine = getattr(func, "_implementation", func)
    return leave_to_numpy(f"{func.__module__}.{func.__name__}", routine, args, kwargs, why)
