"""Runs every row of the table on the meta device, and compares it with the CPU."""

import contextlib

import pytest

import pyautograd
from pyautograd import autograd, func
from pyautograd.utils._footprint import Census
from pyautograd.utils.checkpoint import saved_memory
from tests.ops.cases import CASES, ERRORS
from tests.ops.harness import REFUSALS, Call, dtypes_of, resolve, row_id

pytestmark = pytest.mark.filterwarnings("ignore")

# Not every row of these operators needs values: a mask picks the elements, or the rank a shape.
MAY_NEED_VALUES = {"__setitem__", "index_put", "linalg.lstsq"}
# The kernel alone checks these arguments.
UNCHECKED = {
    "normal_(T2,0,-1)",
    "linalg.ldl_solve(T2x2,int32_2,T2x1)",
    "nn.functional.max_pool2d(T1x2x2,2,1,1,3)",
}
# These also save their operand if a result is saturated.
SATURATING = {"TanhBackward0", "SigmoidBackward0"}


def on_meta(tensors):
    return [t.detach().to("meta").requires_grad_(t.requires_grad) for t in tensors]


def types(values):
    return [(v.shape, v.dtype, v.requires_grad) if pyautograd.is_tensor(v) else v for v in values]


def assert_like(found, expected, what):
    assert types(found) == types(expected), what
    assert all(value.is_meta for value in found if pyautograd.is_tensor(value)), what


def run_on_meta(call):
    """A row without operands makes its results on the default device."""
    operands = on_meta(call.operands())
    with pyautograd.device("cpu" if operands else "meta"):
        return call(*operands)


def derivatives(call, operands):
    """The results, their gradients, and the gradients of those."""
    inputs = [operands[position] for position in call.differentiable]
    found = [call(*operands)]
    for _ in range(2):
        recorded = [t for t in found[-1] if pyautograd.is_tensor(t) and t.requires_grad]
        if recorded and inputs:
            seeds = [pyautograd.zeros_like(t) for t in recorded]
            found.append(
                autograd.grad(recorded, inputs, seeds, create_graph=True, allow_unused=True)
            )
    return found


def tangents(call, operands):
    def function(*inputs):
        given = list(operands)
        for position, tensor in zip(call.differentiable, inputs, strict=True):
            given[position] = tensor
        return (*filter(call.is_inexact, call(*given)), inputs[0])

    inputs = tuple(operands[position] for position in call.differentiable)
    return func.jvp(function, inputs, inputs)[1]


def needs_values(case):
    return case.options.batches is False or case.name in MAY_NEED_VALUES


def stays_on_cpu(case):
    return "'cpu'" in repr(case) or case.name == "frombuffer"


@pytest.mark.parametrize("case", [c for c in CASES if not stays_on_cpu(c)], ids=row_id)
def test_meta_gives_the_shapes_and_dtypes_of_the_cpu(case):
    for dtype in dtypes_of(case):
        call = Call(pyautograd, case, dtype)
        if not call.is_accepted():
            with pytest.raises(REFUSALS):
                run_on_meta(call)
            continue
        try:
            found = run_on_meta(call)
        except (RuntimeError, TypeError) as refusal:
            if needs_values(case) and "meta" in str(refusal) and "values" in str(refusal):
                return
            raise
        assert_like(found, call(*call.operands()), dtype)
    for dtype in dtypes_of(case, ("float32", "complex128")):
        call = Call(pyautograd, case, dtype)
        if call.is_accepted() and call.differentiable:
            check_derivatives(call)


def check_derivatives(call):
    operands = call.operands(requires_grad=True)
    expected, found = derivatives(call, operands), derivatives(call, on_meta(operands))
    for order, pair in enumerate(zip(found, expected, strict=True)):
        assert_like(*pair, f"order {order} in {call.dtype}")
    operands = call.operands()
    assert_like(tangents(call, on_meta(operands)), tangents(call, operands), "tangents")


def first_call(case):
    return Call(pyautograd, case, dtypes_of(case, ("float64",))[0])


def follows_its_operands(case):
    return first_call(case).specs and case.name not in ("asarray", "as_tensor", "linspace")


@pytest.mark.parametrize("case", list(filter(follows_its_operands, CASES)), ids=row_id)
def test_cpu_operands_compute_while_meta_is_the_default(case):
    call = first_call(case)
    operands = call.operands(requires_grad=True)
    results, gradients = call.gradients(operands)
    with pyautograd.device("meta"):
        found, found_gradients = call.gradients(operands)
    call.assert_same([*found, *found_gradients], [*results, *gradients], "in a meta block")


def storages(report):
    return [each for each in report.storages if each.operator not in SATURATING]


@pytest.mark.parametrize("case", [c for c in CASES if not needs_values(c)], ids=row_id)
def test_a_dry_run_finds_what_a_real_one_saves(case):
    call = first_call(case)
    operands = call.operands(requires_grad=True)
    found = saved_memory(call, *operands)
    call.assert_same(operands, call.arrays, "the operands afterwards")
    assert storages(found) == storages(Census().of(call(*operands)))


def passes_with_other_values(call):
    def identity(x):
        return x * 0 + pyautograd.eye(*x.shape[-2:], dtype=x.dtype) if x.ndim > 1 else x * 0 + 1

    for fill in (pyautograd.zeros_like, pyautograd.ones_like, identity):
        with contextlib.suppress(Exception):
            call.raw([fill(each) for each in call.operands()])
            return True
    return False


@pytest.mark.parametrize("case", [c for c in ERRORS if row_id(c) not in UNCHECKED], ids=row_id)
def test_only_bad_values_get_past_meta(case):
    call = first_call(case)
    error = resolve(pyautograd, case.error) if isinstance(case.error, str) else case.error
    if not passes_with_other_values(call):
        with pytest.raises(error, match=r"\w+ \w+"):
            call.raw(on_meta(call.operands()))
