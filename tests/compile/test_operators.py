"""Every row of the operators' table gives the same compiled as eagerly, on inputs not recorded."""

import warnings

import pytest

import pyautograd as pa
from tests.compile.support import Counted
from tests.operators.cases import CASES
from tests.operators.harness import Call, dtypes_of, row_id


@pytest.mark.parametrize("case", CASES, ids=row_id)
def test_compiled_matches_eager(case):
    for dtype in dtypes_of(case, ("int64", "float32", "float64", "complex128")):
        recorded, other = Call(pa, case, dtype), Call(pa, case, dtype, seed=1)
        if not (recorded.is_accepted() and other.is_accepted()):
            continue
        compiled = Counted(lambda *operands: recorded(*operands), fullgraph=False)  # noqa: B023
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            compiled(*recorded.operands(requires_grad=True))
            sides = []
            for function in (compiled, other):
                pa.manual_seed(0)
                operands = other.operands(requires_grad=True)
                results = function(*operands)
                try:
                    gradients = other.pull_back(results, operands)
                except RuntimeError as error:
                    gradients = [type(error).__name__]
                sides.append([*results, *gradients, *operands])
        other.assert_same(*sides, "compiled")
        if case.options.batches and "as_strided" not in case.name:
            assert compiled.runs == 1
