"""`functional.pad` as modules."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from pyautograd import Tensor
from pyautograd.nn import functional
from pyautograd.nn.modules._settings import WithSettings

__all__ = [
    "CircularPad1d",
    "CircularPad2d",
    "CircularPad3d",
    "ConstantPad1d",
    "ConstantPad2d",
    "ConstantPad3d",
    "ReflectionPad1d",
    "ReflectionPad2d",
    "ReflectionPad3d",
    "ReplicationPad1d",
    "ReplicationPad2d",
    "ReplicationPad3d",
    "ZeroPad1d",
    "ZeroPad2d",
    "ZeroPad3d",
]


class _PadNd(WithSettings):
    __constants__: ClassVar[Sequence[str]] = ("padding",)
    __dims: ClassVar[int]  # mangled, so that a subclass may use any name that PyTorch leaves free
    __mode: ClassVar[str]
    value: float | None = None

    def __init_subclass__(cls, dims: int = 0, mode: str = "constant", **options: Any) -> None:
        super().__init_subclass__(**options)
        if dims:
            cls.__dims, cls.__mode = dims, mode

    def __init__(self, padding: int | Sequence[int]) -> None:
        super().__init__()
        self.padding = (padding,) * 2 * self.__dims if isinstance(padding, int) else tuple(padding)

    def forward(self, input: Tensor) -> Tensor:
        return functional.pad(input, self.padding, self.__mode, self.value)


class _ConstantPadNd(_PadNd):
    __constants__ = ("padding", "value")

    def __init__(self, padding: int | Sequence[int], value: float) -> None:
        super().__init__(padding)
        self.value = value


class CircularPad1d(_PadNd, dims=1, mode="circular"):
    """Pads the last dimension by wrapping around."""


class CircularPad2d(_PadNd, dims=2, mode="circular"):
    """Pads the last two dimensions by wrapping around."""


class CircularPad3d(_PadNd, dims=3, mode="circular"):
    """Pads the last three dimensions by wrapping around."""


class ConstantPad1d(_ConstantPadNd, dims=1):
    """Pads the last dimension with `value`."""


class ConstantPad2d(_ConstantPadNd, dims=2):
    """Pads the last two dimensions with `value`."""


class ConstantPad3d(_ConstantPadNd, dims=3):
    """Pads the last three dimensions with `value`."""


class ReflectionPad1d(_PadNd, dims=1, mode="reflect"):
    """Pads the last dimension by mirroring."""


class ReflectionPad2d(_PadNd, dims=2, mode="reflect"):
    """Pads the last two dimensions by mirroring."""


class ReflectionPad3d(_PadNd, dims=3, mode="reflect"):
    """Pads the last three dimensions by mirroring."""


class ReplicationPad1d(_PadNd, dims=1, mode="replicate"):
    """Pads the last dimension by repeating the edge."""


class ReplicationPad2d(_PadNd, dims=2, mode="replicate"):
    """Pads the last two dimensions by repeating the edge."""


class ReplicationPad3d(_PadNd, dims=3, mode="replicate"):
    """Pads the last three dimensions by repeating the edge."""


class ZeroPad1d(_PadNd, dims=1):
    """Pads the last dimension with zeros."""


class ZeroPad2d(_PadNd, dims=2):
    """Pads the last two dimensions with zeros."""


class ZeroPad3d(_PadNd, dims=3):
    """Pads the last three dimensions with zeros."""
