"""`FloatTensor` and its kin: constructors for one dtype, which `isinstance` also accepts."""

from __future__ import annotations

from typing import Any

from pyautograd._C.api.tensor import construct
from pyautograd._C.graph.tensor import Tensor
from pyautograd._C.memory.dtypes import BY_NAME, dtype
from pyautograd._C.ops.creation import TYPE_NAMES


class TensorType(type):
    """The type of `FloatTensor` and its kin."""

    tensor_dtype: dtype

    def __call__(cls, *args: Any, device: Any = None) -> Tensor:
        return construct(Tensor, cls.tensor_dtype, args, device)

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, Tensor) and value.dtype is cls.tensor_dtype


def _tensor_type(name: str, of: dtype) -> TensorType:
    doc = f"Makes a tensor of {of}, from sizes or from data."
    members = {"dtype": of, "tensor_dtype": of, "__doc__": doc, "__module__": "pyautograd"}
    return TensorType(f"{name}Tensor", (), members)


TENSOR_TYPES = {
    f"{name}Tensor": _tensor_type(name, BY_NAME[label])
    for label, name in TYPE_NAMES.items()
    if not BY_NAME[label].is_complex
}
