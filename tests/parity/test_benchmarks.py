"""The benchmarks' workloads give PyTorch's gradients: the runner fails on any that does not."""

import pytest


@pytest.mark.parametrize(
    "suite", ["small", "functions", "transforms", "scaling", "operators", "kernels"]
)
def test_workloads_agree_with_pytorch(suite, run_python):
    printed = run_python("-m", "benchmarks", suite, "--quick", "-c", "pyautograd,torch")
    assert "PyTorch" in printed
