"""torchdiffeq gives the same numbers on pyautograd as on PyTorch."""

import json

from numpy.testing import assert_allclose


def test_solutions_and_gradients(run_python):
    ours, theirs = (
        json.loads(run_python("-m", "tests.compat.ode_adjoint", library))
        for library in ("pyautograd", "torch")
    )
    assert (ours["library"], theirs["library"]) == ("pyautograd", "torch")
    for solver, expected in theirs["results"].items():
        assert_allclose(ours["results"][solver], expected, rtol=1e-9, err_msg=solver)
