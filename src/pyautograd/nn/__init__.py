"""Parameters, and modules that hold them."""

from pyautograd.nn import functional, init, utils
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
from pyautograd.nn.modules.layers import Dropout, Embedding, Flatten, Identity, LayerNorm, Unflatten
from pyautograd.nn.modules.linear import Linear
from pyautograd.nn.modules.loss import (
    BCELoss,
    BCEWithLogitsLoss,
    CrossEntropyLoss,
    HuberLoss,
    KLDivLoss,
    L1Loss,
    MSELoss,
    NLLLoss,
)
from pyautograd.nn.modules.mapping import ModuleDict, ParameterDict
from pyautograd.nn.modules.module import Module
from pyautograd.nn.modules.windows import AvgPool2d, Conv1d, Conv2d, MaxPool2d
from pyautograd.nn.parameter import Parameter

__all__ = [
    "AvgPool2d",
    "BCELoss",
    "BCEWithLogitsLoss",
    "Conv1d",
    "Conv2d",
    "CrossEntropyLoss",
    "Dropout",
    "ELU",
    "Embedding",
    "Flatten",
    "GELU",
    "HuberLoss",
    "Identity",
    "KLDivLoss",
    "L1Loss",
    "LayerNorm",
    "LeakyReLU",
    "Linear",
    "LogSigmoid",
    "LogSoftmax",
    "MSELoss",
    "MaxPool2d",
    "Module",
    "ModuleDict",
    "ModuleList",
    "NLLLoss",
    "Parameter",
    "ParameterDict",
    "ParameterList",
    "ReLU",
    "Sequential",
    "SiLU",
    "Sigmoid",
    "Softmax",
    "Softplus",
    "Tanh",
    "Unflatten",
    "functional",
    "init",
    "utils",
]
