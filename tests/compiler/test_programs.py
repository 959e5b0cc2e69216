"""What a flat program computes, how short it is, and how its node behaves."""

import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

import pyautograd as pa
from pyautograd.autograd import gradcheck, gradgradcheck
from pyautograd.autograd.forward_ad import dual_level, make_dual, unpack_dual
from pyautograd.testing import assert_close
from pyautograd.utils.checkpoint import checkpoint
from tests.compiler.support import Counted, assert_matches_eager, draw


def fill_by_element(x):
    out = pa.zeros(len(x), dtype=x.dtype)
    for i in range(len(x)):
        out[i] = x[i] * x[i - 1]
    return out


def stencil(u, rate):
    u = u.clone()
    for _ in range(4):
        u[1:-1] += rate * (u[2:] - 2 * u[1:-1] + u[:-2])
    return u


def repeat_then_change(x):
    first, second = x * 2, x * 2
    first += 1
    return first * second, x * 2


def detached_gets_history(x, y):
    base = x * 2
    alias = base.detach()
    alias += y
    return alias * 3, base


def force(x):
    with pa.enable_grad():
        return pa.grad((x.sin() * x).sum(), x, create_graph=True)[0] ** 2


def constant_part(x):
    with pa.no_grad():
        scale = x.max()
    return x / scale + x.detach() * x.data


PROGRAMS = {
    "scalars": (lambda a, b: (a * b - a / b + 2) ** 2, (), ()),
    "broadcast": (lambda a, b: (a[:, None] * b).sum(1) / b.mean(), (5, 3), (4, 3)),
    "five-dims": (lambda a, b: (a * b).sum((0, 2, 4)), (2, 1, 3, 1, 2), (1, 4, 1, 5, 2)),
    "products": (lambda a, b, v: (a @ b @ b.T @ v, v @ a, v @ v), (31, 31), (31, 5), (31,)),
    "large-product": (lambda a, b: (a @ b).tanh().sum(0), (200, 90), (90, 100)),
    "large-broadcast": (lambda a, b: ((a + b).sin() * a).sum(), (300, 70), (70,)),
    "transposed": (lambda a: (a.T * 2, a.T.reshape(-1) + 1), (150, 140)),
    "joined": (lambda a, b: pa.stack([pa.cat([a, b]), pa.cat([b, a])], 1).split(3), (2, 3), (4, 3)),
    "solve": (
        lambda a, b: pa.linalg.solve(a + 3 * pa.eye(3), b).sum() + a.slogdet()[1],
        (3, 3),
        (3,),
    ),
    "by-element": (fill_by_element, (9,)),
    "lookups": (lambda a: sum((a[[i, 3, i]] * a[i]).sin() for i in range(4)), (900, 8)),
    "stencil": (stencil, (12,), ()),
    "long-stencil": (stencil, (9000,), ()),
    "repeat-then-change": (repeat_then_change, (3,)),
    "long-repeat-then-change": (repeat_then_change, (5000,)),
    "detached-gets-history": (detached_gets_history, (3,), (3,)),
    "inner-gradient": (force, (4,)),
    "inner-transforms": (pa.vmap(pa.func.jacrev(lambda v: v.cumsum(0).exp())), (2, 3)),
    "constant-part": (constant_part, (4,)),
    "unused-input": (lambda a, b: a * 2, (2,), (2,)),
    "one-gradient-for-two": (lambda a, b: a + b, (5000,), (5000,)),
    "empty": (lambda a: ((a * 2).sum(), a.T @ a), (0, 3)),
    "structure": (lambda a: {"same": a, "rest": [a[0], (a.sin() * 2 + 1, None, 3)]}, (2,)),
}


@pytest.mark.parametrize("dtype", [pa.float32, pa.float64], ids=str)
@pytest.mark.parametrize("row", PROGRAMS.values(), ids=PROGRAMS)
def test_values_and_gradients_match_eager(row, dtype):
    tolerance = 1e-3 if dtype is pa.float32 else 1e-10
    compiled = assert_matches_eager(*row, dtype=dtype, rtol=tolerance, atol=tolerance)
    assert compiled.instruction_counts()


def counts(function, *shapes):
    (found,) = assert_matches_eager(function, *shapes).instruction_counts()
    return found


def test_views_dead_code_and_repeats_cost_no_instructions():
    def wasteful(x):
        x.exp().log()
        return x.T.T[:].sin() + x.sin().clone()

    assert counts(wasteful, (5, 5))[0] == 2


def test_a_long_elementwise_run_is_one_instruction():
    forward, _ = counts(lambda x: ((x + 1 - 3) * 2 + x) * 0.5, (50_000,))
    assert forward == 2  # the other allocates the result


@pytest.mark.parametrize("read", [lambda x, i: x[i], lambda x, i: x[[i]]], ids=["view", "index"])
def test_the_gradients_of_parts_are_added_in_place(read):
    _, backward = counts(lambda x: sum(read(x, i) for i in range(50)).sum(), (5000,))
    assert backward < 60


