"""Recursive filters. The adjoint of a filter is the same filter, run backwards in time."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._C.dispatch.primitive import INPUTS, RESULT, Primitive
from pyautograd.scipy._frame import differentiable, inexact, require_default
from pyautograd.scipy._mirror import original
from pyautograd.scipy._validation import validated
from pyautograd.scipy.signal._convolution import convolve_window


def _resized(x: Tensor, length: int) -> Tensor:
    """`x` cut, or padded with zeros, along its last axis."""
    missing = length - x.shape[-1]
    if missing <= 0:
        return x[..., :length]
    return pa.cat([x, x.new_zeros((*x.shape[:-1], missing))], -1)


def _lagged_products(u: Tensor, x: Tensor, count: int) -> Tensor:
    """The sum over rows and times t of `u[t] * conj(x[t - lag])`, for `count` lags."""
    # Zeros between the rows keep them apart when they are laid end to end.
    u, x = (_resized(each, x.shape[-1] + count - 1).flatten(-2) for each in (u, x))
    return convolve_window(u, x.conj().flip(-1), ((x.shape[-1] - 1, count),), "direct")


class _Filter(Primitive):
    """Operands: the numerator, the denominator, and rows of samples. It starts from rest."""

    name = "lfilter"
    saves = INPUTS | RESULT

    def kernel(self, params: None, b: np.ndarray, a: np.ndarray, x: np.ndarray) -> np.ndarray:
        y = np.empty(x.shape, x.dtype)
        for item in np.ndindex(b.shape[:-1]) if x.size else ():
            y[item] = original("scipy.signal.lfilter")(np.array(b[item]), a[item], x[item])
        return y

    def vjp(self, call: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        b, a, x = map(call.input, range(3))
        db = da = dx = None
        if call.needs(0) or call.needs(1):
            adjoint = self(pa.ones_like(b[..., :1]), a.conj(), grad.flip(-1)).flip(-1)
            if call.needs(0):
                db = _lagged_products(adjoint, x, b.shape[-1])
            if call.needs(1):
                da = -_lagged_products(adjoint, call.result(), a.shape[-1])
        if call.needs(2):
            dx = self(b.conj(), a.conj(), grad.flip(-1)).flip(-1)
        return db, da, dx

    def jvp(self, call: Any, db: Tensor | None, da: Tensor | None, dx: Tensor | None) -> Tensor:
        b, a, x = map(call.input, range(3))
        pairs = [(db, x), (None if da is None else -da, call.result()), (b, dx)]
        terms = [self(top, a, rows) for top, rows in pairs if top is not None and rows is not None]
        return sum(terms[1:], terms[0])


_FILTER = _Filter()


def _coefficients(b: Tensor, a: Tensor) -> tuple[Tensor, Tensor]:
    if max(b.ndim, a.ndim) > 1 or not (b.numel() and a.numel()):
        raise ValueError("b and a must be vectors that are not empty.")
    return b.reshape(-1), a.reshape(-1)


def _run(b: Tensor, a: Tensor, x: Tensor, state: Tensor | None = None) -> Tensor:
    """Filter along the last axis. A state acts as an input to the denominator alone."""
    rows = (math.prod(x.shape[:-1]), x.shape[-1])
    y = _FILTER(b, a, x.reshape(rows))
    if state is not None:
        y = y + _FILTER(a[:1], a, _resized(state, rows[1]).expand(x.shape).reshape(rows))
    return y.reshape(x.shape)


def _final_state(b: Tensor, a: Tensor, x: Tensor, y: Tensor, state: Tensor) -> Tensor:
    """What the last samples, and any unspent initial state, still owe to later outputs."""
    order = state.shape[-1]

    def owed(taps: Tensor, samples: Tensor) -> Tensor:
        last = samples[..., max(samples.shape[-1] - order, 0) :]
        rows = math.prod(last.shape[:-1])
        window = ((0, rows), (last.shape[-1], order))
        found = convolve_window(last.reshape(rows, last.shape[-1]), taps[None], window, "direct")
        return found.reshape((*last.shape[:-1], order))

    return (owed(b, x) - owed(a, y)) / a[0] + _resized(state[..., x.shape[-1] :], order)


@differentiable("scipy.signal")
def lfilter(b: Any, a: Any, x: Any, axis: int = -1, zi: Any = None) -> Any:
    b, a, x, *given = inexact(b, a, x, *([] if zi is None else [zi]))
    if x.ndim == 0:
        raise ValueError("x must have at least one dimension.")
    (b, a), x = _coefficients(b, a), x.movedim(axis, -1)
    if zi is None:
        return _run(b, a, x).movedim(-1, axis)
    shape = (*x.shape[:-1], max(len(a), len(b)) - 1)
    state = given[0].movedim(axis, -1) if given[0].ndim == x.ndim else None
    if (
        state is None
        or state.shape[-1] != shape[-1]
        or np.broadcast_shapes(state.shape, shape) != shape
    ):
        raise ValueError(f"zi must have the shape of x, but with {shape[-1]} along the axis.")
    y = _run(b, a, x, state)
    return y.movedim(-1, axis), _final_state(b, a, x, y, state).movedim(-1, axis)


def _steady_state(b: Tensor, a: Tensor) -> Tensor:
    size = max(len(a), len(b))
    b, a = _resized(b, size) / a[0], _resized(a, size) / a[0]
    return (b - b.sum() / a.sum() * a)[1:].flip(0).cumsum(0).flip(0)


def _check_steady(a: np.ndarray) -> None:
    if a[0] == 0 or a.sum() == 0:
        raise ValueError("The filter has no steady state: a[0] or the sum of a is zero.")


@differentiable("scipy.signal")
def lfilter_zi(b: Any, a: Any) -> Tensor:
    b, a = _coefficients(*inexact(b, a))
    return _steady_state(b, validated(_check_steady, a))


def _both_ways(
    run: Callable[[Tensor], Tensor], x: Tensor, axis: int, padtype: str | None, padlen: int
) -> Tensor:
    if padtype not in ("odd", "even", "constant", None):
        raise ValueError(f"padtype must be 'odd', 'even', 'constant' or None, not {padtype!r}.")
    x, padlen = x.movedim(axis, -1), 0 if padtype is None else padlen
    length = x.shape[-1]
    if not 0 <= padlen < length:
        raise ValueError(f"The length of x must be greater than padlen, which is {padlen}.")

    def margin(end: Tensor, inner: Tensor) -> Tensor:
        if padtype == "constant":
            return end.expand(inner.shape)
        return inner.flip(-1) if padtype == "even" else 2 * end - inner.flip(-1)

    before = margin(x[..., :1], x[..., 1 : padlen + 1])
    after = margin(x[..., -1:], x[..., -padlen - 1 : -1])
    y = run(run(pa.cat([before, x, after], -1)).flip(-1)).flip(-1)
    return y[..., padlen : padlen + length].movedim(-1, axis)


@differentiable("scipy.signal")
def filtfilt(
    b: Any,
    a: Any,
    x: Any,
    axis: int = -1,
    padtype: str | None = "odd",
    padlen: int | None = None,
    method: str = "pad",
    irlen: int | None = None,
) -> Tensor:
    require_default(method=(method, "pad"), irlen=(irlen, None))
    b, a, x = inexact(b, a, x)
    b, a = _coefficients(b, a)
    state = _steady_state(b, validated(_check_steady, a))
    padlen = 3 * max(len(a), len(b)) if padlen is None else padlen
    return _both_ways(lambda x: _run(b, a, x, state * x[..., :1]), x, axis, padtype, padlen)


def _check_sections(sos: np.ndarray) -> None:
    if sos.ndim != 2 or sos.shape[1] != 6 or (sos[:, 3] != 1).any():
        raise ValueError("sos must have the shape (n_sections, 6), and ones in sos[:, 3].")


def _sections(sos: Tensor) -> list[tuple[Tensor, Tensor]]:
    return [(row[:3], row[3:]) for row in validated(_check_sections, pa.atleast_2d(sos))]


def _steady_states(sections: list[tuple[Tensor, Tensor]]) -> Tensor:
    gain: Any = 1
    states = []
    for b, a in sections:
        states.append(gain * _steady_state(b, validated(_check_steady, a)))
        gain = gain * b.sum() / a.sum()
    return pa.stack(states)


@differentiable("scipy.signal")
def sosfilt_zi(sos: Any) -> Tensor:
    return _steady_states(_sections(*inexact(sos)))


@differentiable("scipy.signal")
def sosfilt(sos: Any, x: Any, axis: int = -1, zi: Any = None) -> Any:
    sos, x, *given = inexact(sos, x, *([] if zi is None else [zi]))
    if x.ndim == 0:
        raise ValueError("x must have at least one dimension.")
    sections, x, axis = _sections(sos), x.movedim(axis, -1), axis % x.ndim - x.ndim
    if zi is None:
        for b, a in sections:
            x = _run(b, a, x)
        return x.movedim(-1, axis)
    states, finals = given[0].movedim(axis, -1), []
    if states.shape != (len(sections), *x.shape[:-1], 2):
        raise ValueError("zi must have, for each section, the shape of x with 2 along the axis.")
    for (b, a), state in zip(sections, states, strict=True):
        y = _run(b, a, x, state)
        finals.append(_final_state(b, a, x, y, state))
        x = y
    return x.movedim(-1, axis), pa.stack(finals).movedim(-1, axis)


@differentiable("scipy.signal")
def sosfiltfilt(
    sos: Any, x: Any, axis: int = -1, padtype: str | None = "odd", padlen: int | None = None
) -> Tensor:
    sos, x = inexact(sos, x)
    sections = _sections(sos)
    states = _steady_states(sections)
    if padlen is None:
        first_order = (pa.atleast_2d(sos)[:, 2::3] == 0).sum(0).min()
        padlen = 3 * (2 * len(sections) + 1 - int(first_order))

    def run(x: Tensor) -> Tensor:
        start = x[..., :1]
        for (b, a), state in zip(sections, states, strict=True):
            x = _run(b, a, x, state * start)
        return x

    return _both_ways(run, x, axis, padtype, padlen)
