"""torchsde: the gradient of a stochastic differential equation's path."""

import torch
import torchsde

from benchmarks.contenders import Step
from benchmarks.libraries._data import normal, redrawn


class Model(torch.nn.Module):
    noise_type, sde_type = "diagonal", "ito"

    def __init__(self) -> None:
        super().__init__()
        self.drift, self.spread = torch.nn.Linear(2, 2), torch.nn.Linear(2, 2)

    def f(self, t: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return self.drift(y).tanh() - y

    def g(self, t: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return self.spread(y).sigmoid()


class Increments(torchsde.BaseBrownian):
    """A Brownian path on a fixed grid."""

    dtype, device, shape = torch.float64, torch.device("cpu"), (4, 2)
    levy_area_approximation = "none"

    def __init__(self, steps: int) -> None:
        self.path = (normal(steps + 1, *self.shape) / 8).cumsum(0)

    def __call__(self, ta: torch.Tensor, tb: torch.Tensor, **options: bool) -> torch.Tensor:
        return self.path[int(64 * tb)] - self.path[int(64 * ta)]

    def __repr__(self) -> str:
        return "Increments()"


def milstein(steps: int) -> Step:
    model, noise, times = redrawn(Model()), Increments(steps), torch.tensor([0, steps / 64])

    def step() -> list[torch.Tensor]:
        path = torchsde.sdeint(model, normal(4, 2), times, noise, "milstein", dt=1 / 64)
        return [path, *torch.autograd.grad(path.square().sum(), list(model.parameters()))]

    return step
