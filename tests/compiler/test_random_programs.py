"""Random programs of views, writes, hooks and Functions give the same compiled as eagerly."""

import dataclasses
import os
import warnings
from unittest import mock

import numpy as np
import pytest
from hypothesis import event, given
from hypothesis import strategies as st

import pyautograd as pa
from pyautograd._pytree import flatten
from pyautograd.testing import assert_close
from tests._C.functions import define_functions
from tests.compiler.support import Counted, assert_backends_agree, assert_matches_eager, bits_of
from tests.trust import model
from tests.trust.execution import CHANGED
from tests.trust.programs import FUZZ, programs
from tests.trust.steps import Kind

NAMES = {"torch": pa, "mask": lambda a: pa.tensor(model.mask(a)), **define_functions(pa)}
UNCAPTURED = ("add_node_hooks", "retain", "accumulate")


def halve(gradient):
    return None if gradient is None else gradient / 2


def score(a):
    return (a * pa.tensor(model.pattern(tuple(a.shape)))).sin().sum()


def slope(output, x):
    if not output.requires_grad:
        return pa.zeros_like(x)
    return pa.grad(output, x, create_graph=True, materialize_grads=True)[0].clone()


def as_function(program):
    def function(*inputs):
        variables = list(inputs)
        names = {
            **NAMES,
            **{f"v{i}": x for i, x in enumerate(inputs)},
            **dict.fromkeys(UNCAPTURED, lambda a, inputs=None: a.clone()),
            "slope": lambda a: slope(score(a), inputs[0]),
            "add_hook": lambda a: a.grad_fn and not a._is_view() and a.register_hook(halve),
        }
        for step, a, b in program.lines:
            gives_result = step.kind in (Kind.NEW, Kind.VIEW, Kind.DETACH)
            operands = {"a": variables[a], "b": variables[b]}
            result = eval(model.compiled(step.source, gives_result), names, operands)
            if gives_result:
                variables.append(result)
        loss = sum(score(variables[i]) for i in program.scored)
        return loss, [variables[i].detach() for i in program.usable]

    return function


def outcome(function, shift, order):
    inputs = [pa.tensor(value + shift, requires_grad=True) for value in model.INPUTS]
    loss, values = function(*inputs)
    grads = []
    for remaining in reversed(range(order)):
        loss = loss + 0 * inputs[0].sum()  # so that there always is a graph
        grads.append(pa.grad(loss, inputs, create_graph=remaining > 0, materialize_grads=True))
        loss = sum(grad.sin().sum() for grad in grads[-1])
    return values, grads, inputs


@FUZZ
@given(programs("torch"), st.booleans())
def test_random_programs_agree_with_eager(program, with_hooks):
    if not with_hooks:  # so that long runs of operators are tried too
        program = dataclasses.replace(program, lines=[unwatched(*line) for line in program.lines])
    function = as_function(program)
    compiled, bits = Counted(function, fullgraph=False), []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for shift, order in ((0, 0), (1e-3, 1), (2e-3, 1), (3e-3, 2)):
            try:
                expected = outcome(function, shift, order)
            except RuntimeError as error:
                assert CHANGED in str(error) and program.overwrites_saved
                return
            found = outcome(compiled, shift, order)
            assert_close(found, expected, equal_nan=True)
            bits.append([bits_of(each) for each in flatten(found)[0]])
        with mock.patch.dict(os.environ, PYAUTOGRAD_INTERPRET="1"):
            interpreted = Counted(function, fullgraph=False)
            outcome(interpreted, 0, 0)
            expected = outcome(interpreted, 1e-3, 1)
        assert [bits_of(each) for each in flatten(expected)[0]] == bits[1]
    event(f"ran its Python {compiled.runs} times")


def unwatched(step, a, b):
    if step.kind is Kind.WATCH:
        step = dataclasses.replace(step, source="a")
    return step, a, b


UNARY = [pa.sin, pa.tanh, pa.neg, pa.square, pa.sigmoid, pa.relu, lambda x: x.clone(), pa.abs]
BINARY = [pa.add, pa.sub, pa.mul, pa.maximum, lambda x, y: pa.where(x > y, x, 0.5 * y)]


def long_program(seed):
    """Elementwise runs over long tensors, with what must interrupt or precede a fused run."""

    def function(*inputs):
        rng = np.random.default_rng(seed)
        pool, total = list(inputs), 0

        def pick(items):
            return items[rng.integers(len(items))]

        for _ in range(25):
            x, y, kind = pick(pool), pick(pool), rng.integers(9)
            if kind < 2:
                pool.append(pick(UNARY)(x))
            elif kind < 5:
                pool.append(pick(BINARY)(x, y))
            elif kind == 5:
                pool.append(x * y.mean() + y[3])
            elif kind == 6:
                total = total + (x * y).sum()
            elif kind == 7:
                changed = x * 1.5
                changed[1:] += changed[:-1] * 0.25 + y[1:]
                changed[::2] = 0.5
                pool.append(changed)
            else:
                pool.append((x.float() * 2).to(x.dtype).flip(0))
        return total + pool[-1].sum(), pick(pool) * 2

    return function


@pytest.mark.parametrize("seed", range(24))
def test_random_long_programs_agree_with_eager(seed):
    length = (100, 2500, 4099, 9000, 70_001, 270_001)[seed % 6]
    assert_matches_eager(long_program(seed), *[(length,)] * 3, rtol=1e-5, atol=1e-5)
    assert_backends_agree(long_program(seed), *[(length,)] * 3)


def strided_program(seed):
    """Broadcasts, sums, products and writes over all kinds of views, and its inputs' shape."""
    sizes = np.random.default_rng(seed)
    shape = tuple(sizes.choice([1, 2, 3, 5, 17], sizes.integers(1, 5)).tolist())

    def function(*inputs):
        rng = np.random.default_rng(seed)
        pool = list(inputs)

        def operand():
            x = pool[rng.integers(len(pool))]
            dim, kind = int(rng.integers(len(shape))), rng.integers(6)
            if kind == 0:
                return x.flip(dim)
            if kind == 1:
                return x.narrow(dim, shape[dim] - 1, 1).expand(shape)
            if kind == 2:
                return x.transpose(0, dim).contiguous().transpose(0, dim)
            if kind == 3:
                return x.mean(dim, keepdim=True).expand(shape)
            return x.float() if kind == 4 else x

        for _ in range(12):
            x, y, kind = operand(), operand(), rng.integers(5)
            if kind == 0:
                x = UNARY[rng.integers(len(UNARY))](x)
            elif kind == 1:
                x = x * 1
                x[..., ::2] -= y[..., ::2] * x[..., :1].clone()
            elif kind == 2:
                rows = y.reshape(-1, shape[-1]).to(x.dtype)
                x = (x @ (rows.T @ rows) / y.numel()).tanh()
            else:
                x = BINARY[rng.integers(3)](x, y)
            pool.append(x)
        return pool[-1] + pool[-2].sum(0), pool[-3].sum() + pool[-4].sum()

    return function, shape


@pytest.mark.parametrize("seed", range(60))
def test_random_strided_programs_agree_with_eager(seed):
    function, shape = strided_program(seed)
    assert_matches_eager(function, shape, shape, rtol=1e-3, atol=1e-3)
    assert_backends_agree(function, shape, shape)
