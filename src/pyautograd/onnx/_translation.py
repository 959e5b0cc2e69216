"""Turning a trace, in which memory is shared and overwritten, into ONNX's pure nodes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from pyautograd._C.api.internals import raw_ndarray
from pyautograd._C.dispatch.op import REGISTRY, OperatorTable
from pyautograd._compiler.ir import Graph, Operation, Value
from pyautograd.onnx import _indexing, _random  # noqa: F401  (these import the other rules)
from pyautograd.onnx._complex import COMPLEX_RULES, Pair, as_pair, truth
from pyautograd.onnx._rules import ANY_SIZE, RULES, OpCall
from pyautograd.onnx._terms import BOOL, Builder, Inexpressible, Term, working_dtype
from pyautograd.onnx._views import pick, place, positions_in

_RULES = OperatorTable(RULES)
_ANY_SIZE = OperatorTable(dict.fromkeys(ANY_SIZE, True))
_INDEX_PUT = REGISTRY["index_put"]


class ExportError(RuntimeError):
    """The function does something that the ONNX model could not do."""


class _Held(NamedTuple):
    """A value's term, or the error to raise if anything needs it, as of so many writes."""

    term: Any
    writes: int


def _converted(term: Term | Pair, dtype: np.dtype) -> Term | Pair:
    if dtype.kind == "c":
        return as_pair(term, dtype)
    if isinstance(term, Term):
        return term.cast(dtype)
    return truth(term) if dtype == BOOL else term.real.cast(dtype)


def _each_part(function: Any, *terms: Any) -> Term | Pair:
    return Pair(*map(function, *terms)) if isinstance(terms[0], Pair) else function(*terms)


def _puts_through_mask(node: Operation, varying: list[bool]) -> bool:
    """Whether values that vary in number go to as many places in a tensor of fixed size."""
    return node.subject is _INDEX_PUT and not varying[0] and all(varying[1:])


