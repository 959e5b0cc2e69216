"""The functions and methods whose commonest calls skip Python. See `Shortcut` for the forms."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, update_wrapper
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._C.api.ndarray import Shortcut, ndarray
from pyautograd._C.dispatch.export import Operator
from pyautograd.numpy import _constructors, _methods  # noqa: F401  (the general forms)
from pyautograd.numpy._dispatch import FUNCTIONS, counterpart


def _unchecked(operator: Any) -> Any:
    """An operator without its conversion of arguments, which a shortcut has done."""
    return vars(operator)["__wrapped__"] if isinstance(operator, Operator) else operator


def _scanning(operator: Any) -> Callable[..., Tensor]:
    scan = _unchecked(operator)

    def routine(a: Tensor, axis: int | None = None) -> Tensor:
        return scan(a.reshape(-1) if axis is None and a.ndim > 1 else a, axis or 0)

    return routine


def _shortcut(general: Any, operator: Callable[..., Any], form: str, gives_scalars: bool) -> Any:
    """Letters of `form` after a "|" are optional."""
    required = len(form.partition("|")[0])
    shortcut = Shortcut(
        general, _unchecked(operator), form.replace("|", ""), required, gives_scalars
    )
    return update_wrapper(shortcut, general, updated=())


def _speed_up(
    real: Any, operator: Callable[..., Any], form: str, gives_scalars: bool = True
) -> Any:
    FUNCTIONS[real] = ours = _shortcut(counterpart(real), operator, form, gives_scalars)
    ours.__module__ = f"pyautograd.{real.__module__}"
    return ours


array = _speed_up(np.array, pa.stack, "e")
asarray = _speed_up(np.asarray, pa.stack, "e")
zeros = _speed_up(np.zeros, partial(_unchecked(pa.zeros), dtype=pa.float64), "s", False)
sum = _speed_up(np.sum, pa.sum, "a|x")
_speed_up(np.ones, partial(_unchecked(pa.ones), dtype=pa.float64), "s", False)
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
    "cumsum": _speed_up(np.cumsum, _scanning(pa.cumsum), "a|x"),
    "cumprod": _speed_up(np.cumprod, _scanning(pa.cumprod), "a|x"),
    "max": _speed_up(np.max, pa.amax, "a|x"),
    "min": _speed_up(np.min, pa.amin, "a|x"),
    "reshape": _shortcut(vars(ndarray)["reshape"], Tensor.reshape, "as|ssss", False),
}.items():
    setattr(ndarray, _name, _method)
