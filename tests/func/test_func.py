"""The options of each transform, and what each refuses."""

from collections import namedtuple

import pytest

import pyautograd
from pyautograd import func, nn
from pyautograd._C.graph.observer import Observer
from pyautograd.testing import assert_close
from tests.func.helpers import Cube, ScaleInPlace, loop, numerical_jacobian, sample

Pair = namedtuple("Pair", "left right")
S, X, Y, M = sample(), sample(3), sample(3, seed=1), sample(2, 3)


def dot(a, b):
    return (a * b).sum()


def pair(a, b):
    return a * b.sum(), dot(a, b).sin()


def test_grad_follows_argnums_containers_and_keywords():
    assert_close(func.grad(dot, (-1, 0))(X, Y), (X, Y))
    assert_close(func.grad(dot)(X, b=Y), Y)
    assert_close(func.grad(dot, (0, 1))(X, X), (X, X))
    found = func.grad(lambda p: dot(p["a"][0], p["b"].left))({"a": [X], "b": Pair(Y, M)})
    assert_close(found, {"a": [Y], "b": (X, 0 * M)})
    assert type(found["b"]) is Pair


def test_aux_comes_back_beside_each_result():
    f = lambda x: (dot(x, Y), {"twice": 2 * x})
    aux = {"twice": 2 * X}
    for transform in (func.grad, func.jacrev, func.jacfwd):
        assert_close(transform(f, has_aux=True)(X), (Y, aux))
    assert_close(func.grad_and_value(f, has_aux=True)(X), (Y, (dot(X, Y), aux)))
    assert_close(func.jvp(f, (X,), (Y,), has_aux=True), (dot(X, Y), dot(Y, Y), aux))
    assert_close(func.vjp(f, X, has_aux=True)[::2], (dot(X, Y), aux))


def test_jvp_casts_tangents_and_does_not_return_them():
    assert_close(func.jvp(pyautograd.sin, (X,), (Y.float(),))[1], X.cos() * Y.float())
    tangent = Y.clone()
    func.jvp(lambda x: x + 1, (X,), (tangent,))[1].zero_()
    assert_close(tangent, Y)


def test_a_pullback_can_be_called_until_it_frees_its_graph():
    _, pull = func.vjp(pyautograd.sin, X)
    assert_close(pull(Y), (Y * X.cos(),))
    assert_close(pull(X, retain_graph=False), (X * X.cos(),))
    with pytest.raises(RuntimeError, match="second time"):
        pull(X)


@pytest.mark.parametrize("chunk_size", [None, 1, 4, "forward"])
def test_jacobian_blocks(chunk_size):
    if chunk_size == "forward":
        blocks = func.jacfwd(pair, (0, 1))(M, X)
    else:
        blocks = func.jacrev(pair, (0, 1), chunk_size=chunk_size)(M, X)
    for row, (by_a, by_b) in enumerate(blocks):
        assert_close(by_a, numerical_jacobian(lambda a, row=row: pair(a, X)[row], M))
        assert_close(by_b, numerical_jacobian(lambda b, row=row: pair(M, b)[row], X))


@pytest.mark.parametrize("chunk_size", [None, 1, 2])
def test_vmap_follows_in_dims_and_out_dims(chunk_size):
    f = lambda p, n: {"sum": p["a"] * n + p["b"], "same": Y}
    in_dims, out_dims = ({"b": None, "a": -1}, None), {"sum": 1, "same": None}
    found = func.vmap(f, in_dims, out_dims, chunk_size=chunk_size)({"a": M, "b": X[:2]}, 2)
    assert_close(found, {"sum": 2 * M + X[:2, None], "same": Y})


def test_vmap_runs_each_operator_once():
    assert operators_run(lambda: func.vmap(lambda x: x.sin().cos())(sample(50, 3))) == [
        "sin",
        "cos",
    ]


@pytest.mark.parametrize("chunk_size", [None, 1])
@pytest.mark.parametrize(("randomness", "equal"), [("same", True), ("different", False)])
def test_randomness(randomness, equal, chunk_size):
    draw = func.vmap(lambda x: pyautograd.randn(9), randomness=randomness, chunk_size=chunk_size)
    first, second = draw(M)
    assert pyautograd.equal(first, second) == equal


@pytest.mark.parametrize("transform", [func.jacrev, func.jacfwd, func.hessian, func.vmap])
def test_shapes_change_in_place(transform):
    def in_place(x):
        y = x * x[..., None]
        row = y[0]
        y.t_().unsqueeze_(0)[0, 1].mul_(2)
        return y * row

    def out_of_place(x):
        y = x * x[..., None] * pyautograd.tensor([1, 2, 1])
        return y.t()[None] * y[0]

    x = M if transform is func.vmap else X
    assert_close(transform(in_place)(x), transform(out_of_place)(x))


