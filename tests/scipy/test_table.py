"""Every differentiated name of `pyautograd.scipy`: its value, its signature and its derivatives."""

import inspect

import numpy as np
import pytest
import scipy

from pyautograd.scipy._mirror import original
from tests.scipy.harness import CHECKS, all_rows
from tools import scipy_table

ROWS = all_rows()
COVERED = {
    f"{module.__name__.removeprefix('pyautograd.scipy.')}.{name}": getattr(module, name)
    for module in scipy_table.modules()
    for name in module._covered
}

# Why SciPy 1.15, the last for Python 3.10, cannot judge these rows.
NO_ORACLE_IN_1_15 = {
    "linalg.solve-batch-transposed=True": "it takes no batches",
    "linalg.eigh_tridiagonal": "an eigenvector changes sign within the finite difference",
    "sparse.linalg.spsolve_triangular": "it takes only 32-bit indices",
    "sparse.linalg.spsolve_triangular-complex": "it takes only 32-bit indices",
    "special.comb-repetition": "it gives 0 for a count below 1",
}


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.id)
def test_row(row):
    if row.id in NO_ORACLE_IN_1_15 and np.lib.NumpyVersion(scipy.__version__) < "1.16.0":
        pytest.skip(f"SciPy 1.15: {NO_ORACLE_IN_1_15[row.id]}")
    assert set(row.without) <= set(CHECKS)
    for name, check in CHECKS.items():
        if name not in row.without:
            check(row)


def test_everything_covered_has_a_row():
    paths = {row.path for row in ROWS}
    assert set(COVERED) - paths - {path.rpartition(".")[0] for path in paths} == set()


# How many leading parameters these have kept through SciPy's releases.
STABLE = {"linalg.eigvals": 3, "linalg.logm": 1, "linalg.sqrtm": 1, "optimize.least_squares": 19}


@pytest.mark.parametrize("path", [path for path, f in COVERED.items() if inspect.isfunction(f)])
def test_parameters_are_scipys(path):
    def positional(function):
        parameters = inspect.signature(function).parameters.values()
        return [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD][: STABLE.get(path)]

    assert positional(COVERED[path]) == positional(original(f"scipy.{path}"))


def test_the_coverage_page_is_current():
    assert scipy_table.PAGE.read_text(encoding="utf-8") == scipy_table.render()
