"""normflows: fitting a Real NVP flow."""

import normflows
import torch

from benchmarks.contenders import Step
from benchmarks.libraries._data import descend, normal, redrawn


def coupling(steps: int) -> Step:
    layers = []
    for _ in range(4):
        layers.append(normflows.flows.AffineCouplingBlock(normflows.nets.MLP([1, 8, 2])))
        layers.append(normflows.flows.Permute(2, mode="swap"))
    flow = redrawn(normflows.NormalizingFlow(normflows.distributions.DiagGaussian(2), layers))
    x = normal(32, 2)
    return lambda: descend(torch.optim.Adam(flow.parameters()), lambda: flow.forward_kld(x), steps)
