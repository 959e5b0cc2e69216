"""`einsum`: an equation and the operands' shapes compile, once, to views and matrix products."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from pyautograd._C.dispatch.export import export
from pyautograd._C.graph.tensor import Tensor
from pyautograd._ops._arguments import as_operands

# A dimension's label is a letter. Those under an ellipsis are negative ints, counted from its end.
Label = str | int
Program = Callable[[Sequence[Tensor]], Tensor]
LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"


@export()
def einsum(*args: Any) -> Tensor:
    """Sum products of the operands over the subscripts of an equation, such as `"ij,jk->ik"`.

    Call it as `einsum(equation, *operands)`, `einsum(equation, operands)`, or with a list of
    ints after each operand and optionally one for the result. Three or more operands are
    contracted two at a time, smallest result first.
    """
    equation, operands = split_arguments(args)
    operands = as_operands(operands, "einsum")
    return _compile(equation, *[operand.shape for operand in operands])(operands)


def split_arguments(args: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    """Return the equation and the operands, from any of the ways to call `einsum`."""
    if len(args) < 2:
        raise ValueError("einsum needs subscripts and at least one operand")
    if isinstance(args[0], str):
        is_packed = len(args) == 2 and isinstance(args[1], (list, tuple))
        return args[0], args[1] if is_packed else args[1:]
    equation = ",".join(map(_spell, args[1::2]))
    if len(args) % 2:
        return f"{equation}->{_spell(args[-1])}", args[:-1:2]
    return equation, args[::2]


def _spell(subscripts: Sequence[Any]) -> str:
    if any(item is not ... and item not in range(len(LETTERS)) for item in subscripts):
        raise ValueError(f"einsum: subscripts must be ints from 0 to 51 or ..., got {subscripts}")
    return "".join("..." if item is ... else LETTERS[item] for item in subscripts)


def _split_term(term: str) -> tuple[str, str, str]:
    before, ellipsis, after = term.partition("...")
    if not set(before + after) <= set(LETTERS):
        raise RuntimeError(f"einsum: {term!r} may hold only letters and one '...'")
    return before, ellipsis, after


def _input_labels(term: str, position: int, ndim: int) -> list[Label]:
    before, ellipsis, after = _split_term(term)
    covered = ndim - len(before) - len(after)
    if covered < 0 or (covered and not ellipsis):
        raise RuntimeError(
            f"einsum: the subscripts {term!r} do not fit operand {position}, which is {ndim}-D"
        )
    return [*before, *range(-covered, 0), *after]


def _output_labels(term: str | None, inputs: list[list[Label]]) -> list[Label]:
    used = [label for labels in inputs for label in labels]
    batch = sorted({label for label in used if isinstance(label, int)})
    if term is None:
        return [*batch, *(letter for letter in LETTERS if used.count(letter) == 1)]
    before, ellipsis, after = _split_term(term)
    letters = before + after
    if len(set(letters)) != len(letters) or not set(letters) <= set(used):
        raise RuntimeError(
            f"einsum: each output subscript in {term!r} must appear once there, and in an operand"
        )
    return [*before, *(batch if ellipsis else ()), *after]


def _label_sizes(inputs: list[list[Label]], shapes: Sequence[Sequence[int]]) -> dict[Label, int]:
    sizes: dict[Label, int] = {}
    for position, (labels, shape) in enumerate(zip(inputs, shapes, strict=True)):
        for label, size in zip(labels, shape, strict=True):
            known = sizes.get(label, 1)
            repeat_differs = size != shape[labels.index(label)]
            if repeat_differs or (size != known and 1 not in (size, known)):
                raise RuntimeError(
                    f"einsum: subscript {label if isinstance(label, str) else '...'} has size "
                    f"{size} in operand {position}, but size {known} earlier"
                )
            sizes[label] = known if size == 1 else size
    return sizes


class _Term:
    """A tensor of the plan: the program that computes it, and its dimensions' labels and sizes."""

    def __init__(self, program: Program, labels: list[Label], shape: Sequence[int]) -> None:
        self.program, self.labels, self.shape = program, labels, list(shape)

    def _then(self, method: Callable[..., Tensor], *args: object) -> None:
        program = self.program
        self.program = lambda operands: method(program(operands), *args)

    def _keep(self, dims: Sequence[int]) -> None:
        self.labels = [self.labels[dim] for dim in dims]
        self.shape = [self.shape[dim] for dim in dims]

    def take_diagonals(self) -> None:
        for label in list(self.labels):
            if self.labels.count(label) > 1:
                first = self.labels.index(label)
                pair = first, self.labels.index(label, first + 1)
                self._then(Tensor.diagonal, 0, *pair)
                self._keep([*(dim for dim in range(len(self.shape)) if dim not in pair), first])

    def drop_broadcast_dims(self, sizes: dict[Label, int]) -> None:
        full = [dim for dim, label in enumerate(self.labels) if self.shape[dim] == sizes[label]]
        if len(full) < len(self.shape):
            self._keep(full)
            self._then(Tensor.reshape, tuple(self.shape))

    def sum_except(self, needed: set[Label]) -> None:
        summed = tuple(dim for dim, label in enumerate(self.labels) if label not in needed)
        if summed:
            self._then(Tensor.sum, summed)
            self._keep([dim for dim in range(len(self.shape)) if dim not in summed])

    def arrange(self, *groups: list[Label]) -> None:
        """Make one dimension of each group of labels."""
        order = [self.labels.index(label) for group in groups for label in group]
        if order != sorted(order):
            self._then(Tensor.permute, tuple(order))
            self._keep(order)
        sizes = dict(zip(self.labels, self.shape, strict=True))
        self.reshape([math.prod(sizes[label] for label in group) for group in groups])

    def reshape(self, shape: list[int]) -> None:
        if shape != self.shape:
            self._then(Tensor.reshape, tuple(shape))
            self.shape = shape


