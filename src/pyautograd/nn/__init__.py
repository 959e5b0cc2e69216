"""Parameters, and modules that hold them."""

from pyautograd.nn import functional
from pyautograd.nn.modules.activation import (
    ELU,
    GELU,
    LeakyReLU,
    LogSigmoid,
    LogSoftmax,
    ReLU,
    Sigmoid,
    SiLU,
    Softmax,
    Softplus,
    Tanh,
)
from pyautograd.nn.modules.container import ModuleList, ParameterList, Sequential
from pyautograd.nn.modules.linear import Linear
from pyautograd.nn.modules.module import Module
from pyautograd.nn.parameter import Parameter

__all__ = [
    "ELU",
    "GELU",
    "LeakyReLU",
    "Linear",
    "LogSigmoid",
    "LogSoftmax",
    "Module",
    "ModuleList",
    "Parameter",
    "ParameterList",
    "ReLU",
    "Sequential",
    "SiLU",
    "Sigmoid",
    "Softmax",
    "Softplus",
    "Tanh",
    "functional",
]
