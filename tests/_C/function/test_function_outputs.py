"""What becomes of the values that a Function's forward returns."""

import pytest

import pyautograd as pa
from pyautograd.autograd import grad
from tests._C.support import (
    DoubleInPlace,
    Identity,
    assert_values,
    const,
    function,
    interior,
    leaf,
)


@pytest.mark.parametrize(
    ("dtype", "differentiable"),
    [
        (pa.float16, True),
        (pa.float32, True),
        (pa.complex128, True),
        (pa.int64, False),
        (pa.uint8, False),
        (pa.bool, False),
    ],
    ids=str,
)
def test_only_floating_and_complex_outputs_are_differentiable(dtype, differentiable):
    y = function(forward=lambda ctx, x: x.to(dtype)).apply(leaf())
    assert y.requires_grad is differentiable
    assert (y.grad_fn is not None) is differentiable


def test_an_output_can_be_marked_non_differentiable():
    def forward(ctx, x):
        mask = x * 0
        ctx.mark_non_differentiable(mask)
        return mask, x * 2

    x = leaf(1)
    mask, y = function(forward=forward, backward=lambda ctx, _, g: g * 2).apply(x)
    assert not mask.requires_grad and mask.grad_fn is None
    assert_values(grad(y + mask, x)[0], [2])


@pytest.mark.parametrize("make", [leaf, interior])
def test_a_non_differentiable_input_comes_back_detached(make):
    def forward(ctx, x):
        ctx.mark_non_differentiable(x)
        return x

    x = make()
    history = x.grad_fn
    y = function(forward=forward).apply(x)
    assert y is not x and not y.requires_grad and y.data_ptr() == x.data_ptr()
    assert x.requires_grad and x.grad_fn is history


def test_an_input_comes_back_as_a_view_with_its_own_hooks():
    x = leaf(1)
    y = Identity.apply(x)
    assert y is not x and y._base is x and y.data_ptr() == x.data_ptr()
    assert x.is_leaf and y.grad_fn.name() == "IdentityBackward"
    y.register_hook(lambda g: g * 10)
    (y + x).backward()
    assert_values(x.grad, [11])
    with pa.no_grad():
        x.add_(1)
    assert y._version == x._version == 1


def test_a_constant_input_returned_beside_a_variable_stays_constant():
    c = const()
    y = function(forward=lambda ctx, x, c: c).apply(leaf(), c)
    assert y.requires_grad and y is not c
    assert not c.requires_grad and c.grad_fn is None


def test_an_input_returned_twice_gives_two_outputs():
    f = function(forward=lambda ctx, x: (x, x), backward=lambda ctx, a, b: a + 10 * b)
    x = leaf(1)
    a, b = f.apply(x)
    assert (a.output_nr, b.output_nr) == (0, 1)
    assert_values(grad(2 * a + 3 * b, x)[0], [32])


def test_the_ctx_style_may_save_an_input_that_it_returns():
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x

    x = leaf(3)
    function(forward=forward, backward=lambda ctx, g: g * ctx.saved_tensors[0]).apply(x).backward()
    assert_values(x.grad, [3])


@pytest.mark.parametrize("make", [leaf, interior])
def test_a_captured_parameter_keeps_its_history(make):
    parameter, x = make(5), leaf(1)
    history = parameter.grad_fn
    y = function(forward=lambda ctx, x: parameter, backward=lambda ctx, g: g * 7).apply(x)
    assert y is not parameter and y.data_ptr() == parameter.data_ptr()
    assert parameter.grad_fn is history
    assert [g.item() for g in grad(y + parameter * 2, (x, parameter))] == [7, 2]


def test_a_new_tensor_returned_twice_is_one_object():
    f = function(forward=lambda ctx, x: (x * 2,) * 2, backward=lambda ctx, a, b: 2 * (a + b))
    x = leaf(1)
    a, b = f.apply(x)
    assert a is b
    assert_values(grad(a + 3 * b, x)[0], [8])


def test_a_dirty_input_comes_back_itself_with_new_history():
    x = leaf(1, 2)
    y = x * 3
    earlier = y.grad_fn
    assert DoubleInPlace.apply(y) is y
    assert y.grad_fn.name() == "DoubleInPlaceBackward"
    assert y.grad_fn.next_functions[0][0] is earlier
    assert_values(grad(y.sum(), x)[0], [6, 6])


@pytest.mark.parametrize("make", [const, interior])
def test_marking_dirty_bumps_the_version_of_a_change_made_through_numpy(make):
    def forward(ctx, x):
        x.detach().numpy()[...] = 0
        ctx.mark_dirty(x)
        return x

    x = make()
    function(forward=forward).apply(x)
    assert x._version == 1


