"""`numpy.fft`."""

from __future__ import annotations

from collections.abc import Callable

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._numpy.conversion import Axes, inexact
from pyautograd._numpy.functions import implements


def _one_axis(name: str) -> Callable[..., Tensor]:
    def routine(
        a: Tensor, n: int | None = None, axis: int = -1, norm: str | None = None, out: None = None
    ) -> Tensor:
        return getattr(pa.fft, name)(inexact(a), n, axis, norm)

    return routine


def _many_axes(name: str, default: Axes) -> Callable[..., Tensor]:
    def routine(
        a: Tensor, s: Axes = None, axes: Axes = default, norm: str | None = None, out: None = None
    ) -> Tensor:
        return getattr(pa.fft, name)(inexact(a), s, axes, norm)

    return routine


def _shift(name: str) -> Callable[..., Tensor]:
    def routine(x: Tensor, axes: Axes = None) -> Tensor:
        return getattr(pa.fft, name)(x, axes)

    return routine


for _name in ("fft", "ifft", "rfft", "irfft"):
    implements(f"fft.{_name}")(_one_axis(_name))
    implements(f"fft.{_name}2")(_many_axes(f"{_name}2", (-2, -1)))
    implements(f"fft.{_name}n")(_many_axes(f"{_name}n", None))
for _name in ("hfft", "ihfft"):
    implements(f"fft.{_name}")(_one_axis(_name))
for _name in ("fftshift", "ifftshift"):
    implements(f"fft.{_name}")(_shift(_name))
