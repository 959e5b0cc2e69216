"""HIPS autograd's differential operators.

A gradient with respect to a complex value is the conjugate of the one that our graph computes.
"""

from __future__ import annotations

import inspect
import warnings
from collections import OrderedDict
from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import numpy as np

from pyautograd import Tensor, ones_like
from pyautograd._C.api.ndarray import has_derivative
from pyautograd.compat._hips.boxes import BoxCall, as_box_or_real, conjugate, is_batched
from pyautograd.compat._hips.mirrors import Mirrored
from pyautograd.compat._hips.primitives import Primitive, defvjp_argnum
from pyautograd.compat._hips.spaces import vspace
from pyautograd.derivatives._jacobians import jacobian_blocks
from pyautograd.derivatives._modes import Recording, push
from pyautograd.derivatives._values import directions

__all__ = [
    *("checkpoint", "deriv", "elementwise_grad", "grad", "grad_and_aux", "grad_named", "hessian"),
    *("hessian_tensor_product", "hessian_vector_product", "holomorphic_grad", "jacobian"),
    *("make_ggnvp", "make_hvp", "make_jvp", "make_jvp_reversemode", "make_vjp", "multigrad_dict"),
    *("tensor_jacobian_product", "value_and_grad", "vector_jacobian_product"),
]

_Function = Callable[..., Any]
_tensordot = Mirrored("numpy.tensordot", np.tensordot)
_stack = Mirrored("numpy.stack", np.stack)


def subvals(x: Any, ivs: Any) -> tuple[Any, ...]:
    """The items of `x`, with the value of each (index, value) in `ivs` put in."""
    items = list(x)
    for index, value in ivs:
        items[index] = value
    return tuple(items)


def unary_to_nary(operator: _Function) -> _Function:
    """From `operator(fun, x)`, make `(fun, argnum=0)`, which returns a function like `fun`."""

    @wraps(operator, assigned=("__module__", "__name__", "__qualname__", "__doc__"))
    def for_argnum(fun: _Function, argnum: Any = 0, *options: Any, **keywords: Any) -> _Function:
        if not isinstance(argnum, (int, tuple, list)):
            raise TypeError(f"argnum must be an int, a tuple or a list, not {argnum!r}.")

        def derivative(*args: Any, **kwargs: Any) -> Any:
            def unary(x: Any) -> Any:
                pairs = [(argnum, x)] if isinstance(argnum, int) else zip(argnum, x, strict=True)
                return fun(*subvals(args, pairs), **kwargs)

            x = args[argnum] if isinstance(argnum, int) else tuple(args[i] for i in argnum)
            return operator(unary, x, *options, **keywords)

        derivative.__name__ = f"{operator.__name__}_{getattr(fun, '__name__', 'function')}"
        return derivative

    del for_argnum.__wrapped__  # its signature is not the operator's
    return for_argnum


def _pull(recording: Recording, seeds: list[Tensor], keep: bool) -> Any:
    is_followed = any(has_derivative(seed) or is_batched(seed) for seed in seeds)
    gradients = recording.pull(list(map(conjugate, seeds)), keep, record=is_followed)
    export = as_box_or_real if is_followed else recording.export
    return recording.call.like_inputs(export, list(map(conjugate, gradients)))


def _value(recording: Recording) -> Any:
    return recording.call.like_outputs(recording.export, recording.outputs)


def unary_vjp(fun: _Function, x: Any) -> tuple[_Function, Any]:
    """The function that multiplies by the Jacobian from the left, and the value."""
    recording = Recording(BoxCall(fun, x))

    def vjp(g: Any) -> Any:
        seeds = directions(g, recording.call.outputs, recording.outputs, "cotangent")
        return _pull(recording, seeds, keep=True)

    return vjp, _value(recording)


def unary_jvp(fun: _Function, x: Any) -> _Function:
    """The function that gives the value and its derivative in a direction."""

    def jvp(g: Any) -> tuple[Any, Any]:
        call = BoxCall(fun, x)
        outputs, pushed, _ = push(call, directions(g, call.inputs, call.primals, "tangent"))
        export = call.exporter(outputs + pushed)
        return call.like_outputs(export, outputs), call.like_outputs(export, pushed)

    return jvp


make_vjp, make_jvp = unary_to_nary(unary_vjp), unary_to_nary(unary_jvp)


def _gradient(recording: Recording, of_sum: bool = False) -> Any:
    outputs = recording.outputs
    if any(y.is_complex() for y in outputs) or not (of_sum or sum(y.numel() for y in outputs) == 1):
        raise TypeError(
            "A gradient needs a function whose result is real, and one number unless it is for "
            "elementwise_grad. See also jacobian and holomorphic_grad."
        )
    return _pull(recording, list(map(ones_like, outputs)), keep=False)


@unary_to_nary
def grad(fun: _Function, x: Any) -> Any:
    """The gradient of a function with one real result."""
    return _gradient(Recording(BoxCall(fun, x)))


@unary_to_nary
def value_and_grad(fun: _Function, x: Any) -> tuple[Any, Any]:
    """The value and the gradient."""
    recording = Recording(BoxCall(fun, x))
    gradient = _gradient(recording)
    return _value(recording), gradient


