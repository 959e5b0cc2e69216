"""Custom Functions under transforms."""

import gc
import itertools
import weakref

import numpy as np
import pytest

import pyautograd
from pyautograd import func
from pyautograd.autograd import Function, functional
from pyautograd.autograd.function import once_differentiable
from pyautograd.testing import assert_close
from tests.func.helpers import CtxSquare, Cube, NumpyExp, ScaleInPlace, loop, sample, scalar


def derived(base, **members):
    methods = {k: staticmethod(v) if callable(v) else v for k, v in members.items()}
    return type("Custom", (base,), methods)


def forward_derivative(f):
    return lambda x: func.jvp(f, (x,), (pyautograd.ones_like(x),))[1]


MODES = {"reverse": func.grad, "forward": forward_derivative}


@pytest.mark.parametrize("order", [1, 2, 3])
@pytest.mark.parametrize("mapped", [False, True], ids=["alone", "mapped"])
def test_every_nesting_of_the_two_modes(order, mapped):
    x = pyautograd.tensor([2.0, 3.0], dtype=pyautograd.float64)
    for function, expected in [(Cube, [3 * x * x, 6 * x, 6 + 0 * x]), (NumpyExp, [x.exp()] * 3)]:
        for modes in itertools.product(MODES.values(), repeat=order):
            f = function.apply
            for mode in modes:
                f = mode(f)
            assert_close(func.vmap(f)(x) if mapped else loop(f, x), expected[order - 1])


class Affine(Function):
    """Has an output that ignores `x`, outputs without a derivative, and a batched attribute."""

    generate_vmap_rule = True

    @staticmethod
    def forward(x, w, *, shift=0.0):
        return x * w + shift, 2 * w, x > 1, x.floor(), "text"

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(inputs[0], None, inputs[1])
        ctx.save_for_forward(inputs[1], inputs[0])
        ctx.mark_non_differentiable(output[3])
        ctx.notes = {"ones": output[2] | True}

    @staticmethod
    def backward(ctx, grad, doubled, mask, floor, text):
        x, _, w = ctx.saved_tensors
        assert len(ctx.needs_input_grad) == 3 and mask.shape == floor.shape == x.shape
        return grad * w * ctx.notes["ones"], (grad * x).sum_to_size(w.shape) + 2 * doubled, None

    @staticmethod
    def jvp(ctx, dx, dw, _):
        w, x = ctx.saved_tensors
        return dx * w + x * dw, 2 * dw, None, None, None


@pytest.mark.parametrize("in_dims", [(0, None), (None, 0), (1, 0)], ids=str)
@pytest.mark.parametrize("outer", [func.jacrev, func.jacfwd, func.hessian])
def test_generated_rule_with_unmapped_inputs_and_outputs(in_dims, outer):
    def custom(x, w):
        y, doubled, mask, floor, text = Affine.apply(x, w, shift=1.0)
        assert text == "text"
        return y.sin() * doubled + mask * floor

    def builtin(x, w):
        return (x * w + 1).sin() * 2 * w + (x > 1) * x.floor()

    args = sample(3, 3), sample(3) if in_dims[1] is None else sample(3, 3, seed=1)
    got, expected = (outer(func.vmap(f, in_dims), (0, 1))(*args) for f in (custom, builtin))
    assert_close(got, expected)


def test_backward_of_a_generated_rule_sees_one_example_at_a_time():
    normalised = derived(Cube, backward=lambda ctx, grad: grad / grad.sum())
    x = sample(2, 3, requires_grad=True)
    weights = sample(2, 3, seed=1)
    func.vmap(normalised.apply)(x).backward(weights)
    assert_close(x.grad, weights / weights.sum(1, keepdim=True))


def test_a_generated_rule_sums_a_broadcast_gradient_within_each_example():
    wide = derived(Cube, backward=lambda ctx, grad: grad.expand(2, 3))
    x = sample(2, 3, requires_grad=True)
    weights = sample(2, 3, seed=1)
    func.vmap(wide.apply)(x).backward(weights)
    assert_close(x.grad, 2 * weights)


