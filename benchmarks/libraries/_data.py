"""Inputs that are the same on both contenders, and the loop that most programs fit by."""

from collections.abc import Callable

import numpy as np
import torch


def normal(*shape: int, seed: int = 0) -> torch.Tensor:
    return torch.tensor(np.random.default_rng(seed).normal(size=shape))


def redrawn(module: torch.nn.Module, scale: float = 0.3) -> torch.nn.Module:
    """`module`, with parameters that do not depend on `torch`'s generator."""
    with torch.no_grad():
        for seed, parameter in enumerate(module.parameters()):
            parameter.copy_(scale * normal(*parameter.shape, seed=seed))
    return module


def descend(
    optimiser: torch.optim.Optimizer, loss: Callable[[], torch.Tensor], steps: int
) -> list[torch.Tensor]:
    """Take the steps, give the last loss and the parameters, and put those back as they were."""
    parameters = [each for group in optimiser.param_groups for each in group["params"]]
    start = [each.detach().clone() for each in parameters]
    for _ in range(steps):
        optimiser.zero_grad()
        value = loss()
        value.backward()
        optimiser.step()
    results = [value, *(each.detach().clone() for each in parameters)]
    with torch.no_grad():
        for parameter, values in zip(parameters, start, strict=True):
            parameter.copy_(values)
    return results
