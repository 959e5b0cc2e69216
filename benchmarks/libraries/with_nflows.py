"""nflows: fitting an autoregressive spline flow."""

import torch
from nflows import distributions, flows, transforms

from benchmarks.contenders import Step
from benchmarks.libraries._data import descend, normal, redrawn


def spline(steps: int) -> Step:
    layers = [
        transforms.MaskedPiecewiseRationalQuadraticAutoregressiveTransform(
            2, 8, tails="linear", tail_bound=3.0
        ),
        transforms.LULinear(2),
        transforms.MaskedAffineAutoregressiveTransform(2, 8),
    ]
    flow = flows.Flow(transforms.CompositeTransform(layers), distributions.StandardNormal([2]))
    parameters, x = list(redrawn(flow).parameters()), normal(32, 2)
    return lambda: descend(
        torch.optim.SGD(parameters, 0.01), lambda: -flow.log_prob(x).mean(), steps
    )
