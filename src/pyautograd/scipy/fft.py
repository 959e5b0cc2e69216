"""`scipy.fft`, differentiable. `overwrite_x` and `workers` are hints, and change no result."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._C.dispatch.primitive import Primitive
from pyautograd.scipy import _frame
from pyautograd.scipy._mirror import mirror as _mirror
from pyautograd.scipy._mirror import original

_OPPOSITE_TYPE = {1: 1, 2: 3, 3: 2, 4: 4}
_OPPOSITE_NORM = {None: "forward", "backward": "forward", "forward": "backward", "ortho": "ortho"}
# The inputs that the unnormalised sum counts once, where it counts the others twice.
_HALVED = {("dct", 1): [0, -1], ("dct", 3): [0], ("dst", 3): [-1]}


class _Kind(NamedTuple):
    family: str
    type: int
    norm: str | None
    orthogonalize: bool
    workers: int | None


def _input_weights(kind: _Kind, like: Tensor) -> Tensor:
    weights = np.ones(like.shape[-1])
    if not kind.orthogonalize:
        weights[_HALVED.get((kind.family, kind.type), [])] = 0.5
    return pa.tensor(weights, dtype=like.dtype)


class _Trigonometric(Primitive):
    """A cosine or sine transform. Apart from the weights, its transpose is the opposite type."""

    linear = True

    def kernel(self, params: _Kind, x: np.ndarray) -> np.ndarray:
        options = params._asdict()
        return original(f"scipy.fft.{options.pop('family')}")(x, **options)

    def vjp(self, call: Any, grad: Tensor) -> Tensor:
        opposite = call.params._replace(type=_OPPOSITE_TYPE[call.params.type])
        transposed = self(grad / _input_weights(opposite, grad), params=opposite)
        return transposed * _input_weights(call.params, grad)


_TRIGONOMETRIC = _Trigonometric()


def _signal(x: Any) -> Tensor:
    (x,) = _frame.inexact(x)
    return x.float() if x.dtype is pa.float16 else x


def _lengths_and_axes(x: Tensor, s: Any, axes: Any) -> tuple[list[int] | None, list[int]]:
    lengths = None if s is None else np.atleast_1d(s).tolist()
    if axes is None:
        axes = range(-(x.ndim if lengths is None else len(lengths)), 0)
    dims = np.atleast_1d(axes).tolist()
    if not all(-x.ndim <= dim < x.ndim for dim in dims):
        raise ValueError(f"The axes {dims} exceed the {x.ndim} dimensions of the input.")
    if len({dim % x.ndim for dim in dims}) < len(dims):
        raise ValueError("All axes must be unique.")
    if lengths is None:
        return None, dims
    if len(lengths) != len(dims):
        raise ValueError(f"s has {len(lengths)} lengths for {len(dims)} axes.")
    return [x.shape[dim] if n == -1 else n for n, dim in zip(lengths, dims, strict=True)], dims


def _fourier(name: str) -> dict[str, Any]:
    def one(
        x: Any,
        n: int | None = None,
        axis: int = -1,
        norm: str | None = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        *,
        plan: None = None,
    ) -> Tensor:
        _frame.require_default(plan=(plan, None))
        return getattr(pa.fft, name)(_signal(x), n, axis, norm)

    def over(default: Any) -> Any:
        def many(
            x: Any,
            s: Any = None,
            axes: Any = default,
            norm: str | None = None,
            overwrite_x: bool = False,
            workers: int | None = None,
            *,
            plan: None = None,
        ) -> Tensor:
            _frame.require_default(plan=(plan, None))
            x = _signal(x)
            lengths, dims = _lengths_and_axes(x, s, axes)
            if name == "hfft":
                return pa.fft.irfftn(x.conj(), lengths, dims, _OPPOSITE_NORM.get(norm, norm))
            if name == "ihfft":
                return pa.fft.rfftn(x, lengths, dims, _OPPOSITE_NORM.get(norm, norm)).conj()
            return getattr(pa.fft, f"{name}n")(x, lengths, dims, norm)

        return many

    return {name: one, f"{name}2": over((-2, -1)), f"{name}n": over(None)}


def _trigonometric(name: str) -> dict[str, Any]:
    def one(
        x: Any,
        type: int = 2,
        n: int | None = None,
        axis: int = -1,
        norm: str | None = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        orthogonalize: bool | None = None,
    ) -> Tensor:
        if type not in _OPPOSITE_TYPE or norm not in _OPPOSITE_NORM:
            raise ValueError('type must be 1 to 4, and norm "backward", "ortho" or "forward".')
        x = _signal(x).movedim(axis, -1)
        if n is not None:
            if n < 1:
                raise ValueError(f"The number of data points must be positive, not {n}.")
            x = pa.cat([x[..., :n], x.new_zeros((*x.shape[:-1], max(n - x.shape[-1], 0)))], -1)
        if name.startswith("i"):
            type, norm = _OPPOSITE_TYPE[type], _OPPOSITE_NORM[norm]
        orthogonalize = norm == "ortho" if orthogonalize is None else orthogonalize
        if x.is_complex() and orthogonalize != (norm == "ortho"):  # SciPy then ignores it.
            raise _frame.NotCovered(f"orthogonalize={orthogonalize} and complex values")
        kind = _Kind(name[-3:], type, norm, orthogonalize, workers)
        return _TRIGONOMETRIC(x, params=kind).movedim(-1, axis)

    def many(
        x: Any,
        type: int = 2,
        s: Any = None,
        axes: Any = None,
        norm: str | None = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        orthogonalize: bool | None = None,
    ) -> Tensor:
        x = _signal(x)
        lengths, dims = _lengths_and_axes(x, s, axes)
        for n, dim in zip(lengths or [x.shape[dim] for dim in dims], dims, strict=True):
            x = one(x, type, n, dim, norm, overwrite_x, workers, orthogonalize)
        return x

    def dctn(  # SciPy takes `orthogonalize` by keyword alone here.
        x: Any,
        type: int = 2,
        s: Any = None,
        axes: Any = None,
        norm: str | None = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        *,
        orthogonalize: bool | None = None,
    ) -> Tensor:
        return many(x, type, s, axes, norm, overwrite_x, workers, orthogonalize)

    return {name: one, f"{name}n": dctn if name == "dct" else many}


def _shift(name: str) -> dict[str, Any]:
    def shift(x: Any, axes: Any = None) -> Tensor:
        return getattr(pa.fft, name)(_frame.as_tensor(x), axes)

    return {name: shift}


_FUNCTIONS = {
    name: _frame.differentiable("scipy.fft", name)(routine)
    for make, families in [
        (_fourier, "fft ifft rfft irfft hfft ihfft"),
        (_trigonometric, "dct idct dst idst"),
        (_shift, "fftshift ifftshift"),
    ]
    for family in families.split()
    for name, routine in make(family).items()
}
globals().update(_FUNCTIONS)
__all__ = list(_FUNCTIONS)
__getattr__, __dir__ = _mirror(__name__)