@pytest.mark.parametrize("randomness", ["same", "different"])
def test_a_generated_rule_follows_randomness_without_mapped_inputs(randomness):
    noisy = derived(Cube, forward=lambda x: x + pyautograd.rand(9), backward=lambda ctx, g: g)
    w = sample(9, requires_grad=True)
    rows = func.vmap(lambda _: noisy.apply(w), randomness=randomness)(sample(2))
    rows.sum().backward()
    assert bool((rows[0] == rows[1]).all()) == (randomness == "same")
    assert_close(w.grad, pyautograd.full_like(w, 2))


def test_a_vmap_method_is_given_batches_and_may_put_the_dimension_anywhere():
    def rule(info, in_dims, x, others, *, power):
        assert (info.batch_size, info.randomness, power) == (2, "same", 2)
        assert in_dims == (0, [None, 0], None)
        return ((x * others[1]).t(), others[0]), (1, None)

    custom = derived(
        NumpyExp, forward=lambda x, others, *, power: None, vmap=rule, setup_context=lambda *_: None
    )
    x, y = sample(2, 3), sample(3)
    mapped = func.vmap(lambda x: custom.apply(x, [y, x], power=2), 0, (0, None), "same")
    assert_close(mapped(x), (x * x, y))


@pytest.mark.parametrize("mode", MODES.values(), ids=MODES)
def test_forward_sees_plain_tensors_even_in_containers(mode):
    def forward(x, factors):
        assert not pyautograd.is_grad_enabled()
        return pyautograd.tensor(x.numpy() * factors[0].numpy())

    scale = derived(
        Function,
        forward=forward,
        setup_context=lambda ctx, inputs, output: setattr(ctx, "factor", inputs[1][0]),
        backward=lambda ctx, grad: (grad * ctx.factor, None),
        jvp=lambda ctx, tangent, _: tangent * ctx.factor,
    )
    f = lambda x: scale.apply(x * x, [pyautograd.ones_like(x) * 3])
    assert mode(mode(f))(scalar(2.0)).item() == 6


@pytest.mark.parametrize("mode", MODES.values(), ids=MODES)
def test_a_derivative_hidden_in_a_container_warns(mode):
    first = derived(Function, forward=lambda xs: xs[0] * 2, setup_context=lambda *_: None)
    with pytest.warns(UserWarning, match="argument of its own"):
        mode(lambda x: first.apply([x]))(scalar(2.0))


def test_a_dirty_input_comes_back_as_itself():
    def f(x):
        y = x * x
        assert ScaleInPlace.apply(y, 3.0) is y
        return y

    x = sample(2)
    assert_close(func.vmap(func.hessian(f))(x), 6 + 0 * x)


@pytest.mark.parametrize("mode", MODES.values(), ids=MODES)
def test_a_dirty_input_from_outside_is_refused(mode):
    outside = scalar(1.0)
    with pytest.raises(RuntimeError, match="outside the func transform"):
        mode(lambda x: ScaleInPlace.apply(outside, x))(scalar(2.0))


@pytest.mark.parametrize("outer", MODES.values(), ids=MODES)
@pytest.mark.parametrize("mapped", [False, True], ids=["alone", "mapped"])
def test_once_differentiable_refuses_a_second_derivative(outer, mapped):
    once = derived(Cube, backward=once_differentiable(Cube.backward))
    f = (lambda x: func.vmap(once.apply)(x[None]).sum()) if mapped else once.apply
    assert func.grad(f)(scalar(2.0)).item() == 12
    with pytest.raises(RuntimeError, match="once_differentiable"):
        outer(func.grad(f))(scalar(2.0))


def test_closing_over_a_transformed_tensor_is_refused():
    def f(x):
        return derived(Cube, forward=lambda y: y * x).apply(x).sum()

    for transform in (func.grad, func.vmap):
        with pytest.raises(RuntimeError, match="closes over"):
            transform(f)(sample(2))


