"""`scan` under `compile`: one operator, whatever the length."""

import numpy as np
import pytest

import pyautograd as pa
import pyautograd.numpy as pnp
from pyautograd import derivatives, func
from pyautograd._pytree import flatten
from pyautograd.func._rolled import Body
from pyautograd.testing import assert_close
from tests.compiler.support import bits_of, draw, values_and_gradients

N = 12
DATA = np.linspace(0.0, 1.0, N)


def closure(w, xs):
    return func.scan(lambda c, x: ((c * w + x).sin(), c * x), w * 0.5, xs)


def containers(w, xs):
    def step(carry, x):
        u, t = carry["u"], carry["t"]
        return {"u": u + 0.1 * (w * t - u * x[1]).tanh(), "t": t + 0.1}, (u.sum(), None)

    last, (ys, _) = func.scan(step, {"u": w, "t": 0.0}, (None, xs))
    return last["u"], ys


def nested(w, xs):
    def outer(c, x):
        c, inner = func.scan(lambda d, _: (d + 0.1 * (w * x - d).sin(), d), c, length=9)
        return c, inner.mean(0)

    return func.scan(outer, w, xs)


def growing_carry(w, xs):
    return func.scan(lambda c, x: ((c[1] * 0.5, w * x + c[0]), None), (0.0, 1.0), xs)[0]


def counter(w, xs):
    def step(carry, _):
        i, total = carry
        return (i + 1, total * 0.9 + w * xs.index_select(0, i[None])[0]), total

    return func.scan(step, (0, w), length=N)[1]


def writes(w, xs):
    def step(u, x):
        u[1:] = u[:-1].clone() * w[1:] + x[0]
        return u, u

    return func.scan(step, w, xs)


def no_carry(w, xs):
    return func.scan(lambda _, x: (None, (x * w).exp()), None, xs)[1]


def inner_gradient(w, xs):
    force = func.grad(lambda q: (w * q**2).sum().sqrt())
    return func.scan(lambda q, x: (q - 0.01 * x * force(q), None), w, xs)[0]


def ndarrays(w, xs):
    return func.scan(lambda c, x: (c * 0.5 + x[0] * x[1] * DATA[:3], None), w, (xs, DATA))[0]


def unused_infinite_slope(w, xs):
    step = lambda c, x: ((c[0] * 0.5 + x, (c[0] * 0).sqrt()), None)
    return func.scan(step, (w, w), xs)[0][0]


def large(w, xs):
    u = w.repeat(1000)
    return func.scan(lambda c, x: (c.roll(1) * 0.5 + u * x[0], c[:2]), u, xs)


def linear_algebra(w, xs):
    def step(p, x):
        p = pa.linalg.inv(p + pa.outer(x, x) + w.diag())
        return p, pa.logdet(p)

    return func.scan(step, w.diag(), xs)


CASES = [
    *(closure, containers, nested, growing_carry, counter, writes, no_carry, inner_gradient),
    *(ndarrays, unused_infinite_slope, large, linear_algebra),
]


@pytest.fixture
def rolled(monkeypatch):
    """The lengths of the scans that have become one operator."""
    lengths, original = [], Body.scan

    def scan(self, operands, length, reverse=False):
        lengths.append(length)
        return original(self, operands, length, reverse)

    monkeypatch.setattr(Body, "scan", scan)
    return lengths


def inputs(seed, **options):
    return [draw(3, seed=seed, **options), draw(N, 3, seed=seed + 50, **options)]


def total(function):
    return lambda w, xs: sum((each**2).mean() for each in flatten(function(w, xs))[0])


@pytest.mark.parametrize("function", CASES)
def test_values_and_gradients(function, rolled):
    compiled = pa.compile(function, fullgraph=True)
    for seed in range(3):
        ours, eager = (values_and_gradients(f, inputs(seed)) for f in (compiled, function))
        assert_close((ours[0], ours[2]), (eager[0], eager[2]))
    assert rolled


TRANSFORMS = {
    "grad": lambda f: func.grad(f, (0, 1)),
    "jacfwd": func.jacfwd,
    "hessian": func.hessian,
    "reverse-twice": lambda f: func.jacrev(func.grad(f)),
    "vmap": lambda f: lambda w, xs: func.vmap(func.grad(f), (0, None))(pa.stack([w, w / 2]), xs),
}


@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
@pytest.mark.parametrize("function", [closure, containers, nested, counter, no_carry, writes])
def test_under_transforms(function, transform, rolled):
    eager = transform(total(function))
    compiled = pa.compile(eager, fullgraph=True)
    for seed in range(3):
        given = inputs(seed, requires_grad=False)
        assert_close(compiled(*given), eager(*given))
    assert rolled


