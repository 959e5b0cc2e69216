import threading
import weakref

import pytest

import pyautograd as torch
from pyautograd.autograd import Variable
from pyautograd.autograd.graph import (
    GradientEdge,
    Node,
    get_gradient_edge,
    increment_version,
    register_multi_grad_hook,
)
from tests.autograd.helpers import FailsInBackward, Square, collector_off, leaf


def test_every_kind_of_node_is_a_node():
    x = leaf()
    view_of_changed = x * 1
    view_of_changed[1:].mul_(2)
    nodes = [x.sin().grad_fn, Square.apply(x).grad_fn, view_of_changed.grad_fn]
    for node in [*nodes, get_gradient_edge(x).node]:
        assert isinstance(node, Node)
        assert issubclass(type(node), Node)
    assert not isinstance(x, Node)


def test_the_edge_of_a_leaf_is_its_accumulator():
    x = leaf()
    edge = get_gradient_edge(x)
    assert edge.node.variable is x
    assert edge.node is x.sin().grad_fn.next_functions[0][0]
    assert edge.output_nr == 0


def test_the_edge_of_a_result_names_its_node_and_position():
    second = leaf().unbind()[1]
    edge = get_gradient_edge(second)
    assert (edge.node, edge.output_nr) == (second.grad_fn, 1)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_edges_are_found_in_any_mode(mode):
    x = leaf()
    with mode():
        assert get_gradient_edge(x).node.variable is x


def test_only_a_tensor_that_requires_grad_has_an_edge():
    with pytest.raises(RuntimeError, match="does not require grad"):
        get_gradient_edge(torch.ones(1))
    with pytest.raises(TypeError, match="Tensor"):
        get_gradient_edge(1.0)


def test_an_edge_as_input_keeps_meaning_the_value_before_a_change():
    y = leaf(1.0) * 1
    before = get_gradient_edge(y)
    y.mul_(5)
    assert [g.item() for g in torch.autograd.grad(y * 2, [before, y])] == [10.0, 2.0]


def test_an_edge_as_output_outlives_its_tensor():
    x = leaf(3.0)
    edge = get_gradient_edge(Square.apply(x))
    seed = torch.ones(1, dtype=torch.float64)
    assert torch.autograd.grad(edge, x, seed, retain_graph=True)[0].item() == 6.0
    torch.autograd.backward([GradientEdge(edge.node, 0)], [seed * 2], inputs=[get_gradient_edge(x)])
    assert x.grad.item() == 12.0


