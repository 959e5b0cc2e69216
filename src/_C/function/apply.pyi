from collections.abc import Callable
from typing import Any

from pyautograd._C.function.pynode import PyNode

def apply(cls: type, /, *args: Any, **kwargs: Any) -> Any: ...
def apply_function(
    cls: type, args: tuple[Any, ...], keywords: tuple[str, ...] | None = None
) -> Any: ...
def apply_with(ctx: PyNode, args: tuple[Any, ...], forward: Callable[..., Any]) -> Any: ...