def test_second_derivatives_of_the_compiled_function():
    compiled = pa.compile(total(closure), fullgraph=True)
    assert pa.autograd.gradgradcheck(compiled, inputs(0))


def test_the_step_runs_twice_whatever_the_length(capsys):
    def decay(rate):
        def step(c, _):
            print("step")
            return c * rate, None

        return func.scan(step, rate, length=100_000)[0]

    slope = derivatives.grad(decay, compile=True)
    assert [slope(1.0) for _ in range(3)] == [100_001.0] * 3
    assert capsys.readouterr().out.count("step") == 2


def test_arrays(rolled):
    def f(p, data):
        def step(u, x):
            u[0] += p[0] * pnp.sin(u[1]) * x
            return u * p[1], u[0]

        last, ys = func.scan(step, pnp.ones(2), data)
        ys[0] = last[1]
        return pnp.sum(ys**2)

    for derivative in (derivatives.value_and_grad, derivatives.hessian):
        compiled = derivative(f, compile=True)
        for seed in range(4):
            p, data = np.split(np.random.default_rng(seed).random(2 + N), [2])
            assert_close(compiled(p, data), derivative(f)(p, data))
    assert rolled


def branches(w, xs):
    return func.scan(lambda c, x: (c + x if x[0] > 1 else c * w, None), w, xs)[0]


def counts_in_python(w, xs):
    steps = 0

    def step(c, x):
        nonlocal steps
        steps += 1
        return c + x * steps, None

    return func.scan(step, w, xs)[0]


def appends(w, xs):
    seen = []
    func.scan(lambda c, x: (seen.append(c) or c * x, None), w, xs)
    return pa.stack(seen)


def writes_outside(w, xs):
    total = pa.zeros(3, dtype=pa.float64)
    func.scan(lambda c, x: (c * x, total.add_(c)), w, xs)
    return total


def lengthens(w, xs):
    return func.scan(lambda c, x: (pa.cat([c, x]), None), w, xs)[0]


def draws(w, xs):
    return func.scan(lambda c, x: (c + x * pa.rand(3), None), w, xs)[0]


@pytest.mark.parametrize(
    "function", [branches, counts_in_python, appends, writes_outside, lengthens, draws]
)
def test_steps_that_differ_are_unrolled(function, rolled):
    compiled = pa.compile(function, fullgraph=True)
    for seed in range(3):
        results = []
        for each in (compiled, function):
            pa.manual_seed(seed)
            results.append(values_and_gradients(each, inputs(seed)))
        assert_close(*results)
    assert not rolled


def test_an_error_in_a_late_step_is_raised():
    def f(m):
        return func.scan(lambda c, _: (c - m, pa.linalg.inv(c)), m * 0 + 20, length=N)[1]

    compiled = pa.compile(f, fullgraph=True)
    for _ in range(2):
        compiled(pa.full((1, 1), 0.5))
    with pytest.raises(RuntimeError, match="singular"):
        compiled(pa.full((1, 1), 2.0))


LONG = 30011  # steps, so many that the loop is unrolled, and no multiple of how far


def swapping(w, xs):
    return func.scan(lambda c, x: ((c[1], c[0] * w.cos() + x, c[2]), c[0] * c[2]), (w, w, w), xs)


def dividing(w, xs):
    def step(c, x):
        solution = pa.linalg.solve(pa.stack([w, w.flip(0) * x]), c)
        return solution.tanh() + 1, None

    return func.scan(step, w, xs)[0]


@pytest.mark.parametrize("dtype", [pa.float64, pa.float32], ids=str)
@pytest.mark.parametrize("function", [closure, swapping, dividing])
def test_a_long_running_loop_is_unrolled_to_the_same_bits(function, dtype, monkeypatch):
    made = []
    unrolled = Body.unrolled
    inputs = draw(2, dtype=dtype), (3 * draw(LONG, dtype=dtype)).detach().requires_grad_()
    found = []
    for unroll in (lambda *_: None, lambda *given: made.append(unrolled(*given)) or made[-1]):
        monkeypatch.setattr(Body, "unrolled", unroll)
        compiled = pa.compile(function, fullgraph=True)
        for _ in range(2):
            results = values_and_gradients(compiled, inputs)
        found.append([bits_of(each) for each in flatten(results)[0]])
    assert len(made) >= 2 and None not in made
    assert found[0] == found[1]


def test_a_step_that_fails_in_an_unrolled_loop_raises_its_error():
    compiled = pa.compile(dividing, fullgraph=True)
    w, xs = pa.ones(2, dtype=pa.float64), pa.full((LONG,), 2.0, dtype=pa.float64)
    w[0] = 2
    for _ in range(2):
        compiled(w, xs)
    xs[100] = 0
    with pytest.raises(pa.linalg.LinAlgError):
        compiled(w, xs)
