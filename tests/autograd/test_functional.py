from functools import partial

import pytest

import pyautograd
from pyautograd.autograd import functional, grad, gradcheck, gradgradcheck
from pyautograd.testing import assert_close
from tests.func.helpers import CtxSquare, NumpyExp, loop, numerical_jacobian, sample

A, B = sample(2, 3), sample(3)
WAYS = {
    "loop": (False, "reverse-mode"),
    "vectorized": (True, "reverse-mode"),
    "forward": (True, "forward-mode"),
}
every_way = pytest.mark.parametrize(("vectorize", "strategy"), WAYS.values(), ids=WAYS)


def pair(a, b):
    return (a @ b).sin(), (a * a).sum() * b.exp().sum()


def energy(a, b):
    return (CtxSquare.apply(a) @ NumpyExp.apply(b)).sin().sum()


def reference(func):
    """Return the blocks of the Jacobian of a function of (A, B) with a tuple of results."""
    return [
        [
            numerical_jacobian(lambda a, i=i: func(a, B)[i], A),
            numerical_jacobian(lambda b, i=i: func(A, b)[i], B),
        ]
        for i in range(len(func(A, B)))
    ]


def energy_gradient(*inputs):
    inputs = [x.clone().requires_grad_() for x in inputs]
    return grad(energy(*inputs), inputs)


def times(blocks, vectors):
    return [
        sum(
            (block * v).reshape(*block.shape[: block.ndim - v.ndim], -1).sum(-1)
            for block, v in zip(row, vectors, strict=True)
        )
        for row in blocks
    ]


close = partial(assert_close, rtol=1e-6, atol=1e-6)


@every_way
def test_jacobian(vectorize, strategy):
    close(functional.jacobian(pair, (A, B), False, False, vectorize, strategy), reference(pair))


@every_way
def test_hessian_through_custom_functions(vectorize, strategy):
    found = functional.hessian(energy, (A, B), False, False, vectorize, strategy)
    close(found, reference(energy_gradient))


@every_way
def test_tuples_in_give_tuples_out(vectorize, strategy):
    jacobian = partial(functional.jacobian, vectorize=vectorize, strategy=strategy)
    block = pyautograd.ones_like(B)
    close(jacobian(pyautograd.sum, B), block)
    close(jacobian(pyautograd.sum, (B,)), (block,))
    close(jacobian(lambda b: (b.sum(),), B), (block,))
    close(jacobian(lambda b: (b.sum(),), (B,)), ((block,),))


@every_way
def test_independent_and_empty_blocks(vectorize, strategy):
    found = functional.jacobian(
        lambda a, b: (b[:0], a.detach(), b[0]), (A, B), vectorize=vectorize, strategy=strategy
    )
    zeros = A.new_zeros
    expected = [
        (zeros(0, 2, 3), zeros(0, 3)),
        (zeros(2, 3, 2, 3), zeros(2, 3, 3)),
        (zeros(2, 3), A.new_tensor([1, 0, 0])),
    ]
    close(found, expected)
    close(functional.hessian(pyautograd.sum, B, False, False, vectorize, strategy), zeros(3, 3))


def test_products():
    vectors = sample(2, 3, seed=1), sample(3, seed=1)
    close(functional.jvp(pair, (A, B), vectors), (pair(A, B), times(reference(pair), vectors)))
    expected = energy(A, B), times(reference(energy_gradient), vectors)
    close(functional.hvp(energy, (A, B), vectors), expected)
    close(functional.vhp(energy, (A, B), vectors), expected)
    u, v = sample(2, seed=2), sample(seed=2)
    weighted = reference(lambda a, b: ((pair(a, b)[0] * u).sum() + pair(a, b)[1] * v,))
    close(functional.vjp(pair, (A, B), (u, v)), (pair(A, B), weighted[0]))


def test_v_defaults_to_one():
    x = sample()
    for product in (functional.vjp, functional.jvp):
        close(product(pyautograd.sin, x), (x.sin(), x.cos()))
    for product in (functional.vhp, functional.hvp):
        close(product(pyautograd.sin, x), (x.sin(), -x.sin()))


def test_jvp_of_complex_and_integer_outputs():
    z, v = sample(2, dtype=pyautograd.complex128), sample(2, seed=1, dtype=pyautograd.complex128)
    _, tangents = functional.jvp(lambda z: (z * z.conj() * z, z.real > 1), z, v)
    close(tangents, (2 * z * z.conj() * v + z * z * v.conj(), z.real > 9))


def test_a_tensor_passed_twice_has_two_partial_derivatives():
    x = sample(requires_grad=True)
    found = functional.jacobian(lambda a, b: a * b * b * x, (x, x), create_graph=True)
    close(found, (x**3, 2 * x**3))


def cubes(x):
    return (x**3).sum()


DERIVATIVES = {
    "vjp": lambda x, **options: functional.vjp(pyautograd.exp, x, x * 2, **options)[1],
    "jvp": lambda x, **options: functional.jvp(pyautograd.exp, x, x * 2, **options)[1],
    "vhp": lambda x, **options: functional.vhp(cubes, x, x * 2, **options)[1],
    "hvp": lambda x, **options: functional.hvp(cubes, x, x * 2, **options)[1],
    "jacobian": partial(functional.jacobian, pyautograd.exp),
    "hessian": partial(functional.hessian, cubes),
    "vectorized-jacobian": partial(functional.jacobian, CtxSquare.apply, vectorize=True),
    "vectorized-hessian": partial(functional.hessian, cubes, vectorize=True),
}


