"""No argument crashes or hangs a public function, or leaves a refused call half done."""

import os

import pytest

import pyautograd as pa

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="each name is tried in a fork")


def test_every_public_function_survives_bad_arguments(run_python):
    *faults, summary = run_python("-m", "tests.trust.bad_arguments").splitlines()
    assert faults == []
    assert int(summary.split()[1]) > 1000


@pytest.mark.parametrize(
    ("function", "fault"),
    [
        (lambda x: x.missing, "AttributeError"),
        (lambda x: x.add_(1)[9], "changed an operand"),
        (lambda x: x.clone().requires_grad_().exp().add_(1), "accepted, but then"),
    ],
)
def test_the_sweep_knows_a_fault(function, fault):
    from tests.trust.bad_arguments import fault_of

    assert fault in fault_of(function, [pa.ones(2)], {})
