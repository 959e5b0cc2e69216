"""Every row of the operators' table is traced, exported and differentiated by a compiled pass."""

import re

import pytest

import pyautograd as pa
from pyautograd import compiled_autograd, jit
from pyautograd.onnx import ExportError, export
from tests.onnx.exporting import load
from tests.ops.cases import CASES
from tests.ops.harness import Call, dtypes_of, row_id

pytestmark = [
    pytest.mark.filterwarnings("ignore"),
    pytest.mark.parametrize("case", CASES, ids=row_id),
]

# The only refusals that a row may meet.
NOT_IN_ONNX = (
    r"(l|di|poly)gamma|erfinv|nextafter|view_dtype|cofactors|lu_row_order|linalg\.(?!det\b)\w+"
    r"|frexp|gcd|lcm|i[01]|gammaincc?|seeded_draw"
)
NOT_IF_COMPLEX = (
    r"linalg\.det|a(sin|cos|tan)h?|expm1|log1p|logaddexp|sigmoid|randn?|\w*prod\w*|recurrence"
)
REFUSED = re.compile(
    rf"operator ({NOT_IN_ONNX}) |operator ({NOT_IF_COMPLEX}) .*complex"
    "|values decide the size|returns no tensor|differentiates through an in-place"
)


def calls(case, dtypes):
    """The row with example values and with others, in each dtype that it takes."""
    for dtype in dtypes_of(case, dtypes):
        example, other = Call(pa, case, dtype), Call(pa, case, dtype, seed=1)
        if example.is_accepted() and other.is_accepted():
            yield example, other


def tensors(results):
    return [result for result in results if pa.is_tensor(result)]


def as_real(tensor):
    return pa.view_as_real(tensor.contiguous()) if tensor.is_complex() else tensor


def check_export(example, other, compute):
    def function(*inputs):
        pairs = zip(inputs, example.arrays, strict=True)
        operands = [pa.view_as_complex(x) if a.dtype.kind == "c" else x for x, a in pairs]
        return [as_real(result) for result in tensors(compute(*operands))]

    try:
        run = load(export(function, tuple(map(as_real, example.operands()))))
    except ExportError as error:
        assert REFUSED.search(str(error)), (example.dtype, error)
        return
    inputs = [as_real(operand) for operand in other.operands()]
    if run is None:
        assert any(x.dtype == pa.float64 for x in (*inputs, *function(*inputs)))
    else:
        other.assert_same(run(*inputs), function(*inputs), "ONNX", max(other.tolerance, 1e-7))


def test_export(case):
    for example, other in calls(case, ("float32", "float64", "int8", "bool", "complex64")):
        check_export(example, other, example)


def test_export_of_gradients(case):
    for example, other in calls(case, ("float32",)):

        def gradients(*operands, call=example):
            for position in call.differentiable:
                operands[position].requires_grad_()
            return call.gradients(operands)[1]

        check_export(example, other, gradients)


def test_trace(case):
    for example, other in calls(case, ("float64",)):
        function = lambda *operands, call=example: tensors(call(*operands))
        traced = jit.trace(function, example.operands(requires_grad=True))
        found = []
        for each in (traced, function):
            operands = other.operands(requires_grad=True)
            results = each(*operands)
            found.append([*results, *other.pull_back(results, operands)])
        other.assert_same(*found, "the replay")


def test_compiled_backward(case):
    for example, other in calls(case, ("float64", "complex128")):
        _, expected = other.gradients(other.operands(requires_grad=True))
        with compiled_autograd.enable():
            example.gradients(example.operands(requires_grad=True))
            _, found = other.gradients(other.operands(requires_grad=True))
        other.assert_same(found, expected, "the compiled pass")
