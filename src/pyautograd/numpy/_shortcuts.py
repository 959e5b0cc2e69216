"""The functions and methods whose commonest calls skip Python. See `Shortcut` for the forms."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, update_wrapper
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._C.api.ndarray import Shortcut, ndarray
from pyautograd.numpy import _constructors, _methods  # noqa: F401  (the general forms)
from pyautograd.numpy._dispatch import FUNCTIONS, counterpart


def _shortcut(general: Any, operator: Callable[..., Any], form: str, gives_scalars: bool) -> Any:
    """Letters of `form` after a "|" are optional."""
    required = len(form.partition("|")[0])
    shortcut = Shortcut(general, operator, form.replace("|", ""), required, gives_scalars)
    return update_wrapper(shortcut, general, updated=())


def _speed_up(
    real: Any, operator: Callable[..., Any], form: str, gives_scalars: bool = True
) -> Any:
    FUNCTIONS[real] = ours = _shortcut(counterpart(real), operator, form, gives_scalars)
    ours.__module__ = f"pyautograd.{real.__module__}"
    return ours


array = _speed_up(np.array, pa.stack, "e")
asarray = _speed_up(np.asarray, pa.stack, "e")
zeros = _speed_up(np.zeros, partial(pa.zeros, dtype=pa.float64), "s", False)
sum = _speed_up(np.sum, pa.sum, "a|x")
_speed_up(np.ones, partial(pa.ones, dtype=pa.float64), "s", False)
_speed_up(np.mean, pa.mean, "a|x")
_speed_up(np.zeros_like, pa.zeros_like, "a")
_speed_up(np.stack, pa.stack, "l|x")
_speed_up(np.concatenate, pa.cat, "l|x")
_speed_up(np.reshape, Tensor.reshape, "as", False)
_speed_up(np.where, pa.where, "bnn", False)
_speed_up(np.outer, pa.outer, "mm")
_speed_up(np.linalg.solve, pa.linalg.solve, "mm")
_speed_up(np.linalg.inv, pa.linalg.inv, "a")
_speed_up(np.linalg.det, pa.linalg.det, "a")
_speed_up(np.linalg.slogdet, pa.linalg.slogdet, "a")
_speed_up(np.linalg.norm, pa.linalg.norm, "a")

for _name, _method in {
    "dot": _speed_up(np.dot, pa.matmul, "mm"),
    "max": _speed_up(np.max, pa.amax, "a|x"),
    "min": _speed_up(np.min, pa.amin, "a|x"),
    "reshape": _shortcut(vars(ndarray)["reshape"], Tensor.reshape, "as|ssss", False),
}.items():
    setattr(ndarray, _name, _method)
