"""Defining a Function and applying it."""

import weakref

import pytest

import pyautograd as pa
from pyautograd.autograd import Function, forward_ad, grad
from pyautograd.autograd.function import FunctionCtx, once_differentiable
from tests._C.support import (
    Boom,
    Exp,
    Marker,
    Square,
    assert_values,
    boom,
    collector_off,
    const,
    function,
    leaf,
)


class Affine(Function):
    @staticmethod
    def forward(x, scale=2.0, shift=1.0):
        return x * scale + shift

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.inputs = inputs[1:]

    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.inputs[0], None, None


def test_forward_may_take_the_ctx():
    x = leaf(1, 2)
    y = Square.apply(x)
    y.sum().backward()
    assert_values(y, [1, 4])
    assert_values(x.grad, [2, 4])


def test_setup_context_gets_the_inputs_and_the_output():
    seen = []
    f = function(
        forward=lambda x, n: (x * n, "tag"),
        setup_context=lambda ctx, inputs, output: seen.extend([ctx, inputs, output]),
    )
    x = leaf()
    y, _ = f.apply(x, 3)
    ctx, inputs, output = seen
    assert ctx is y.grad_fn
    assert type(inputs) is tuple and inputs[0] is x and inputs[1] == 3
    assert output[0] is y and output[1] == "tag"


@pytest.mark.parametrize(
    ("args", "kwargs", "filled"),
    [
        ((), {}, (2.0, 1.0)),
        ((5.0,), {}, (5.0, 1.0)),
        ((), {"shift": 7.0}, (2.0, 7.0)),
        ((), {"shift": 7.0, "scale": 3.0}, (3.0, 7.0)),
    ],
)
def test_setup_context_sees_keywords_and_defaults_in_order(args, kwargs, filled):
    x = leaf(1)
    y = Affine.apply(x, *args, **kwargs)
    assert y.grad_fn.inputs == filled
    assert y.grad_fn.needs_input_grad == (True, False, False)
    assert_values(grad(y, x)[0], [filled[0]])


@pytest.mark.parametrize("f", [Square, Affine])
def test_a_tensor_given_by_keyword_gets_its_gradient(f):
    x = leaf(1)
    assert_values(grad(f.apply(x=x), x)[0], [2])


def test_keywords_take_their_positions_in_the_ctx_style():
    f = function(forward=lambda ctx, a, b: a + 2 * b, backward=lambda ctx, g: (g, 2 * g))
    a, b = leaf(1), leaf(1)
    f.apply(b=b, a=a).backward()
    assert_values(a.grad, [1])
    assert_values(b.grad, [2])


def test_a_keyword_may_skip_a_default_in_the_ctx_style():
    f = function(forward=lambda ctx, x, scale=2.0, shift=1.0: x * scale + shift)
    assert_values(f.apply(leaf(1), shift=5.0), [7])


@pytest.mark.parametrize("f", [Square, Affine])
def test_an_unknown_or_repeated_keyword_is_refused(f):
    with pytest.raises(TypeError, match="bogus"):
        f.apply(leaf(), bogus=1)
    with pytest.raises(TypeError, match="'x'"):
        f.apply(leaf(), x=leaf())


def test_a_subclass_inherits_the_methods_and_gets_its_own_node_class():
    class Child(Exp):
        pass

    x = leaf(0)
    y = Child.apply(x)
    assert y.grad_fn.name() == "ChildBackward"
    assert y.grad_fn._forward_cls is Child
    assert_values(grad(y, x)[0], [1])


def test_methods_replaced_after_the_class_is_made_are_used():
    f = function(forward=lambda ctx, x: x * 2, backward=lambda ctx, g: g * 2)
    x = leaf(1)
    f.apply(x).backward()
    f.forward = staticmethod(lambda ctx, x: x * 5)
    f.backward = staticmethod(lambda ctx, g: g * 5)
    y = f.apply(x)
    assert_values(y, [5])
    assert_values(grad(y, x)[0], [5])


