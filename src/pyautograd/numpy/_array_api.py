"""What the Array API standard asks for beyond NumPy's own names."""

from __future__ import annotations

import inspect
import operator
import sys
from typing import Any

import numpy as np

from pyautograd._C.api.ndarray import ndarray, tensor_of
from pyautograd._extras import require
from pyautograd.numpy._bridge import members, serves
from pyautograd.numpy._creation import MAX_DIMS, array, asarray, check_device
from pyautograd.numpy._dispatch import from_routine
from pyautograd.numpy._layout import flip

VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")
_KINDS = {
    "bool": "b",
    "signed integer": "i",
    "unsigned integer": "u",
    "integral": "iu",
    "real floating": "f",
    "complex floating": "c",
    "numeric": "iufc",
}
_DTYPES = """
    bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64 complex64 complex128
""".split()


@members
class _Standard:
    def __array_namespace__(self: Any, *, api_version: str | None = None) -> Any:
        if api_version is not None and api_version not in VERSIONS:
            raise ValueError(f"Version {api_version!r} of the Array API standard is not supported.")
        return sys.modules["pyautograd.numpy"]

    @property
    def device(self: Any) -> str:
        """The string "cpu", or "meta" for an array over a meta tensor."""
        return str(tensor_of(self).device)

    def to_device(self: Any, device: Any, /, *, stream: Any = None) -> ndarray:
        """The array itself, for the device "cpu"."""
        check_device(device)
        if stream is not None:
            raise ValueError("The stream argument in to_device() is not supported")
        return self

    def __dlpack__(
        self: Any,
        *,
        stream: Any = None,
        max_version: Any = None,
        dl_device: Any = None,
        copy: bool | None = None,
    ) -> Any:
        options = {
            "stream": stream,
            "max_version": max_version,
            "dl_device": dl_device,
            "copy": copy,
        }
        return np.asarray(self).__dlpack__(**{k: v for k, v in options.items() if v is not None})

    def __dlpack_device__(self: Any) -> tuple[int, int]:
        return tensor_of(self).__dlpack_device__()


class __array_namespace_info__:
    """What this namespace supports, in the standard's terms."""

    def capabilities(self) -> dict[str, Any]:
        return {
            "boolean indexing": True,
            "data-dependent shapes": True,
            "max dimensions": MAX_DIMS,
        }

    def default_device(self) -> str:
        return "cpu"

    def devices(self) -> tuple[str, ...]:
        return ("cpu",)

    def default_dtypes(self, *, device: Any = None) -> dict[str, np.dtype[Any]]:
        check_device(device)
        kinds = {"real floating": float, "complex floating": complex, "integral": int}
        return {name: np.dtype(kind) for name, kind in (kinds | {"indexing": np.intp}).items()}

    def dtypes(self, *, device: Any = None, kind: Any = None) -> dict[str, np.dtype[Any]]:
        check_device(device)
        kinds = _KINDS if kind is None else kind if isinstance(kind, tuple) else (kind,)
        if not set(kinds) <= set(_KINDS):
            raise ValueError(f"unsupported kind: {kind!r}")
        letters = "".join(_KINDS[each] for each in kinds)
        return {name: np.dtype(name) for name in _DTYPES if np.dtype(name).kind in letters}


class Special:
    """Where SciPy looks for `scipy.special` on our arrays when SCIPY_ARRAY_API is set."""

    def __getattr__(self, name: str) -> np.ufunc:
        if not name.startswith("_"):
            found = inspect.unwrap(getattr(require("scipy.special", "special"), name))
            if isinstance(found, np.ufunc):
                return found
        raise AttributeError(name)


def _frequencies(real: Any) -> Any:
    def function(n: Any, d: Any = 1.0, device: Any = None, *, dtype: Any = None) -> Any:
        check_device(device)
        steps = np.rint(real(operator.index(n)) * operator.index(n))
        return asarray(array(steps) * (1.0 / (n * d)), dtype)

    function.__name__ = function.__qualname__ = real.__name__
    function.__doc__, function.__module__ = real.__doc__, "pyautograd.numpy.fft"
    return function


for _real in (np.fft.fftfreq, np.fft.rfftfreq):
    serves(_real)(_frequencies(_real))

_sort, _argsort = from_routine(np.sort), from_routine(np.argsort)


@serves(np.sort)
def sort(
    a: Any,
    axis: Any = -1,
    kind: Any = None,
    order: Any = None,
    *,
    stable: Any = True,
    descending: bool = False,
) -> Any:
    """A sorted copy. The sort is always stable."""
    result = _sort(a, axis, kind, order)
    return flip(result, axis) if descending else result


@serves(np.argsort)
def argsort(
    a: Any,
    axis: Any = -1,
    kind: Any = None,
    order: Any = None,
    *,
    stable: Any = True,
    descending: bool = False,
) -> Any:
    """The indices that would sort `a`. The sort is always stable."""
    if not descending:
        return _argsort(a, axis, kind or "stable", order)
    backward = flip(argsort(flip(a, axis), axis, kind, order), axis)
    return backward.shape[axis or 0] - 1 - backward
