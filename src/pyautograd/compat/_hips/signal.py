"""`autograd.scipy.signal.convolve`."""

from __future__ import annotations

from typing import Any

import numpy as np

import pyautograd.numpy as anp
from pyautograd.scipy import signal


def _grouped(x: Any, summed: Any, convolved: Any) -> Any:
    """`x` with its other axes first, then the `summed` ones and then the `convolved`."""
    moved = [*summed, *convolved]
    return anp.moveaxis(x, moved, list(range(-len(moved), 0)))


def convolve(A: Any, B: Any, axes: Any = None, dot_axes: Any = ((), ()), mode: str = "full") -> Any:
    """Convolve along the pairs of `axes`, and sum products along the pairs of `dot_axes`.

    The result has the other axes of `A`, then the other axes of `B`, then the convolved ones.
    """
    A, B = anp.asarray(A), anp.asarray(B)
    axes = [range(A.ndim)] * 2 if axes is None else axes
    A, B = _grouped(A, dot_axes[0], axes[0]), _grouped(B, dot_axes[1], axes[1])
    convolved, shared = len(axes[0]), len(axes[0]) + len(dot_axes[0])
    if A.ndim == B.ndim == convolved:
        return signal.convolve(A, B, mode, "direct")
    own_a, own_b = A.shape[: A.ndim - shared], B.shape[: B.ndim - shared]
    summed = A.shape[len(own_a) : A.ndim - convolved]
    if summed != B.shape[len(own_b) : B.ndim - convolved]:
        raise ValueError("A and B must have the same lengths along dot_axes.")
    A = A.reshape(*own_a, *[1] * len(own_b), *A.shape[len(own_a) :])
    B = B.reshape(*[1] * len(own_a), *B.shape)
    if mode == "same":  # SciPy crops every axis to that of its first operand.
        A = anp.broadcast_to(A, (*own_a, *own_b, *A.shape[A.ndim - shared :]))
    products = signal.fftconvolve(A, B, mode, range(-convolved, 0)) if convolved else A * B
    return products.sum(tuple(range(-shared, -convolved)))


def convolve_plain(*args: Any, **kwargs: Any) -> np.ndarray:
    """`convolve`, with a real ndarray as its result."""
    return np.array(convolve(*args, **kwargs))
