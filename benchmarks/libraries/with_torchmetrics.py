"""TorchMetrics: scores that accumulate over batches."""

import torch
import torchmetrics

from benchmarks.contenders import Step
from benchmarks.libraries._data import normal


def scores(batches: int) -> Step:
    kinds = "R2Score MeanSquaredError PearsonCorrCoef SpearmanCorrCoef".split()
    regression = torchmetrics.MetricCollection([getattr(torchmetrics, k)() for k in kinds]).double()
    area = torchmetrics.AUROC(task="binary")
    truth = normal(batches, 16)
    guess = truth + normal(batches, 16, seed=1)

    def step() -> list[torch.Tensor]:
        regression.reset()
        area.reset()
        for pair in zip(guess, truth, strict=True):
            regression.update(*pair)
            area.update(pair[0].sigmoid(), (pair[1] > 0).long())
        return [*regression.compute().values(), area.compute()]

    return step
