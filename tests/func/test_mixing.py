"""Transforms with backward, dual tensors, grad modes, closures and threads."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pyautograd
from pyautograd import func
from pyautograd._C.graph.state import thread_state
from pyautograd.autograd import forward_ad
from pyautograd.testing import assert_close
from tests.func.helpers import sample, scalar


def cubes(x):
    return (x * x * x).sum()


def along_ones(f):
    return lambda x: func.jvp(f, (x,), (pyautograd.ones_like(x),))[1]


# Each gives the gradient of an elementwise sum, here 3 x^2.
GRADIENTS = {
    "grad": func.grad(cubes),
    "jacrev": func.jacrev(cubes),
    "jacfwd": func.jacfwd(cubes),
    "vjp": lambda x: func.vjp(cubes, x)[1](scalar(1.0))[0],
    "vmap-grad": func.vmap(func.grad(cubes)),
    "vmap-jvp": func.vmap(along_ones(cubes)),
    "grad-vmap": func.grad(lambda x: func.vmap(cubes)(x).sum()),
    "linearize": lambda x: func.linearize(lambda x: x * x * x, x)[1](pyautograd.ones_like(x)),
}
each_gradient = pytest.mark.parametrize("gradient", GRADIENTS.values(), ids=GRADIENTS)


def modes():
    state = thread_state()
    return state.level, state.dual, state.grad_enabled, state.forward_enabled, state.inference


@each_gradient
def test_backward_outside(gradient):
    x = sample(3, requires_grad=True)
    result = gradient(x)
    assert x.grad is None
    result.sum().backward()
    assert_close(x.grad, 6 * x)


@each_gradient
def test_no_history_unless_an_input_has_one(gradient):
    assert not gradient(sample(3)).requires_grad


@each_gradient
@pytest.mark.parametrize("mode", [pyautograd.no_grad, pyautograd.inference_mode])
@pytest.mark.parametrize("made_inside", [False, True])
def test_a_mode_outside_stops_only_the_history(gradient, mode, made_inside):
    x = sample(3, requires_grad=True)
    with mode():
        before = modes()
        result = gradient(x.clone() if made_inside else x)
        assert modes() == before
    assert not result.requires_grad
    assert_close(result, 3 * x * x)


@each_gradient
def test_dual_level_outside(gradient):
    x, v = sample(3), sample(3, seed=1)
    with forward_ad.dual_level():
        tangent = forward_ad.unpack_dual(gradient(forward_ad.make_dual(x, v))).tangent
    assert_close(tangent, 6 * x * v)


@pytest.mark.parametrize("outer", [func.jacrev, func.jacfwd, func.vmap])
def test_dual_level_inside(outer):
    def slope(x):
        with forward_ad.dual_level():
            return forward_ad.unpack_dual(forward_ad.make_dual(x, x * x).sin()).tangent

    x = sample(3)
    assert_close(outer(slope)(x), outer(lambda x: x.cos() * x * x)(x))


def test_duals_made_inside_vmap_in_a_dual_level():
    x, tangents = sample(3), sample(2, 3)
    push = lambda v: tuple(forward_ad.unpack_dual(forward_ad.make_dual(x, v).sin()))
    with forward_ad.dual_level():
        assert_close(func.vmap(push)(tangents), (x.sin().expand(2, 3), x.cos() * tangents))


@pytest.mark.parametrize("outer", [func.jacrev, func.jacfwd])
def test_autograd_inside(outer):
    def slope(x):
        x = x if x.requires_grad else x.clone().requires_grad_()
        return pyautograd.autograd.grad(cubes(x), x, create_graph=True)[0]

    x = sample(3)
    assert_close(outer(slope)(x), pyautograd.diag(6 * x))


def test_backward_inside_grad_reaches_captured_leaves():
    x, w = sample(3), sample(3, seed=1, requires_grad=True)

    def f(x):
        (x * w * w).sum().backward(retain_graph=True)
        return cubes(x)

    assert_close(func.grad(f)(x), 3 * x * x)
    assert_close(w.grad, 2 * x * w)


def test_a_transform_inside_a_backward_pass():
    x = sample(3, requires_grad=True)
    y = x * 2
    y.register_hook(GRADIENTS["vmap-grad"])
    y.backward(x.detach())
    assert_close(x.grad, 6 * x * x)


@pytest.mark.parametrize("outer", [func.grad, along_ones])
@pytest.mark.parametrize("inner", [func.grad, along_ones])
def test_levels_do_not_confuse_their_derivatives(outer, inner):
    assert outer(lambda x: x * inner(lambda y: x + y)(x))(scalar(5.0)).item() == 1
    assert outer(lambda x: inner(lambda y: x * x * y)(x))(scalar(5.0)).item() == 10


def test_no_grad_inside_stops_reverse_mode_but_not_forward_mode():
    def f(x):
        with pyautograd.no_grad():
            square = x * x
        return square * x

    assert func.grad(f)(scalar(2.0)).item() == 4
    assert along_ones(f)(scalar(2.0)).item() == 12


@pytest.mark.parametrize("mode", [func.grad, along_ones])
def test_inference_mode_inside_makes_constants(mode):
    def f(x):
        with pyautograd.inference_mode():
            square = x * x
        return square * x

    assert mode(f)(scalar(2.0)).item() == 4


@pytest.mark.parametrize("mode", [func.grad, along_ones])
def test_values_leave_only_when_detached(mode):
    x = scalar(2.0)
    assert mode(lambda x: x * float(x.detach().numpy()))(x).item() == 2
    with pytest.raises(RuntimeError, match="detach"):
        mode(lambda x: x * x.numpy())(x)


def test_numpy_functions_work_under_transforms():
    x = sample(2, 3)
    assert_close(func.vmap(func.grad(lambda x: np.sum(np.sin(x) * np.ones(3))))(x), x.cos())


@pytest.mark.parametrize("mode", [func.grad, along_ones])
def test_a_tensor_that_escapes_a_derivative_is_its_value(mode):
    kept = []
    x = scalar(2.0, requires_grad=True)
    mode(lambda x: kept.append(x * x) or x)(x)
    assert mode(lambda y: kept[0] * y)(scalar(7.0)).item() == 4
    (kept[0] * 3).backward()
    assert x.grad.item() == 12


@pytest.mark.parametrize(
    "use",
    [
        lambda x: x + 1,
        lambda x: x.tolist(),
        lambda x: x.numpy(),
        lambda x: x.zero_(),
        lambda x: sample(3).copy_(x),
        lambda x: func.vmap(lambda y: x * y)(sample(2, 3)),
        lambda x: func.vmap(lambda y: x)(sample(2, 3)),
        lambda x: func.grad(cubes)(x),
    ],
)
def test_a_tensor_that_escapes_vmap_is_refused(use):
    kept = []
    func.vmap(lambda x: kept.append(x * x) or x)(sample(2, 3))
    with pytest.raises(RuntimeError, match="vmap"):
        use(kept[0])


@pytest.mark.parametrize("transform", [func.grad, along_ones, func.vmap, func.hessian])
def test_an_exception_restores_the_modes(transform):
    def fail(x):
        forward_ad.enter_dual_level()
        pyautograd.set_grad_enabled(True)
        raise KeyError

    before = modes()
    with pytest.raises(KeyError):
        transform(fail)(sample(2))
    assert modes() == before
    with forward_ad.dual_level():
        assert forward_ad.unpack_dual(sample(2)).tangent is None


def test_threads_run_their_own_transforms_at_once():
    barrier = threading.Barrier(3, timeout=60)
    w = sample(3, requires_grad=True)

    def f(x):
        barrier.wait()
        y = cubes(x * w)
        barrier.wait()
        return y

    x = sample(2, 3)
    transforms = [lambda f: func.vmap(func.grad(f)), func.jacfwd, func.jacrev]
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda transform: transform(f)(x), transforms))
    assert_close(results, [3 * x * x * w**3] * 3)


@pytest.mark.parametrize("transform", [func.grad, along_ones, func.vmap])
def test_another_thread_cannot_use_a_transformed_tensor(transform):
    with ThreadPoolExecutor(1) as pool, pytest.raises(RuntimeError, match="another thread"):
        transform(lambda x: pool.submit(cubes, x).result())(sample(3))


def test_tangents_pass_through_autograd_functional_with_create_graph():
    def slope(x):
        return pyautograd.autograd.functional.jacobian(lambda x: (x**3).sum(), x, create_graph=True)

    x = pyautograd.tensor([1.0, 2.0])
    assert func.jacfwd(slope)(x).tolist() == [[6, 0], [0, 12]]
    with forward_ad.dual_level():
        assert forward_ad.unpack_dual(slope(forward_ad.make_dual(x, x))).tangent.tolist() == [6, 24]