class Translation:
    """The terms of a trace's values.

    Values that share memory have one root, the tensor of which the others are views. A write makes
    a new term for the root, and each of the others is taken from that when it is next used.
    """

    def __init__(self, builder: Builder, names: Mapping[int, str], inlining: bool) -> None:
        self.builder = builder
        self.dynamic: set[Value] = set()  # those whose sizes depend on values
        self._names = names  # of captured tensors, by their id
        self._inlining = inlining
        self._held: dict[Value, _Held] = {}
        self._roots: dict[Value, Value] = {}
        self._writes: dict[Value, int] = {}

    def define(self, value: Value, term: Any) -> None:
        self._held[value] = _Held(term, self._writes.get(self._root(value), 0))

    def _root(self, value: Value) -> Value:
        return self._roots.get(value, value)

    def _constant(self, array: np.ndarray, name: str = "") -> Term | Pair:
        if array.dtype.kind == "c":
            return Pair(self.builder.constant(array.real), self.builder.constant(array.imag))
        if array.size > 16 and not name and array.tobytes() == array.flat[0].tobytes() * array.size:
            return self.builder.full(array.shape, array.flat[0], array.dtype)
        return self.builder.constant(array, name=name)

    def term(self, value: Value) -> Term | Pair:
        """What `value` holds now."""
        if value not in self._held:
            name = self._names.get(id(value.tensor), "")
            self.define(value, self._constant(raw_ndarray(value.tensor), name))
        root = self._root(value)
        if self._held[value].writes != self._writes.get(root, 0):
            self.define(value, self._view_again(value, root))
        term = self._held[value].term
        if isinstance(term, ExportError):
            raise term
        return term

    def _positions(self, value: Value, root: Value) -> np.ndarray | None:
        """Where the elements of `value` lie in its root, or None if it is all of it, in order."""
        if value.layout is root.layout and value.offset == root.offset:
            return None
        try:
            if root in self.dynamic or value in self.dynamic:
                raise Inexpressible("values decide its size")
            return positions_in(root.layout, value.layout, value.offset - root.offset)
        except Inexpressible as error:
            raise ExportError(f"an in-place change to a view cannot be exported: {error}") from None

    def _view_again(self, value: Value, root: Value) -> Term | Pair:
        whole, positions = self.term(root), self._positions(value, root)
        if positions is None:
            return whole
        return _each_part(lambda x: pick(x, root.shape, len(root.shape), positions), whole)

    def _write(self, target: Value, source: Value) -> None:
        root = self._root(target)
        if root.origin == "captured":
            raise ExportError(
                "an in-place change to a tensor from outside the function, such as a module's "
                "buffer, cannot be exported: an ONNX model keeps no state. Call eval() on the "
                "module, or change a clone."
            )
        if not target.shape.numel() and target not in self.dynamic:
            return
        try:
            written = self._written(target, root, _converted(self.term(source), target.dtype.numpy))
        except ExportError as error:
            written = error
        self._writes[root] = self._writes.get(root, 0) + 1
        self.define(root, written)

    def _written(self, target: Value, root: Value, values: Term | Pair) -> Any:
        positions = self._positions(target, root)
        if target in self.dynamic:
            return _each_part(Term.expand_as, values, self.term(root))
        if positions is None:
            return _each_part(lambda x: x.expand(root.shape), values)
        return _each_part(
            lambda whole, part: place(whole, root.shape, len(root.shape), positions, part),
            self.term(root),
            values,
        )

    def _operate(self, node: Operation) -> list[Any]:
        call = OpCall(self.builder, node)
        values = (*node.inputs, *node.outputs)
        is_complex = any(value.dtype.is_complex for value in values)
        if _RULES[node.subject] is None and not is_complex:
            raise Inexpressible("ONNX has no such operator")
        varying = [value in self.dynamic for value in node.inputs]
        if any(varying) and not (_ANY_SIZE[node.subject] or _puts_through_mask(node, varying)):
            raise Inexpressible("values decide the size of its operand; use where() for a mask")
        if self.dynamic.isdisjoint(values) and not any(v.shape.numel() for v in node.outputs):
            return [self._constant(np.empty(v.shape, v.dtype.numpy)) for v in node.outputs]
        operands = [
            _each_part(lambda x: x.cast(working_dtype(x.dtype)), self.term(value))
            for value in node.inputs
        ]
        rule = (COMPLEX_RULES if is_complex else _RULES)[node.subject]
        results = rule(call, operands) if is_complex else rule(call, *operands)
        terms = results if isinstance(results, list) else [results]
        return [_converted(t, v.dtype.numpy) for t, v in zip(terms, node.outputs, strict=True)]

    def _operator(self, node: Operation) -> None:
        if node.is_view():
            self._roots.update(dict.fromkeys(node.outputs, self._root(node.inputs[0])))
        sized_by = node.inputs[:1] if node.subject is _INDEX_PUT else node.inputs
        if node.is_dynamic() or not self.dynamic.isdisjoint(sized_by):
            self.dynamic.update(value for value in node.outputs if value.shape)
        try:
            terms = self._operate(node)
        except ExportError as error:
            terms = [error] * len(node.outputs)
        except Inexpressible as error:
            message = f"the operator {node.subject.name} cannot be exported: {error}"
            terms = [ExportError(message)] * len(node.outputs)
        for value, term in zip(node.outputs, terms, strict=True):
            self.define(value, term)

    def _inline(self, node: Operation) -> None:
        call, body = node.subject, node.subject.subgraph
        reasons = [
            f"its forward takes values out of tensors, through {inner.params}"
            for inner in body.nodes
            if inner.kind == "read"
        ]
        if call.cls is None:
            reasons.append("its forward works on arrays")
        if not self._inlining:
            reasons.append("autograd_inlining is off")
        if reasons or body.omissions:
            raise ExportError(
                f"the Function {call.name} cannot be exported: {(reasons or body.omissions)[0]}. "
                "Only a forward that is written in tensor operators can be inlined."
            )
        try:
            self.add(body)
        except ExportError as error:
            raise ExportError(f"in the Function {call.name}, {error}") from None
        for output, inner in zip(node.outputs, body.outputs, strict=True):
            if output.dtype is not None:
                self._alias(output, inner)

    def _alias(self, value: Value, original: Value) -> None:
        if original not in self._held:
            self.term(original)
        self._roots[value], self._held[value] = self._root(original), self._held[original]
        if original in self.dynamic:
            self.dynamic.add(value)

    def add(self, graph: Graph) -> None:
        """Translate the nodes of `graph`. Hooks and flags concern only gradients, and are left."""
        for node in graph.nodes:
            if node.kind == "op":
                self._operator(node)
            elif node.kind == "write":
                self._write(*node.inputs)
            elif node.kind == "constant":
                self.define(node.outputs[0], self._constant(raw_ndarray(node.subject)))
            elif node.kind == "function":
                self._inline(node)
            elif node.kind == "call" and node.params[1]:
                raise ExportError(
                    f"{node.params[1][0]} cannot be exported: it stays a call, since its "
                    "Function does not set is_traceable"
                )