@pytest.mark.parametrize("derivative", DERIVATIVES.values(), ids=DERIVATIVES)
def test_only_create_graph_gives_history(derivative):
    x = sample(2, requires_grad=True)
    plain = derivative(x)
    assert not plain.requires_grad
    with pyautograd.no_grad():
        close(derivative(x), plain)
    assert gradcheck(partial(derivative, create_graph=True), x)
    assert gradgradcheck(partial(derivative, create_graph=True), x)
    assert x.grad is None


def first_only(a, b):
    return cubes(a)


INDEPENDENT = {
    "vjp-output": (partial(functional.vjp, pyautograd.detach, B, B), "output 0"),
    "vjp-input": (partial(functional.vjp, first_only, (A, B)), "input 1"),
    "vjp-constant": (partial(functional.vjp, pyautograd.neg, B, B, True), "derivative 0"),
    "jvp-input": (partial(functional.jvp, first_only, (A, B), (A, B)), "input 1"),
    "jvp-output": (
        partial(functional.jvp, lambda b: (b, sample(requires_grad=True)), B, B),
        "output 1",
    ),
    "jacobian-input": (partial(functional.jacobian, first_only, (A, B)), "input 1"),
    "jacobian-constant": (partial(functional.jacobian, pyautograd.neg, B, True), "derivative 0"),
    "hessian-input": (partial(functional.hessian, first_only, (A, B)), "input 1"),
    "hessian-linear": (partial(functional.hessian, pyautograd.sum, B), "gradient of input 0"),
    "vhp-linear": (partial(functional.vhp, pyautograd.sum, B, B), "gradient of input 0"),
    "hvp-linear": (partial(functional.hvp, pyautograd.sum, B, B), "gradient of input 0"),
}


@pytest.mark.parametrize(("call", "words"), INDEPENDENT.values(), ids=INDEPENDENT)
def test_strict_refuses_independence(call, words):
    call(strict=False)
    with pytest.raises(RuntimeError, match=f"{words}.*strict=True"):
        call(strict=True)


jacobian_of_sin = partial(functional.jacobian, pyautograd.sin, B)
BAD_CALLS = {
    "list-of-inputs": (lambda: functional.vjp(cubes, [B]), TypeError, "inputs .* list"),
    "number-in-inputs": (lambda: functional.hessian(cubes, (B, 2)), TypeError, "item 1 .* int"),
    "number-out": (lambda: functional.jacobian(lambda b: 1.0, B), TypeError, "result .* float"),
    "list-for-v": (lambda: functional.jvp(cubes, B, [B]), TypeError, "v .* list"),
    "missing-v": (lambda: functional.vjp(pyautograd.sin, B), RuntimeError, "single output"),
    "count-of-v": (lambda: functional.vhp(cubes, B, (B, B)), RuntimeError, "one tensor per"),
    "shape-of-v": (lambda: functional.hvp(cubes, B, A), RuntimeError, r"shape \(2, 3\)"),
    "vector-out": (lambda: functional.hessian(pyautograd.sin, B), RuntimeError, "one element"),
    "tuple-out": (lambda: functional.vhp(lambda b: (b[0],), B, B), RuntimeError, "a tuple"),
    "strategy": (lambda: jacobian_of_sin(strategy="sideways"), AssertionError, "sideways"),
    "forward-loop": (
        lambda: jacobian_of_sin(strategy="forward-mode"),
        NotImplementedError,
        "vectorize",
    ),
    "forward-graph": (
        lambda: jacobian_of_sin(True, vectorize=True, strategy="forward-mode"),
        NotImplementedError,
        "graph",
    ),
    "strict-vectorized": (
        lambda: jacobian_of_sin(strict=True, vectorize=True),
        RuntimeError,
        "vectorize=False",
    ),
}


@pytest.mark.parametrize(("call", "error", "words"), BAD_CALLS.values(), ids=BAD_CALLS)
def test_bad_calls(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_batched_gradients_match_a_loop():
    a, b, unused = (x.clone().requires_grad_() for x in (A, B, B))
    outputs = pair(CtxSquare.apply(a), b)
    batches = sample(4, 2), sample(4)
    found = grad(outputs, (a, b, unused), batches, True, is_grads_batched=True, allow_unused=True)
    expected = [loop(lambda *rows, x=x: grad(outputs, x, rows, True)[0], *batches) for x in (a, b)]
    close(found, (*expected, None))


@pytest.mark.parametrize("shapes", [[(4, 2), (3,)], [(2,), (2,)], [(4, 2), ()]], ids=str)
def test_batched_gradients_must_fit_their_outputs(shapes):
    b = B.clone().requires_grad_()
    with pytest.raises((RuntimeError, ValueError), match=r"shape|size"):
        grad(pair(A, b), b, [sample(*shape) for shape in shapes], is_grads_batched=True)


@pytest.mark.parametrize("vectorize", [False, True])
def test_the_imaginary_part_of_a_jacobian_is_not_dropped(vectorize):
    with pytest.raises(RuntimeError, match="view_as_real"):
        functional.jacobian(lambda x: 1j * x, sample(3), vectorize=vectorize)
