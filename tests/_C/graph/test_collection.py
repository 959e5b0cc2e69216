"""Graphs die when they should, and only then."""

import gc
import weakref

import pytest

import pyautograd as pa
from pyautograd.autograd import forward_ad, grad
from tests._C.support import (
    Marker,
    Square,
    assert_values,
    collector_off,
    const,
    function,
    leaf,
    run_script,
)


def saving(tensor):
    def forward(ctx, x):
        ctx.save_for_backward(tensor)
        return x * 1

    return function(forward=forward)


# Each link returns a tensor whose graph holds `box`. The test then closes the cycle.
def through_ctx_attribute(x, box):
    y = Square.apply(x)
    y.grad_fn.box = box
    return y


def through_saved_tensor(x, box):
    carrier = leaf()
    carrier.box = box
    return saving(carrier).apply(x)


def through_operand(x, box):
    x.box = box
    return x * x


def through_hook(register):
    def link(x, box):
        y = x * 2
        register(x, y)(lambda *args: box and None)
        return y

    return link


def through_saved_tensor_hooks(make_pack, make_unpack):
    def link(x, box):
        with pa.autograd.graph.saved_tensors_hooks(make_pack(box), make_unpack(box)):
            return x.sin()

    return link


def through_metadata(x, box):
    y = x * 2
    y.grad_fn.metadata["box"] = box
    return y


def through_grad(x, box):
    x.grad = const()
    x.grad.box = box
    return x * 2


def through_view_base(x, box):
    base = x * 2
    base.box = box
    return base[:]


def through_rewritten_base(x, box):
    base = x.clone()
    view = base[1:].mul_(2)
    base.grad_fn.register_hook(lambda *args: box and None)
    return view


def through_many_operands(x, box):
    return pa.stack([x] * 9 + [through_metadata(x, box)])


LINKS = {
    "ctx-attribute": through_ctx_attribute,
    "saved-tensor": through_saved_tensor,
    "operand": through_operand,
    "tensor-hook": through_hook(lambda x, y: y.register_hook),
    "leaf-hook": through_hook(lambda x, y: x.register_hook),
    "post-accumulate-hook": through_hook(lambda x, y: x.register_post_accumulate_grad_hook),
    "pre-hook": through_hook(lambda x, y: y.grad_fn.register_prehook),
    "post-hook": through_hook(lambda x, y: y.grad_fn.register_hook),
    "pack-hook": through_saved_tensor_hooks(lambda box: lambda t: box and t, lambda box: pa.clone),
    "packed-value": through_saved_tensor_hooks(lambda box: lambda t: box, lambda box: pa.clone),
    "unpack-hook": through_saved_tensor_hooks(lambda box: pa.clone, lambda box: lambda t: box),
    "metadata": through_metadata,
    "grad": through_grad,
    "view-base": through_view_base,
    "rewritten-base": through_rewritten_base,
    "many-operands": through_many_operands,
}


def test_cycles_are_collected_wherever_they_close():
    boxes = {}
    for name, link in LINKS.items():
        for depth in (0, 1, 500):
            box = Marker()
            box.result = link(leaf(), box)
            for _ in range(depth):
                box.result = box.result.sin()
            boxes[name, depth] = weakref.ref(box)
    del box
    gc.collect()
    assert [case for case, ref in boxes.items() if ref() is not None] == []


def test_a_cycle_through_a_tangent_is_collected_inside_its_level():
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(const(), const())
        forward_ad.unpack_dual(dual).tangent.owner = dual
        ref = weakref.ref(dual)
        del dual
        gc.collect()
        assert ref() is None


def test_a_cycle_that_a_live_graph_uses_is_left_whole():
    x, calls = leaf(3), []

    def build():
        y = Square.apply(x)
        y.grad_fn.output = y
        y.register_hook(lambda g: calls.append(y.item()))
        return y + 1

    z = build()
    gc.collect()
    z.backward()
    assert calls == [9]
    assert_values(x.grad, [6])


