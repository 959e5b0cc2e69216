"""NumPy's and SciPy's functions as HIPS autograd has them: the real ones, unless given a box."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from pyautograd.compat._hips import signal
from pyautograd.compat._hips.boxes import getval, holds_array
from pyautograd.compat._hips.primitives import Primitive
from pyautograd.derivatives._calls import RUNNING

# Functions whose slope is zero wherever it exists. Their results are plain, and never boxes.
_STEPWISE = {
    f"numpy.{name}"
    for name in (
        "all allclose any argmax argmin argpartition argsort argwhere around array_equal ceil "
        "count_nonzero fix flatnonzero floor floor_divide isclose isfinite isinf isnan isscalar "
        "nonzero rint round searchsorted sign trunc"
    ).split()
} | {"scipy.special.gammasgn"}


def resolve(path: str) -> Any:
    """The module or attribute with this dotted name, or None."""
    parent, _, name = path.rpartition(".")
    owner = resolve(parent) if parent else None
    if hasattr(owner, name):
        return getattr(owner, name)
    if parent and not isinstance(owner, ModuleType):
        return None
    try:
        return import_module(path)
    except ModuleNotFoundError as error:
        if error.name != path or not parent:
            raise
        return None


def is_namespace(real: Any) -> bool:
    """Whether HIPS autograd has a module for this. It has one for each distribution."""
    is_distribution = not isinstance(real, type) and hasattr(real, "rvs")
    return isinstance(real, ModuleType) or is_distribution


class Mirrored(Primitive):
    """The function at `path`, such as "numpy.sum". Rules given to it replace our derivative."""

    def __init__(self, path: str, real: Callable[..., Any]) -> None:
        super().__init__(real)
        self._path = path
        self.__module__, _, self.__qualname__ = f"autograd.{path}".rpartition(".")

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if isinstance(self.fun, np.ufunc) else super().__get__(instance, owner)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return mirror(f"{self._path}.{name}", getattr(self.fun, name))  # such as a ufunc's `outer`

    @cached_property
    def _ours(self) -> Callable[..., Any]:
        # The real function either dispatches to our arrays or refuses them.
        return resolve(f"pyautograd.{self._path}") or self.fun

    def on_arrays(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self.make_vjp is not None or self.jvp is not None:
            return super().on_arrays(args, kwargs)
        if self._path in _STEPWISE:
            return self.fun(*getval(args), **getval(kwargs))
        token = RUNNING.set(None)  # in our own routines, `+=` writes
        try:
            return self._ours(*args, **kwargs)
        finally:
            RUNNING.reset(token)


class _Indexer:
    """`r_` or `c_`."""

    def __init__(self, path: str, real: Any) -> None:
        self._path, self._real = path, real

    def __getitem__(self, key: Any) -> Any:
        return (resolve(f"pyautograd.{self._path}") if holds_array((key,)) else self._real)[key]


class _Convolve(Mirrored):
    """`scipy.signal.convolve`, which in HIPS autograd has other arguments than in SciPy."""

    @cached_property
    def _ours(self) -> Callable[..., Any]:
        return signal.convolve


def mirror(path: str, real: Any) -> Any:
    """What `autograd.<path>` is, for anything but a namespace."""
    if real is np.r_ or real is np.c_:
        return _Indexer(path, real)
    if path == "scipy.signal.convolve":
        return _Convolve(path, signal.convolve_plain)
    return Mirrored(path, real) if callable(real) and not isinstance(real, type) else real


def make_diagonal(D: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    """Matrices with the last axis of `D` on their diagonals. It takes only the last two axes."""
    if (offset, axis1, axis2) != (0, -1, -2):
        raise NotImplementedError("make_diagonal needs offset=0, axis1=-1 and axis2=-2.")
    return np.where(np.eye(np.shape(D)[-1], dtype=bool), np.expand_dims(D, -1), 0)
