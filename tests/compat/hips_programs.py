"""Programs for HIPS autograd. Prints their numbers as JSON: `hips_programs.py GROUP [ours]`."""

import json
import sys
import warnings

if sys.argv[2:] == ["ours"]:
    import pyautograd.compat

    pyautograd.compat.install_as_autograd()

import autograd as ag
import autograd.numpy as np
import numpy
from autograd import extend
from autograd.misc import flatten, optimizers
from autograd.tracer import getval, isbox

X, V = np.array([0.5, -1.0, 2.0]), np.array([1.0, 2.0, -0.5])
Z = X + 1j * V


def loss(x, scale=2.0):
    return scale * np.sum(np.tanh(x) ** 2 * x[::-1])


def field(x):
    return np.array([[x[0] * x[1], np.sin(x[2])], [1.0, np.dot(x, x)]])


def path_length(x):
    path = []
    for _ in range(3):
        x *= np.cos(x)  # a box is never written to
        path.append(x)
    return np.sum(np.stack(path) ** 2)


def operators():
    yield ag.grad(loss)(X, scale=3.0)
    yield ag.grad(loss, [0, 1])(X, 3.0)
    yield ag.grad_named(loss, "scale")(X, 3.0)
    yield ag.value_and_grad(lambda p: loss(p["x"], p["rest"][0]))({"x": X, "rest": (3.0,)})
    yield ag.value_and_grad(lambda x: x[:1] ** 2)(X)
    yield ag.grad_and_aux(lambda x: (loss(x), 2 * x))(X)
    yield ag.elementwise_grad(ag.elementwise_grad(np.tanh))(X)
    yield ag.deriv(ag.grad(ag.deriv(np.sin)))(0.3)
    yield ag.jacobian(field)(X), ag.hessian(field)(X), ag.hessian(loss)(X)
    yield ag.make_vjp(field)(X)[0](np.eye(2)), ag.make_jvp(field)(X)(V)
    yield ag.differential_operators.make_jvp_reversemode(field)(X)(V)
    yield ag.make_hvp(loss)(X)[0](V), ag.hessian_vector_product(loss)(X, 3.0, V)
    yield ag.tensor_jacobian_product(field)(X, V[:2])
    yield ag.make_ggnvp(np.sin)(X)(V), ag.make_ggnvp(np.exp, loss)(X)(V)
    yield ag.hessian(ag.checkpoint(loss))(X)
    yield ag.grad(lambda x: x * ag.grad(lambda y: x * y + y * y)(x))(2.0)
    yield ag.grad(lambda x: x * getval(x) * x._value * isbox(x) * ag.isinstance(x, float))(2.0)
    yield ag.grad(lambda x: np.linalg.slogdet(np.outer(x, x) + np.eye(3))[1])(X)
    yield ag.value_and_grad(path_length)(X), ag.make_jvp(path_length)(X)(V)
    yield ag.grad(lambda x: float(np.floor(x)) * np.isscalar(x) * x)(2.5)
    yield ag.jacobian(np.make_diagonal)(X, axis1=-1, axis2=-2)
    yield ag.grad(lambda x: np.sum(np.r_[x, 1.0, x[0]] ** 3))(X)


def complex_convention():
    yield ag.grad(lambda z: np.sum(np.abs(z * Z + 1) ** 2))(Z)
    yield ag.holomorphic_grad(np.exp)(1 + 2j)
    yield ag.make_vjp(np.sin)(Z)[0](Z), ag.make_jvp(np.sin)(Z)(Z)
    yield ag.make_vjp(lambda x: x * Z)(X)[0](Z)
    yield ag.jacobian(lambda z: np.real(z * z[0]))(Z)
    yield ag.make_hvp(lambda z: np.sum(np.abs(z) ** 4 + np.real(z**3)))(Z)[0](Z**2)


def primitives():
    from autograd.misc.fixed_points import fixed_point
    from autograd.numpy.numpy_vjps import unbroadcast_f
    from autograd.test_util import check_grads, combo_check

    @extend.primitive
    def wave(x, k, phase=0.0):
        return numpy.exp(numpy.asarray(k * x) + phase)

    extend.defvjp(
        wave,
        lambda ans, x, k, phase=0.0: unbroadcast_f(x, lambda g: g * k * wave(x, k, phase=phase)),
        lambda ans, x, k, phase=0.0: unbroadcast_f(k, lambda g: g * x * ans),
    )
    extend.defjvp(
        wave, lambda g, ans, x, k, **_: g * k * ans, lambda g, ans, x, k, **_: g * x * ans
    )
    yield ag.hessian(lambda x: np.sum(wave(x, x[0], phase=0.5)))(X)
    yield ag.make_jvp(wave, (0, 1))(X, 2.0)((V, 1.0)), ag.deriv(ag.deriv(wave))(0.5, 2.0)
    yield ag.grad(lambda z: np.sum(np.abs(wave(z, 1 + 2j))))(Z)
    combo_check(wave, (0, 1))([X, 0.5], [0.3], phase=[0.1])
    check_grads(wave, order=2)(Z, 0.3j)

    solve = extend.primitive(lambda b: numpy.linalg.solve(numpy.tri(3), b))
    extend.defvjp(
        solve, lambda ans, b: lambda g: numpy.linalg.solve(numpy.tri(3).T, numpy.array(g))
    )
    extend.def_linear(solve)
    yield ag.jacobian(solve)(X), ag.make_jvp(solve)(X)(V)

    pair = extend.primitive(lambda p: (p["a"] * p["b"], 2 * p["a"]))
    extend.defvjp_argnum(
        pair,
        lambda _, ans, args, kwargs: (
            lambda g: {"a": g[0] * args[0]["b"] + 2 * g[1], "b": g[0] * args[0]["a"]}
        ),
    )
    yield ag.grad(lambda p: np.sum(pair(p)[0] ** 2))({"a": X, "b": V})
    yield ag.grad(lambda x: x * extend.notrace_primitive(float)(x))(3.0)

    def root(a):
        return fixed_point(
            lambda a: lambda x: (x + a / x) / 2, a, 1.0, lambda x, y: abs(x - y), 1e-12
        )

    yield root(2.0), ag.grad(root)(2.0), ag.grad(ag.grad(root))(2.0)


