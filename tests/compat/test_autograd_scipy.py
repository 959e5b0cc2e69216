"""`autograd.scipy` on pyautograd, with the real package as the oracle."""

import json
from pathlib import Path

from numpy.testing import assert_allclose

PROGRAM = Path(__file__).with_name("hips_scipy.py")


def test_values_and_gradients_are_the_real_packages(run_python):
    real, ours = (json.loads(run_python(PROGRAM, *how)) for how in ([], ["ours"]))
    assert real
    for name, expected in real.items():
        for found, wanted in zip(ours[name], expected, strict=True):
            assert_allclose(found, wanted, 1e-7, 1e-9, err_msg=name)
