"""The layers of `nn.functional` that slide no window, as modules."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import pyautograd
from pyautograd import Tensor
from pyautograd.nn import functional, init
from pyautograd.nn.modules._settings import WithSettings, settings
from pyautograd.nn.modules.module import Module
from pyautograd.nn.parameter import Parameter

__all__ = ["Dropout", "Embedding", "Flatten", "Identity", "LayerNorm", "Unflatten"]


class Identity(Module):
    """Returns its input. It takes any arguments, so that it can stand in for any layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def forward(self, input: Any) -> Any:
        return input


class Flatten(WithSettings):
    """Joins a run of dimensions, by default all but the batch."""

    __constants__ = ("start_dim", "end_dim")

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        super().__init__()
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, input: Tensor) -> Tensor:
        return input.flatten(self.start_dim, self.end_dim)


class Unflatten(WithSettings):
    """Divides one dimension into several."""

    __constants__ = ("dim", "unflattened_size")

    def __init__(self, dim: int, unflattened_size: Sequence[int]) -> None:
        super().__init__()
        self.dim, self.unflattened_size = dim, unflattened_size

    def forward(self, input: Tensor) -> Tensor:
        return input.unflatten(self.dim, self.unflattened_size)


class Dropout(WithSettings):
    """Applies `functional.dropout` while training."""

    __constants__ = ("p", "inplace")

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        super().__init__()
        if not 0 <= p <= 1:
            raise ValueError(f"A dropout probability is between 0 and 1, but got {p}.")
        self.p, self.inplace = p, inplace

    def forward(self, input: Tensor) -> Tensor:
        return functional.dropout(input, self.p, self.training, self.inplace)


class Embedding(WithSettings):
    """A table of vectors, read with `functional.embedding`."""

    __constants__ = ("padding_idx", "max_norm", "norm_type", "scale_grad_by_freq", "sparse")

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: Tensor | None = None,
        _freeze: bool = False,
        device: pyautograd.device | str | None = None,
        dtype: pyautograd.dtype | None = None,
    ) -> None:
        super().__init__()
        shape = self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        self.padding_idx = None if padding_idx is None else range(num_embeddings)[padding_idx]
        self.max_norm, self.norm_type = max_norm, norm_type
        self.scale_grad_by_freq, self.sparse = scale_grad_by_freq, sparse
        table = pyautograd.empty(shape, dtype=dtype, device=device) if _weight is None else _weight
        if table.shape != shape:
            raise ValueError(f"The weight has shape {tuple(table.shape)}, not {shape}.")
        self.weight = Parameter(table, not _freeze)
        if _weight is None:
            self.reset_parameters()

    @classmethod
    def from_pretrained(
        cls, embeddings: Tensor, freeze: bool = True, *options: Any, **named: Any
    ) -> Embedding:
        """An embedding over this very table. The options are the constructor's."""
        rows, columns = embeddings.shape
        return cls(rows, columns, *options, **named, _weight=embeddings, _freeze=freeze)  # type: ignore[misc]

    def reset_parameters(self) -> None:
        """Draw the table from a standard normal, with zeros in the padding's row."""
        init.normal_(self.weight)
        if self.padding_idx is not None:
            init.zeros_(self.weight.detach()[self.padding_idx])

    def forward(self, input: Tensor) -> Tensor:
        return functional.embedding(input, self.weight, **settings(self))

    def extra_repr(self) -> str:
        padding = "" if self.padding_idx is None else f", padding_idx={self.padding_idx}"
        return f"{self.num_embeddings}, {self.embedding_dim}{padding}"


class LayerNorm(WithSettings):
    """Applies `functional.layer_norm`, by default with a learned scale and shift."""

    __constants__ = ("normalized_shape", "eps", "elementwise_affine")

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: pyautograd.device | str | None = None,
        dtype: pyautograd.dtype | None = None,
    ) -> None:
        super().__init__()
        ones = pyautograd.ones(normalized_shape, dtype=dtype, device=device)
        self.normalized_shape = tuple(ones.shape)
        self.eps, self.elementwise_affine = eps, elementwise_affine
        self.register_parameter("weight", Parameter(ones) if elementwise_affine else None)
        self.register_parameter(
            "bias", Parameter(0 * ones) if elementwise_affine and bias else None
        )

    def reset_parameters(self) -> None:
        """Set the scale to one and the shift to zero."""
        for parameter, value in ((self.weight, 1), (self.bias, 0)):
            if parameter is not None:
                init.constant_(parameter, value)

    def forward(self, input: Tensor) -> Tensor:
        return functional.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)
