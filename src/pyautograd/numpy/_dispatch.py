"""Our counterpart of each of NumPy's functions.

One with a routine in `_routines` runs that. Where the routine fails, NumPy itself is given the same
call on the values, so a bad argument raises NumPy's own exception, and what only NumPy can do,
such as sorting strings, still works.
"""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._C.api.ndarray import (
    UFUNCS,
    array_of,
    assign,
    call_with_tensors,
    has_derivative,
    is_scalar,
    ndarray,
    tensor_of,
)
from pyautograd._C.memory.foreign import check_operand, has_own_protocols
from pyautograd.numpy._creation import TENSOR_DTYPES, asarray, read_dtype
from pyautograd.numpy._plain import (
    call_on_values,
    holds_derivative,
    leaves_of,
    map_nested,
    on_values,
    peek,
    read,
    refuse_call,
)
from pyautograd.numpy._routines.conversion import NotCovered, Operand
from pyautograd.numpy._routines.functions import (
    READERS,
    ROUTINES,
    WRITERS,
    Converters,
    body_of,
    find,
    with_converters,
)

Function = Callable[..., Any]

# Our functions, by NumPy's. `serves` enters those that are more than a routine.
FUNCTIONS: dict[Any, Function] = {}

FAILURES = (NotCovered, RuntimeError, ValueError, TypeError, IndexError, ArithmeticError)
PYTHON_NUMBERS = (bool, int, float, complex)
_UNSIGNED = {dtype for numpy_dtype, dtype in TENSOR_DTYPES.items() if numpy_dtype.kind == "u"}


def _functions(names: str) -> set[Any]:
    return set(map(find, names.split())) - {None}


# These may return views, so they run on tensors whatever the dtype.
_VIEWING = _functions("""
    reshape ravel transpose matrix_transpose linalg.matrix_transpose swapaxes moveaxis rollaxis
    squeeze expand_dims atleast_1d atleast_2d atleast_3d broadcast_to broadcast_arrays diagonal
    linalg.diagonal real imag split array_split hsplit vsplit dsplit unstack meshgrid nan_to_num
    lib.stride_tricks.sliding_window_view shape ndim size
""")
# Where these give no dimensions, it is an array and not a scalar.
_NEVER_SCALAR = _functions("where select broadcast_to roll pad cov tensordot linalg.tensordot")
# These have no derivative to lose, and only NumPy computes them.
_READING = READERS | _functions("""
    array_equiv min_scalar_type isfortran format_float_positional format_float_scientific
""")


class ForNumPy(NotCovered):
    """NumPy does this better, unless a derivative or a batch is at stake."""


def is_foreign(value: Any) -> bool:
    """Whether this is another library's array, whose type NumPy's functions may keep."""
    return hasattr(type(value), "__array_ufunc__") and not (
        type(value) in (ndarray, np.ndarray) or isinstance(value, Tensor)
    )


def as_tensor(value: Any) -> Tensor:
    """The tensor of `asarray(value)`."""
    if isinstance(value, Tensor):
        return value
    if type(value) is not np.ndarray:
        check_operand(value)
    array = asarray(value)
    if type(array) is not ndarray:
        raise NotCovered(f"dtype {array.dtype}")
    return tensor_of(array)


def _converters(declines: bool, takes_unsigned: bool) -> Converters:
    """What converts arguments with NumPy 2's dtypes. If it `declines`, it may raise `ForNumPy`."""
    declined = _UNSIGNED if declines and not takes_unsigned else ()

    def tensor(value: Any) -> Tensor:
        if type(value) is not Tensor:
            if declines and is_foreign(value):
                raise ForNumPy
            value = as_tensor(value)
        if value.dtype in declined:  # Operators sum these as int64.
            raise ForNumPy
        return value

    def operand(value: Any) -> Any:
        return value if value is None or type(value) in PYTHON_NUMBERS else tensor(value)

    def option(value: Any) -> Any:
        if not isinstance(value, Tensor):
            return value
        if has_derivative(value):
            raise NotCovered("a differentiated option")
        return value.item()

    def dtype(value: Any) -> pa.dtype | None:
        if value is None:
            return None
        found = TENSOR_DTYPES.get(read_dtype(value))
        if found is None:
            raise NotCovered(f"dtype {read_dtype(value)}")
        if found in declined:
            raise ForNumPy
        return found

    return [
        (Tensor, tensor),
        (Operand, operand),
        (Tensor | None, lambda value: None if value is None else tensor(value)),
        (list[Tensor], lambda values: list(map(tensor, values))),
        (list[Operand], lambda values: list(map(operand, values))),
        (pa.dtype | None, dtype),
        *[(kind, option) for kind in (int, int | None, float, float | None, float | str | None)],
    ]


def _caller(real: Any, declines: bool) -> Function:
    """The routine of `real`, as a function of a tuple and a dict of arguments."""
    routine = ROUTINES[real]
    converters = _converters(declines, real in _VIEWING)
    call = with_converters(routine, converters).call
    for position, each in enumerate(inspect.signature(routine, eval_str=True).parameters.values()):
        if each.kind is each.VAR_POSITIONAL and each.annotation == Operand:
            convert = converters[1][1]
            return lambda a, k, n=position: call((*a[:n], *map(convert, a[n:])), k)
    return call