def operators_run(run):
    names = []

    class Listener(Observer):
        def enter(self, kind, subject, inputs, params):
            names.append(subject.name)

    listener = Listener()
    listener.attach()
    try:
        run()
    finally:
        listener.detach()
    return names


def test_linearize_runs_only_the_linear_part_again():
    x, calls = X.clone(), []
    value, push = func.linearize(lambda x: calls.append(x) or (x.sin().sin_(), Y), x)
    expected = Y * X.cos() * X.sin().cos(), 0 * Y
    x.zero_()
    push(Y)[1].add_(1)
    assert_close((value, push(Y)), ((X.sin().sin(), Y), expected))
    assert_close(func.vmap(push)(M)[0], loop(lambda v: push(v)[0], M))
    assert len(calls) == 1 and not {"sin", "cos"} & {*operators_run(lambda: push(Y))}


class CubeThroughNumpy(Cube):
    @staticmethod
    def jvp(ctx, tangent):
        return 3 * ctx.saved_tensors[0] ** 2 * pyautograd.from_numpy(tangent.numpy().copy())


@pytest.mark.parametrize(
    "f", [CubeThroughNumpy.apply, lambda x: ScaleInPlace.apply(x * x, 2.0)], ids=["read", "write"]
)
def test_linearize_with_a_rule_that_cannot_be_recorded(f):
    assert_close(func.linearize(f, X)[1](Y), func.jvp(f, (X,), (Y,))[1])


BAD_CALLS = {
    "not-callable": (lambda: func.grad(X), TypeError, "takes a function"),
    "non-scalar": (lambda: func.grad(pyautograd.sin)(X), RuntimeError, r"scalar.*shape \(3,\)"),
    "number-result": (lambda: func.grad(lambda x: 1.0)(X), RuntimeError, "type float"),
    "number-argument": (lambda: func.grad(dot)(1.0, X), ValueError, "type float"),
    "integer-argument": (lambda: func.grad(dot)(X.long(), X), RuntimeError, "floating point"),
    "missing-aux": (lambda: func.grad(dot, has_aux=True)(X, Y), RuntimeError, "has_aux"),
    "argnums-range": (lambda: func.grad(dot, 2)(X, Y), RuntimeError, "has 2 positional"),
    "argnums-twice": (lambda: func.jacfwd(dot, (0, -2))(X, Y), RuntimeError, "twice"),
    "argnums-empty": (lambda: func.jacrev(dot, ())(X, Y), RuntimeError, "at least one"),
    "argnums-type": (lambda: func.grad(dot, None)(X, Y), RuntimeError, "int or a tuple"),
    "cotangents": (lambda: func.vjp(pair, X, Y)[1](X), RuntimeError, r"structure \(\*, \*\)"),
    "integer-output": (lambda: func.vjp(lambda x: x.long(), X), RuntimeError, "no derivative"),
    "bare-primal": (lambda: func.jvp(dot, X, Y), RuntimeError, "in a tuple"),
    "tangent-shape": (lambda: func.jvp(dot, (X, Y), (X, M)), RuntimeError, "tangent 1"),
    "complex-tangent": (lambda: func.jvp(dot, (X, Y), (X, 1j * X)), RuntimeError, "complex"),
    "strict": (lambda: func.jvp(lambda x: Y, (X,), (X,), strict=True), RuntimeError, "strict"),
    "linearize-dtype": (lambda: func.linearize(dot, X, Y)[1](X, Y.float()), RuntimeError, "dtype"),
    "complex-jacobian": (lambda: func.jacrev(dot)(1j * X, Y), RuntimeError, "complex"),
    "captured-target": (lambda: func.grad(lambda x: Y.add_(x).sum())(X), RuntimeError, "captured"),
    "sizes": (lambda: func.vmap(dot)(M, X), ValueError, r"same size.*\[2, 3\]"),
    "nothing-mapped": (lambda: func.vmap(dot, (None, None))(X, Y), ValueError, "at least one"),
    "scalar-mapped": (lambda: func.vmap(dot)(S, S), ValueError, "dimension 0 of input 0"),
    "number-mapped": (lambda: func.vmap(dot)(X, 1.0), ValueError, "input 1"),
    "in-dims": (lambda: func.vmap(dot, (0,))(M, M), ValueError, "in_dims"),
    "out-dims": (lambda: func.vmap(pair, 0, (0,))(M, M), ValueError, "out_dims"),
    "out-dims-none": (lambda: func.vmap(dot, 0, None)(M, M), ValueError, "depends on a mapped"),
    "chunk-size": (lambda: func.vmap(dot, chunk_size=0), ValueError, "chunk_size"),
    "branch": (lambda: func.vmap(lambda x: x if x > 1 else -x)(X), RuntimeError, "where"),
    "item": (lambda: func.vmap(lambda x: x * x.item())(X), RuntimeError, "batched tensor"),
    "mask": (lambda: func.vmap(lambda x: x[x > 1])(M), RuntimeError, "dynamic shape"),
    "unbatched-target": (lambda: func.vmap(Y.add_)(M), RuntimeError, "not batched"),
    "random": (lambda: func.vmap(pyautograd.rand_like)(M), RuntimeError, "randomness"),
}


