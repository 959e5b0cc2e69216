"""Operands on their way from NumPy to the operators, and results on their way back."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import numpy as np

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._C.api.dunders import NotCovered as NotCovered
from pyautograd._C.api.dunders import settled_dtype
from pyautograd._C.memory.dtypes import BY_NAME
from pyautograd._C.memory.foreign import exceeds_int64, has_own_rules, is_masked, is_plain_matrix
from pyautograd._C.memory.placement import require_cpu
from pyautograd._ops._arguments import as_ints
from pyautograd._ops.creation import as_dtype as as_dtype

Axes = int | Sequence[int] | None
Shape = int | Sequence[int]
# An array-like, or a number that promotes weakly. The dialects differ on which scalars do.
Operand = Annotated[Any, "operand"]

NUMPY_DTYPES = {dtype: dtype.numpy for dtype in BY_NAME.values()}
TENSOR_DTYPES = {dtype.numpy: dtype for dtype in BY_NAME.values()}
_NUMBERS = {"b": bool, "i": int, "u": int, "f": float, "c": complex}


def require_default(**options: tuple[Any, Any]) -> None:
    """Refuse each `name=(value, default)` whose value is not its default."""
    for name, (value, default) in options.items():
        if value is not default and (default is None or value != default):
            raise NotCovered(f"{name}={value!r}")


def require_c_layout(order: str | None = None, device: Any = None) -> None:
    """Refuse what asks for a result that is not in C order or not on the CPU."""
    if order not in (None, "C", "K", "A"):
        raise NotCovered("the argument 'order'")
    require_cpu(device, "a NumPy function")


def require_cast(source: pa.dtype, target: pa.dtype, casting: Any) -> None:
    if not np.can_cast(NUMPY_DTYPES[source], NUMPY_DTYPES[target], casting):
        raise TypeError(f"Cannot cast {source} to {target} under the rule {casting!r}.")


def holds_tensor(value: Any) -> bool:
    if isinstance(value, (list, tuple)):
        return any(map(holds_tensor, value))
    return isinstance(value, Tensor)


def _require_plain(value: Any) -> None:
    """Refuse what means more than its numbers, alone or in lists."""
    cls: type = type(value)
    if isinstance(value, (list, tuple)):
        for item in value:
            if type(item) not in (float, int):
                _require_plain(item)
    elif is_masked(value):
        raise NotCovered("a masked array")
    elif has_own_rules(cls) and not is_plain_matrix(cls):
        raise NotCovered(f"a {cls.__name__}")


def as_tensor(value: Any) -> Tensor:
    """What `np.asarray` would make of `value`, in a copy unless it is a tensor already."""
    if isinstance(value, Tensor):
        return value
    if type(value) is not np.ndarray:
        if holds_tensor(value):
            return pa.stack(promoted(*map(as_tensor, value)))
        _require_plain(value)
        value = np.asarray(value)
    if exceeds_int64(value):
        raise NotCovered("an integer of 2**63 or more")
    # An operator makes the copy, so that a captured program reads the ndarray on every run.
    return pa.clone(value.astype(NUMPY_DTYPES[as_dtype(value.dtype)], copy=False))


def _number_type(cls: type) -> type | None:
    """The Python type for a class of Python or NumPy scalars, and None for any other class.

    NumPy's scalars promote as weakly as Python's, or `np.sqrt(2) * x` would widen a float32 `x`.
    """
    if issubclass(cls, np.generic):
        too_wide = issubclass(cls, (np.longdouble, np.clongdouble))
        return None if too_wide else _NUMBERS.get(np.dtype(cls).kind)
    return next((kind for kind in (bool, int, float, complex) if issubclass(cls, kind)), None)


number_type: Callable[[type], type | None] = functools.lru_cache(maxsize=256)(_number_type)


def as_operand(value: Any) -> Any:
    """A tensor, or a number as it is."""
    return value if isinstance(value, Tensor) or number_type(type(value)) else as_tensor(value)


@functools.lru_cache(maxsize=1024)
def _common_dtype(*kinds: Any) -> pa.dtype:
    """The dtype that NumPy gives a mix of our dtypes and of classes of numbers."""
    examples = (NUMPY_DTYPES[k] if k in NUMPY_DTYPES else number_type(k)() for k in kinds)  # type: ignore[misc]
    return TENSOR_DTYPES[np.result_type(*examples)]


def cast(value: Any, dtype: pa.dtype) -> Tensor:
    if not isinstance(value, Tensor):
        if number_type(type(value)):
            # NumPy refuses a Python integer that does not fit, but wraps one of its own.
            value = int(value) if isinstance(value, np.integer) else value
            return pa.from_numpy(np.array(value, NUMPY_DTYPES[dtype]))
        value = as_tensor(value)
    return value if value.dtype is dtype else value.to(dtype)


def promoted(*values: Any) -> Sequence[Tensor]:
    """The values as tensors of their common dtype."""
    dtype = settled_dtype(values)
    if dtype is not None:
        return [x if isinstance(x, Tensor) else cast(x, dtype) for x in values]
    operands = list(map(as_operand, values))
    kinds: set[Any] = {x.dtype if isinstance(x, Tensor) else type(x) for x in operands}
    dtype = _common_dtype(*kinds)
    return [cast(operand, dtype) for operand in operands]


def inexact(tensor: Tensor) -> Tensor:
    """Integers and booleans as float64, and anything else unchanged."""
    return tensor if tensor.dtype.is_floating_point or tensor.dtype.is_complex else tensor.double()


def narrowest_inexact(tensor: Tensor) -> Tensor:
    """As a ufunc takes integers and booleans: in the narrowest float that holds them."""
    return tensor.to(_common_dtype(tensor.dtype, pa.float16))


def multiplied(product: Callable[..., Tensor], *factors: Any) -> Tensor:
    """A sum of products of the promoted factors. For booleans, whether any product is true."""
    tensors = promoted(*factors)
    if tensors[0].dtype is pa.bool:
        return product(*(tensor.long() for tensor in tensors)) != 0
    return product(*tensors)


def as_index(value: Any) -> Tensor:
    index = as_tensor(value)
    if index.numel() and (index.is_floating_point() or index.is_complex()):
        raise TypeError(f"Indices must be integers, not {index.dtype}.")
    return index.long()


def wrap_axis(axis: int, ndim: int) -> int:
    if not -ndim <= axis < ndim:
        raise np.exceptions.AxisError(axis, ndim)
    return operator.index(axis) % ndim


def wrap_axes(axis: Axes, ndim: int) -> tuple[int, ...]:
    """Distinct axes counted from the left: all of them for None."""
    if axis is None:
        return tuple(range(ndim))
    if isinstance(axis, int):
        return (wrap_axis(axis, ndim),)
    axes = tuple(wrap_axis(each, ndim) for each in as_ints(axis))
    if len(set(axes)) != len(axes):
        raise ValueError(f"axis={axis} names an axis more than once.")
    return axes


def along(a: Tensor, axis: int | None) -> tuple[Tensor, int]:
    """The tensor and the axis to work on, for functions that flatten when `axis` is None."""
    if axis is None or (a.ndim == 0 and axis in (0, -1)):
        return a.reshape(-1), 0
    return a, wrap_axis(axis, a.ndim)


def values_of(tensor: Tensor) -> np.ndarray:
    """The tensor's values for NumPy to read. Fails if that would lose a derivative."""
    try:
        array = np.asarray(tensor).view()
    except RuntimeError as error:
        raise NotCovered from error
    array.flags.writeable = False  # No version counter would see a write.
    return array


