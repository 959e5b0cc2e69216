"""Every row of the operators' table gives the same compiled as eagerly, on inputs not recorded."""

import warnings

import pytest

import pyautograd as pa
from tests.compiler.support import Counted
from tests.ops.cases import CASES
from tests.ops.harness import Call, dtypes_of, row_id


@pytest.mark.parametrize("case", CASES, ids=row_id)
def test_compiled_matches_eager(case):
    for dtype in dtypes_of(case, ("int64", "float32", "float64", "complex128")):
        recorded, other = Call(pa, case, dtype), Call(pa, case, dtype, seed=1)
        if not recorded.is_accepted():
            continue
        is_captured = "as_strided" not in case.name
        compiled = Counted(lambda *operands: recorded(*operands), fullgraph=is_captured)  # noqa: B023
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
        if is_captured and case.options.batches is not False:
            assert compiled.runs == 1


def is_differentiated(case):
    call = Call(pa, case, dtypes_of(case, ("float64", "complex128"))[0])
    return call.differentiable and case.options.deterministic and "as_strided" not in case.name


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("case", [case for case in CASES if is_differentiated(case)], ids=row_id)
def test_the_whole_row_runs_in_one_program(case):
    call = Call(pa, case, dtypes_of(case, ("float64", "complex128"))[0])

    def total(*operands):  # a lone operator or view is not worth a program
        terms = [*call(*operands), operands[call.differentiable[0]]]
        return sum((term * 2).sum() for term in terms if call.is_inexact(term))

    compiled = Counted(total)
    for _ in range(2):
        node = compiled(*call.operands(requires_grad=True)).grad_fn
    assert compiled.runs == 1
    assert node.name() == "CompiledBackward"
    assert all(hasattr(earlier, "variable") for earlier, _ in node.next_functions if earlier)
