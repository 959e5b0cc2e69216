"""Standardising each channel over a batch."""

from __future__ import annotations

import numpy as np

from pyautograd import Tensor, no_grad
from pyautograd.nn.functional._operands import floating, matching, setting


def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Standardise each channel, which is dimension 1, then scale and shift it.

    In `training` the moments are the batch's, and the running ones move toward them in place.
    """
    input = floating("batch_norm", input)
    if input.ndim < 2:
        raise ValueError(f"batch_norm needs (batch, channels, ...), not {tuple(input.shape)}.")
    given = {"running_mean": running_mean, "running_var": running_var}
    if training and any(isinstance(x, np.ndarray) for x in given.values()):
        raise TypeError(
            "batch_norm would update only a copy of a running moment that is an ndarray. "
            "Wrap it with from_numpy."
        )
    given |= {"weight": weight, "bias": bias}
    shape = input.shape[1], *[1] * (input.ndim - 2)
    mean, variance, scale, shift = (
        None if x is None else matching("batch_norm", x, role, input, shape[:1]).view(shape)
        for role, x in given.items()
    )
    if training:
        count = input.numel() // max(shape[0], 1)
        if count < 2:
            raise ValueError(f"Training needs more than 1 value per channel, but got {count}.")
        dims = 0, *range(2, input.ndim)
        moments = input.mean(dims).view(shape), input.var(dims, correction=0).view(shape)
        with no_grad():
            estimates = moments[0].detach(), moments[1].detach() * (count / (count - 1))
            for running, estimate in zip((mean, variance), estimates, strict=True):
                if running is not None:
                    running.lerp_(estimate, momentum)
        mean, variance = moments
    if mean is None or variance is None:
        raise RuntimeError("Outside training, batch_norm needs running_mean and running_var.")
    result = (input - mean) * (variance + setting("batch_norm", "eps", eps)).rsqrt()
    result = result if scale is None else result * scale
    return result if shift is None else result + shift
