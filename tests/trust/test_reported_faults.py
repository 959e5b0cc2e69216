"""Faults that people report against other autograd libraries, and their relatives."""

import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pyautograd as pa
from pyautograd.autograd import grad
from pyautograd.autograd.function import once_differentiable
from pyautograd.autograd.graph import saved_tensors_hooks
from tests._C.support import (
    DoubleInPlace,
    Marker,
    Square,
    TwoScales,
    assert_values,
    const,
    function,
    interior,
    leaf,
)


def hook_closes_over_its_tensor(x):
    y = x * 2
    y.register_hook(lambda g: g * y)


def hook_closes_over_a_later_tensor(x):
    y = x * 2
    later = y.sin().sum()
    y.register_hook(lambda g: g * later)


def ctx_holds_the_holder_of_a_later_result(x):
    y = Square.apply(x)
    y.grad_fn.holder = Marker()
    y.grad_fn.holder.result = y.cos().sum()


def grad_has_a_graph(x):
    (x**3).sum().backward(create_graph=True)


def retained_grad_has_a_graph(x):
    y = x.exp()
    y.retain_grad()
    (y * y).sum().backward(create_graph=True)
    x.grad = None


def pack_hook_returns_its_argument(x):
    with saved_tensors_hooks(lambda t: t, lambda t: t):
        x.exp()


@pytest.mark.parametrize(
    "make_cycle",
    [
        hook_closes_over_its_tensor,
        hook_closes_over_a_later_tensor,
        ctx_holds_the_holder_of_a_later_result,
        grad_has_a_graph,
        retained_grad_has_a_graph,
        pack_hook_returns_its_argument,
    ],
)
def test_the_cycle_is_collected(make_cycle):
    memory = np.ones(3)  # A weak reference to a tensor would die even if the tensor then leaked.
    reference = weakref.ref(memory)
    make_cycle(pa.from_numpy(memory).requires_grad_())
    del memory
    gc.collect()
    assert reference() is None


@pytest.mark.parametrize("hooked_before", [False, True])
@pytest.mark.parametrize(
    "change", [lambda b: b.mul_(2), lambda b: b[0].zero_(), DoubleInPlace.apply]
)
def test_a_hook_on_a_view_whose_base_has_changed_runs(change, hooked_before):
    base, seen = interior(), []
    view = base[1:]
    if hooked_before:
        view.register_hook(lambda g: seen.append("old value"))
    change(base)
    view.register_hook(lambda g: seen.append(g.tolist()))
    (view * 5).sum().backward()
    assert seen == [[5, 5]]


def read_only_array(tmp_path):
    array = np.arange(4.0)
    array.flags.writeable = False
    return array


def read_only_map(tmp_path):
    np.arange(4.0).tofile(tmp_path / "values")
    return np.memmap(tmp_path / "values", np.float64, "r")


def over_bytes(tmp_path):
    return np.frombuffer(np.arange(4.0).tobytes())


@pytest.mark.parametrize("make", [read_only_array, read_only_map, over_bytes])
@pytest.mark.parametrize(
    "write",
    [
        "t += 1",
        "t[1] = 9",
        "t[[1]] = 9",
        "t[t > 0] = 9",
        "t.view(2, 2).T.zero_()",
        "t.data.sin_()",
        "t.detach().copy_(leaf(9))",
        "t.normal_()",
        "t.index_add_(0, pa.tensor([1]), const(9))",
        "pa.exp(t, out=t)",
        "pa.as_tensor(t.numpy()).fill_(9)",
    ],
)
def test_read_only_memory_cannot_be_written(make, write, tmp_path):
    array = make(tmp_path)
    with pytest.raises(RuntimeError, match="read-only"):
        exec(write, {"t": pa.from_numpy(array), "pa": pa, "leaf": leaf, "const": const})
    assert array.tolist() == [0, 1, 2, 3]


def test_a_read_only_grad_is_replaced_rather_than_written(tmp_path):
    x, array = leaf(0, 0, 0, 0), read_only_map(tmp_path)
    x.grad = pa.from_numpy(array)
    x.sum().backward()
    assert_values(x.grad, [1, 2, 3, 4])
    assert array.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    "change", [lambda y: y.mul_(2), lambda y: y[:].mul_(2), DoubleInPlace.apply]
)
def test_a_second_output_retains_the_gradient_of_its_changed_value(change):
    x = leaf(1)
    first, second = TwoScales.apply(x)
    first.retain_grad()
    second.retain_grad()
    change(second)
    (5 * first + 7 * second).backward()
    assert_values(first.grad, [5])
    assert_values(second.grad, [7])
    assert_values(x.grad, [5 * 2 + 7 * 2 * 3])


@pytest.mark.parametrize("through", [lambda x: x, lambda x: x * 3, lambda x: x[:], lambda x: x + x])
@pytest.mark.parametrize(
    "alias",
    [
        lambda b: b,
        lambda b: b[:],
        lambda b: b.detach(),
        lambda b: b.data,
        lambda b: pa.from_numpy(b.numpy()),
    ],
)
def test_a_buffer_that_backward_returns_stays_unchanged(alias, through):
    x, buffer = leaf(), const(1, 1, 1)
    f = function(forward=lambda ctx, x: x * 1, backward=lambda ctx, g: alias(buffer))
    for _ in range(2):
        f.apply(through(x)).sum().backward()
    assert_values(buffer, [1, 1, 1])
    assert_values(x.grad, 2 * through(np.ones(3)))


def assigned(x, index):
    y = x.clone()
    y[index] = 0
    return x - y


@pytest.mark.parametrize(
    "make_index", [lambda: np.array([0]), lambda: np.arange(3) < 1, lambda: [0]]
)
@pytest.mark.parametrize("select", [lambda x, i: x[i], lambda x, i: x[None][:, i], assigned])
def test_an_index_may_be_overwritten_before_backward(select, make_index):
    x, index = leaf(), make_index()
    y = select(x, index)
    index[-1] = 2
    y.sum().backward()
    assert_values(x.grad, [1, 0, 0])


@pytest.mark.parametrize(
    "twice",
    [
        lambda f, x: grad(grad(f(x), x, create_graph=True), x),
        lambda f, x: grad(grad(f(x), x, create_graph=True), x, allow_unused=True),
        lambda f, x: grad(f(x), x, create_graph=True)[0].backward(inputs=[x]),
        lambda f, x: pa.autograd.functional.hessian(f, x),
    ],
)
def test_once_differentiable_beside_a_differentiable_term_is_an_error(twice):
    once = function(
        forward=lambda ctx, x: ctx.save_for_backward(x) or x * x,
        backward=once_differentiable(lambda ctx, g: 2 * g * ctx.saved_tensors[0]),
    )
    with pytest.raises(RuntimeError, match="once_differentiable"):
        twice(lambda x: (once.apply(x) + x**3).sum(), leaf(1))


def reverse(f):
    return pa.func.grad(f)


def forward(f):
    return lambda x: pa.func.jvp(f, (x,), (pa.ones_like(x),))[1]


@pytest.mark.parametrize("inner", [reverse, forward])
@pytest.mark.parametrize("outer", [reverse, forward])
def test_nested_derivatives_that_overlap_in_time_stay_apart(outer, inner):
    meeting = threading.Barrier(2, timeout=60)

    def mixed_derivative(power):
        def f(x):
            def g(y):
                meeting.wait()
                return x**power * y

            meeting.wait()
            return x * inner(g)(x)

        return outer(f)(pa.tensor(2.0)).item()

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(mixed_derivative, [1, 2])) == [4, 12]
