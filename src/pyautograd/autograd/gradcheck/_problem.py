"""The function under test, as a map between real vectors with three ways to differentiate it."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

import pyautograd
from pyautograd._transforms.arguments import is_differentiable

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from pyautograd import Tensor

# A tensor's elements in row-major order, each complex one as a real and an imaginary part.
Vector: TypeAlias = "NDArray[np.float64]"
# Vectors by the position of their input or output.
Vectors: TypeAlias = "dict[int, Vector]"


class GradcheckError(RuntimeError):
    """A derivative failed one of the checks of ``gradcheck`` or ``gradgradcheck``."""


class Settings(NamedTuple):
    """Which checks to run, and how strictly."""

    eps: float
    atol: float
    rtol: float
    nondet_tol: float
    fast: bool
    reverse: bool
    forward: bool
    undefined: bool
    dtypes: bool
    batched_reverse: bool
    batched_forward: bool = False
    # Set when the function is a backward pass: the arguments past this many are its gradients.
    first_order_inputs: int | None = None


def as_tuple(values: Any) -> tuple[Any, ...]:
    return tuple(values) if isinstance(values, (tuple, list)) else (values,)


def is_tracked(value: object) -> bool:
    return isinstance(value, pyautograd.Tensor) and value.requires_grad


def is_precise(tensor: Tensor) -> bool:
    return tensor.dtype in (pyautograd.float64, pyautograd.complex128)


def real_size(tensor: Tensor) -> int:
    return tensor.numel() * (2 if tensor.dtype.is_complex else 1)


def to_vector(tensor: Tensor | None, like: Tensor) -> Vector:
    """Copy out a tensor that has the shape of ``like``. None stands for zeros."""
    if tensor is None:
        return np.zeros(real_size(like))
    wide = np.complex128 if like.dtype.is_complex else np.float64
    return np.array(tensor.detach().numpy(), wide, order="C").reshape(-1).view(np.float64)


def _to_array(vector: Vector, like: Tensor) -> NDArray[Any]:
    values = vector.view(np.complex128) if like.dtype.is_complex else vector
    return values.reshape(tuple(like.shape))


def from_vector(vector: Vector, like: Tensor) -> Tensor:
    """Make a new tensor with the shape and dtype of ``like``."""
    return pyautograd.tensor(_to_array(vector, like), dtype=like.dtype)


def checked_arguments(inputs: Any) -> tuple[Any, ...]:
    """Return the arguments to call the function with, each checked one open to small changes."""
    arguments = as_tuple(inputs)
    if not any(map(is_tracked, arguments)):
        raise ValueError("There is nothing to check: no input is a tensor with requires_grad=True.")
    copies: dict[int, Tensor] = {}
    for position, value in enumerate(arguments):
        if not is_tracked(value):
            continue
        steps = zip(value.shape, value.stride(), strict=True)
        if value.numel() and any(size > 1 and stride == 0 for size, stride in steps):
            raise RuntimeError(
                f"Input {position} is expanded (it has stride 0), so its elements cannot be moved "
                "one at a time. Pass input.contiguous() instead."
            )
        if not is_precise(value):
            warnings.warn(
                f"Input {position} is {value.dtype}, not double precision, so finite differences "
                "are probably too rough for the check to pass.",
                stacklevel=3,
            )
        if not value.detach().numpy().flags.writeable:
            copies[id(value)] = value.detach().clone().requires_grad_()
    return tuple(copies.get(id(value), value) for value in arguments)


class Problem:
    """A function, the point to check it at, and the inputs and outputs that take part."""

    def __init__(
        self, func: Callable[..., Any], arguments: tuple[Any, ...], settings: Settings
    ) -> None:
        if not settings.eps > 0:
            raise ValueError(f"eps must be positive, but it is {settings.eps}.")
        self.func = func
        self.arguments = arguments
        self.settings = settings
        # Its own generator, so that a check neither depends on the user's nor advances it.
        self._generator = np.random.default_rng(1)
        # A tensor that is passed twice is one input, known by its first position.
        self.inputs: dict[int, Tensor] = {}
        for position, value in enumerate(arguments):
            if is_tracked(value) and not any(value is seen for seen in self.inputs.values()):
                self.inputs[position] = value
        self.versions = {position: x._version for position, x in self.inputs.items()}
        floating = {
            position: value
            for position, value in enumerate(self.call({}))
            if isinstance(value, pyautograd.Tensor) and is_differentiable(value)
        }
        self.tracked_outputs = {position: y for position, y in floating.items() if y.requires_grad}
        # Beside differentiable outputs, one without history is taken to be meant that way. A
        # gradient without history is not: that is how a backward goes wrong at second order.
        first_order = settings.first_order_inputs is None
        self.outputs = self.tracked_outputs if self.tracked_outputs and first_order else floating

    def input_name(self, position: int) -> str:
        count = self.settings.first_order_inputs
        if count is None or position < count:
            return f"input {position}"
        return f"grad_output {position - count}"

    def output_name(self, position: int) -> str:
        if self.settings.first_order_inputs is None:
            return f"output {position}"
        return f"the gradient of input {position}"

    def random_direction(self, like: Tensor) -> Vector:
        """Return a unit vector with no component so small that it could hide an error."""
        size = real_size(like)
        direction = self._generator.uniform(0.5, 1.5, size) * self._generator.choice([-1, 1], size)
        return direction / np.linalg.norm(direction)

    def call(self, replacements: Mapping[int, Tensor]) -> tuple[Any, ...]:
        """Call the function with some of its inputs replaced."""
        by_identity = {id(self.inputs[position]): new for position, new in replacements.items()}
        return as_tuple(self.func(*[by_identity.get(id(x), x) for x in self.arguments]))

    def difference(self, position: int, direction: Vector) -> Vectors:
        """Estimate each output's derivative along a direction in one input."""
        source, eps = self.inputs[position], self.settings.eps
        start = to_vector(source, source)
        # Writing through NumPy leaves the version alone, so the recorded graph stays usable.
        memory = source.detach().numpy()
        ends = []
        try:
            for step in (eps, -eps):
                # `where` keeps the sign of the zeros that do not move.
                moved = np.where(direction == 0, start, start + step * direction)
                memory[...] = _to_array(moved, source)
                ends.append(self._output_vectors(self.call({}), position))
        finally:
            memory[...] = _to_array(start, source)
        above, below = ends
        return {
            out: np.where(above[out] == below[out], 0.0, above[out] - below[out]) / (2 * eps)
            for out in self.outputs
        }

    def _output_vectors(self, results: tuple[Any, ...], moved: int) -> Vectors:
        vectors = {}
        for position, output in self.outputs.items():
            result = results[position] if position < len(results) else None
            if getattr(result, "shape", None) != output.shape:
                raise GradcheckError(
                    f"The shape of {self.output_name(position)} changes with a small change of "
                    f"{self.input_name(moved)}, so there is no derivative at this point."
                )
            vectors[position] = to_vector(result, output)
        return vectors

    def push(self, tangents: Mapping[int, Vector]) -> Vectors:
        """Return the tangent of each output. Inputs that are not listed carry none."""
        forward_ad = pyautograd.autograd.forward_ad
        with forward_ad.dual_level():
            duals = {position: x.detach() for position, x in self.inputs.items()}
            for position, vector in tangents.items():
                primal = duals[position]
                duals[position] = forward_ad.make_dual(primal, from_vector(vector, primal))
            results = self.call(duals)
            found = {out: forward_ad.unpack_dual(results[out]).tangent for out in self.outputs}
        return {out: to_vector(found[out], output) for out, output in self.outputs.items()}

    def pull(self, position: int, gradient: Vector) -> Vectors:
        """Return the gradient of each input, given that of one output."""
        output = self.outputs[position]
        if not output.requires_grad:
            return {at: to_vector(None, x) for at, x in self.inputs.items()}
        return self.backward([output], [from_vector(gradient, output)])

    def backward(
        self, outputs: list[Tensor], gradients: list[Tensor], batch: int | None = None
    ) -> Vectors:
        """Run backward from ``outputs``. The rows of a batch follow one another in the result."""
        found = pyautograd.autograd.grad(
            outputs,
            list(self.inputs.values()),
            gradients,
            retain_graph=True,
            allow_unused=True,
            is_grads_batched=batch is not None,
        )
        vectors = {}
        for (position, source), gradient in zip(self.inputs.items(), found, strict=True):
            if gradient is None:
                vectors[position] = np.zeros((batch or 1) * real_size(source))
                continue
            if self.settings.dtypes and gradient.dtype != source.dtype:
                raise GradcheckError(
                    f"The gradient of {self.input_name(position)} has dtype {gradient.dtype}, "
                    f"but should have {source.dtype}."
                )
            vectors[position] = to_vector(gradient, source)
        return vectors