@pytest.mark.parametrize(("call", "kind", "message"), BAD_CALLS.values(), ids=BAD_CALLS)
def test_bad_calls_are_refused_and_change_nothing(call, kind, message):
    with pytest.raises(kind, match=message):
        call()
    assert_close((X, Y, M), (sample(3), sample(3, seed=1), sample(2, 3)), rtol=0, atol=0)


def network():
    return nn.Sequential(nn.Linear(3, 3), nn.Tanh(), nn.Linear(3, 3)).double()


def test_functional_call_gives_per_sample_gradients():
    model = network()
    parameters = dict(model.named_parameters())
    loss = lambda given, x: func.functional_call(model, given, x).square().sum()
    found = func.vmap(func.grad(loss), (None, 0))(parameters, M)
    for row, x in enumerate(M):
        expected = pyautograd.autograd.grad(model(x).square().sum(), list(parameters.values()))
        assert_close([gradients[row] for gradients in found.values()], expected)
    assert all(tensor is parameters[name] for name, tensor in model.named_parameters())


def test_stacked_modules_run_as_one():
    models = [network(), network()]
    run = func.vmap(lambda *state: func.functional_call(models[0], state, (X,)))
    assert_close(run(*func.stack_module_state(models)), loop(lambda model: model(X), models))


def test_functional_call_keeps_ties_unless_told_not_to():
    model = network()
    model[2].weight = model[0].weight
    zeros = {"0.weight": pyautograd.zeros_like(model[0].weight)}
    assert_close(func.functional_call(model, zeros, X), model[2].bias)
    untied = func.functional_call(model, zeros, X, tie_weights=False)
    assert_close(untied, model[2](model[0].bias.tanh()))


@pytest.mark.parametrize(
    ("given", "options", "kind", "message"),
    [
        ({"0.bias": X}, {"strict": True}, RuntimeError, "Missing"),
        ({"0.bias": X, "9.bias": X}, {}, AttributeError, "no submodule"),
        ({"0.bias": 1.0}, {}, TypeError, "not a tensor"),
        (({"0.bias": X}, {"0.bias": X}), {}, ValueError, "more than one"),
        ({"0.weight": M}, {}, RuntimeError, None),
    ],
)
def test_a_failed_functional_call_leaves_the_module_alone(given, options, kind, message):
    model = network()
    before = list(model.parameters())
    with pytest.raises(kind, match=message):
        func.functional_call(model, given, X, **options)
    assert all(a is b for a, b in zip(before, model.parameters(), strict=True))


def test_linearize_records_under_the_profiler():
    calls = []
    with pyautograd.autograd.profiler.profile():
        _, push = func.linearize(lambda x: calls.append(x) or x.sin(), X)
    assert_close(push(Y), X.cos() * Y)
    assert len(calls) == 1


def fills_one_at_a_time(x):
    out, kept = x.new_zeros(2, 3), []
    for i in range(6):
        row = out[i // 3]
        row[i % 3] = x[i % 3] * (out[0, 0] + i)
        out[1, 0] += x[0] if i % 2 else 1
        if i == 2:
            kept += [out + 1, out[0] - 1, out[1], out.clone()]  # some share its tangent
        if i == 4:
            kept = [each.clone().sin() for each in kept]
    return pyautograd.cat([each.flatten() for each in (out, row, *kept)])


def test_writes_to_a_tangent_reach_only_its_own_tensor():
    x = sample(3)
    expected = func.jacrev(fills_one_at_a_time)(x)
    assert_close(func.jvp(fills_one_at_a_time, (x,), (x,))[1], expected @ x)
    assert_close(func.jacfwd(fills_one_at_a_time)(x), expected)
    assert_close(func.vmap(func.jacfwd(fills_one_at_a_time))(x[None])[0], expected)
    assert_close(*[t(t(fills_one_at_a_time))(x) for t in (func.jacfwd, func.jacrev)])
