"""Convolution, pooling and resampling as modules."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import pyautograd
from pyautograd import Tensor
from pyautograd.nn import functional, init
from pyautograd.nn.functional._windows import Sizes, per_dim
from pyautograd.nn.modules._settings import WithSettings, settings
from pyautograd.nn.parameter import Parameter

__all__ = [
    "AdaptiveAvgPool1d",
    "AdaptiveAvgPool2d",
    "AdaptiveAvgPool3d",
    "AvgPool1d",
    "AvgPool2d",
    "AvgPool3d",
    "Conv1d",
    "Conv2d",
    "Conv3d",
    "MaxPool1d",
    "MaxPool2d",
    "MaxPool3d",
    "Upsample",
]


class _ConvNd(WithSettings):
    __constants__ = ("in_channels", "out_channels", "kernel_size", "stride", "padding")
    __dims: ClassVar[int]  # mangled, so that a subclass may use any name that PyTorch leaves free

    def __init_subclass__(cls, dims: int = 0, **options: Any) -> None:
        super().__init_subclass__(**options)
        if dims:
            cls.__dims = dims

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: pyautograd.device | str | None = None,
        dtype: pyautograd.dtype | None = None,
    ) -> None:
        super().__init__()
        name, dims = type(self).__name__, self.__dims
        if groups < 1 or in_channels % groups or out_channels % groups:
            raise ValueError(f"{name} needs groups that divide both channel counts, not {groups}.")
        if padding_mode not in ("zeros", "reflect", "replicate", "circular"):
            raise ValueError(f"{name} has no padding_mode {padding_mode!r}.")
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size = per_dim(name, "kernel_size", kernel_size, dims)
        self.stride = per_dim(name, "stride", stride, dims)
        self.dilation = per_dim(name, "dilation", dilation, dims)
        if isinstance(padding, str) and padding not in ("valid", "same"):
            raise ValueError(f"{name} takes padding 'valid', 'same' or sizes, not {padding!r}.")
        if padding == "same" and max(self.stride) > 1:
            raise ValueError(f"{name} needs a stride of 1 for padding 'same', not {stride}.")
        self.padding = (
            padding if isinstance(padding, str) else per_dim(name, "padding", padding, dims, 0)
        )
        self.padding_mode = padding_mode
        shape = out_channels, in_channels // groups, *self.kernel_size
        self.weight = Parameter(pyautograd.empty(shape, dtype=dtype, device=device))
        self.register_parameter(
            "bias", Parameter(self.weight.new_empty(shape[0])) if bias else None
        )
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw the weight and the bias uniformly from ±1/√fan_in."""
        bound = max(math.prod(self.weight.shape[1:]), 1) ** -0.5
        for parameter in self.parameters(recurse=False):
            init.uniform_(parameter, -bound, bound)

    def forward(self, input: Tensor) -> Tensor:
        padding: Any = self.padding
        if self.padding_mode != "zeros" and padding != "valid":
            gaps = zip(self.kernel_size, self.dilation, strict=True)
            totals = (
                [(k - 1) * d for k, d in gaps] if padding == "same" else [2 * p for p in padding]
            )
            sides = [
                side for total in reversed(totals) for side in (total // 2, total - total // 2)
            ]
            input, padding = functional.pad(input, sides, self.padding_mode), 0
        convolve = (functional.conv1d, functional.conv2d, functional.conv3d)[self.__dims - 1]
        return convolve(
            input, self.weight, self.bias, self.stride, padding, self.dilation, self.groups
        )


class Conv1d(_ConvNd, dims=1):
    """Applies `functional.conv1d` with a learned kernel."""


class Conv2d(_ConvNd, dims=2):
    """Applies `functional.conv2d` with a learned kernel."""


class Conv3d(_ConvNd, dims=3):
    """Applies `functional.conv3d` with a learned kernel."""


class _MaxPoolNd(WithSettings):
    __constants__ = ("kernel_size", "stride", "padding", "dilation", "return_indices", "ceil_mode")

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__()
        self.kernel_size, self.stride = kernel_size, kernel_size if stride is None else stride
        self.padding, self.dilation = padding, dilation
        self.return_indices, self.ceil_mode = return_indices, ceil_mode


class MaxPool1d(_MaxPoolNd):
    """Applies `functional.max_pool1d`."""

    def forward(self, input: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        return functional.max_pool1d(input, **settings(self))


class MaxPool2d(_MaxPoolNd):
    """Applies `functional.max_pool2d`."""

    def forward(self, input: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        return functional.max_pool2d(input, **settings(self))


class MaxPool3d(_MaxPoolNd):
    """Applies `functional.max_pool3d`."""

    def forward(self, input: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        return functional.max_pool3d(input, **settings(self))


class _AvgPoolNd(WithSettings):
    __constants__ = (
        "kernel_size stride padding ceil_mode count_include_pad divisor_override".split()
    )

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        super().__init__()
        self.kernel_size, self.stride = kernel_size, kernel_size if stride is None else stride
        self.padding, self.ceil_mode = padding, ceil_mode
        self.count_include_pad, self.divisor_override = count_include_pad, divisor_override


class AvgPool1d(_AvgPoolNd):
    """Applies `functional.avg_pool1d`."""

    __constants__ = _AvgPoolNd.__constants__[:-1]

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode, count_include_pad)

    def forward(self, input: Tensor) -> Tensor:
        return functional.avg_pool1d(input, **settings(self))


class AvgPool2d(_AvgPoolNd):
    """Applies `functional.avg_pool2d`."""

    def forward(self, input: Tensor) -> Tensor:
        return functional.avg_pool2d(input, **settings(self))


class AvgPool3d(_AvgPoolNd):
    """Applies `functional.avg_pool3d`."""

    def forward(self, input: Tensor) -> Tensor:
        return functional.avg_pool3d(input, **settings(self))


class _AdaptiveAvgPoolNd(WithSettings):
    __constants__ = ("output_size",)

    def __init__(self, output_size: int | Sequence[int | None]) -> None:
        super().__init__()
        self.output_size = output_size


class AdaptiveAvgPool1d(_AdaptiveAvgPoolNd):
    """Applies `functional.adaptive_avg_pool1d`."""

    def forward(self, input: Tensor) -> Tensor:
        return functional.adaptive_avg_pool1d(input, self.output_size)


class AdaptiveAvgPool2d(_AdaptiveAvgPoolNd):
    """Applies `functional.adaptive_avg_pool2d`."""

    def forward(self, input: Tensor) -> Tensor:
        return functional.adaptive_avg_pool2d(input, self.output_size)


class AdaptiveAvgPool3d(_AdaptiveAvgPoolNd):
    """Applies `functional.adaptive_avg_pool3d`."""

    def forward(self, input: Tensor) -> Tensor:
        return functional.adaptive_avg_pool3d(input, self.output_size)


class Upsample(WithSettings):
    """Applies `functional.interpolate`."""

    __constants__ = ("size", "scale_factor", "mode", "align_corners", "recompute_scale_factor")

    def __init__(
        self,
        size: Sizes | None = None,
        scale_factor: float | Sequence[float] | None = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
        recompute_scale_factor: bool | None = None,
    ) -> None:
        super().__init__()
        self.size, self.scale_factor, self.mode = size, scale_factor, mode
        self.align_corners, self.recompute_scale_factor = align_corners, recompute_scale_factor

    def forward(self, input: Tensor) -> Tensor:
        return functional.interpolate(input, **settings(self))