def test_a_call_is_one_node():
    compiled, x = Counted(lambda x: x.sin().exp() * x), draw(3)
    compiled(x)
    ((accumulator, _),) = compiled(x).grad_fn.next_functions
    assert accumulator.variable is x


def warmed(function, *inputs):
    compiled = Counted(function)
    compiled(*inputs)
    return compiled


def smooth(x, y):
    return (x * y).sin() * x.exp(), (y * y).sum()


def test_higher_derivatives_and_batched_gradients_are_right():
    inputs = draw(3), draw(3, seed=1)
    compiled = warmed(smooth, *inputs)
    assert gradcheck(compiled, inputs, check_forward_ad=True, check_batched_grad=True)
    assert gradgradcheck(compiled, inputs)


def test_transforms_and_forward_mode_see_through_it():
    function = lambda x: (x.sin() * x).sum()
    x = draw(3, requires_grad=False)
    compiled = warmed(function, x)
    with pytest.warns(UserWarning, match="inside a transform"):
        assert_close(pa.func.hessian(compiled)(x), pa.func.hessian(function)(x))
    assert_close(pa.vmap(compiled)(pa.stack([x, -x])), pa.vmap(function)(pa.stack([x, -x])))
    with dual_level():
        assert_close(*[unpack_dual(f(make_dual(x, x))).tangent for f in (compiled, function)])


def test_it_works_inside_checkpoints_and_under_compiled_backward():
    x = draw(3)
    function = lambda x: (x.sin() * x).exp()
    compiled, expected = warmed(function, x), pa.grad(function(x).sum(), x)[0]
    for reentrant in (False, True):
        x.grad = None
        checkpoint(compiled, x, use_reentrant=reentrant).sum().backward()
        assert_close(x.grad, expected)
    for scale in (1, 2, 3):
        with pa.compiled_autograd.enable():
            assert_close(pa.grad(compiled(x * 1).sum() * scale, x)[0], expected * scale)


def test_an_output_without_a_gradient_spreads_no_nan():
    compiled = Counted(lambda x, y: (x * 2, (x * 0).sqrt() * y))
    for chosen in (0, 0, 0, 0):
        x, y = draw(2), draw(2)
        compiled(x, y)[chosen].sum().backward()
        assert x.grad.tolist() == [2, 2] and y.grad is None
    assert len(compiled.instruction_counts()) == 2
    compiled(x, y)[1].sum().backward()
    assert y.grad.tolist() == [0, 0]


@pytest.mark.parametrize("size", [3, 5000])
def test_results_are_independent_and_can_be_retained(size):
    function = lambda x: (x.exp() * x).sin()
    inputs = [draw(size, seed=seed) for seed in range(4)]
    compiled = warmed(function, inputs[0])
    losses = [compiled(x).sum() for x in inputs]
    for x, loss in zip(inputs * 2, losses * 2, strict=True):
        assert_close(pa.grad(loss, x, retain_graph=True), pa.grad(function(x).sum(), x))
    losses[0].backward()
    with pytest.raises(RuntimeError, match="second time"):
        losses[0].backward()


@pytest.mark.parametrize("size", [3, 5000])
@pytest.mark.parametrize("changed", ["input", "output"])
def test_changing_what_backward_needs_is_an_error(size, changed):
    x = draw(size)
    result = warmed(lambda x: x.sin().exp(), x)(x)
    with pa.no_grad():
        (x if changed == "input" else result).mul_(2)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.sum().backward()


@pytest.mark.parametrize("size", [3, 5000])
def test_changing_anything_else_is_harmless(size):
    function = lambda x: (x.clone().sin() + 1, x.clone().sin() + 1)
    x = draw(size)
    expected = x.detach().cos() * 3
    first, second = warmed(function, x)(x)
    with pa.no_grad():
        x.zero_()
    (first.mul_(2) + second).sum().backward()
    assert_close(x.grad, expected)


@pytest.mark.parametrize("size", [8, 20_000])
def test_threads_share_one_compiled_function(size):
    function = lambda x: (x.tanh() * x).sum()
    compiled, barrier = pa.compile(function, fullgraph=True), threading.Barrier(4)

    def work(seed):
        barrier.wait()
        for turn in range(10):
            x = draw(size, seed=100 * seed + turn)
            assert_close(pa.grad(compiled(x), x), pa.grad(function(x), x))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


def test_nothing_outlives_its_use():
    compiled, x = pa.compile(lambda x: x.sin() * x), draw(3)
    gc.disable()
    try:
        compiled(x), compiled(x)
        result = compiled(x)
        references = weakref.ref(x), weakref.ref(result)
        del x, result
        assert [reference() for reference in references] == [None, None]
    finally:
        gc.enable()


def test_an_operators_error_is_the_eager_one():
    compiled = warmed(lambda x, index: x[index] * 2, draw(3), pa.tensor([0]))
    with pytest.raises(IndexError, match="out of bounds"):
        compiled(draw(3), pa.tensor([7]))
    assert compiled(draw(3), pa.tensor([2])).item() == 2 * draw(3)[2].item()
