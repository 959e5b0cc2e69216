"""The sparse classes and constructors. With plain values, each gives SciPy's own object."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd import Tensor
from pyautograd.scipy._frame import as_tensor, promoted
from pyautograd.scipy._mirror import call_plain, original
from pyautograd.scipy.sparse._assembly import ByElement
from pyautograd.scipy.sparse._matrix import (
    CLASSES,
    Sparse,
    build,
    gives_tensors,
    indices_in,
    is_sparse_array,
    is_traced,
    issparse,
    lift,
)
from pyautograd.scipy.sparse._pattern import Pattern, gather, pattern_of


def isspmatrix(x: Any) -> bool:
    """Whether `x` is a sparse matrix rather than a sparse array."""
    return issparse(x) and not is_sparse_array(x)


FUNCTIONS: dict[str, Any] = {"issparse": issparse, "isspmatrix": isspmatrix}


def _constructor(routine: Callable[..., Any]) -> Callable[..., Any]:
    path = f"scipy.sparse.{routine.__name__}"

    @functools.wraps(routine)
    def function(*args: Any, **kwargs: Any) -> Any:
        if is_traced(*args, *kwargs.values()):
            return routine(*args, **kwargs)
        return call_plain(original(path), path, args, kwargs)

    function.__module__ = __package__
    FUNCTIONS[routine.__name__] = function
    return function


def _finished(
    pattern: Pattern, values: Tensor, sources: Any, is_matrix: bool, format: str, dtype: Any = None
) -> Sparse:
    matrix = build("coo", is_matrix, pattern, values, gives_tensors(sources)).asformat(format)
    return matrix if dtype is None else matrix.astype(dtype)


def _from_parts(cls: Any, parts: tuple[Any, ...], shape: Any) -> Sparse:
    """SciPy checks the indices and finds the shape, on numbers that stand for the values."""
    values, indices = as_tensor(parts[0]), indices_in(parts[1:])
    numbers = np.arange(1.0, values.numel() + 1).reshape(values.shape)
    if cls.format not in ("coo", "csr", "csc", "dia"):
        raise TypeError(f"{cls.__name__} has no derivative here. Use coo_array or csr_array.")
    is_triplets = len(parts) == 2 and cls.format != "dia"
    kind = "coo" if is_triplets else cls.format
    numbered = original(f"scipy.sparse.{kind}_array")((numbers, *indices), shape=shape)
    if len(numbered.shape) != 2:
        raise TypeError(f"{cls.__name__} is differentiable in 2-d, not for {numbered.shape}.")
    if is_triplets:
        return _finished(pattern_of(numbered), values.clone(), parts, cls._is_matrix, cls.format)
    if kind == "dia":
        numbered = numbered.tocoo()
    else:
        numbered.check_format(full_check=True)
    values = gather(values.flatten(), numbered.data.astype(np.int64) - 1)
    return build(kind, cls._is_matrix, pattern_of(numbered), values, gives_tensors(parts))


class _Format(type):
    """Makes SciPy's namesake of a class from plain values, and counts that as an instance."""

    def __call__(
        cls: Any,
        arg1: Any,
        shape: Any = None,
        dtype: Any = None,
        copy: bool = False,
        **options: Any,
    ) -> Any:
        path = f"scipy.sparse.{cls.__name__}"
        shape = indices_in(shape)
        if not is_traced(arg1[:1] if isinstance(arg1, tuple) else arg1):
            options.update(shape=shape, dtype=dtype, copy=copy)
            arg1 = (arg1[0], *indices_in(arg1[1:])) if isinstance(arg1, tuple) else arg1
            return call_plain(original(path), path, [arg1], options)
        if options:
            raise TypeError(f"{path} has no derivative with {', '.join(options)}.")
        if isinstance(arg1, tuple):
            matrix = _from_parts(cls, arg1, shape)
        else:
            if not issparse(arg1) and as_tensor(arg1).ndim != 2 and not cls._is_matrix:
                raise TypeError(f"{path} is differentiable in 2-d only. Reshape the values.")
            source = lift(arg1).asformat(cls.format, copy=True)
            if shape is not None and tuple(shape) != source.shape:
                raise ValueError(f"inconsistent shapes: {shape} != {source.shape}")
            matrix = build(
                cls.format, cls._is_matrix, source._pattern, source._values, source._tensors
            )
        return matrix if dtype is None else matrix.astype(dtype)

    def __instancecheck__(cls, value: Any) -> bool:
        return cls in type(value).__mro__ or isinstance(
            value, original(f"scipy.sparse.{cls.__name__}")
        )


