"""Reading what `torch.save` wrote.

Such a file is a ZIP archive of one folder. Its `data.pkl` names each storage by a persistent id,
("storage", type, key, device, element count), whose bytes are the member `data/<key>`. A tensor is
a call of `torch._utils._rebuild_tensor_v2` with a storage, an offset, a shape and strides.
"""

from __future__ import annotations

import io
import pickle
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from pyautograd import Tensor, from_numpy
from pyautograd._C.memory.dtypes import BY_NAME

_STORAGE_TYPES = {
    "Bool": "bool",
    "Byte": "uint8",
    "Char": "int8",
    "Short": "int16",
    "Int": "int32",
    "Long": "int64",
    "Half": "float16",
    "BFloat16": "bfloat16",
    "Float": "float32",
    "Double": "float64",
    "ComplexFloat": "complex64",
    "ComplexDouble": "complex128",
    "Untyped": "uint8",
}
_UNSUPPORTED = ("sparse", "qtensor", "nested", "meta", "QInt", "QUInt", "float8", "complex32")


class _Storage(NamedTuple):
    key: str
    dtype: str


class TorchReader(pickle._Unpickler):
    """A mix-in before an unpickler, whose `find_class` still judges every name but PyTorch's."""

    def __init__(self, members: Mapping[str, bytes], relocate: Callable[[str], Any]) -> None:
        """`members` are named without their folder.

        `relocate` maps a stored device to its new one.
        """
        super().__init__(io.BytesIO(members["data.pkl"]))
        self._members, self._relocate = members, relocate
        self._bases: dict[_Storage, Tensor] = {}

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("_codecs", "encode"):  # how protocol 2 writes bytes
            return lambda text, _: text.encode("latin-1")
        if module == "__builtin__" and name in ("set", "frozenset", "complex"):
            return {"set": set, "frozenset": frozenset, "complex": complex}[name]
        if module.partition(".")[0] != "torch":
            return super().find_class(module, name)
        if any(word in name for word in _UNSUPPORTED) or name == "_get_layout":
            raise pickle.UnpicklingError(
                f"This file needs {module}.{name}, but pyautograd has no sparse, quantised or "
                "8-bit floating tensors. Convert them in PyTorch, as to_dense() does."
            )
        if name.endswith("Storage") and name.removesuffix("Storage") in _STORAGE_TYPES:
            return _STORAGE_TYPES[name.removesuffix("Storage")]
        rebuilders = {
            "_rebuild_tensor_v2": self._tensor,
            "_rebuild_tensor_v3": self._tensor_of_dtype,
            "_rebuild_parameter": self._parameter,
            "_rebuild_parameter_with_state": self._parameter,
            "_rebuild_from_type_v2": self._with_attributes,
            "Tensor": Tensor,
            "bfloat16": BY_NAME["float32"],
        }
        if name in rebuilders:
            return rebuilders[name]
        return super().find_class("pyautograd" + module.removeprefix("torch"), name)

    def persistent_load(self, pid: Any) -> _Storage:
        _, dtype, key, location, count = pid
        if str(self._relocate(location)) not in ("cpu", "cpu:0"):
            raise pickle.UnpicklingError(
                f"This file has tensors on {location!r}. Pass map_location='cpu' to load them here."
            )
        size = count * (2 if dtype == "bfloat16" else np.dtype(dtype).itemsize)
        if len(self._members[f"data/{key}"]) != size:
            raise ValueError(f"storage {key} does not have the {size} bytes that it claims")
        return _Storage(key, dtype)

    def _base(self, storage: _Storage) -> Tensor:
        """One tensor for each storage, so that its views share memory and a version counter."""
        if storage not in self._bases:
            order: Any = ">" if self._members.get("byteorder") == b"big" else "<"
            stored = np.dtype("uint16" if storage.dtype == "bfloat16" else storage.dtype)
            data = self._members[f"data/{storage.key}"]
            values = np.frombuffer(data, stored.newbyteorder(order)).astype(stored)
            if storage.dtype == "bfloat16":  # the upper half of a float32
                values = (values.astype(np.uint32) << 16).view(np.float32)
            self._bases[storage] = from_numpy(values)
        return self._bases[storage]

    def _tensor(
        self,
        storage: _Storage,
        offset: int,
        shape: tuple[int, ...],
        strides: tuple[int, ...],
        requires_grad: bool,
        hooks: Any,
        pending: Mapping[str, bool] | None = None,
    ) -> Tensor:
        tensor = self._base(storage).as_strided(shape, strides, offset).detach()
        if pending and pending.get("conj"):
            tensor = tensor.conj()
        if pending and pending.get("neg"):
            tensor = -tensor
        return tensor.requires_grad_(requires_grad)

    def _tensor_of_dtype(self, storage: _Storage, *rest: Any) -> Tensor:
        dtype = rest[5].numpy.name
        return self._tensor(_Storage(storage.key, dtype), *rest[:5], *rest[6:])

    def _parameter(self, data: Tensor, requires_grad: bool, hooks: Any, state: Any = ()) -> Tensor:
        parameter = super().find_class("pyautograd.nn.parameter", "Parameter")(data, requires_grad)
        vars(parameter).update(state or ())
        return parameter

    def _with_attributes(self, rebuild: Any, cls: type, arguments: Any, state: Any) -> Tensor:
        data = rebuild(*arguments)
        tensor = Tensor._make_subclass(cls, data, data.requires_grad)
        vars(tensor).update(state or ())
        return tensor
