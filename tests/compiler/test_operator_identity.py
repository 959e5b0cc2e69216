"""Operators are told apart by object, and their params have names."""

import numpy as np
import pytest

import pyautograd as pa
from pyautograd._C.dispatch.op import REGISTRY
from pyautograd._C.dispatch.primitive import INPUTS, Primitive
from pyautograd._compiler.printer import format_programs
from pyautograd.testing import assert_close
from tests.compiler.support import assert_matches_eager, draw

NAMES = """clone to where sum mean dot mm outer cat stack index index_put unstride unwindow nonzero
    repeat_interleave as_strided pow gather exp flip complex""".split()


def namesake(name):
    class Cube(Primitive):
        saves = INPUTS

        def kernel(self, params, x):
            return x**3

        def vjp(self, call, grad):
            return 3 * grad * call.input(0) ** 2

    return type(name.title(), (Cube,), {})()


@pytest.mark.parametrize("name", NAMES)
def test_a_primitive_with_a_built_in_name_is_itself(name):
    op = namesake(name)
    assert op.name == name and REGISTRY[name] is not op
    assert_matches_eager(lambda x: op(x * 2) + x, (3,))

    calls = []
    traced = pa.jit.trace(lambda x: calls.append(1) or op(x * 2, params=5) + x, draw(3))
    for seed in range(6):
        x = draw(3, seed=seed)
        assert_close((traced(x), *pa.grad(traced(x).sum(), x)), (8 * x**3 + x, 24 * x**2 + 1))
    assert len(calls) == 1 and f"aten::{name}[params=5]" in str(traced.graph)

    node = op(x, params=5).grad_fn
    saved = [each for each in dir(node) if each.startswith("_saved_")]
    assert saved == ["_saved_self", "_saved_self_sym_sizes"]
    assert_close(node._saved_self, x)


@pytest.mark.parametrize("module", ["pyautograd", "pyautograd_extras", "lab.pyautograd.ops"])
def test_its_module_may_be_named_like_the_package(module):
    op = namesake("exp")
    type(op).__module__ = module
    assert_matches_eager(lambda x: op(x * 2) + x, (3,))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("unit", [1, 1j])
def test_it_is_not_exported_as_the_built_in_one(name, unit):
    pytest.importorskip("onnx")
    op = namesake(name)
    with pytest.raises(pa.onnx.ExportError, match=f"operator {name} cannot be exported"):
        pa.onnx.export(lambda x: op(x * unit).abs(), pa.ones(3))


PRINTED = {
    "sum[dim=0, keepdim=False]": lambda x: x.sum(0),
    "mean[dim=(0, 1), keepdim=True]": lambda x: x.mean((0, 1), keepdim=True),
    "flip[dim=1]": lambda x: x.flip(1),
    "cumsum[dim=-2, reverse=False]": lambda x: x.cumsum(0),
    f"to[dtype={pa.float64}]": lambda x: x.double(),
    "tril[diagonal=1]": lambda x: x.tril(1),
}


@pytest.mark.parametrize(("text", "function"), PRINTED.items(), ids=PRINTED)
def test_a_printed_graph_names_the_params(text, function):
    assert f"aten::{text}(%0)" in str(pa.jit.trace(function, pa.ones(2, 3)).graph)


def test_a_printed_program_names_the_operator_of_each_step():
    def function(x):
        x.exp()
        return x * x + x

    x = pa.tensor(np.ones(5000))
    assert format_programs(pa.jit.trace(function, x).graph, x).splitlines() == [
        "forward:",
        "  fused:",
        "    t1[5000] = multiply(a0[5000], a0[5000])  # mul",
        "    t2[5000] = add(t1[5000], a0[5000])  # add",
    ]
