"""NumPy, differentiable: `import pyautograd.numpy as np`."""

from pyautograd._C.api.ndarray import connect as _connect
from pyautograd._C.api.ndarray import ndarray
from pyautograd._public import publish as _publish
from pyautograd.numpy import _exchange, _members, _slow_paths  # noqa: F401  (they add members)
from pyautograd.numpy._creation import array, asarray, zeros
from pyautograd.numpy._exchange import _rebuild_array  # noqa: F401  (pickles name it)
from pyautograd.numpy._slow_paths import sum
from pyautograd.numpy._ufuncs import (
    absolute,
    add,
    bitwise_and,
    bitwise_or,
    bitwise_xor,
    cos,
    divide,
    equal,
    exp,
    floor_divide,
    greater,
    greater_equal,
    invert,
    left_shift,
    less,
    less_equal,
    log,
    matmul,
    multiply,
    negative,
    not_equal,
    power,
    remainder,
    right_shift,
    sin,
    sqrt,
    subtract,
    tanh,
)

__all__ = [
    "ndarray",
    "array",
    "asarray",
    "zeros",
    "sum",
    "absolute",
    "add",
    "bitwise_and",
    "bitwise_or",
    "bitwise_xor",
    "cos",
    "divide",
    "equal",
    "exp",
    "floor_divide",
    "greater",
    "greater_equal",
    "invert",
    "left_shift",
    "less",
    "less_equal",
    "log",
    "matmul",
    "multiply",
    "negative",
    "not_equal",
    "power",
    "remainder",
    "right_shift",
    "sin",
    "sqrt",
    "subtract",
    "tanh",
]

_connect(_slow_paths)
_publish(__name__)
