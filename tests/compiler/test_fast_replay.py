"""Traces and `linearize` as flat programs, and copies of traces."""

import copy
import pickle

import pytest

import pyautograd as pa
from pyautograd._compiler import replay
from pyautograd.testing import assert_close
from tests.compiler.support import draw


def warmed_up(function, *inputs):
    for _ in range(5):
        function(*inputs)
    return function


def model(x, w):
    y = (x * w).sin()
    y[1:] += x[:2]
    return (y * y).sum()


def test_a_trace_becomes_a_program_for_any_strides_and_flags():
    example = draw(3, requires_grad=False), draw(3, requires_grad=False)
    traced = warmed_up(pa.jit.trace(model, example), *example)
    x, w = draw(6, seed=1)[::2], draw(3, seed=2)
    assert traced(x, w).grad_fn.name() == "CompiledBackward"
    assert_close(pa.grad(traced(x, w), (x, w)), pa.grad(model(x, w), (x, w)))
    assert pa.autograd.gradgradcheck(traced, (draw(3), w))
    rows = draw(4, 3)
    assert_close(pa.vmap(traced, (0, None))(rows, w), pa.vmap(model, (0, None))(rows, w))


@pytest.mark.parametrize("size", [3, 5000])
def test_passes_that_eager_allows_without_retain_graph_still_work(size):
    x, w = draw(size), draw(size, seed=1)
    total = warmed_up(pa.jit.trace(lambda x, w: (x.sin() + w.exp()).sum(), (x, w)), x, w)(x, w)
    assert_close((*pa.grad(total, x), *pa.grad(total, w)), (x.cos(), w.exp()))


def test_the_results_of_a_trace_keep_nodes_of_their_own():
    x, w, seen = draw(3), draw(3, seed=1), []
    w.register_hook(seen.append)
    traced = warmed_up(pa.jit.trace(lambda x, w: (x.sin().sum(), w.exp().sum()), (x, w)), x, w)
    traced(x, w)[0].backward()
    assert seen == [] and w.grad is None


def test_linearize_becomes_a_program(monkeypatch):
    def function(x):
        return (x.sin() * x).cumsum(0), (x * x).sum()

    x, v = draw(3, requires_grad=False), draw(3, seed=1, requires_grad=False)
    multiply = warmed_up(pa.func.linearize(function, x)[1], x)
    monkeypatch.setattr(replay, "run_node", None)
    assert_close(multiply(v), pa.func.jvp(function, (x,), (v,))[1])


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_a_copy_of_a_traced_module_has_its_own_parameters(duplicate):
    layer, x = pa.nn.Linear(2, 1), pa.ones(3, 2)
    traced = pa.jit.trace(layer, x)
    twin, before = duplicate(traced), traced(x)
    with pytest.raises(RuntimeError, match="call it once"):
        twin.graph
    assert_close(twin(x), before)
    with pa.no_grad():
        twin.bias += 1
    assert_close((twin(x), traced(x)), (before + 1, before))
    twin(x).sum().backward()
    assert twin.bias.grad.tolist() == [3] and layer.bias.grad is None
    assert str(twin.graph) == str(traced.graph)
