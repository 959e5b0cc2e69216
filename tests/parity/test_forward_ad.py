"""Dual tensors, and custom Functions on them, behave as PyTorch's do."""

import pytest

from tests.parity.scenarios import Scenarios, assert_same_outcome, values

scenarios = Scenarios()


def dual(torch, *shape, seed=0, requires_grad=False):
    primal = values(torch, *shape, seed=seed).requires_grad_(requires_grad)
    return torch.autograd.forward_ad.make_dual(primal, values(torch, *shape, seed=seed + 100))


def unpack(torch, *tensors):
    return [tuple(torch.autograd.forward_ad.unpack_dual(tensor)) for tensor in tensors]


def function(torch, forward, jvp):
    members = {"forward": staticmethod(forward), "jvp": staticmethod(jvp)}
    return type("Custom", (torch.autograd.Function,), members).apply


@scenarios.add
def tangent_is_the_given_tensor(torch):
    primal, tangent = values(torch, 3), values(torch, 3, seed=1)
    made = torch.autograd.forward_ad.make_dual(primal, tangent)
    [(unpacked, found)] = unpack(torch, made)
    return found is tangent, made._base is primal, unpacked._base is primal, unpack(torch, primal)


@scenarios.add
def in_place_change_reaches_the_given_tensors(torch):
    primal, tangent = values(torch, 3), values(torch, 3, seed=1)
    made = torch.autograd.forward_ad.make_dual(primal, tangent)
    made.mul_(made.sin())
    return primal, tangent, unpack(torch, made)[0][1] is tangent


@scenarios.add
def unpacked_parts_alias_the_dual(torch):
    x = dual(torch, 3)
    [(primal, tangent)] = unpack(torch, x)
    primal.add_(1)
    tangent.mul_(2)
    return unpack(torch, x, primal, primal[0], tangent, x * x)


@scenarios.add
def write_into_view_of_plain_tensor(torch):
    base = torch.zeros(3, 2, dtype=torch.float64)
    column, row = base[:, 0], base[1]
    column.copy_(dual(torch, 3))
    first = [t.clone() for _, t in unpack(torch, base, column, row)]
    row *= dual(torch, 2, seed=1)
    return first, unpack(torch, base, column, row)


@scenarios.add
def write_into_view_of_dual(torch):
    x = dual(torch, 2, 3)
    view = x.t()[1:]
    view.mul_(dual(torch, 2, seed=1))
    x[0, 0] = 7
    return unpack(torch, x, view)


@scenarios.add
def dual_of_a_slice(torch):
    base = values(torch, 4)
    made = torch.autograd.forward_ad.make_dual(base[1:3], values(torch, 2, seed=1))
    made[0] *= 3
    return unpack(torch, made, made[1], base)


@scenarios.add
def tangent_with_other_strides(torch):
    made = torch.autograd.forward_ad.make_dual(values(torch, 2, 3), values(torch, 3, 2).t())
    flat = made.view(-1)
    flat[1] *= 2
    return unpack(torch, made, flat, made.as_strided((2, 2), (1, 2)))


@scenarios.add
def tangent_of_a_reshaped_view_follows_its_base(torch):
    made = torch.autograd.forward_ad.make_dual(values(torch, 2, 3), values(torch, 3, 2).t())
    flat = made.view(-1)
    unpack(torch, made)[0][1].mul_(2)
    return unpack(torch, flat)


@scenarios.add
def expanded_tangent(torch):
    made = torch.autograd.forward_ad.make_dual(values(torch, 3), values(torch).expand(3))
    made[0] *= 2
    return unpack(torch, made)


@scenarios.add
def tangent_that_is_the_primal(torch):
    primal = values(torch, 3)
    return unpack(torch, torch.autograd.forward_ad.make_dual(primal, primal).sin())


@scenarios.add
def other_dtypes(torch):
    made = dual(torch, 3)
    return unpack(torch, made.float(), made.long(), made > 1, made * 1j)