def test_increment_version_reports_a_change_made_through_numpy():
    y, other = leaf().exp(), torch.ones(1)
    increment_version(y[1:])
    increment_version(iter([y, other]))
    assert (y._version, other._version) == (2, 1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_increment_version_skips_inference_tensors():
    with torch.inference_mode():
        frozen = torch.ones(1)
    normal = torch.ones(1)
    increment_version([frozen, normal])
    assert normal._version == 1


def test_increment_version_refuses_other_objects_before_changing_any():
    x = torch.ones(1)
    for bad in (3, [x, None]):
        with pytest.raises(RuntimeError, match="increment_version"):
            increment_version(bad)
    assert x._version == 0


def watch(tensors, **options):
    calls = []

    def record(grads):
        calls.append([None if g is None else g.item() for g in grads])

    hook = record if options.get("mode", "all") == "all" else lambda g: calls.append(g.item())
    return calls, register_multi_grad_hook(tensors, hook, **options)


def test_a_multi_grad_hook_waits_for_every_gradient_that_will_come():
    a, b, unused = leaf(2.0), leaf(3.0), leaf(4.0)
    product = a * b
    calls, handle = watch([a, b, product, unused])
    (product * 10).backward(retain_graph=True)
    (product * 10).backward(inputs=[b], retain_graph=True)
    handle.remove()
    product.backward()
    assert calls == [[30.0, 20.0, 10.0, None], [None, 20.0, 10.0, None]]


def test_a_multi_grad_hook_runs_as_soon_as_its_gradients_exist():
    x, unused = leaf(1.0), leaf(1.0)
    y = x * 2
    order = []
    register_multi_grad_hook([y, unused], lambda grads: order.append("multi"))
    x.register_hook(lambda grad: order.append("earlier tensor"))
    y.backward()
    assert order == ["multi", "earlier tensor"]


def test_a_multi_grad_hook_serves_grad_on_leaves():
    a, b = leaf(2.0), leaf(3.0)
    calls, _ = watch([a, b])
    torch.autograd.grad(a * b, a)
    assert calls == [[3.0, None]]


def test_a_multi_grad_hook_takes_repeated_tensors_and_outputs_of_one_node():
    a, b = leaf(1.0, 2.0).unbind()
    calls, _ = watch([a, b, a])
    (a * 3).backward(retain_graph=True)
    (a * 3 + b).backward()
    assert calls == [[3.0, None, 3.0], [3.0, 1.0, 3.0]]


def test_any_mode_gets_the_first_gradient_of_each_pass():
    a, b = leaf(1.0, 2.0).unbind()
    later = b * 2
    with_constant = [a, b, later, torch.ones(1)]
    calls, handle = watch(with_constant, mode="any")
    with handle:
        (later * 5).backward(retain_graph=True)
        (b * 7).backward(retain_graph=True)
    later.backward()
    assert calls == [5.0, 7.0]


@pytest.mark.parametrize("mode", ["all", "any"])
def test_what_a_multi_grad_hook_returns_is_ignored(mode):
    x = leaf(1.0)
    register_multi_grad_hook([x], lambda grads: torch.zeros_like(x), mode=mode)
    (x * 2).backward()
    assert x.grad.item() == 2.0


def test_a_failed_pass_leaves_no_gradient_behind_for_the_next():
    a = leaf(1.0)
    b = leaf(2.0) * 1
    calls, _ = watch([a, b])
    with pytest.raises(KeyError):
        (FailsInBackward.apply(b) + a * 7).backward()
    (b * 2).backward()
    assert calls == [[None, 2.0]]


def test_threads_each_get_their_own_gradients():
    a, b = leaf(1.0), leaf(1.0)
    calls, _ = watch([a, b])
    both_midway = threading.Barrier(2, timeout=30)

    def wait(grad):
        both_midway.wait()

    def work(scale):
        first = a * scale
        first.register_hook(wait)
        (first + b * scale).backward()

    threads = [threading.Thread(target=work, args=(scale,)) for scale in (2.0, 3.0)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(calls) == [[2.0, 2.0], [3.0, 3.0]]


def test_a_multi_grad_hook_makes_no_reference_cycle():
    with collector_off():
        x = leaf()
        y = Square.apply(x)
        register_multi_grad_hook([x, y], lambda grads: None)
        y.sum().backward()
        gone = weakref.ref(x), weakref.ref(y.grad_fn)
        del x, y
        assert [reference() for reference in gone] == [None, None]


def test_a_refused_multi_grad_hook_registers_nothing():
    x = leaf(1.0)
    calls = []
    with pytest.raises(ValueError, match="mode"):
        register_multi_grad_hook([x], calls.append, mode="some")
    with pytest.raises(RuntimeError, match="tensor 1 does not require grad"):
        register_multi_grad_hook([x, torch.ones(1)], calls.append)
    with pytest.raises(TypeError, match="item 1"):
        register_multi_grad_hook([x, 2.0], calls.append, mode="any")
    with pytest.raises(TypeError, match="callable"):
        register_multi_grad_hook([x], None)
    x.backward()
    assert calls == []


queue_callback = Variable._execution_engine.queue_callback


def test_queued_callbacks_run_in_order_after_every_gradient_is_in_place():
    x = leaf(1.0)
    y = x * 2
    seen = []

    def first():
        seen.append(x.grad.item())
        queue_callback(lambda: seen.append("queued by a callback"))

    def hook(grad):
        queue_callback(first)
        queue_callback(lambda: seen.append("second"))

    y.register_hook(hook)
    y.backward()
    assert seen == [2.0, "second", "queued by a callback"]


def test_a_callback_belongs_to_the_innermost_pass():
    order = []
    inner, outer = leaf(1.0), leaf(1.0)
    inner.register_hook(lambda grad: queue_callback(lambda: order.append("inner")))

    def nested(grad):
        queue_callback(lambda: order.append("outer"))
        inner.backward()
        order.append("between")

    outer.register_hook(nested)
    outer.backward()
    assert order == ["inner", "between", "outer"]


def test_a_failed_pass_drops_its_callbacks():
    calls = []
    y = FailsInBackward.apply(leaf(1.0))
    y.register_hook(lambda grad: queue_callback(lambda: calls.append("ran")))
    with pytest.raises(KeyError):
        y.backward()
    leaf(1.0).backward()
    assert calls == []


def test_an_error_in_a_callback_reaches_the_caller():
    x = leaf(1.0)
    x.register_hook(lambda grad: queue_callback(lambda: 1 / 0))
    with pytest.raises(ZeroDivisionError):
        x.backward()


def test_callbacks_can_be_queued_only_during_backward():
    with pytest.raises(RuntimeError, match="backward"):
        queue_callback(print)
