"""Functions over plain ndarrays: the shortest way to wrap NumPy or SciPy code."""

from __future__ import annotations

import numpy as np

import pyautograd
from pyautograd._C.graph.tensor import Tensor
from pyautograd._public import publish
from pyautograd.legacy._function import Function
from pyautograd.legacy._stochastic import StochasticFunction

__all__ = ["Function", "StochasticFunction", "Variable"]
publish(__name__)


def Variable(array: np.ndarray, requires_grad: bool = False, volatile: bool = False) -> Tensor:
    """A leaf over the memory of `array`. Legacy Functions record nothing if it is `volatile`."""
    if not isinstance(array, (np.ndarray, np.generic)):
        raise TypeError(f"legacy.Variable takes an ndarray, but got {type(array).__name__}")
    if requires_grad and volatile:
        raise RuntimeError("a Variable can't be volatile and require grad at the same time")
    tensor = pyautograd.from_numpy(np.asanyarray(array)).requires_grad_(requires_grad)
    if volatile:
        tensor.volatile = True
    return tensor
