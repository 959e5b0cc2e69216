"""POT: the gradients of exact and entropic optimal transport."""

import ot
import torch

from benchmarks.contenders import Step
from benchmarks.libraries._data import normal


def transport(points: int) -> Step:
    source, target = normal(points, 2).requires_grad_(), normal(points, 2, seed=1)
    mass = torch.full((points,), 1 / points)

    def step() -> list[torch.Tensor]:
        cost = ot.dist(source, target)
        loss = ot.sinkhorn2(mass, mass, cost, 0.5) + ot.emd2(mass, mass, cost)
        return [loss, *torch.autograd.grad(loss, source)]

    return step
