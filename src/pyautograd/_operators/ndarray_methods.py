"""The methods of ndarrays that NumPy code often calls, and that PyTorch gives no meaning."""

from __future__ import annotations

from typing import Any

from pyautograd._C.dispatch.export import export
from pyautograd._C.graph.tensor import Tensor


@export(function=False, method=True)
def astype(input: Tensor, dtype: Any, *, copy: bool = True) -> Tensor:
    """Like `to`, but it takes NumPy's names for dtypes too, and copies by default."""
    from pyautograd._numpy.conversion import NotCovered, as_dtype

    try:
        return input.to(as_dtype(dtype), copy=copy)
    except NotCovered as error:
        raise TypeError(f"astype: a tensor cannot have {error}.") from None


@export(function=False, method=True)
def copy(input: Tensor) -> Tensor:
    """NumPy's name for `clone`."""
    return input.clone()