def _copy(value: Any) -> Any:
    values = read(value)
    return values.copy() if isinstance(values, np.ndarray) else values


def after_failure(
    error: Exception,
    real: Function,
    name: str,
    args: Any,
    kwargs: dict[str, Any],
    writes: bool = False,
) -> Any:
    """NumPy's answer to a call that tensors could not serve: its exception, or else its result."""
    try:
        copies = map_nested(_copy, (tuple(args), kwargs))
    except RuntimeError:  # a batch has no one value
        if not isinstance(error, NotCovered):
            raise error from None
        raise TypeError(f"{name} cannot be batched with these arguments.") from None
    if not holds_derivative((args, kwargs)):
        return call_on_values(real, args, kwargs, writes)
    with np.errstate(all="ignore"):
        real(*copies[0], **copies[1])
    if not isinstance(error, NotCovered):
        raise error
    refuse_call(name + (f" with {error.args[0]}" if error.args else ""))


def needs_tensors(args: Any, kwargs: dict[str, Any]) -> bool:
    """Whether a call has a derivative or a batch, which NumPy cannot be given."""
    if holds_derivative((args, kwargs)):
        return True
    try:
        map_nested(peek, (args, kwargs))
    except RuntimeError:
        return True
    return False


def store(out: Any, result: Any, casting: Any = "same_kind") -> Any:
    """Write `result` into `out`, which may also be a tensor or a real ndarray, and return that."""
    if isinstance(out, np.ndarray):
        np.copyto(out, np.asarray(result), casting)
        return out
    if type(out) is not ndarray and not isinstance(out, Tensor) or is_scalar(out):
        raise TypeError(f"out must be an array, not a {'scalar' if is_scalar(out) else type(out)}")
    target, result = asarray(out), asarray(result)
    if not np.can_cast(result.dtype, target.dtype, casting):
        raise TypeError(
            f"Cannot cast the result from {result.dtype!r} to {target.dtype!r} with casting rule "
            f"{casting!r}"
        )
    if np.broadcast_shapes(result.shape, target.shape) != target.shape:
        raise ValueError(f"out has shape {target.shape}, but the result has {result.shape}")
    assign(target, result.astype(target.dtype, copy=False))
    return out


def from_routine(real: Any) -> Function:
    """The function of arrays that runs the routine for this function of NumPy."""
    name = f"{real.__module__}.{real.__name__}"
    usual = _caller(real, declines=True)
    willing = functools.cache(lambda: _caller(real, declines=False))
    names = [
        each.name
        for each in inspect.signature(ROUTINES[real]).parameters.values()
        if each.kind is each.POSITIONAL_OR_KEYWORD
    ]
    out_position = names.index("out") if "out" in names else sys.maxsize
    never_scalar = real in _NEVER_SCALAR

    def recover(error: Exception, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if isinstance(error, ForNumPy) and needs_tensors(args, kwargs):
            try:
                return call_with_tensors(willing(), (args, kwargs))
            except FAILURES as second:
                error = second
        asks_others = any(map(is_foreign, leaves_of((args, kwargs))))
        theirs = real if asks_others else body_of(real)
        return after_failure(error, theirs, name, args, kwargs, real in WRITERS)

    def with_out(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        kwargs = dict(zip(names[out_position:], args[out_position:], strict=False)) | kwargs
        out = kwargs.pop("out")
        result: Any = function(*args[:out_position], **kwargs)
        if out is None:
            return result
        if out.shape != result.shape:
            raise ValueError(f"out has shape {out.shape}, but the result has {result.shape}")
        return store(out, result)

    @functools.wraps(real, updated=())
    def function(*args: Any, **kwargs: Any) -> Any:
        if len(args) > out_position or "out" in kwargs:
            return with_out(args, kwargs)
        try:
            result = call_with_tensors(usual, (args, kwargs))
        except FAILURES as failure:
            error = failure
        else:
            return array_of(tensor_of(result)) if never_scalar and is_scalar(result) else result
        result = recover(error, args, kwargs)
        return asarray(result) if never_scalar and is_scalar(result) else result

    function.__module__ = f"pyautograd.{real.__module__}"
    return function


def counterpart(real: Any) -> Any:
    """What `pyautograd.numpy` has where NumPy has this object."""
    if isinstance(real, np.ufunc):
        return UFUNCS.get(real, real)
    if not callable(real):
        return real
    if real in FUNCTIONS:
        return FUNCTIONS[real]
    if isinstance(real, type) or not hasattr(real, "__name__"):
        return real
    if real in ROUTINES and real not in _READING:
        ours = from_routine(real)
    else:
        module = getattr(real, "__module__", None) or "numpy"
        ours = on_values(real, f"{module}.{real.__name__}", reads=real in _READING)
        ours.__module__ = f"pyautograd.{module}"
    FUNCTIONS[real] = ours
    return ours


def array_function(self: ndarray, func: Any, types: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    for cls in types:
        if cls is not ndarray and not issubclass(cls, Tensor) and has_own_protocols(cls):
            return NotImplemented
    if func in ROUTINES or func in FUNCTIONS or func in _READING:
        return counterpart(func)(*args, **kwargs)
    # Not `func` itself, which would come back here for an array in any other kind of container.
    return on_values(body_of(func), f"{func.__module__}.{func.__name__}")(*args, **kwargs)
