"""SciPy's own names, for what is not differentiated. SciPy loads when one is first used."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from inspect import isfunction, ismethod, isroutine
from types import ModuleType
from typing import Any

import numpy as np

from pyautograd import Tensor
from pyautograd._C.api.ndarray import has_derivative, is_scalar, ndarray, tensor_of
from pyautograd._C.graph.observer import Observer
from pyautograd._extras import require
from pyautograd._pytree import flatten, unflatten

_PREFIX = "pyautograd."
_OLDEST = "1.15.0"  # some rules are wrong for earlier ones, whose orthonormal `dst` differs
# What turns a value into a step function of it, and leaves no history.
STEPS = frozenset({"lt", "le", "gt", "ge", "signbit", "searchsorted", "int"})


class StandIn:
    """An object of ours that stands for one of SciPy's, which SciPy's functions get instead."""

    def _original(self) -> Any:
        raise NotImplementedError

    def _given_to(self, user: str) -> Any:
        """`_original()`, for a function that an error can name."""
        return self._original()


@functools.cache
def original(path: str) -> Any:
    """What SciPy has at a path such as "scipy.linalg.expm"."""
    module, _, name = path.rpartition(".")
    version = require("scipy", _PREFIX + path).__version__
    if np.lib.NumpyVersion(version) < _OLDEST:
        raise ImportError(
            f"{_PREFIX}{path} needs SciPy {_OLDEST} or later, and found {version}. "
            f"Run `pip install 'scipy>={_OLDEST}'`."
        )
    return getattr(require(module, _PREFIX + path), name)


class _Thresholds(Observer):
    """Collects what is compared while it has a derivative. In an integrand that moves a jump."""

    intercepts, hears_nodes = True, False

    def __init__(self) -> None:
        self.found: list[Tensor] = []

    def intercept(self, use: Any, tensors: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        if getattr(use, "name", use) in STEPS:
            self.found += filter(has_derivative, tensors)
        return tensors


class _Callback:
    """A function for SciPy to call. SciPy would drop the derivative of what it closes over."""

    def __init__(self, function: Callable[..., Any], user: str) -> None:
        functools.update_wrapper(self, function)
        self._function, self._user = function, user

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not (self._user.startswith("scipy.integrate.") or self._user.endswith(".expect")):
            return plain(self._function(*args, **kwargs), self._user)
        thresholds = _Thresholds()
        thresholds.attach()
        try:
            result = self._function(*args, **kwargs)
        finally:
            thresholds.detach()
        plain(thresholds.found, self._user)  # those of a `grad` within the function have ended
        return plain(result, self._user)


def _plain_leaf(value: Any, user: str) -> Any:
    if isinstance(value, StandIn):
        return value._given_to(user)
    if isfunction(value) or ismethod(value) or isinstance(value, functools.partial):
        return _Callback(value, user)
    if not isinstance(value, (Tensor, ndarray)):
        return value
    if has_derivative(value):
        raise TypeError(
            f"{user} has no derivative here, and met a value that is being differentiated. Wrap "
            "the call in a pyautograd.Function that gives its derivative or, to treat the value "
            "as a constant, pass it through pyautograd.derivatives.stop_gradient."
        )
    # A copy, since SciPy may overwrite or keep it.
    values = np.array(value if isinstance(value, Tensor) else tensor_of(value))
    return values[()] if is_scalar(value) else values


def plain(tree: Any, user: str) -> Any:
    """`tree` with real ndarrays for arrays and tensors. It raises rather than drop a derivative."""
    leaves, structure = flatten(tree)
    values = [_plain_leaf(leaf, user) for leaf in leaves]
    unchanged = all(new is old for new, old in zip(values, leaves, strict=True))
    return tree if unchanged else unflatten(structure, values)


def call_plain(function: Callable[..., Any], user: str, args: Any, kwargs: Any) -> Any:
    """Call one of SciPy's functions on plain values. `user` names it in the error."""
    args = [plain(value, user) for value in args]
    return function(*args, **{key: plain(value, user) for key, value in kwargs.items()})


def for_plain_values(function: Callable[..., Any], path: str) -> Callable[..., Any]:
    """One of SciPy's functions, taking arrays and tensors that are not being differentiated."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        return call_plain(function, path, args, kwargs)

    call.__module__, _, call.__qualname__ = (_PREFIX + path).rpartition(".")
    return call


def mirror(name: str) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """The `__getattr__` and `__dir__` that give a module the rest of its namesake in SciPy.

    Call it last. The module's `__all__`, which names what it differentiates, becomes `_covered`.
    """
    namespace, path = vars(sys.modules[name]), name.removeprefix(_PREFIX)
    covered = namespace["_covered"] = namespace.pop("__all__", [])
    namespace.setdefault("__path__", [])  # so that SciPy's submodules can be imported from it

    def get(attribute: str) -> Any:
        if attribute == "__all__":
            return sorted({*covered, *getattr(require(path, name), "__all__", ())})
        if attribute.startswith("_") and attribute != "__version__":
            raise AttributeError(f"module {name!r} has no attribute {attribute!r}")
        value = getattr(require(path, name), attribute)
        if isinstance(value, ModuleType) and value.__name__ == f"{path}.{attribute}":
            value = import_module(f"{name}.{attribute}")
        elif isroutine(value):
            # Ufuncs, classes and other objects refuse a derivative when they convert their input.
            value = for_plain_values(value, f"{path}.{attribute}")
        namespace[attribute] = value
        return value

    return get, lambda: sorted({*namespace, *get("__all__")})


class _MirroredModules:
    """The finder and loader of the modules of SciPy of which nothing is differentiated."""

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if not fullname.startswith(f"{__package__}.") or "._" in fullname:
            return None
        theirs = fullname.removeprefix(_PREFIX)
        parent = require(theirs.rpartition(".")[0], fullname)
        if not (hasattr(parent, "__path__") and find_spec(theirs)):
            return None
        return ModuleSpec(fullname, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        get, names = mirror(module.__name__)
        vars(module).update(__getattr__=get, __dir__=names)


sys.meta_path.append(_MirroredModules())
