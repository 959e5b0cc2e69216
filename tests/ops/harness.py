"""Turns a row of the table into a call of a library: ours, or PyTorch."""

import functools
import operator
import re

import numpy as np

from tests.ops.dtypes import DTYPES, taken_by
from tests.ops.rows import Attr, Const, T

_TOLERANCES = {"float16": 2e-2, "float32": 2e-4, "complex64": 2e-4}
# What an operator raises for a dtype that it does not take.
REFUSALS = (RuntimeError, TypeError, ValueError)


def row_id(case):
    return re.sub(r"<function.*?>", "f", repr(case))


def dtypes_of(case, wanted=DTYPES):
    """Those of the `wanted` dtypes that the row allows, or else the first that it names."""
    allowed = case.options.dtypes or DTYPES
    return [name for name in wanted if name in allowed] or [allowed[0]]


def resolve(lib, path):
    """The object at a dotted path below `lib`, or None."""
    return functools.reduce(lambda owner, name: getattr(owner, name, None), path.split("."), lib)


def map_nested(function, value):
    if isinstance(value, dict):
        return {key: map_nested(function, item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return (list if isinstance(value, list) else tuple)(map_nested(function, v) for v in value)
    return function(value)


def leaves(value):
    found = []
    map_nested(found.append, value)
    return found


def to_numpy(value):
    if hasattr(value, "detach"):
        return value.numpy(force=True).copy()
    return np.asarray(value)


def draw(spec, rng, dtype):
    """The ndarray that stands for a `T` or a `Const` when the row runs in `dtype`."""
    if isinstance(spec, Const):
        return spec.values
    single = dtype in ("float16", "float32", "complex64")
    dtype = {
        None: dtype,
        "real": {"complex64": "float32", "complex128": "float64"}.get(dtype, dtype),
        "complex": "complex64" if single else "complex128",
    }.get(spec.dtype, spec.dtype)
    kind = np.dtype(dtype).kind
    values = spec.draw(rng, kind == "c")
    if kind != "c":
        values = values.real
    if kind == "b":
        values = values > 0
    elif kind in "iu":
        values = np.nan_to_num(values, posinf=9, neginf=-9).clip(-100, 100)
        if type(spec) is T:  # Spread over distinct integers other than zero.
            values = np.sign(values) * np.ceil(4 * abs(values))
        values = abs(values) if kind == "u" else values
    with np.errstate(all="ignore"):
        return np.asarray(values).astype(dtype)


class Call:
    """A row bound to a library and a dtype. Its operands are the row's `T`s and `Const`s."""

    def __init__(self, lib, case, dtype, seed=0):
        self.lib, self.case, self.dtype = lib, case, dtype
        self.specs = [s for s in leaves((case.args, case.kwargs)) if isinstance(s, (T, Const))]
        rng = np.random.default_rng(seed)
        self.arrays = [draw(spec, rng, dtype) for spec in self.specs]
        self.differentiable = [
            position
            for position, (spec, array) in enumerate(zip(self.specs, self.arrays, strict=True))
            if isinstance(spec, T) and spec.grad and array.dtype.kind in "fc"
        ]
        self.tolerance = _TOLERANCES.get(dtype, 1e-9) * case.options.slack

    def operands(self, requires_grad=False):
        tensors = [self.lib.from_numpy(array.copy()) for array in self.arrays]
        for position in self.differentiable if requires_grad else ():
            tensors[position].requires_grad_()
        return tensors

    def arguments(self, operands):
        """The row's `(args, kwargs)` with `operands` in place."""
        supply = iter(operands)

        def fill(item):
            if isinstance(item, Attr):
                return resolve(self.lib, item.name)
            return next(supply) if isinstance(item, (T, Const)) else item

        return map_nested(fill, (self.case.args, self.case.kwargs))

    def function(self):
        """The operator in its main form: the row's own call, a function, or else a method."""
        if self.case.options.call:
            return functools.partial(self.case.options.call, self.lib)
        found = resolve(self.lib, self.case.name)
        is_function = callable(found) and not isinstance(found, self.lib.dtype)
        return found if is_function else method(self.case.name)

    def raw(self, operands, function=None, **extra):
        args, kwargs = self.arguments(operands)
        return (function or self.function())(*args, **kwargs, **extra)

    def finish(self, result):
        """The flat list of what is compared."""
        post = self.case.options.post
        return leaves(post(self.lib, result) if post else result)

    def __call__(self, *operands):
        return self.finish(self.raw(operands))

    def is_accepted(self):
        """Whether the table says that the row works in this dtype."""
        options = self.case.options
        return self.dtype in (options.takes or options.dtypes or taken_by(self.case.name))

    def differentiated(self):
        """The row as a function from its differentiable operands to its inexact results."""
        fixed = self.operands()

        def function(*inputs):
            operands = list(fixed)
            for position, tensor in zip(self.differentiable, inputs, strict=True):
                operands[position] = tensor
            return tuple(result for result in self(*operands) if self.is_inexact(result))

        return function, tuple(fixed[position] for position in self.differentiable)

    def is_inexact(self, value):
        return self.lib.is_tensor(value) and (value.is_floating_point() or value.is_complex())

    def directions(self, tensors, seed):
        """A seeded tangent or gradient for each of `tensors`."""
        rng = np.random.default_rng(seed)
        names = [str(tensor.dtype).rpartition(".")[2] for tensor in tensors]
        return tuple(
            self.lib.from_numpy(draw(T(*tensor.shape, low=0.3, high=1.0), rng, name))
            for tensor, name in zip(tensors, names, strict=True)
        )

    def gradients(self, operands, function=None):
        """The results, and the gradients of a seeded combination of them."""
        results = self.finish(self.raw(operands, function))
        return results, self.pull_back(results, operands)

    def pull_back(self, results, operands):
        recorded = [r for r in results if self.lib.is_tensor(r) and r.requires_grad]
        inputs = [operands[position] for position in self.differentiable]
        if not (recorded and inputs):
            return []
        return self.lib.autograd.grad(
            recorded, inputs, self.directions(recorded, 1), materialize_grads=True
        )

    def assert_same(self, actual, expected, what, tolerance=None, values=True):
        """Two flat lists agree in length, shapes, dtypes and values."""
        assert len(actual) == len(expected), what
        for ours, theirs in zip(map(to_numpy, actual), map(to_numpy, expected), strict=True):
            assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), (what, self.dtype)
            if values and self.case.options.deterministic:
                self.assert_close(ours, theirs, what, tolerance)

    def assert_close(self, ours, theirs, what, tolerance=None):
        if ours.tobytes() == theirs.tobytes() and ours.dtype != object:
            return
        message = f"{what} in {self.dtype}"
        if ours.dtype.kind in "fc":
            coarsest = _TOLERANCES.get(ours.dtype.name, 0) * self.case.options.slack
            tolerance = max(tolerance or self.tolerance, coarsest)
            np.testing.assert_allclose(ours, theirs, tolerance, tolerance, err_msg=message)
        else:
            np.testing.assert_array_equal(ours, theirs, err_msg=message)


def method(name):
    """The method or property `name` of the first argument, as a function."""

    def call(tensor, *args, **kwargs):
        if name == "where":  # The method's `self` is the function's second argument.
            return args[0].where(tensor, *args[1:], **kwargs)
        found = operator.attrgetter(name)(tensor)
        return found(*args, **kwargs) if callable(found) else found

    return call
