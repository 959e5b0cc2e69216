"""The methods of ndarrays that NumPy code often calls, and that PyTorch gives no meaning."""

from __future__ import annotations

from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd._C.api.protocols import NotCovered
from pyautograd._C.dispatch.export import export
from pyautograd._C.graph.tensor import Tensor
from pyautograd._C.memory.dtypes import BY_NAME

_DTYPES = {dtype.numpy: dtype for dtype in BY_NAME.values()}
_DTYPES.update({np.dtype(name): pa.int64 for name in ("uint16", "uint32", "uint64")})


def as_dtype(dtype: Any) -> pa.dtype:
    """Our dtype for anything that names one. Wide unsigned integers become int64."""
    if isinstance(dtype, pa.dtype):
        return dtype
    dtype = np.dtype(dtype)
    found = _DTYPES.get(dtype if dtype.isnative else dtype.newbyteorder("="))
    if found is None:
        raise NotCovered(f"dtype {dtype}")
    return found


@export(function=False, method=True)
def astype(input: Tensor, dtype: Any, *, copy: bool = True) -> Tensor:
    """Like `to`, but it takes NumPy's names for dtypes too, and copies by default."""
    try:
        return input.to(as_dtype(dtype), copy=copy)
    except NotCovered as error:
        raise TypeError(f"astype: a tensor cannot have {error}.") from None


@export(function=False, method=True)
def copy(input: Tensor) -> Tensor:
    """NumPy's name for `clone`."""
    return input.clone()
