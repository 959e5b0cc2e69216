"""pytorch_optimizer: four optimisers on a small net."""

import pytorch_optimizer
import torch

from benchmarks.contenders import Step
from benchmarks.libraries._data import descend, normal, redrawn


def optimisers(steps: int) -> Step:
    net = redrawn(
        torch.nn.Sequential(torch.nn.Linear(3, 8), torch.nn.Tanh(), torch.nn.Linear(8, 1))
    )
    x, y = normal(16, 3), normal(16, 1, seed=1)
    kinds = [pytorch_optimizer.load_optimizer(n) for n in ("adabelief", "lamb", "lion", "adan")]

    def loss() -> torch.Tensor:
        return (net(x) - y).square().mean()

    return lambda: [descend(kind(net.parameters(), lr=0.01), loss, steps)[0] for kind in kinds]
