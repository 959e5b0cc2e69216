"""Few operators on many values, where the cost is memory traffic and BLAS."""

import importlib
import math

import numpy as np

from benchmarks.contenders import TORCH_API, Array, Library, Step
from benchmarks.workloads import Workload
from benchmarks.workloads.small import chain_inputs, chain_loss


def _normal_float32(*shapes: tuple[int, ...]) -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape, dtype=np.float32) for shape in shapes]


def two_layer_net(lib: Library, batch: int) -> Step:
    x, y, w1, b1, w2, b2 = _normal_float32(
        (batch, 512), (batch, 256), (512, 256), (256,), (256, 256), (256,)
    )
    inputs, targets = lib.constant(x), lib.constant(y)

    def loss(w1: Array, b1: Array, w2: Array, b2: Array) -> Array:
        error = lib.ops.tanh(inputs @ w1 + b1) @ w2 + b2 - targets
        return (error * error).sum() / batch

    return lib.value_and_grad(loss, w1 / 23, b1, w2 / 16, b2)


def expression(lib: Library, count: int) -> Step:
    def loss(x: Array, w: Array, b: Array) -> Array:
        return (lib.ops.tanh(x * w + b) * lib.ops.exp(-0.5 * x * x) + 0.1 * w * w).sum()

    return lib.value_and_grad(loss, *_normal_float32(*[(count,)] * 3))


def wide_chain(lib: Library, count: int) -> Step:
    return lib.value_and_grad(chain_loss(lib, steps=4), *chain_inputs(count))


def matrix_product(lib: Library, count: int) -> Step:
    side = math.isqrt(count)
    a, b, c = _normal_float32(*[(side, side)] * 3)
    weights = lib.constant(c)

    def loss(a: Array, b: Array) -> Array:
        return ((a @ b) * weights).sum()

    return lib.value_and_grad(loss, a, b)


def special_functions(lib: Library, count: int) -> Step:
    def loss(x: Array, y: Array) -> Array:
        return ((5 * x).lgamma() + (2 * y - 1).erfinv() * (7 * x).remainder(y)).mean()

    values = np.random.default_rng(0).uniform(0.01, 0.99, (2, count)).astype(np.float32)
    return lib.value_and_grad(loss, *values)


def _simulation(lib: Library, segments: int, checkpointed: bool) -> Step:
    def advance(u: Array, rate: Array) -> Array:
        for _ in range(40):
            u = u + 0.001 * (rate * lib.ops.sin(u) - u)
        return u

    def loss(u: Array, rate: Array) -> Array:
        for _ in range(segments):
            if checkpointed:
                u = lib.ops.utils.checkpoint.checkpoint(advance, u, rate, use_reentrant=False)
            else:
                u = advance(u, rate)
        return u.sum()

    return lib.value_and_grad(loss, *chain_inputs(10_000)[:2])


def stored_simulation(lib: Library, steps: int) -> Step:
    return _simulation(lib, steps // 40, checkpointed=False)


def checkpointed_simulation(lib: Library, steps: int) -> Step:
    importlib.import_module(f"{lib.ops.__name__}.utils.checkpoint")
    return _simulation(lib, steps // 40, checkpointed=True)


NET = Workload("net", "Two-layer float32 net, {size}×512 by 512×256", two_layer_net, 256)
EXPRESSION = Workload("expression", "Expression on {size} float32 values", expression, 10**6)
WIDE_CHAIN = Workload("wide_chain", "Elementwise chain, 4 steps, float64", wide_chain, 10**7)
MATRIX_PRODUCT = Workload("product", "Square matrix product, float32", matrix_product, 10**7)
SPECIAL_FUNCTIONS = Workload(
    "special",
    "`lgamma`, `erfinv` and `remainder` on {size} float32 values",
    special_functions,
    300_000,
    TORCH_API,
)
SIMULATIONS = [
    Workload(name, description, build, 2000, TORCH_API, quick_size=40)
    for name, description, build in [
        ("stored", "Simulation of 10,000 values, {size} steps", stored_simulation),
        ("checkpointed", "The same, checkpointed every 40 steps", checkpointed_simulation),
    ]
]
