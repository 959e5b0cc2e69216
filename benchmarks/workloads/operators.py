"""Every operator on its own, called as in the tests' table of cases."""

from __future__ import annotations

import functools
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from benchmarks.contenders import TORCH_API, Array, Library, Step
from benchmarks.workloads import Workload
from tests.ops import harness
from tests.ops.cases import CASES
from tests.ops.rows import T

CALLS = 20  # per step, so that starting a backward pass is not all that is measured


def _oddness(case: Any) -> tuple[bool, bool, float]:
    """Orders an operator's rows so that a plain one on about 8 values comes first."""
    operands = [x for x in harness.leaves((case.args, case.kwargs)) if isinstance(x, T)]
    sizes = [math.prod(operand.shape) for operand in operands] or [8]
    special = bool(case.options.differs or case.options.dtypes) or not case.options.smooth
    return 0 in sizes, special, max(abs(math.log((size or 1) / 8)) for size in sizes)


def _operator(index: int, backward: bool, lib: Library, calls: int) -> Step:
    case = CASES[index]
    dtypes = harness.dtypes_of(case, ("float64", "complex128", "int64", "bool"))
    candidates = [harness.Call(lib.ops, case, dtype) for dtype in dtypes]
    call = next((c for c in candidates if c.is_accepted()), candidates[0])
    operands = call.operands(requires_grad=True)
    args, kwargs = call.arguments(operands)
    function = call.function()
    if case.options.post:
        function = functools.partial(_then, function, call.finish)

    def forward() -> list[Any]:
        return [function(*args, **kwargs) for _ in range(calls)]

    sample = function(*args, **kwargs)
    is_several = isinstance(sample, (tuple, list))
    outputs = sample if is_several else [sample]
    recorded = [i for i, x in enumerate(outputs) if getattr(x, "requires_grad", False)]
    # PyTorch has no working backward for some draws, and for some rows where it differs.
    in_both = case.options.deterministic and "gradients" not in case.options.differs
    if not (backward and recorded and call.differentiable and in_both):
        return lambda: forward()[:0]

    inputs = [operands[position] for position in call.differentiable]
    seeds = call.directions([outputs[i] for i in recorded], seed=1) * calls

    def step() -> Sequence[Array]:
        results = forward()
        roots = [result[i] for result in results for i in recorded] if is_several else results
        return lib.ops.autograd.grad(roots, inputs, seeds, materialize_grads=True)

    return step


def _then(first: Any, second: Any, *args: Any, **kwargs: Any) -> Any:
    return second(first(*args, **kwargs))


def sweep() -> list[tuple[Workload, Workload]]:
    """For each operator, a workload that only records it and one that also runs backward."""
    rows = defaultdict(list)
    for index, case in enumerate(CASES):
        rows[case.name].append(index)

    def workload(index: int, backward: bool) -> Workload:
        case = CASES[index]
        return Workload(
            case.name,
            f"`{harness.row_id(case)}`".replace("{", "{{").replace("}", "}}"),
            functools.partial(_operator, index, backward),
            CALLS,
            TORCH_API,
            quick_size=1,
            compared=case.options.deterministic and not case.options.differs,
        )

    chosen = [min(indices, key=lambda i: _oddness(CASES[i])) for indices in rows.values()]
    return [(workload(index, False), workload(index, True)) for index in chosen]
