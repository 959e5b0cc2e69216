"""PyTorch's global settings that programs make at their start, and that pyautograd always meets."""

from __future__ import annotations

from typing import Any

import pyautograd

_chosen: dict[str, Any] = {"deterministic": False, "precision": "highest", "interop_threads": 1}


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """Note the request. With one seed and one thread count, every run gives the same results."""
    _chosen["deterministic"] = bool(mode)


def are_deterministic_algorithms_enabled() -> bool:
    """What `use_deterministic_algorithms` was last given."""
    return _chosen["deterministic"]


def set_float32_matmul_precision(precision: str) -> None:
    """Note how little precision would do. Products always have the highest."""
    if precision not in ("highest", "high", "medium"):
        raise ValueError(f"precision is 'highest', 'high' or 'medium', not {precision!r}.")
    _chosen["precision"] = precision


def get_float32_matmul_precision() -> str:
    """What `set_float32_matmul_precision` was last given."""
    return _chosen["precision"]


def set_num_interop_threads(count: int, /) -> None:
    """Note how many threads may run operators side by side. pyautograd starts none for that."""
    if count < 1:
        raise RuntimeError(f"set_num_interop_threads needs a positive count, but got {count}.")
    _chosen["interop_threads"] = count


def get_num_interop_threads() -> int:
    """What `set_num_interop_threads` was last given."""
    return _chosen["interop_threads"]


def set_flush_denormal(mode: bool, /) -> bool:
    """False, PyTorch's answer where subnormal numbers cannot be flushed to zero."""
    return False


def set_default_tensor_type(t: Any, /) -> None:
    """`set_default_dtype`, given a type such as `DoubleTensor`, or its name."""
    kind = getattr(pyautograd, t.partition(".")[2], None) if isinstance(t, str) else t
    if not hasattr(kind, "tensor_dtype"):
        raise TypeError(f"Expected a CPU tensor type such as DoubleTensor, but got {t!r}.")
    pyautograd.set_default_dtype(kind.tensor_dtype)  # type: ignore[union-attr]


for _function in list(globals().values()):
    if getattr(_function, "__module__", None) == __name__:
        _function.__module__ = "pyautograd"
