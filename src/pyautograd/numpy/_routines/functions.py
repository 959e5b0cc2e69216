"""The table of NumPy's functions, for `__array_function__`.

An implementation has NumPy's parameters, and their annotations say what it receives: anything
array-like becomes a `Tensor`, and any name of a dtype a `pa.dtype`. A parameter `out` only holds
its place: the result is stored here. A call with other arguments than those is not covered.
"""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from inspect import Parameter
from typing import Any, TypeVar

import numpy as np

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._C.api.dunders import Implementation
from pyautograd.numpy._routines.conversion import (
    NotCovered,
    as_dtype,
    as_tensor,
    holds_tensor,
    leave_to_numpy,
    map_tensors,
    store,
)

_Routine = TypeVar("_Routine", bound=Callable[..., Any])

# A list, since equal unions such as `Optional[Tensor]` and `Tensor | None` may hash differently.
Converters = list[tuple[Any, Callable[[Any], Any]]]
_CONVERTERS: Converters = [
    (Tensor, as_tensor),
    (Tensor | None, lambda value: None if value is None else as_tensor(value)),
    (list[Tensor], lambda values: [as_tensor(value) for value in values]),
    (pa.dtype | None, lambda value: None if value is None else as_dtype(value)),
]


def implementation_of(function: Any) -> Implementation:
    if function not in ROUTINES:
        raise NotCovered
    return with_converters(ROUTINES[function], _CONVERTERS)


def with_converters(routine: Callable[..., Any], converters: Converters) -> Implementation:
    parameters = inspect.signature(routine, eval_str=True).parameters.values()
    kinds = [parameter.kind for parameter in parameters]
    positional = kinds.count(Parameter.POSITIONAL_ONLY) + kinds.count(
        Parameter.POSITIONAL_OR_KEYWORD
    )
    positions = {
        parameter.name: position if position < positional else sys.maxsize
        for position, parameter in enumerate(parameters)
        if parameter.kind not in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
    }
    return Implementation(
        routine,
        sys.maxsize if Parameter.VAR_POSITIONAL in kinds else positional,
        None if Parameter.VAR_KEYWORD in kinds else positions,
        [
            (positions[each.name], each.name, convert)
            for each in parameters
            if each.name in positions and each.name != "out"
            for kind, convert in converters
            if each.annotation == kind
        ],
        positions.get("out", sys.maxsize),
    )


def store_exactly(out: Any, result: Tensor) -> Any:
    """`store` without broadcasting."""
    if out.shape != result.shape:
        raise ValueError(f"out has shape {tuple(out.shape)}, not {tuple(result.shape)}.")
    return store(out, result)


# The paths below `numpy` that have an implementation, also those that this NumPy lacks.
PATHS: list[str] = []
ROUTINES: dict[Any, Callable[..., Any]] = {}
READERS: set[Any] = set()  # the functions whose results have no derivative to lose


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
        ROUTINES.update({function: routine for function in map(find, paths) if function})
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
        READERS.add(find(path))


def body_of(func: Any) -> Callable[..., Any]:
    """NumPy's own body, since dispatching again would find any tensor nested out of sight."""
    return getattr(func, "_implementation", func)


def uncovered_function(func: Any, args: tuple, kwargs: dict, why: NotCovered) -> Any:
    return leave_to_numpy(f"{func.__module__}.{func.__name__}", body_of(func), args, kwargs, why)


WRITERS = {np.copyto, np.fill_diagonal, np.place, np.put, np.put_along_axis, np.putmask}


@functools.cache
def _positional_names(func: Any) -> list[str]:
    parameters = inspect.signature(ROUTINES[func]).parameters.values() if func in ROUTINES else ()
    return [each.name for each in parameters if each.kind is Parameter.POSITIONAL_OR_KEYWORD]


def call_on_untracked(func: Any, args: tuple, kwargs: dict) -> Callable[[], Any] | None:
    """The call with ndarrays for its tensors. None if one is tracked or is to be written."""
    named = dict(zip(_positional_names(func), args, strict=False)) | kwargs
    if (
        func in WRITERS
        or holds_tensor(named.get("out"))
        or (func is np.nan_to_num and not named.get("copy", True))
        or not hasattr(func, "_implementation")  # It came through `like=`, which asks for a tensor.
    ):
        return None
    try:
        args, kwargs = map_tensors(np.asarray, (args, kwargs))
    except RuntimeError:
        return None
    return functools.partial(body_of(func), *args, **kwargs)
