"""Answers to the questions that programs ask about PyTorch's surroundings.

All of them are true of pyautograd, so its top level has these names without `install_as_torch`.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ContextDecorator
from types import ModuleType
from typing import Any

import pyautograd
from pyautograd._C.graph.state import thread_state


class Namespace(ModuleType):
    """A module that has no file."""

    def __init__(self, name: str, /, **members: Any) -> None:
        super().__init__(f"pyautograd.{name}")
        vars(self).update(members)


def always(answer: Any) -> Callable[..., Any]:
    """A function that gives this answer, whichever device or option it is asked about."""
    return lambda *args, **kwargs: answer


def _no_device(kind: str) -> Callable[..., Any]:
    def refuse(*args: Any, **kwargs: Any) -> Any:
        raise RuntimeError(f"There is no {kind} device: pyautograd runs on the CPU only.")

    return refuse


def _absent_device(kind: str) -> Namespace:
    # To seed, wait for or tidy all of no devices is to do nothing.
    idle = "empty_cache manual_seed manual_seed_all seed seed_all synchronize"
    refused = "current_device current_stream get_device_name get_device_properties set_device"
    return Namespace(
        kind,
        **dict.fromkeys(["is_available", "is_initialized", "is_bf16_supported"], always(False)),
        **dict.fromkeys(idle.split(), always(None)),
        **dict.fromkeys(refused.split(), _no_device(kind)),
        device_count=always(0),
        get_rng_state_all=list,
    )


def _absent_backend(name: str, **settings: Any) -> Namespace:
    """Its settings can be assigned, and govern nothing."""
    answers = dict.fromkeys(["is_available", "is_built"], always(False))
    return Namespace(f"backends.{name}", **answers, **settings)


def is_compiling() -> bool:
    """Whether `compile` is recording the code that asks."""
    recorders = [each for each in thread_state().observers if hasattr(each, "policy")]
    return bool(recorders) and not pyautograd.jit.is_tracing()


def is_autocast_enabled(device_type: str = "cuda") -> bool:
    """False: an operator's dtype always follows from its operands'."""
    return False


class autocast(ContextDecorator):
    """A block with mixed precision turned off, or turned on for a device that is not there."""

    def __init__(
        self, device_type: str, dtype: Any = None, enabled: bool = True, cache_enabled: Any = None
    ) -> None:
        if enabled and device_type == "cpu":
            raise RuntimeError("pyautograd has no mixed precision. Pass enabled=False.")

    def __enter__(self) -> autocast:
        return self

    def __exit__(self, *exception: object) -> None:
        pass


autocast.__module__ = is_autocast_enabled.__module__ = "pyautograd"

cuda, mps, xpu = map(_absent_device, ["cuda", "mps", "xpu"])
cpu = Namespace("cpu", is_available=always(True), device_count=always(1), synchronize=always(None))
accelerator = Namespace(
    "accelerator",
    is_available=always(False),
    device_count=always(0),
    current_accelerator=always(None),
)
distributed = Namespace("distributed", is_available=always(False), is_initialized=always(False))
compiler = Namespace(
    "compiler",
    is_compiling=is_compiling,
    is_dynamo_compiling=always(False),
    is_exporting=always(False),
)
amp = Namespace("amp", autocast=autocast, is_autocast_available=always(False))
backends = Namespace(
    "backends",
    cuda=_absent_backend("cuda", matmul=Namespace("backends.cuda.matmul", allow_tf32=False)),
    cudnn=_absent_backend(
        "cudnn",
        **dict.fromkeys(["allow_tf32", "benchmark", "deterministic", "enabled"], False),
        version=always(None),
    ),
    **{
        name: _absent_backend(name, enabled=False)
        for name in ("mkl", "mkldnn", "mps", "openmp", "opt_einsum")
    },
)
