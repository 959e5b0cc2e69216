"""Functions whose meaning for arrays depends on the memory: views, orders and writes."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from pyautograd import Tensor
from pyautograd._C.api.ndarray import array_of, assign, is_scalar, ndarray, tensor_of
from pyautograd.numpy._bridge import serves
from pyautograd.numpy._creation import array, asarray, is_fortran_order
from pyautograd.numpy._dispatch import counterpart, from_routine, is_foreign, needs_tensors
from pyautograd.numpy._plain import call_on_values, read, refuse_conversion
from pyautograd.numpy._routines.conversion import wrap_axes
from pyautograd.numpy._routines.functions import WRITERS

_reshape = from_routine(np.reshape)


def _letter(order: Any, a: Any) -> str:
    return "F" if is_fortran_order(order or "C", a if type(a) is ndarray else None) else "C"


@serves(np.reshape)
def reshape(
    a: Any, /, shape: Any = None, order: Any = "C", *, copy: bool | None = None, **options: Any
) -> Any:
    """The elements in another shape: a view if the strides allow one."""
    if order != "C":
        if order == "K":
            raise ValueError("order 'K' is not permitted for reshaping")
        order = _letter(order, asarray(a))
    return _reshape(a, shape, order, **options, **({} if copy is None else {"copy": copy}))


@serves(np.ravel)
def ravel(a: Any, order: Any = "C") -> Any:
    """The elements in one dimension: a view if they are contiguous in that order."""
    a = asarray(np.ravel(a, order) if is_foreign(a) else a)
    if type(a) is not ndarray:
        return np.ravel(a, order)
    if order == "K":
        a = a.transpose(sorted(range(a.ndim), key=lambda axis: -abs(a.strides[axis])))
    elif order != "C" and _letter(order, a) == "F":
        a = a.T
    return array_of(tensor_of(asarray(a)).contiguous().view(-1))


@serves(np.flip)
def flip(m: Any, axis: Any = None) -> Any:
    """A view with the order of the elements reversed along these axes."""
    m = m if isinstance(m, np.ndarray) and is_foreign(m) else asarray(m)
    axes = wrap_axes(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if each in axes else 1) for each in range(m.ndim))]


@serves(np.flipud)
def flipud(m: Any) -> Any:
    """A view with the first axis reversed."""
    return flip(m, 0)


@serves(np.fliplr)
def fliplr(m: Any) -> Any:
    """A view with the second axis reversed."""
    return flip(m, 1)


@serves(np.rot90)
def rot90(m: Any, k: int = 1, axes: Any = (0, 1)) -> Any:
    """A view turned by `k` right angles, from the first of `axes` toward the second."""
    m = asarray(m)
    first, second = wrap_axes(tuple(axes), m.ndim)
    turns = operator.index(k) % 4
    turned = flip(m, [(), second, (first, second), first][turns])
    return turned.swapaxes(first, second) if turns % 2 else turned


@serves(np.lib.stride_tricks.as_strided)
def as_strided(
    x: Any, shape: Any = None, strides: Any = None, subok: bool = False, writeable: bool = True
) -> Any:
    """A view with this shape and these strides in bytes, within the memory of `x`."""
    x = asarray(x)
    if type(x) is not ndarray:
        return np.lib.stride_tricks.as_strided(x, shape, strides, subok, writeable)
    strides = x.strides if strides is None else tuple(map(operator.index, strides))
    if any(stride % x.itemsize for stride in strides):
        raise ValueError(f"The strides {strides} must be multiples of the itemsize {x.itemsize}.")
    sizes = x.shape if shape is None else tuple(map(operator.index, shape))
    view: Any = array_of(tensor_of(x).as_strided(sizes, [each // x.itemsize for each in strides]))
    if not writeable:
        view.setflags(write=False)
    return view


@serves(np.trim_zeros)
def trim_zeros(filt: Any, trim: Any = "fb", *args: Any, **kwargs: Any) -> Any:
    """A view without the leading and trailing zeros."""
    if type(filt) is not ndarray:
        return np.trim_zeros(filt, trim, *args, **kwargs)
    # NumPy trims the positions, counted from 1, that hold something.
    marks = np.arange(1, filt.size + 1).reshape(filt.shape) * read(filt != 0)
    kept = np.trim_zeros(marks, trim, *args, **kwargs)
    start = (
        np.unravel_index((kept.ctypes.data - marks.ctypes.data) // marks.itemsize, marks.shape)
        if kept.size
        else [0] * filt.ndim
    )
    return filt[tuple(slice(first, first + n) for first, n in zip(start, kept.shape, strict=True))]


_nonzero = from_routine(np.nonzero)


@serves(np.nonzero)
def nonzero(a: Any) -> Any:
    """The indices of the elements that are not zero."""
    if type(a) is ndarray and not a.ndim:
        raise ValueError("Calling nonzero on 0d arrays is not allowed. Use np.atleast_1d(a).")
    return _nonzero(a)


def _writer(real: Any) -> Callable[..., None]:
    """The routine writes into a copy, so that the array's own checks see the result."""
    routine = from_routine(real)
    name = {np.copyto: "dst", np.place: "arr", np.put_along_axis: "arr"}.get(real, "a")

    @wraps(routine, updated=())
    def function(*args: Any, **kwargs: Any) -> None:
        target, *others = args or [kwargs.pop(name, None)]
        if type(target) is ndarray or isinstance(target, Tensor):
            written = array(target)
            routine(written, *others, **kwargs)
            assign(target if type(target) is ndarray else array_of(target), written)
        elif needs_tensors(others, kwargs):
            refuse_conversion(f"numpy.{real.__name__} into a real ndarray")
        else:
            call_on_values(real, (target, *others), kwargs)

    return function


for _real in WRITERS:
    serves(_real)(_writer(_real))


@serves(np.nan_to_num)
def nan_to_num(x: Any, copy: bool = True, *args: Any, **kwargs: Any) -> Any:
    """Replace NaN with zero, and infinities with large numbers."""
    result = _nan_to_num(x, True, *args, **kwargs)
    if copy or is_scalar(x) or not isinstance(x, (ndarray, np.ndarray)):
        return result
    counterpart(np.copyto)(x, result)
    return x


_nan_to_num = from_routine(np.nan_to_num)
