"""The activations of `nn.functional` as modules, for use in a `Sequential`."""

from __future__ import annotations

from pyautograd import Tensor
from pyautograd.nn import functional
from pyautograd.nn.modules._settings import WithSettings

__all__ = [
    "CELU",
    "ELU",
    "GELU",
    "GLU",
    "Hardtanh",
    "LeakyReLU",
    "LogSigmoid",
    "LogSoftmax",
    "Mish",
    "ReLU",
    "ReLU6",
    "SELU",
    "SiLU",
    "Sigmoid",
    "Softmax",
    "Softmin",
    "Softplus",
    "Softshrink",
    "Softsign",
    "Tanh",
    "Tanhshrink",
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


class GLU(WithSettings):
    """Applies `functional.glu`."""

    __constants__ = ("dim",)

    def __init__(self, dim: int = -1) -> None:
        super().__init__()
        self.dim = dim

    def forward(self, input: Tensor) -> Tensor:
        """Apply the activation."""
        return functional.glu(input, self.dim)


class CELU(WithSettings):
    """Applies `functional.celu`."""

    __constants__ = ("alpha", "inplace")

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        super().__init__()
        self.alpha, self.inplace = alpha, inplace

    def forward(self, input: Tensor) -> Tensor:
        """Apply the activation."""
        return functional.celu(input, self.alpha, self.inplace)


class SELU(WithSettings):
    """Applies `functional.selu`."""

    __constants__ = ("inplace",)

    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace

    def forward(self, input: Tensor) -> Tensor:
        """Apply the activation."""
        return functional.selu(input, self.inplace)


class Mish(WithSettings):
    """Applies `functional.mish`."""

    __constants__ = ("inplace",)

    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace

    def forward(self, input: Tensor) -> Tensor:
        """Apply the activation."""
        return functional.mish(input, self.inplace)


class Hardtanh(WithSettings):
    """Applies `functional.hardtanh`."""

    __constants__ = ("min_val", "max_val", "inplace")

    def __init__(self, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> None:
        super().__init__()
        self.min_val, self.max_val, self.inplace = min_val, max_val, inplace

    def forward(self, input: Tensor) -> Tensor:
        """Apply the activation."""
        return functional.hardtanh(input, self.min_val, self.max_val, self.inplace)


class ReLU6(WithSettings):
    """Applies `functional.relu6`."""

    __constants__ = ("inplace",)

    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace

    def forward(self, input: Tensor) -> Tensor:
        """Apply the activation."""
        return functional.relu6(input, self.inplace)


class Softshrink(WithSettings):
    """Applies `functional.softshrink`."""

    __constants__ = ("lambd",)

    def __init__(self, lambd: float = 0.5) -> None:
        super().__init__()
        self.lambd = lambd

    def forward(self, input: Tensor) -> Tensor:
        """Apply the activation."""
        return functional.softshrink(input, self.lambd)


class Softsign(WithSettings):
    """Applies `functional.softsign`."""

    def forward(self, input: Tensor) -> Tensor:
        """Apply the activation."""
        return functional.softsign(input)


class Tanhshrink(WithSettings):
    """Applies `functional.tanhshrink`."""

    def forward(self, input: Tensor) -> Tensor:
        """Apply the activation."""
        return functional.tanhshrink(input)


class Softmin(WithSettings):
    """Applies `functional.softmin`."""

    __constants__ = ("dim",)

    def __init__(self, dim: int | None = None) -> None:
        super().__init__()
        self.dim = dim

    def forward(self, input: Tensor) -> Tensor:
        """Apply the activation."""
        return functional.softmin(input, self.dim)
