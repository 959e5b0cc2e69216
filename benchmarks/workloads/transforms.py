"""Batched derivatives through `func`."""

import numpy as np

from benchmarks.contenders import TORCH_API, Array, Library, Step
from benchmarks.workloads import Workload


def per_sample_gradients(lib: Library, samples: int) -> Step:
    rng, func = np.random.default_rng(0), lib.ops.func
    shapes = [(16, 8), (16,), (16, 16), (16,), (16,)]
    weights = tuple(lib.constant(rng.normal(0, 0.3, shape)) for shape in shapes)
    inputs, targets = [lib.constant(rng.normal(size=shape)) for shape in [(samples, 8), samples]]

    def loss(weights: tuple[Array, ...], x: Array, y: Array) -> Array:
        w1, b1, w2, b2, readout = weights
        hidden = lib.ops.tanh(w2 @ lib.ops.tanh(w1 @ x + b1) + b2)
        return (readout @ hidden - y) ** 2

    gradients = func.vmap(func.grad(loss), in_dims=(None, 0, 0))
    return lambda: gradients(weights, inputs, targets)


def ode_jacobian(lib: Library, steps: int) -> Step:
    parameters = lib.constant(np.array([0.54, 0.027, 0.8, 0.024, 34.6, 5.8]))

    def solution(parameters: Array) -> Array:
        a, b, c, d, hare, lynx = parameters.unbind()
        path = []
        for _ in range(steps):
            hare = hare + 0.1 * hare * (a - b * lynx)
            lynx = lynx + 0.1 * lynx * (d * hare - c)
            path.append(lib.ops.stack([hare, lynx]))
        return lib.ops.stack(path)

    jacobian = lib.ops.func.jacfwd(solution)
    return lambda: [jacobian(parameters)]


def likelihood_hessian(lib: Library, observations: int) -> Step:
    rng = np.random.default_rng(0)
    design = lib.constant(rng.normal(size=(observations, 30)))
    outcomes = lib.constant(rng.integers(0, 2, observations).astype(float))
    coefficients = lib.constant(rng.normal(0, 0.2, 30))

    def negative_log_likelihood(beta: Array) -> Array:
        logits = design @ beta
        return (lib.ops.log1p(lib.ops.exp(logits)) - outcomes * logits).sum() + 0.5 * beta @ beta

    hessian = lib.ops.func.hessian(negative_log_likelihood)
    return lambda: [hessian(coefficients)]


TRANSFORMS = [
    Workload(name, description, build, size, TORCH_API)
    for name, description, build, size in [
        ("per_sample", "Per-sample gradients of a net, {size} samples", per_sample_gradients, 32),
        ("jacobian", "Jacobian of an ODE solution, {size} steps", ode_jacobian, 50),
        ("hessian", "Hessian in 30 parameters, {size} observations", likelihood_hessian, 100),
    ]
]
