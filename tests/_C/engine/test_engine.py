"""The arguments of backward and grad, higher orders, and nested passes."""

import math

import pytest

import pyautograd as pa
from pyautograd.autograd import Variable, backward, grad
from tests._C.support import (
    Boom,
    TwoScales,
    assert_values,
    boom,
    const,
    function,
    grid,
    interior,
    leaf,
)

queue_callback = Variable._execution_engine.queue_callback


def items(tensors):
    return [None if t is None else t.item() for t in tensors]


def test_the_entry_points_are_also_at_the_top_level():
    assert (pa.grad, pa.backward, pa.Function) == (grad, backward, pa.autograd.Function)
    assert pa.gradcheck is pa.autograd.gradcheck


def test_several_roots_each_have_a_seed():
    x = leaf(1, 2)
    y = x * 2
    backward([y, y.sum(), y], [const(1, 10), None, const(100, 100)])
    assert_values(x.grad, [204, 222])


def test_a_leaf_can_be_a_root():
    x = leaf(1, 2)
    x.backward(const(3, 4))
    assert_values(x.grad, [3, 4])
    assert_values(grad(x, x, const(5, 6))[0], [5, 6])


def test_a_seed_is_cast_to_its_root():
    x = leaf(1)
    x.backward(gradient=pa.tensor([2.0], dtype=pa.float32))
    assert x.grad.dtype == pa.float64


def test_grad_returns_a_tuple_and_accumulates_nothing():
    x = leaf(3)
    y = x * x
    results = grad(y * 2, [x, y, x])
    assert type(results) is tuple and items(results) == [12, 2, 12]
    assert x.grad is None


def test_results_for_different_inputs_are_not_changed_by_later_sums():
    x = leaf(1)
    y = x + 0
    assert items(grad(x * 5 + (y * 2 + y * 3), [y, x])) == [5, 10]


def test_inputs_may_be_any_sequence_or_a_dict():
    a, b = leaf(2), leaf(5)
    assert items(grad((a * b,), (a, b))) == [5, 2]
    assert {k: g.item() for k, g in grad(a * b, {"a": a, "b": b}).items()} == {"a": 5, "b": 2}
    (a * b).backward(inputs=(t for t in [a]))
    (a * b).backward(inputs={"b": b})
    assert items([a.grad, b.grad]) == [5, 2]


def test_backward_accumulates_only_into_the_inputs_named():
    a, b = leaf(2), leaf(5)
    middle = a * 1
    (middle * b).backward(inputs=[middle, b, b])
    assert items([a.grad, middle.grad, b.grad]) == [None, 5, 2]


def test_unused_inputs():
    x, unused = leaf(1), leaf(1, 2)
    assert grad(x * 2, [x, unused], allow_unused=True)[1] is None
    zeros = grad(x * 2, [x, unused], materialize_grads=True)[1]
    assert zeros.dtype == pa.float64 and not zeros.requires_grad
    assert_values(zeros, [0, 0])
    assert grad(x * 2, unused, materialize_grads=True, create_graph=True)[0].requires_grad


def test_an_unused_output_of_a_used_node_is_unused():
    first, second = TwoScales.apply(leaf(1))
    assert grad(first * 2, second, allow_unused=True) == (None,)


def test_batched_seeds_give_a_jacobian():
    x = leaf(1, 2)
    (jacobian,) = grad(x * x, x, grid(2, 2), is_grads_batched=True)
    assert_values(jacobian, [[0, 4], [4, 12]])


MISTAKES = {
    "constant-root": (lambda x: const(1).backward(), RuntimeError, "does not require grad"),
    "constant-input": (lambda x: grad(x.sum(), const()), RuntimeError, "does not require grad"),
    "constant-in-inputs": (lambda x: x.sum().backward(inputs=[const()]), RuntimeError, "require"),
    "vector-without-seed": (lambda x: (x * 2).backward(), RuntimeError, "scalar"),
    "complex-without-seed": (lambda x: (x.sum() * 1j).backward(), RuntimeError, "real"),
    "seed-shape": (lambda x: (x * 2).backward(const(1)), RuntimeError, "shape"),
    "seed-too-large": (lambda x: (x * 2).backward(grid(2, 3)), RuntimeError, "shape"),
    "complex-seed": (lambda x: (x * 2).backward(const() * 1j), RuntimeError, "complex"),
    "real-seed": (lambda x: (x * 1j).backward(const()), RuntimeError, "complex"),
    "seed-type": (lambda x: backward([x.sum()], [1.0]), TypeError, "float"),
    "too-few-seeds": (lambda x: backward([x * 2, x * 3], [const()]), RuntimeError, "2"),
    "too-many-seeds": (lambda x: grad(x * 2, x, [const(), const()]), RuntimeError, "2"),
    "input-type": (lambda x: grad(x.sum(), [1.0]), (TypeError, RuntimeError), "float"),
    "no-inputs": (lambda x: x.sum().backward(inputs=[]), RuntimeError, "empty"),
    "no-inputs-to-grad": (lambda x: grad(x.sum(), []), (ValueError, RuntimeError), "empty"),
    "unused": (lambda x: grad(x.sum(), [x, leaf()]), RuntimeError, "allow_unused"),
    "materialize-but-not-allow": (
        lambda x: grad(x.sum(), x, allow_unused=False, materialize_grads=True),
        ValueError,
        "allow_unused",
    ),
}


