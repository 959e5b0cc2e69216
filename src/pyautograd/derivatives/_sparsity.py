"""Which inputs each output can depend on, found from a backward graph's operators alone.

Every element gets the number of a set of input positions, and each operator's rule says how those
numbers move or merge. For `y = x[1:] * x[:-1]` on three inputs:

    x        [1, 2, 3]        sets {0}, {1}, {2}; number 0 is the empty set
    x[1:]    [2, 3]           a copy of elements is the operator itself, run on the numbers
    y        [4, 5]           new sets {0, 1}, {1, 2}

An operator without a rule makes each result depend on all that its operands do, which is safe.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from math import prod
from typing import Any, NamedTuple

import numpy as np

import pyautograd
from pyautograd._C.dispatch.op import Op, OperatorTable
from pyautograd._C.memory.layout import Layout
from pyautograd._C.ops.nn import tap_slices
from pyautograd._C.ops.pointwise.core import Pointwise
from pyautograd._C.program.access import apply

MOST_ENTRIES = 100_000_000


class Step(NamedTuple):
    """A row of `graph_structure`. A node that is no built-in operator has no `op`."""

    op: Any
    params: Any
    edges: tuple[tuple[int, int] | None, ...]
    operands: tuple[Any, ...]  # a Layout each, where there is an `op`
    indices: tuple[bytes | None, ...]
    results: tuple[Any, ...]  # a Layout each, or None for one with no derivative


class Sets:
    """Sets of input positions, by number."""

    def __init__(self, count: int) -> None:
        self.members = [frozenset[int](), *(frozenset((position,)) for position in range(count))]
        self.size = 0

    def _number(self, numbers: Sequence[int]) -> int:
        distinct = set(numbers) - {0}
        if len(distinct) < 2:
            return max(distinct, default=0)
        largest = max(distinct, key=lambda number: len(self.members[number]))
        union = self.members[largest].union(*[self.members[number] for number in distinct])
        if len(union) == len(self.members[largest]):
            return largest
        self.size += len(union)
        require_sparse(self.size)
        self.members.append(union)
        return len(self.members) - 1

    def union(self, operands: Sequence[np.ndarray]) -> np.ndarray:
        """Element by element, with broadcasting."""
        total = operands[0]
        for other in operands[1:]:
            first, second = np.broadcast_arrays(total, other)
            total = np.array(np.maximum(first, second))
            differ = (first != second) & (first != 0) & (second != 0)
            pairs = list(zip(first[differ].tolist(), second[differ].tolist(), strict=True))
            numbers = {pair: self._number(pair) for pair in set(pairs)}
            total[differ] = [numbers[pair] for pair in pairs]
        return total

    def reduce(self, numbers: np.ndarray, dims: Sequence[int]) -> np.ndarray:
        """Over these negative dimensions, which stay with size one."""
        shape = [1 if dim in dims else numbers.shape[dim] for dim in range(-numbers.ndim, 0)]
        length = prod(numbers.shape[dim] for dim in dims)
        lanes = np.moveaxis(numbers, dims, range(-len(dims), 0)).reshape(prod(shape), length)
        return np.array(list(map(self._number, lanes.tolist())), np.int64).reshape(shape)

    def scatter(self, numbers: np.ndarray, targets: np.ndarray, size: int) -> np.ndarray:
        """For each of `size` places, the union of the `numbers` whose target it is."""
        groups: dict[int, list[int]] = {}
        for target, number in zip(targets.ravel().tolist(), numbers.ravel().tolist(), strict=True):
            groups.setdefault(target, []).append(number)
        groups.pop(-1, None)
        total = np.zeros(size, np.int64)
        total[list(groups)] = list(map(self._number, groups.values()))
        return total


def require_sparse(count: int) -> None:
    if count > MOST_ENTRIES:
        raise ValueError(
            f"This derivative's pattern takes more than {MOST_ENTRIES:,} entries to find or to "
            "hold. Each result of a custom Function, a compiled function or a product with a dense "
            "matrix counts as depending on all of its operands. Use a sparse matrix or slices "
            "there, or use jvp, vjp or hvp, which need no matrix."
        )


_Numbers = list[np.ndarray]
_Rule = Callable[[Sets, Step, _Numbers], Any]


def _dense(sets: Sets, step: Step, operands: _Numbers) -> _Numbers:
    everything = np.concatenate([np.zeros(1, np.int64), *map(np.unique, operands)])
    return [sets.reduce(everything, [-1]).reshape(())] * len(step.results)


def _elementwise(sets: Sets, step: Step, operands: _Numbers) -> _Numbers:
    return [sets.union(operands)]


def _as_operands(step: Step, operands: _Numbers) -> list[pyautograd.Tensor]:
    """Tensors on which the operator can run: its own indices, and numbers in place of values."""
    return [
        pyautograd.from_numpy(
            numbers.astype(np.float64 if layout.dtype.numpy.kind in "fc" else layout.dtype.numpy)
            if index is None
            else np.frombuffer(index, layout.dtype.numpy).reshape(layout.shape)
        )
        for numbers, index, layout in zip(operands, step.indices, step.operands, strict=True)
    ]


def _copies(sets: Sets, step: Step, operands: _Numbers) -> _Numbers:
    """For an operator each of whose results is one element of an operand, or zero."""
    results = apply(step.op, tuple(_as_operands(step, operands)), step.params)
    return [each.numpy().astype(np.int64) for each in _as_tuple(results)]


def _picks(sets: Sets, step: Step, operands: _Numbers) -> _Numbers:
    """`_copies` for an operator that only reads its source, which need not be converted whole."""
    tensors = _as_operands(step, [np.zeros(()), *operands[1:]])
    tensors[0] = pyautograd.from_numpy(operands[0])
    results = apply(step.op, tuple(tensors), step.params)
    return [each.numpy() for each in _as_tuple(results)]


def _as_tuple(results: Any) -> tuple[pyautograd.Tensor, ...]:
    return results if isinstance(results, tuple) else (results,)


def _adds(sets: Sets, step: Step, operands: _Numbers) -> _Numbers:
    """For one that adds each element into at most one result. Its transpose says which."""
    tensors = _as_operands(step, operands)
    followed = [i for i, edge in enumerate(step.edges) if edge is not None]
    sources = [tensors[i].requires_grad_() for i in followed]
    with pyautograd.enable_grad():
        result = apply(step.op, tuple(tensors), step.params)
    places = pyautograd.arange(1, result.numel() + 1, dtype=result.dtype).view(result.shape)
    targets = pyautograd.autograd.grad(result, sources, places)
    parts = [
        sets.scatter(operands[i], target.numpy().astype(np.int64) - 1, result.numel())
        for i, target in zip(followed, targets, strict=True)
    ]
    return [sets.union(parts).reshape(result.shape)]


def _index_put(sets: Sets, step: Step, operands: _Numbers) -> _Numbers:
    return (_adds if step.params[2] else _copies)(sets, step, operands)


def _masked_dims(step: Step) -> list[int]:
    mask = (step.params[0] if isinstance(step.params, tuple) else step.params) & 0xFFFFFFFF
    return [-1 - bit for bit in range(mask.bit_length()) if mask >> bit & 1]


def _reduces(sets: Sets, step: Step, operands: _Numbers) -> _Numbers:
    return [sets.reduce(operands[0], _masked_dims(step)).reshape(step.results[0].shape)]


def _mixes_lanes(sets: Sets, step: Step, operands: _Numbers, dim: int | None = None) -> _Numbers:
    if dim is None:
        dim = step.params[0] if isinstance(step.params, tuple) else step.params
    return [sets.reduce(sets.union(operands), [dim])]


def _scans(sets: Sets, step: Step, operands: _Numbers) -> _Numbers:
    dim, is_reversed = step.params
    numbers = sets.union(operands).copy()
    lanes = np.moveaxis(numbers, dim, 0)[:: -1 if is_reversed else 1]
    for i in range(1, len(lanes)):
        lanes[i] = sets.union([lanes[i - 1], lanes[i]])
    return [numbers]


def _product(left: int, right: int, sets: Sets, step: Step, operands: _Numbers) -> _Numbers:
    """`left` and `right` are 1 for a vector and 2 for a matrix."""
    rows = sets.reduce(operands[0] if left == 2 else operands[0][..., None, :], [-1])
    columns = sets.reduce(operands[1] if right == 2 else operands[1][..., None], [-2])
    return [sets.union([rows, columns]).reshape(step.results[0].shape)]


def _outer(sets: Sets, step: Step, operands: _Numbers) -> _Numbers:
    return [sets.union([operands[0][..., None], operands[1][..., None, :]])]


def _per_matrix(sets: Sets, step: Step, operands: _Numbers, last_dims: int = 2) -> _Numbers:
    """Each matrix of a batch on its own. `last_dims` is 1 if the last operand holds vectors."""
    matrices = [*operands[:-1], operands[-1] if last_dims == 2 else operands[-1][..., None]]
    total = sets.union([sets.reduce(each, [-2, -1])[..., 0, 0] for each in matrices])
    extra = [0 if each is None else len(each.shape) - total.ndim for each in step.results]
    return [total.reshape(total.shape + (1,) * count) for count in extra]


def _convolution(sets: Sets, step: Step, operands: _Numbers) -> _Numbers:
    """Of the images or the outputs, each element meets its group's channels under each tap."""
    wanted, shapes, slides = step.params
    if wanted == 1 or operands[0].ndim > 4:
        return _dense(sets, step, operands)
    filters, source = operands if wanted == 0 else operands[::-1]
    groups = shapes[0][1] // shapes[1][1]
    filters = filters.reshape(groups, -1, *shapes[1][1:])
    filters = sets.reduce(filters, [-4 if wanted == 0 else -3, -2, -1]).reshape(-1, 1, 1)
    source = sets.reduce(source.reshape(len(source), groups, -1, *source.shape[2:]), [-3])[:, :, 0]
    total = np.zeros((len(source), groups, *shapes[wanted][2:]), np.int64)
    for _, read, written in tap_slices(slides):
        to, origin = (read, written) if wanted == 0 else (written, read)
        total[to] = sets.union([total[to], source[origin]])
    return [sets.union([total.repeat(shapes[wanted][1] // groups, 1), filters])]


def _addresses(layout: Layout, offset: int) -> np.ndarray:
    steps = zip(layout.shape, layout.byte_strides, strict=True)
    return sum(np.ix_(*[np.arange(size) * stride for size, stride in steps]), np.array(offset))


def _window(step: Step) -> np.ndarray | None:
    """The flat position in its frame of each element of a window, or None if that is not plain."""
    frame, view, offset = step.params
    size = frame.dtype.itemsize
    dense = [size * prod(frame.shape[dim + 1 :]) for dim in range(len(frame.shape))]
    steps = zip(frame.shape, frame.byte_strides, dense, strict=True)
    if view.dtype is not frame.dtype or any(n > 1 and have != want for n, have, want in steps):
        return None
    places, rest = np.divmod(_addresses(view, offset), size)
    is_inside = not rest.any() and ((places >= 0) & (places < prod(frame.shape))).all()
    return places if is_inside else None


def _windows(sets: Sets, step: Step, operands: _Numbers, use: str) -> _Numbers:
    """`use` is "read", "write" or "add". See Note [Windows]."""
    frame, view, _ = step.params
    places = _window(step)
    if places is None or operands[0].shape != (view if use == "add" else frame).shape:
        return _dense(sets, step, operands)
    if use == "read":
        return [operands[0].reshape(-1)[places]]
    if use == "add":
        return [sets.scatter(operands[0], places, prod(frame.shape)).reshape(frame.shape)]
    # A copy, unless this is the operand's last use.
    written = np.require(operands[0], requirements=["C", "W"])
    written.reshape(-1)[places] = operands[1]
    return [written]


_RULES = OperatorTable(
    {
        "clone to conj where complex nan_to_num kink binary_cross_entropy": _elementwise,
        "copy_": lambda sets, step, operands: operands[1:],
        "alias permute transpose t squeeze unsqueeze select slice diagonal unfold expand": _picks,
        "split unbind index gather flip roll tril triu diag_embed": _picks,
        "reshape": lambda sets, step, operands: [operands[0].reshape(step.results[0].shape)],
        "cat stack scatter delay": _copies,
        "unstride scatter_add": _adds,
        "index_put": _index_put,
        "sum mean amax amin var std norm vector_norm logsumexp prod median nanmedian": _reduces,
        "softmax log_softmax": _mixes_lanes,
        "standardise": partial(_mixes_lanes, dim=-1),
        "layer_norm": partial(_mixes_lanes, dim=-1),
        "convolution": _convolution,
        "fft.fft fft.ifft fft.rfft fft.irfft": lambda sets, step, operands: _mixes_lanes(
            sets, step, operands, step.params[1]
        ),
        "cumsum cumprod product_before recurrence": _scans,
        "dot": partial(_product, 1, 1),
        "vm": partial(_product, 1, 2),
        "mv": partial(_product, 2, 1),
        "mm bmm": partial(_product, 2, 2),
        "outer": _outer,
        "linalg.inv linalg.cholesky linalg.slogdet linalg.det linalg.matrix_exp": _per_matrix,
        "linalg.solve linalg.solve_triangular": _per_matrix,
        "linalg.solve_vector": partial(_per_matrix, last_dims=1),
        "as_strided isolated_window": partial(_windows, use="read"),
        "window_write": partial(_windows, use="write"),
        "unwindow": partial(_windows, use="add"),
    },
    default=_dense,
)


def _rule(op: Op | None) -> _Rule:
    """A `Primitive` can say that it is `elementwise`, or have a rule of its own as `sparsity`."""
    if op is None:
        return _dense
    if isinstance(op, Pointwise) or getattr(op, "elementwise", False):
        return _elementwise
    return getattr(op, "sparsity", None) or _RULES[op]


def reads_params(op: Op | None) -> bool:
    return _rule(op) not in (_dense, _elementwise)


def find_pattern(
    inputs: Sequence[Sequence[int]],
    steps: Sequence[Step],
    outputs: Sequence[tuple[tuple[int, int] | None, Sequence[int]]],
) -> tuple[np.ndarray, np.ndarray]:
    """The pattern as CSR's `(indptr, indices)`, over all outputs and inputs, each flattened.

    An edge is (index, number of the result). Indices count the `inputs`' shapes, then the `steps`.
    """
    starts = np.cumsum([0, *map(prod, inputs)])
    sets = Sets(starts[-1])
    known = {
        (i, 0): np.arange(starts[i] + 1, starts[i + 1] + 1).reshape(shape)
        for i, shape in enumerate(inputs)
    }
    uses = Counter(chain(*[step.edges for step in steps], [edge for edge, _ in outputs]))

    def take(edge: tuple[int, int] | None, shape: Sequence[int] | None) -> np.ndarray:
        """Read-only until the last use, so that a write into a buffer need not copy it."""
        if edge is None:
            return np.broadcast_to(np.int64(0), shape or ())
        uses[edge] -= 1
        numbers = known[edge] if uses[edge] else known.pop(edge)
        if not uses[edge] and numbers.flags.owndata and numbers.shape == shape:
            return numbers
        return np.broadcast_to(numbers, numbers.shape if shape is None else shape)

    for index, step in enumerate(steps, len(inputs)):
        operands = [
            take(edge, None if layout is None else layout.shape)
            for edge, layout in zip(step.edges, step.operands, strict=True)
        ]
        results = list(map(np.asarray, _rule(step.op)(sets, step, operands)))
        for number, (result, layout) in enumerate(zip(results, step.results, strict=True)):
            if uses[index, number] and layout is not None:
                if not (result.flags.owndata and result.shape == layout.shape) or len(results) > 1:
                    result = np.broadcast_to(result, layout.shape).copy()
                known[index, number] = result

    numbers = chain.from_iterable(take(*output).ravel().tolist() for output in outputs)
    rows = [sets.members[number] for number in numbers]
    indptr = np.cumsum([0, *map(len, rows)])
    require_sparse(indptr[-1])
    return indptr, np.fromiter(chain.from_iterable(map(sorted, rows)), np.int64, indptr[-1])
