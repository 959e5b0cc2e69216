# The rest of this file is written by tools/make_stubs.py.
from typing import Any, final

from pyautograd._C.dispatch.op import Op
from pyautograd._C.graph.tensor import Tensor

@final
class FromParts(Op): ...
def from_parts(real: Any, imag: Any, *, out: Any = ...) -> Tensor: ...
def polar(abs: Any, angle: Any, *, out: Any = ...) -> Tensor: ...
