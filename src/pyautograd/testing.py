"""Assertions for tests of code that computes with tensors."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyautograd import Tensor

__all__ = ["assert_close"]

# (rtol, atol) by the dtype of the real part. Other dtypes must be equal.
_TOLERANCES = {"float16": (1e-3, 1e-5), "float32": (1.3e-6, 1e-5), "float64": (1e-7, 1e-7)}
_NUMBERS = (int, float, complex, np.number, np.bool_)


def assert_close(
    actual: Any,
    expected: Any,
    *,
    allow_subclasses: bool = True,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    check_device: bool = True,
    check_dtype: bool = True,
    check_layout: bool = True,
    check_stride: bool = False,
    msg: str | Callable[[str], str] | None = None,
) -> None:
    """Raise ``AssertionError`` unless ``|actual - expected| <= atol + rtol * |expected|``.

    The two may be tensors, ndarrays or numbers, or sequences and mappings of those. Shapes must be
    equal; nothing is broadcast. Meta tensors have only their shapes and dtypes compared. Every
    tensor is strided, so ``check_layout`` always holds.

    Args:
        allow_subclasses: Whether one type may be a subclass of the other.
        rtol, atol: Give both or neither. The defaults go by the less precise dtype: 1e-3 and 1e-5
            for float16, 1.3e-6 and 1e-5 for float32, 1e-7 and 1e-7 for float64, and exact
            equality for integers and bools.
        equal_nan: Whether NaN is close to NaN.
        check_device: Whether a meta tensor differs from one on the CPU.
        check_dtype: Whether the dtypes must be equal.
        check_stride: Whether the strides must be equal.
        msg: A message to use instead, or a function that rewrites the generated one.
    """
    __tracebackhide__ = True  # pytest then points at the caller
    if (rtol is None) != (atol is None):
        raise ValueError("assert_close takes both rtol and atol, or neither.")
    tolerances = None if rtol is None or atol is None else (rtol, atol)
    if tolerances is not None and not all(tolerance >= 0 for tolerance in tolerances):
        raise ValueError(f"Tolerances must not be negative, but rtol={rtol} and atol={atol}.")
    comparison = _Comparison(
        allow_subclasses, tolerances, equal_nan, check_device, check_dtype, check_stride
    )
    for path, problem in comparison.problems(actual, expected, ""):
        message = f"At item {path}: {problem}" if path else problem
        if msg is not None:
            message = msg(message) if callable(msg) else msg
        raise AssertionError(message)


@dataclass(frozen=True)
class _Comparison:
    allow_subclasses: bool
    tolerances: tuple[float, float] | None
    equal_nan: bool
    check_device: bool
    check_dtype: bool
    check_stride: bool

    def problems(self, actual: Any, expected: Any, path: str) -> Iterator[tuple[str, str]]:
        """Yield the place and the description of each difference."""
        if isinstance(actual, Mapping) and isinstance(expected, Mapping):
            if actual.keys() != expected.keys():
                yield path, f"The keys differ: got {list(actual)}, expected {list(expected)}."
                return
            keys = list(expected)
        elif _is_sequence(actual) and _is_sequence(expected):
            if len(actual) != len(expected):
                yield path, f"The lengths differ: got {len(actual)}, expected {len(expected)}."
                return
            keys = list(range(len(expected)))
        else:
            if problem := self._compare_leaves(actual, expected):
                yield path, problem
            return
        for key in keys:
            yield from self.problems(actual[key], expected[key], f"{path}[{key!r}]")

    def _compare_leaves(self, actual: Any, expected: Any) -> str | None:
        if actual is None or expected is None:
            return None if actual is expected else f"Got {actual!r}, expected {expected!r}."
        if not self._are_comparable(actual, expected):
            raise TypeError(
                f"assert_close cannot compare {type(actual).__name__} with "
                f"{type(expected).__name__}. Give it two tensors, two ndarrays or two numbers."
            )
        is_meta = [isinstance(x, Tensor) and x.is_meta for x in (actual, expected)]
        if self.check_device and is_meta[0] != is_meta[1]:
            return f"The devices differ: got {actual.device}, expected {expected.device}."
        got, wanted = (x if any(is_meta) else _as_array(x) for x in (actual, expected))
        if got.shape != wanted.shape:
            return f"The shapes differ: got {got.shape}, expected {wanted.shape}."
        if self.check_dtype and got.dtype != wanted.dtype:
            return f"The dtypes differ: got {got.dtype}, expected {wanted.dtype}."
        if self.check_stride and _strides(actual) != _strides(expected):
            return f"The strides differ: got {_strides(actual)}, expected {_strides(expected)}."
        with np.errstate(all="ignore"):
            return None if any(is_meta) else self._compare_values(got, wanted)

    def _are_comparable(self, actual: Any, expected: Any) -> bool:
        if isinstance(actual, _NUMBERS) and isinstance(expected, _NUMBERS):
            return True
        if not self.allow_subclasses and type(actual) is not type(expected):
            return False
        return any(
            isinstance(actual, kind) and isinstance(expected, kind) for kind in (Tensor, np.ndarray)
        )

    def _compare_values(self, got: NDArray[Any], wanted: NDArray[Any]) -> str | None:
        rtol, atol = self.tolerances or max(
            _TOLERANCES.get(array.real.dtype.name, (0.0, 0.0)) for array in (got, wanted)
        )
        got, wanted = _widen(got, wanted)
        difference, scale = (np.abs(x).astype(np.float64) for x in (got - wanted, wanted))
        close = (got == wanted) | (np.isfinite(difference) & (difference <= atol + rtol * scale))
        if self.equal_nan:
            close |= (got != got) & (wanted != wanted)
        if close.all():
            return None
        lines = [
            f"{np.count_nonzero(~close)} of {close.size} elements are not close "
            f"(rtol={rtol}, atol={atol})."
        ]
        shape = close.shape[1:]
        for kind, error in (("absolute", difference), ("relative", difference / scale)):
            worst = int(np.argmax(np.where(close, -1.0, error)))
            index = tuple(int(i) for i in np.unravel_index(worst, shape))
            lines.append(
                f"Largest {kind} difference: {error.flat[worst]:.6g} at index {index}, "
                f"got {got.flat[worst]}, expected {wanted.flat[worst]}."
            )
        return "\n".join(lines)


def _is_sequence(value: object) -> bool:
    return isinstance(value, Sequence) and not isinstance(value, (str, bytes))


def _as_array(value: Any) -> NDArray[Any]:
    if isinstance(value, Tensor):
        value = value.detach().numpy()
    return np.asarray(value.item() if isinstance(value, np.generic) else value)


def _strides(value: Any) -> tuple[int, ...]:
    if isinstance(value, Tensor):
        return tuple(value.stride())
    return tuple(step // value.itemsize for step in getattr(value, "strides", ()))


def _widen(got: NDArray[Any], wanted: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Convert both to a dtype in which subtracting neither wraps round nor loses an integer.

    A new first dimension keeps NumPy from turning 0-d results into scalars.
    """
    common = np.result_type(got, wanted)
    wide = np.result_type(common, np.float64) if common.kind in "fc" else np.dtype(object)
    return got[np.newaxis].astype(wide), wanted[np.newaxis].astype(wide)