for _format in ("coo", "csr", "csc", "dia", "lil", "dok", "bsr"):
    for _kind in ("array", "matrix"):
        _members = {"format": _format, "_is_matrix": _kind == "matrix", "__module__": __package__}
        _class: Any = _Format(
            f"{_format}_{_kind}", (ByElement if _format == "lil" else Sparse,), _members
        )
        CLASSES[_format, _kind == "matrix"] = _class
        if _format not in ("dok", "bsr"):
            FUNCTIONS[_class.__name__] = _class


def _diagonals(
    diagonals: Any, offsets: Any, shape: Any, format: Any, dtype: Any, is_matrix: bool
) -> Sparse:
    offsets, shape = indices_in((offsets, shape))
    lines = promoted(*map(as_tensor, diagonals if np.ndim(offsets) else [diagonals]))
    lines, offsets = [pa.atleast_1d(line) for line in lines], np.atleast_1d(offsets).tolist()
    if len(lines) != len(offsets) or any(line.ndim != 1 for line in lines):
        raise ValueError("Different number of diagonals and offsets.")
    if len(set(offsets)) != len(offsets):
        raise ValueError("offset array contains duplicates")
    m, n = shape = (len(lines[0]) + abs(offsets[0]),) * 2 if shape is None else shape
    rows, columns, values = [], [], []
    for line, offset in zip(lines, offsets, strict=True):
        length = min(m + offset, n - offset, m, n)
        if length < 0:
            raise ValueError(f"Offset {offset} out of bounds")
        if len(line) < length and len(line) != 1:
            raise ValueError(
                f"Diagonal length ({len(line)} at offset {offset}) does not agree with array size "
                f"({m}, {n})."
            )
        rows.append(np.arange(length) + max(0, -offset))
        columns.append(rows[-1] + offset)
        values.append(line if len(line) == length else line[:length].expand(length))
    pattern = Pattern(shape, np.concatenate(rows), np.concatenate(columns))
    matrix = build("dia", is_matrix, pattern, pa.cat(values), gives_tensors(diagonals))
    return (matrix if dtype is None else matrix.astype(dtype)).asformat(format)


@_constructor
def diags_array(
    diagonals: Any, /, *, offsets: Any = 0, shape: Any = None, format: Any = None, dtype: Any = None
) -> Sparse:
    """A sparse array with these diagonals."""
    return _diagonals(diagonals, offsets, shape, format, dtype, False)


@_constructor
def diags(
    diagonals: Any, offsets: Any = 0, shape: Any = None, format: Any = None, dtype: Any = None
) -> Sparse:
    """A sparse matrix with these diagonals."""
    return _diagonals(diagonals, offsets, shape, format, dtype, True)


@_constructor
def spdiags(data: Any, diags: Any, m: Any = None, n: Any = None, format: Any = None) -> Sparse:
    """A sparse matrix whose diagonals are the rows of `data`, aligned by column."""
    shape = (m, n) if n is not None else (len(data[0]),) * 2 if m is None else m
    return FUNCTIONS["dia_matrix"]((data, diags), shape=shape).asformat(format)


def _all_matrices(blocks: Any) -> bool:
    return not any(map(is_sparse_array, blocks))


@_constructor
def kron(A: Any, B: Any, format: Any = None) -> Sparse:
    """The Kronecker product."""
    first, second = lift(A), lift(B)
    a, b = first._pattern, second._pattern
    rows = a.rows[:, None] * b.shape[0] + b.rows
    columns = a.columns[:, None] * b.shape[1] + b.columns
    pattern = Pattern(np.multiply(a.shape, b.shape), rows.ravel(), columns.ravel())
    values = pa.outer(*promoted(first._values, second._values)).flatten()
    return _finished(pattern, values, (A, B), _all_matrices((A, B)), format)


