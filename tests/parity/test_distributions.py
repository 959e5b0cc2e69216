"""Distributions, transforms and constraints have PyTorch's members, values and gradients."""

import inspect
import pkgutil
from importlib import import_module

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import pyautograd
from tests.distributions.cases import CASES, TRANSFORMS, make
from tests.parity.scenarios import values

OURS, THEIRS = pyautograd.distributions, torch.distributions
CLASSES = [name for name in THEIRS.__all__ if inspect.isclass(getattr(THEIRS, name))]


def with_gradients(library, result, leaves):
    """The result, and the gradients of a weighted sum of its finite elements."""
    found = [result]
    if result.requires_grad and result.isfinite().all():
        total = (result * values(library, *result.shape)).sum()
        found += library.autograd.grad(total, leaves, retain_graph=True, materialize_grads=True)
    else:
        found += [library.zeros_like(leaf) for leaf in leaves]
    return [(str(x.dtype).split(".")[-1], np.array(x.tolist()).reshape(x.shape)) for x in found]


def assert_same(compute, tolerance=1e-9):
    """`compute(library)` gives a result and leaves. What PyTorch lacks is not compared."""
    try:
        expected = with_gradients(torch, *compute(torch))
    except NotImplementedError:
        return
    for ours, theirs in zip(
        with_gradients(pyautograd, *compute(pyautograd)), expected, strict=True
    ):
        assert (ours[0], ours[1].shape) == (theirs[0], theirs[1].shape)
        assert_allclose(ours[1], theirs[1], rtol=tolerance, atol=tolerance)


def described(constraint):
    return type(constraint).__name__, constraint.event_dim, constraint.is_discrete


def test_modules_and_their_names():
    assert sorted(OURS.__all__) == sorted(THEIRS.__all__)
    for found in pkgutil.iter_modules(THEIRS.__path__):
        ours, theirs = (import_module(f"{d.__name__}.{found.name}") for d in (OURS, THEIRS))
        assert getattr(OURS, found.name) is ours
        assert [name for name in theirs.__all__ if not hasattr(ours, name)] == []


@pytest.mark.parametrize("name", CLASSES)
def test_class_structure(name):
    ours, theirs = getattr(OURS, name), getattr(THEIRS, name)

    def bases(kind):
        return [base.__name__ for base in kind.__mro__ if base.__name__ in CLASSES]

    def parameters(kind):
        return [(x.name, x.default) for x in inspect.signature(kind).parameters.values()]

    assert bases(ours) == bases(theirs)
    assert parameters(ours) == parameters(theirs)
    assert ours.__module__.split(".")[1:] == theirs.__module__.split(".")[1:]


# PyTorch has rough Bessel functions, and counts a multinomial's arrangements in float32.
TOLERANCES = {"VonMises": 1e-5, "Multinomial": 1e-6, "Multinomial-logits": 1e-6}
# What PyTorch fails on or gets wrong. tests/distributions checks it against the mathematics.
NOT_COMPARED = {
    "mode": ["Beta", "Dirichlet", "Kumaraswamy"],
    "entropy": ["Multinomial-expanded", "Multinomial-logits-expanded"],
    "cdf": ["Chi2", "Gamma", "InverseGamma"],
    "kl": ["Normal-scalar", "Wishart", "Wishart-precision"],
}


@pytest.fixture(autouse=True)
def double_precision():
    """PyTorch's GeneralizedPareto works in the default dtype only."""
    for library in (pyautograd, torch):
        library.set_default_dtype(library.float64)
    yield
    for library in (pyautograd, torch):
        library.set_default_dtype(library.float32)


@pytest.mark.parametrize("expanded", [False, True], ids=["plain", "expanded"])
@pytest.mark.parametrize("name", CASES)
def test_members(name, expanded):
    def build(library):
        distribution, leaves = make(library, name)
        shape = (2, *distribution.batch_shape)
        return distribution.expand(shape) if expanded else distribution, leaves

    def compare(key, call=lambda library, member: member):
        def compute(library):
            distribution, leaves = build(library)
            return call(library, getattr(distribution, key)), leaves

        if {name, f"{name}-expanded" * expanded}.isdisjoint(NOT_COMPARED.get(key, ())):
            assert_same(compute, TOLERANCES.get(name, 1e-8))

    ours, theirs = build(pyautograd)[0], build(torch)[0]
    for key in ("batch_shape", "event_shape", "has_rsample", "has_enumerate_support"):
        assert getattr(ours, key) == getattr(theirs, key)
    assert described(ours.support) == described(theirs.support)
    assert {key: described(x) for key, x in ours.arg_constraints.items()} == {
        key: described(x) for key, x in theirs.arg_constraints.items()
    }
    assert [key for key in dir(theirs) if key[0] != "_" and key not in dir(ours)] == []
    for key in (*theirs.arg_constraints, "mean", "variance", "stddev", "mode"):
        compare(key)
    compare("entropy", lambda library, method: method())
    compare("enumerate_support", lambda library, method: method())
    compare("enumerate_support", lambda library, method: method(expand=False))

    pyautograd.manual_seed(0)
    drawn, expected = ours.sample((4,)), theirs.sample((4,))
    assert (drawn.shape, drawn.numpy().dtype) == (expected.shape, expected.numpy().dtype)
    compare("log_prob", lambda library, method: method(library.tensor(drawn.numpy())))
    compare("cdf", lambda library, method: method(library.tensor(drawn.numpy())))
    compare("icdf", lambda library, method: method(values(library, *drawn.shape) / 2))


