"""Record what a function does to example tensors, to inspect it and to run it again."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Mapping
from copy import copy
from typing import Any

from pyautograd import _pytree, testing
from pyautograd._C.graph.state import thread_state
from pyautograd._C.graph.tensor import Handle, Tensor, open_handles
from pyautograd._compile import standing_in_for
from pyautograd._compiler.explain import name_of
from pyautograd._compiler.frontends.trace import POLICY, TracedFunction, TracerWarning, as_arguments
from pyautograd._public import publish

__all__ = ["TracedFunction", "TracerWarning", "is_scripting", "is_tracing", "trace"]
publish(__name__)


def trace(
    func: Callable[..., Any],
    example_inputs: Any = None,
    *,
    check_trace: bool = True,
    check_inputs: Iterable[Any] | None = None,
    check_tolerance: float = 1e-5,
    strict: bool = False,
    example_kwarg_inputs: Mapping[str, Any] | None = None,
) -> TracedFunction:
    """Call `func` once, and return a differentiable callable that replays what it did.

    `example_inputs` is a tensor or a tuple of arguments. Arguments of other shapes or dtypes get a
    trace of their own. With `check_trace`, each of `check_inputs` goes through both the trace and
    `func`, and a difference beyond `check_tolerance` gives a `TracerWarning`. With `strict`, a
    dict in the result is an error.
    """
    if example_inputs is None and example_kwarg_inputs is None:
        raise TypeError("trace needs example_inputs; pass () for a function of no arguments")
    traced = TracedFunction(func, as_arguments(example_inputs), dict(example_kwarg_inputs or {}))
    if strict and traced._example and _has_dict(traced._example.template.structure):
        raise RuntimeError(f"{name_of(func)} returns a dict, which needs strict=False")
    for number, inputs in enumerate(check_inputs if check_trace and check_inputs else ()):
        by_keyword = example_inputs is None
        call = ((), dict(inputs)) if by_keyword else (as_arguments(inputs), {})
        try:
            testing.assert_close(
                _tensors_from_copies(traced, call),
                _tensors_from_copies(func, call),
                rtol=check_tolerance,
                atol=check_tolerance,
                equal_nan=True,
            )
        except AssertionError as error:
            message = f"the trace of {name_of(func)} differs from it on check_inputs[{number}]"
            warnings.warn(f"{message}: {error}", TracerWarning, stacklevel=2)
    return standing_in_for(func, traced)


def _has_dict(structure: _pytree.Structure) -> bool:
    return structure is not None and (structure[1] is not None or any(map(_has_dict, structure[3])))


def _copied(value: Any) -> Any:
    if isinstance(value, Handle):
        return copy(value)
    return value.clone() if isinstance(value, Tensor) else value


def _tensors_from_copies(function: Callable[..., Any], call: Any) -> list[Tensor]:
    args, kwargs = _pytree.map_leaves(_copied, call)
    leaves, _ = _pytree.flatten(open_handles(function(*args, **kwargs)))
    return [leaf for leaf in leaves if isinstance(leaf, Tensor)]


def is_tracing() -> bool:
    """Whether this thread is inside the function that `trace` or `onnx.export` is recording."""
    observers = thread_state().observers
    return bool(observers) and any(getattr(each, "policy", None) is POLICY for each in observers)


def is_scripting() -> bool:
    """False: no function is ever translated to TorchScript."""
    return False
