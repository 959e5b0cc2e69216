"""Runs every row of the table in every mode that needs no oracle."""

import inspect
import warnings

import numpy as np
import pytest

import pyautograd
from pyautograd import autograd, func
from tests.ops.cases import CASES, ERRORS
from tests.ops.harness import (
    REFUSALS,
    Call,
    dtypes_of,
    leaves,
    method,
    resolve,
    row_id,
    to_numpy,
)
from tests.ops.rows import T


def double_calls(case):
    """The row in float64, and in complex128 if the operator takes it."""
    first, *others = (Call(pyautograd, case, d) for d in dtypes_of(case, ("float64", "complex128")))
    return [first, *(call for call in others if call.specs and call.is_accepted())]


def has_derivatives(case):
    call = Call(pyautograd, case, dtypes_of(case, ("float64", "complex128"))[0])
    return call.differentiable and case.options.deterministic


def rows(cases):
    return pytest.mark.parametrize("case", cases, ids=row_id)


@rows(CASES)
def test_the_recorded_dtypes_work_and_the_others_are_refused(case):
    for dtype in dtypes_of(case):
        call = Call(pyautograd, case, dtype)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            if call.is_accepted():
                call(*call.operands())
                continue
            with pytest.raises(REFUSALS, match=r"bool|int(\d|eger)|float|complex"):
                call(*call.operands())


def check_reference(call, results):
    args, kwargs = call.arguments(call.arrays)
    with np.errstate(all="ignore"):
        expected = leaves(call.case.options.reference(*args, **kwargs))
    assert len(results) == len(expected)
    for ours, theirs in zip(map(to_numpy, results), map(np.asarray, expected), strict=True):
        assert ours.shape == theirs.shape
        call.assert_close(ours, theirs, "the reference")


def check_in_place(call, results, gradients):
    """The in-place method returns its own tensor, with the same values and gradients."""
    first = call.operands()[0]
    if (first.shape, first.dtype) != (results[0].shape, results[0].dtype):
        return

    def in_place(tensor, *args, **kwargs):
        target = tensor.clone()
        assert getattr(target, call.case.name + "_")(*args, **kwargs) is target
        return target

    call.assert_same(call.finish(call.raw(call.operands(), in_place)), results, "unrecorded")
    changed, changed_gradients = call.gradients(call.operands(requires_grad=True), in_place)
    call.assert_same(changed, results, "in place")
    call.assert_same(changed_gradients, gradients, "in-place gradients")


def check_out(call, results):
    plain = call.raw(call.operands())
    buffers = [result.new_empty(0) for result in leaves(plain)]
    out = buffers[0] if pyautograd.is_tensor(plain) else tuple(buffers)
    returned = leaves(call.raw(call.operands(), out=out))
    assert all(ours is buffer for ours, buffer in zip(returned, buffers, strict=True))
    call.assert_same(buffers, results, "out=")


def check_forms(call, results, gradients):
    case = call.case
    if case.options.call or case.options.post or not call.specs:
        return
    args, _ = call.arguments(call.operands())
    if args and pyautograd.is_tensor(args[0]) and case.options.methods:
        if hasattr(pyautograd.Tensor, case.name):
            as_method = call.raw(call.operands(), method(case.name))
            call.assert_same(leaves(as_method), results, "the method")
        if hasattr(pyautograd.Tensor, case.name + "_"):
            check_in_place(call, results, gradients)
    is_function = resolve(pyautograd, case.name) is call.function()
    if case.options.out and is_function and all(map(pyautograd.is_tensor, results)):
        check_out(call, results)


def reversed_with_gaps(array):
    steps = (..., *[slice(None, 0, -2)] * array.ndim)
    view = np.zeros([2 * size + 1 for size in array.shape], array.dtype)[steps]
    view[...] = array
    return view


def check_layouts(call, results, gradients):
    for layout in (lambda array: array.copy("F"), reversed_with_gaps):
        operands = [pyautograd.from_numpy(layout(array)) for array in call.arrays]
        for position in call.differentiable:
            operands[position].requires_grad_()
        strided, strided_gradients = call.gradients(operands)
        call.assert_same(strided, results, "strided")
        call.assert_same(strided_gradients, gradients, "strided gradients")


def check_expanded(call):
    """Operands with a stride of zero. Equal rows would make a prepared matrix singular."""
    if call.case.options.call or "linalg" in call.case.name:
        return
    operands = [
        tensor[:1].expand(tensor.shape)
        if type(spec) is T and not spec.prepare and tensor.numel() > 1
        else tensor
        for spec, tensor in zip(call.specs, call.operands(), strict=True)
    ]
    call.assert_same(call(*operands), call(*(t.contiguous() for t in operands)), "expanded")


