"""The derivatives that are functions: gradients, Jacobians and Hessians."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import update_wrapper
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from pyautograd import Tensor
from pyautograd._C.api.internals import raw_ndarray
from pyautograd._inspection import warn_user
from pyautograd._pytree import describe
from pyautograd.derivatives._calls import ArgNums, Call
from pyautograd.derivatives._jacobians import jacobian_blocks
from pyautograd.derivatives._modes import Recording
from pyautograd.derivatives._shortcut import short_gradient
from pyautograd.derivatives._values import as_plain

_NAN_ADVICE = (
    "The function's value is finite, but its derivative holds NaN. The usual cause is an operation "
    "with no finite slope at a value that is then masked out, as in np.where(x > 0, np.sqrt(x), 0)."
    " Mask its argument too: np.where(x > 0, np.sqrt(np.where(x > 0, x, 1)), 0). To find the line, "
    "make the call inside `with pyautograd.autograd.detect_anomaly():`."
)


class Derivative:
    """A derivative of `f`, as a function with the arguments of `f`. It pickles if `f` does."""

    def __init__(
        self, f: Callable[..., Any], argnums: ArgNums, has_aux: bool, compile: bool
    ) -> None:
        if not callable(f):
            raise TypeError(f"A derivative is taken of a function, but got {type(f).__name__}.")
        update_wrapper(self, f, updated=())
        self._original, self._argnums, self._has_aux, self._compile = f, argnums, has_aux, compile
        self._has_warned = False
        self._is_usual = type(argnums) is int and argnums == 0 and not has_aux
        self._function: Any = f
        if compile:
            from pyautograd.derivatives._compiled import Compiled  # it loads the compiler

            self._function = Compiled(f, argnums)

    @abstractmethod
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any: ...

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = self._original, self._argnums, self._has_aux, self._compile
        return type(self), arguments

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        binds = instance is not None and isinstance(self._original, (FunctionType, Derivative))
        return MethodType(self, instance) if binds else self

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self._original!r}>"

    def _warn_of_nan(self, values: Sequence[Any], slopes: Sequence[Any]) -> None:
        for slope in slopes:
            numbers = slope if type(slope) is np.ndarray else raw_ndarray(slope)
            square = np.vdot(numbers, numbers)  # the quickest sign of a NaN
            if square == square or self._has_warned or not np.isnan(numbers).any():
                continue
            if all(np.isfinite(y if type(y) is float else raw_ndarray(y)).all() for y in values):
                self._has_warned = True
                warn_user(_NAN_ADVICE, RuntimeWarning)


class ValueAndGradient(Derivative):
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._evaluate(args, kwargs)

    def _with_compile(self) -> Callable[..., Any]:
        """What `pyautograd.compile` makes of it. No recording could return its plain values."""
        return value_and_grad(self._original, self._argnums, has_aux=self._has_aux, compile=True)

    def _evaluate(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Any]:
        found = short_gradient(self._function, args, kwargs) if args and self._is_usual else None
        if type(found) is tuple:
            self._warn_of_nan(found[:1], found[1:])
            return (found[0], found[1].item()) if type(args[0]) is float else found
        if isinstance(found, Recording):
            recording = found
        else:
            recording = Recording(Call(self._function, args, kwargs, self._argnums, self._has_aux))
        call = recording.call
        value = _objective(call, recording.outputs)
        gradients = recording.pull((None,), keep=False)
        export = recording.export
        if export is as_plain:
            self._warn_of_nan(recording.outputs, gradients)
        result = export(value, True)
        if self._has_aux:
            result = result, recording.aux()
        return result, call.like_inputs(export, gradients)


class Gradient(ValueAndGradient):
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        value, gradient = self._evaluate(args, kwargs)
        return (gradient, value[1]) if self._has_aux else gradient

    def _with_compile(self) -> Callable[..., Any]:
        return grad(self._original, self._argnums, has_aux=self._has_aux, compile=True)


def _objective(call: Call, outputs: list[Tensor]) -> Tensor:
    if call.outputs.structure is not None:
        found = describe(call.outputs.structure)
    elif outputs[0].numel() != 1 or outputs[0].is_complex():
        found = f"shape {tuple(outputs[0].shape)} and dtype {outputs[0].dtype.numpy}"
    else:
        return outputs[0].reshape(()) if outputs[0].ndim else outputs[0]
    raise TypeError(
        f"A gradient needs a function that returns one real number, but it returned {found}. "
        "Reduce it, use jacobian, or return (value, aux) with has_aux=True."
    )


class Jacobian(Derivative):
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        call = Call(self._function, args, kwargs, self._argnums, self._has_aux)
        recording = Recording(call)
        export = recording.export
        aux = recording.aux() if self._has_aux else None  # before the function can run again
        blocks = jacobian_blocks(recording)
        if export is as_plain:
            self._warn_of_nan(recording.outputs, [each for row in blocks for each in row])
        result = call.outputs.build(
            [call.inputs.build([export(block, True) for block in row]) for row in blocks]
        )
        return (result, aux) if self._has_aux else result

    def _with_compile(self) -> Callable[..., Any]:
        return jacobian(self._original, self._argnums, has_aux=self._has_aux, compile=True)


def _compiling() -> Any:
    from pyautograd.derivatives import _direct  # it loads the compiler

    return _direct


def value_and_grad(
    f: Callable[..., Any], argnums: ArgNums = 0, *, has_aux: bool = False, compile: bool = False
) -> Callable[..., Any]:
    """Return a function that gives `(f(*args), gradient)`, as `minimize(..., jac=True)` takes it.

    `f` gets copies of the arguments in `argnums`, as arrays. Each may be a number, an ndarray, or
    lists, tuples, dicts and dataclasses of them, and its gradient has the same structure. With
    `has_aux`, `f` returns `(value, aux)`, and that pair takes the place of the value. With
    `compile`, `f` is recorded once, on the terms of `pyautograd.compile`.
    """
    kind = _compiling().CompiledValueAndGradient if compile else ValueAndGradient
    return kind(f, argnums, has_aux, compile)


def grad(
    f: Callable[..., Any], argnums: ArgNums = 0, *, has_aux: bool = False, compile: bool = False
) -> Callable[..., Any]:
    """Like `value_and_grad`, but the result is the gradient or, with aux, `(gradient, aux)`."""
    return (_compiling().CompiledGradient if compile else Gradient)(f, argnums, has_aux, compile)


def jacobian(
    f: Callable[..., Any], argnums: ArgNums = 0, *, has_aux: bool = False, compile: bool = False
) -> Callable[..., Any]:
    """Return a function that gives the Jacobian of `f`, as `least_squares(..., jac=)` takes it.

    Its shape is that of the result followed by that of the argument. For containers, it has the
    structure of the result, with that of the argument at each leaf. If the result is much the
    larger, `f` runs again in forward mode. The options are those of `grad`.
    """
    return (_compiling().CompiledJacobian if compile else Jacobian)(f, argnums, has_aux, compile)


def hessian(
    f: Callable[..., Any], argnums: ArgNums = 0, *, has_aux: bool = False, compile: bool = False
) -> Callable[..., Any]:
    """Return a function that gives the Hessian of `f`: the `jacobian` of its `jacobian`."""
    return jacobian(Jacobian(f, argnums, has_aux, False), argnums, has_aux=has_aux, compile=compile)
