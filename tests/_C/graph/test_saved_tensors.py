"""Saving tensors for backward, and getting them back."""

import weakref

import pytest

import pyautograd as pa
from pyautograd.autograd import grad
from tests._C.support import (
    Exp,
    Square,
    assert_values,
    collector_off,
    const,
    function,
    interior,
    leaf,
)


def save_every_kind(ctx, x):
    y = x * 2
    ctx.save_for_backward(x, None, y, x + 1)
    return y


SavesEveryKind = function("SavesEveryKind", forward=save_every_kind)


def test_inputs_and_outputs_come_back_with_their_history():
    x = interior(1)
    y = SavesEveryKind.apply(x)
    saved_input, nothing, saved_output, intermediate = y.grad_fn.saved_tensors
    assert saved_input.grad_fn is x.grad_fn
    assert nothing is None
    assert saved_output.grad_fn is y.grad_fn
    assert_values(intermediate, [2])
    assert not intermediate.requires_grad


def test_a_saved_leaf_comes_back_as_itself():
    x = leaf()
    assert Square.apply(x).grad_fn.saved_tensors[0] is x
    assert x.sin().grad_fn._saved_self is x


def test_a_saved_output_keeps_its_position():
    def forward(ctx, x):
        outputs = x * 2, x * 3
        ctx.save_for_backward(outputs[1])
        return outputs

    node = function(forward=forward).apply(leaf())[0].grad_fn
    assert node.saved_tensors[0].output_nr == 1


def test_nothing_saved_is_an_empty_tuple_and_the_last_save_wins():
    def forward(ctx, x, y):
        ctx.save_for_backward(x, x)
        ctx.save_for_backward(y)
        return x + y

    assert function(forward=lambda ctx, x: x * 2).apply(leaf()).grad_fn.saved_tensors == ()
    y = leaf()
    result = function(forward=forward).apply(leaf(), y)
    assert [saved is y for saved in result.grad_fn.saved_tensors] == [True]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("f", "expected"), [(Square, 2), (Exp, 1)])
def test_backward_is_differentiable_through_what_was_saved(f, expected):
    x = leaf(0)
    (slope,) = grad(f.apply(x * 1), x, create_graph=True)
    assert_values(grad(slope, x)[0], [expected])


def test_a_saved_dirty_input_is_the_new_value_with_the_new_history():
    def forward(ctx, x):
        ctx.mark_dirty(x.exp_())
        ctx.save_for_backward(x)
        return x

    f = function(forward=forward, backward=lambda ctx, g: g * ctx.saved_tensors[0])
    x = leaf(0, 0)
    for whole in (True, False):
        base = x * 2
        f.apply(base if whole else base[1:])
        (slope,) = grad(base.sum(), x, create_graph=True)
        assert_values(grad(slope.sum(), x)[0], [4 * whole, 4])


def saving_intermediate(convert):
    def forward(ctx, x):
        ctx.save_for_backward(convert(x))
        return x * x

    return function("Shortcut", forward=forward, backward=lambda ctx, g: g * ctx.saved_tensors[0])


@pytest.mark.parametrize("seed", [const, leaf])
def test_differentiating_through_a_saved_intermediate_warns(seed):
    x = leaf(3)
    y = saving_intermediate(lambda x: 2 * x).apply(x) + x**3
    with pytest.warns(UserWarning, match=r"(?s)(?=.*Shortcut)(?=.*output)(?=.*attribute)"):
        (slope,) = grad(y, x, seed(1), create_graph=True)
        grad(slope, x)


@pytest.mark.filterwarnings("error")
def test_a_saved_intermediate_is_silent_where_it_is_harmless():
    x = leaf(3)
    assert_values(grad(saving_intermediate(lambda x: 2 * x).apply(x), x)[0], [6])
    y = saving_intermediate(lambda x: x > 0).apply(x)
    (slope,) = grad(y + x**3, x, create_graph=True)
    assert_values(grad(slope, x)[0], [18])


@pytest.mark.parametrize("op", [Exp.apply, pa.exp, lambda x: x.clone().exp_()])
def test_a_saved_output_makes_no_cycle(op):
    with collector_off():
        x = leaf()
        y = op(x)
        refs = weakref.ref(x), weakref.ref(y)
        del x, y
        assert [ref() for ref in refs] == [None, None]


def test_a_saved_view_of_an_output_makes_no_cycle():
    with collector_off():
        x = leaf()
        base = x.clone()
        base[:2].exp_()
        base[1:].mul_(base[:2].clone())
        ref = weakref.ref(x)
        del x, base
        assert ref() is None


