"""The activations of `nn.functional` as modules, for use in a `Sequential`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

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
    """Calls a function, with keyword arguments that are kept as attributes."""

    _function: ClassVar[Callable[..., Tensor]]
    _setting_names: tuple[str, ...] = ()

    def _configure(self, **settings: Any) -> None:
        super().__init__()
        vars(self).update(settings, _setting_names=tuple(settings))

    def _settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._setting_names}

    def forward(self, input: Tensor) -> Tensor:
        """Apply the activation."""
        return type(self)._function(input, **self._settings())

    def extra_repr(self) -> str:
        """Return the settings, without flags that are off."""
        settings = self._settings().items()
        return ", ".join(f"{name}={value!r}" for name, value in settings if value is not False)


class Sigmoid(_Activation):
    """Applies `functional.sigmoid`."""

    _function = functional.sigmoid


class Tanh(_Activation):
    """Applies `functional.tanh`."""

    _function = functional.tanh


class LogSigmoid(_Activation):
    """Applies `functional.logsigmoid`."""

    _function = functional.logsigmoid


class ReLU(_Activation):
    """Applies `functional.relu`."""

    _function = functional.relu

    def __init__(self, inplace: bool = False) -> None:
        self._configure(inplace=inplace)


class LeakyReLU(_Activation):
    """Applies `functional.leaky_relu`."""

    _function = functional.leaky_relu

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        self._configure(negative_slope=negative_slope, inplace=inplace)


class ELU(_Activation):
    """Applies `functional.elu`."""

    _function = functional.elu

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        self._configure(alpha=alpha, inplace=inplace)


class GELU(_Activation):
    """Applies `functional.gelu`."""

    _function = functional.gelu

    def __init__(self, approximate: str = "none") -> None:
        self._configure(approximate=approximate)


class SiLU(_Activation):
    """Applies `functional.silu`."""

    _function = functional.silu

    def __init__(self, inplace: bool = False) -> None:
        self._configure(inplace=inplace)


class Softplus(_Activation):
    """Applies `functional.softplus`."""

    _function = functional.softplus

    def __init__(self, beta: float = 1.0, threshold: float = 20.0) -> None:
        self._configure(beta=beta, threshold=threshold)


class Softmax(_Activation):
    """Applies `functional.softmax`."""

    _function = functional.softmax

    def __init__(self, dim: int | None = None) -> None:
        self._configure(dim=dim)


class LogSoftmax(_Activation):
    """Applies `functional.log_softmax`."""

    _function = functional.log_softmax

    def __init__(self, dim: int | None = None) -> None:
        self._configure(dim=dim)
