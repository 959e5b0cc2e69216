"""BoTorch: the expected improvement of a Gaussian process, and its gradient."""

import torch
from botorch.acquisition import LogExpectedImprovement
from botorch.models import SingleTaskGP
from gpytorch.mlls import ExactMarginalLogLikelihood

from benchmarks.contenders import Step
from benchmarks.libraries._data import descend, normal


def improvement(points: int) -> Step:
    x = normal(points, 2).sigmoid()
    y = torch.sin(5 * x).sum(1, keepdim=True)
    model = SingleTaskGP(x, y)
    evidence = ExactMarginalLogLikelihood(model.likelihood, model)
    candidates = normal(8, 1, 2, seed=1).sigmoid().requires_grad_()

    def step() -> list[torch.Tensor]:
        model.train()
        optimiser = torch.optim.Adam(model.parameters(), lr=1e-4)
        fit = descend(optimiser, lambda: -evidence(model(x), model.train_targets), 5)
        values = LogExpectedImprovement(model, y.max())(candidates)
        return [*fit, values, *torch.autograd.grad(values.sum(), candidates)]

    return step
