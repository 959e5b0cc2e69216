"""TorchScript, Dynamo and mixed precision, whose decorators leave a function as it is here.

They only ask for another way to run the same code, so running it as written is right.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, Final, NamedTuple, TypeVar

from pyautograd import nn
from pyautograd.compat._environment import always, autocast, is_compiling

_T = TypeVar("_T")


def unchanged(obj: _T, *options: Any, **named: Any) -> _T:
    """Return the argument: pyautograd runs it as it is written."""
    return obj


def unchanged_with_options(fn: Any = None, *options: Any, **named: Any) -> Any:
    """`unchanged`, as a decorator that may first be called with its options."""
    return fn if callable(fn) or isinstance(fn, property) else unchanged


def annotate(the_type: Any, the_value: _T) -> _T:
    """Return the value."""
    return the_value


class _Future(NamedTuple):
    value: Any

    def wait(self) -> Any:
        return self.value


def fork(func: Callable[..., Any], *args: Any, **kwargs: Any) -> _Future:
    """Call `func` at once, as PyTorch does outside TorchScript."""
    return _Future(func(*args, **kwargs))


class ScriptModule(nn.Module):
    """A base class whose methods run as they are written."""


_MARKERS = dict.fromkeys(["allow_in_graph", "assume_constant_result"], unchanged)
_DYNAMO = {**_MARKERS, "disable": unchanged_with_options}
_HINTS = ["graph_break", "mark_dynamic", "mark_static", "reset"]
_AMP = dict.fromkeys(["custom_bwd", "custom_fwd"], unchanged_with_options)

NAMES: dict[str, dict[str, Any]] = {
    "jit": {
        **dict.fromkeys(
            "export interface script script_if_tracing script_method unused".split(), unchanged
        ),
        "_script_if_tracing": unchanged,
        "ignore": unchanged_with_options,
        "annotate": annotate,
        "fork": fork,
        "wait": _Future.wait,
        "Final": Final,
        "ScriptModule": ScriptModule,
    },
    "_jit_internal": {"_copy_to_script_wrapper": unchanged, "Final": Final},
    "compiler": _DYNAMO,
    "_dynamo": {**_DYNAMO, "is_compiling": is_compiling, **dict.fromkeys(_HINTS, always(None))},
    "distributed.elastic.multiprocessing.errors": {"record": unchanged_with_options},
    "fx": {"wrap": unchanged},
    "amp": _AMP,
    "cuda.amp": {**_AMP, "autocast": partial(autocast, "cuda")},
}
