"""The libraries under test, behind the one interface that the workloads are written to."""

from __future__ import annotations

import importlib
import importlib.util
import os
import shutil
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

Array = Any  # a tensor of whichever library is running
Loss = Callable[..., Array]
Step = Callable[[], Sequence[Array]]  # the work that is timed; its results are compared

MODULES = {
    "pyautograd": "pyautograd",
    "arrays": "pyautograd.numpy",
    "derivatives": "pyautograd.derivatives",
    "compiled": "pyautograd",
    "torch": "torch",
    "baseline": "benchmarks.baseline",
    "hips": "autograd",
    "jax": "jax",
    "scan": "pyautograd",
    "jax_tuned": "jax",
    "casadi": "casadi",
    "casadi_c": "casadi",
    "c": "ctypes",
}
TITLES = {
    "pyautograd": "pyautograd",
    "arrays": "arrays",
    "derivatives": "derivatives",
    "compiled": "compiled",
    "torch": "PyTorch",
    "baseline": "Python tape",
    "hips": "HIPS autograd",
    "jax": "jax.jit",
    "scan": "compiled, scan",
    "jax_tuned": "jax.jit, tuned",
    "casadi": "CasADi",
    "casadi_c": "CasADi's C",
    "c": "C by hand",
}
EVERYONE = ("pyautograd", "compiled", "torch", "baseline", "hips", "jax")  # that share workloads
TORCH_API = ("pyautograd", "torch")
TAPES = (*TORCH_API, "baseline")
NUMPY_DIALECT = ("arrays", "derivatives")
EAGER = (*TAPES, "hips")


class Library:
    """A library with PyTorch's interface. Subclasses adapt the others."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.ops: Any = importlib.import_module(MODULES[name])

    def constant(self, array: np.ndarray) -> Array:
        return self.ops.from_numpy(array)

    def to_numpy(self, value: Array) -> np.ndarray:
        return value.detach().numpy(force=True) if hasattr(value, "detach") else np.array(value)

    def copy(self, value: Array) -> Array:
        return value.clone()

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


class Derivatives(Hips):
    """The NumPy dialect, through `pyautograd.derivatives`: plain ndarrays in and out."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.transforms = importlib.import_module(MODULES[name])
        self.ops = importlib.import_module(MODULES["arrays"])

    def constant(self, array: np.ndarray) -> Array:
        return self.ops.array(array)

    def copy(self, value: Array) -> Array:
        return value.copy()


class Arrays(Derivatives):
    """The NumPy dialect on the Tensor's terms: the same leaves and `backward`, around arrays."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.tensors = Library("pyautograd")

    def to_numpy(self, value: Array) -> np.ndarray:
        return self.tensors.to_numpy(value)

    def gradient(self, loss: Loss, x: Array) -> Array:
        return self.ops.asarray(self.tensors.gradient(loss, x))

    def value_and_grad(self, loss: Loss, *arrays: np.ndarray) -> Step:
        to_array, to_tensor = self.ops.asarray, self.tensors.ops.as_tensor
        return self.tensors.value_and_grad(
            lambda *leaves: to_tensor(loss(*map(to_array, leaves))), *arrays
        )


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


class TunedJax(Jax):
    """XLA then makes one function of a whole loop, instead of dispatching each step."""

    def __init__(self, name: str) -> None:
        threshold = "xla_cpu_small_while_loop_byte_threshold=100000000"
        os.environ["XLA_FLAGS"] = f"--xla_backend_extra_options={threshold}"
        super().__init__(name)


_ADAPTERS = {
    "arrays": Arrays,
    "derivatives": Derivatives,
    "compiled": Compiled,
    "baseline": Baseline,
    "hips": Hips,
    "jax": Jax,
    "jax_tuned": TunedJax,
}


def load(name: str) -> Library:
    """Import a contender."""
    return _ADAPTERS.get(name, Library)(name)


def is_installed(name: str) -> bool:
    if name in ("casadi_c", "c") and shutil.which("cc") is None:
        return False
    return importlib.util.find_spec(MODULES[name]) is not None
