"""Names that libraries import, subclass or compare with, and that raise an error when used."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import IO, Any

import pyautograd
from pyautograd import nn
from pyautograd.compat._torch.modules import unusable
from pyautograd.compat._torch.version import RELEASE, TorchVersion
from pyautograd.optim.optimizer import Params

# By module below `torch`. Whole subsystems are in `modules.ABSENT`.
_CALLABLES = {
    "": "Storage SymBool SymFloat SymInt TypedStorage UntypedStorage",
    "jit": "Future ScriptFunction load save trace_module",
    "nn.functional": """
        adaptive_max_pool2d cosine_embedding_loss group_norm instance_norm pixel_shuffle
        pixel_unshuffle
    """,
    "nn.parameter": "UninitializedBuffer UninitializedParameter",
    "nn.utils": "spectral_norm weight_norm",
    "optim": "ASGD SparseAdam",
}
_MODULES = {
    "nn": """
        ConvTranspose1d ConvTranspose2d ConvTranspose3d
        DataParallel GroupNorm InstanceNorm1d InstanceNorm2d InstanceNorm3d MultiheadAttention
        RNNBase SyncBatchNorm
    """,
    "fx": "GraphModule",
    "nn.parallel": "DistributedDataParallel",
}
_DTYPES = "bfloat16 complex32 float8_e4m3fn float8_e5m2 qint8 qint32 quint8"
_LAYOUTS = "sparse_bsc sparse_bsr sparse_coo sparse_csc sparse_csr"


class _Absent:
    """A dtype or a layout that equals no tensor's, and that every operator refuses."""

    def __init__(self, name: str) -> None:
        self._name = name
        self.is_floating_point, self.is_complex = "float" in name, "complex" in name

    def __repr__(self) -> str:
        return f"torch.{self._name} (which pyautograd lacks)"

    def __reduce__(self) -> str:
        return self._name


_Absent.__module__ = "torch"


def _absent(names: Iterable[str]) -> dict[str, Any]:
    return {name: _Absent(name) for name in names}


NAMES: dict[str, dict[str, Any]] = {}
for _table, _base in ((_CALLABLES, object), (_MODULES, nn.Module)):
    for _path, _names in _table.items():
        NAMES.setdefault(_path, {}).update(
            {name: unusable(f"torch.{_path}".rstrip("."), name, _base) for name in _names.split()}
        )
NAMES[""] |= _absent([*_DTYPES.split(), *_LAYOUTS.split(), "channels_last", "channels_last_3d"])
NAMES["nn.parallel"]["DataParallel"] = NAMES["nn"]["DataParallel"]
NAMES["nn.parameter"]["is_lazy"] = lambda tensor: False
NAMES["jit"]["Error"] = type("Error", (RuntimeError,), {"__module__": "torch.jit"})

# What annotations and version checks name.
_DEVICE = pyautograd.device | str | None
_FILE = str | os.PathLike | IO[bytes]
NAMES["serialization"] = {"MAP_LOCATION": _DEVICE, "FILE_LIKE": _FILE}
NAMES["types"] = {
    "Device": _DEVICE,
    "FileLike": _FILE,
    "Number": int | float | bool,
    "_Number": (int, float, bool),
    "_device": pyautograd.device,
    "_dtype": pyautograd.dtype,
    "_size": pyautograd.Size | list[int] | tuple[int, ...],
}
NAMES["optim.optimizer"] = {"ParamsT": Params, "StateDict": dict[str, Any]}
NAMES["nn.common_types"] = {
    f"_{kind}_{count}_t": number | tuple[number, ...]  # type: ignore[valid-type]
    for kind, number in (("size", int), ("ratio", float))
    for count in (1, 2, 3, 4, 5, 6, "any")
}
NAMES["torch_version"] = {"TorchVersion": TorchVersion}
NAMES["version"] = {"__version__": RELEASE, "cuda": None, "hip": None, "debug": False}