@pytest.mark.parametrize(("call", "kind", "message"), MISTAKES.values(), ids=MISTAKES)
def test_a_bad_call_is_refused_before_anything_accumulates(call, kind, message):
    x = leaf()
    with pytest.raises(kind, match=message):
        call(x)
    assert x.grad is None


def test_create_graph_retains_the_graph_unless_told_otherwise():
    x = leaf(3)
    y = x * x
    grad(y, x, create_graph=True)
    grad(y, x, create_graph=True, retain_graph=False)
    with pytest.raises(RuntimeError, match="a second time"):
        grad(y, x)


def test_a_partial_pass_frees_only_the_nodes_that_it_runs():
    x = leaf(3)
    middle = x * x
    (upper,) = grad(middle * middle, middle)
    assert_values(grad(middle, x, upper)[0], [108])


def test_derivatives_of_any_order():
    x = leaf(0.5)
    y = (2 * x).sin()
    for order in range(1, 7):
        (y,) = grad(y, x, create_graph=True)
        assert_values(y, [2**order * math.sin(1 + order * math.pi / 2)])


def test_a_gradient_is_differentiable_in_its_seed():
    x, seed = leaf(3), leaf(1)
    assert_values(grad(grad(x * x, x, seed, create_graph=True)[0], seed)[0], [6])


def test_no_history_leaks_from_a_seed_without_create_graph():
    x = leaf(3)
    (x + 1).backward(interior(1))
    assert not x.grad.requires_grad


def test_a_shared_subgraph_runs_once_however_many_paths_reach_it():
    x = leaf(1)
    y = x
    for _ in range(200):
        y = y + y
    assert_values(grad(y, x)[0], [2.0**200])


def nested(depth, innermost=lambda: None):
    """A Function whose backward runs another pass, `depth` deep."""

    def backward(ctx, g):
        if not ctx.depth:
            innermost()
            return g, None
        with pa.enable_grad():
            x = leaf(1)
            return g * grad(f.apply(x, ctx.depth - 1), x)[0] + 1, None

    def forward(ctx, x, depth):
        ctx.depth = depth
        return x * 1

    f = function(forward=forward, backward=backward)
    x = leaf(1)
    return grad(f.apply(x, depth), x)[0].item()


@pytest.mark.parametrize("depth", [1, 2000])
def test_backward_may_be_called_inside_backward(depth):
    assert nested(depth) == depth + 1


def test_an_exception_climbs_out_of_deep_nesting():
    with pytest.raises(Boom):
        nested(500, boom)
    assert nested(2) == 3


def test_deep_nesting_keeps_the_hook_block_and_the_dual_level():
    seen = []

    def innermost():
        with pa.enable_grad():
            leaf(7).sin()
        dual = pa.autograd.forward_ad.make_dual(const(1), const(1))
        seen.append(pa.autograd.forward_ad.unpack_dual(dual * 3).tangent.item())

    hooks = pa.autograd.graph.saved_tensors_hooks(lambda t: seen.append(t.item()) or t, lambda t: t)
    with hooks, pa.autograd.forward_ad.dual_level():
        nested(500, innermost)
    assert seen[-2:] == [7, 3]


def test_queued_callbacks_run_in_order_after_the_pass():
    x, seen = leaf(1), []

    def first():
        seen.append(x.grad.item())
        queue_callback(lambda: seen.append("queued by a callback"))

    y = x * 2
    y.register_hook(lambda g: queue_callback(first))
    y.register_hook(lambda g: queue_callback(lambda: seen.append("second")))
    y.backward()
    assert seen == [2, "second", "queued by a callback"]


def test_a_callback_belongs_to_the_innermost_pass():
    seen = []
    inner, outer = interior(1), interior(1)
    inner.register_hook(lambda g: queue_callback(lambda: seen.append("inner")))
    outer.register_hook(lambda g: queue_callback(lambda: seen.append("outer")))
    outer.register_hook(lambda g: inner.backward() or seen.append("between"))
    outer.backward()
    assert seen == ["inner", "between", "outer"]


def test_a_failed_pass_drops_its_callbacks():
    y, seen = interior(1), []
    y.register_hook(lambda g: queue_callback(lambda: seen.append("ran")))
    y.register_hook(boom)
    with pytest.raises(Boom):
        y.backward()
    interior(1).backward()
    assert seen == []


def test_a_callback_needs_a_pass_and_its_exception_reaches_the_caller():
    with pytest.raises(RuntimeError, match="backward"):
        queue_callback(print)
    y = interior(1)
    y.register_hook(lambda g: queue_callback(boom))
    with pytest.raises(Boom):
        y.backward()


@pytest.mark.parametrize("keeper", ["hook", "function"])
def test_gradients_in_a_tuple_that_the_user_keeps_are_not_overwritten(keeper):
    kept = []

    class Double(pa.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x * 2

        @staticmethod
        def backward(ctx, grad):
            kept.append((grad * 2,))
            return kept[-1]

    x = pa.ones(3, requires_grad=True)
    y = Double.apply(x) if keeper == "function" else x * 2
    if keeper == "hook":
        y.grad_fn.register_hook(lambda given, _: kept.append(given))
    seed = pa.ones(3)
    pa.autograd.backward([y, x], [seed, seed])
    assert x.grad.tolist() == [3, 3, 3]
    assert kept[0][0].tolist() == [2, 2, 2]
