# The rest of this file is written by tools/make_stubs.py.
from typing import Any

from pyautograd._C.graph.tensor import Tensor

def pow(input: Any, exponent: Any, *, out: Any = ...) -> Tensor: ...
