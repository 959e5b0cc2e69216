"""`onnx.export`: its files, its handling of Functions and of shared memory, and its refusals."""

import importlib
import io
import sys

import numpy as np
import pytest

import pyautograd as pa
from pyautograd import nn
from pyautograd._C.dispatch.op import REGISTRY
from pyautograd.autograd import Function
from pyautograd.jit import TracerWarning
from pyautograd.onnx import ExportError, export
from pyautograd.onnx._rules import RULES
from pyautograd.testing import assert_close
from tests.onnx.exporting import load

onnx = pytest.importorskip("onnx")
pytestmark = pytest.mark.filterwarnings("error")


def check(function, *shapes, **options):
    """Export with some inputs, and compare with eager on others."""
    pa.manual_seed(0)
    model = export(function, tuple(pa.randn(shape) for shape in shapes), **options)
    others = [pa.randn(shape) for shape in shapes]
    found, expected = load(model)(*others), function(*others)
    expected = [expected] if pa.is_tensor(expected) else expected
    assert_close([pa.from_numpy(each) for each in found], [each.detach() for each in expected])
    return model


class Cube(Function):
    @staticmethod
    def forward(ctx, x, scale):
        return x**3 * scale, "label", x


class Nested(Function):
    @staticmethod
    def forward(ctx, x):
        ctx.mark_dirty(x)
        return x.add_(Cube.apply(x, 2)[0])


class ThroughNumpy(Function):
    @staticmethod
    def forward(ctx, x):
        return pa.from_numpy(np.sort(x.detach().numpy()))


class ThroughItem(Function):
    @staticmethod
    def forward(ctx, x):
        return x * x[0].item()


class Wrapper(Function):
    @staticmethod
    def forward(ctx, x):
        return ThroughItem.apply(x)


class OverArrays(pa.legacy.Function):
    def forward(self, x):
        return x * 2


def test_a_module_is_written_with_its_names(tmp_path):
    module = nn.Sequential(nn.Linear(3, 4), nn.GELU(), nn.Linear(4, 2), nn.LogSoftmax(1))
    path = tmp_path / "model.onnx"
    model = check(module, (5, 3), f=path, input_names=["x"], output_names=["y"])
    onnx.checker.check_model(path, full_check=True)
    assert onnx.load(path) == model and list(tmp_path.iterdir()) == [path]
    assert [each.name for each in (*model.graph.input, *model.graph.output)] == ["x", "y"]
    assert {"0.weight", "2.bias"} <= {each.name for each in model.graph.initializer}


def test_a_file_object_keywords_and_containers():
    file = io.BytesIO()
    function = lambda pair, *, power: {"a": pair["x"] ** power, "b": (pair["y"], pair["y"], 3)}
    export(function, ({"x": pa.ones(2), "y": pa.ones(1)},), file, kwargs={"power": 2})
    found = load(onnx.load_from_string(file.getvalue()))(pa.tensor([2.0, 3.0]), pa.tensor([7.0]))
    assert [each.tolist() for each in found] == [[4, 9], [7], [7]]


@pytest.mark.parametrize("opset", [13, 17, 18, 23])
def test_opsets(opset):
    model = check(lambda x: x.amax(1) + x.T.prod(0), (2, 3), opset_version=opset)
    assert model.opset_import[0].version == opset


def test_functions_are_inlined():
    def function(x):
        cubed, _, same = Cube.apply(x, 0.5)
        whole = x * 2
        Nested.apply(whole[1:])
        return cubed, same, whole

    assert {node.domain for node in check(function, (3,)).graph.node} == {""}


def test_writes_reach_every_view_and_spare_the_example():
    def function(x):
        row, column, before = x[1], x[:, 0], x * 1
        x.diagonal().mul_(2)
        row[1:] = x[0, :2].exp()
        x.T[2].add_(column)
        return x, row, column, before

    check(function, (3, 3))
    example = pa.ones(3, 3)
    export(function, example)
    assert example.eq(1).all()


def test_transforms_are_exported_as_their_operators():
    def loss(x):
        y = x.clone()
        y[1:] = x[:2].sin()
        return (y[pa.tensor([2, 0, 2])].cumprod(0) * x.flip(0)).sum()

    check(pa.vmap(pa.func.grad(loss)), (4, 3))
    check(pa.func.hessian(loss), (3,))
    check(pa.vmap(lambda x, y: x[:, y.argsort()[:2], y.argsort()[1:]]), (4, 2, 3, 3), (4, 3))


