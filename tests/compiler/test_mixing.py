"""Traced and compiled functions together with modules, hooks and Functions."""

import copy
import pickle

import pytest

import pyautograd as pa
from pyautograd import func, jit, nn
from pyautograd.testing import assert_close
from tests.compiler.support import draw

either = pytest.mark.parametrize(
    "capture", [lambda f, *_: pa.compile(f), jit.trace], ids=["compile", "trace"]
)


def layer():
    return nn.Linear(3, 3).double()


@either
def test_a_captured_module_is_a_module(capture):
    inner = layer()
    model = nn.Sequential(capture(inner, draw(3)), nn.Tanh())
    assert list(model.state_dict()) == ["0.weight", "0.bias"]
    assert model[0].in_features == 3
    assert not model.eval()[0].training
    assert not inner.training
    for seed in range(3):
        x = draw(3, seed=seed)
        ours = pa.grad(model(x).sum(), list(model.parameters()))
        assert_close(ours, pa.grad(inner(x).tanh().sum(), list(inner.parameters())))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_a_copy_of_a_compiled_module_has_its_own_parameters(duplicate):
    original = pa.compile(layer())
    other = duplicate(original)
    for _ in range(2):
        other(draw(3)).sum().backward()
    assert original.bias.grad is None
    assert other.bias.grad.tolist() == [2, 2, 2]


@either
def test_a_modules_parameters_can_be_replaced(capture):
    inner, x = layer(), draw(3)
    captured = capture(inner, x)
    for seed in range(3):
        assert_close(captured(x), inner(x))
        weight = draw(3, 3, seed=seed)
        assert_close(func.functional_call(captured, {"weight": weight}, x), weight @ x + inner.bias)
        inner.bias = nn.Parameter(draw(3, seed=seed))


def changed(x):
    hidden = (2 * x).sin() + 1
    hidden[0] = x[1]
    return hidden, (hidden[1:] * hidden[:-1]).exp().sum()


def viewed(x):
    hidden = (2 * x).sin()[1:]
    return hidden, hidden[:1].exp().sum()


def filled(x):
    hidden, other = x.new_zeros(3), x.new_zeros(3)
    hidden[1:] = x[1:].sin()
    other[1:] = hidden[1:]
    return hidden, other.exp().sum()


@either
@pytest.mark.parametrize("function", [changed, viewed, filled])
def test_gradients_pass_through_a_result_that_another_is_built_on(capture, function):
    def gradients(function, x):
        hidden, loss = function(x)
        hidden.retain_grad()
        hidden.register_hook(lambda grad: 2 * grad)
        loss.backward()
        return hidden.grad, x.grad

    captured = capture(function, draw(3))
    for seed in range(3):
        assert_close(*[gradients(each, draw(3, seed=seed)) for each in (captured, function)])


class WithTotal(pa.Function):
    @staticmethod
    def forward(ctx, x):
        return 2 * x, x.sum().item()


@either
def test_a_number_that_a_function_returns_is_not_frozen(capture):
    xs = [draw(3, seed=seed) for seed in range(3)]
    with pytest.warns(Warning, match="returns more than tensors"):
        results = list(map(capture(lambda x: pa.mul(*WithTotal.apply(x)), xs[0]), xs))
    assert_close(results, [2 * x * x.sum() for x in xs])


class Square(pa.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x

    @staticmethod
    def backward(ctx, grad):
        return 2 * ctx.saved_tensors[0] * grad


def test_a_trace_that_differentiates_runs_under_no_grad():
    @pa.enable_grad()
    def slope(x):
        x = x.detach().requires_grad_()
        return pa.grad(Square.apply(x).sum(), x)[0]

    traced = jit.trace(slope, draw(3))
    with pa.no_grad():
        for seed in range(3):
            assert_close(traced(draw(3, seed=seed)), 2 * draw(3, seed=seed))


@either
@pytest.mark.filterwarnings("error")
def test_a_position_that_values_decide_is_not_frozen(capture):
    captured = capture(lambda x: x[x.argmax()] + x[: x.argmin()].sum(), draw(5))
    for seed in range(5):
        x = draw(5, seed=seed)
        assert_close(captured(x), x.max() + x[: int(x.argmin())].sum())


def test_an_export_warns_of_a_position_that_it_freezes(tmp_path):
    pytest.importorskip("onnx")
    with pytest.warns(jit.TracerWarning, match="Python index"):
        pa.onnx.export(lambda x: x[x.argmax()], (draw(3),), tmp_path / "model.onnx")
