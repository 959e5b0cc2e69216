"""No write makes a derivative fail or go wrong."""

import copy

import numpy as onp
import pytest

import pyautograd as pa
import pyautograd.numpy as np
from pyautograd import func
from pyautograd.autograd import forward_ad
from pyautograd.derivatives import grad

X = onp.array([0.3, 0.7, 1.1, 0.5])
V = onp.array([1.0, -2.0, 0.5, 0.25])


class Exp(pa.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(x):
        return np.exp(x)

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(output, inputs[0])
        ctx.save_for_forward(output)

    @staticmethod
    def backward(ctx, g):
        out, x = ctx.saved_tensors
        return np.multiply(g, (out + x.exp()) / 2)

    @staticmethod
    def jvp(ctx, t):
        return t * ctx.saved_tensors[0]


def euler(np, x):
    y = np.zeros((6, 3))
    y[0] = x[0], 1, 0
    for i in range(5):
        y[i + 1] = y[i] + 0.1 * np.sin(y[i] * x[1:]) * y[i, 0]
    return (y**2).sum()


def normalise(np, x):
    w = np.exp(x)
    w /= w.sum()
    w **= 2
    w *= w
    return w @ V


def kernel(np, x):
    k = np.exp(-((x[:, None] - x) ** 2))
    k[[0, 1, 2, 3], [0, 1, 2, 3]] += x[0] ** 2
    k[k < 0.7] = x[1]
    return (k @ k).sum()


def argument(np, x):
    s = np.sin(x) * x
    x[0], x[1] = x[1], x[0] * x[2]
    x[2:] *= x[:2]
    return (s * x).sum()


def views(np, x):
    y = np.exp(x).reshape(2, 2)
    for row in y:
        row *= np.sin(row)
    a, b = onp.split(y, 2)
    a += b * a
    y.T[0] = y[1] ** 2
    return (y * a).sum()


def constants(np, x):
    c, index, total = np.array([1.0, 2, 3, 4]), np.array([0, 1]), 0
    for _ in range(3):
        total += (c * x * x).sum() + (x[index] ** 3).sum()
        c += 1
        index += 1
    return total


def real_aliases(np, x):
    before, real = np.array([1.0, 2, 3, 4]), onp.ones(4)
    y = before * x * np.asarray(real) * x * real
    alias = onp.asarray(before)
    alias[0] = 9
    y = y * before
    memoryview(before)[1] = 7.0
    real[:] = 5
    return (y * before).sum()


def large(np, x):
    m = np.array(onp.cos(onp.arange(400.0)).reshape(100, 4))
    total = 0
    for i in range(4):
        total = total + np.tanh(m @ x).sum() + (x @ m.T[:, ::-1]).sum() ** 2
        m[i] += i % 2
    return total


def function(np, x):
    y = onp.exp(x) if np is onp else Exp.apply(x)
    z = y * y
    y[0] = x[1]
    x *= 2
    y = y * (onp.exp(x) if np is onp else Exp.apply(x))
    x[1] = 0
    return (y * z).sum()


def literals(np, x):
    a, b = x[0], copy.deepcopy(x)[1]
    m = np.array([[a, 0], [1, b]]) @ onp.array([[1, 2], [3, 4]])
    z = (copy.copy(x) * (1 + 2j))[:2] @ m * [1, 2]
    z.imag[0] = a * b
    return np.sum([a, b]) * abs(z).sum()


PROGRAMS = [euler, normalise, kernel, argument, views, constants, real_aliases, large, function]
each_program = pytest.mark.parametrize("program", [*PROGRAMS, literals])


def difference(f, v, h=1e-5):
    return (f(X + h * v) - f(X - h * v)) / (2 * h)


def gradient_of(program):
    return onp.array([difference(lambda x: program(onp, x), e) for e in onp.eye(4)])


def on_tensor(program):
    return lambda t: pa.as_tensor(program(np, np.array(t)))


def close(found, expected):
    found = found.detach() if isinstance(found, pa.Tensor) else found
    onp.testing.assert_allclose(found, expected, rtol=2e-6, atol=1e-6)


@each_program
def test_reverse(program):
    x, expected = X.copy(), gradient_of(program)
    close(grad(lambda x: program(np, x))(x), expected)
    assert (x == X).all()
    close(func.grad(lambda x: program(np, x))(np.array(X)), expected)
    leaf = pa.tensor(X, requires_grad=True)
    y = on_tensor(program)(leaf)
    y.backward(retain_graph=True)
    y.backward()
    close(leaf.grad, 2 * expected)
    with pa.autograd.graph.saved_tensors_hooks(lambda t: t, lambda t: t):
        close(pa.grad(on_tensor(program)(leaf), leaf)[0], expected)


@each_program
def test_forward(program):
    expected = gradient_of(program)
    close(func.jacfwd(on_tensor(program))(pa.tensor(X)), expected)
    with forward_ad.dual_level():
        y = on_tensor(program)(forward_ad.make_dual(pa.tensor(X), pa.tensor(V)))
        close(forward_ad.unpack_dual(y).tangent, expected @ V)


@each_program
def test_second_order(program):
    first, f = grad(lambda x: program(np, x)), on_tensor(program)
    x, v, expected = pa.tensor(X), pa.tensor(V), difference(first, V, 1e-6)
    close(grad(lambda x: first(x) @ V)(X), expected)
    close(func.hessian(f)(x) @ v, expected)
    close(func.grad(lambda x: func.jvp(f, (x,), (v,))[1])(x), expected)
    leaf = x.clone().requires_grad_()
    (g,) = pa.grad(f(leaf), leaf, create_graph=True)
    close(pa.grad(g @ v, leaf)[0], expected)
    with forward_ad.dual_level():
        y = f(forward_ad.make_dual(leaf, v))
        close(pa.grad(forward_ad.unpack_dual(y).tangent, leaf, retain_graph=True)[0], expected)
        close(forward_ad.unpack_dual(pa.grad(y, leaf)[0]).tangent, expected)


@pytest.mark.parametrize("program", [euler, normalise, argument, views, constants, large])
def test_compiled(program):
    compiled = pa.compile(lambda x: program(np, x), fullgraph=True)
    for _ in range(3):
        leaf = pa.tensor(X, requires_grad=True)
        y = compiled(np.array(leaf))
        assert type(y) is np.ndarray
        close(pa.grad(y, leaf)[0], gradient_of(program))


def test_a_matrix_that_every_step_reads_is_saved_once():
    matrix, x = onp.eye(100), np.array(pa.ones(100, dtype=pa.float64, requires_grad=True))
    first, second = [pa.as_tensor(matrix @ x).grad_fn for _ in range(2)]
    assert first._saved_self.data_ptr() == second._saved_self.data_ptr() != matrix.ctypes.data


def test_tensors_keep_the_version_check():
    y = pa.ones(2, requires_grad=True).exp()
    y += 1
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        y.sum().backward()


def test_a_derivative_cannot_be_written_where_a_real_ndarray_would_show_it():
    x = np.array(pa.ones(2, dtype=pa.float64, requires_grad=True))
    real, ours = onp.zeros(2), np.zeros(2)
    alias = onp.asarray(ours)
    for target in np.asarray(real), ours:
        with pytest.raises(TypeError, match="real ndarray"):
            target[0] = x[0]
    assert not real.any() and not alias.any()
    del alias
    for target in np.asarray(onp.zeros(4)[:2]), ours:
        target += x
        assert pa.as_tensor(target).requires_grad


def test_scattered_writes_into_a_large_array():
    def assemble(np, x):
        k = np.zeros((150, 150))
        for i in range(4):
            k[onp.ix_([i, i + 1], [i, -1])] += x[:, None].reshape(2, 2) * k[i, -1] + x[i]
            k[[i, i], :] = k[[i + 1, i]] * x[0]
            k[i, [7, 7]] = x[:2] ** 2
        return np.sin(k).sum()

    expected = gradient_of(assemble)
    close(grad(lambda x: assemble(np, x))(X), expected)
    close(func.jacfwd(on_tensor(assemble))(pa.tensor(X)), expected)
    k = np.zeros((150, 150))
    with pytest.raises(IndexError):
        k[[0, 150], 0] = np.array(pa.ones(2, requires_grad=True))
    assert k.sum() == 0


def test_a_strided_view_can_be_read_only():
    a = np.zeros(4)
    view = np.lib.stride_tricks.as_strided(a, (2,), (16,), writeable=False)
    with pytest.raises(ValueError, match="read-only"):
        view[0] = 1
    a[2] = 3
    assert view.tolist() == [0, 3]
