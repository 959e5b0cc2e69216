"""The libraries under test, behind the one interface that the workloads are written to."""

from __future__ import annotations

import importlib
import importlib.util
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

Array = Any  # a tensor of whichever library is running
Loss = Callable[..., Array]
Step = Callable[[], Sequence[Array]]  # the work that is timed; its results are compared

MODULES = {
    "pyautograd": "pyautograd",
    "compiled": "pyautograd",
    "torch": "torch",
    "baseline": "benchmarks.baseline",
    "hips": "autograd",
    "jax": "jax",
}
TITLES = {
    "pyautograd": "pyautograd",
    "compiled": "compiled",
    "torch": "PyTorch",
    "baseline": "Python tape",
    "hips": "HIPS autograd",
    "jax": "jax.jit",
}
EVERYONE = tuple(MODULES)
TORCH_API = ("pyautograd", "torch")
TAPES = (*TORCH_API, "baseline")
EAGER = (*TAPES, "hips")


class Library:
    """A library with PyTorch's interface. Subclasses adapt the others."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.ops: Any = importlib.import_module(MODULES[name])

    def constant(self, array: np.ndarray) -> Array:
        return self.ops.from_numpy(array)

    def to_numpy(self, value: Array) -> np.ndarray:
        return value.detach().numpy(force=True)

    def gradient(self, loss: Loss, x: Array) -> Array:
        """The gradient of `loss` at `x`, in a form that can be differentiated again."""
        return self.ops.autograd.grad(loss(x), x, create_graph=True)[0]

    def value_and_grad(self, loss: Loss, *arrays: np.ndarray) -> Step:
        """A step that gives `loss(*arrays)` and its gradient with respect to each."""
        leaves = [self.constant(array).requires_grad_() for array in arrays]

        def step() -> Sequence[Array]:
            for leaf in leaves:
                leaf.grad = None
            value = loss(*leaves)
            value.backward()
            return value, *[leaf.grad for leaf in leaves]

        return step


class Compiled(Library):
    def value_and_grad(self, loss: Loss, *arrays: np.ndarray) -> Step:
        return super().value_and_grad(self.ops.compile(loss, fullgraph=True), *arrays)


class Baseline(Library):
    def to_numpy(self, value: Array) -> np.ndarray:
        return np.asarray(value.data if isinstance(value, self.ops.Tensor) else value)


class Hips(Library):
    def __init__(self, name: str) -> None:
        self.name = name
        self.transforms = importlib.import_module(MODULES[name])
        self.ops = importlib.import_module(f"{MODULES[name]}.numpy")

    def constant(self, array: np.ndarray) -> Array:
        return self.ops.asarray(array)

    def to_numpy(self, value: Array) -> np.ndarray:
        return np.asarray(value)

    def gradient(self, loss: Loss, x: Array) -> Array:
        return self.transforms.grad(loss)(x)

    def differentiate(self, loss: Loss, positions: tuple[int, ...]) -> Callable[..., Any]:
        return self.transforms.value_and_grad(loss, positions)

    def value_and_grad(self, loss: Loss, *arrays: np.ndarray) -> Step:
        inputs = [self.constant(array) for array in arrays]
        differentiated = self.differentiate(loss, tuple(range(len(inputs))))

        def step() -> Sequence[Array]:
            value, grads = differentiated(*inputs)
            return value, *grads

        return step


class Jax(Hips):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.transforms.config.update("jax_enable_x64", True)
        # Results are then ready when a call returns, which is also JAX's quickest way to get them.
        self.transforms.config.update("jax_cpu_enable_async_dispatch", False)

    def differentiate(self, loss: Loss, positions: tuple[int, ...]) -> Callable[..., Any]:
        jitted = self.transforms.jit(super().differentiate(loss, positions))

        def run(*inputs: Array) -> Any:
            value, grads = jitted(*inputs)
            return value.block_until_ready(), grads

        return run


def load(name: str) -> Library:
    """Import a contender."""
    adapters = {"compiled": Compiled, "baseline": Baseline, "hips": Hips, "jax": Jax}
    return adapters.get(name, Library)(name)


def is_installed(name: str) -> bool:
    return importlib.util.find_spec(MODULES[name]) is not None
