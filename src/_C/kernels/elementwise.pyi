from typing import Any, final

from typing_extensions import Self

@final
class Elementwise:
    def __new__(cls, name: str, ufunc: Any = None, inner: Elementwise | None = None) -> Self: ...


def activation_loops(name: str) -> Elementwise: ...
