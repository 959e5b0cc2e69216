"""Modules of NumPy that are written in plain NumPy, loaded a second time over our namespace.

Their code runs as it is installed, with each import from NumPy answered by our counterpart. So
`numpy.polynomial`, `poly1d` and `r_` keep NumPy's meaning exactly, and differentiate as any other
program does.
"""

from __future__ import annotations

import builtins
import functools
import inspect
from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from pyautograd._C.api.ndarray import is_scalar, ndarray
from pyautograd.numpy._bridge import serves
from pyautograd.numpy._dispatch import counterpart, needs_tensors
from pyautograd.numpy._plain import call_on_values
from pyautograd.numpy._routines.functions import body_of, find
from pyautograd.numpy._routines.padding import MODES as PAD_MODES

# The functions that differentiate by their own code.
PATHS = """
    apply_over_axes histogram histogram2d histogram_bin_edges histogramdd intersect1d piecewise
    poly polydiv polyint polymul real_if_close roots row_stack setdiff1d setxor1d sort_complex
    union1d unique_all unique_counts unique_inverse unique_values emath.sqrt emath.log emath.log2
    emath.log10 emath.logn emath.power emath.arccos emath.arcsin emath.arctanh
""".split()
# These take or give a `poly1d`, of which there is one class in each loading.
_ON_POLY1D = "polyadd polyder polydiv polyint polymul polysub polyval".split()


_IS_NUMPY_1 = np.lib.NumpyVersion(np.__version__) < "2.0.0"


def _array_of_numpy_1(*args: Any, copy: bool = True, **kwargs: Any) -> Any:
    """Before NumPy 2, `copy=False` allows a copy where one is needed."""
    return counterpart(np.array)(*args, copy=copy or None, **kwargs)


class _Undispatched(functools.partial[Any]):
    """Like NumPy's dispatchers, it is no Python function, which NumPy 1.26 asserts."""

    __name__: str

    def __reduce__(self) -> Any:
        return self.__name__


def _undispatched(*args: Any, **kwargs: Any) -> Callable[[Any], Any]:
    return lambda function: functools.update_wrapper(_Undispatched(function), function)


def _undecorated(*args: Any, **kwargs: Any) -> Callable[[Any], Any]:
    return lambda function: function


def _isinstance(value: Any, classes: Any) -> bool:
    """As it would be in NumPy: a scalar is no array, and a real ndarray is one."""
    if is_scalar(value):
        return isinstance(value.dtype.type(), classes)
    return isinstance(value, classes) or type(value) is np.ndarray and issubclass(ndarray, classes)


class _Translation:
    """A module of NumPy as rehosted code sees it."""

    def __init__(self, real: ModuleType) -> None:
        self.__real = real

    def __getattr__(self, name: str) -> Any:
        value = getattr(self.__real, name)
        if name == "array_function_dispatch":
            value = _undispatched
        elif name == "set_module":
            value = _undecorated
        elif value is np.array and _IS_NUMPY_1:
            value = _array_of_numpy_1
        elif isinstance(value, ModuleType):
            value = _Translation(value)
        elif any(vars(module).get(name) is value for module in (np, np.linalg, np.fft)):
            value = counterpart(value)
        setattr(self, name, value)
        return value


def rehost(real: ModuleType, namespace: dict[str, Any]) -> None:
    """Run `real` in `namespace`. Relative imports start from its package, if any."""

    def translated(
        name: str, scope: Any = None, _: Any = None, names: Any = (), level: int = 0
    ) -> Any:
        if level and namespace["__package__"]:
            return __import__(name, namespace, None, names, level)
        module = __import__(name, vars(real), None, names, level)
        return _Translation(module) if module.__name__.partition(".")[0] == "numpy" else module

    namespace["__builtins__"] = vars(builtins) | {
        "__import__": translated,
        "isinstance": _isinstance,
    }
    exec(real.__spec__.loader.get_code(real.__name__), namespace)  # type: ignore[union-attr]


@functools.cache
def _rehosted(module: str) -> dict[str, Any]:
    namespace: dict[str, Any] = {"__name__": "pyautograd.numpy", "__package__": None}
    rehost(import_module(module), namespace)
    if "unique" in namespace:  # it hashes the values, which the routine need not
        namespace["unique"] = counterpart(np.unique)
    if "poly1d" in namespace:
        cls = namespace["poly1d"]
        cls._as_array = lambda p: p.coeffs
        cls.__array__ = lambda p, dtype=None, copy=None: np.array(p.coeffs, dtype)
    return namespace


def rehosted(neighbour: Any, name: str) -> Any:
    """`name` from our loading of the module that defines the function `neighbour`."""
    return _rehosted(inspect.unwrap(body_of(neighbour)).__globals__["__name__"])[name]


def _by_own_code(real: Any) -> Callable[..., Any]:
    @functools.wraps(real, updated=())
    def function(*args: Any, **kwargs: Any) -> Any:
        # `piecewise` calls functions that may close over a derivative.
        if real is np.piecewise or needs_tensors(args, kwargs) or _holds_poly1d(args):
            return rehosted(real, real.__name__)(*args, **kwargs)
        return call_on_values(body_of(real), args, kwargs)

    function.__module__ = "pyautograd.numpy"
    return function


def _holds_poly1d(args: tuple[Any, ...]) -> bool:
    return any(hasattr(type(each), "_as_array") and hasattr(each, "coeffs") for each in args)


def _also_on_poly1d(real: Any) -> Callable[..., Any]:
    usual = counterpart(real)

    @functools.wraps(usual, updated=())
    def function(*args: Any, **kwargs: Any) -> Any:
        return (rehosted(real, real.__name__) if _holds_poly1d(args) else usual)(*args, **kwargs)

    return function


def _pad(array: Any, pad_width: Any, mode: Any = "constant", **options: Any) -> Any:
    by_routine = isinstance(mode, str) and mode in PAD_MODES
    return (_usual_pad if by_routine else rehosted(np.pad, "pad"))(
        array, pad_width, mode, **options
    )


_usual_pad = counterpart(np.pad)
serves(np.pad)(functools.wraps(_usual_pad, updated=())(_pad))


for _real in filter(None, map(find, PATHS)):
    serves(_real)(_by_own_code(_real))
for _real in map(find, _ON_POLY1D):
    serves(_real)(_also_on_poly1d(_real))
