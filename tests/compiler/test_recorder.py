"""The recorder, and the replay of its graphs."""

import weakref

import numpy as np
import pytest

import pyautograd as pa
from pyautograd._C.program.access import GuardFailure
from pyautograd._compiler.recorder import Recorder
from pyautograd._compiler.replay import Replay
from pyautograd.testing import assert_close


class Scale(pa.Function):
    @staticmethod
    def forward(ctx, factor, x):
        ctx.factor = factor
        return x * factor, x

    @staticmethod
    def backward(ctx, scaled, same):
        return None, scaled * ctx.factor + same


def record(function, *inputs):
    with Recorder() as recorder:
        for tensor in inputs:
            recorder.add_input(tensor)
        recorder.add_output(function(*inputs))
    return recorder.graph


def writes(x):
    y = x.clone()
    y[1:].mul_(x[:-1].sin())
    out = pa.zeros(3, dtype=x.dtype)
    out += y
    return out.unsqueeze_(0)


def inner_gradient(x):
    return pa.grad((x.exp() * x).sum(), x, create_graph=True)[0]


def without_grad(x):
    with pa.no_grad():
        scale = x * 2
    return scale * x


def hooked(x):
    y = x * x
    y.register_hook(lambda grad: grad * 3)
    return y


FUNCTIONS = {
    "writes": writes,
    "inner-gradient": inner_gradient,
    "no-grad": without_grad,
    "hook": hooked,
    "function": lambda x: pa.mul(*Scale.apply(3.0, x)),
    "transforms": lambda x: pa.vmap(pa.func.grad(lambda v: v.tanh() * v))(x),
    "list-index": lambda x: x[[2, 0]] * pa.tensor([1.0, 2.0]),
}


@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
def test_replay_matches_eager_on_other_inputs(function):
    graph = record(function, pa.ones(3, dtype=pa.float64, requires_grad=True))
    assert graph.omissions == []
    x = pa.tensor([0.3, -1.0, 2.0], dtype=pa.float64, requires_grad=True)
    for _ in range(2):
        (replayed,), expected = Replay(graph)(x), function(x)
        assert_close(replayed, expected)
        assert_close(pa.grad(replayed.sum(), x), pa.grad(expected.sum(), x))


def test_a_function_is_one_node_with_a_subgraph():
    (node,) = record(lambda x: Scale.apply(3.0, x)[0], pa.ones(2, requires_grad=True)).nodes
    call = node.subject
    assert (call.cls, call.arguments, call.tensor_positions) == (Scale, (3.0, None), (1,))
    (product,) = call.subgraph.nodes
    assert call.subgraph.outputs == [product.outputs[0], node.inputs[0]]


def test_outside_tensors_and_ndarrays_are_read_anew():
    weight, data = pa.ones(2), np.ones(2, np.float32)
    graph = record(lambda x: x * weight + data + pa.tensor(data) + pa.from_numpy(data), pa.ones(2))
    weight += 1
    data += 2
    assert Replay(graph)(pa.ones(2))[0].tolist() == [11.0, 11.0]


def test_a_read_can_be_guarded():
    graph = record(lambda x: x + 1 if x.sum() > 0 else x, pa.ones(2))
    assert Replay(graph)(-pa.ones(2))[0].tolist() == [0.0, 0.0]
    with pytest.raises(GuardFailure):
        Replay(graph, guarded=True)(-pa.ones(2))


def test_what_is_not_reproduced_is_listed():
    graph = record(lambda x: x if x.grad is None else x.grad, pa.ones(2, requires_grad=True))
    assert graph.omissions == ["it uses grad"]


def test_the_graph_keeps_no_result_alive():
    with Recorder() as recorder:
        result = weakref.ref(pa.ones(2) * 2)
    assert result() is None
    assert len(recorder.graph.nodes) == 2
