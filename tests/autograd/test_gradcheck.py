import itertools

import numpy as np
import pytest

import pyautograd
from pyautograd.autograd import Function, gradcheck, gradgradcheck
from pyautograd.autograd.gradcheck import GradcheckError
from tests.func.helpers import CtxSquare, Cube, NumpyExp, sample

COMPLEX = pyautograd.complex128
FORWARD_ONLY = {"check_forward_ad": True, "check_backward_ad": False}
EVERYTHING = {
    "check_forward_ad": True,
    "check_batched_grad": True,
    "check_batched_forward_grad": True,
    "check_grad_dtypes": True,
}

both_speeds = pytest.mark.parametrize("fast", [False, True], ids=["full", "fast"])


def leaf(*shape, **options):
    return sample(*shape, requires_grad=True, **options)


def with_rule(forward, rule):
    """Make a Function of one tensor whose backward and jvp are both ``rule(x, vector)``."""

    class Custom(Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            ctx.save_for_forward(x)
            return forward(x)

        @staticmethod
        def backward(ctx, vector):
            return rule(*ctx.saved_tensors, vector)

        jvp = backward

    return Custom.apply


RIGHT = {
    "one-input": (pyautograd.sin, lambda: leaf(3)),
    "0-d": (pyautograd.exp, lambda: [leaf()]),
    "empty": (pyautograd.sin, lambda: leaf(2, 0)),
    "broadcast": (pyautograd.mul, lambda: (leaf(2, 1), leaf(3))),
    "transposed": (lambda x: x @ x.t(), lambda: leaf(2, 3).t()),
    "returns-its-input": (lambda x: x, lambda: leaf(2)),
    "same-tensor-twice": (lambda a, b: a * b.sin(), lambda: [leaf(2)] * 2),
    "unused-input": (lambda a, b: a * a, lambda: (leaf(2), leaf(3))),
    "constants": (lambda k, x, c: x**k * c, lambda: (3, leaf(2), sample(2))),
    "mixed-outputs": (lambda x: [x > 1, None, x * x, x.detach(), x.sum()], lambda: leaf(2)),
    "constant-output": (lambda x: x.detach() * 0, lambda: leaf(2)),
    "no-outputs": (lambda x: (), lambda: leaf(2)),
    "holomorphic": (lambda z: z * z.exp(), lambda: leaf(2, dtype=COMPLEX)),
    "conjugating": (lambda z: z.conj() * z * z, lambda: leaf(2, dtype=COMPLEX)),
    "complex-to-real": (pyautograd.abs, lambda: leaf(2, dtype=COMPLEX)),
    "real-to-complex": (lambda x: (x * 1j).exp(), lambda: leaf(2)),
    "function": (Cube.apply, lambda: leaf(2)),
    "numpy-function": (NumpyExp.apply, lambda: leaf(2)),
    "ctx-function": (CtxSquare.apply, lambda: leaf(2)),
}


@both_speeds
@pytest.mark.parametrize(("func", "inputs"), RIGHT.values(), ids=RIGHT)
def test_accepts_right_derivatives(func, inputs, fast):
    assert gradcheck(func, inputs(), fast_mode=fast, **EVERYTHING)
    assert gradgradcheck(
        func, inputs(), fast_mode=fast, check_fwd_over_rev=True, check_batched_grad=True
    )


SHEAR = pyautograd.tensor(np.array([[1.0, 2.0], [0.0, 1.0]]))
WRONG = {
    "factor": (with_rule(pyautograd.sin, lambda x, v: 1.01 * x.cos() * v), {}),
    "sign": (with_rule(pyautograd.cos, lambda x, v: x.sin() * v), {}),
    "order": (with_rule(lambda x: x.flip(0), lambda x, v: v), {}),
    "transpose": (with_rule(lambda x: SHEAR @ x, lambda x, v: (SHEAR + SHEAR.t()) / 2 @ v), {}),
    "nan": (with_rule(pyautograd.sin, lambda x, v: v * float("nan")), {}),
    "infinite": (with_rule(pyautograd.sin, lambda x, v: v * float("inf")), {}),
    "detached": (lambda x: x.detach() * 2, {}),
    "partly-detached": (lambda x: x.detach() * x, {}),
    "second-output": (lambda x: (x * x, x.detach() * x), {}),
    "conjugate": (with_rule(pyautograd.conj, lambda x, v: v), {"dtype": COMPLEX}),
    "imaginary": (with_rule(pyautograd.clone, lambda x, v: v.real + 0j), {"dtype": COMPLEX}),
}


@both_speeds
@pytest.mark.parametrize(("mode", "options"), [("reverse", {}), ("forward", FORWARD_ONLY)])
@pytest.mark.parametrize(("func", "kind"), WRONG.values(), ids=WRONG)
def test_rejects_wrong_derivatives(func, kind, mode, options, fast):
    x = leaf(2, **kind)
    with pytest.raises(GradcheckError, match=f"Jacobian mismatch .* in {mode} mode"):
        gradcheck(func, x, fast_mode=fast, **options)
    assert gradcheck(func, x, fast_mode=fast, raise_exception=False, **options) is False


@both_speeds
def test_a_failure_shows_the_worst_element(fast):
    error = pyautograd.tensor(np.array([[0.0, 0.0, 0.25], [0.5, 0.0, 0.0]]))
    double = with_rule(lambda x: 2 * x, lambda x, v: (2 + error) * v)
    with pytest.raises(GradcheckError) as failure:
        gradcheck(lambda a, k, b: (a, a, double(b)), (leaf(1), 7, leaf(2, 3)), fast_mode=fast)
    message = str(failure.value)
    assert "2 of 36" in message
    assert "element [1, 0] of output 2 by element [1, 0] of input 2" in message
    numerical, analytical = (float(line.split()[1]) for line in message.splitlines()[2:4])
    assert (numerical, analytical) == pytest.approx((2, 2.5))


def test_a_complex_failure_names_the_part():
    with pytest.raises(GradcheckError, match="imaginary part of the value of output 0"):
        gradcheck(WRONG["conjugate"][0], leaf(dtype=COMPLEX))


def test_fast_mode_calls_the_function_a_fixed_number_of_times():
    calls = []
    assert gradcheck(lambda x: calls.append(1) or x.sin(), leaf(5000), fast_mode=True)
    assert len(calls) == 3


def test_fast_mode_finds_one_wrong_element_of_a_large_tensor():
    factor = pyautograd.ones(5000, dtype=pyautograd.float64)
    factor[1234] = 2
    with pytest.raises(GradcheckError, match="along random directions"):
        gradcheck(with_rule(pyautograd.clone, lambda x, v: v * factor), leaf(5000), fast_mode=True)


def test_fast_mode_rejects_a_backward_that_is_not_linear():
    with pytest.raises(GradcheckError, match="along random directions"):
        gradcheck(with_rule(pyautograd.clone, lambda x, v: v * v), leaf(4), fast_mode=True)


@both_speeds
def test_tolerances_decide(fast):
    rough = with_rule(pyautograd.clone, lambda x, v: 1.01 * v)
    assert gradcheck(rough, leaf(30), rtol=0.011, fast_mode=fast)
    assert gradcheck(rough, leaf(30), atol=0.011, fast_mode=fast)
    assert not gradcheck(pyautograd.exp, leaf(1), eps=0.5, fast_mode=fast, raise_exception=False)


def test_rejects_a_backward_that_ignores_its_gradient():
    with pytest.raises(GradcheckError, match="not multiplied by grad_output"):
        gradcheck(with_rule(pyautograd.sin, lambda x, v: x.cos()), leaf())


def test_rejects_a_backward_that_is_not_repeatable():
    jitter = itertools.cycle([0, 1e-7])
    func = with_rule(pyautograd.clone, lambda x, v: v * (1 + next(jitter)))
    with pytest.raises(GradcheckError, match="not reentrant"):
        gradcheck(func, leaf(2))
    assert gradcheck(func, leaf(2), nondet_tol=1e-6)


def unmaterialized_sum(fill):
    """Make a Function for a + b whose rules use ``fill(a)`` for a missing vector."""

    class Sum(Function):
        @staticmethod
        def forward(ctx, a, b):
            ctx.set_materialize_grads(False)
            ctx.stand_in = fill(a.detach())
            return a + b

        @staticmethod
        def backward(ctx, grad):
            grad = 1 * (ctx.stand_in if grad is None else grad)
            return grad, grad

        @staticmethod
        def jvp(ctx, *tangents):
            return sum(ctx.stand_in if tangent is None else tangent for tangent in tangents)

    return Sum.apply


@pytest.mark.parametrize(
    ("fill", "words"), [(pyautograd.ones_like, "off by"), (lambda x: None, "TypeError")]
)
def test_rejects_a_backward_that_mishandles_an_undefined_gradient(fill, words):
    inputs = leaf(2), leaf(2, seed=1)
    with pytest.raises(GradcheckError, match=f"undefined gradient.*{words}"):
        gradcheck(unmaterialized_sum(fill), inputs)
    assert gradcheck(unmaterialized_sum(fill), inputs, check_undefined_grad=False)
    assert gradcheck(unmaterialized_sum(pyautograd.zeros_like), inputs, check_forward_ad=True)


def test_rejects_a_jvp_that_is_not_zero_for_a_tangent_of_zeros():
    func = with_rule(pyautograd.sin, lambda x, v: x.cos())
    assert gradcheck(func, leaf(), check_undefined_grad=False, **FORWARD_ONLY)
    with pytest.raises(GradcheckError, match="undefined tangent for input 0"):
        gradcheck(func, leaf(), **FORWARD_ONLY)


@pytest.mark.parametrize(
    ("option", "modes"), [("check_batched_grad", {}), ("check_batched_forward_grad", FORWARD_ONLY)]
)
def test_rejects_rules_that_cannot_be_batched(option, modes):
    func = with_rule(pyautograd.sin, lambda x, v: x.cos() * v.item())
    assert gradcheck(func, leaf(), **modes)
    with pytest.raises(GradcheckError, match=f"(?s)batched.*{option}=False"):
        gradcheck(func, leaf(), **modes, **{option: True})


@both_speeds
@pytest.mark.parametrize("forward", [False, True], ids=["reverse", "forward"])
@pytest.mark.parametrize(
    ("rule", "culprit"),
    [
        (lambda x, v: x.detach().cos() * v, "input 0"),
        (lambda x, v: x.cos() * v.detach(), "grad_output 0"),
        (lambda x, v: (x.cos() * v).detach(), "input 0"),
    ],
    ids=["input-detached", "gradient-detached", "no-history"],
)
def test_gradgradcheck_rejects_a_backward_that_is_right_only_once(rule, culprit, forward, fast):
    def func(a, b):
        return with_rule(pyautograd.sin, rule)(a), b * b

    inputs = leaf(2), leaf(3)
    assert gradcheck(func, inputs)
    with pytest.raises(GradcheckError, match=f"the gradient of input 0 with respect to {culprit}"):
        gradgradcheck(
            func, inputs, check_fwd_over_rev=forward, check_rev_over_rev=not forward, fast_mode=fast
        )


def test_gradgradcheck_uses_the_gradients_asked_for():
    seen = []
    func = with_rule(pyautograd.sin, lambda x, v: seen.append(v) or x.cos() * v)
    given = sample(3, seed=5)
    assert gradgradcheck(func, leaf(3), given)
    assert seen[0].tolist() == given.tolist()
    seen.clear()
    assert gradgradcheck(func, leaf(3), gen_non_contig_grad_outputs=True)
    assert not seen[0].is_contiguous()
    with pytest.raises(RuntimeError, match="2 grad_outputs"):
        gradgradcheck(func, leaf(3), [given, given])


def test_an_input_can_be_reached_through_a_closure():
    weight = leaf(3)
    assert gradcheck(lambda _: weight.sin(), weight)
    assert not gradcheck(lambda _: weight.detach() * weight, weight, raise_exception=False)


def test_inputs_are_left_as_they_were_even_after_an_exception():
    x = leaf(3)
    before = x.tolist()

    def func(x):
        if x.tolist() != before:
            raise KeyError("moved")
        return x * x

    with pytest.raises(KeyError):
        gradcheck(func, x)
    assert gradcheck(pyautograd.sin, x)
    assert (x.tolist(), x.grad, x._version) == (before, None, 0)


def test_read_only_inputs_and_no_grad_are_no_obstacle():
    array = np.arange(3.0)
    array.flags.writeable = False
    with pyautograd.no_grad():
        assert gradcheck(pyautograd.sin, pyautograd.from_numpy(array).requires_grad_())


def test_the_random_state_is_not_touched():
    pyautograd.manual_seed(0)
    expected = pyautograd.rand(2).tolist()
    pyautograd.manual_seed(0)
    assert gradgradcheck(pyautograd.sin, leaf(2), fast_mode=True)
    assert pyautograd.rand(2).tolist() == expected


def test_single_precision_warns():
    with (
        pytest.warns(UserWarning, match="Input 0 .* not double precision"),
        pytest.raises(GradcheckError, match="rough below double precision"),
    ):
        gradcheck(pyautograd.exp, leaf(3, dtype=pyautograd.float32))


BAD_CALLS = {
    "nothing-to-check": (pyautograd.sin, sample(2), {}, ValueError, "requires_grad"),
    "expanded": (pyautograd.sin, leaf(1).expand(3), {}, RuntimeError, "stride 0"),
    "step": (pyautograd.sin, leaf(1), {"eps": 0}, ValueError, "eps"),
    "no-mode": (pyautograd.sin, leaf(1), {"check_backward_ad": False}, AssertionError, "or"),
    "batched-forward-alone": (
        pyautograd.sin,
        leaf(1),
        {"check_batched_forward_grad": True},
        AssertionError,
        "check_forward_ad",
    ),
    "batched-reverse-alone": (
        pyautograd.sin,
        leaf(1),
        {"check_batched_grad": True, **FORWARD_ONLY},
        AssertionError,
        "check_backward_ad",
    ),
    "changes-its-input": (lambda x: x.mul_(2), leaf(2) * 1, {}, GradcheckError, "in place"),
    "shape-jumps": (lambda x: x[x > 0], leaf(2) * 0, {}, GradcheckError, "shape of output 0"),
}


@pytest.mark.parametrize(
    ("func", "x", "options", "error", "words"), BAD_CALLS.values(), ids=BAD_CALLS
)
def test_bad_calls(func, x, options, error, words):
    with pytest.raises(error, match=words):
        gradcheck(func, x, **options)
