"""`functional.pad` as modules."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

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
    __spatial_dims__: ClassVar[int]
    __pad_mode__ = "constant"
    value: float | None = None

    def __init__(self, padding: int | Sequence[int]) -> None:
        super().__init__()
        self.padding = (
            (padding,) * 2 * self.__spatial_dims__ if isinstance(padding, int) else tuple(padding)
        )

    def forward(self, input: Tensor) -> Tensor:
        return functional.pad(input, self.padding, self.__pad_mode__, self.value)


class _ConstantPadNd(_PadNd):
    __constants__ = ("padding", "value")

    def __init__(self, padding: int | Sequence[int], value: float) -> None:
        super().__init__(padding)
        self.value = value


class CircularPad1d(_PadNd):
    """Pads the last dimension by wrapping around."""

    __spatial_dims__, __pad_mode__ = 1, "circular"


class CircularPad2d(_PadNd):
    """Pads the last two dimensions by wrapping around."""

    __spatial_dims__, __pad_mode__ = 2, "circular"


class CircularPad3d(_PadNd):
    """Pads the last three dimensions by wrapping around."""

    __spatial_dims__, __pad_mode__ = 3, "circular"


class ConstantPad1d(_ConstantPadNd):
    """Pads the last dimension with `value`."""

    __spatial_dims__ = 1


class ConstantPad2d(_ConstantPadNd):
    """Pads the last two dimensions with `value`."""

    __spatial_dims__ = 2


class ConstantPad3d(_ConstantPadNd):
    """Pads the last three dimensions with `value`."""

    __spatial_dims__ = 3


class ReflectionPad1d(_PadNd):
    """Pads the last dimension by mirroring."""

    __spatial_dims__, __pad_mode__ = 1, "reflect"


class ReflectionPad2d(_PadNd):
    """Pads the last two dimensions by mirroring."""

    __spatial_dims__, __pad_mode__ = 2, "reflect"


class ReflectionPad3d(_PadNd):
    """Pads the last three dimensions by mirroring."""

    __spatial_dims__, __pad_mode__ = 3, "reflect"


class ReplicationPad1d(_PadNd):
    """Pads the last dimension by repeating the edge."""

    __spatial_dims__, __pad_mode__ = 1, "replicate"


class ReplicationPad2d(_PadNd):
    """Pads the last two dimensions by repeating the edge."""

    __spatial_dims__, __pad_mode__ = 2, "replicate"


class ReplicationPad3d(_PadNd):
    """Pads the last three dimensions by repeating the edge."""

    __spatial_dims__, __pad_mode__ = 3, "replicate"


class ZeroPad1d(_PadNd):
    """Pads the last dimension with zeros."""

    __spatial_dims__ = 1


class ZeroPad2d(_PadNd):
    """Pads the last two dimensions with zeros."""

    __spatial_dims__ = 2


class ZeroPad3d(_PadNd):
    """Pads the last three dimensions with zeros."""

    __spatial_dims__ = 3
