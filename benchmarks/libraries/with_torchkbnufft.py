"""torchkbnufft: a non-uniform Fourier transform and its gradient."""

import torch
import torchkbnufft

from benchmarks.contenders import Step
from benchmarks.libraries._data import normal


def transform(side: int) -> Step:
    image = torch.view_as_complex(normal(1, 1, side, side, 2)).requires_grad_()
    nufft, frequencies = torchkbnufft.KbNufft(im_size=(side, side)), normal(2, 40)

    def step() -> list[torch.Tensor]:
        samples = nufft(image, frequencies)
        return [samples, *torch.autograd.grad(samples.abs().sum(), image)]

    return step