def divergence_pairs():
    pairs = set(THEIRS.kl._KL_REGISTRY)
    for first in CASES:
        for second in CASES:
            kinds = tuple(getattr(THEIRS, name.partition("-")[0]) for name in (first, second))
            if (kinds in pairs or first == second) and first not in NOT_COMPARED["kl"]:
                yield first, second


@pytest.mark.parametrize(("first", "second"), list(divergence_pairs()))
def test_kl_divergence(first, second):
    def compute(library):
        (p, ours), (q, theirs) = make(library, first), make(library, second, 0.9)
        return library.distributions.kl_divergence(p, q), ours + theirs

    assert_same(compute, 1e-7)


def test_every_divergence_is_registered():
    ours, theirs = (
        {(p.__name__, q.__name__) for p, q in d.kl._KL_REGISTRY} for d in (OURS, THEIRS)
    )
    assert theirs - ours == set()


# PyTorch counts a scale once, however many elements of an event it is broadcast to.
@pytest.mark.parametrize("name", [name for name in TRANSFORMS if name != "Affine-events"])
def test_transforms(name):
    def compare(read):
        def compute(library):
            x = values(library, 2, 3, 3).requires_grad_()
            return read(TRANSFORMS[name](library, library.distributions), x), [x]

        assert_same(compute)

    compare(lambda f, x: f(x))
    compare(lambda f, x: f.inv(f(x)))
    compare(lambda f, x: f.log_abs_det_jacobian(x, f(x)))
    compare(lambda f, x: f.inv.log_abs_det_jacobian(f(x), x))
    ours, theirs = (TRANSFORMS[name](each, each.distributions) for each in (pyautograd, torch))
    assert ours.bijective == theirs.bijective
    assert described(ours.domain) == described(theirs.domain)
    assert described(ours.codomain) == described(theirs.codomain)
    image = tuple(theirs.forward_shape((2, 3, 3)))
    assert tuple(ours.forward_shape((2, 3, 3))) == image
    assert tuple(ours.inverse_shape(image)) == tuple(theirs.inverse_shape(image))
    assert ours == ours.with_cache() or theirs != theirs.with_cache()


CONSTRAINTS = {
    name: lambda c, name=name: getattr(c, name)
    for name, constraint in vars(THEIRS.constraints).items()
    if isinstance(constraint, THEIRS.constraints.Constraint) and name != "dependent"
} | {
    "greater_than": lambda c: c.greater_than(1.0),
    "greater_than_eq": lambda c: c.greater_than_eq(1.0),
    "less_than": lambda c: c.less_than(1.0),
    "interval": lambda c: c.interval(-1.0, 1.0),
    "half_open_interval": lambda c: c.half_open_interval(0.5, 1.0),
    "integer_interval": lambda c: c.integer_interval(0, 1),
    "multinomial": lambda c: c.multinomial(2),
    "independent": lambda c: c.independent(c.positive, 2),
    "cat": lambda c: c.cat([c.positive, c.unit_interval], -1, [1, 2]),
    "stack": lambda c: c.stack([c.positive, c.real, c.unit_interval], -1),
}


@pytest.mark.parametrize("name", CONSTRAINTS)
def test_constraints_and_their_transforms(name):
    def constraint(library):
        return CONSTRAINTS[name](library.distributions.constraints)

    assert described(constraint(pyautograd)) == described(constraint(torch))
    eye, ones = np.eye(3), np.ones((3, 3))
    for x in (eye, -eye, ones / 3 + eye, np.tril(ones), ones / 3 - eye, eye * np.nan, 0 * eye):
        assert_same(lambda library, x=x: (constraint(library).check(library.tensor(x)), []))
    for registry in ("biject_to", "transform_to"):

        def compute(library, registry=registry):
            x = values(library, 3, 3).requires_grad_()
            return getattr(library.distributions, registry)(constraint(library))(x), [x]

        assert_same(compute)


@pytest.mark.parametrize("alpha", [[0.4, 0.9], [2.0, 7.0, 0.5], [40.0, 25.0, 90.0]])
def test_the_gradient_of_a_dirichlet_sample_is_pytorchs(alpha):
    pyautograd.manual_seed(0)
    leaf = pyautograd.tensor(alpha, dtype=pyautograd.float64, requires_grad=True)
    drawn = OURS.Dirichlet(leaf).rsample()
    (slope,) = pyautograd.grad(drawn[0], leaf)
    x, a = torch.tensor(drawn.detach().numpy()), torch.tensor(alpha, dtype=torch.float64)
    expected = torch._dirichlet_grad(x, a, a.sum().expand_as(a)) * (torch.eye(len(a))[0] - x[0])
    assert_allclose(slope.numpy(), expected.numpy(), rtol=5e-3)  # PyTorch's is a rational fit
