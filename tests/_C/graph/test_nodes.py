"""The nodes of the backward graph, and the order in which they run."""

import weakref

import pytest

import pyautograd as pa
from pyautograd.autograd import grad
from tests._C.support import (
    Square,
    TwoScales,
    assert_values,
    boom,
    collector_off,
    const,
    function,
    grid,
    leaf,
)


def accumulator(x):
    return x.view_as(x).grad_fn.next_functions[0][0]


def rewritten(x):
    base = x.clone()
    base[:1].mul_(2)
    return base.grad_fn


NODES = {
    "built-in": lambda x: x.sin().grad_fn,
    "view": lambda x: x[:].grad_fn,
    "custom": lambda x: Square.apply(x).grad_fn,
    "accumulator": accumulator,
    "rewritten-base": rewritten,
}


@pytest.mark.parametrize("make", NODES.values(), ids=NODES)
def test_every_kind_of_node_has_the_whole_interface(make):
    node = make(leaf())
    assert isinstance(node, pa.autograd.graph.Node)
    assert issubclass(type(node), pa.autograd.graph.Node)
    assert node.name().endswith(type(node).__name__)
    assert type(node).__name__ in repr(node)
    assert node.requires_grad is True
    assert type(node.next_functions) is tuple
    node.metadata["key"] = 1
    assert node.metadata == {"key": 1}
    node._set_sequence_nr(41)
    assert node._sequence_nr() == 41
    (metadata,) = node._input_metadata
    assert tuple(metadata.shape) == (3,) and metadata.dtype == pa.float64
    node.register_hook(boom).remove()
    node.register_prehook(boom).remove()
    assert callable(node._register_hook_dict)


def test_other_objects_are_not_nodes():
    assert not isinstance(leaf(), pa.autograd.graph.Node)
    assert not isinstance(None, pa.autograd.graph.Node)


def test_next_functions_pairs_each_tensor_operand_with_an_input_number():
    second = TwoScales.apply(leaf())[1]
    assert (const() * second).grad_fn.next_functions == ((None, 0), (second.grad_fn, 1))
    custom = function(forward=lambda ctx, *args: const()).apply(const(), "text", second)
    assert custom.grad_fn.next_functions == ((None, 0), (second.grad_fn, 1))
    assert accumulator(leaf()).next_functions == ()


def test_input_metadata_has_an_entry_for_each_output():
    outputs = function(forward=lambda ctx, x: (x * 2, x.sum().float())).apply(leaf())
    described = [(tuple(m.shape), m.dtype) for m in outputs[0].grad_fn._input_metadata]
    assert described == [((3,), pa.float64), ((), pa.float32)]


def test_a_hook_dict_can_be_put_on_a_node():
    x, donor = leaf(1), leaf(1) * 1
    donor.register_hook(lambda g: g * 10)
    y = x * 2
    y.grad_fn._register_hook_dict(donor)
    assert_values(grad(y, x)[0], [20])


def test_a_node_is_one_object_and_keeps_its_metadata():
    y = leaf() * 2
    assert y.grad_fn is y.grad_fn
    y.grad_fn.metadata["key"] = 1
    z = y + 1
    del y
    assert z.grad_fn.next_functions[0][0].metadata == {"key": 1}


def test_a_leaf_has_one_accumulator_while_a_graph_needs_it():
    x, seen = leaf(1), []
    with collector_off():
        y = x * 2
        node = accumulator(x)
        assert node is y.grad_fn.next_functions[0][0]
        assert node.variable is x and type(node).__name__ == "AccumulateGrad"
        node.register_hook(lambda *grads: seen.append("ran"))
        del node, y
        (x * 2).backward()
    assert seen == []


def test_an_accumulator_keeps_its_leaf_alive():
    y = leaf(1) + 1
    y.backward()
    variable = weakref.ref(y.grad_fn.next_functions[0][0].variable)
    assert_values(variable().grad, [1])


