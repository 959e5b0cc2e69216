"""The benchmarks work. Nothing here looks at how long anything took."""

import json

import numpy as np
import pytest

from benchmarks.race import Timing, check_agreement
from benchmarks.suites import SUITES
from benchmarks.tables import speed_ups
from benchmarks.worker import PROCESS_STATUS
from benchmarks.workloads.small import CHAIN


# `blas` changes which kernels OpenBLAS may use, which is not safe on every machine.
@pytest.mark.parametrize("suite", sorted(SUITES.keys() - {"blas"}))
def test_quick_run(suite, run_python, tmp_path):
    if suite == "memory" and not PROCESS_STATUS.exists():
        pytest.skip("reads /proc")
    arguments = ["--quick", "--contenders", "pyautograd,compiled,baseline", "--json", "out.json"]
    printed = run_python("-m", "benchmarks", suite, *arguments)
    tables = json.loads((tmp_path / "out.json").read_text())["tables"]
    assert tables
    for table in tables:
        assert f"### {table['title']}" in printed
        assert all(np.isfinite(list(row.values())).all() for row in table["rows"].values())


def test_selects_workloads_and_plots(run_python, tmp_path):
    arguments = ["-k", "kal*,product", "-c", "pyautograd,baseline", "--quick", "--plot", "out.png"]
    printed = run_python("-m", "benchmarks", "small", "sizes", *arguments)
    assert "Kalman" in printed and "matrix product" in printed and "chain" not in printed
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")


def test_profile_runs_one_workload(run_python):
    printed = run_python("-m", "benchmarks.profile", "stencil", "--size", "2", "--seconds", "0")
    assert "stencil, 32 cells, 2 steps" in printed


@pytest.mark.parametrize(
    "wrong",
    [[], [np.full(2, 1.001e-20)], [np.full(2, np.nan)], [np.full(1, 1e-20)], [np.zeros(2, "f")]],
    ids=["count", "value", "nan", "shape", "dtype"],
)
def test_contenders_that_disagree_are_not_timed(wrong):
    right = [np.full(2, 1e-20)]
    check_agreement("work", {"one": right, "two": right})
    with pytest.raises(RuntimeError, match="work: two and one disagree"):
        check_agreement("work", {"one": right, "two": wrong})


def test_table_of_ratios():
    timings = [
        Timing(CHAIN.resized(1), {"pyautograd": 5e-4, "torch": 1e-3}, {}),
        Timing(CHAIN.resized(2), {"pyautograd": 0.25, "torch": 2.0}, {}),
    ]
    table = speed_ups("Title", timings, [("torch", "pyautograd"), ("jax", "pyautograd")])
    table.add_geometric_mean()
    lines = table.markdown().splitlines()[2:]
    cells = [[cell.strip() for cell in line.split("|")[2:-1]] for line in lines]
    assert cells[0] == ["pyautograd", "PyTorch", "PyTorch ÷ pyautograd"]
    assert cells[2:] == [
        ["500 µs", "1.00 ms", "2.00×"],
        ["250 ms", "2.00 s", "8.00×"],
        ["", "", "4.00×"],
    ]