@pytest.mark.parametrize("style", ["ctx", "setup_context"])
def test_neither_mode_records_inside(style):
    seen = []

    def look(x):
        y = x * 2
        seen.append((pa.is_grad_enabled(), y.requires_grad, forward_ad.unpack_dual(y).tangent))
        return y

    if style == "ctx":
        members = {"forward": lambda ctx, x: look(x)}
    else:
        members = {"forward": look, "setup_context": lambda ctx, inputs, output: look(*inputs)}
    with forward_ad.dual_level():
        function(**members, jvp=lambda ctx, t: 2 * t).apply(forward_ad.make_dual(leaf(), const()))
    assert set(seen) == {(False, False, None)}


@pytest.mark.parametrize("enabled", [True, False])
@pytest.mark.parametrize(
    "members",
    [{"forward": boom}, {"forward": lambda x: x * 2, "setup_context": boom}],
    ids=["forward", "setup_context"],
)
def test_modes_come_back_after_an_exception(members, enabled):
    with pa.set_grad_enabled(enabled), forward_ad.dual_level():
        with pytest.raises(Boom):
            function(**members).apply(leaf())
        assert pa.is_grad_enabled() is enabled
        dual = forward_ad.make_dual(const(1), const(1))
        assert_values(forward_ad.unpack_dual(dual * 3).tangent, [3])


def test_other_objects_pass_through_and_keep_their_position():
    marker, items = Marker(), [1, 2]
    f = function(
        forward=lambda ctx, a, x, b: (b, x * 2, None, a),
        backward=lambda ctx, _b, g, _none, _a: (None, g * 2, None),
    )
    x = leaf(1)
    b, y, nothing, a = f.apply(marker, x, items)
    assert a is marker and b is items and nothing is None
    assert y.output_nr == 1
    assert_values(grad(y, x)[0], [2])


def test_only_a_tuple_is_several_outputs():
    single = function(forward=lambda ctx, x: (x * 2,)).apply(leaf())
    assert type(single) is tuple and single[0].requires_grad
    listed = function(forward=lambda ctx, x: [x * 2, x * 3]).apply(leaf())
    assert type(listed) is list and not any(y.requires_grad for y in listed)


@pytest.mark.parametrize("result", [None, (), 3, "text"])
def test_a_function_need_not_return_a_tensor(result):
    assert function(forward=lambda ctx, x: result).apply(leaf()) == result


def test_a_function_need_not_take_a_tensor():
    assert not function(forward=lambda ctx: const()).apply().requires_grad


CONTAINERS = {
    "list": lambda t: [t],
    "tuple": lambda t: (1, t),
    "dict": lambda t: {"weight": t},
    "nested": lambda t: [{"weight": (t,)}],
}


@pytest.mark.parametrize("wrap", CONTAINERS.values(), ids=CONTAINERS)
def test_a_gradient_lost_inside_a_container_warns(wrap):
    f = function("Hidden", forward=lambda ctx, x, extra: x * 2)
    with pytest.warns(UserWarning, match=r"(?s)(?=.*Hidden)(?=.*\b1\b)"):
        f.apply(leaf(), wrap(leaf()))
    with pytest.warns(UserWarning, match="Hidden"):
        f.apply(const(), wrap(leaf()))


@pytest.mark.filterwarnings("error")
def test_a_container_that_loses_no_gradient_is_silent():
    f = function(forward=lambda ctx, x, extra: x * 2)
    cyclic = [const()]
    cyclic.append(cyclic)
    assert f.apply(leaf(), cyclic).requires_grad
    with pa.no_grad():
        assert not f.apply(leaf(), [leaf()]).requires_grad


def test_needs_input_grad_has_a_bool_for_each_argument():
    seen = []

    def forward(ctx, *args):
        seen.append(ctx.needs_input_grad)
        return args[0] * 2

    y = function(forward=forward).apply(leaf(), 3, const(), None, leaf() * 2)
    assert seen == [y.grad_fn.needs_input_grad] == [(True, False, False, False, True)]
    assert all(type(flag) is bool for flag in seen[0])


