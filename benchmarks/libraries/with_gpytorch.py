"""GPyTorch: fitting an exact Gaussian process, and predicting with it."""

import gpytorch
import torch

from benchmarks.contenders import Step
from benchmarks.libraries._data import descend, normal


class Regression(gpytorch.models.ExactGP):
    def __init__(self, x: torch.Tensor, y: torch.Tensor) -> None:
        super().__init__(x, y, gpytorch.likelihoods.GaussianLikelihood())
        kernels = gpytorch.kernels
        self.mean = gpytorch.means.ConstantMean()
        self.kernel = kernels.ScaleKernel(kernels.RBFKernel()) + kernels.MaternKernel(nu=1.5)

    def forward(self, x: torch.Tensor) -> gpytorch.distributions.MultivariateNormal:
        return gpytorch.distributions.MultivariateNormal(self.mean(x), self.kernel(x))


def exact(points: int) -> Step:
    x = torch.linspace(0, 1, points)
    y = torch.sin(6 * x) + 0.2 * normal(points)
    model = Regression(x, y)
    evidence = gpytorch.mlls.ExactMarginalLogLikelihood(model.likelihood, model)

    def step() -> list[torch.Tensor]:
        model.train()
        optimiser = torch.optim.Adam(model.parameters(), lr=0.1)
        fit = descend(optimiser, lambda: -evidence(model(x), y), 10)
        model.eval()
        predicted = model.likelihood(model(torch.linspace(-0.1, 1.1, 7)))
        return [*fit, predicted.mean, predicted.variance]

    return step
