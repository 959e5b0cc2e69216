"""Derivatives of samples by finite differences, for `gradient` here and in the NumPy dialect."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import pyautograd as pa
from pyautograd._C.dispatch.export import export
from pyautograd._C.graph.tensor import Tensor
from pyautograd._ops._arguments import Dims, as_inexact, require_real, wrap_dims


def _weighted(values: Sequence[Tensor], weights: Sequence[Tensor]) -> Tensor:
    return values[0] * weights[0] + values[1] * weights[1] + values[2] * weights[2]


def _slope_at_end(f: Tensor, near: Tensor, far: Tensor) -> Tensor:
    """The slope at the first of three points, which are `near` and then `far` apart."""
    width = near + far
    weights = (-(near + width) / (near * width), width / (near * far), -near / (far * width))
    return _weighted(f.split(1, -1), weights)


def _inner_slopes(f: Tensor, steps: Tensor) -> Tensor:
    left, right, centre = steps[:-1], steps[1:], f[..., 1:-1]
    width = left + right
    # At even spacing the centre has no weight, even if it is not finite.
    centre = centre.masked_fill((steps == steps[0]).all() & ~centre.isfinite(), 0)
    weights = (-right / (left * width), (right - left) / (left * right), left / (right * width))
    return _weighted((f[..., :-2], centre, f[..., 2:]), weights)


def slopes(
    name: str, f: Tensor, dim: int, step: Tensor, edge_order: int, error: type[Exception]
) -> Tensor:
    """Derivatives along `dim`, from the parabola through each three points."""
    f = f.movedim(dim, -1)
    if f.shape[-1] <= edge_order:
        raise error(f"{name} needs at least {edge_order + 1} points along each axis.")
    if step.ndim:
        if step.shape != f.shape[-1:]:
            raise error(f"{name} needs one spacing, or {f.shape[-1]} coordinates.")
        # Coordinates may be too close together for the dtype of `f`, so they are subtracted first.
        steps = pa.diff(step).to(f.real.dtype)
        inner, head, tail = _inner_slopes(f, steps), steps[:2].unbind(), steps[-2:].unbind()
    else:
        step = step.to(f.real.dtype)
        inner, head, tail = (f[..., 2:] - f[..., :-2]) / (2 * step), (step, step), (step, step)
    if edge_order == 1:
        first, last = (f[..., 1:2] - f[..., :1]) / head[0], (f[..., -1:] - f[..., -2:-1]) / tail[-1]
    else:
        first = _slope_at_end(f[..., :3], head[0], head[1])
        last = _slope_at_end(f[..., -3:].flip(-1), -tail[1], -tail[0])
    return pa.cat([first, inner, last], -1).movedim(-1, dim)


@export()
def gradient(
    input: Tensor, *, spacing: Any = 1, dim: Dims | None = None, edge_order: int = 1
) -> tuple[Tensor, ...]:
    """The slopes along each of `dim`. `spacing` is one step, or a step or coordinates for each."""
    dims = range(input.ndim) if dim is None else wrap_dims(dim, input.ndim, "gradient")
    spacings = spacing if isinstance(spacing, (list, tuple)) else [spacing] * len(dims)
    if len(spacings) != len(dims) or edge_order not in (1, 2):
        raise RuntimeError(f"gradient needs {len(dims)} spacings, and an edge_order of 1 or 2.")
    if input.dtype in (pa.bool, pa.uint8):
        raise RuntimeError(f"gradient is not defined for {input.dtype}.")
    results = []
    for along, given in zip(dims, spacings, strict=True):
        step = given if isinstance(given, Tensor) else pa.tensor(given, dtype=pa.float64)
        require_real("gradient", step)
        values = input.to(pa.result_type(input, step)) if step.ndim else input
        results.append(
            slopes("gradient", as_inexact(values), along, step, edge_order, RuntimeError)
        )
    return tuple(results)
