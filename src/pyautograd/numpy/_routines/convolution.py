"""Convolution and correlation of vectors, in memory of the order of their lengths."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._C.dispatch.primitive import INPUTS, Primitive
from pyautograd.numpy._routines.conversion import promoted
from pyautograd.numpy._routines.functions import implements

_MODES = ("valid", "same", "full")  # NumPy also takes their positions here.
_MOST_TRACED_PRODUCTS = 2**24


class _Convolve(Primitive):
    """The part `[start : start + length]` of the full convolution, which includes the valid part.

    Each gradient is such a part of another convolution.
    """

    saves = INPUTS

    def shape_rule(self, params: tuple[int, int], a: Tensor, v: Tensor) -> Any:
        return (*a.shape[:-1], params[1]), a.dtype

    def kernel(self, params: tuple[int, int], a: np.ndarray, v: np.ndarray) -> np.ndarray:
        start, length = params
        short, long = sorted((a.shape[-1], v.shape[-1]))
        # The full convolution of two long vectors takes far longer than its few valid terms.
        mode: Any = "valid" if length == long - short + 1 else "full"
        start = start if mode == "full" else 0
        if a.ndim == 1:
            return np.convolve(a, v, mode)[start : start + length]
        result = np.empty((*a.shape[:-1], length), a.dtype)
        for row in np.ndindex(a.shape[:-1]):
            result[row] = self.kernel(params, a[row], v[row])
        return result

    def vjp(self, call: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        def gradient(own: int, other: Tensor) -> Tensor:
            part = (other.shape[-1] - 1 - call.params[0], call.shape(own)[-1])
            return self(grad, other.conj().flip(-1), params=part)

        return tuple(gradient(i, call.input(1 - i)) if call.needs(i) else None for i in (0, 1))

    def jvp(self, call: Any, *tangents: Tensor | None) -> Tensor:
        first, *others = (
            self(tangent, call.input(1 - i), params=call.params)
            for i, tangent in enumerate(tangents)
            if tangent is not None
        )
        return sum(others, first)


_CONVOLVE = _Convolve()


def _by_windows(long: Tensor, short: Tensor, start: int, length: int) -> Tensor:
    """`_CONVOLVE` in operators that ONNX has, at the cost of holding every product."""

    def windows(vector: Tensor) -> Tensor:
        margin = vector.new_zeros(len(short) - 1)
        return pa.cat([margin, vector, margin]).unfold(0, len(short), 1)[start : start + length]

    # The margins must not meet an infinite tap.
    taps = pa.where(windows(pa.ones_like(long)) != 0, short.flip(0), 0)
    return (windows(long) * taps).sum(-1).to(long.dtype)


def _vectors(name: str, *arrays: Tensor) -> Sequence[Tensor]:
    if any(array.ndim > 1 or array.numel() == 0 for array in arrays):
        raise ValueError(f"np.{name} needs arrays of one dimension that are not empty.")
    return promoted(*(array.reshape(-1) for array in arrays))


@implements("convolve")
def convolve(a: Tensor, v: Tensor, mode: str | int = "full") -> Tensor:
    long, short = sorted(_vectors("convolve", a, v), key=len, reverse=True)
    if mode not in (*_MODES, 0, 1, 2):
        raise ValueError(f"mode must be 'full', 'same' or 'valid', not {mode!r}.")
    overhang = len(short) - 1
    start, length = {
        "valid": (overhang, len(long) - overhang),
        "same": (overhang // 2, len(long)),
        "full": (0, len(long) + overhang),
    }[mode if isinstance(mode, str) else _MODES[mode]]
    if pa.jit.is_tracing() and length * len(short) <= _MOST_TRACED_PRODUCTS:
        return _by_windows(long, short, start, length)
    return _CONVOLVE(long, short, params=(start, length))


@implements("correlate")
def correlate(a: Tensor, v: Tensor, mode: str | int = "valid") -> Tensor:
    a, v = _vectors("correlate", a, v)
    if len(a) < len(v):
        return correlate(v, a, mode).conj().flip(0)
    return convolve(a, v.conj().flip(0), mode)