def misc():
    nest = {"b": 1.5, "a": [X, (np.eye(2),)]}
    vector, unflatten = flatten(nest)
    yield vector, flatten(unflatten(2 * vector))[0]
    yield ag.grad(lambda p: np.sum(flatten(p)[0] ** 3))(nest)
    slope = ag.grad(lambda p, i: np.sum(np.tanh(p["a"][0] + p["b"])) + np.exp(p["a"][1][0][0, 0]))
    for optimize in (optimizers.sgd, optimizers.rmsprop, optimizers.adam):
        seen = []
        yield optimize(slope, nest, lambda x, i, g, seen=seen: seen.append(g["b"])), seen
    space = extend.vspace([X, 1j])
    yield space.size, space.ones(), list(space.standard_basis()), space.covector([X, 2j])
    yield space.inner_prod([X, 1 + 2j], [V, 3 + 4j])


def scipy():
    import autograd.scipy.stats.norm as norm
    from autograd.scipy.special import gammaln, logsumexp

    yield norm.logpdf(X, 1, 2), gammaln(X**2)
    yield ag.hessian(lambda x: logsumexp(x) + np.sum(gammaln(x**2) + norm.logcdf(x, x[0], 2)))(X)


def lifelines():
    import lifelines as ll
    from lifelines.datasets import load_rossi, load_waltons

    flies, rossi = load_waltons(), load_rossi()[["week", "arrest", "fin", "age", "prio"]]
    for kind in (
        ll.WeibullFitter,
        ll.LogNormalFitter,
        ll.LogLogisticFitter,
        ll.GeneralizedGammaFitter,
    ):
        fit = kind().fit(flies["T"], flies["E"])
        yield fit.log_likelihood_, fit.summary[["coef", "se(coef)"]].to_numpy()
        yield fit.confidence_interval_survival_function_.to_numpy()[::5]
    for model in (
        ll.WeibullAFTFitter(),
        ll.LogNormalAFTFitter(penalizer=0.1, l1_ratio=0.5),
        ll.CoxPHFitter(baseline_estimation_method="spline", n_baseline_knots=3),
    ):
        fit = model.fit(rossi, "week", "arrest")
        yield fit.log_likelihood_, fit.summary[["coef", "se(coef)"]].to_numpy()
    yield (
        ll.WeibullAFTFitter()
        .fit(rossi[::4], "week", "arrest", robust=True)
        .standard_errors_.to_numpy()
    )


def pymanopt():
    import pymanopt as pm

    rng = numpy.random.default_rng(0)
    a, c = rng.normal(size=(5, 5)), rng.normal(size=(5, 5)) + 1j * rng.normal(size=(5, 5))
    a, c = a @ a.T + np.eye(5), c + c.conj().T
    kinds = pm.manifolds
    for manifold, cost in [
        (kinds.Sphere(5), lambda x: -x @ a @ x),
        (kinds.Grassmann(5, 2), lambda x: -np.trace(x.T @ a @ x)),
        (kinds.SymmetricPositiveDefinite(5), lambda x: np.sum(x * a) - np.linalg.slogdet(x)[1]),
        (kinds.ComplexCircle(5), lambda z: np.real(np.conj(z) @ c @ z)),
        (kinds.Product([kinds.Sphere(5), kinds.Sphere(5)]), lambda u, v: -np.dot(u, np.dot(a, v))),
    ]:
        count = cost.__code__.co_argcount
        problem = pm.Problem(manifold, pm.function.autograd(manifold)(cost))
        start = manifold.random_point()
        direction = manifold.random_tangent_vector(start)
        slopes = problem.riemannian_gradient(start), problem.riemannian_hessian(start, direction)
        yield [list(each) for each in slopes] if count > 1 else slopes
        yield pm.optimizers.TrustRegions(verbosity=0).run(problem, initial_point=start).cost


def described(value):
    """Real and imaginary parts in nested lists. Any type but a plain one is an error."""
    if isinstance(value, dict):
        value = [value[key] for key in sorted(value)]
    if isinstance(value, (list, tuple)):
        return [leaf for item in value for leaf in described(item)]
    if sys.argv[2:] == ["ours"]:
        assert isinstance(value, (int, float, numpy.ndarray, numpy.generic)), type(value)
    value = numpy.asarray(getval(value))
    return [[value.real.tolist(), value.imag.tolist()]]


warnings.simplefilter("ignore")
numpy.random.seed(0)
print(json.dumps(described(list(globals()[sys.argv[1]]()))))