def _contract(left: _Term, right: _Term, needed: set[Label], sizes: dict[Label, int]) -> _Term:
    shared = [label for label in left.labels if label in right.labels]
    batch = [label for label in shared if label in needed]
    summed = [label for label in shared if label not in needed]
    rows = [label for label in left.labels if label not in shared]
    columns = [label for label in right.labels if label not in shared]
    labels = batch + rows + columns
    shape = [sizes[label] for label in labels]
    if summed:
        # Without a batch, matmul takes vectors, which saves adding and removing a dimension.
        stacked = [[label] for label in batch]
        left_free = [rows] if batch or rows else []
        right_free = [columns] if batch or columns else []
        left.arrange(*stacked, *left_free, summed)
        right.arrange(*stacked, summed, *right_free)
        combine = operator.matmul
        groups = stacked + left_free + right_free
    else:
        for term in left, right:
            present = [[label] if label in term.labels else [] for label in labels]
            term.arrange(*itertools.dropwhile(operator.not_, present))
        combine = operator.mul
        groups = [[label] for label in labels]
    first, second = left.program, right.program
    product = _Term(
        lambda operands: combine(first(operands), second(operands)),
        labels,
        [math.prod(sizes[label] for label in group) for group in groups],
    )
    product.reshape(shape)
    return product


def _labels_needed(output: list[Label], terms: list[_Term], used: Iterable[_Term]) -> set[Label]:
    return set(output).union(*(term.labels for term in terms if term not in used))


def _contract_all(terms: list[_Term], output: list[Label], sizes: dict[Label, int]) -> _Term:
    def cost(pair: tuple[_Term, _Term]) -> tuple[int, int]:
        labels = {*pair[0].labels, *pair[1].labels}
        kept = labels & _labels_needed(output, terms, pair)
        growth = math.prod(sizes[label] for label in kept) - sum(math.prod(t.shape) for t in pair)
        return growth, math.prod(sizes[label] for label in labels)

    for term in terms:
        term.take_diagonals()
        term.drop_broadcast_dims(sizes)
    for term in terms:
        term.sum_except(_labels_needed(output, terms, [term]))
    while len(terms) > 1:
        pair = min(itertools.combinations(terms, 2), key=cost)
        product = _contract(*pair, _labels_needed(output, terms, pair), sizes)
        terms = [product, *(term for term in terms if term not in pair)]
    return terms[0]


@functools.lru_cache(maxsize=1024)
def _compile(equation: str, *shapes: Sequence[int]) -> Program:
    left, arrow, right = equation.replace(" ", "").partition("->")
    subscripts = left.split(",")
    if len(subscripts) != len(shapes):
        raise RuntimeError(
            f"einsum: {equation!r} names {len(subscripts)} operands, but {len(shapes)} were given"
        )
    inputs = [_input_labels(term, i, len(shapes[i])) for i, term in enumerate(subscripts)]
    output = _output_labels(right if arrow else None, inputs)
    sizes = _label_sizes(inputs, shapes)
    terms = [_Term(operator.itemgetter(i), inputs[i], shape) for i, shape in enumerate(shapes)]
    result = _contract_all(terms, output, sizes)
    result.arrange(*([label] for label in output))
    if isinstance(result.program, operator.itemgetter):
        return lambda operands: operands[0].view_as(operands[0])
    return result.program
