"""Checks on the values of tensors, which also run under vmap and in a compiled program."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._C.dispatch.primitive import Primitive


class _Validated(Primitive):
    def kernel(self, params: tuple[Callable[..., Any], int], *inputs: np.ndarray) -> np.ndarray:
        check, ndim = params
        for item in np.ndindex(inputs[0].shape[: inputs[0].ndim - ndim]):
            check(*[np.array(x[item]) for x in inputs])
        return inputs[0]

    def vjp(self, call: Any, grad: Tensor) -> tuple[Tensor]:
        return (grad,)

    def jvp(self, call: Any, tangent: Tensor | None, *_: Tensor | None) -> Tensor:
        return pa.zeros(call.shape(0), dtype=call.dtype(0)) if tangent is None else tangent.clone()


_VALIDATED = _Validated()


def validated(check: Callable[..., Any], value: Tensor, *others: Tensor) -> Tensor:
    """A copy of `value`, once `check` has accepted the ndarrays of it and of the `others`."""
    return _VALIDATED(value, *[x.detach() for x in others], params=(check, value.ndim))
