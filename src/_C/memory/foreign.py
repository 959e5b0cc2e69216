"""Arrays of other libraries, and whether their numbers are all that they mean."""

from __future__ import annotations

import functools

import numpy as np

_OPERATORS = [
    f"__{side}{name}__"
    for name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul")
    for side in ("", "r")
]


def _overrides(cls: type, name: str, base: type = np.ndarray) -> bool:
    inherited = getattr(base, name)
    return getattr(cls, name, inherited) is not inherited


@functools.lru_cache(maxsize=256)
def has_own_protocols(cls: type) -> bool:
    """Whether NumPy asks this class what its functions mean. A pandas column is plain data."""
    if getattr(cls, "_is_plain_data", False):  # the stand-in that `compile` gives for an ndarray
        return False
    if any(base.__module__.partition(".")[0] == "pandas" for base in cls.__mro__):
        return False
    return _overrides(cls, "__array_ufunc__") or _overrides(cls, "__array_function__")


@functools.lru_cache(maxsize=256)
def has_own_rules(cls: type) -> bool:
    """Whether arithmetic on this class may differ from that on an ndarray of its numbers."""
    return has_own_protocols(cls) or (
        issubclass(cls, np.ndarray) and any(_overrides(cls, name) for name in _OPERATORS)
    )


@functools.lru_cache(maxsize=256)
def is_plain_matrix(cls: type) -> bool:
    """Whether this is `np.matrix`, whose arithmetic is an ndarray's apart from `*` and `**`."""
    return (
        not has_own_protocols(cls)
        and issubclass(cls, np.matrix)
        and not any(_overrides(cls, name, np.matrix) for name in _OPERATORS)
    )


def refuse_matrix(value: object, symbol: str) -> None:
    """Refuse an `np.matrix` beside an operator that it defines by the matrix product."""
    if isinstance(value, np.matrix):
        raise TypeError(
            f"{symbol} is elementwise for a tensor, but not for an np.matrix: write @ for a "
            "matrix product, or pass np.asarray() of the matrix to work elementwise"
        )


def is_masked(value: object) -> bool:
    return isinstance(value, np.ndarray) and hasattr(value, "mask")


def check_convertible(value: object) -> None:
    """Refuse an array whose numbers are wrong without its mask or its unit."""
    if is_masked(value):
        raise TypeError("a masked array cannot be a tensor: fill or compress it first")
    cls: type = type(value)
    # Not `hasattr(value, ...)`: xarray answers that from labels, which take no part in arithmetic.
    if has_own_rules(cls) and any(
        hasattr(cls, name) or name in getattr(value, "__dict__", ()) for name in ("unit", "units")
    ):
        raise TypeError(
            f"a {cls.__name__} has a unit, which a tensor cannot hold: convert it to the unit "
            "that you mean, and pass its magnitude"
        )


def check_operand(value: object, takes_matrix: bool = False) -> None:
    """Refuse an array that tensor operators would give another meaning, alone or in lists."""
    if isinstance(value, (list, tuple)):
        for item in value:
            if type(item) is not int:
                check_operand(item, takes_matrix)
        return
    check_convertible(value)
    cls: type = type(value)
    if takes_matrix and is_plain_matrix(cls):
        return
    if isinstance(value, np.ndarray) and has_own_rules(cls):
        raise TypeError(
            f"a {cls.__name__} has its own rules of arithmetic, which tensors do not follow: "
            "pass np.asarray() of it to use its plain numbers, and write @ for a matrix product"
        )


def exceeds_int64(values: np.ndarray | np.generic) -> bool:
    """Whether these are unsigned integers that int64 would read as negative."""
    if values.dtype.kind != "u" or values.dtype.itemsize < 8:
        return False
    return int(np.asarray(values).max(initial=0)) >= 2**63
