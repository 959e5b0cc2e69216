from collections.abc import Callable, Iterable
from typing import Any, final

from pyautograd._C.memory.dtypes import dtype

@final
class Symbols: ...


class NotCovered(Exception): ...

def give_ndarrays_for_untracked() -> None: ...
def settled_dtype(values: tuple[Any, ...]) -> dtype | None: ...

@final
class Implementation:
    def __new__(
        cls,
        routine: Callable[..., Any],
        most: int,
        keywords: Iterable[str] | None,
        converters: Iterable[tuple[int, str, Callable[[Any], Any]]],
        out_position: int,
    ) -> Implementation: ...
    def call(self, given: tuple[Any, ...], named: dict[str, Any]) -> Any: ...
