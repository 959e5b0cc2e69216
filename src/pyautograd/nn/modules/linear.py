"""The affine layer."""

from __future__ import annotations

import pyautograd
from pyautograd import Tensor, no_grad
from pyautograd.nn import functional
from pyautograd.nn.modules.module import Module
from pyautograd.nn.parameter import Parameter

__all__ = ["Linear"]


class Linear(Module):
    """Computes `input @ weight.T + bias` over the last dimension."""

    weight: Parameter
    bias: Parameter | None

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: pyautograd.device | str | None = None,
        dtype: pyautograd.dtype | None = None,
    ) -> None:
        super().__init__()
        self.in_features = in_features
        self.out_features = out_features

        def allocate(*shape: int) -> Parameter:
            return Parameter(pyautograd.empty(shape, dtype=dtype, device=device))

        self.weight = allocate(out_features, in_features)
        self.register_parameter("bias", allocate(out_features) if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw the weight and the bias uniformly from ±1/√in_features."""
        bound = self.in_features**-0.5 if self.in_features else 0.0
        with no_grad():
            self.weight.uniform_(-bound, bound)
            if self.bias is not None:
                self.bias.uniform_(-bound, bound)

    def forward(self, input: Tensor) -> Tensor:
        """Apply the layer."""
        return functional.linear(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        """Return the sizes."""
        return (
            f"in_features={self.in_features}, out_features={self.out_features}, "
            f"bias={self.bias is not None}"
        )
