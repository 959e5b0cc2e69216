"""The activations of `nn.functional` as modules, for use in a `Sequential`."""

from __future__ import annotations

from pyautograd import Tensor
from pyautograd.nn import functional
from pyautograd.nn.modules._settings import WithSettings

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


class Sigmoid(WithSettings):
    """Applies `functional.sigmoid`."""

    def forward(self, input: Tensor) -> Tensor:
        """Apply the activation."""
        return functional.sigmoid(input)


class Tanh(WithSettings):
    """Applies `functional.tanh`."""

    def forward(self, input: Tensor) -> Tensor:
        """Apply the activation."""
        return functional.tanh(input)


class LogSigmoid(WithSettings):
    """Applies `functional.logsigmoid`."""

    def forward(self, input: Tensor) -> Tensor:
        """Apply the activation."""
        return functional.logsigmoid(input)


class ReLU(WithSettings):
    """Applies `functional.relu`."""

    __constants__ = ("inplace",)

    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace

    def forward(self, input: Tensor) -> Tensor:
        """Apply the activation."""
        return functional.relu(input, inplace=self.inplace)


class LeakyReLU(WithSettings):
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


class ELU(WithSettings):
    """Applies `functional.elu`."""

    __constants__ = ("alpha", "inplace")

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        super().__init__()
        self.alpha = alpha
        self.inplace = inplace

    def forward(self, input: Tensor) -> Tensor:
        """Apply the activation."""
        return functional.elu(input, alpha=self.alpha, inplace=self.inplace)


class GELU(WithSettings):
    """Applies `functional.gelu`."""

    __constants__ = ("approximate",)

    def __init__(self, approximate: str = "none") -> None:
        super().__init__()
        self.approximate = approximate

    def forward(self, input: Tensor) -> Tensor:
        """Apply the activation."""
        return functional.gelu(input, approximate=self.approximate)


class SiLU(WithSettings):
    """Applies `functional.silu`."""

    __constants__ = ("inplace",)

    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace

    def forward(self, input: Tensor) -> Tensor:
        """Apply the activation."""
        return functional.silu(input, inplace=self.inplace)


class Softplus(WithSettings):
    """Applies `functional.softplus`."""

    __constants__ = ("beta", "threshold")

    def __init__(self, beta: float = 1.0, threshold: float = 20.0) -> None:
        super().__init__()
        self.beta = beta
        self.threshold = threshold

    def forward(self, input: Tensor) -> Tensor:
        """Apply the activation."""
        return functional.softplus(input, beta=self.beta, threshold=self.threshold)


class Softmax(WithSettings):
    """Applies `functional.softmax`."""

    __constants__ = ("dim",)

    def __init__(self, dim: int | None = None) -> None:
        super().__init__()
        self.dim = dim

    def forward(self, input: Tensor) -> Tensor:
        """Apply the activation."""
        return functional.softmax(input, dim=self.dim)


class LogSoftmax(WithSettings):
    """Applies `functional.log_softmax`."""

    __constants__ = ("dim",)

    def __init__(self, dim: int | None = None) -> None:
        super().__init__()
        self.dim = dim

    def forward(self, input: Tensor) -> Tensor:
        """Apply the activation."""
        return functional.log_softmax(input, dim=self.dim)
