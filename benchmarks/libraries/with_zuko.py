"""zuko: fitting conditional normalizing flows, and inverting them."""

import torch
import zuko

from benchmarks.contenders import Step
from benchmarks.libraries._data import descend, normal, redrawn


def _fitting(flow: zuko.flows.Flow, steps: int) -> Step:
    parameters, x, context = list(redrawn(flow).parameters()), normal(32, 3), normal(32, 2, seed=1)

    def step() -> list[torch.Tensor]:
        optimiser = torch.optim.Adam(parameters, 0.01)
        fitted = descend(optimiser, lambda: -flow(context).log_prob(x).mean(), steps)
        return [*fitted, flow(context).transform.inv(x)]

    return step


def spline(steps: int) -> Step:
    return _fitting(zuko.flows.NSF(3, 2, transforms=3, hidden_features=(32, 32)), steps)


def affine(steps: int) -> Step:
    return _fitting(zuko.flows.MAF(3, 2, transforms=3, hidden_features=(32, 32)), steps)
