"""What the interpolants share. Each holds tensors, with the interpolation axis first."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from typing import Any

import pyautograd as pa
from pyautograd import Tensor
from pyautograd.scipy._frame import NotCovered, as_tensor, holds_tensor, in_dialect
from pyautograd.scipy._mirror import StandIn, call_plain, for_plain_values, original


def as_values(value: Any) -> Tensor:
    """A float64 or complex128 tensor."""
    try:
        tensor = as_tensor(value)
    except NotCovered as error:
        raise TypeError(
            f"pyautograd.scipy.interpolate does not take {error.args[0]}. Pass an array of floats."
        ) from None
    return tensor.to(pa.complex128 if tensor.is_complex() else pa.float64)


def as_points(value: Any) -> Tensor:
    """A float64 tensor."""
    tensor = as_values(value)
    if tensor.is_complex():
        raise ValueError("An interpolant's points must be real.")
    return tensor


def like(factors: Tensor, values: Tensor) -> Tensor:
    """`factors` with ones after its shape, to broadcast along the first axes of `values`."""
    return factors.reshape((*factors.shape, *[1] * (values.ndim - factors.ndim)))


def placed(values: Tensor, shape: tuple[int, ...], axis: int) -> Tensor:
    """`values`, a row for each point, with the points' `shape` in the place of `axis`."""
    values = values.movedim(0, axis)
    return values.reshape((*values.shape[:axis], *shape, *values.shape[axis + 1 :]))


class Interpolant(StandIn):
    """Attributes that are not defined here are those of SciPy's object, for plain values."""

    _kind: str  # the name of SciPy's class
    _tensors: bool  # whether it was built from a Tensor, and so gives Tensors

    def _arguments(self) -> tuple[Any, ...]:
        """What SciPy's class takes to make the same interpolant."""
        raise NotImplementedError

    def _original(self, use: str = "") -> Any:
        path = f"scipy.interpolate.{self._kind}"
        return call_plain(original(path), path + use, self._arguments(), {})

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "extend":  # It would extend a copy.
            raise AttributeError(f"pyautograd's {type(self).__name__} has no attribute {name!r}")
        if not hasattr(original(f"scipy.interpolate.{self._kind}"), name):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return getattr(self._original(f".{name}"), name)

    def _run(self, routine: Callable[..., Any], *args: Any) -> Any:
        return in_dialect(self._tensors or holds_tensor(args), routine, args, {})

    def _shown(self, tensor: Tensor) -> Any:
        return self._run(lambda: tensor)


class Spline(Interpolant):
    """A function of one variable with coefficients `c`, and its calculus."""

    _c: Tensor
    axis: int
    extrapolate: Any

    def _ends(self) -> tuple[Tensor, Tensor]:
        raise NotImplementedError

    def _extrapolated(self, points: Tensor, nu: int) -> Tensor:
        """The values at a vector of points, with the end pieces continued."""
        raise NotImplementedError

    def _differentiated(self) -> Any:
        raise NotImplementedError

    def _integrated(self) -> Any:
        raise NotImplementedError

    def _with(self, **attributes: Any) -> Any:
        other = copy.copy(self)
        vars(other).update(attributes)
        return other

    @property
    def c(self) -> Any:
        return self._shown(self._c)

    @c.setter
    def c(self, value: Any) -> None:
        self._c, self._tensors = as_values(value), self._tensors or holds_tensor(value)

    def _at(self, points: Tensor, nu: int, extrapolate: Any) -> Tensor:
        if extrapolate and extrapolate != "periodic":
            return self._extrapolated(points, nu)
        first, last = self._ends()
        if extrapolate:
            return self._extrapolated(first + (points - first) % (last - first), nu)
        outside = (points < pa.minimum(first, last)) | (points > pa.maximum(first, last))
        values = self._extrapolated(pa.where(outside, first, points), nu)
        return pa.where(like(outside, values), math.nan, values)

    def __call__(self, x: Any, nu: int = 0, extrapolate: Any = None) -> Any:
        if nu < 0:
            raise ValueError("The order of a derivative cannot be negative.")
        extrapolate = self.extrapolate if extrapolate is None else extrapolate

        def evaluate(x: Any) -> Tensor:
            x = as_points(x)
            return placed(self._at(x.reshape(-1), nu, extrapolate), x.shape, self.axis)

        return self._run(evaluate, x)

    def derivative(self, nu: int = 1) -> Any:
        if nu < 0:
            return self.antiderivative(-nu)
        spline = self._with(_c=self._c.clone())
        for _ in range(nu):
            spline = spline._differentiated()
        return spline

    def antiderivative(self, nu: int = 1) -> Any:
        if nu <= 0:
            return self.derivative(-nu)
        spline = self._with(extrapolate=self.extrapolate != "periodic" and self.extrapolate)
        for _ in range(nu):
            spline = spline._integrated()
        return spline

    def _integral(self, limits: Tensor, extrapolate: Any) -> Tensor:
        primitive = self._integrated()
        values = primitive._at(limits, 0, extrapolate)
        if extrapolate != "periodic":
            return values[1] - values[0]
        first, last = self._ends()
        turns = pa.div((limits - first).detach(), (last - first).detach(), rounding_mode="floor")
        ends = primitive._extrapolated(pa.stack([first, last]), 0)
        return values[1] - values[0] + (turns[1] - turns[0]) * (ends[1] - ends[0])

    def integrate(self, a: Any, b: Any, extrapolate: Any = None) -> Any:
        extrapolate = self.extrapolate if extrapolate is None else extrapolate

        def integral(*limits: Any) -> Tensor:
            return self._integral(pa.stack([as_points(x).reshape(()) for x in limits]), extrapolate)

        return self._run(integral, a, b)


class PlainConstructor:
    """A class method of SciPy's class. It takes plain values, and gives SciPy's object."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: Any, owner: Any) -> Any:
        path = f"scipy.interpolate.{owner._kind}"
        return for_plain_values(getattr(original(path), self._name), f"{path}.{self._name}")
