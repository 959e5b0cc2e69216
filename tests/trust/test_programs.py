"""Random programs agree with finite differences, in both modes and at second order."""

from contextlib import contextmanager

import numpy as np
from hypothesis import event, given

import pyautograd as pa
from pyautograd.autograd.forward_ad import dual_level, unpack_dual
from tests.trust import model
from tests.trust.execution import CHANGED, Execution, to_array
from tests.trust.programs import FUZZ, programs


def assert_close(what, actual, expected, tolerance):
    scale = 1 + np.abs(expected).max()
    assert np.shape(actual) == np.shape(expected), what
    assert np.abs(actual - expected).max() <= tolerance * scale, f"{what}: {actual} != {expected}"


def along(gradients, phase=1.0):
    """Each input's gradient, projected on the direction in which the model moves that input."""
    return np.array(
        [
            0 if g is None else np.sum(to_array(g) * model.direction(i, phase))
            for i, g in enumerate(gradients)
        ]
    )


@contextmanager
def fair_refusal(program):
    """Let a version error pass if the program did overwrite something that may have been saved."""
    try:
        yield
    except RuntimeError as error:
        if not (program.overwrites_saved and CHANGED in str(error)):
            raise
        event("refused: a saved tensor was overwritten")


@FUZZ
@given(programs("numpy"))
def test_programs_agree_with_finite_differences(program):
    values, slopes, accumulated, curvatures = model.predict(program)

    with fair_refusal(program):
        run = Execution(pa, program)
        for result, value in zip(run.results, values, strict=True):
            assert_close("value", to_array(result), value, 1e-10)
        assert_close("grad", along(run.gradients(run.loss)), slopes, 1e-6)
        assert_close("reverse over reverse", along(run.hessian_product()), curvatures, 1e-5)
        assert_close("accumulated grad", along(run.finish()), accumulated, 1e-6)
        assert all(gradient.tolist() == value for gradient, value in run.kept)

    # Tangents pass through no_grad, where the model's shifts do not.
    if all(step.recorded for step, _, _ in program.lines):
        with fair_refusal(program), dual_level():
            run = Execution(pa, program, dual=True)
            tangent, gradients = unpack_dual(run.loss).tangent, run.gradients(run.loss)
            slope = 0 if tangent is None else tangent.item()
            assert_close("tangent", slope, along(gradients, phase=2.0).sum(), 1e-9)
            assert_close("grad of duals", along(gradients), slopes, 1e-6)
            tangents = [unpack_dual(g).tangent for g in gradients]
            assert_close("forward over reverse", along(tangents), curvatures, 1e-5)
            assert_close("reverse over forward", along(run.gradients(tangent)), curvatures, 1e-5)
