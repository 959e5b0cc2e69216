"""Functions that call the user's, which must be given arrays."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import update_wrapper
from typing import Any

import numpy as np

from pyautograd._C.api.ndarray import ndarray
from pyautograd.numpy._bridge import serves
from pyautograd.numpy._creation import array, asarray
from pyautograd.numpy._dispatch import counterpart, needs_tensors
from pyautograd.numpy._routines.conversion import wrap_axis


@serves(np.apply_along_axis)
def apply_along_axis(func1d: Any, axis: int, arr: Any, *args: Any, **kwargs: Any) -> Any:
    """Call `func1d` on each line of `arr` along `axis`."""
    moveaxis = counterpart(np.moveaxis)
    arr = asarray(arr)
    axis = wrap_axis(axis, arr.ndim)
    lines = moveaxis(arr, axis, -1)
    outer = lines.shape[:-1]
    if 0 in outer:
        raise ValueError("Cannot apply_along_axis when any iteration dimensions are 0")
    parts = [array(func1d(lines[index], *args, **kwargs)) for index in np.ndindex(outer)]
    results = array(parts, parts[0].dtype).reshape(outer + parts[0].shape)
    added = parts[0].ndim
    return moveaxis(results, tuple(range(-added, 0)), tuple(range(axis, axis + added)))


def _core_dimensions(side: str) -> list[list[str]]:
    return [re.findall(r"\w+", names) for names in re.findall(r"\(([^)]*)\)", side)]


@serves(np.vectorize)
class vectorize:
    """A function of scalars as a function of arrays. It is called once for each element."""

    def __init__(
        self,
        pyfunc: Callable[..., Any] | None = None,
        otypes: Any = None,
        doc: str | None = None,
        excluded: Any = None,
        cache: bool = False,
        signature: str | None = None,
    ) -> None:
        checked: Any = np.vectorize(print, otypes, doc, excluded, cache, signature)
        if pyfunc is not None:
            update_wrapper(self, pyfunc, updated=())
        self.pyfunc, self.otypes, self.excluded = pyfunc, checked.otypes, checked.excluded
        self.cache, self.signature = cache, signature
        self.__doc__ = self.__doc__ if doc is None else doc

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self.pyfunc is None:  # as a decorator with options
            (function,) = args
            return vectorize(function, self.otypes, None, self.excluded, self.cache, self.signature)
        given: dict[Any, Any] = {**dict(enumerate(args)), **kwargs}
        mapped = {key: asarray(value) for key, value in given.items() if key not in self.excluded}
        if not mapped:
            return self.pyfunc(*args, **kwargs)
        outer, mapped = self._broadcast(mapped)
        results = []
        for index in np.ndindex(outer):
            call = given | {key: self._element(value, index) for key, value in mapped.items()}
            positional = [call.pop(position) for position in range(len(args))]
            results.append(self.pyfunc(*positional, **call))
        if not results and self.otypes is None:
            raise ValueError("cannot call `vectorize` on size 0 inputs unless `otypes` is set")
        if isinstance(results[0], tuple) if results else len(self.otypes) > 1:
            columns = list(zip(*results, strict=True)) or [()] * len(self.otypes)
            return tuple(self._gather(column, n, outer) for n, column in enumerate(columns))
        return self._gather(results, 0, outer)

    def _broadcast(self, mapped: dict[Any, Any]) -> tuple[tuple[int, ...], dict[Any, Any]]:
        """The shape to loop over, and the arguments broadcast to it."""
        cores: list[list[str]] = [[]] * len(mapped)
        if self.signature is not None:
            cores = _core_dimensions(self.signature.partition("->")[0])
        if len(cores) != len(mapped):
            raise TypeError(f"The signature has {len(cores)} arguments, not {len(mapped)}.")
        sizes: dict[str, int] = {}
        splits = {}
        for (key, value), names in zip(mapped.items(), cores, strict=True):
            splits[key] = split = value.ndim - len(names)
            if split < 0 or any(
                sizes.setdefault(name, size) != size
                for name, size in zip(names, value.shape[split:], strict=True)
            ):
                raise ValueError(f"The shape {value.shape} does not fit {self.signature}.")
        outer = np.broadcast_shapes(*(value.shape[: splits[key]] for key, value in mapped.items()))
        expand = counterpart(np.broadcast_to)
        return outer, {key: expand(x, outer + x.shape[splits[key] :]) for key, x in mapped.items()}

    def _element(self, value: Any, index: tuple[int, ...]) -> Any:
        """As in NumPy it is a Python number, unless that would drop a derivative."""
        item = value[index]
        keeps = self.signature is not None or type(item) is not ndarray or needs_tensors(item, {})
        return item if keeps else item.item()

    def _gather(self, results: Any, position: int, outer: tuple[int, ...]) -> Any:
        dtype = asarray(results[0]).dtype if self.otypes is None else self.otypes[position]
        whole = array(list(results), None if np.dtype(dtype).kind in "SU" else dtype)
        return whole.reshape(outer + whole.shape[1:])
