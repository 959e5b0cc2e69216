"""What the compiled array leaves to Python: rare operands, keywords, and the errors."""

from __future__ import annotations

import builtins
from typing import Any, NoReturn

import numpy as np

from pyautograd import Tensor
from pyautograd._C.api.internals import raw_ndarray
from pyautograd._C.api.ndarray import (
    array_of,
    assign,
    has_derivative,
    is_scalar,
    ndarray,
    tensor_of,
)
from pyautograd._C.graph.state import thread_state
from pyautograd._C.memory.foreign import has_own_protocols
from pyautograd._scipy_sparse import is_sparse
from pyautograd.numpy._creation import array, asarray, cast, from_real
from pyautograd.numpy._plain import as_result as as_result
from pyautograd.numpy._plain import refuse_conversion as refuse_conversion
from pyautograd.numpy._shortcuts import sum as sum
from pyautograd.numpy._ufunc_calls import array_ufunc as array_ufunc
from pyautograd.numpy._ufunc_calls import call_ufunc as call_ufunc
from pyautograd.numpy._ufunc_calls import call_with_keywords as call_with_keywords
from pyautograd.numpy._ufunc_calls import ufunc_member as ufunc_member

_COPIED_PER_WRITE = 2048  # elements that can be copied in the time of one recorded write


class OperandError(ValueError, RuntimeError):
    """Operators refuse an operand with PyTorch's RuntimeError, where NumPy has ValueError."""


def raise_as_numpy(error: RuntimeError) -> NoReturn:
    if type(error) is RuntimeError:
        raise OperandError(*error.args).with_traceback(error.__traceback__) from error.__cause__
    raise error


def refuse_shared_target() -> NoReturn:
    raise TypeError(
        "This array shares its memory with a real ndarray, which cannot hold a derivative, so a "
        "value that is being differentiated cannot be written into it. Write into a copy, such as "
        "pyautograd.numpy.array(x), or pass the value through "
        "pyautograd.derivatives.stop_gradient."
    )


def refuse_leaf_target() -> NoReturn:
    raise OperandError(
        "This array shares its memory with a leaf tensor that requires grad, so a write would "
        "destroy the point at which the derivative is taken. Write into a copy, such as "
        "pyautograd.numpy.array(x), or update the leaf itself under pyautograd.no_grad()."
    )


def construct(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """`ndarray(shape, dtype, buffer, ...)`."""
    real = np.ndarray(*args, **kwargs)
    return from_real(real) if real.base is None else asarray(real)


def with_shape(a: ndarray, sizes: Any) -> ndarray:
    """The view that `a.shape = sizes` makes of `a`."""
    view = a.reshape(sizes)
    if (
        is_scalar(a)
        or a.size
        and not np.may_share_memory(raw_ndarray(tensor_of(view)), raw_ndarray(tensor_of(a)))
    ):
        raise AttributeError(
            "Incompatible shape for in-place modification. Use `.reshape()` to make a copy with "
            "the desired shape."
        )
    return view


def with_masked_write(scalar: ndarray, mask: ndarray, value: Any) -> ndarray:
    """A copy after `scalar[mask] = value`. The Array API has no scalars, and so allows this."""
    written = array(scalar)
    written[mask] = value
    return written


def defers_to(ufunc: np.ufunc, left: Any, right: Any) -> bool:
    """Whether a binary operator is for the operand that is not an array to compute."""
    ours, other = (left, right) if type(left) is ndarray else (right, left)
    if isinstance(other, Tensor) or getattr(other, "__array_ufunc__", True) is None:
        return True
    if ufunc is np.multiply and isinstance(other, (list, tuple, str)) and is_scalar(ours):
        return ours.dtype.kind in "iu"  # `[0.0] * n` repeats the list
    if isinstance(other, str) and ufunc in (np.equal, np.not_equal) and not ours.ndim:
        return True  # as in `if width == "auto"`
    cls: type = type(other)
    if ours is left and cls is not ndarray and has_own_protocols(cls):
        return True
    if is_sparse(other):
        return ours is left
    if isinstance(other, (ndarray, np.ndarray, np.generic)) or has_derivative(ours):
        return False
    # As with a real ndarray, a pandas column keeps its type.
    return ours is left and getattr(other, "__array_priority__", 0) > 0


def store(target: ndarray, result: Any, ufunc: np.ufunc) -> ndarray:
    """Finish an augmented assignment, under NumPy's rules for shape and dtype."""
    if not np.can_cast(result.dtype, target.dtype, "same_kind"):
        raise TypeError(
            f"Cannot cast ufunc {ufunc.__name__!r} output from {result.dtype!r} to "
            f"{target.dtype!r} with casting rule 'same_kind'"
        )
    if result.shape != target.shape:
        raise ValueError(
            f"non-broadcastable output operand with shape {target.shape} doesn't match the "
            f"broadcast shape {result.shape}"
        )
    return assign(target, result)


def as_index(item: Any) -> ndarray:
    index = asarray(item)
    if isinstance(item, (list, tuple, range)) and index.size == 0:
        return array(index, np.intp)
    if type(index) is not ndarray or index.dtype.kind not in "biu":
        raise IndexError(
            "only integers, slices (`:`), ellipsis (`...`), numpy.newaxis (`None`) and integer or "
            "boolean arrays are valid indices"
        )
    return index


def write_few(target: Tensor, key: Any, values: Tensor) -> bool:
    """Write a few positions one at a time, or decline. A recorded scatter copies its target."""
    if thread_state().observers or not (has_derivative(target) or has_derivative(values)):
        return False
    items = list(key) if isinstance(key, tuple) else [key]
    goes_first = items[0] is True  # the indexed dimensions lead the result
    items = items[goes_first:]
    arrays = [i for i, item in enumerate(items) if isinstance(item, Tensor)]
    if any(type(item) is bool for item in items) or any(
        items[i].dtype.numpy.kind != "i" for i in arrays
    ):
        return False
    blank = np.broadcast_to(False, target.shape)
    basic = [slice(None) if i in arrays else item for i, item in enumerate(items)]
    try:
        indices = np.broadcast_arrays(*[np.asarray(items[i]) for i in arrays])
        if not 0 < indices[0].size * _COPIED_PER_WRITE <= blank[tuple(basic)].size:
            return False
        for i, index in zip(arrays, indices, strict=True):
            items[i] = index
        selection = blank[(*[True] * goes_first, *items)].shape  # NumPy checks the bounds
        spread = values.clone().expand(selection)
    except (RuntimeError, ValueError):  # a batched index or a bad shape, for the scatter to judge
        return False
    before = builtins.sum(type(item) is not int for item in items[: arrays[0]])
    if any(item is ... for item in items[: arrays[0]]):
        before += (
            target.ndim - 1 - builtins.sum(item is not None and item is not ... for item in items)
        )
    for place in np.ndindex(indices[0].shape):
        for i, index in zip(arrays, indices, strict=True):
            basic[i] = int(index[place])
        target[tuple(basic)] = spread[(*[slice(None)] * (0 if goes_first else before), *place)]
    return True


def as_assigned(value: Any, dtype: np.dtype[Any]) -> ndarray:
    if type(value) is ndarray:
        return array_of(cast(tensor_of(value), dtype))
    return asarray(value, dtype)