@rows(CASES)
def test_values_in_every_form_and_layout(case):
    for call in double_calls(case):
        operands = call.operands(requires_grad=True)
        results, gradients = call.gradients(operands)
        call.assert_same(operands, call.arrays, "the operands afterwards")
        call.assert_same(call(*call.operands()), results, "unrecorded")
        if case.options.reference:
            check_reference(call, results)
        check_forms(call, results, gradients)
        if case.options.any_layout:
            check_layouts(call, results, gradients)
            check_expanded(call)


def inner(lefts, rights):
    return sum((a.conj() * b).real.sum() for a, b in zip(lefts, rights, strict=True))


def check_nestings(call, function, inputs):
    """The four ways to a second derivative agree with each other and with finite differences."""
    weights = call.directions(function(*inputs), 1)
    u, v = call.directions(inputs, 2), call.directions(inputs, 3)

    def scalar(*xs):
        outputs = function(*xs)
        return inner(weights, [y + y * y for y in outputs])

    def forward(f, direction):
        return lambda *xs: func.jvp(f, xs, direction)[1]

    def reverse(f, direction):
        return lambda *xs: inner(direction, func.grad(f, tuple(range(len(xs))))(*xs))

    step = 1e-6
    ahead, behind = (
        reverse(scalar, u)(*(x + h * d for x, d in zip(inputs, v, strict=True)))
        for h in (step, -step)
    )
    estimate = (ahead - behind) / (2 * step)
    found = [
        outer(within(scalar, u), v)(*inputs)
        for outer in (forward, reverse)
        for within in (forward, reverse)
    ]
    slack = call.case.options.slack
    call.assert_same(found, found[-1:] * 4, "the four nestings", 1e-8 * slack)
    call.assert_same(found[-1:], [estimate], "second derivative", 1e-5 * slack)


@rows([case for case in CASES if has_derivatives(case) and case.options.smooth])
def test_derivatives_match_finite_differences(case):
    for call in double_calls(case):
        function, inputs = call.differentiated()
        if not function(*inputs):
            results = call(*call.operands(requires_grad=True))
            assert not any(getattr(result, "requires_grad", False) for result in results)
            continue
        check_nestings(call, function, inputs)
        tolerances = {"atol": 1e-6 * case.options.slack, "rtol": 1e-5 * case.options.slack}
        inputs = tuple(tensor.requires_grad_() for tensor in inputs)
        assert autograd.gradcheck(function, inputs, check_forward_ad=True, **tolerances)
        if any(result.requires_grad for result in function(*inputs)):
            pyautograd.manual_seed(0)
            assert autograd.gradgradcheck(function, inputs, fast_mode=True, **tolerances)


def plain_gradients(function, values, tracked, seeds, **options):
    """Fresh leaves for the `tracked` positions of `values`, and their gradients."""
    inputs = [value.clone().requires_grad_(i in tracked) for i, value in enumerate(values)]
    ends = [inputs[i] for i in tracked]
    return ends, pulled_back(function(*inputs), ends, seeds, **options)


def pulled_back(outputs, ends, seeds, **options):
    pairs = [(y, seed) for y, seed in zip(outputs, seeds, strict=True) if y.requires_grad]
    if not pairs:
        return [pyautograd.zeros_like(end) for end in ends]
    outputs, seeds = zip(*pairs, strict=True)
    return autograd.grad(outputs, ends, seeds, materialize_grads=True, **options)


def check_double_backward(call, function, values, tracked, seeds):
    ends, first = plain_gradients(function, values, tracked, seeds, create_graph=True)
    call.assert_same(first, plain_gradients(function, values, tracked, seeds)[1], "create_graph")
    direction = call.directions(ends, 2)
    second = pulled_back(first, ends, direction)
    if not call.case.options.smooth:
        call.assert_same(second, ends, "second derivative", values=False)
        return
    step, moves = 1e-6, dict(zip(tracked, direction, strict=True))
    ahead, behind = (
        plain_gradients(
            function, [x + h * moves.get(i, 0) for i, x in enumerate(values)], tracked, seeds
        )[1]
        for h in (step, -step)
    )
    estimate = [(a - b) / (2 * step) for a, b in zip(ahead, behind, strict=True)]
    call.assert_same(
        second, estimate, f"second derivative in {tracked}", 1e-5 * call.case.options.slack
    )


