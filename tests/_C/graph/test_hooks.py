"""Hooks on tensors and on nodes."""

import functools
import gc

import pytest

import pyautograd as pa
from pyautograd.autograd import grad
from tests._C.support import (
    Boom,
    DoubleInPlace,
    Square,
    TwoScales,
    assert_values,
    boom,
    const,
    function,
    leaf,
)


def test_the_order_at_a_node():
    seen = []

    def note(label, g):
        seen.append((label, g.item(), y.grad is not None))
        return g * 2

    x = leaf(1)
    y = function(forward=lambda ctx, x: x * 1, backward=lambda ctx, g: note("node", g)).apply(x)
    y.grad_fn.register_hook(lambda results, grads: (note("post", results[0]),))
    y.grad_fn.register_prehook(lambda grads: (note("pre", grads[0]),))
    y.retain_grad()
    y.register_hook(lambda g: note("tensor", g))
    y.backward()
    assert seen == [("tensor", 1, False), ("pre", 2, True), ("node", 4, True), ("post", 8, True)]
    assert_values(y.grad, [2])
    assert_values(x.grad, [16])


def test_the_order_at_a_leaf():
    x, seen = leaf(1), []
    x.register_post_accumulate_grad_hook(lambda t: seen.append((t is x, t.grad.item())))
    x.register_hook(lambda g: seen.append(x.grad) or g * 5)
    (x + x).backward()
    assert seen == [None, (True, 10)]


def tensor_hook(y, change):
    return y.register_hook(change)


def lifted(change, grads):
    result = change(grads[0])
    return None if result is None else (result,)


def pre_hook(y, change):
    return y.grad_fn.register_prehook(lambda grads: lifted(change, grads))


def post_hook(y, change):
    return y.grad_fn.register_hook(lambda results, grads: lifted(change, results))


every_kind = pytest.mark.parametrize("register", [tensor_hook, pre_hook, post_hook])
every_node = pytest.mark.parametrize("op", [pa.square, Square.apply], ids=["built-in", "custom"])


def slope(y, x):
    return grad(y, x, retain_graph=True)[0].item()


@every_kind
@every_node
def test_hooks_chain_in_the_order_of_registration(op, register):
    x = leaf(0.5)
    y = op(x)
    for change in (lambda g: g + 1, lambda g: None, lambda g: g * 10):
        register(y, change)
    assert slope(y, x) == 20


@every_kind
@every_node
def test_a_handle_removes_its_hook(op, register):
    x = leaf(0.5)
    y = op(x)
    handle = register(y, lambda g: g * 2)
    with register(y, lambda g: g * 3):
        assert slope(y, x) == 6
    assert slope(y, x) == 2
    handle.remove()
    handle.remove()
    assert slope(y, x) == 1


@every_kind
def test_a_handle_may_outlive_its_graph(register):
    x = leaf(1)
    handle = register(x * 2, boom)
    handle.remove()
    assert slope(x * 2, x) == 2


@every_kind
def test_one_callable_can_be_registered_twice(register):
    def triple(g):
        return g * 3

    x = leaf(1)
    y = x.clone()
    first, _ = register(y, triple), register(y, triple)
    assert slope(y, x) == 9
    first.remove()
    assert slope(y, x) == 3


@every_kind
def test_a_hook_may_remove_itself_and_add_another(register):
    x = leaf(1)
    y = x.clone()

    def once(g):
        handle.remove()
        register(y, lambda g: g * 5)
        return g * 2

    handle = register(y, once)
    register(y, lambda g: g * 3)
    assert [slope(y, x), slope(y, x)] == [6, 15]


@every_kind
def test_a_hook_may_remove_a_later_one(register):
    x = leaf(1)
    y = x.clone()
    register(y, lambda g: later.remove())
    later = register(y, lambda g: g * 3)
    assert slope(y, x) in (1, 3)
    assert slope(y, x) == 1


@every_kind
def test_a_hook_outlives_its_tensor_and_a_collection(register):
    x = leaf(1)
    y = x.clone()
    register(y, lambda g: g * 3)
    y = y + 1
    gc.collect()
    assert slope(y, x) == 3


@every_kind
def test_an_exception_in_a_hook_reaches_the_caller(register):
    x = leaf(1)
    y = x.clone()
    with register(y, boom), pytest.raises(Boom):
        slope(y, x)
    assert slope(y, x) == 1


@every_kind
def test_a_hook_is_differentiated_under_create_graph(register):
    x = leaf(3)
    y = x.clone()
    register(y, lambda g: g * x * x)
    assert_values(grad(grad(y, x, create_graph=True)[0], x)[0], [6])


def test_a_tensor_hook_sees_the_sum_once():
    x, seen = leaf(1), []
    y = x * 1
    y.register_hook(lambda g: seen.append(g.item()))
    (y * 2 + y * 3).backward()
    assert seen == [5]


def test_tensor_hooks_belong_to_one_output():
    x = leaf(1)
    first, second = TwoScales.apply(x)
    first.register_hook(lambda g: g * 10)
    second.register_hook(lambda g: g * 100)
    assert slope(first + second, x) == 320


def test_a_hook_on_an_unused_output_gets_none():
    x, seen = leaf(1), []
    first, second = TwoScales.apply(x)
    second.register_hook(seen.append)
    first.backward()
    assert seen == [None]


