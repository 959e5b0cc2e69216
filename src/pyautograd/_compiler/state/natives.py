"""What is known of objects and functions that are written in C."""

from __future__ import annotations

import array
import contextvars
import datetime
import functools
import gc
import io
import pickle
import random
import sys
import threading
import types
import weakref
from collections import OrderedDict, deque
from collections.abc import Callable
from operator import attrgetter, methodcaller
from typing import Any

import numpy as np

DRAWS = "it draws random numbers from NumPy or `random`; use pyautograd's, or pass the draws in"
CLOCK = "it reads the clock"
FILE = "it uses a file"

_FILE_CALLS = frozenset("open read stat lstat listdir scandir access system fromfile input".split())
_Getter = Callable[[Any], Any]


def _getters(*names: str) -> dict[str, _Getter]:
    return {f".{name}": attrgetter(name) for name in names}


def _cached_results(wrapper: Any) -> tuple[Any, ...]:
    return tuple(each for each in gc.get_referents(wrapper) if not isinstance(each, (dict, type)))


def _cache_table(wrapper: Any) -> Any:
    own = vars(wrapper)
    return next(
        each for each in gc.get_referents(wrapper) if type(each) is dict and each is not own
    )


# How to take out the state of an object whose attributes do not show it, by its native class.
PARTS: dict[type, dict[str, _Getter]] = {
    types.MethodType: _getters("__func__", "__self__"),
    types.MethodWrapperType: _getters("__name__", "__self__"),
    types.MappingProxyType: {"": dict},
    types.SimpleNamespace: {},
    functools.partial: _getters("func", "args", "keywords"),
    type(functools.cache(abs)): {
        **_getters("__wrapped__"),
        ".cache": _cache_table,
        ".results": _cached_results,
    },
    property: _getters("fget", "fset"),
    slice: _getters("start", "stop", "step"),
    weakref.ref: {"()": weakref.ref.__call__},
    contextvars.ContextVar: {".get()": methodcaller("get", None)},
    threading.local: {"": vars},
    OrderedDict: {".keys()": tuple},
    **dict.fromkeys([staticmethod, classmethod], _getters("__func__")),
    **dict.fromkeys([bytearray, memoryview, array.array, np.void], {"": bytes}),
    **dict.fromkeys([set, frozenset, deque], {"": tuple}),
    **dict.fromkeys(map(type, [{}.keys(), {}.values(), {}.items()]), {"": tuple}),
    **dict.fromkeys(weakref.ProxyTypes, {"": attrgetter("__repr__.__self__")}),
}


def _table_parts(table: Any) -> tuple[Any, ...]:
    """Through the block manager, since making a Series of each column takes microseconds."""
    manager = table._mgr
    columns = [part for block in manager.blocks for part in (block.values, block.mgr_locs)]
    return *manager.axes, *columns, vars(table).get("_name"), table.attrs or None


def pandas_parts(subject: Any) -> dict[str, _Getter] | None:
    """The same for the objects of pandas, of which all but tables and columns are immutable."""
    pandas = sys.modules.get("pandas")
    if pandas is None:
        return None
    if isinstance(subject, (pandas.DataFrame, pandas.Series)):
        return {".columns": _table_parts}
    if isinstance(subject, pandas.api.extensions.ExtensionArray):
        return _getters("_ndarray", "_data", "_mask", "_pa_array", "_sparse_values", "dtype")
    return {} if isinstance(subject, (pandas.Index, pandas.api.extensions.ExtensionDtype)) else None


def generator_state(subject: Any) -> Callable[[], Any] | None:
    """For a source of random numbers, a function whose result changes with each draw."""
    if isinstance(subject, random.Random):
        return tuple if isinstance(subject, random.SystemRandom) else subject.getstate
    if "numpy.random" not in sys.modules:
        return None
    if isinstance(subject, np.random.RandomState):
        return lambda: pickle.dumps(subject.get_state(legacy=False))
    if isinstance(subject, np.random.SeedSequence):
        return lambda: subject.n_children_spawned
    bits = subject.bit_generator if isinstance(subject, np.random.Generator) else subject
    if isinstance(bits, np.random.BitGenerator):
        return lambda: pickle.dumps((bits.state, getattr(bits.seed_seq, "n_children_spawned", 0)))
    return None


def is_output_stream(subject: Any) -> bool:
    if subject is sys.stdout or subject is sys.stderr:
        return True
    return isinstance(subject, io.IOBase) and (subject.closed or not subject.readable())


def hidden_input(builtin: Any) -> str | None:
    """Why no guard can tell what a call of this builtin would return, if that is so."""
    name, owner = builtin.__name__, builtin.__self__
    if isinstance(owner, types.ModuleType):
        if name in ("urandom", "getrandom"):
            return DRAWS
        if owner.__name__ == "time":
            return None if name == "sleep" else CLOCK
        is_system = owner.__name__ in ("posix", "nt", "io", "_io", "builtins") or name == "fromfile"
        return FILE if is_system and name in _FILE_CALLS else None
    if isinstance(owner, random.Random):
        return DRAWS if name in ("random", "getrandbits") else None
    if isinstance(owner, type) and issubclass(owner, datetime.date):
        return CLOCK if name in ("now", "utcnow", "today") else None
    return None
