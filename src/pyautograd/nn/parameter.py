"""The tensor types that a module registers when they are assigned to it."""

from __future__ import annotations

from typing import Any

from pyautograd import Tensor, empty
from pyautograd._C.graph.tensor import _disabled_torch_function_impl
from pyautograd._escapes import values_to_copy
from pyautograd._exchange import deepcopy_tensor
from pyautograd._printing import tensor_repr

__all__ = ["Buffer", "Parameter"]


class Parameter(Tensor):
    """A leaf tensor that shows up in `parameters()` once assigned to a module's attribute.

    It shares memory with `data`. Operators on it return plain tensors.
    """

    __torch_function__ = _disabled_torch_function_impl

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Parameter:
        if data is None:
            data = empty(0)
        elif not isinstance(data, Tensor):
            raise TypeError(
                f"Parameter wraps a tensor, but got {type(data).__name__}. "
                "Convert it with pyautograd.tensor first."
            )
        return Tensor._make_subclass(cls, values_to_copy(data, "Parameter"), requires_grad)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        """Do nothing: `__new__` has made the tensor."""

    def __repr__(self) -> str:
        return "Parameter containing:\n" + tensor_repr(self, name="tensor")

    def __deepcopy__(self, memo: dict[int, Any]) -> Parameter:
        return deepcopy_tensor(self, memo, with_grad=False)


class Buffer(Tensor):
    """A tensor that shows up in `buffers()` once assigned to a module's attribute."""

    __torch_function__ = _disabled_torch_function_impl
    persistent: bool

    def __new__(cls, data: Tensor | None = None, *, persistent: bool = True) -> Buffer:
        data = empty(0) if data is None else data
        buffer = Tensor._make_subclass(cls, data, data.requires_grad)
        buffer.persistent = persistent
        return buffer

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        """Do nothing: `__new__` has made the tensor."""
