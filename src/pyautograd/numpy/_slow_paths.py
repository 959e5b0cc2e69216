"""What the compiled array leaves to Python: rare operands, keywords, and the errors."""

from __future__ import annotations

import builtins
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from pyautograd import Tensor
from pyautograd._C.api.ndarray import (
    Ufunc,
    array_of,
    assign,
    call_with_tensors,
    has_derivative,
    is_scalar,
    ndarray,
    tensor_of,
    values_of,
)
from pyautograd._C.graph.state import thread_state
from pyautograd._C.memory.foreign import check_operand, has_own_protocols
from pyautograd._pytree import flatten, map_leaves
from pyautograd.numpy._creation import array, asarray, cast, from_real

# Our own versions of NumPy's functions, by the real function. Others run as they do on tensors.
FUNCTIONS: dict[Any, Callable[..., Any]] = {}

_COPIED_PER_WRITE = 2048  # elements that can be copied in the time of one recorded write
_PYTHON_NUMBERS = (bool, int, float, complex)


class OperandError(ValueError, RuntimeError):
    """Operators refuse an operand with PyTorch's RuntimeError, where NumPy has ValueError."""


def raise_as_numpy(error: RuntimeError) -> NoReturn:
    if type(error) is RuntimeError:
        raise OperandError(*error.args).with_traceback(error.__traceback__) from error.__cause__
    raise error


def refuse_conversion(what: str) -> NoReturn:
    raise TypeError(
        f"{what} would drop the derivative of an array that is being differentiated. Keep it an "
        "array: use the functions of pyautograd.numpy in place of those of math and numpy, and "
        "make the arrays that you assign into with it. For pandas, write frame.to_numpy() @ x. To "
        "treat the value as a constant, pass it through pyautograd.derivatives.stop_gradient."
    )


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


def defers_to(ufunc: np.ufunc, left: Any, right: Any) -> bool:
    """Whether a binary operator is for the operand that is not an array to compute."""
    ours, other = (left, right) if type(left) is ndarray else (right, left)
    if isinstance(other, Tensor) or getattr(other, "__array_ufunc__", True) is None:
        return True
    if ufunc is np.multiply and isinstance(other, (list, tuple, str)) and is_scalar(ours):
        return ours.dtype.kind in "iu"  # `[0.0] * n` repeats the list
    cls: type = type(other)
    if ours is left and cls is not ndarray and has_own_protocols(cls):
        return True
    if isinstance(other, (ndarray, np.ndarray, np.generic)) or has_derivative(ours):
        return False
    # As with a real ndarray, a pandas column or a sparse matrix keeps its type.
    return ours is left and getattr(other, "__array_priority__", 0) > 0


def _as_operand(value: Any) -> Any:
    if type(value) is ndarray or type(value) in _PYTHON_NUMBERS:
        return value
    check_operand(value)
    return asarray(value)


def _on_values(ufunc: np.ufunc, operands: list[Any]) -> Any:
    """Let NumPy compute a result that has no derivative."""
    result = ufunc(*[values_of(x) if type(x) is ndarray else x for x in operands])
    if not isinstance(result, (np.ndarray, np.generic)):
        result = np.array(result, object)
    if result.dtype.kind != "b" and any(map(has_derivative, operands)):
        refuse_conversion(f"numpy.{ufunc.__name__} with these operands")
    return from_real(np.asarray(result), True)


def call_ufunc(ours: Ufunc, inputs: tuple[Any, ...]) -> Any:
    """A call without keywords that the compiled path could not take as it was."""
    operands = [_as_operand(value) for value in inputs]
    arrays = [x for x in operands if type(x) is ndarray]
    if all(type(x) in _PYTHON_NUMBERS for x in operands):
        return _on_values(ours.ufunc, operands)
    if any(isinstance(x, np.ndarray) for x in operands):
        return _on_values(ours.ufunc, operands)
    if any(x.dtype.kind in "fc" for x in arrays):
        operands = [float(x) if type(x) is int and x.bit_length() > 63 else x for x in operands]
    if any(new is not old for new, old in zip(operands, inputs, strict=True)):
        return ours(*operands)
    if any(map(has_derivative, arrays)) and "?" not in ours.ufunc.types[0].partition(">")[2]:
        return call_with_tensors(ours.ufunc, tuple(operands))
    return _on_values(ours.ufunc, operands)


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


def call_numpy(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Call one of NumPy's functions or ufuncs as it runs on tensors, and return arrays."""
    result = call_with_tensors(function, args, kwargs)
    given = flatten((args, kwargs))[0]

    def converted(leaf: Any) -> Any:
        if type(leaf) is not np.ndarray or any(leaf is each for each in given):
            return leaf
        return from_real(leaf)

    return map_leaves(converted, result)


def array_ufunc(
    ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    return call_numpy(getattr(ufunc, method), inputs, kwargs)


def array_function(self: ndarray, func: Any, types: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    ours = FUNCTIONS.get(func)
    if ours is not None:
        return ours(*args, **kwargs)
    # Not `func` itself, which would come back here for an array in any other kind of container.
    serve = tensor_of(self).__array_function__
    return call_numpy(lambda *a, **k: serve(func, (Tensor,), a, k), tuple(args), kwargs)


def ufunc_member(ufunc: np.ufunc, name: str) -> Any:
    member = getattr(ufunc, name)
    if name not in ("reduce", "accumulate", "reduceat", "outer", "at"):
        return member
    return lambda *args, **kwargs: call_numpy(member, args, kwargs)


def sum(a: Any, axis: Any = None, dtype: Any = None, *args: Any, **kwargs: Any) -> Any:
    """The sum of the elements, or along axes."""
    a = asarray(a)
    if type(a) is not ndarray:
        return np.sum(a, axis, dtype, *args, **kwargs)
    if axis is None and dtype is None and not (args or kwargs) and a.dtype.kind in "fc":
        return a.sum()
    total = call_numpy(np.sum, (a, axis, dtype, *args), kwargs)
    wanted = np.dtype(np.uint64 if dtype is None and a.dtype.kind == "u" else dtype or total.dtype)
    # Tensors add integers as int64, which wraps to the same bits.
    is_out = any(total is each for each in (*args, *kwargs.values()))
    return total if is_out else total.astype(wanted, copy=False)
