"""GPyTorch: fitting exact Gaussian processes, and predicting with them."""

import gpytorch
import torch

from benchmarks.contenders import Step
from benchmarks.libraries._data import descend, normal, redrawn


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
    return _fit(Regression(x, y), torch.linspace(-0.1, 1.1, 7))


def _fit(model: gpytorch.models.ExactGP, queries: torch.Tensor) -> Step:
    (x,), y = model.train_inputs, model.train_targets
    evidence = gpytorch.mlls.ExactMarginalLogLikelihood(model.likelihood, model)

    def step() -> list[torch.Tensor]:
        model.train()
        optimiser = torch.optim.Adam(model.parameters(), lr=0.1)
        fit = descend(optimiser, lambda: -evidence(model(x), y), 10)
        model.eval()
        predicted = model.likelihood(model(queries))
        return [*fit, predicted.mean, predicted.variance]

    return step


class Tasks(gpytorch.models.ExactGP):
    """The last column says which task a point belongs to. Both kernels make sparse matrices."""

    def __init__(self, x: torch.Tensor, y: torch.Tensor) -> None:
        super().__init__(x, y, gpytorch.likelihoods.GaussianLikelihood())
        kernels = gpytorch.kernels
        self.within = kernels.GridInterpolationKernel(kernels.RBFKernel(), 16, 1, [(-1, 2)])
        self.between = kernels.IndexKernel(2)

    def forward(self, x: torch.Tensor) -> gpytorch.distributions.MultivariateNormal:
        covariance = self.within(x[:, :1]) + self.between(x[:, 1:])
        return gpytorch.distributions.MultivariateNormal(x.new_zeros(len(x)), covariance)


def interpolated(points: int) -> Step:
    x = torch.stack([torch.linspace(0, 1, points), torch.arange(points) % 2], 1)
    return _fit(redrawn(Tasks(x, torch.sin(6 * x.sum(1)))), x[:7])
