"""The limits of each dtype, and `is_nonzero`."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd._C.dispatch.export import export
from pyautograd._C.graph.tensor import Tensor


@export(method=True)
def is_nonzero(input: Tensor) -> bool:
    """Whether the only element differs from zero."""
    return bool(input)


class _Limits:
    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value}" for name, value in vars(self).items())
        return f"{type(self).__name__}({fields})"


@functools.cache
def _floating_limits(dtype: pa.dtype) -> dict[str, Any]:
    info = np.finfo(dtype.numpy)
    return {
        "bits": int(info.bits),
        **{name: float(getattr(info, name)) for name in ("eps", "min", "max", "tiny")},
        "smallest_normal": float(info.tiny),
        "resolution": 10.0**-info.precision,
        "dtype": info.dtype.name,
    }


class finfo(_Limits):
    """The limits of a floating dtype, or of the parts of a complex one."""

    bits: int
    eps: float
    min: float
    max: float
    tiny: float
    smallest_normal: float
    resolution: float
    dtype: str

    def __init__(self, type: Any = None) -> None:
        dtype: Any = pa.get_default_dtype() if type is None else type
        dtype = {float: pa.float64, complex: pa.complex128}.get(dtype, dtype)
        if not isinstance(dtype, pa.dtype) or dtype.numpy.kind not in "fc":
            raise TypeError(f"finfo needs a floating dtype, but got {type!r}. Try iinfo.")
        vars(self).update(_floating_limits(dtype))


class iinfo(_Limits):
    """The limits of an integer dtype."""

    def __init__(self, type: Any) -> None:
        dtype = pa.int64 if type is int else type
        if not isinstance(dtype, pa.dtype) or dtype.numpy.kind not in "iu":
            raise TypeError(f"iinfo needs an integer dtype, but got {type!r}. Try finfo.")
        info = np.iinfo(dtype.numpy)
        self.bits = int(info.bits)
        self.min, self.max = int(info.min), int(info.max)
        self.dtype = info.dtype.name
