from collections.abc import Callable, Sequence
from inspect import Signature
from typing import Any, TypeVar, final

from pyautograd._C.dispatch.op import Op

_Function = TypeVar("_Function", bound=Callable[..., Any])
PENDING_METHODS: dict[str, Any]
FUNCTIONS: dict[str, Operator]

@final
class Operator:
    @property
    def function(self) -> Callable[..., Any]: ...
    @property
    def direct(self) -> Op | None: ...
    @property
    def in_place(self) -> bool: ...
    @property
    def __signature__(self) -> Signature: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...
    def __get__(self, instance: object, owner: type | None = None, /) -> Any: ...

def export(
    name: str | None = None,
    *,
    function: bool = True,
    method: bool = False,
    inplace: bool = False,
    aliases: Sequence[str] = ...,
    tensors: int | None = None,
    direct: Op | None = None,
    arity: int = 0,
) -> Callable[[_Function], _Function]: ...