BAD_FUNCTIONS = {
    "ctx-under-grad": (func.jacrev, CtxSquare, "CtxSquare must define setup_context"),
    "ctx-under-vmap": (func.vmap, CtxSquare, "CtxSquare must define setup_context"),
    "no-rule": (func.vmap, derived(Cube, generate_vmap_rule=False), "generate_vmap_rule = True"),
    "two-rules": (func.vmap, derived(Cube, vmap=NumpyExp.vmap), "both"),
    "bare-result": (func.vmap, derived(NumpyExp, vmap=lambda i, d, x: x), "two values"),
    "structure": (func.vmap, derived(NumpyExp, vmap=lambda i, d, x: (x, (0, 0))), "incompatible"),
    "dimension": (func.vmap, derived(NumpyExp, vmap=lambda i, d, x: (x, 1)), "batch has size 2"),
    "numpy-generated": (func.vmap, derived(Cube, forward=NumpyExp.forward), "batched tensor"),
    "no-jvp": (func.jacfwd, derived(Cube, jvp=Function.jvp), "jvp function for Custom"),
    "no-backward": (
        lambda f: func.jacrev(func.vmap(f)),
        derived(Cube, backward=Function.backward),
        "backward or vjp method for Custom",
    ),
    "gradient-count": (
        lambda f: func.jacrev(func.vmap(f)),
        derived(Cube, backward=lambda ctx, grad: (grad, grad)),
        r"expected 1, got 2",
    ),
}


@pytest.mark.parametrize(("transform", "cls", "message"), BAD_FUNCTIONS.values(), ids=BAD_FUNCTIONS)
def test_a_function_that_lacks_something_is_told_what(transform, cls, message):
    with pytest.raises(RuntimeError, match=message):
        transform(cls.apply)(sample(2, 3))
    assert Cube.apply(scalar(2.0, requires_grad=True)).grad_fn is not None


class NumpyDouble(Function):
    @staticmethod
    def forward(ctx, x):
        return pyautograd.tensor(np.asarray(2 * x.detach().numpy()))

    @staticmethod
    def backward(ctx, grad):
        return NumpyDouble.apply(grad)

    jvp = backward


@pytest.mark.parametrize("strategy", ["reverse-mode", "forward-mode"])
def test_vectorizing_in_autograd_asks_nothing_of_a_function(strategy):
    x = sample(3)
    f = lambda x: CtxSquare.apply(NumpyDouble.apply(x)).sum()
    found = functional.hessian(f, x, vectorize=True, outer_jacobian_strategy=strategy)
    assert_close(found, 8 * pyautograd.eye(3, dtype=x.dtype))


def test_a_mapped_function_makes_no_cycle():
    func.vmap(Cube.apply)(sample(2, 3))
    while gc.collect():  # freeing one cycle of an earlier test can orphan another
        pass
    gc.disable()
    try:
        y = func.vmap(Cube.apply)(sample(2, 3, requires_grad=True))
        node = weakref.ref(y.grad_fn)
        del y
        assert node() is None and gc.collect() == 0
    finally:
        gc.enable()


@pytest.mark.parametrize("dim", [0, 1, -1])
def test_a_vmap_rule_sees_the_dimension_that_was_mapped(dim):
    x = sample(2, 3, 4)

    def rule(info, in_dims, batch):
        assert (in_dims, batch.shape) == ((dim % 3,), x.shape)
        return batch.exp(), in_dims[0]

    assert_close(func.vmap(derived(NumpyExp, vmap=rule).apply, dim, dim)(x), x.exp())


def test_a_vmap_rule_returns_a_dirty_input_as_itself():
    def rule(info, in_dims, batch):
        return batch.mul_(2), in_dims[0]

    double = derived(NumpyExp, vmap=rule).apply
    x = sample(2, 3)
    assert_close(func.vmap(lambda row: row * (double(row) is row), 1, 1)(x.clone()), 2 * x)
