"""Differentiate a root finder's answer without differentiating its iterations.

If f(x, p) = 0 defines x(p), then dx/dp = -(df/dp) / (df/dx), however the root was found.
"""

import math

import scipy.optimize

import pyautograd as torch
from pyautograd.autograd.function import once_differentiable


class Root(torch.autograd.Function):
    """The scalar x within `bracket` at which `residual(x, *parameters)` is zero."""

    @staticmethod
    def forward(ctx, residual, bracket, *parameters):
        as_tensor = parameters[0].new_tensor
        found = scipy.optimize.brentq(
            lambda x: residual(as_tensor(x), *parameters).item(), *bracket, xtol=1e-14
        )
        root = as_tensor(found)
        ctx.residual = residual
        ctx.save_for_backward(root, *parameters)
        return root

    @staticmethod
    @once_differentiable
    def backward(ctx, grad):
        inputs = [tensor.detach().requires_grad_() for tensor in ctx.saved_tensors]
        with torch.enable_grad():
            by_root, *by_parameters = torch.autograd.grad(ctx.residual(*inputs), inputs)
        return None, None, *[-grad * slope / by_root for slope in by_parameters]


def eccentric_anomaly(mean_anomaly, eccentricity):
    """Solve Kepler's equation, M = E - e sin E, for the position E along an orbit."""

    def kepler(anomaly, mean_anomaly, eccentricity):
        return anomaly - eccentricity * anomaly.sin() - mean_anomaly

    return Root.apply(kepler, (0.0, 2 * math.pi), mean_anomaly, eccentricity)


def main():
    mean_anomaly = torch.tensor(1.0, dtype=torch.float64, requires_grad=True)
    eccentricity = torch.tensor(0.6, dtype=torch.float64, requires_grad=True)
    torch.autograd.gradcheck(eccentric_anomaly, (mean_anomaly, eccentricity))

    anomaly = eccentric_anomaly(mean_anomaly, eccentricity)
    anomaly.backward()
    print(f"E = {anomaly.item():.8f}")
    print(f"dE/dM = {mean_anomaly.grad.item():.8f}, dE/de = {eccentricity.grad.item():.8f}")


if __name__ == "__main__":
    main()
