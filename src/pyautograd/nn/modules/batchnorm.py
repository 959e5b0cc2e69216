"""Batch normalisation as modules."""

from __future__ import annotations

import pyautograd
from pyautograd import Tensor
from pyautograd.nn import functional, init
from pyautograd.nn.modules._settings import WithSettings
from pyautograd.nn.parameter import Parameter

__all__ = ["BatchNorm1d", "BatchNorm2d", "BatchNorm3d"]


class _BatchNorm(WithSettings):
    """With `momentum=None`, the running moments are plain averages over all batches."""

    __constants__ = ("num_features", "eps", "momentum", "affine", "track_running_stats")

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: pyautograd.device | str | None = None,
        dtype: pyautograd.dtype | None = None,
    ) -> None:
        super().__init__()
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        like = pyautograd.empty(num_features, dtype=dtype, device=device)
        for name in ("weight", "bias"):
            self.register_parameter(name, Parameter(like.clone()) if affine else None)
        running = {"running_mean": like.clone(), "running_var": like.clone()}
        running["num_batches_tracked"] = like.new_zeros((), dtype=pyautograd.int64)
        for name, buffer in running.items():
            self.register_buffer(name, buffer if track_running_stats else None)
        self.reset_parameters()

    def reset_running_stats(self) -> None:
        """Forget the batches seen so far."""
        if self.track_running_stats:
            self.running_mean.zero_()
            self.running_var.fill_(1)
            self.num_batches_tracked.zero_()

    def reset_parameters(self) -> None:
        """Also set the scale to one and the shift to zero."""
        self.reset_running_stats()
        if self.affine:
            init.ones_(self.weight)
            init.zeros_(self.bias)

    def _check_input_dim(self, input: Tensor) -> None:
        """Refuse an input of the wrong rank. Libraries override this by its name."""

    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        updates = self.training and self.track_running_stats
        running = self.running_mean, self.running_var
        if self.training and not updates:
            running = None, None
        momentum = self.momentum
        if momentum is None:
            momentum = 1 / (self.num_batches_tracked.item() + 1) if updates else 0.0
        by_batch = self.training or running[0] is None
        result = functional.batch_norm(
            input, *running, self.weight, self.bias, by_batch, momentum, self.eps
        )
        if updates:
            self.num_batches_tracked.add_(1)
        return result


def _require_rank(module: _BatchNorm, input: Tensor, *ranks: int) -> None:
    if input.ndim not in ranks:
        wanted = " or ".join(map(str, ranks))
        raise ValueError(f"{type(module).__name__} needs {wanted} dimensions, not {input.ndim}.")


class BatchNorm1d(_BatchNorm):
    """Applies `functional.batch_norm` to (batch, channels) or (batch, channels, length)."""

    def _check_input_dim(self, input: Tensor) -> None:
        _require_rank(self, input, 2, 3)


class BatchNorm2d(_BatchNorm):
    """Applies `functional.batch_norm` to a batch of images."""

    def _check_input_dim(self, input: Tensor) -> None:
        _require_rank(self, input, 4)


class BatchNorm3d(_BatchNorm):
    """Applies `functional.batch_norm` to a batch of volumes."""

    def _check_input_dim(self, input: Tensor) -> None:
        _require_rank(self, input, 5)
