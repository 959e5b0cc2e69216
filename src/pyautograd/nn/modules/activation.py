"""The activations of `nn.functional` as modules, for use in a `Sequential`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from pyautograd import Tensor
from pyautograd.nn import functional
from pyautograd.nn.modules.module import Module

__all__ = [
    "ELU",
    "GELU",
    "LeakyReLU",
    "LogSigmoid",
    "LogSoftmax",
    "ReLU",
    "SiLU",
    "Sigmoid",
    "Softmax",
    "Softplus",
    "Tanh",
]


class _Activation(Module):
    """A module whose settings are the attributes that `__constants__` names."""

    __constants__: ClassVar[Sequence[str]] = ()

    def extra_repr(self) -> str:
        """Return the settings, without flags that are off."""
        settings = ((name, getattr(self, name)) for name in self.__constants__)
        return ", ".join(f"{name}={value!r}" for name, value in settings if value is not False)


class Sigmoid(_Activation):
    """Applies `functional.sigmoid`."""

    def forward(self, input: Tensor) -> Tensor:
        """Apply the activation."""
        return functional.sigmoid(input)


class Tanh(_Activation):
    """Applies `functional.tanh`."""

    def forward(self, input: Tensor) -> Tensor:
        """Apply the activation."""
        return functional.tanh(input)


class LogSigmoid(_Activation):
    """Applies `functional.logsigmoid`."""

    def forward(self, input: Tensor) -> Tensor:
        """Apply the activation."""
        return functional.logsigmoid(input)


class ReLU(_Activation):
    """Applies `functional.relu`."""

    __constants__ = ("inplace",)

    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace

    def forward(self, input: Tensor) -> Tensor:
        """Apply the activation."""
        return functional.relu(input, inplace=self.inplace)


class LeakyReLU(_Activation):
    """Applies `functional.leaky_relu`."""

    __constants__ = ("negative_slope", "inplace")

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        super().__init__()
        self.negative_slope = negative_slope
        self.inplace = inplace

    def forward(self, input: Tensor) -> Tensor:
        """Apply the activation."""
        return functional.leaky_relu(
            input, negative_slope=self.negative_slope, inplace=self.inplace
        )


class ELU(_Activation):
    """Applies `functional.elu`."""

    __constants__ = ("alpha", "inplace")

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        super().__init__()
        self.alpha = alpha
        self.inplace = inplace

    def forward(self, input: Tensor) -> Tensor:
        """Apply the activation."""
        return functional.elu(input, alpha=self.alpha, inplace=self.inplace)


class GELU(_Activation):
    """Applies `functional.gelu`."""

    __constants__ = ("approximate",)

    def __init__(self, approximate: str = "none") -> None:
        super().__init__()
        self.approximate = approximate

    def forward(self, input: Tensor) -> Tensor:
        """Apply the activation."""
        return functional.gelu(input, approximate=self.approximate)


class SiLU(_Activation):
    """Applies `functional.silu`."""

    __constants__ = ("inplace",)

    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace

    def forward(self, input: Tensor) -> Tensor:
        """Apply the activation."""
        return functional.silu(input, inplace=self.inplace)


class Softplus(_Activation):
    """Applies `functional.softplus`."""

    __constants__ = ("beta", "threshold")

    def __init__(self, beta: float = 1.0, threshold: float = 20.0) -> None:
        super().__init__()
        self.beta = beta
        self.threshold = threshold

    def forward(self, input: Tensor) -> Tensor:
        """Apply the activation."""
        return functional.softplus(input, beta=self.beta, threshold=self.threshold)


class Softmax(_Activation):
    """Applies `functional.softmax`."""

    __constants__ = ("dim",)

    def __init__(self, dim: int | None = None) -> None:
        super().__init__()
        self.dim = dim

    def forward(self, input: Tensor) -> Tensor:
        """Apply the activation."""
        return functional.softmax(input, dim=self.dim)


class LogSoftmax(_Activation):
    """Applies `functional.log_softmax`."""

    __constants__ = ("dim",)

    def __init__(self, dim: int | None = None) -> None:
        super().__init__()
        self.dim = dim

    def forward(self, input: Tensor) -> Tensor:
        """Apply the activation."""
        return functional.log_softmax(input, dim=self.dim)
