"""What `compile=True` does to the function that is differentiated."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any

from pyautograd._compile import compile
from pyautograd.derivatives._trees import pack, unpack


def compiled(function: Callable[..., Any], argnums: Any) -> Callable[..., Any]:
    """`compile(function)`, which also looks into the dataclasses that are differentiated."""
    numbers = [argnums] if isinstance(argnums, int) else argnums

    def converted(convert: Callable[[Any], Any], args: tuple[Any, ...]) -> list[Any]:
        result = list(args)
        for number in numbers:
            result[number] = convert(args[number])
        return result

    @compile
    @wraps(function, updated=())
    def on_packed(*args: Any, **kwargs: Any) -> Any:
        return pack(function(*converted(unpack, args), **kwargs))

    return lambda *args, **kwargs: unpack(on_packed(*converted(pack, args), **kwargs))
