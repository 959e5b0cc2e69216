"""A row is a call, written once for SciPy and for `pyautograd.scipy`, and the checks on it."""

import importlib
import pkgutil

import numpy as np
import scipy
from numpy.testing import assert_allclose

import pyautograd as pa
import pyautograd.scipy
from pyautograd import func
from pyautograd.numpy import asarray, ndarray
from tests.scipy import rows


class Row:
    """`Row("special.softmax", lambda f, x: f(x, axis=0), x)`.

    `call` gets the function at that path, from SciPy or from us, and then the inputs. These are
    what is differentiated: floats, or lists or ndarrays of them. It returns an array or a tuple of
    arrays. A `call` of None passes the inputs straight on. With `library=True` it gets the whole
    of `scipy` in place of the function. `without` names the checks that cannot apply, `rtol` bounds
    the error of values, and `slope_rtol` that of derivatives.
    """

    def __init__(
        self, path, call, *inputs, label="", library=False, without=(), rtol=1e-10, slope_rtol=1e-5
    ):
        self.path, self.id, self.without = path, f"{path}-{label}".rstrip("-"), without
        self.call, self.library = call or (lambda f, *inputs: f(*inputs)), library
        self.inputs = [np.asarray(x) * 1.0 for x in inputs]
        self.rtol, self.slope_rtol = rtol, slope_rtol

    def run(self, library, *inputs):
        target = library
        for name in [] if self.library else self.path.split("."):
            target = getattr(target, name)
        result = self.call(target, *inputs)
        return tuple(result) if isinstance(result, (tuple, list)) else (result,)

    def ours(self, *inputs):
        return self.run(pyautograd.scipy, *inputs)

    def directions(self, seed):
        random = np.random.default_rng(seed)
        found = [random.uniform(0.5, 1, x.shape) * random.choice([-1, 1]) for x in self.inputs]
        return [
            v * (1 + 0.5j) if x.dtype.kind == "c" else v
            for x, v in zip(self.inputs, found, strict=True)
        ]

    def moved(self, step, seed=0):
        return [x + step * v for x, v in zip(self.inputs, self.directions(seed), strict=True)]

    def loss(self, *tensors):
        """A real number that depends on every element of every result."""
        total = 0
        for result in self.ours(*tensors):
            weights = pa.arange(1, result.numel() + 1, dtype=pa.float64).cos().reshape(result.shape)
            total = total + (result * weights * (1 + 0.7j if result.is_complex() else 1)).real.sum()
        return total

    def gradient(self, inputs, loss=None):
        leaves = tensors(inputs, requires_grad=True)
        return gradient_of((loss or self.loss)(*leaves), leaves)


def tensors(values, **options):
    return tuple(pa.tensor(np.asarray(x), **options) for x in values)


def gradient_of(total, leaves, **options):
    if not total.requires_grad:
        return [pa.zeros_like(x) for x in leaves]
    return pa.autograd.grad(total, leaves, materialize_grads=True, **options)


def assert_same(found, expected, rtol, atol=0.0):
    assert len(found) == len(expected)
    for ours, theirs in zip(found, expected, strict=True):
        ours, theirs = (
            x.numpy(force=True) if isinstance(x, pa.Tensor) else np.asarray(x)
            for x in (ours, theirs)
        )
        assert ours.shape == theirs.shape
        assert_allclose(ours, theirs, rtol=rtol, atol=atol or rtol * 1e-3)


def difference(function, step=1e-4):
    """The derivative at zero of a function that gives a list, to fourth order in the step."""
    values = [function(k * step) for k in (-2, -1, 1, 2)]
    return [(a - 8 * b + 8 * c - d) / (12 * step) for a, b, c, d in zip(*values, strict=True)]


def check_values(row):
    expected = row.run(scipy, *[x.copy() for x in row.inputs])
    for convert, kind in [(pa.tensor, pa.Tensor), (asarray, ndarray), (np.array, ndarray)]:
        found = row.ours(*[convert(x.copy()) for x in row.inputs])
        assert {type(x) for x in found} == {kind}
        assert_same(found, expected, row.rtol)


def check_reverse(row):
    for position, gradient in enumerate(row.gradient(row.inputs)):
        direction = row.directions(0)[position]

        def along(step, position=position):
            inputs = list(row.inputs)
            inputs[position] = row.moved(step)[position]
            return [row.loss(*tensors(inputs))]

        slope = (gradient.numpy().conj() * direction).real.sum()
        assert_same([slope], difference(along), row.slope_rtol)


def check_forward(row):
    _, found = func.jvp(row.ours, tensors(row.inputs), tensors(row.directions(0)))
    expected = difference(lambda step: [np.asarray(x) for x in row.run(scipy, *row.moved(step))])
    assert_same(found, expected, row.slope_rtol)


def check_second_order(row):
    expected = difference(lambda step: row.gradient(row.moved(step)))
    leaves, directions = tensors(row.inputs, requires_grad=True), tensors(row.directions(0))
    gradient = gradient_of(row.loss(*leaves), leaves, create_graph=True)
    slope = sum((g.conj() * v).real.sum() for g, v in zip(gradient, directions, strict=True))
    assert_same(gradient_of(slope, leaves), expected, row.slope_rtol)
    by_transform = func.grad(row.loss, tuple(range(len(leaves))))
    assert_same(
        func.jvp(by_transform, tensors(row.inputs), directions)[1], expected, row.slope_rtol
    )


def check_vmap(row):
    points = [row.inputs, row.moved(1e-3)]
    batch = tensors(map(np.stack, zip(*points, strict=True)))
    for function, one in [
        (row.ours, lambda point: row.ours(*tensors(point))),
        (func.grad(row.loss, tuple(range(len(batch)))), row.gradient),
    ]:
        expected = [pa.stack(pair) for pair in zip(*map(one, points), strict=True)]
        assert_same(func.vmap(function)(*batch), expected, 100 * row.rtol)


def check_compile(row):
    compiled = pa.compile(row.loss, fullgraph=True)
    for point in [row.inputs, row.moved(1e-3), row.moved(1e-3, seed=1)]:
        leaves = tensors(point, requires_grad=True)
        assert_same([compiled(*leaves)], [row.loss(*leaves)], 100 * row.rtol)
        assert_same(row.gradient(point, compiled), row.gradient(point), 100 * row.rtol)


CHECKS = {
    "values": check_values,
    "reverse": check_reverse,
    "forward": check_forward,
    "second_order": check_second_order,
    "vmap": check_vmap,
    "compile": check_compile,
}


def all_rows():
    names = [found.name for found in pkgutil.iter_modules(rows.__path__)]
    return [
        row for name in names for row in importlib.import_module(f"{rows.__name__}.{name}").ROWS
    ]