def _assign_through_mask(x):
    y = x.clone()
    y[x > 0] *= 2
    return y


def test_sizes_that_values_decide():
    for function in (lambda x: (x[x > 0].exp(), x[x > 0].mean()), _assign_through_mask):
        with pytest.warns(TracerWarning, match="values decide"):
            check(function, (4, 5))
    check(lambda x: x.clone().index_put_((x > 0,), pa.tensor(2.0)), (4, 5))


def test_every_rule_belongs_to_an_operator():
    for module in ("linalg", "nn.functional", "_special"):
        importlib.import_module(f"pyautograd.{module}")
    assert set(RULES) <= set(REGISTRY)


def test_without_onnx_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match="'onnx' extra"):
        export(pa.sin, pa.ones(1))


def test_random_operators_draw_anew_from_the_same_distribution():
    def draws():
        chances = pa.tensor([0.2, 0.0, 0.8])
        samples = pa.rand(4000), pa.randn(4000), pa.randint(2, 5, (4000,))
        chosen = chances.multinomial(4000, True), pa.full((4000,), 0.25).bernoulli()
        return *samples, *chosen, pa.randperm(50)

    run = load(export(draws))
    first, second = run(), run()
    means = [each.mean() for each in first]
    assert means == pytest.approx([0.5, 0, 3, 1.6, 0.25, 24.5], abs=0.1)
    assert sorted(first[-1]) == list(range(50))
    assert not any(np.array_equal(*pair) for pair in zip(first, second, strict=True))


def test_small_arguments_keep_their_precision():
    x = pa.tensor([1e-20, -1e-7, 1e-4])
    for found in load(export(lambda x: (x.log1p(), x.expm1()), x))(x):
        np.testing.assert_allclose(found, x.numpy(), rtol=1e-4)


def test_a_branch_warns():
    with pytest.warns(TracerWarning, match="might not generalize"):
        export(lambda x: x if x.sum() > 0 else -x, pa.ones(2))


def test_an_unused_result_needs_no_translation():
    check(lambda x: (x.lgamma(), x.sin())[1], (3,))


BUFFER = pa.zeros(3)


@pytest.mark.parametrize(
    ("function", "options", "words"),
    [
        (lambda x: x.lgamma() + 1, {}, "operator lgamma"),
        (lambda x: x.clone()[1:].copy_(x[1:].digamma())._base, {}, "operator digamma"),
        (lambda x: pa.linalg.eigvalsh(x.diag()), {}, "operator linalg.eigvalsh"),
        (lambda x: x.diag().tril(), {"opset_version": 13}, "operator tril.*opset 13"),
        (lambda x: x[x > 0].flip(0), {}, "values decide"),
        (lambda x: pa.fft.fft(x), {}, "output 0 is complex"),
        (lambda x: BUFFER.add_(x), {}, "keeps no state"),
        (lambda x: x.shape, {}, "no tensor"),
        (ThroughNumpy.apply, {}, "Function ThroughNumpy.*numpy"),
        (ThroughItem.apply, {}, "Function ThroughItem.*item"),
        (Wrapper.apply, {}, "Function Wrapper.*Function ThroughItem"),
        (lambda x: OverArrays()(x), {}, "Function OverArrays"),
        (lambda x: Cube.apply(x, 1), {"autograd_inlining": False}, "Cube.*autograd_inlining"),
    ],
)
def test_a_refusal_names_its_cause_and_writes_nothing(tmp_path, function, options, words):
    new, old = tmp_path / "new.onnx", tmp_path / "old.onnx"
    old.write_bytes(b"kept")
    for path in (new, old):
        with pytest.raises(ExportError, match=words):
            export(function, (pa.ones(3),), path, **options)
    assert list(tmp_path.iterdir()) == [old] and old.read_bytes() == b"kept"


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"f": io.StringIO()}, TypeError, "binary file"),
        ({"opset_version": 9}, ValueError, "opset_version"),
        ({"input_names": "x"}, TypeError, "list of strings"),
        ({"input_names": ["x", "y"]}, ValueError, "has 1 input"),
        ({"input_names": ["x"], "output_names": ["x"]}, ValueError, "must all differ"),
        ({"dynamic_axes": {"x": [0]}}, TypeError, "dynamic_axes"),
    ],
)
def test_bad_arguments(options, error, words):
    with pytest.raises(error, match=words):
        export(pa.sin, pa.ones(3), **options)
