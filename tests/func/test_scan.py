"""`scan` as a plain loop."""

import numpy as np
import pytest

import pyautograd as pa
import pyautograd.numpy as pnp
from pyautograd import derivatives, func
from pyautograd.testing import assert_close

XS = pa.linspace(0.1, 1.0, 5, dtype=pa.float64)


def scanned(w):
    last, ys = func.scan(lambda c, x: ((c * w + x).sin(), c * x), w, XS)
    return last.sum() + (ys**2).sum()


def looped(w):
    c, total = w, 0
    for x in XS:
        c, total = (c * w + x).sin(), total + ((c * x) ** 2).sum()
    return c.sum() + total


TRANSFORMS = {
    "none": lambda f: f,
    "grad": func.grad,
    "jacfwd": func.jacfwd,
    "hessian": func.hessian,
    "vmap-of-grad": lambda f: func.vmap(func.grad(f)),
}


@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
def test_it_is_the_loop(transform):
    w = pa.tensor([0.3, -0.7], dtype=pa.float64)
    assert_close(transform(scanned)(w), transform(looped)(w))


def test_containers_nest():
    def step(carry, x):
        return {"n": carry["n"] + 1, "sum": carry["sum"] + x[0]}, (x[1]["b"] * 2, None)

    carry, (ys, nothing) = func.scan(step, {"n": 0, "sum": 0.0}, (XS, {"b": np.eye(5)}))
    assert (carry["n"].item(), nothing) == (5, None)
    assert_close((carry["sum"], ys), (XS.sum(), 2 * pa.eye(5, dtype=pa.float64)))


def test_numbers_and_ndarrays_alone_give_arrays():
    last, ys = func.scan(lambda c, x: (c + x, c), 0.0, np.arange(4.0))
    assert type(ys) is pnp.ndarray
    assert (float(last), np.asarray(ys).tolist()) == (6.0, [0, 0, 1, 3])
    cube = derivatives.grad(lambda a: func.scan(lambda c, _: (c * a, None), 1.0, length=3)[0])
    assert cube(2.0) == 12.0


def test_a_step_may_write_to_its_carry():
    init = pa.zeros(2)
    last, ys = func.scan(lambda c, _: (c.add_(1), c), init, length=3)
    assert (init.tolist(), last.tolist(), ys[:, 0].tolist()) == ([0, 0], [3, 3], [1, 2, 3])


def test_no_steps():
    last, ys = func.scan(lambda c, x: (c + x, c), pa.ones(2), pa.ones(0))
    assert (last.tolist(), ys.shape) == ([1, 1], (0, 2))


@pytest.mark.parametrize(
    ("step", "options", "error", "message"),
    [
        (lambda c, x: (c, x), {}, ValueError, "got none"),
        (lambda c, x: (c, x), {"length": -1}, ValueError, "0 or more"),
        (lambda c, x: (c, x), {"xs": XS, "length": 2}, ValueError, r"\[2, 5\]"),
        (lambda c, x: (c, x), {"xs": [1.0, 2.0]}, TypeError, "stack it"),
        (lambda c, x: c, {"xs": XS}, TypeError, "pair"),
        (lambda c, x: (c, "y"), {"xs": XS}, TypeError, "y of str"),
    ],
)
def test_bad_calls(step, options, error, message):
    with pytest.raises(error, match=message):
        func.scan(step, pa.ones(2), **options)


def test_an_ndarray_of_items_may_change_before_the_backward():
    def f(w):
        items = np.ones(4)
        total = func.scan(lambda c, x: (c + w * x, None), w, items)[0]
        items *= 3
        return total

    assert func.grad(f)(pa.tensor(1.0)) == 5