@scenarios.add
def results_do_not_share_tangents(torch):
    x = dual(torch, 3)
    results = [x + 1, x.clone(), x * 1, x - torch.zeros(2, 3), x.sum().expand(1) + 0]
    for result in results:
        result.mul_(2)
    return unpack(torch, x, *results)


@scenarios.add
def constants_clear_the_tangent(torch):
    filled, zeroed, copied = (dual(torch, 3, seed=seed) for seed in range(3))
    return unpack(torch, filled.fill_(2), zeroed.zero_(), copied.copy_(values(torch, 3)))


@scenarios.add
def detaching(torch):
    x, y = dual(torch, 3), dual(torch, 3) * 2
    return unpack(torch, x.detach(), x.data, x.detach()[0], y.detach_(), y * 2, x)


@scenarios.add
def write_through_detached_alias(torch):
    x = dual(torch, 3)
    x.detach().mul_(2)
    return unpack(torch, x)


@scenarios.add
def no_grad_keeps_tangents(torch):
    x = dual(torch, 3, requires_grad=True)
    with torch.no_grad():
        y = x.sin()
        y[0] *= 2
    return unpack(torch, y), y.requires_grad


@scenarios.add
def inference_mode_drops_tangents(torch):
    x = dual(torch, 3)
    with torch.inference_mode():
        y = x.sin()
    return unpack(torch, y)


@scenarios.add
def shape_changed_in_place(torch):
    x = dual(torch, 2, 3) * 2
    x.t_().unsqueeze_(0)
    x[0, 1] *= 3
    return unpack(torch, x)


@scenarios.add
def shape_of_a_view_changed_in_place(torch):
    x = dual(torch, 2, 3)
    x.t_()
    x[0] *= 3
    return unpack(torch, x)


@scenarios.add
def several_views(torch):
    x = dual(torch, 4) * 2
    first, second = x.chunk(2)
    return unpack(torch, first * second, *x.unbind())


@scenarios.add
def factories_have_no_tangent(torch):
    x = dual(torch, 3)
    return unpack(torch, torch.zeros_like(x), torch.ones_like(x), x.new_ones(2))


@scenarios.add
def forward_over_reverse(torch):
    x = dual(torch, 3, requires_grad=True)
    y = (x.exp() * x.sin() * x[0]).tanh().sum()
    return unpack(torch, *torch.autograd.grad(y, x))


@scenarios.add
def forward_over_reverse_through_in_place(torch):
    x = dual(torch, 3, requires_grad=True)
    y = x.clone()
    y.sin_()
    y[1:] *= x[:2]
    return unpack(torch, *torch.autograd.grad((y * y).sum(), x))


@scenarios.add
def dual_gradient(torch):
    x = values(torch, 3).requires_grad_()
    return unpack(torch, *torch.autograd.grad(x[1:].exp() * x[0], x, dual(torch, 2)))


@scenarios.add
def reverse_over_forward(torch):
    x, v = values(torch, 3).requires_grad_(), values(torch, 3, seed=1).requires_grad_()
    y = torch.autograd.forward_ad.make_dual(x, v).sin() * x
    y[0] = y[1] * y[2].detach()
    [(_, tangent)] = unpack(torch, y)
    return torch.autograd.grad((tangent * tangent).sum(), (x, v))


@scenarios.add
def unpacked_primal_keeps_its_history(torch):
    x = values(torch, 3).requires_grad_()
    [(primal, tangent)] = unpack(torch, torch.autograd.forward_ad.make_dual(x, values(torch, 3)))
    return torch.autograd.grad((primal * primal).sum(), x), tangent.requires_grad


@scenarios.add
def saved_tensor_hooks_keep_tangents(torch):
    x = dual(torch, 3, requires_grad=True)
    with torch.autograd.graph.saved_tensors_hooks(lambda t: t, lambda t: t):
        y = (x * x).sin().sum()
    return unpack(torch, *torch.autograd.grad(y, x))


@scenarios.add
def nested_level(torch):
    with torch.autograd.forward_ad.dual_level():
        pass


@scenarios.add
def dual_of_a_dual(torch):
    torch.autograd.forward_ad.make_dual(dual(torch, 3), values(torch, 3))


