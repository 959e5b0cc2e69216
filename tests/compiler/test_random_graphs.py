"""Random programs, with views, writes and Functions, do the same when captured."""

import numpy as np
import pytest
from hypothesis import assume, event, given, settings

import pyautograd as pa
from pyautograd import compiled_autograd, jit
from pyautograd.onnx import ExportError, export
from pyautograd.testing import assert_close
from tests.onnx.exporting import load
from tests.trust import model
from tests.trust.execution import CHANGED, Execution
from tests.trust.programs import FUZZ, programs

pytestmark = pytest.mark.filterwarnings("ignore")
FEWER = settings(FUZZ, max_examples=FUZZ.max_examples // 3)


class WithInputs:
    """The package, except that the first tensors that it makes are the given ones."""

    def __init__(self, inputs):
        self.inputs = list(inputs)

    def tensor(self, *args, **kwargs):
        return self.inputs.pop(0) if self.inputs else pa.tensor(*args, **kwargs)

    def __getattr__(self, name):
        return getattr(pa, name)


class Capturable(Execution):
    """Leaves out the steps that would make a trace run its function, and an export refuse."""

    def add_node_hooks(self, a):
        pass

    def retain(self, a):
        pass

    def accumulate(self, a, inputs=None):
        pass


def inputs(scale):
    return tuple(pa.tensor(np.asarray(value) * scale, requires_grad=True) for value in model.INPUTS)


def as_function(program, execution=Capturable):
    """The program as a function, which is assumed to run and to give gradients."""

    def function(*tensors):
        run = execution(WithInputs(tensors), program)
        return [run.loss, *run.results]

    try:
        with_gradients(function, inputs(1))
    except RuntimeError as error:
        assume(CHANGED not in str(error))
        raise
    return function


def with_gradients(function, tensors):
    results = function(*tensors)
    if results[0].requires_grad:
        results[0].backward()
    return results, [x.grad for x in tensors]


@FEWER
@given(programs("numpy"))
def test_compiled_backward(program):
    function = as_function(program, Execution)
    with compiled_autograd.enable():
        with_gradients(function, inputs(0.99))
        found = with_gradients(function, inputs(1))
    assert_close(found, with_gradients(function, inputs(1)))


@FEWER
@given(programs("numpy"))
def test_trace(program):
    function = as_function(program)
    traced = jit.trace(function, inputs(0.99))
    assert_close(with_gradients(traced, inputs(1)), with_gradients(function, inputs(1)))


@FEWER
@given(programs("numpy"))
def test_export(program):
    function = as_function(program)
    try:
        run = load(export(function, inputs(0.99)))
    except ExportError as error:
        event(str(error)[:90])
        run = None
    assume(run)
    for found, expected in zip(run(*inputs(1)), function(*inputs(1)), strict=True):
        assert_close(pa.from_numpy(found), expected.detach())
