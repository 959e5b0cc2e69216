"""Operators that combine elements: reductions, scans, rankings and products."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from pyautograd.onnx._rules import OpCall, rule
from pyautograd.onnx._terms import BOOL, INT64, Term, where
from pyautograd.onnx._views import shifted


def _extreme(kind: str, x: Term, axes: Sequence[int]) -> Term:
    found = x.numeric().reduce(kind, axes)
    if not x.is_float:
        return found
    # Runtimes differ in what they do with NaN.
    return where(x.isnan().cast(x.dtype).reduce("Max", axes) > 0, math.nan, found)


def _logsumexp(x: Term, axes: Sequence[int]) -> Term:
    largest = x.reduce("Max", axes)
    largest = where(largest.isinf(), 0, largest)
    return (x - largest).exp().reduce("Sum", axes).log() + largest


def _count(x: Term, axes: Sequence[int]) -> Term:
    sizes = x.op("Shape", dtype=INT64).take(0, axes)
    return sizes.reduce("Prod", [0]).squeeze(0).cast(x.dtype) if axes else x.like(1)


def _mean(x: Term, axes: Sequence[int]) -> Term:
    return x.reduce("Sum", axes) / _count(x, axes)


def _variance(x: Term, axes: Sequence[int], freedom: float) -> Term:
    deviations = x - _mean(x, axes)
    deviations = deviations - _mean(deviations, axes)  # undoes the rounding of the first mean
    return (deviations * deviations).reduce("Sum", axes) / freedom


def _norm(x: Term, axes: Sequence[int], order: float) -> Term:
    sizes = abs(x)
    if order == 1:
        return sizes.reduce("Sum", axes)
    unit = _extreme("Max" if order > 0 else "Min", sizes, axes)
    if math.isinf(order):
        return unit
    unit = where(unit.equals(0) | unit.isinf(), 1, unit)
    total = (sizes / unit).op("Pow", x.like(order)).reduce("Sum", axes)
    return total.op("Pow", x.like(1 / order)) * unit


_REDUCTIONS: dict[str, Callable[..., Term]] = {
    "sum": lambda x, axes: x.numeric().reduce("Sum", axes),
    "mean": _mean,
    "prod": lambda x, axes, *_: x.numeric().reduce("Prod", axes),
    "amax": lambda x, axes: _extreme("Max", x, axes),
    "amin": lambda x, axes: _extreme("Min", x, axes),
    "any": lambda x, axes: x.cast(BOOL).numeric().reduce("Sum", axes) > 0,
    "all": lambda x, axes: (~x.cast(BOOL)).numeric().reduce("Sum", axes).equals(0),
    "norm": lambda x, axes: (x * x).reduce("Sum", axes).sqrt(),
    "vector_norm": _norm,
    "logsumexp": _logsumexp,
    "var": _variance,
    "std": lambda x, axes, freedom: _variance(x, axes, freedom).sqrt(),
}


@rule("sum mean prod amax amin any all norm vector_norm logsumexp", any_size=True)
@rule("var std")
def _reduction(call: OpCall, x: Term) -> Term:
    settings = dict(vars(call.params))
    axes, keepdim = settings.pop("dim"), settings.pop("keepdim")
    dropped = [] if keepdim is True else [dim for dim in axes if dim not in (keepdim or ())]
    if call.name == "prod" and x.dtype.kind in "iu":
        x = x.cast(INT64)
    return _REDUCTIONS[call.name](x, axes, *settings.values()).squeeze(*dropped)


@rule("kink", any_size=True)
def _kink(call: OpCall, product: Term, *_: Term) -> Term:
    return product


@rule("nan_if_moved")
def _nan_if_moved(call: OpCall, change: Term, at: Term) -> Term:
    axes = [len(call.shape()) + dim for dim in call.params.dims]
    moved = at & _REDUCTIONS["any"](change, axes)
    return where(moved, change.like(math.nan), change.like(0)).expand(call.result_shape)


@rule("standardise")
def _standardise(call: OpCall, x: Term) -> Term:
    last = [call.ndim - 1]
    return (x - _mean(x, last)) / (_variance(x, last, call.shape()[-1]) + call.params.eps).sqrt()


@rule("softmax", any_size=True)
def _softmax(call: OpCall, x: Term) -> Term:
    return x.op("Softmax", axis=call.params.dim)


@rule("log_softmax", any_size=True)
def _log_softmax(call: OpCall, x: Term) -> Term:
    # Spelled out, since runtimes' LogSoftmax can give numbers for a row that holds an infinity.
    centred = x - x.reduce("Max", [call.params.dim], call.ndim)
    return centred - centred.exp().reduce("Sum", [call.params.dim], call.ndim).log()


def _position(kind: str, x: Term, dim: int, keep: bool, last_nan: bool = False) -> Term:
    """Where the extreme is. NaN is the most extreme."""
    how: dict[str, Any] = {"dtype": INT64, "axis": dim}
    found = x.numeric().op(kind, **how)
    if x.is_float:
        nans = x.isnan().cast(x.dtype)
        nan = nans.op("ArgMax", **how, select_last_index=int(last_nan))
        found = where(nans.reduce("Max", [dim]) > 0, nan, found)
    return found if keep else found.squeeze(dim)


@rule("argmax argmin", any_size=True)
def _argmax(call: OpCall, x: Term) -> Term:
    return _position(
        "ArgMax" if call.name == "argmax" else "ArgMin",
        x,
        call.ndim + call.params.dim,
        call.params.keepdim,
    )


def first_in_order(x: Term, dim: int, descending: bool, count: int) -> Term:
    """The first `count` positions of a stable sort, in which NaN is the largest."""
    if x.is_float:
        x = where(x.isnan(), math.inf, x.minimum(np.finfo(x.dtype).max))
    inputs = [x.numeric(), x.builder.ints([count])]
    dtypes = [inputs[0].dtype, INT64]
    return x.builder.emit("TopK", inputs, dtypes, axis=dim, largest=int(descending))[1]


@rule("argsort")
def _argsort(call: OpCall, x: Term) -> Term:
    return first_in_order(x, call.params.dim, call.params.descending, call.params.count)


def _middle(call: OpCall, x: Term, dim: int) -> Term:
    """Where the lower median is or, unless the operator ignores NaN, the first NaN."""
    size = call.shape()[dim]
    numbers = (~x.isnan()).numeric().reduce("Sum", [dim], call.ndim)
    rank = (numbers - 1) / 2
    if "nan" not in call.name:
        rank = where(numbers < size, numbers, rank)
    return first_in_order(x, dim, False, size).op("GatherElements", rank, axis=dim)


@rule("argmedian argnanmedian")
def _argmedian(call: OpCall, x: Term) -> Term:
    return _middle(call, x.numeric(), call.params.dim).reshape(call.result_shape)


@rule("median nanmedian")
def _median(call: OpCall, x: Term) -> Term:
    found = x.op("GatherElements", _middle(call, x.numeric(), -1), axis=-1)
    return found.reshape(call.result_shape)


def _taps(slide: tuple[int, int, int, int, int], size: int) -> np.ndarray:
    """The positions in each window. A tap in the padding repeats the nearest one that is not."""
    start, stride, count, span, dilation = slide
    taps = np.add.outer(start + stride * np.arange(count), np.arange(0, span, dilation))
    inside = np.ma.masked_outside(taps, 0, size - 1)
    return taps.clip(np.asarray(inside.min(1))[:, None], np.asarray(inside.max(1))[:, None])


@rule("max_pool2d_indices")
def _window_argmax(call: OpCall, images: Term) -> Term:
    *lead, height, width = call.shape()
    rows, columns = _taps(call.params.rows, height), _taps(call.params.columns, width)
    taps = rows[:, None, :, None] * width + columns[None, :, None, :]
    taps = taps.reshape(len(rows), len(columns), -1)
    windows = images.reshape((*lead, height * width)).take(-1, taps)
    winners = _position("ArgMax", windows, len(lead) + 2, keep=False, last_nan=True)
    firsts = np.arange(0, taps.size, taps.shape[-1]).reshape(taps.shape[:2])
    return call.builder.ints(taps.ravel()).take(0, winners + call.builder.ints(firsts))


def _doublings(size: int, backwards: bool = False) -> Iterator[int]:
    """The distances by which a scan shifts, each twice the last."""
    return ((-1 if backwards else 1) << bit for bit in range((size - 1).bit_length()))


@rule("cumsum", any_size=True)
def _cumsum(call: OpCall, x: Term) -> Term:
    dim, backwards = call.params.dim, call.params.reverse
    return x.numeric().op("CumSum", call.builder.ints(dim), reverse=int(backwards))


@rule("delay")
def _delay(call: OpCall, x: Term, fill: float = 0) -> Term:
    dim, backwards = call.params.dim, call.params.reverse
    return shifted(x, call.shape(), dim, -1 if backwards else 1, fill)


@rule("cumprod")
def _cumprod(call: OpCall, x: Term) -> Term:
    dim, backwards = call.params.dim, call.params.reverse
    for distance in _doublings(call.shape()[dim], backwards):
        x = x.numeric() * shifted(x.numeric(), call.shape(), dim, distance, 1)
    return x


@rule("product_before")
def _product_before(call: OpCall, x: Term) -> Term:
    return _cumprod(call, _delay(call, x, 1))


@rule("recurrence")
def _recurrence(call: OpCall, factors: Term, total: Term) -> Term:
    dim, backwards = call.params.dim, call.params.reverse
    for distance in _doublings(call.shape()[dim], backwards):
        total = total + factors * shifted(total, call.shape(), dim, distance, 0)
        factors = factors * shifted(factors, call.shape(), dim, distance, 0)
    return total


@rule("running_extreme")
def _running_extreme(call: OpCall, x: Term) -> Term:
    dim, largest = call.params.dim, call.params.largest
    size, x = call.shape()[dim], x.numeric()
    best = call.builder.ints(np.arange(size).reshape(-1, *[1] * (-dim - 1))).expand(call.shape())
    for distance in _doublings(size):
        earlier = (np.arange(size) - distance).clip(0)
        rival = x.take(dim, earlier)
        wins = (rival > x if largest else rival < x) | (rival.isnan() & ~x.isnan())
        x, best = where(wins, rival, x), where(wins, best.take(dim, earlier), best)
    return best


@rule("dot vm mv mm bmm outer")
def _product(call: OpCall, left: Term, right: Term) -> Term:
    left, right = left.numeric(), right.numeric()
    if call.name == "outer":
        return left.unsqueeze(-1) * right.unsqueeze(-2)
    row, column = call.name in ("dot", "vm"), call.name in ("dot", "mv")
    product = (left.unsqueeze(-2) if row else left) @ (right.unsqueeze(-1) if column else right)
    return product.squeeze(*[-2] * row, *[-1] * column)


@rule("linalg.det")
def _det(call: OpCall, x: Term) -> Term:
    return x.op("Det") if call.shape()[-1] else call.builder.full(call.result_shape, 1, x.dtype)
