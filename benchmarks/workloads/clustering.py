"""A Gaussian mixture, in the ways that people write one, and the curvature of k-means."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from benchmarks.contenders import TORCH_API, Array, Library, Step
from benchmarks.workloads import Workload

DIMENSIONS, COMPONENTS = 20, 25

# Each takes the points, the means and a lower triangle for each component, and gives the squared
# Mahalanobis distances as (components, points). Those that solve read the triangles as factors of
# the covariances, and those that multiply as factors of the precisions.
Distances = Callable[[Any, Array, Array, Array], Array]


def _by_loop(t: Any, x: Array, means: Array, factors: Array) -> Array:
    rows = [((x - means[k]) @ factors[k].T).square().sum(1) for k in range(len(means))]
    return t.stack(rows)


def _by_solving_in_a_loop(t: Any, x: Array, means: Array, factors: Array) -> Array:
    solved = [
        t.linalg.solve_triangular(factor, (x - mean).T, upper=False)
        for mean, factor in zip(means, factors, strict=True)
    ]
    return t.stack([(z * z).sum(0) for z in solved])


def _by_solving(t: Any, x: Array, means: Array, factors: Array) -> Array:
    centred = x - means[:, None]
    return t.linalg.solve_triangular(factors, centred.mT, upper=False).square().sum(1)


def _by_einsum(t: Any, x: Array, means: Array, factors: Array) -> Array:
    scaled = t.einsum("kij,nkj->nki", factors, x[:, None] - means)
    return (scaled**2).sum(-1).T


def _by_matmul(t: Any, x: Array, means: Array, factors: Array) -> Array:
    return ((x - means[:, None]) @ factors.mT).pow(2).sum(-1)


def _by_broadcasting(t: Any, x: Array, means: Array, factors: Array) -> Array:
    scaled = (factors @ (x[:, None] - means)[..., None]).squeeze(-1)
    return (scaled * scaled).sum(-1).T


def _by_cholesky(t: Any, x: Array, means: Array, factors: Array) -> Array:
    return _by_solving(t, x, means, t.linalg.cholesky(factors @ factors.mT))


def _by_inverse(t: Any, x: Array, means: Array, factors: Array) -> Array:
    centred = x[:, None] - means
    precisions = t.linalg.inv(factors @ factors.mT)
    return t.einsum("nki,kij,nkj->kn", centred, precisions, centred)


def mixture(distances: Distances, sign: int, lib: Library, count: int) -> Step:
    """`sign` is that of the triangles' log determinants in the log density."""
    t, rng = lib.ops, np.random.default_rng(0)
    x = lib.constant(rng.standard_normal((count, DIMENSIONS)))

    def loss(logits: Array, means: Array, log_scales: Array, shears: Array) -> Array:
        factors = shears.tril(-1) + t.diag_embed(log_scales.exp())
        levels = logits.log_softmax(0) + sign * log_scales.sum(1)
        return -t.logsumexp(levels[:, None] - 0.5 * distances(t, x, means, factors), 0).sum()

    shapes = [(), (DIMENSIONS,), (DIMENSIONS,), (DIMENSIONS, DIMENSIONS)]
    return lib.value_and_grad(loss, *[rng.normal(0, 0.1, (COMPONENTS, *s)) for s in shapes])


def k_means_curvature(lib: Library, count: int) -> Step:
    rng = np.random.default_rng(0)
    x = lib.constant(rng.standard_normal((count, DIMENSIONS)))
    centres, direction = map(lib.constant, rng.standard_normal((2, COMPONENTS, DIMENSIONS)))
    centres.requires_grad_()

    def cost(centres: Array) -> Array:
        return ((x[:, None] - centres) ** 2).sum(-1).min(1).values.sum()

    def step() -> Sequence[Array]:
        slope = lib.gradient(cost, centres)
        return slope, *lib.ops.autograd.grad(slope, centres, direction)

    return step


MIXTURES = [
    Workload(
        f"mixture_{name}",
        f"Gaussian mixture of {{size}} points, {how}",
        partial(mixture, distances, sign),
        1000,
        TORCH_API,
    )
    for name, how, distances, sign in [
        ("loop", "a product for each component", _by_loop, 1),
        ("solve_loop", "a triangular solve for each component", _by_solving_in_a_loop, -1),
        ("solve", "batched `solve_triangular`", _by_solving, -1),
        ("einsum", "`einsum`", _by_einsum, 1),
        ("matmul", "batched `matmul`", _by_matmul, 1),
        ("broadcast", "`matmul` broadcast over the points", _by_broadcasting, 1),
        ("cholesky", "`cholesky` of the covariances", _by_cholesky, -1),
        ("inverse", "`inv` and a quadratic form", _by_inverse, -1),
    ]
]
K_MEANS = Workload(
    "k_means",
    "Hessian-vector product of k-means, {size} points",
    k_means_curvature,
    10_000,
    TORCH_API,
)