@pytest.mark.parametrize(("make", "enabled"), [(const, True), (leaf, False)])
def test_an_unrecorded_call_keeps_nothing_alive(make, enabled):
    kept = []

    def forward(ctx, x):
        ctx.marker, scratch = Marker(), x + 1
        ctx.save_for_backward(x, scratch)
        kept.extend(weakref.ref(item) for item in (ctx, ctx.marker, x, scratch))
        return x * 2

    f = function(forward=forward)
    with collector_off(), pa.set_grad_enabled(enabled):
        y = f.apply(make())
        assert [ref() for ref in kept] == [None] * 4
    assert y.grad_fn is None and not y.requires_grad


def test_the_ctx_is_the_grad_fn():
    seen = []

    def forward(ctx, x):
        seen.append(ctx)
        ctx.anything = "kept"
        return x * 2

    f = function("Twice", forward=forward)
    node = f.apply(leaf()).grad_fn
    assert node is seen[0] and node.anything == "kept"
    assert type(node) is f._backward_cls and type(node).__name__ == "TwiceBackward"
    assert node._forward_cls is f
    assert isinstance(node, FunctionCtx)


@pytest.mark.parametrize(
    "name", ["x", "shape", "dtype", "dim", "params", "input", "inputs", "output", "op", "name"]
)
def test_common_attribute_names_are_free_for_the_user(name):
    def forward(ctx, x):
        setattr(ctx, name, 4.0)
        return x * 4

    x = leaf(1)
    function(forward=forward, backward=lambda ctx, g: g * getattr(ctx, name)).apply(x).backward()
    assert_values(x.grad, [4])


def test_a_ctx_stays_usable_after_its_output_dies():
    x = leaf(3)
    node = Square.apply(x).grad_fn
    assert node.saved_tensors[0] is x
    assert node.next_functions[0][0].variable is x
    assert node.metadata == {}
    node.register_hook(print).remove()
    assert_values(node.apply(const(1)), [6])


def test_apply_jvp_calls_jvp():
    f = function(forward=lambda ctx, x: x * 2, jvp=lambda ctx, t: t * 2)
    assert_values(f.apply(leaf()).grad_fn.apply_jvp(const(4)), [8])


def test_vjp_is_another_name_for_backward():
    x = leaf(1)
    function(forward=lambda ctx, x: x * 2, vjp=lambda ctx, g: g * 2).apply(x).backward()
    assert_values(x.grad, [2])


def test_a_missing_rule_matters_only_when_it_is_needed():
    x = leaf(1)
    unused = function(forward=lambda ctx, x: x * 2).apply(x)
    assert_values(grad((unused * 3).sum(), unused)[0], [3])


def test_an_instance_warns_and_cannot_be_called():
    with pytest.warns(DeprecationWarning, match="Square"):
        instance = Square()
    with pytest.raises(RuntimeError, match=r"(?s)(?=.*apply)(?=.*legacy)"):
        instance(leaf())


def test_once_differentiable_runs_unrecorded():
    seen = []

    @once_differentiable
    def backward(ctx, g):
        seen.append((pa.is_grad_enabled(), (g * 2).requires_grad))
        return g * 2, None

    x = leaf(1)
    y = function(forward=lambda ctx, x, n: x * 2, backward=backward).apply(x, 2)
    assert_values(grad(y, x, leaf(1), create_graph=True)[0], [2])
    assert seen == [(False, False)]
    assert backward.__name__ == "backward"


def test_once_differentiable_adds_no_history_to_a_first_derivative():
    f = function(forward=lambda ctx, x: x * 2, backward=once_differentiable(lambda ctx, g: g * 2))
    x = leaf(1)
    assert not grad(f.apply(x), x)[0].requires_grad