@unary_to_nary
def grad_and_aux(fun: _Function, x: Any) -> tuple[Any, Any]:
    """The gradient of the first result, and the second result."""
    recording = Recording(BoxCall(fun, x, has_aux=True))
    return _gradient(recording, of_sum=True), recording.aux()


@unary_to_nary
def elementwise_grad(fun: _Function, x: Any) -> Any:
    """The gradient of the sum of the result."""
    return _gradient(Recording(BoxCall(fun, x)), of_sum=True)


@unary_to_nary
def deriv(fun: _Function, x: Any) -> Any:
    """The derivative along a vector of ones, by forward mode."""
    return unary_jvp(fun, x)(vspace(x).ones())[1]


@unary_to_nary
def holomorphic_grad(fun: _Function, x: Any) -> Any:
    """The complex derivative of a holomorphic function."""
    if not vspace(x).iscomplex:
        warnings.warn("Input to holomorphic_grad is not complex", stacklevel=3)
    return grad(lambda z: np.real(fun(z)))(x)


@unary_to_nary
def jacobian(fun: _Function, x: Any) -> Any:
    """The Jacobian, with the shape of the result followed by that of the argument."""
    if vspace(x).iscomplex:
        vjp, value = unary_vjp(fun, x)
        rows = [vjp(unit) for unit in vspace(value).standard_basis()]
        return _stack(rows).reshape(np.shape(value) + np.shape(x))
    call = BoxCall(fun, x)
    recording = Recording(call)
    export = recording.export
    rows = [[export(block, False) for block in row] for row in jacobian_blocks(recording)]
    return call.outputs.build(map(call.inputs.build, rows))


@unary_to_nary
def hessian(fun: _Function, x: Any) -> Any:
    """The Jacobian of the Jacobian."""
    return jacobian(jacobian(fun))(x)


@unary_to_nary
def make_hvp(fun: _Function, x: Any) -> tuple[_Function, Any]:
    """The function that multiplies by the Hessian, and the gradient."""
    return unary_vjp(grad(fun), x)


@unary_to_nary
def make_jvp_reversemode(fun: _Function, x: Any) -> _Function:
    """The function that multiplies by the Jacobian from the right, using only reverse rules."""
    vjp, value = unary_vjp(fun, x)
    return unary_vjp(vjp, vspace(value).zeros())[0]


def hessian_tensor_product(fun: _Function, argnum: Any = 0) -> _Function:
    """A function that takes the arguments of `fun` and then a tensor to multiply the Hessian by."""
    gradient = grad(fun, argnum)

    def slope(*args: Any, **kwargs: Any) -> Any:
        return _tensordot(gradient(*args[:-1], **kwargs), args[-1], np.ndim(args[-1]))

    return grad(slope, argnum)


def tensor_jacobian_product(fun: _Function, argnum: Any = 0) -> _Function:
    """As `hessian_tensor_product`, for the Jacobian and from the left."""

    def contracted(*args: Any, **kwargs: Any) -> Any:
        return _tensordot(args[-1], fun(*args[:-1], **kwargs), np.ndim(args[-1]))

    return jacobian(contracted, argnum)


hessian_vector_product, vector_jacobian_product = hessian_tensor_product, tensor_jacobian_product


def _half_square(y: Any) -> Any:
    return np.sum(y**2, axis=-1) / 2


def _unary_ggnvp(f: _Function, x: Any, g: _Function) -> _Function:
    from_left, value = unary_vjp(f, x)
    from_right = unary_vjp(from_left, vspace(value).zeros())[0]
    curvature = make_hvp(g)(value)[0]
    return lambda v: from_left(curvature(from_right(v)))


def make_ggnvp(f: _Function, g: _Function = _half_square, f_argnum: Any = 0) -> _Function:
    """Like `make_hvp`, for the generalised Gauss-Newton matrix of `g(f(x))`, without a gradient."""
    return unary_to_nary(_unary_ggnvp)(f, f_argnum, g)


def grad_named(fun: _Function, argname: str) -> _Function:
    """The gradient with respect to the positional argument of this name."""
    return grad(fun, list(inspect.signature(fun).parameters).index(argname))


def multigrad_dict(fun: _Function) -> _Function:
    """The gradient with respect to every argument, by name."""
    signature = inspect.signature(fun)

    def on_named(arguments: OrderedDict[str, Any]) -> Any:
        bound = inspect.BoundArguments(signature, arguments)
        return fun(*bound.args, **bound.kwargs)

    def gradient(*args: Any, **kwargs: Any) -> Any:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return grad(on_named)(OrderedDict(bound.arguments))

    return gradient


def _recomputed_vjp(fun: _Function, argnum: int, ans: Any, args: Any, kwargs: Any) -> _Function:
    return make_vjp(fun, argnum)(*args, **kwargs)[0]


def checkpoint(fun: _Function) -> _Function:
    """`fun`, which keeps no intermediate values and runs again in the backward pass."""
    forgetful = Primitive(fun)
    defvjp_argnum(forgetful, partial(_recomputed_vjp, fun))
    return forgetful