NAMES = {
    "AddBackward0": lambda x: x + x,
    "SubBackward0": lambda x: x - x,
    "MulBackward0": lambda x: x * 2,
    "DivBackward0": lambda x: x / x,
    "NegBackward0": lambda x: -x,
    "PowBackward0": lambda x: x**2,
    "PowBackward1": lambda x: x**x,
    "ExpBackward0": pa.exp,
    "SinBackward0": pa.sin,
    "TanhBackward0": pa.tanh,
    "SumBackward0": pa.sum,
    "SumBackward1": lambda x: x.sum(0),
    "MeanBackward0": pa.mean,
    "MmBackward0": lambda x: x @ x,
    "CloneBackward0": pa.clone,
    "ViewBackward0": lambda x: x.view(4),
    "TBackward0": lambda x: x.t(),
    "TransposeBackward0": lambda x: x.transpose(0, 1),
    "ExpandBackward0": lambda x: x.expand(3, 2, 2),
    "SelectBackward0": lambda x: x[0],
    "SliceBackward0": lambda x: x[1:],
    "UnbindBackward0": lambda x: x.unbind()[0],
    "IndexBackward0": lambda x: x[[0]],
    "CatBackward0": lambda x: pa.cat([x, x]),
    "StackBackward0": lambda x: pa.stack([x, x]),
    "ToCopyBackward0": lambda x: x.float(),
}


@pytest.mark.parametrize(("name", "op"), NAMES.items(), ids=NAMES)
def test_built_in_nodes_are_named_for_their_operator(name, op):
    node = op(grid(2, 2).requires_grad_()).grad_fn
    assert type(node).__name__ == node.name() == name


def test_a_built_in_node_is_callable():
    a, b = leaf(2), leaf(5)
    assert [g.item() for g in (a * b).grad_fn(const(1))] == [5, 2]
    assert_values((-a).grad_fn(const(1)), [-1])
    assert (-a).grad_fn(None) is None
    assert (a * const(3)).grad_fn(const(1))[1] is None
    assert_values(leaf(1, 2).unbind()[0].grad_fn(None, const(7)[0]), [0, 7])


def test_calling_an_accumulator_accumulates():
    x = leaf(1)
    accumulator(x)(const(4))
    assert_values(x.grad, [4])


@pytest.mark.parametrize(
    "call",
    [
        lambda node: node(),
        lambda node: node(const(), const()),
        lambda node: node(grad=const()),
        lambda node: node(1.0),
        lambda node: node([const()]),
    ],
    ids=["too-few", "too-many", "keyword", "float", "list"],
)
def test_a_bad_call_of_a_node_is_a_type_error(call):
    with pytest.raises(TypeError, match="SinBackward0"):
        call(leaf().sin().grad_fn)


def branches(order):
    x, outputs = leaf(1), []
    for name, op in zip("abc", (pa.sin, Square.apply, pa.exp), strict=True):
        outputs.append(op(x))
        outputs[-1].grad_fn.register_prehook(lambda grads, name=name: order.append(name))
    return outputs


def test_the_latest_ready_node_runs_first():
    order = []
    a, b, c = branches(order)
    assert a.grad_fn._sequence_nr() < b.grad_fn._sequence_nr() < c.grad_fn._sequence_nr()
    pa.autograd.backward([b, c, a])
    assert order == ["c", "b", "a"]


def test_a_sequence_number_can_change_the_order():
    order = []
    a, b, c = branches(order)
    a.grad_fn._set_sequence_nr(c.grad_fn._sequence_nr() + 100)
    pa.autograd.backward([a, b, c])
    assert order == ["a", "c", "b"]


def test_a_node_waits_for_its_gradients_whatever_its_sequence_number():
    x = leaf(3)
    shared = x * x
    total = shared * 2 + shared.clone() * 5
    shared.grad_fn._set_sequence_nr(total.grad_fn._sequence_nr() + 100)
    assert_values(grad(total, x)[0], [42])


def test_an_accumulator_runs_as_soon_as_it_is_ready():
    order, early, late = [], leaf(1), leaf(1)
    first = early.sin()
    first.register_hook(lambda g: order.append("earlier node"))
    late.register_post_accumulate_grad_hook(lambda t: order.append("accumulated"))
    (first * late).backward()
    assert order == ["accumulated", "earlier node"]


@pytest.mark.parametrize("run", [grad, lambda y, x: y.backward(inputs=[x])])
def test_only_the_nodes_needed_run(run):
    failing = function(forward=lambda ctx, x: x * 1, backward=boom)
    wanted, other = leaf(1), leaf(1)
    run(wanted * failing.apply(other), wanted)
    assert other.grad is None


def test_nothing_runs_behind_an_interior_input():
    middle = function(forward=lambda ctx, x: x * 1, backward=boom).apply(leaf(1))
    assert_values(grad(middle * 4, middle)[0], [4])
