"""Tensor functions as the callables that SciPy's optimisers take."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

import pyautograd
from pyautograd import Tensor
from pyautograd._C.graph.tensor import open_handles
from pyautograd._escapes import Conversions, Escape
from pyautograd._lost_terms import check_conversions, check_hessian
from pyautograd.autograd import forward_ad

__all__ = ["Objective"]

_Floats = NDArray[np.float64]


class _OneRow(np.ndarray):
    """The Jacobian of a result of shape (1,), which is a vector to whoever asks for one.

    `minimize` takes such a result for a scalar, and reads its gradient through `np.atleast_1d`.
    """

    _is_plain_data = True  # to tensor operators

    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if func is np.atleast_1d and len(args) == 1 and self.ndim == 2 and len(self) == 1:
            return np.asarray(self)[0]
        return super().__array_function__(func, types, args, kwargs)

    def __array_ufunc__(self, ufunc: Any, method: Any, *inputs: Any, **kwargs: Any) -> Any:
        def plain(values: Any) -> tuple[Any, ...]:
            return tuple(np.asarray(x) if isinstance(x, _OneRow) else x for x in values)

        if "out" in kwargs:
            kwargs["out"] = plain(kwargs["out"])
        return getattr(ufunc, method)(*plain(inputs), **kwargs)

    def __repr__(self) -> str:
        return repr(np.asarray(self))


@dataclass
class _Point:
    """The function's graph at one point."""

    x: Tensor
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    value: Tensor
    escapes: list[Escape] = field(default_factory=list)
    is_checked: bool = False  # for terms lost through `escapes`
    gradient: Tensor | None = None  # with its own graph, once a second derivative has needed it

    def is_at(self, x: _Floats, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        return (
            np.array_equal(self.x.detach().numpy(), x)
            and list(map(id, self.args)) == list(map(id, args))
            and self.kwargs.keys() == kwargs.keys()
            and all(self.kwargs[name] is value for name, value in kwargs.items())
        )


class Objective:
    """A tensor function with the `fun`, `jac`, `hessp` and `hess` that `scipy.optimize` takes.

    `function(x, *args, **kwargs)` gets a float64 tensor. It returns a scalar tensor for `minimize`,
    or a tensor of residuals for `least_squares` and `root`::

        objective = Objective(lambda x: (x[0] - 1) ** 2 + 100 * (x[1] - x[0] ** 2) ** 2)
        minimize(objective.fun, x0, jac=objective.jac, hessp=objective.hessp, method="trust-ncg")

    The methods take and return NumPy values, and leave every tensor's `.grad` alone. `fun` always
    evaluates the function. The derivatives reuse the latest evaluation if it was at the same point,
    so call `fun` first after changing anything else that the function reads, as SciPy does.

    If the result depends on a tracked tensor that became a Python number or a copy, as in
    `math.exp(x[0])`, the derivatives raise an error that names the line. Logging `float(loss)` is
    fine. Telling the two apart may call the function again.
    """

    def __init__(self, function: Callable[..., Tensor]) -> None:
        if not callable(function):
            raise TypeError(f"Objective needs a function, but got {type(function).__name__}.")
        self._function = function
        self._latest: _Point | None = None
        self._has_forward_mode = True  # until a custom Function turns out to lack `jvp`
        self._programs: dict[str, Callable[..., Any]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_latest": None, "_programs": {}}  # A copy of a tensor has no graph.

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _latest=None, _programs={})  # Version 0.1 pickles an evaluation.

    def fun(self, x: ArrayLike, /, *args: Any, **kwargs: Any) -> float | _Floats:
        """The function's value: a float for a scalar, and otherwise an array."""
        value = self._evaluate(_as_floats(x, "x"), args, kwargs).value
        return float(value.item()) if value.ndim == 0 else _to_numpy(value)

    def jac(self, x: ArrayLike, /, *args: Any, **kwargs: Any) -> _Floats:
        """The gradient or Jacobian, of shape `value.shape + x.shape`.

        It takes a backward pass for each result, or a forward-mode pass for each element of `x`
        if those are fewer and every custom Function has a `jvp`. For a result of shape (1,),
        `np.atleast_1d` of it is the gradient, so it suits `minimize` and `least_squares` alike.
        """
        at = self._evaluation_at(x, args, kwargs)
        if at.value.shape == (1,):
            return _jacobian_by_rows(at.value, at.x).view(_OneRow)
        if at.value.ndim and (whole := self._compiled("jacobian", at)) is not None:
            return whole
        # Copies refuse a tangent, and conversions have been checked in reverse mode only.
        if self._has_forward_mode and not at.escapes and at.x.numel() < at.value.numel():
            try:
                return self._jacobian_by_columns(at)
            except NotImplementedError:
                self._has_forward_mode = False
        return _jacobian_by_rows(at.value, at.x)

    def hessp(self, x: ArrayLike, p: ArrayLike, /, *args: Any, **kwargs: Any) -> _Floats:
        """The Hessian of a scalar function times `p`, without forming the Hessian."""
        at = self._evaluation_at(x, args, kwargs)
        direction = _as_floats(p, "p")
        if direction.shape != tuple(at.x.shape):
            raise ValueError(f"p has shape {direction.shape}, but x has {tuple(at.x.shape)}.")
        return _pull_back(self._recorded_gradient(at), at.x, direction)

    def hess(self, x: ArrayLike, /, *args: Any, **kwargs: Any) -> _Floats:
        """The Hessian of a scalar function, of shape `x.shape + x.shape`."""
        at = self._evaluation_at(x, args, kwargs)
        if not at.value.ndim and (whole := self._compiled("hessian", at)) is not None:
            return whole
        return _jacobian_by_rows(self._recorded_gradient(at), at.x)

    def _compiled(self, name: str, at: _Point) -> _Floats | None:
        """The derivative of this name by one program, if the function is compiled."""
        if not hasattr(type(self._function), "_compile_transform") or at.escapes:
            return None
        if name not in self._programs:
            from pyautograd import derivatives

            on_array = partial(_call_on_tensor, self._function.__wrapped__)  # type: ignore[attr-defined]
            self._programs[name] = getattr(derivatives, name)(on_array, compile=True)
        with pyautograd.no_grad():  # so the result is plain, whatever parameters the function has
            found = self._programs[name](at.x.detach().numpy(), *at.args, **at.kwargs)
        return np.asarray(found, np.float64)

    def _call(self, x: Tensor, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Tensor:
        with pyautograd.enable_grad():
            value = open_handles(self._function(x, *args, **kwargs))
        if not (isinstance(value, Tensor) and value.is_floating_point()):
            kind = f"a {value.dtype} tensor" if isinstance(value, Tensor) else type(value).__name__
            raise TypeError(
                f"The objective must return a real floating-point tensor, but returned {kind}."
            )
        return value

    def _evaluate(self, x: _Floats, args: tuple[Any, ...], kwargs: dict[str, Any]) -> _Point:
        self._latest = None  # frees the old graph before the new one is built
        leaf = pyautograd.from_numpy(x).requires_grad_()
        conversions = Conversions()
        with conversions.listening():
            value = self._call(leaf, args, kwargs)
        self._latest = at = _Point(leaf, args, kwargs, value, conversions.escapes)
        return at

    def _evaluation_at(self, x: ArrayLike, args: tuple[Any, ...], kwargs: dict[str, Any]) -> _Point:
        point, at = _as_floats(x, "x"), self._latest
        if at is None or not at.is_at(point, args, kwargs):
            at = self._evaluate(point, args, kwargs)
        if at.escapes and not at.is_checked:
            call = partial(self._call, args=args, kwargs=kwargs)
            check_conversions(call, at.x, at.value, at.escapes)
            at.is_checked = True
        if not at.value.requires_grad:
            raise RuntimeError(
                "The objective's result does not require grad, so it has no derivative in x. "
                "Compute it from x with tensor operators, without item(), detach() or no_grad."
            )
        return at

    def _jacobian_by_columns(self, at: _Point) -> _Floats:
        jacobian = np.zeros((*at.value.shape, *at.x.shape))
        for index in np.ndindex(*at.x.shape):
            with forward_ad.dual_level():
                tangent = pyautograd.from_numpy(_unit(at.x, index))
                dual = forward_ad.make_dual(at.x, tangent)
                column = forward_ad.unpack_dual(self._call(dual, at.args, at.kwargs)).tangent
            if column is None:  # Something on the way dropped it, and reverse mode can tell what.
                return _jacobian_by_rows(at.value, at.x)
            jacobian[(..., *index)] = _to_numpy(column)
        return jacobian

    def _recorded_gradient(self, at: _Point) -> Tensor:
        if at.value.numel() != 1:
            raise ValueError(
                "A Hessian needs a scalar objective, but the result has shape "
                f"{tuple(at.value.shape)}. Sum the squares of residuals to minimise them."
            )
        if at.gradient is None:
            with pyautograd.enable_grad(), Conversions().listening():
                (gradient,) = pyautograd.autograd.grad(
                    at.value, at.x, create_graph=True, materialize_grads=True
                )
            call = partial(self._call, args=at.args, kwargs=at.kwargs)
            check_hessian(call, at.x, at.value, partial(_pull_back, gradient, at.x))
            at.gradient = gradient
        return at.gradient


def _call_on_tensor(function: Callable[..., Any], x: Any, /, *args: Any, **kwargs: Any) -> Any:
    return function(open_handles(x), *args, **kwargs)


def _as_floats(values: ArrayLike, name: str) -> _Floats:
    """A copy, since optimisers overwrite the arrays that they pass."""
    array = np.asarray(values)
    if array.dtype.kind not in "fiu":
        raise TypeError(f"{name} must hold real numbers, but has dtype {array.dtype}.")
    return array.astype(np.float64)


def _to_numpy(tensor: Tensor) -> _Floats:
    return tensor.detach().numpy().astype(np.float64)


def _unit(like: Tensor, index: tuple[int, ...]) -> _Floats:
    unit = np.zeros(tuple(like.shape))
    unit[index] = 1.0
    return unit


def _pull_back(output: Tensor, x: Tensor, seed: _Floats) -> _Floats:
    if not output.requires_grad:  # the gradient of a linear function
        return np.zeros(tuple(x.shape))
    grad_output = pyautograd.from_numpy(seed).to(output.dtype)
    with Conversions().listening():  # A checkpoint repeats those that have been checked.
        (grad,) = pyautograd.autograd.grad(
            output, x, grad_output, retain_graph=True, materialize_grads=True
        )
    return _to_numpy(grad)


def _jacobian_by_rows(output: Tensor, x: Tensor) -> _Floats:
    jacobian = np.empty((*output.shape, *x.shape))
    for index in np.ndindex(*output.shape):
        jacobian[index] = _pull_back(output, x, _unit(output, index))
    return jacobian
