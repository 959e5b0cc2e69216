"""Patterns whose backward pass is quadratic when it is written naively."""

import numpy as np

from benchmarks.contenders import TORCH_API, Array, Library, Step
from benchmarks.workloads import Workload
from benchmarks.workloads.small import long_chain


def reads(lib: Library, count: int) -> Step:
    def loss(x: Array) -> Array:
        return sum(x[i] for i in range(count))

    return lib.value_and_grad(loss, np.linspace(0, 1, count))


def writes(lib: Library, count: int) -> Step:
    def loss(value: Array) -> Array:
        out = value.new_zeros(count)
        for i in range(count):
            out[i] = value
        return out.sum()

    return lib.value_and_grad(loss, np.array(0.5))


def stack(lib: Library, count: int) -> Step:
    def loss(x: Array) -> Array:
        return lib.ops.stack([x * float(i) for i in range(count)]).sum()

    return lib.value_and_grad(loss, np.linspace(0, 1, 8))


SCALING = [
    Workload(name, description, build, 3000, TORCH_API)
    for name, description, build in [
        ("length", "A chain of n operators", long_chain),
        ("reads", "n reads `x[i]`", reads),
        ("writes", "n writes `out[i] = v`", writes),
        ("stacking", "`stack` of n tensors", stack),
    ]
]
