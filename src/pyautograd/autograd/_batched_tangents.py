"""Forward mode on a batch of tangents at once."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import pyautograd
from pyautograd import Tensor
from pyautograd._transforms.batched_seeds import map_rows
from pyautograd.autograd import forward_ad


def push_rows(
    function: Callable[..., Sequence[Tensor]], primals: Sequence[Tensor], batches: Sequence[Tensor]
) -> list[Tensor]:
    """Return the tangents of ``function(*primals)`` for each row of the batches of tangents."""

    def push(*tangents: Tensor) -> list[Tensor]:
        with forward_ad.dual_level():
            outputs = function(*map(forward_ad.make_dual, primals, tangents))
            return [
                pyautograd.zeros_like(primal) if tangent is None else tangent
                for primal, tangent in map(forward_ad.unpack_dual, outputs)
            ]

    return map_rows(push, batches)
