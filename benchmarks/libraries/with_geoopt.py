"""geoopt: descent on the Stiefel manifold, the sphere and the Poincaré ball."""

import geoopt
import torch

from benchmarks.contenders import Step
from benchmarks.libraries._data import descend, normal


def descent(steps: int) -> Step:
    data, targets = normal(8, 8), 0.2 * normal(5, 3, seed=1)
    covariance, ball = data @ data.T, geoopt.PoincareBall()
    frame = geoopt.ManifoldParameter(torch.eye(8, 3), manifold=geoopt.Stiefel())
    axis = geoopt.ManifoldParameter(torch.eye(8)[0], manifold=geoopt.Sphere())
    points = geoopt.ManifoldParameter(0.1 * normal(5, 3, seed=2), manifold=ball)

    def loss() -> torch.Tensor:
        captured = (frame.T @ covariance @ frame).trace() + axis @ covariance @ axis
        return ball.dist2(points, targets).sum() - captured

    return lambda: descend(geoopt.optim.RiemannianAdam([frame, axis, points], lr=0.02), loss, steps)
