"""ONNX nodes, written as arithmetic on the terms that stand for their outputs."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pyautograd._extras import require

BOOL, INT64, FLOAT32, FLOAT64 = map(np.dtype, ("bool", "int64", "float32", "float64"))


class Inexpressible(Exception):
    """ONNX cannot do this. The message completes "cannot be exported, because ..."."""


def working_dtype(dtype: np.dtype) -> np.dtype:
    """The dtype to compute in, since most ONNX operators and runtimes lack the narrow ones."""
    return INT64 if dtype.kind in "iu" else FLOAT32 if dtype == np.float16 else dtype


class Builder:
    """Collects the nodes and the constants of one ONNX graph."""

    def __init__(self, opset: int) -> None:
        self.onnx = require("onnx", "onnx.export")
        self.opset = opset
        self.nodes: list[Any] = []
        self.constants: dict[str, np.ndarray] = {}
        self._small: dict[object, Term] = {}
        self.taken: set[str] = set()  # names
        self._numbers = itertools.count()
        self._context = self.onnx.checker.C.CheckerContext()
        self._context.ir_version = self.onnx.IR_VERSION
        self._context.opset_imports = {"": opset}

    def new_name(self, wish: str) -> str:
        name = wish
        while name in self.taken:
            name = f"{wish}_{next(self._numbers)}"
        self.taken.add(name)
        return name

    def code(self, dtype: np.dtype) -> int:
        return self.onnx.helper.np_dtype_to_tensor_dtype(dtype)

    def constant(self, values: Any, dtype: np.dtype | None = None, name: str = "") -> Term:
        with np.errstate(all="ignore"):
            array = np.asarray(values) if dtype is None else np.asarray(values).astype(dtype)
        key = None if name or array.size > 16 else (array.dtype, array.shape, array.tobytes())
        if key in self._small:
            return self._small[key]
        term = Term(self, self.new_name(name or "constant"), array.dtype)
        self.constants[term.name] = array
        if key is not None:
            self._small[key] = term
        return term

    def ints(self, values: Any) -> Term:
        return self.constant(values, INT64)

    def full(self, shape: Sequence[int], value: Any, dtype: np.dtype) -> Term:
        return self.constant(value, dtype).expand(shape)

    def emit(
        self, kind: str, inputs: Sequence[Term], dtypes: Sequence[np.dtype], **attributes: Any
    ) -> list[Term]:
        outputs = [Term(self, self.new_name(kind.lower()), dtype) for dtype in dtypes]
        node = self.onnx.helper.make_node(
            kind, [each.name for each in inputs], [each.name for each in outputs], **attributes
        )
        try:
            self.onnx.checker.check_node(node, self._context)
        except self.onnx.checker.ValidationError as error:
            raise Inexpressible(f"opset {self.opset} lacks the {kind} that it needs") from error
        self.nodes.append(node)
        return outputs


def _binary(kind: str, dtype: np.dtype | None = None, swap: bool = False) -> Callable[..., Term]:
    def method(term: Term, other: Any) -> Term:
        first, second = (term.like(other), term) if swap else (term, term.like(other))
        return first.op(kind, second, dtype=dtype)

    return method


class Term:
    """A tensor in the ONNX graph. A number beside one takes its dtype."""

    def __init__(self, builder: Builder, name: str, dtype: np.dtype) -> None:
        self.builder, self.name, self.dtype = builder, name, dtype

    def op(
        self, kind: str, *others: Term, dtype: np.dtype | None = None, **attributes: Any
    ) -> Term:
        """The ONNX operator `kind`, with this as its first input."""
        dtypes = [self.dtype if dtype is None else dtype]
        return self.builder.emit(kind, [self, *others], dtypes, **attributes)[0]

    def like(self, other: Any) -> Term:
        return other if isinstance(other, Term) else self.builder.constant(other, self.dtype)

    @property
    def is_float(self) -> bool:
        return self.dtype.kind == "f"

    def cast(self, dtype: np.dtype) -> Term:
        if dtype == self.dtype:
            return self
        known = self.builder.constants.get(self.name)
        if known is not None and known.ndim == 0:
            return self.builder.constant(known, dtype)
        return self.op("Cast", dtype=dtype, to=self.builder.code(dtype))

    def numeric(self) -> Term:
        return self.cast(INT64) if self.dtype == BOOL else self

    __add__, __radd__ = _binary("Add"), _binary("Add", swap=True)
    __sub__, __rsub__ = _binary("Sub"), _binary("Sub", swap=True)
    __mul__, __rmul__ = _binary("Mul"), _binary("Mul", swap=True)
    __truediv__, __rtruediv__ = _binary("Div"), _binary("Div", swap=True)
    __pow__, __matmul__ = _binary("Pow"), _binary("MatMul")
    __lt__, __gt__, equals = _binary("Less", BOOL), _binary("Greater", BOOL), _binary("Equal", BOOL)
    __le__, __ge__ = _binary("LessOrEqual", BOOL), _binary("GreaterOrEqual", BOOL)
    __and__, __or__, __xor__ = _binary("And"), _binary("Or"), _binary("Xor")
    maximum, minimum = _binary("Max"), _binary("Min")

    def __neg__(self) -> Term:
        return self.op("Neg")

    def __abs__(self) -> Term:
        return self.op("Abs")

    def __invert__(self) -> Term:
        return self.op("Not")

    def exp(self) -> Term:
        return self.op("Exp")

    def log(self) -> Term:
        return self.op("Log")

    def sqrt(self) -> Term:
        return self.op("Sqrt")

    def isnan(self) -> Term:
        return self.op("IsNaN", dtype=BOOL) if self.is_float else self < self

    def isinf(self) -> Term:
        return self.op("IsInf", dtype=BOOL) if self.is_float else self < self

    def reshape(self, shape: Sequence[int]) -> Term:
        literal = {"allowzero": 1} if 0 in shape else {}
        return self.op("Reshape", self.builder.ints(shape), dtype=None, **literal)

    def expand(self, shape: Sequence[int]) -> Term:
        return self.op("Expand", self.builder.ints(shape)) if shape else self

    def expand_as(self, model: Term) -> Term:
        return self.op("Expand", model.op("Shape", dtype=INT64))

    def unsqueeze(self, *axes: int) -> Term:
        return self.op("Unsqueeze", self.builder.ints(axes)) if axes else self

    def squeeze(self, *axes: int) -> Term:
        return self.op("Squeeze", self.builder.ints(axes)) if axes else self

    def permute(self, order: Sequence[int]) -> Term:
        return self if sorted(order) == list(order) else self.op("Transpose", perm=list(order))

    def slice(self, axis: int, start: int, size: int, step: int = 1) -> Term:
        stop = start + size * step
        bounds = start, stop if stop >= 0 else np.iinfo(np.int64).min, axis, step
        return self.op("Slice", *(self.builder.ints([bound]) for bound in bounds))

    def take(self, axis: int, indices: Any) -> Term:
        index = indices if isinstance(indices, Term) else self.builder.ints(indices)
        return self.op("Gather", index, axis=axis)

    def reduce(self, kind: str, axes: Sequence[int], ndim: int = 0) -> Term:
        """A reduction such as "Sum", which keeps the dimensions. Negative axes need `ndim`."""
        # ONNX Runtime 1.23 ignores a negative axis when the tensor is empty.
        axes = [axis if axis >= 0 else range(ndim)[axis] for axis in axes]
        if not axes:
            return self
        if kind == "Sum" or self.builder.opset >= 18:
            return self.op(f"Reduce{kind}", self.builder.ints(axes))
        return self.op(f"Reduce{kind}", axes=list(axes))


def where(condition: Term, chosen: Any, otherwise: Any) -> Term:
    model = chosen if isinstance(chosen, Term) else otherwise
    chosen, otherwise = model.like(chosen).numeric(), model.like(otherwise).numeric()
    return condition.op("Where", chosen, otherwise, dtype=chosen.dtype).cast(model.dtype)


def concat(terms: Sequence[Term], axis: int) -> Term:
    return terms[0].op("Concat", *terms[1:], axis=axis)
