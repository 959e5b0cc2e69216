"""Random operators. They draw from the runtime's generator, so only distributions carry over."""

from __future__ import annotations

import numpy as np

from pyautograd.onnx._reductions import first_in_order
from pyautograd.onnx._rules import OpCall, rule
from pyautograd.onnx._terms import FLOAT64, INT64, Term


def _draw(call: OpCall, kind: str, dtype: np.dtype) -> Term:
    shape, code = call.result_shape, call.builder.code(dtype)
    # An empty list is not a valid attribute.
    return call.builder.emit(kind, [], [dtype], shape=shape or [1], dtype=code)[0].reshape(shape)


@rule("rand")
def _rand(call: OpCall) -> Term:
    noise = _draw(call, "RandomUniform", call.working_dtype)
    return noise.minimum(1 - np.finfo(call.result_dtype).epsneg)


@rule("randn")
def _randn(call: OpCall) -> Term:
    return _draw(call, "RandomNormal", call.working_dtype)


@rule("randint")
def _randint(call: OpCall) -> Term:
    low, high = call.params.low, call.params.high
    steps = (_draw(call, "RandomUniform", FLOAT64) * float(high - low)).op("Floor")
    return (steps.cast(INT64) + low).minimum(high - 1)


@rule("randperm")
def _randperm(call: OpCall) -> Term:
    return first_in_order(_draw(call, "RandomUniform", FLOAT64), -1, False, call.result_shape[-1])


@rule("normal")
def _normal(call: OpCall, mean: Term, std: Term, noise: Term) -> Term:
    return mean.cast(noise.dtype) + std.cast(noise.dtype) * noise


@rule("bernoulli")
def _bernoulli(call: OpCall, chance: Term, noise: Term) -> Term:
    return noise < chance.cast(noise.dtype)


@rule("multinomial_shares")
def _shares(call: OpCall, weights: Term) -> Term:
    weights = weights.cast(FLOAT64)
    return weights / weights.reduce("Max", [-1], call.ndim)