def retained(x):
    y = x * 2
    y.retain_grad()
    y.sum().backward(retain_graph=True)
    return y


def hooked(x):
    y = x * 2
    x.register_hook(print)
    return y, y.register_hook(print)


def assigned(x):
    base = pa.zeros(3, dtype=pa.float64)
    base[0] = x[0]
    base[1] = base[0].clone() * x[1]
    return base[1:]


def base_saved_by_its_own_history(x):
    base = x.clone()
    base.add_(base[:1].sin())
    return base


ACYCLIC = {
    "saved-leaf": lambda x: x * x,
    "retain_grad": retained,
    "hooks-and-handles": hooked,
    "assignments": assigned,
    "base-saved-by-its-own-history": base_saved_by_its_own_history,
    "second-order": lambda x: grad(x.exp().sum(), x, create_graph=True),
    "accumulated": lambda x: x.sin().sum().backward(),
}


@pytest.mark.parametrize("build", ACYCLIC.values(), ids=ACYCLIC)
def test_ordinary_graphs_die_without_the_collector(build):
    with collector_off():
        x = leaf()
        result, ref = build(x), weakref.ref(x)
        del x, result
        assert ref() is None


def test_retain_grad_does_not_keep_its_tensor_alive():
    x = leaf(1)
    y = x + 1
    y.retain_grad()
    z, ref = y + 1, weakref.ref(y)
    del y
    assert ref() is None
    z.backward()
    assert_values(x.grad, [1])


def test_a_million_nodes_run_backward_and_are_freed(run_python):
    output = run_script(
        run_python,
        """
        import weakref
        x = pa.ones((), dtype=pa.float64, requires_grad=True)
        y = x
        for _ in range(500_000):
            y = y * 1.0 + x
        y.backward()
        print(x.grad.item())
        ref = weakref.ref(x)
        del x, y
        print(ref())
    """,
    )
    assert output.split() == ["500001.0", "None"]


def test_no_kind_of_chain_uses_the_c_stack(run_python):
    output = run_script(
        run_python,
        """
        import gc, threading

        class Step(pa.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                ctx.save_for_backward(x)
                return x * 1
            @staticmethod
            def backward(ctx, g):
                return g

        def hooked(y):
            z = y + 0
            z.register_hook(lambda g, y=y: None)
            return z

        def through_view(y):
            y[:1].mul_(1)
            return y

        def as_grad(y):
            z = pa.ones(1, requires_grad=True)
            z.grad = y
            return z

        def as_attribute(y):
            z = pa.ones(1, requires_grad=True)
            z.earlier = y
            return z

        class Keep(Step):
            @staticmethod
            def forward(ctx, x, fetch):
                ctx.save_for_backward(fetch())
                return x * 1
            @staticmethod
            def backward(ctx, g):
                return g, None

        def saved_only(y):
            return Keep.apply(pa.ones(1, requires_grad=True), lambda: y)

        def in_metadata(y):
            z = pa.ones(1, requires_grad=True) * 1
            z.grad_fn.metadata["earlier"] = y.grad_fn
            return z

        steps = [saved_only, in_metadata,
                 Step.apply, hooked, through_view, as_grad, as_attribute, lambda y: y * y,
                 lambda y: y.view(1), lambda y: pa.cat([y]), lambda y: y.unbind()[0][None],
                 lambda y: y.detach().requires_grad_(), lambda y: y.data.requires_grad_(),
                 lambda y: pa.from_numpy(y.detach().numpy()).requires_grad_()]

        def run():
            for step in steps:
                for cyclic in (False, True):
                    x = pa.ones(1, requires_grad=True)
                    y = x.clone()
                    for _ in range(30_000):
                        y = step(y)
                    y.backward(retain_graph=True)
                    x.last = y if cyclic else None
                    del x, y
                gc.collect()
            print("done")

        threading.stack_size(512 * 1024)
        thread = threading.Thread(target=run)
        thread.start()
        thread.join()
    """,
    )
    assert output == "done"
