"""Random programs give PyTorch's values, flags and gradients, with hooks that change them."""

import numpy as np
import torch
from hypothesis import event, given

import pyautograd
from tests.trust.execution import CHANGED, Execution, to_array
from tests.trust.programs import FUZZ, programs


def observe(library, program):
    run = Execution(library, program, hook_scale=2)
    yield "requires_grad", [library.tensor([t.requires_grad, t.is_leaf]) for t in run.results]
    yield "values", run.results
    yield "grad", run.gradients(run.loss)
    yield "second order", run.hessian_product()
    yield "accumulated", run.finish()
    yield "retained", [t.grad for t in run.retained if not run.is_overwritten_view(t)]


@FUZZ
@given(programs("torch"))
def test_programs_agree_with_pytorch(program):
    ours = observe(pyautograd, program)
    expected = []
    try:
        for what, tensors in observe(torch, program):
            expected.append((what, [to_array(t) for t in tensors]))
    except RuntimeError as error:
        # We save less, and copy an operand that a write would destroy, so we may well succeed.
        if CHANGED not in str(error) and "has been modified inplace" not in str(error):
            raise
        event("PyTorch refused: a saved tensor was overwritten")
    for what, arrays in expected:
        for actual, array in zip(next(ours)[1], arrays, strict=True):
            if actual is None or array is None:  # No gradient and a zero one mean the same.
                assert not np.any(array) and not np.any(to_array(actual)), what
            else:
                scale = 1 + np.abs(array).max()
                np.testing.assert_allclose(to_array(actual), array, 0, 1e-8 * scale, err_msg=what)