@scenarios.add
def dual_as_tangent(torch):
    torch.autograd.forward_ad.make_dual(values(torch, 3), dual(torch, 3))


@scenarios.add
def tangent_of_another_shape(torch):
    torch.autograd.forward_ad.make_dual(values(torch, 3), values(torch, 2))


@scenarios.add
def integer_primal(torch):
    torch.autograd.forward_ad.make_dual(torch.arange(3), values(torch, 3))


@scenarios.add
def jvp_arguments(torch):
    seen = []

    def forward(ctx, a, number, b, index):
        ctx.save_for_forward(b, None)
        return a * b, "text", index + 1

    def jvp(ctx, *tangents):
        seen.extend([tangents[:3], ctx.saved_tensors])
        return tangents[0] * ctx.saved_tensors[0], None, None

    a, b = dual(torch, 3), values(torch, 3, seed=1)
    product, text, index = function(torch, forward, jvp)(a, 2, b, torch.arange(3))
    return seen, text, unpack(torch, product, index)


@scenarios.add
def jvp_without_materializing(torch):
    seen = []

    def forward(ctx, a, b):
        ctx.set_materialize_grads(False)
        return a + b

    def jvp(ctx, a, b):
        seen.append(b)
        return a.clone()

    return unpack(torch, function(torch, forward, jvp)(dual(torch, 3), values(torch, 3))), seen


def doubled_in_place(ctx, x, *others):
    ctx.mark_dirty(x)
    return x.mul_(2)


@scenarios.add
def dirty_input(torch):
    base = dual(torch, 3)
    view = base[1:]
    result = function(torch, doubled_in_place, lambda ctx, t: t.mul_(2))(view)
    return result is view, unpack(torch, base, view)


@scenarios.add
def dirty_input_gains_a_tangent(torch):
    base = values(torch, 3)
    add = function(torch, doubled_in_place, lambda ctx, own, other: own.add_(other))
    return unpack(torch, add(base[1:], dual(torch, 2)), base)


@scenarios.add
def dirty_input_with_a_new_tangent(torch):
    function(torch, doubled_in_place, lambda ctx, t: t * 2)(dual(torch, 3))


@scenarios.add
def view_output(torch):
    x = dual(torch, 3)
    view = function(torch, lambda ctx, x: x[1:], lambda ctx, t: t[1:])(x)
    x.mul_(2)
    return unpack(torch, view)


@scenarios.add
def view_output_with_a_new_tangent(torch):
    function(torch, lambda ctx, x: x[1:], lambda ctx, t: t[1:].clone())(dual(torch, 3))


@scenarios.add
def input_returned(torch):
    return unpack(
        torch, function(torch, lambda ctx, x: x, lambda ctx, t: t.view_as(t))(dual(torch, 3))
    )


@scenarios.add
def tangent_returned_as_it_came(torch):
    x = dual(torch, 3)
    return unpack(torch, function(torch, lambda ctx, x: x + 1, lambda ctx, t: t)(x), x)


@scenarios.add
def too_many_tangents(torch):
    function(torch, lambda ctx, x: x * 2, lambda ctx, t: (t * 2, t * 2))(dual(torch, 3))


@scenarios.add
def tangent_for_non_differentiable_output(torch):
    def forward(ctx, x):
        y = x * 2
        ctx.mark_non_differentiable(y)
        return y

    function(torch, forward, lambda ctx, t: t * 2)(dual(torch, 3))


@scenarios.add
def tangent_of_the_wrong_shape(torch):
    function(torch, lambda ctx, x: x * 2, lambda ctx, t: t[1:] * 2)(dual(torch, 3))


@scenarios.add
def missing_jvp(torch):
    function(torch, lambda ctx, x: x * 2, torch.autograd.Function.jvp)(dual(torch, 3))


@pytest.mark.parametrize("scenario", scenarios)
def test_inside_a_dual_level(scenario):
    def run(torch):
        with torch.autograd.forward_ad.dual_level():
            return scenario(torch)

    assert_same_outcome(run)
