# The rest of this file is written by tools/make_stubs.py.
import builtins
from typing import Any

from pyautograd._C.graph.tensor import Tensor

def index_put_(input: Tensor, indices: Any, values: Any, accumulate: builtins.bool = ..., *, out: Any = ...) -> Tensor: ...
def index_put(input: Tensor, indices: Any, values: Any, accumulate: builtins.bool = ..., *, out: Any = ...) -> Tensor: ...