@pytest.mark.filterwarnings("ignore:.*degrees of freedom")
@rows([case for case in CASES if has_derivatives(case)])
def test_double_backward_through_plain_autograd(case):
    """With seeds that do not require grad, and with all inputs tracked and then each alone."""
    for call in double_calls(case):
        function, values = call.differentiated()
        outputs = function(*values)
        for tracked in all_then_each(len(values)):
            for seeds in (call.directions(outputs, 1), [pyautograd.ones_like(y) for y in outputs]):
                check_double_backward(call, function, values, tracked, seeds)


@rows([case for case in CASES if has_derivatives(case) and not case.options.smooth])
def test_both_modes_choose_the_same_subgradient(case):
    call = double_calls(case)[0]
    function, inputs = call.differentiated()
    outputs = function(*inputs)
    if not outputs:
        assert not any(map(call.is_inexact, call(*call.operands())))
        return
    tangents, weights = call.directions(inputs, 2), call.directions(outputs, 1)
    pushed = inner(weights, func.jvp(function, inputs, tangents)[1])
    pulled = inner(tangents, func.vjp(function, *inputs)[1](weights))
    if all(x.numel() for x in inputs) and (pushed.isfinite() or pulled.isfinite()):
        coarsest = max(pyautograd.finfo(x.dtype).eps for x in (*inputs, *outputs))
        assert pushed.item() == pytest.approx(pulled.item(), rel=1e-9, abs=20 * coarsest)


def all_then_each(count):
    yield range(count)
    if count > 1:
        yield from ([position] for position in range(count))


def concerns_vmap(case):
    has_operands = Call(pyautograd, case, "float64").specs
    return has_operands and case.options.deterministic and case.options.batches is not None


@rows([case for case in CASES if concerns_vmap(case)])
def test_vmap_matches_a_loop(case):
    call = double_calls(case)[0]
    samples = [Call(pyautograd, case, call.dtype, seed).operands() for seed in range(2)]
    stacked = [pyautograd.stack(column, -1) for column in zip(*samples, strict=True)]

    def run(*operands):
        return tuple(call(*operands))

    if not case.options.batches:
        with pytest.raises((RuntimeError, ValueError)):
            func.vmap(run, -1)(*stacked)
        return
    for batched in all_then_each(len(call.specs)):
        if len(batched) == 1 and batched[0] in case.options.never_alone:
            continue
        in_dims = tuple(-1 if i in batched else None for i in range(len(stacked)))
        operands = [stacked[i] if dim else samples[0][i] for i, dim in enumerate(in_dims)]
        looped = [
            call(*(sample[i] if dim else samples[0][i] for i, dim in enumerate(in_dims)))
            for sample in samples
        ]
        expected = [pyautograd.stack(column) for column in zip(*looped, strict=True)]
        call.assert_same(func.vmap(run, in_dims)(*operands), expected, f"vmap over {in_dims}")


@rows(ERRORS)
def test_bad_input_is_refused_and_changes_nothing(case):
    call = Call(pyautograd, case, dtypes_of(case, ("float64",))[0])
    error = resolve(pyautograd, case.error) if isinstance(case.error, str) else case.error
    operands = call.operands()
    with pytest.raises(error, match=r"\w+ \w+"):
        call.raw(operands)
    call.assert_same(operands, call.arrays, "the operands afterwards")


# Public functions that are not operators, and are tested with their own subjects.
NOT_OPERATORS = {
    *("backward", "grad", "gradcheck", "gradgradcheck", "vmap", "compile", "get_include"),
    *("manual_seed", "seed", "initial_seed", "from_numpy", "from_dlpack", "to_dlpack"),
    *("result_type", "promote_types", "can_cast", "save", "load"),
    *("are_deterministic_algorithms_enabled", "use_deterministic_algorithms"),
}


@pytest.mark.parametrize("prefix", ["", "linalg.", "fft.", "nn.functional."])
def test_every_public_operator_has_a_row(prefix):
    module = resolve(pyautograd, prefix[:-1]) if prefix else pyautograd
    public = {
        name
        for name in (getattr(module, "__all__", dir(module)) if prefix else dir(module))
        if not name.startswith(("_", "get_", "set_", "is_")) and name not in NOT_OPERATORS
        if callable(getattr(module, name)) and not inspect.isclass(getattr(module, name))
    }
    assert public
    covered = {case.name for case in CASES}
    covered |= {f"{name}_" for name in covered}  # a row also runs the in-place form
    assert sorted(name for name in public if prefix + name not in covered) == []
