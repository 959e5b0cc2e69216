"""A beginner's programs on autograd and `nn` need only their import changed."""

import json

from numpy.testing import assert_allclose


def test_they_print_pytorchs_numbers(run_python):
    ours, theirs = (
        json.loads(run_python("-m", "tests.parity.beginner", library))
        for library in ("pyautograd", "torch")
    )
    assert len(theirs) == 4
    for program, expected in theirs.items():
        assert_allclose(ours[program], expected, rtol=1e-9, err_msg=program)
