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

# The first SciPy that can judge each of these rows, and what stops an older one.
FIRST_ORACLES = {
    "linalg.solve-batch-transposed=True": ("1.16.0", "it takes no batches"),
    "linalg.eigh_tridiagonal": ("1.16.0", "an eigenvector changes sign within the difference"),
    "sparse.linalg.spsolve_triangular": ("1.17.0", "it takes only 32-bit indices"),
    "sparse.linalg.spsolve_triangular-complex": ("1.17.0", "it takes only 32-bit indices"),
    "special.comb-repetition": ("1.17.0", "it gives 0 for a count below 1"),
}


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.id)
def test_row(row):
    first, reason = FIRST_ORACLES.get(row.id, (scipy.__version__, ""))
    if np.lib.NumpyVersion(scipy.__version__) < first:
        pytest.skip(f"SciPy {scipy.__version__}: {reason}")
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
