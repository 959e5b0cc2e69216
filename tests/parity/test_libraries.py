"""Other projects' libraries give the same numbers on pyautograd as on PyTorch."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from benchmarks.contenders import TORCH_API
from benchmarks.libraries import PROGRAMS
from benchmarks.race import started
from benchmarks.worker import Bench


@pytest.fixture(scope="module")
def workers():
    with started(TORCH_API) as found:
        yield found


@pytest.mark.parametrize("program", [p for p in PROGRAMS if p.compared], ids=lambda p: p.name)
def test_results_are_pytorchs(program, workers):
    ours, theirs = (
        workers[name].ask(Bench.prepare, program.resized(program.quick_size))[1]
        for name in TORCH_API
    )
    assert theirs and all(np.isfinite(each).all() for each in theirs)
    for position, (found, expected) in enumerate(zip(ours, theirs, strict=True)):
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype), position
        floor = 1e-8 * np.abs(expected).max(initial=1e-4)
        assert_allclose(found, expected, rtol=1e-7, atol=floor, err_msg=f"result {position}")
