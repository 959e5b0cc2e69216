"""Where and how tensors are stored. The one answer is the CPU, with strides."""

from __future__ import annotations

from typing import Any


class device:
    """The place where a tensor lives, which is always the CPU."""

    __slots__ = ("index",)
    __module__ = "pyautograd"
    type = "cpu"

    def __init__(self, type: str | device = "cpu", index: int | None = None) -> None:
        if isinstance(type, device):
            type = str(type)
        if not isinstance(type, (str, int)):
            raise TypeError(f"expected a device or its name, but got {type!r}")
        if type not in ("cpu", "cpu:0") or index not in (None, 0):
            raise RuntimeError(f"device {type!r} is not available: pyautograd runs on the CPU only")
        self.index = 0 if type == "cpu:0" else index

    def __eq__(self, other: object) -> bool:
        return isinstance(other, device) and self.index == other.index

    def __hash__(self) -> int:
        return hash(str(self))

    def __str__(self) -> str:
        return "cpu" if self.index is None else "cpu:0"

    def __repr__(self) -> str:
        return "device(type='cpu')" if self.index is None else "device(type='cpu', index=0)"

    def __reduce__(self) -> tuple[Any, ...]:
        return device, (str(self),)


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


CPU = device()
strided = layout("strided")
contiguous_format = memory_format("contiguous_format")
preserve_format = memory_format("preserve_format")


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
