"""TorchOpt: the gradient of a loss through the steps of an optimiser."""

import torch
import torchopt

from benchmarks.contenders import Step
from benchmarks.libraries._data import normal


def unrolled(steps: int) -> Step:
    x, y = normal(10, 3), normal(10, seed=1)
    decay = torch.tensor(0.1, requires_grad=True)

    def step() -> list[torch.Tensor]:
        optimiser, weights = torchopt.adam(0.1), (normal(3, seed=2).requires_grad_(),)
        state = optimiser.init(weights)
        for _ in range(steps):
            loss = (x @ weights[0] - y).square().mean() + decay * weights[0].square().sum()
            grads = torch.autograd.grad(loss, weights, create_graph=True)
            updates, state = optimiser.update(grads, state, inplace=False)
            weights = torchopt.apply_updates(weights, updates, inplace=False)
        return [*weights, *torch.autograd.grad(weights[0].square().sum(), decay)]

    return step