def test_a_dirty_view_rewrites_the_history_of_its_base():
    x = leaf(1, 2, 3)
    base = x.clone()
    sibling, view = base[:2], base[1:]
    assert DoubleInPlace.apply(view) is view
    assert_values(base, [1, 4, 6])
    assert_values(grad(base.sum(), x, retain_graph=True)[0], [1, 2, 2])
    assert_values(grad(sibling.sum(), x, retain_graph=True)[0], [1, 2, 0])
    assert_values(grad(view.sum(), x)[0], [0, 2, 2])


@pytest.mark.parametrize("position", [0, 1])
@pytest.mark.parametrize("through_view", [False, True])
def test_a_dirty_constant_joins_the_graph(position, through_view):
    def forward(ctx, *args):
        ctx.mark_dirty(args[position])
        return args[position].add_(3 * args[1 - position])

    def backward(ctx, g):
        return (g, 3 * g) if position == 0 else (3 * g, g)

    x, base = leaf(1, 2), const(0, 0, 0) if through_view else const(0, 0)
    args = [x]
    args.insert(position, base[1:] if through_view else base)
    function(forward=forward, backward=backward).apply(*args)
    assert_values(grad(base.sum(), x)[0], [3, 3])


def test_a_dirty_input_may_be_a_later_output():
    def forward(ctx, x):
        ctx.mark_dirty(x)
        return x * 5, x.mul_(2)

    x = leaf(1)
    y = x.clone()
    first, second = function(forward=forward, backward=lambda ctx, a, b: 5 * a + 2 * b).apply(y)
    assert second is y and y.output_nr == 1
    assert_values(grad(first + 10 * y, x)[0], [25])


def test_a_leaf_may_be_dirtied_while_nothing_is_recorded():
    x = leaf(1)
    with pa.no_grad():
        DoubleInPlace.apply(x)
    assert x.is_leaf and x.requires_grad
    assert_values(x, [2])


def test_a_dirty_tensor_that_is_no_input_warns():
    def forward(ctx, x):
        y = x * 2
        ctx.mark_dirty(y)
        return y

    with pytest.warns(UserWarning, match="Stray"):
        function("Stray", forward=forward).apply(leaf())


def under_no_grad(base):
    with pa.no_grad():
        return base[:2]


UNWRITABLE_VIEWS = {
    "input-returned": (Identity.apply, "Function"),
    "made-in-function": (function(forward=lambda ctx, x: x[:2]).apply, "Function"),
    "view-of-such-a-view": (lambda base: Identity.apply(base)[:2], "Function"),
    "unbind": (lambda base: base.unbind()[0], "several|multiple"),
    "split": (lambda base: base.split(2)[0], "several|multiple"),
    "chunk": (lambda base: base.chunk(3)[1], "several|multiple"),
    "no_grad": (under_no_grad, "no_grad"),
}


@pytest.mark.parametrize(("make", "case"), UNWRITABLE_VIEWS.values(), ids=UNWRITABLE_VIEWS)
def test_some_views_cannot_be_changed_while_recording(make, case):
    base = interior(1, 2, 3)
    view = make(base)
    with pytest.raises(RuntimeError, match=rf"(?s)(?=.*({case}))(?=.*clone)"):
        view.mul_(leaf(2)[0])
    assert_values(base, [1, 2, 3])
    assert base._version == 0
    view.clone().mul_(2)
    with pa.no_grad():
        view.mul_(2)
    assert base._version == 1


@pytest.mark.parametrize("name", ["input-returned", "made-in-function", "unbind", "split"])
def test_such_a_view_cannot_be_used_after_its_base_changes(name):
    make, case = UNWRITABLE_VIEWS[name]
    base = interior()
    view = make(base)
    base.mul_(2)
    with pytest.raises(RuntimeError, match=case):
        view * 2


def test_a_view_of_a_temporary_keeps_the_functions_backward():
    f = function(forward=lambda ctx, x: (x * 2)[:], backward=lambda ctx, g: g * 7)
    x = leaf(1)
    assert_values(grad(f.apply(x), x)[0], [7])


def test_a_dirty_output_can_be_non_differentiable():
    def forward(ctx, x):
        ctx.mark_dirty(x)
        ctx.mark_non_differentiable(x)
        return x.round_()

    x = leaf(1.2)
    y = x * 2
    assert not function(forward=forward).apply(y).requires_grad
    assert_values(grad(y * x, x)[0], [2])
