"""`__array_ufunc__`: calls of ufuncs, their keywords and their methods."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd import Tensor
from pyautograd import _special as special
from pyautograd._C.memory.foreign import has_own_protocols
from pyautograd.numpy._routines import reductions
from pyautograd.numpy._routines.conversion import (
    NUMPY_DTYPES,
    NotCovered,
    apart_from,
    as_dtype,
    as_index,
    as_operand,
    as_tensor,
    cast,
    leave_to_numpy,
    narrowest_inexact,
    number_type,
    promoted,
    require_c_layout,
    store,
    values_for_ndarray,
)
from pyautograd.numpy._routines.functions import ROUTINES
from pyautograd.numpy._routines.ufunc_table import ON_FLOATS, OPERATORS, TAKE_ANY_OPERAND

Operator = Callable[..., Any]


def _defers_to(operand: Any) -> bool:
    cls: type = type(operand)
    return (
        not isinstance(operand, Tensor)
        and has_own_protocols(cls)
        and hasattr(cls, "__array_ufunc__")
        and cls.__array_ufunc__ is not np.ndarray.__array_ufunc__
    )


def array_ufunc(ufunc: np.ufunc, method: str, inputs: tuple, kwargs: dict[str, Any]) -> Any:
    """The general case of `Tensor.__array_ufunc__`."""
    if any(map(_defers_to, (*inputs, *kwargs.get("out", ()), kwargs.get("where")))):
        return NotImplemented
    try:
        if method not in METHODS:
            raise NotCovered
        return METHODS[method](ufunc, *inputs, **kwargs)
    except NotCovered as error:
        why = error
    name = _full_name(ufunc) + ("" if method == "__call__" else f".{method}")
    return leave_to_numpy(name, getattr(ufunc, method), inputs, kwargs, why)


def _full_name(ufunc: np.ufunc) -> str:
    name = ufunc.__name__
    for module in ("numpy", "scipy.special"):
        found = getattr(sys.modules.get(module), name, None)
        if getattr(found, "__wrapped__", found) is ufunc:  # SCIPY_ARRAY_API wraps the ufuncs
            return f"{module}.{name}"
    return f"The ufunc {name}"


@functools.lru_cache(maxsize=512)
def _operator(ufunc: np.ufunc) -> Operator:
    module, _, name = _full_name(ufunc).rpartition(".")
    tables = {"numpy": OPERATORS | special.IN_NUMPY, "scipy.special": special.OPERATORS}
    if name not in tables.get(module, ()):
        raise NotCovered
    return tables[module][name]


def _kind(operand: Any) -> Any:
    """What `resolve_dtypes` takes for a tensor, an ndarray or a number."""
    if isinstance(operand, Tensor):
        return NUMPY_DTYPES[operand.dtype]
    kind = number_type(type(operand))
    return np.dtype(bool) if kind is bool else kind or operand.dtype


@functools.lru_cache(maxsize=4096, typed=True)
def _loop(ufunc: np.ufunc, dtype: Any, casting: Any, *kinds: Any) -> list[pa.dtype]:
    """The dtypes of the inputs and the outputs of the loop that NumPy would run."""
    signature = (None,) * ufunc.nin + (dtype,) * ufunc.nout
    given = kinds + (None,) * ufunc.nout
    return list(map(as_dtype, ufunc.resolve_dtypes(given, signature=signature, casting=casting)))


def _converter(operand: Any, dtype: pa.dtype, takes_any: bool) -> Operator | None:
    """What makes operands of this kind fit for an operator, or None if they are."""
    if isinstance(operand, Tensor):
        return None if operand.dtype is dtype else lambda x: x.to(dtype)
    if takes_any and (type(operand) is not np.ndarray or operand.dtype == NUMPY_DTYPES[dtype]):
        return None
    return lambda x: cast(x, dtype)


def plan_ufunc(ufunc: np.ufunc, inputs: tuple) -> Operator:
    """A shortcut for `_apply` on operands of these types and dtypes."""
    operator = _operator(ufunc)
    if all(isinstance(x, Tensor) or type(x) is np.ndarray or number_type(type(x)) for x in inputs):
        dtype, *others = set(_loop(ufunc, None, "same_kind", *map(_kind, inputs))[: len(inputs)])
        if not others and (dtype.is_floating_point or dtype.is_complex):
            if dtype.is_floating_point:
                operator = ON_FLOATS.get(ufunc.__name__, operator)
            takes_any = operator is TAKE_ANY_OPERAND.get(ufunc.__name__)
            converters = [_converter(x, dtype, takes_any) for x in inputs]
            if not any(converters):
                return operator
            if len(inputs) == 2:
                first, second = converters
                return lambda a, b: operator(first(a) if first else a, second(b) if second else b)
    return lambda *operands: _apply(ufunc, operands)


def _apply(
    ufunc: np.ufunc, inputs: tuple, dtype: Any = None, casting: Any = "same_kind", where: Any = None
) -> Any:
    operator = _operator(ufunc)
    operands = list(map(as_operand, inputs))
    dtype = None if dtype is None else NUMPY_DTYPES[as_dtype(dtype)]
    dtypes = _loop(ufunc, dtype, casting, *map(_kind, operands))
    tensors = list(map(cast, operands, dtypes))
    if where is not None:
        # Selecting the inputs too keeps a NaN derivative at a skipped element from spreading.
        tensors = [pa.where(where, x, x.new_ones(())) for x in tensors]
    result = operator(*tensors)
    return result if ufunc.nout > 1 else cast(result, dtypes[-1])


def _refuse(options: dict[str, Any]) -> None:
    if options:
        raise NotCovered(f"the argument {min(options)!r}")


def _call(
    ufunc: np.ufunc,
    *inputs: Any,
    out: tuple | None = None,
    where: Any = True,
    dtype: Any = None,
    casting: Any = "same_kind",
    order: str = "K",
    subok: bool = True,
    **options: Any,
) -> Any:
    require_c_layout(order)
    kept_axis = None
    if ufunc.__name__ == "vecdot" and options.pop("keepdims", False):
        kept_axis = options.get("axis", -1)
    if ufunc.__name__ == "vecdot" and "axis" in options:
        axis = options.pop("axis")
        inputs = tuple(as_tensor(x).movedim(axis, -1) for x in inputs)
    _refuse(options)
    for target in out or ():
        inputs = apart_from(target, inputs) if isinstance(target, Tensor) else inputs
    mask = None if where is True else cast(where, pa.bool)
    found = _apply(ufunc, inputs, dtype, casting, mask)
    found = found if kept_axis is None else found.unsqueeze(kept_axis)
    results = []
    for result, target in zip(
        found if ufunc.nout > 1 else [found], out or [None] * ufunc.nout, strict=True
    ):
        if mask is not None:
            kept = result.new_zeros(()) if target is None else as_tensor(target)
            result = pa.where(mask, result, kept)
        results.append(result if target is None else store(target, result, casting))
    return tuple(results) if ufunc.nout > 1 else results[0]


def _outer(ufunc: np.ufunc, a: Any, b: Any, **options: Any) -> Any:
    a, b = as_tensor(a), as_tensor(b)
    return _call(ufunc, a.reshape((*a.shape, *[1] * b.ndim)), b, **options)


def _fold(table: dict[np.ufunc, Operator]) -> Operator:
    def method(
        ufunc: np.ufunc, a: Any, axis: Any = 0, dtype: Any = None, out: Any = None, **options: Any
    ) -> Any:
        if ufunc not in table:
            raise NotCovered
        dtype = None if dtype is None else as_dtype(dtype)
        result = table[ufunc](as_tensor(a) if dtype is None else cast(a, dtype), axis, **options)
        result = result if dtype is None else cast(result, dtype)
        return result if out is None else store(out[0], result)

    return method


def _positions_at(a: Tensor, indices: Any) -> Tensor:
    """The flat positions that NumPy picks. Tensors read uint8 and lone integers otherwise."""

    def part(item: Any) -> Any:
        if item is None or item is Ellipsis or isinstance(item, slice):
            return item
        index = as_tensor(item)
        return index if index.dtype is pa.bool else as_index(index)

    parts = list(map(part, indices if isinstance(indices, tuple) else (indices,)))
    if any(isinstance(each, Tensor) and each.ndim for each in parts):
        parts = [
            pa.atleast_1d(x) if isinstance(x, Tensor) and x.dtype is pa.int64 else x for x in parts
        ]
    return pa.arange(a.numel()).reshape(a.shape)[tuple(parts)]


def _at(ufunc: np.ufunc, a: Any, indices: Any, b: Any = None) -> None:
    if not isinstance(a, Tensor) and b is not None:
        ufunc.at(a, indices, values_for_ndarray(as_tensor(b)))
        return
    if ufunc not in SIGNS_AT:
        raise NotCovered
    positions = _positions_at(a, indices)
    start, terms = promoted(a, b)
    terms = terms.expand(positions.shape).reshape(-1)
    total = start.reshape(-1).index_add(0, positions.reshape(-1), terms, alpha=SIGNS_AT[ufunc])
    a.copy_(total.reshape(a.shape))


def _with_initial(reduce: Operator, combine: Operator) -> Operator:
    def routine(a: Tensor, axis: Any, initial: Any = None, **options: Any) -> Tensor:
        result = reduce(a, axis, **options)
        return result if initial is None else combine(result, cast(initial, pa.bool))

    return routine


def _running(scan: Operator) -> Operator:
    def routine(a: Tensor, axis: int) -> Tensor:
        if a.is_complex():
            raise NotCovered("complex values")
        return scan(a, axis)[0]

    return routine


SIGNS_AT: dict[np.ufunc, int] = {np.add: 1, np.subtract: -1}
REDUCTIONS: dict[np.ufunc, Operator] = {
    np.add: ROUTINES[np.sum],
    np.multiply: ROUTINES[np.prod],
    np.maximum: ROUTINES[np.max],
    np.minimum: ROUTINES[np.min],
    np.logical_and: _with_initial(ROUTINES[np.all], pa.logical_and),
    np.logical_or: _with_initial(ROUTINES[np.any], pa.logical_or),
    np.logaddexp: reductions.logsumexp,
}
ACCUMULATIONS: dict[np.ufunc, Operator] = {
    np.add: pa.cumsum,
    np.multiply: pa.cumprod,
    np.maximum: _running(pa.cummax),
    np.minimum: _running(pa.cummin),
    np.logaddexp: lambda a, axis: narrowest_inexact(a).logcumsumexp(axis),
}
METHODS: dict[str, Operator] = {
    "__call__": _call,
    "outer": _outer,
    "reduce": _fold(REDUCTIONS),
    "accumulate": _fold(ACCUMULATIONS),
    "at": _at,
}
