"""Custom differentiable operations."""

from __future__ import annotations

import functools
import inspect
import itertools
import sys
import warnings
from collections.abc import Callable
from typing import Any, ClassVar, NoReturn

from pyautograd._C.function.apply import apply
from pyautograd._C.function.pynode import FunctionDefaults, _FunctionBase
from pyautograd.autograd.grad_mode import no_grad

_function_ids = itertools.count()


class FunctionCtx(_FunctionBase):
    """What a Function's methods share, which is also the `grad_fn` of its outputs."""


class BackwardCFunction(FunctionCtx):
    """The base of each Function's own ctx class, `<Name>Backward`."""

    _forward_cls: ClassVar[type[Function]]
    _autograd_function_id: ClassVar[int]
    _compiled_autograd_backward_state: Any = None

    def _compiled_autograd_key(self) -> tuple[int, ...]:
        return self._forward_cls._compiled_autograd_key(self)

    def _get_compiled_autograd_symints(self) -> list[Any]:
        """The dynamic sizes: all of the key but its first item."""
        return list(self._compiled_autograd_key()[1:])

    def _is_compiled_autograd_tracing(self) -> bool:
        """Whether `backward` is being traced through, rather than called for its results."""
        return False


class FunctionMeta(type):
    """Gives each Function its ctx class."""

    def __init__(cls, name: str, bases: tuple[type, ...], members: dict[str, Any], **options: Any):
        super().__init__(name, bases, members, **options)
        own: dict[str, Any] = {"_forward_cls": cls, "__module__": cls.__module__}
        own["_autograd_function_id"] = next(_function_ids)
        if getattr(cls, "clear_saved_tensors_on_access", False):
            own["saved_tensors"] = property(FunctionCtx._pyautograd_take_saved)
        if getattr(cls, "boxed_grads_call", False):
            own["apply"] = _apply_boxed
        cls._backward_cls = type(f"{name}Backward", (BackwardCFunction,), own)
        cls._pyautograd_complete_count = _complete_count(cls)

    def __setattr__(cls, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name in ("forward", "setup_context"):
            cls._pyautograd_complete_count = _complete_count(cls)


def _apply_boxed(ctx: FunctionCtx, *grads: Any) -> Any:
    return FunctionCtx.apply(ctx, list(grads))


def _has_setup_context(cls: Any) -> bool:
    return cls.setup_context is not FunctionDefaults.setup_context


def _complete_count(cls: Any) -> int:
    """How many positional arguments leave no default for `setup_context` to be told about."""
    code = getattr(inspect.unwrap(cls.forward), "__code__", None)
    if code is None or not _has_setup_context(cls):
        return 0
    return sys.maxsize if code.co_kwonlyargcount else code.co_argcount


def _bind(
    cls: type[Function], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], tuple[str, ...] | None]:
    """All the arguments in order, and the names of the last ones if they must go by keyword."""
    signature = inspect.signature(cls.forward)
    separate = _has_setup_context(cls)
    try:
        bound = (
            signature.bind(*args, **kwargs) if separate else signature.bind(None, *args, **kwargs)
        )
    except TypeError as error:
        raise TypeError(f"{cls.__name__}.apply: {error}") from None
    if separate:
        bound.apply_defaults()
    positional = bound.args if separate else bound.args[1:]
    return (*positional, *bound.kwargs.values()), tuple(bound.kwargs) or None


class Function(FunctionDefaults, metaclass=FunctionMeta):
    """A differentiable operation. Subclass it with static methods, and call `apply`.

    Define `forward(ctx, *args)`, or `forward(*args)` with `setup_context(ctx, inputs, output)`.
    Add `backward(ctx, *grads)` for reverse mode, `jvp(ctx, *tangents)` for forward mode, and `vmap`
    or `generate_vmap_rule = True` for batching.
    """

    _backward_cls: ClassVar[type[BackwardCFunction]]
    _pyautograd_complete_count: ClassVar[int]
    generate_vmap_rule: ClassVar[bool] = False
    is_traceable: ClassVar[bool] = False
    clear_saved_tensors_on_access: ClassVar[bool] = False
    boxed_grads_call: ClassVar[bool] = False
    _compiled_autograd_should_lift: ClassVar[bool] = True

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        warnings.warn(
            f"{type(self).__name__} should not be instantiated: its methods are static, so call "
            f"{type(self).__name__}.apply(...)",
            DeprecationWarning,
            stacklevel=2,
        )

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise RuntimeError(
            f"Legacy autograd function with non-static forward method is deprecated: call "
            f"{type(self).__name__}.apply(...), or subclass pyautograd.legacy.Function"
        )

    @staticmethod
    def vmap(info: Any, in_dims: Any, *args: Any) -> Any:
        """Given arguments batched along `in_dims`, return the output and its batch dimensions."""
        raise NotImplementedError("To use a Function with vmap, define vmap or generate_vmap_rule")

    @staticmethod
    def _compiled_autograd_key(ctx: Any) -> tuple[int, ...]:
        """The class's identity, then any sizes that may vary within one compiled backward."""
        return (ctx._autograd_function_id,)

    _pyautograd_bind: ClassVar[Any] = classmethod(_bind)
    apply: ClassVar[Any] = classmethod(apply)


class InplaceFunction(Function):
    """A `Function`, under the name that older code gives to one that may change its input."""

    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace


def _refuse_second_derivative(name: str) -> NoReturn:
    raise RuntimeError(
        f"trying to differentiate twice a function that was marked with @once_differentiable: "
        f"{name}. Write its backward in tensor operators, and remove the decorator."
    )


def once_differentiable(fn: Callable[..., Any]) -> Callable[..., Any]:
    """Mark a `backward` that cannot itself be differentiated, so that trying to is an error."""

    @functools.wraps(fn)
    def backward(ctx: FunctionCtx, *grads: Any) -> Any:
        with no_grad():
            returned = fn(ctx, *grads)
        on_error = functools.partial(_refuse_second_derivative, type(ctx).__name__)
        if isinstance(returned, tuple):
            return ctx._pyautograd_guard(tuple(returned), grads, on_error)
        return ctx._pyautograd_guard((returned,), grads, on_error)[0]

    return backward
