"""`numpy.pad`, an axis at a time."""

from __future__ import annotations

from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd import Tensor
from pyautograd.numpy._routines.conversion import NotCovered, as_index, as_tensor, wrap_axis
from pyautograd.numpy._routines.creation import linspace
from pyautograd.numpy._routines.functions import implements

MODES = {
    "constant": {"constant_values"},
    "linear_ramp": {"end_values"},
    "reflect": {"reflect_type"},
    "symmetric": {"reflect_type"},
    "edge": set(),
    "empty": set(),
    "wrap": set(),
}


def _widths(pad_width: Any, ndim: int) -> list[list[int]]:
    if isinstance(pad_width, dict):
        by_axis = {wrap_axis(axis, ndim): pair for axis, pair in pad_width.items()}
        pad_width = [np.broadcast_to(by_axis.get(axis, 0), 2) for axis in range(ndim)]
    widths = np.broadcast_to(np.asarray(pad_width), (ndim, 2))
    if (widths < 0).any():
        raise ValueError(f"Cannot pad by the negative width {widths.min()}.")
    return widths.tolist()


def _reflected_oddly(rows: Tensor, before: int, after: int, skipped: int) -> Tensor:
    """Mirror through the end points, which are repeated unless `skipped` is 1."""
    period = len(rows) - skipped
    while before or after:
        available = (len(rows) - skipped) // period * period
        left, right = min(before, available), min(after, available)
        first = 2 * rows[:1] - rows[skipped : skipped + left].flip(0)
        last = 2 * rows[-1:] - rows.flip(0)[skipped : skipped + right]
        rows = pa.cat([first.to(rows.dtype), rows, last.to(rows.dtype)])
        before, after = before - left, after - right
    return rows


def _padded(rows: Tensor, widths: list[int], mode: Any, ends: Tensor, is_odd: bool) -> Tensor:
    """Pad the first dimension with values that depend on it."""
    if mode == "linear_ramp" and len(rows):
        before, after = (
            linspace(end, edge, width, endpoint=False, dtype=rows.dtype)
            for end, edge, width in zip(ends, (rows[0], rows[-1]), widths, strict=True)
        )
        return pa.cat([before, rows, after.flip(0)])
    if is_odd and len(rows) > 1:
        return _reflected_oddly(rows, widths[0], widths[1], int(mode == "reflect"))
    return rows.index_select(0, as_index(np.pad(np.arange(len(rows)), widths, mode)))


@implements("pad")
def pad(array: Tensor, pad_width: Any, mode: Any = "constant", **options: Any) -> Tensor:
    if mode not in MODES or not options.keys() <= MODES[mode]:
        raise NotCovered(f"mode={mode!r}" + "".join(f" and {name}" for name in options))
    ends = as_tensor(options.get("constant_values", options.get("end_values", 0)))
    ends, is_odd = ends.expand(array.ndim, 2), options.get("reflect_type") == "odd"
    for dim, widths in enumerate(_widths(pad_width, array.ndim)):
        if mode in ("constant", "empty"):
            before, after = (
                end.expand(*array.shape[:dim], width, *array.shape[dim + 1 :])
                for end, width in zip(ends[dim].to(array.dtype), widths, strict=True)
            )
            array = pa.cat([before, array, after], dim)
        else:
            array = _padded(array.movedim(dim, 0), widths, mode, ends[dim], is_odd).movedim(0, dim)
    return array.contiguous() if array.ndim else array.clone()
