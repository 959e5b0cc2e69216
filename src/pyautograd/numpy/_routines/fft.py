"""`numpy.fft`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._ops._arguments import as_ints
from pyautograd.numpy._routines.conversion import Axes, inexact, wrap_axis
from pyautograd.numpy._routines.functions import implements


def _transform(name: str, a: Tensor, n: int | None, axis: int, norm: str | None) -> Tensor:
    if a.dtype is not pa.float16:
        return getattr(pa.fft, name)(inexact(a), n, axis, norm)
    result = getattr(pa.fft, name)(a.float(), n, axis, norm)
    return result if result.is_complex() else result.half()


def _one_axis(name: str) -> Callable[..., Tensor]:
    def routine(
        a: Tensor, n: int | None = None, axis: int = -1, norm: str | None = None, out: None = None
    ) -> Tensor:
        return _transform(name, a, n, axis, norm)

    return routine


def _many_axes(name: str, default: Axes) -> Callable[..., Tensor]:
    def routine(
        a: Tensor, s: Any = None, axes: Any = default, norm: str | None = None, out: None = None
    ) -> Tensor:
        if axes is None:
            axes = range(-(a.ndim if s is None else len(s)), 0)
        dims = [wrap_axis(axis, a.ndim) for axis in as_ints(tuple(axes))]
        sizes = [a.shape[dim] for dim in dims] if s is None else list(s)
        if s is None and name == "irfft":
            sizes[-1] = 2 * (sizes[-1] - 1)
        if len(sizes) != len(dims):
            raise ValueError(f"s has {len(sizes)} lengths for {len(dims)} axes.")
        steps = [
            ("ifft" if name.startswith("i") else "fft", a.shape[dim] if n == -1 else n, dim)
            for n, dim in zip(sizes, dims, strict=True)
        ]
        if "r" in name and steps:  # Only the last axis has the real transform.
            steps[-1] = (name, *steps[-1][1:])
        for step, n, dim in steps if name == "irfft" else reversed(steps):
            a = _transform(step, a, n, dim, norm)
        return a

    return routine


def _shift(name: str) -> Callable[..., Tensor]:
    def routine(x: Tensor, axes: Axes = None) -> Tensor:
        return getattr(pa.fft, name)(x, axes)

    return routine


for _name in ("fft", "ifft", "rfft", "irfft"):
    implements(f"fft.{_name}")(_one_axis(_name))
    implements(f"fft.{_name}2")(_many_axes(_name, (-2, -1)))
    implements(f"fft.{_name}n")(_many_axes(_name, None))
for _name in ("hfft", "ihfft"):
    implements(f"fft.{_name}")(_one_axis(_name))
for _name in ("fftshift", "ifftshift"):
    implements(f"fft.{_name}")(_shift(_name))