@_constructor
def kronsum(A: Any, B: Any, format: Any = None) -> Sparse:
    """The Kronecker sum, `kron(I, A) + kron(B, I)`."""
    first, second = lift(A), lift(B)
    if any(each.shape[0] != each.shape[1] for each in (first, second)):
        raise ValueError(f"kronsum takes square matrices, not {first.shape} and {second.shape}.")
    eye = functools.partial(original("scipy.sparse.identity"), dtype=np.int8)
    return (kron(eye(second.shape[0]), A) + kron(B, eye(first.shape[0]))).asformat(format)


def _placed(
    blocks: list[Sparse], corners: Any, shape: Any, is_matrix: bool, format: Any, dtype: Any
) -> Sparse:
    patterns = list(zip([block._pattern for block in blocks], corners, strict=True))
    rows = np.concatenate([pattern.rows + top for pattern, (top, _) in patterns])
    columns = np.concatenate([pattern.columns + left for pattern, (_, left) in patterns])
    values = pa.cat(promoted(*[block._values for block in blocks]))
    return _finished(Pattern(shape, rows, columns), values, blocks, is_matrix, format, dtype)


def _grid(blocks: Any, format: Any, dtype: Any, always_array: bool = False) -> Sparse:
    if len({len(row) for row in blocks}) != 1:
        raise ValueError("blocks must be 2-D")
    given = {(i, j): x for i, row in enumerate(blocks) for j, x in enumerate(row) if x is not None}
    lifted = {place: lift(block) for place, block in given.items()}
    sizes = np.zeros(len(blocks), int), np.zeros(len(blocks[0]), int)
    for (i, j), block in lifted.items():
        sizes[0][i], sizes[1][j] = block.shape
    for (i, j), block in lifted.items():
        if block.shape != (sizes[0][i], sizes[1][j]):
            raise ValueError(f"blocks[{i},{j}] has incompatible dimensions {block.shape}.")
    tops, lefts = (np.cumsum([0, *each]) for each in sizes)
    formats = {block.format for block in lifted.values()}
    if (
        format is None
        and formats in ({"csr"}, {"csc"})
        and len(given) == len(blocks) * len(blocks[0])
    ):
        (format,) = formats
    corners = [(tops[i], lefts[j]) for i, j in lifted]
    is_matrix = not always_array and _all_matrices(given.values())
    return _placed(list(lifted.values()), corners, (tops[-1], lefts[-1]), is_matrix, format, dtype)


@_constructor
def bmat(blocks: Any, format: Any = None, dtype: Any = None) -> Sparse:
    """A sparse matrix from rows of blocks, where None is empty."""
    return _grid(blocks, format, dtype)


@_constructor
def block_array(blocks: Any, *, format: Any = None, dtype: Any = None) -> Sparse:
    """A sparse array from rows of blocks, where None is empty."""
    return _grid(blocks, format, dtype, always_array=True)


@_constructor
def hstack(blocks: Any, format: Any = None, dtype: Any = None) -> Sparse:
    """The blocks side by side."""
    return _grid([blocks], format, dtype)


@_constructor
def vstack(blocks: Any, format: Any = None, dtype: Any = None) -> Sparse:
    """The blocks one above the other."""
    return _grid([[block] for block in blocks], format, dtype)


@_constructor
def block_diag(mats: Any, format: Any = None, dtype: Any = None) -> Sparse:
    """The blocks along the diagonal."""
    blocks = [lift(block) for block in mats]
    corners = np.cumsum([(0, 0), *[block.shape for block in blocks]], axis=0)
    return _placed(blocks, corners[:-1], corners[-1], _all_matrices(mats), format, dtype)


def _triangle(name: str, matrix: Any, k: int, format: Any) -> Sparse:
    cut = functools.partial(original(f"scipy.sparse.{name}"), k=k)
    part = lift(matrix)._rearranged(cut)
    return _finished(part._pattern, part._values, matrix, _all_matrices([matrix]), format)


@_constructor
def tril(A: Any, k: int = 0, format: Any = None) -> Sparse:
    """The entries on and below diagonal `k`."""
    return _triangle("tril", A, k, format)


@_constructor
def triu(A: Any, k: int = 0, format: Any = None) -> Sparse:
    """The entries on and above diagonal `k`."""
    return _triangle("triu", A, k, format)
