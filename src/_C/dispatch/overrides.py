"""`__torch_function__`, by which a class that is no tensor says what an operator means for it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from pyautograd._C.graph.tensor import Tensor


def overriders_among(args: Iterable[Any], named: Mapping[str, Any]) -> list[Any]:
    """One argument of each class that has the protocol: left to right, but subclasses first."""
    found: list[Any] = []
    for value in (*args, *named.values()):
        for each in value if isinstance(value, (list, tuple)) else (value,):
            kind = type(each)
            is_new = not any(type(other) is kind for other in found)
            if is_new and hasattr(kind, "__torch_function__") and not isinstance(each, Tensor):
                bases = (i for i, other in enumerate(found) if isinstance(each, type(other)))
                found.insert(next(bases, len(found)), each)
    return found


def call_override(
    function: Callable[..., Any], overriders: list[Any], args: Iterable[Any], named: dict[str, Any]
) -> Any:
    """The first answer to `function(*args, **named)` that is not `NotImplemented`."""
    kinds = tuple(map(type, overriders))
    for each in overriders:
        result = each.__torch_function__(function, kinds, tuple(args), named)
        if result is not NotImplemented:
            return result
    names = ", ".join(kind.__name__ for kind in kinds)
    raise TypeError(f"The __torch_function__ of {names} does not implement {function.__name__}.")
