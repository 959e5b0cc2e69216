"""Where and how tensors are stored: with strides, on the CPU or on the meta device."""

from __future__ import annotations

from contextvars import ContextVar
from typing import Any

from pyautograd._C import callbacks

_NAMES = {"cpu": ("cpu", None), "cpu:0": ("cpu", 0), "meta": ("meta", None), "meta:0": ("meta", 0)}
# For each open block, whether meta was the default before it.
_outside: ContextVar[tuple[bool, ...]] = ContextVar("device_blocks", default=())


class device:
    """The place where a tensor lives: "cpu", or "meta" for a shape and a dtype without memory.

    As a context manager, it is where this thread's factories make tensors inside the block.
    """

    __slots__ = ("index", "type")
    __module__ = "pyautograd"

    def __init__(self, type: str | device = "cpu", index: int | None = None) -> None:
        if isinstance(type, device):
            type = str(type)
        if not isinstance(type, (str, int)):
            raise TypeError(f"expected a device or its name, but got {type!r}")
        if type not in _NAMES or index not in (None, 0):
            raise RuntimeError(
                f"device {type!r} is not available: pyautograd runs on the CPU only, and 'meta' "
                "gives shapes without values"
            )
        self.type, named_index = _NAMES[type]
        self.index = index if named_index is None else named_index

    def __eq__(self, other: object) -> bool:
        return isinstance(other, device) and (self.type, self.index) == (other.type, other.index)

    def __hash__(self) -> int:
        return hash(str(self))

    def __str__(self) -> str:
        return self.type if self.index is None else f"{self.type}:0"

    def __repr__(self) -> str:
        return f"device(type={self.type!r}{'' if self.index is None else ', index=0'})"

    def __reduce__(self) -> tuple[Any, ...]:
        return device, (str(self),)

    def __enter__(self) -> device:
        _outside.set((*_outside.get(), callbacks.make_on_meta(self.type == "meta")))
        return self

    def __exit__(self, *error: object) -> None:
        if not (outside := _outside.get()):
            raise RuntimeError("this device block was not entered in this thread")
        _outside.set(outside[:-1])
        callbacks.make_on_meta(outside[-1])


class _Option:
    __module__ = "pyautograd"

    def __init__(self, name: str) -> None:
        self._name = name

    def __repr__(self) -> str:
        return f"pyautograd.{self._name}"

    def __reduce__(self) -> str:
        return self._name


class layout(_Option):
    """How a tensor's elements are addressed, which is always by strides."""

    __module__ = "pyautograd"


class memory_format(_Option):
    """The order in which a new tensor's elements lie."""

    __module__ = "pyautograd"


CPU, META = device(), device("meta")
strided = layout("strided")
contiguous_format = memory_format("contiguous_format")
preserve_format = memory_format("preserve_format")


def device_for(meta: int) -> device:
    return META if meta else CPU


def is_meta(place: Any) -> bool:
    """Whether a device, or its name, is the meta device. None is the CPU."""
    return place is META or not (place is None or place is CPU or device(place).type == "cpu")


def require_cpu(place: Any, user: str) -> None:
    """Refuse a device on which `user` cannot work."""
    if is_meta(place):
        raise RuntimeError(f"{user} works on the CPU only, and the meta device has no values")


def check_placement(
    place: Any = None, layout: Any = None, pin_memory: Any = False, memory_format: Any = None
) -> None:
    """Refuse any storage but ours."""
    if place is not None and place is not CPU:
        device(place)
    if layout not in (None, strided):
        raise RuntimeError(f"layout {layout!r} is not supported: every tensor is strided")
    if pin_memory:
        raise RuntimeError("pin_memory is not supported: pyautograd runs on the CPU only")
    if memory_format not in (None, contiguous_format, preserve_format):
        raise RuntimeError(f"memory_format {memory_format!r} is not supported")