def test_a_leaf_keeps_its_hooks_between_graphs():
    x = leaf(1)
    earlier = x * 2
    x.register_hook(lambda g: g * 10)
    earlier.backward()
    del earlier
    (x * 3).backward()
    assert_values(x.grad, [50])


@pytest.mark.parametrize("make", [leaf, lambda v: leaf(v) * 1], ids=["leaf", "interior"])
def test_grad_runs_the_tensor_hooks_of_its_inputs_but_not_their_nodes(make):
    x = make(1)
    y = x * 2
    x.register_hook(lambda g: g * 10)
    y.grad_fn.next_functions[0][0].register_prehook(boom)
    assert slope(y, x) == 20


def test_grad_does_not_run_post_accumulate_hooks():
    x = leaf(1)
    x.register_post_accumulate_grad_hook(boom)
    assert slope(x * 2, x) == 2


def test_a_post_accumulate_hook_can_take_an_optimiser_step():
    def step(t):
        t.sub_(t.grad)
        t.grad = None

    x = leaf(5)
    with x.register_post_accumulate_grad_hook(step):
        (x * 2).backward()
    assert x.grad is None and x.item() == 3
    (x * 2).backward()
    assert x.item() == 3


def test_a_post_hook_sees_what_went_in_and_what_came_out():
    seen = []
    y = leaf(2) * const(5)
    y.grad_fn.register_hook(lambda results, grads: seen.extend([results, grads]))
    y.backward(const(3))
    (left, right), (incoming,) = seen
    assert (left.item(), right, incoming.item()) == (15, None, 3)


def test_hooks_on_an_accumulator():
    x, seen = leaf(1), []
    y = x * 2
    node = y.grad_fn.next_functions[0][0]
    node.register_prehook(lambda grads: (grads[0] * 10,))
    node.register_hook(lambda results, grads: seen.append((results, x.grad.item())))
    y.backward()
    assert seen == [((), 20)]


def test_a_node_hook_may_drop_a_gradient():
    x = leaf(1)
    y = x.clone()
    y.grad_fn.register_hook(lambda results, grads: (None,))
    y.backward()
    assert x.grad is None


@pytest.mark.parametrize(
    ("register", "message"),
    [
        (lambda: const().register_hook(print), "require"),
        (lambda: const().register_post_accumulate_grad_hook(print), "require"),
        (lambda: (leaf() * 2).register_post_accumulate_grad_hook(print), "leaf"),
    ],
)
def test_a_hook_that_could_never_run_is_refused(register, message):
    with pytest.raises(RuntimeError, match=message):
        register()


def culprit(result, *args):
    return result


class Culprit:
    def __init__(self, result):
        self.result = result

    def __call__(self, *args):
        return self.result


def named(result):
    return functools.wraps(culprit)(lambda *args: result)


BAD_RESULTS = {
    "tensor-gives-float": ("tensor", 1.0, TypeError),
    "tensor-gives-tuple": ("tensor", (const(),), TypeError),
    "tensor-changes-dtype": ("tensor", const().float(), RuntimeError),
    "tensor-changes-shape": ("tensor", const(1), RuntimeError),
    "leaf-changes-shape": ("leaf", const(1), RuntimeError),
    "missing-becomes-gradient": ("unused", const(), RuntimeError),
    "pre-gives-tensor": ("pre", const(), TypeError),
    "pre-gives-list": ("pre", [const(), None], TypeError),
    "pre-too-short": ("pre", (const(),), RuntimeError),
    "pre-item-is-float": ("pre", (1.0, None), TypeError),
    "pre-changes-dtype": ("pre", (const().float(), None), RuntimeError),
    "pre-changes-shape": ("pre", (const(1), None), RuntimeError),
    "pre-fills-none": ("pre", (const(), const()), RuntimeError),
    "post-gives-tensor": ("post", const(), TypeError),
    "post-too-long": ("post", (const(), None, None), RuntimeError),
    "post-item-is-float": ("post", (1.0, None), TypeError),
    "post-changes-dtype": ("post", (const().float(), None), RuntimeError),
    "post-changes-shape": ("post", (const(1), None), RuntimeError),
    "post-fills-none": ("post", (const(), const()), RuntimeError),
    "post-accumulate-gives-value": ("accumulated", const(), RuntimeError),
}


@pytest.mark.parametrize("make", [named, Culprit, lambda r: functools.partial(culprit, r)])
@pytest.mark.parametrize(("place", "result", "kind"), BAD_RESULTS.values(), ids=BAD_RESULTS)
def test_a_bad_result_is_refused_and_the_hook_is_named(place, result, kind, make):
    x = leaf()
    used, unused = TwoScales.apply(x)
    y = used * const()
    register = {
        "tensor": y.register_hook,
        "leaf": x.register_hook,
        "unused": unused.register_hook,
        "pre": used.grad_fn.register_prehook,
        "post": y.grad_fn.register_hook,
        "accumulated": x.register_post_accumulate_grad_hook,
    }[place]
    register(make(result))
    with pytest.raises(kind, match="(?i)culprit"):
        y.sum().backward()


@pytest.mark.parametrize(
    "change", [lambda y: y.mul_(2), DoubleInPlace.apply, lambda y: y[:].mul_(2)]
)
def test_a_hook_belongs_to_the_value_at_registration(change):
    x, seen = leaf(1), []
    y = x.clone()
    y.register_hook(lambda g: seen.append(("before", g.item())))
    change(y)
    y.register_hook(lambda g: seen.append(("after", g.item())))
    y.backward()
    assert seen == [("after", 1), ("before", 2)]