def map_tensors(function: Callable[[Tensor], Any], value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map_tensors(function, item) for item in value)
    if type(value) is dict:
        return {key: map_tensors(function, item) for key, item in value.items()}
    return function(value) if isinstance(value, Tensor) else value


def apart_from(out: Tensor, operands: Any) -> Any:
    """The operands, with copies of those that a write to `out` would spoil for a derivative."""

    def base(tensor: Tensor) -> Tensor:
        return tensor if tensor._base is None else tensor._base

    return map_tensors(lambda x: x.clone() if base(x) is base(out) else x, operands)


def leave_to_numpy(
    name: str, routine: Callable[..., Any], args: tuple, kwargs: dict, why: NotCovered
) -> Any:
    """Run a call that is not covered on the tensors' values, if no derivative is at stake."""
    name += f" with {why.args[0]}" if why.args else ""
    writes_tensor = holds_tensor(kwargs.get("out"))
    try:
        args, kwargs = map_tensors(values_of, (args, kwargs))
    except NotCovered:
        raise TypeError(
            f"{name} is not supported on tensors that are being differentiated or "
            "batched. Wrap it in a pyautograd.Function that gives its derivative, or call "
            ".detach() on the tensors to treat them as constants."
        ) from None
    if writes_tensor:
        raise ValueError(
            f"{name} is left to NumPy, for which tensors are read-only, so `out` cannot be one. "
            "Leave it out, and assign the result."
        )
    return routine(*args, **kwargs)


def values_for_ndarray(source: Tensor) -> np.ndarray:
    """The values of a tensor that is to be written into an ndarray."""
    try:
        return values_of(source)
    except NotCovered:
        raise TypeError(
            "An ndarray cannot hold a derivative, so a tensor that is being differentiated or "
            "batched cannot be written into one. Write `a = a + x` for `a += x`, or make `a` a "
            "tensor, as np.zeros_like(x) and np.zeros(shape, like=x) do."
        ) from None


def store(out: Any, result: Tensor, casting: Any = "same_kind") -> Any:
    """Write `result` into the tensor or ndarray `out`, and return that."""
    if not isinstance(out, Tensor):
        np.copyto(out, values_for_ndarray(result), casting)
        return out
    require_cast(result.dtype, out.dtype, casting)
    return out.copy_(result)
