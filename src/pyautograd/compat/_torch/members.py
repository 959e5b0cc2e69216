"""Members that libraries expect of PyTorch's classes, which pyautograd itself does without."""

from __future__ import annotations

from typing import Any

import pyautograd
from pyautograd import Tensor, nn
from pyautograd._C.memory import dtypes
from pyautograd._exchange import reduce_tensor
from pyautograd.compat._environment import always
from pyautograd.compat._torch.modules import alias_of, lacks
from pyautograd.compat._torch.sparse import to_sparse

_KINDS = "maia mkldnn mps mtia nested quantized sparse_csr vulkan xla xpu"


def _to_dense(self: Tensor) -> Tensor:
    return self


class _Storage:
    """All that a storage tells here is whether its tensor has any element."""

    def __init__(self, tensor: Tensor) -> None:
        self._is_filled = tensor.numel() > 0

    def __bool__(self) -> bool:
        return self._is_filled

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(lacks(f"torch.Storage.{name}"))


def _bfloat16(self: Any) -> Any:
    raise NotImplementedError(lacks("torch.bfloat16"))


def _rebind(tensor: Tensor, values: Tensor, name: str) -> Tensor:
    if tensor.grad_fn is not None or (
        pyautograd.is_grad_enabled() and (tensor.requires_grad or values.requires_grad)
    ):
        raise RuntimeError(f"{name} has no derivative. Call it on a leaf, under no_grad.")
    tensor.data = values
    return tensor


def _set(self: Tensor, source: Tensor | None = None) -> Tensor:
    """Take the memory and the shape of `source`, or become empty."""
    source = self.new_empty(0) if source is None else source
    if not isinstance(source, Tensor) or source.dtype != self.dtype:
        raise RuntimeError(f"set_ needs a tensor of {self.dtype}.")
    return _rebind(self, source, "set_")


def _resize(self: Tensor, *sizes: Any) -> Tensor:
    """Take this shape and keep the first elements. Growing gives memory that no view shares."""
    resized = self.new_empty(*sizes)
    if resized.shape == self.shape:
        return self
    if not self.is_contiguous():
        raise RuntimeError("resize_ needs a contiguous tensor.")
    kept = self.detach().view(-1)[: resized.numel()]
    if kept.numel() == resized.numel():
        return _rebind(self, kept.view(resized.shape), "resize_")
    resized.view(-1)[: kept.numel()] = kept
    return _rebind(self, resized, "resize_")


def _reduce_to_pair(self: Tensor, protocol: int) -> tuple[Any, ...]:
    """A subclass that extends `__reduce_ex__` expects only a function and its arguments."""
    rebuild, record, attributes = reduced = reduce_tensor(self, protocol)
    if type(self).__reduce_ex__ is _reduce_to_pair:
        return reduced
    return rebuild, (*record, attributes or {})


_MEMBERS: dict[type, dict[str, Any]] = {
    Tensor: {
        **{f"is_{kind}": property(always(False)) for kind in _KINDS.split()},
        **dict.fromkeys(["has_names", "is_pinned", "is_shared"], always(False)),
        "_cdata": property(id),  # PyTorch's address of the tensor, compared for identity
        "__div__": Tensor.div,
        "bfloat16": _bfloat16,
        "get_device": always(-1),
        "resize_": _resize,
        "resize_as_": lambda self, other: _resize(self, other.shape),
        "set_": _set,
        "storage": lambda self: _Storage(self),
        "to_dense": _to_dense,
        "to_sparse": to_sparse,
    },
    nn.Module: {"bfloat16": _bfloat16},
}


def install() -> None:
    for cls, members in _MEMBERS.items():
        for name, member in members.items():
            if not hasattr(cls, name):
                setattr(cls, name, member)
    Tensor.__reduce_ex__ = _reduce_to_pair  # type: ignore[assignment]
    # Libraries such as opt_einsum pick a back end by the module of an array's class.
    for cls in (Tensor, nn.Parameter, nn.Buffer):
        cls.__module__ = alias_of(cls.__module__)
    # Others find a dtype's name in its text.
    dtypes.PACKAGE = "torch"
    setattr(pyautograd.Size, "__repr__", lambda self: f"torch.Size({list(self)})")  # noqa: B010
