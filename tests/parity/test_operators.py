"""Runs every row of the operators' table on PyTorch too, and compares."""

import re
import warnings

import numpy as np
import pytest
import torch

import pyautograd
from tests.ops.cases import CASES, ERRORS
from tests.ops.harness import REFUSALS, Call, dtypes_of, leaves, resolve, row_id

_LIMITS = re.compile("not implemented for|not support|Unsupported input type|must be either float")


def outcome(call):
    """The results of a call and which of them share the first operand's memory, or its refusal."""
    operands = call.operands()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            raw = call.raw(operands)
            results = call.finish(raw)
    except (*REFUSALS, IndexError) as error:
        return error, None
    aliases = [
        np.shares_memory(result.numpy(), operands[0].numpy())
        for result in leaves(raw)
        if call.lib.is_tensor(result) and operands and call.dtype == "float64"
        if not result.is_complex()
    ]
    return results, aliases


def lacks_kernel(error):
    """PyTorch has no kernel for many dtypes that make sense, and we may compute those."""
    return isinstance(error, NotImplementedError) or bool(_LIMITS.search(str(error)))


@pytest.mark.parametrize("case", CASES, ids=row_id)
def test_values_and_dtypes(case):
    differs = case.options.differs
    faults = []
    for dtype in dtypes_of(case, ("float64",)) if "dtypes" in differs else dtypes_of(case):
        call = Call(pyautograd, case, dtype)
        (ours, our_aliases), (theirs, aliases) = outcome(call), outcome(Call(torch, case, dtype))
        if isinstance(theirs, Exception):
            assert dtype != dtypes_of(case, ("float64", "complex128"))[0] or differs, theirs
            if not (isinstance(ours, Exception) or lacks_kernel(theirs) or differs):
                faults.append(f"{dtype}: only PyTorch refuses: {theirs}")
        elif isinstance(ours, Exception):
            faults.append(f"{dtype}: only we refuse: {ours!r}")
        else:
            call.assert_same(ours, theirs, "results", values="values" not in differs)
            assert our_aliases == aliases or "values" in differs
        if not call.specs:
            break
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize(
    "case",
    [c for c in CASES if c.options.deterministic and "gradients" not in c.options.differs],
    ids=row_id,
)
def test_gradients(case):
    for dtype in dtypes_of(case, ("float64", "float32", "complex128")):
        ours, theirs = Call(pyautograd, case, dtype), Call(torch, case, dtype)
        if isinstance(outcome(theirs)[0], Exception):
            continue
        if "dtypes" in case.options.differs and dtype != "float64":
            continue
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                expected, expected_gradients = theirs.gradients(theirs.operands(requires_grad=True))
            except RuntimeError as error:
                assert dtype == "complex128" and lacks_kernel(error), error
                continue
        results, gradients = ours.gradients(ours.operands(requires_grad=True))
        recorded, expected_recorded = (
            [getattr(result, "requires_grad", None) for result in group]
            for group in (results, expected)
        )
        assert recorded == expected_recorded
        ours.assert_same(gradients, expected_gradients, "gradients", 10 * ours.tolerance)


@pytest.mark.parametrize("case", [e for e in ERRORS if not e.options.differs], ids=row_id)
def test_pytorch_raises_the_same_type(case):
    call = Call(torch, case, dtypes_of(case, ("float64",))[0])
    error = resolve(torch, case.error) if isinstance(case.error, str) else case.error
    with pytest.raises(error), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        call.raw(call.operands())


def test_every_form_that_pytorch_has_exists():
    names = {case.name for case in CASES if "." not in case.name}
    missing = [
        path
        for name in sorted(names)
        for path in (name, f"{name}_", f"Tensor.{name}", f"Tensor.{name}_")
        if resolve(torch, path) is not None and resolve(pyautograd, path) is None
    ]
    assert not missing, " ".join(missing)