CHANGES = {
    "itself": lambda x: x.add_(1),
    "view": lambda x: x[1:].add_(1),
    "detached": lambda x: x.detach().add_(1),
    "assignment": lambda x: x.__setitem__(0, 5.0),
    "out": lambda x: pa.add(x.detach(), 1, out=x.detach()),
    "shared-through-numpy": lambda x: pa.from_numpy(x.detach().numpy()).add_(1),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
@pytest.mark.parametrize(("op", "node"), [(Square.apply, "Square"), (pa.sin, "Sin")])
def test_a_change_through_any_alias_is_caught(op, node, change):
    x = interior(*range(7))
    for _ in range(4):
        x.add_(1)
    y = op(x)
    change(x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation") as error:
        y.sum().backward()
    for detail in (node, "7", "4", "5"):
        assert detail in str(error.value)


@pytest.mark.parametrize("op", [Exp.apply, pa.exp, pa.tanh, pa.sqrt])
def test_a_changed_output_is_caught(op):
    y = op(leaf())
    y.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


@pytest.mark.parametrize("batch", [lambda x: x[0].expand(2, 2, 3), lambda x: x.transpose(0, 1)])
def test_a_changed_batch_of_matrices_is_caught_unless_a_clone_was_multiplied(batch):
    x, weight = pa.ones(2, 2, 3), pa.ones(3, requires_grad=True)
    of_view, of_clone = batch(x) @ weight, batch(x).clone() @ weight
    x += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        of_view.sum().backward()
    assert_values(grad(of_clone.sum(), weight)[0], [4, 4, 4])


def test_a_change_to_something_that_backward_does_not_need_is_fine():
    x = leaf(0)
    y = x * 1
    z = y.exp() + y * const(3) + y / 2
    y.add_(5)
    assert_values(grad(z, x)[0], [4.5])


@pytest.mark.parametrize("op", [Square.apply, pa.square])
def test_backward_frees_what_was_saved_unless_the_graph_is_retained(op):
    x = leaf(3)
    y = op(x)
    y.backward(retain_graph=True)
    y.backward()
    assert_values(x.grad, [12])
    with pytest.raises(RuntimeError, match="a second time"):
        y.backward()


def test_reading_what_was_freed_is_an_error():
    y, z = Square.apply(leaf(3)), leaf(3).sin()
    (y + z).backward()
    for read in (lambda: y.grad_fn.saved_tensors, lambda: z.grad_fn._saved_self):
        with pytest.raises(RuntimeError, match="a second time"):
            read()


def test_a_graph_that_saved_nothing_runs_twice():
    x = leaf(1)
    y = (x + 1).view(1, 1).sum()
    y.backward()
    y.backward()
    assert_values(x.grad, [2])


def test_freeing_goes_node_by_node():
    first = Square.apply(leaf(3))
    second = Square.apply(first)
    visited = []

    def between(_):
        visited.append(len(first.grad_fn.saved_tensors))
        with pytest.raises(RuntimeError, match="a second time"):
            second.grad_fn.saved_tensors

    first.register_hook(between)
    second.backward()
    assert visited == [1]


@pytest.mark.parametrize("retain", [False, True])
def test_saved_tensors_can_be_freed_early(retain):
    alive = []

    def forward(ctx, x):
        scratch = x * 2
        ctx.save_for_backward(scratch)
        return x * x

    def backward(ctx, g):
        (scratch,) = ctx.saved_tensors
        ctx.maybe_clear_saved_tensors()
        try:
            alive.append(len(ctx.saved_tensors) == 1)
        except RuntimeError:
            alive.append(False)
        return g * scratch

    x = leaf(3)
    function(forward=forward, backward=backward).apply(x).backward(retain_graph=retain)
    assert alive == [retain]
    assert_values(x.grad, [6])


def test_saved_variables_is_a_deprecated_alias():
    x = leaf()
    y = Square.apply(x)
    with pytest.warns(DeprecationWarning, match="saved_tensors"):
        assert y.grad_fn.saved_variables[0] is x


@pytest.mark.parametrize(
    ("op", "raw"),
    [
        (Square.apply, lambda node: node._raw_saved_tensors[0]),
        (lambda x: x**2, lambda node: node._raw_saved_self),
    ],
)
def test_hooks_can_be_set_on_one_saved_tensor(op, raw):
    x, calls = leaf(3), []
    y = op(x)
    raw(y.grad_fn).register_hooks(
        lambda t: calls.append("pack") or t.tolist(), lambda v: calls.append("unpack") or const(*v)
    )
    assert calls == ["pack"]
    with pytest.raises(RuntimeError):
        raw(y.grad_fn).register_hooks(lambda t: t, lambda t: t)
    assert_values(grad(y, x)[0], [6])
    assert calls == ["pack", "unpack"]


@pytest.mark.parametrize("op", [Square.apply, lambda x: x**2])
def test_hooks_can_be_set_for_a_block_and_keep_the_history(op):
    x, packed = leaf(3), []
    with pa.autograd.graph.saved_tensors_hooks(
        lambda t: packed.append(t.tolist()) or packed[-1], lambda v: const(*v)
    ):
        y = op(x * 1)
    op(x)
    assert packed == [[3]]
    (slope,) = grad(y, x, create_graph=True)
    assert_values(slope, [6])
    assert_values(grad(slope, x)[0], [2])


def test_built_in_nodes_show_what_they_hold():
    a, b = leaf(2), leaf(5)
    product, power = a * b, a.exp()
    assert product.grad_fn._saved_self is a and product.grad_fn._saved_other is b
    assert power.grad_fn._saved_result.grad_fn is power.grad_fn
    assert {"_saved_self", "_saved_other"} <= set(dir(product.grad_fn))
    assert not hasattr(power.grad_fn, "_saved_self")
    assert (a * const(5)).grad_fn._saved_self is None


def test_the_ctx_fields_can_be_written_and_read():
    def forward(ctx, x):
        mask = x * 0
        fields = {
            "to_save": (x,),
            "non_differentiable": (mask,),
            "dirty_tensors": (x,),
            "saved_for_forward": (x,),
        }
        for name, value in fields.items():
            assert getattr(ctx, name) is None
            setattr(ctx, name, value)
            assert getattr(ctx, name)[0] is value[0]
        return x.mul_(2), mask

    x = interior(1)
    y, mask = function(forward=forward).apply(x)
    ctx = y.grad_fn
    assert y is x and not mask.requires_grad
    assert_values(ctx.saved_tensors[0], [2])
    assert (ctx.to_save, ctx.non_differentiable, ctx.dirty_tensors) == (None, None, None)
    assert ctx.saved_for_forward is None
    assert ctx.needs_input_grad == (True,)
    ctx.needs_input_grad = (False,)
    assert ctx.needs_input_grad == (False,)
