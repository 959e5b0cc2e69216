"""Small builders and assertions shared by the tests of the core."""

import gc
import textwrap
from contextlib import contextmanager

import numpy as np

import pyautograd as pa
from pyautograd.autograd import Function
from tests._C.functions import define_functions


def const(*values):
    """A float64 vector that needs no gradient."""
    return pa.tensor(values or (1.0, 2.0, 3.0), dtype=pa.float64)


def leaf(*values):
    """A float64 vector that requires grad."""
    return const(*values).requires_grad_()


def interior(*values):
    """A vector with history, which may therefore be changed in place."""
    return leaf(*values).clone()


def grid(*shape):
    """0, 1, 2, ... in the given shape, as float64."""
    return pa.tensor(np.arange(float(np.prod(shape))).reshape(shape))


def assert_values(tensor, expected):
    assert tensor is not None
    actual, expected = np.array(tensor.tolist()), np.asarray(expected)
    assert tuple(tensor.shape) == expected.shape
    np.testing.assert_allclose(actual.reshape(expected.shape), expected, rtol=1e-9, atol=1e-12)


def function(name="Custom", **members):
    """A Function subclass from plain callables, for tests that vary one method."""
    namespace = {k: staticmethod(v) if callable(v) else v for k, v in members.items()}
    return type(Function)(name, (Function,), namespace)


_FUNCTIONS = define_functions(pa)
Square, Exp, Identity, DoubleInPlace, TwoScales = (
    _FUNCTIONS[name] for name in ("Square", "Exp", "Identity", "DoubleInPlace", "TwoScales")
)


class Marker:
    """Something to hold a weak reference to."""


class Boom(Exception):
    """Raised by callbacks that are meant to fail."""


def boom(*args):
    raise Boom


@contextmanager
def collector_off():
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def run_script(run_python, source):
    """What `source` prints in a fresh interpreter, where `pa` is already imported."""
    return run_python("-c", "import pyautograd as pa\n" + textwrap.dedent(source)).strip()
