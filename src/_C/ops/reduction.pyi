# The rest of this file is written by tools/make_stubs.py.
import builtins
from typing import Any

import pyautograd
from pyautograd._C.graph.tensor import Tensor

def sum(input: Tensor, dim: Any = ..., keepdim: builtins.bool = ..., *, dtype: pyautograd.dtype | None = ..., axis: Any = ..., keepdims: builtins.bool | None = ..., out: Any = ...) -> Tensor: ...
def mean(input: Tensor, dim: Any = ..., keepdim: builtins.bool = ..., *, dtype: pyautograd.dtype | None = ..., axis: Any = ..., keepdims: builtins.bool | None = ..., out: Any = ...) -> Tensor: ...
def sum_to_size(input: Tensor, *sizes: Any, size: Any = ...) -> Tensor: ...
