"""A sparse matrix whose values are a tensor and whose pattern does not depend on them."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._C.api.ndarray import array_of, has_derivative, ndarray, tensor_of
from pyautograd._C.graph.state import thread_state
from pyautograd._pytree import map_leaves
from pyautograd._scipy_sparse import SparseOperand, is_sparse
from pyautograd.scipy._frame import as_tensor, promoted, varies
from pyautograd.scipy._mirror import StandIn, original, plain
from pyautograd.scipy.sparse._dense import Matrix
from pyautograd.scipy.sparse._pattern import Pattern, gather, pattern_of, product, scatter

CLASSES: dict[tuple[str, bool], type[Sparse]] = {}  # by format, and whether `*` is the product
_HAVE_DATA = ("coo", "csr", "csc")
_PRODUCTS = ("__matmul__", "__rmatmul__", "dot")


def _leaves(value: Any) -> list[Any]:
    """The tensors, arrays and matrices of ours in `value` and its containers."""
    if isinstance(value, (Tensor, ndarray, Sparse)):
        return [value]
    if isinstance(value, Matrix):
        return [value.A]
    if isinstance(value, (list, tuple)) or (type(value) is np.ndarray and value.dtype == object):
        items = value.ravel() if isinstance(value, np.ndarray) else value
        return [x for item in items if type(item) not in (int, float) for x in _leaves(item)]
    return _leaves(value.data) if is_sparse(value) and value.format in _HAVE_DATA else []


def _varies(leaf: Any) -> bool:
    return varies(leaf._values if isinstance(leaf, Sparse) else as_tensor(leaf))


def is_traced(*values: Any) -> bool:
    """Whether a derivative, a transform or `compile` would lose track of a value given to SciPy."""
    return any(thread_state().observers or _varies(leaf) for leaf in _leaves(values))


def gives_tensors(*values: Any) -> bool:
    """Whether dense results are Tensors rather than arrays."""
    return any(
        leaf._tensors if isinstance(leaf, Sparse) else isinstance(leaf, Tensor)
        for leaf in _leaves(values)
    )


def dense_result(result: Tensor, *sources: Any) -> Any:
    return result if gives_tensors(*sources) else array_of(result, result.ndim == 0)


def indices_in(tree: Any) -> Any:
    """`tree` with real ndarrays for index arrays. `compile` guards on what `tolist` reads."""

    def read(leaf: Any) -> Any:
        if not isinstance(leaf, (Tensor, ndarray)) or has_derivative(leaf):
            return leaf
        tensor = as_tensor(leaf)
        return np.array(tensor.tolist(), tensor.dtype.numpy).reshape(tensor.shape)[()]

    tree = map_leaves(read, tree) if thread_state().observers else tree
    return plain(tree, "The pattern of a sparse matrix")


def issparse(x: Any) -> bool:
    """Whether `x` is a sparse array or matrix, SciPy's or one that is being differentiated."""
    return isinstance(x, Sparse) or is_sparse(x)


def is_sparse_array(value: Any) -> bool:
    if isinstance(value, Sparse):
        return not value._is_matrix
    return isinstance(value, original("scipy.sparse.sparray"))


def build(format: str, is_matrix: bool, pattern: Pattern, values: Tensor, tensors: bool) -> Sparse:
    """The entries as they are, which for CSR and CSC must be grouped by row or column."""
    if (format, is_matrix) not in CLASSES:
        raise ValueError(f"Format {format} is unknown.")
    matrix = object.__new__(CLASSES[format, is_matrix])
    matrix._pattern, matrix._values, matrix._tensors = pattern, values, tensors
    return matrix


def lift(value: Any, vector: bool = False) -> Sparse:
    """Any matrix as one of ours. `vector` lets a 1-d sparse array stand as a row."""
    if issparse(value) and len(value.shape) != 2 and not (vector and len(value.shape) == 1):
        raise TypeError(f"This sparse operation is differentiable in 2-d, not for {value.shape}.")
    if isinstance(value, Sparse):
        return value
    if not is_sparse(value) and is_traced(value):  # any element may have a derivative
        dense = pa.atleast_2d(as_tensor(value))
        if dense.ndim != 2:
            raise ValueError(f"A sparse matrix takes 2-d values, not shape {tuple(dense.shape)}.")
        pattern = Pattern(dense.shape, *np.indices(dense.shape).reshape(2, -1))
        return build("coo", False, pattern, dense.flatten().clone(), gives_tensors(value))
    if not is_sparse(value):
        value = original("scipy.sparse.coo_array")(np.atleast_2d(plain(value, "scipy.sparse")))
    stored = value if value.format in _HAVE_DATA else value.tocoo()
    pattern = pattern_of(stored)
    values = as_tensor(stored.data[: len(pattern.rows)]).clone()
    matrix = build(value.format, not is_sparse_array(value), pattern, values, gives_tensors(value))
    matrix._is_vector = len(value.shape) == 1
    return matrix


def operate_for_scipy(method: Callable[..., Any], name: str, matrix: Any, other: Any) -> Any:
    """An operator of one of SciPy's matrices, whose other operand is ours."""
    if isinstance(other, Tensor):  # A plain one is an array-like to SciPy, even under `compile`.
        is_ours = varies(other)
    else:
        is_product = name in (
            _PRODUCTS if is_sparse_array(matrix) else (*_PRODUCTS, "__mul__", "__rmul__")
        )
        has_dense_result = is_product and not issparse(other) and other.ndim in (1, 2)
        is_ours = is_traced(other) or (has_dense_result and len(matrix.shape) <= 2)
    if is_ours:
        return getattr(lift(matrix, vector=True), name)(other)
    return method(matrix, plain(other, "scipy.sparse"))


def write_for_scipy(
    method: Callable[..., Any], name: str, matrix: Any, *args: Any, **kwargs: Any
) -> None:
    """An assignment into one of SciPy's matrices, which becomes ours if the values vary."""
    if not any(map(_varies, _leaves((*args, *kwargs.values())))):
        return method(matrix, *plain(args, "scipy.sparse"), **plain(kwargs, "scipy.sparse"))
    if isinstance(matrix, dict) or not type(matrix).__module__.startswith("scipy."):
        raise TypeError(
            f"A {type(matrix).__name__} cannot hold a value that is being differentiated. "
            "Assemble a lil_array or a lil_matrix instead."
        )
    ours = lift(matrix, vector=True)
    getattr(ours, name)(*args, **kwargs)
    matrix.__class__, matrix.__dict__ = _replacing(type(matrix), type(ours)), vars(ours)  # type: ignore[arg-type]


@functools.cache
def _replacing(theirs: Any, ours: Any) -> Any:
    """`ours`, as a class that an instance of `theirs` can be given.

    Python asks that both gain their `__dict__` on the same base, which SciPy's `ABC` may be.
    """
    while theirs.__dictoffset__:
        theirs = theirs.__base__
    if theirs is object:
        return ours
    metaclass = type(type(ours).__name__, (type(ours), type(theirs)), {})
    bases = type(theirs)("Root", (theirs,), {}), ours
    return metaclass(ours.__name__, bases, {"__module__": ours.__module__})


def _converter(format: str) -> Callable[..., Sparse]:
    return lambda self, copy=False: self.asformat(format, copy)


class Sparse(SparseOperand, StandIn):
    """Every format is a list of entries. The methods have the meaning of SciPy's."""

    format: str
    _is_matrix: bool
    _pattern: Pattern
    _values: Tensor
    _tensors: bool
    _is_vector = False  # a 1-d array, such as `A[0]`, which is held as a row
    __array_ufunc__ = None  # so that the operators of ndarrays defer
    __hash__ = None  # type: ignore[assignment]

    def _like(self, pattern: Pattern, values: Tensor, *others: Any, format: str = "") -> Sparse:
        tensors = gives_tensors(self, *others)
        matrix = build(format or self.format, self._is_matrix, pattern, values, tensors)
        matrix._is_vector = self._is_vector
        return matrix

    def _with(self, values: Tensor, *others: Any) -> Sparse:
        return self._like(self._pattern, values, *others)

    def _merged(self, format: str = "csr") -> Sparse:
        """In this format, with duplicates summed and entries sorted: by column for CSC."""
        pattern = self._pattern.transposed if format == "csc" else self._pattern
        merged, places = pattern.merged
        if merged is None:
            return self._like(self._pattern, self._values.clone(), format=format)
        values = scatter(self._values, places, len(merged.rows))
        return self._like(merged.transposed if format == "csc" else merged, values, format=format)

    def _compressed_format(self) -> str:
        return "csc" if self.format == "csc" else "csr"

    def _holding(self, values: np.ndarray) -> Any:
        """SciPy's matrix of this kind and pattern."""
        kind = "matrix" if self._is_matrix else "array"
        entries = self._pattern.filled(values)
        entries = entries.reshape(self.shape) if self._is_vector else entries
        return original(f"scipy.sparse.{self.format}_{kind}")(entries)

    def _given_to(self, user: str) -> Any:
        return self._holding(plain(self._values, user))

    def _numbered(self, format: str = "csr") -> tuple[Any, Tensor]:
        """SciPy's matrix of the entries' numbers from 1, and the values by number."""
        merged = self._merged(format)
        values = pa.cat([merged._values.new_zeros(1), merged._values])
        return merged._holding(np.arange(1.0, len(values))), values

    def _from_numbers(self, numbers: Any, values: Tensor, *others: Any) -> Any:
        if not is_sparse(numbers):
            picked = gather(values, np.ravel(numbers).astype(np.int64))
            picked = picked.reshape(np.shape(numbers))
            return self._dense(picked) if picked.ndim else dense_result(picked, self)
        picked = gather(values, numbers.data.astype(np.int64))
        matrix = self._like(pattern_of(numbers), picked, *others, format=numbers.format)
        matrix._is_vector = len(numbers.shape) == 1
        return matrix

    def _rearranged(self, move: Callable[[Any], Any]) -> Any:
        """The result of one of SciPy's routines that only picks and moves entries."""
        numbers, values = self._numbered(self._compressed_format())
        return self._from_numbers(move(numbers), values)

    def _write(self, write: Callable[[Any, Any], None], value: Any) -> None:
        """Run one of SciPy's assignments on numbers. A plain zero adds no entry."""
        numbers, values = self._numbered("csr")
        new, offset = (lift(value)._merged() if issparse(value) else None), float(len(values))
        if new is not None:
            given, labels = new._values, new._holding(offset + np.arange(new.nnz))
        else:
            given = as_tensor(value)
            labels = offset + np.arange(given.numel()).reshape(given.shape)
            labels = labels if is_traced(value) else labels * (plain(value, "scipy.sparse") != 0)
        numbers = numbers.tolil()
        write(numbers, labels)
        values = pa.cat([values, given.flatten().to(values.dtype)])
        self._become(self._from_numbers(numbers.tocsr(), values, value)._merged(self.format))

    def _become(self, other: Sparse) -> None:
        self.__dict__ = dict(vars(other))

    # What it is

    @property
    def shape(self) -> tuple[int, ...]:
        return self._pattern.shape[self._is_vector :]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> np.dtype:
        return self._values.dtype.numpy

    @property
    def nnz(self) -> int:
        return len(self._pattern.rows)

    size = nnz

    def _require_format(self, name: str, formats: tuple[str, ...]) -> None:
        if self.format not in formats:
            raise AttributeError(name)

    @property
    def data(self) -> Any:
        self._require_format("data", _HAVE_DATA)
        return dense_result(self._values, self)

    @data.setter
    def data(self, value: Any) -> None:
        self._require_format("data", _HAVE_DATA)
        values = as_tensor(value)
        if values.shape != (self.nnz,):
            raise ValueError(f"data must have shape ({self.nnz},), not {tuple(values.shape)}.")
        self._values = values

    def _structure(self, name: str) -> Any:
        by_line = self._pattern.transposed if self.format == "csc" else self._pattern
        if name == "coords":
            return (self.row, self.col)[self._is_vector :]
        lines = by_line.rows if name == "row" else by_line.columns
        found = by_line.row_starts() if name == "indptr" else lines.view()
        found.flags.writeable = False
        return found

    def __getattr__(self, name: str) -> Any:
        layout = ("row", "col", "coords") if self.format == "coo" else ("indices", "indptr")
        if name in layout and self.format in _HAVE_DATA:
            return self._structure(name)
        raise AttributeError(
            f"A {type(self).__name__} that is being differentiated or compiled has no {name!r}. "
            "Convert it with tocsr() or tocoo(), and work on its data and indices."
        )

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        raise TypeError(
            "NumPy or SciPy was given a sparse matrix that is being differentiated or compiled. "
            "Use the functions of pyautograd.scipy.sparse, or toarray() for a dense array."
        )

    def _compare(self, other: Any = None) -> Any:
        raise TypeError("The pattern of a sparse result cannot depend on values: compare its data.")

    __eq__ = __ne__ = __bool__ = _compare

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.dtype}, shape {self.shape}, {self.nnz} entries>"

    # Conversions

    def asformat(self, format: str | None, copy: bool = False) -> Sparse:
        if format in (None, self.format):
            return self.copy() if copy else self
        if format == "coo":
            return self._like(self._pattern, self._values.clone(), format="coo")
        return self._merged(str(format))

    tocsr, tocsc, tocoo, tolil, todok, todia = map(_converter, "csr csc coo lil dok dia".split())

    def copy(self) -> Sparse:
        return self._with(self._values.clone())

    def astype(self, dtype: Any, casting: Any = "unsafe", copy: bool = True) -> Sparse:
        return self._with(tensor_of(array_of(self._values).astype(dtype, casting=casting)))

    def toarray(self) -> Any:
        flat = scatter(self._values, self._pattern.keys(), int(np.prod(self.shape)))
        return dense_result(flat.reshape(self.shape), self)

    def _dense(self, values: Tensor, *others: Any) -> Any:
        """A result that is an `np.matrix` for the `_matrix` classes."""
        result = dense_result(values, self, *others)
        return Matrix(result) if self._is_matrix and type(result) is ndarray else result

    def todense(self) -> Any:
        return self._dense(as_tensor(self.toarray()))

    def transpose(self, axes: Any = None, copy: bool = False) -> Sparse:
        if axes is not None and tuple(axes) != (1, 0):
            raise ValueError("Sparse arrays take no axes, other than to swap their two dimensions.")
        values = self._values.clone() if copy else self._values
        if self._is_vector:
            return self._with(values)
        format = {"csr": "csc", "csc": "csr"}.get(self.format, self.format)
        return self._like(self._pattern.transposed, values, format=format)

    T = property(transpose)

    def reshape(self, *shape: Any, order: str = "C") -> Sparse:
        return self._rearranged(lambda numbers: numbers.reshape(*shape, order=order))

    def sum_duplicates(self) -> None:
        self._become(self._merged(self.format))

    def eliminate_zeros(self) -> None:
        """Keep every entry, since one that happens to be zero still has a derivative."""

    sort_indices = sum_duplicates

    # Entries

    def __getitem__(self, key: Any) -> Any:
        return self._rearranged(lambda numbers: numbers[indices_in(key)])

    def __setitem__(self, key: Any, value: Any) -> None:
        key = indices_in(key)
        self._write(lambda numbers, labels: numbers.__setitem__(key, labels), value)

    def setdiag(self, values: Any, k: int = 0) -> None:
        self._write(lambda numbers, labels: numbers.setdiag(labels, k), values)

    def nonzero(self) -> tuple[np.ndarray, ...]:
        coo = self.tocoo()
        kept = indices_in(coo._values != 0)
        return tuple(each[kept] for each in coo.coords)

    def diagonal(self, k: int = 0) -> Any:
        pattern = lift(self)._pattern
        on = np.flatnonzero(pattern.columns - pattern.rows == k)
        size = max(0, min(pattern.shape[0] + min(k, 0), pattern.shape[1] - max(k, 0)))
        found = scatter(gather(self._values, on), pattern.rows[on] + min(k, 0), size)
        return dense_result(found, self)

    def trace(self, offset: int = 0) -> Any:
        return self.diagonal(offset).sum()

    def sum(self, axis: int | None = None, dtype: Any = None, out: Any = None) -> Any:
        if out is not None:
            raise TypeError("A sparse sum or mean has no derivative with out. Use its result.")
        if dtype is not None:
            return self.astype(dtype).sum(axis)
        if axis is not None and axis not in range(-self.ndim, self.ndim):
            raise ValueError("axis out of range")
        if axis is None or self._is_vector:
            return dense_result(self._values.sum(), self)
        pattern = self._pattern if axis % 2 else self._pattern.transposed
        total = scatter(self._values, pattern.rows, pattern.shape[0])
        return self._dense(total.unsqueeze(axis) if self._is_matrix else total)

    def mean(self, axis: int | None = None, dtype: Any = None, out: Any = None) -> Any:
        total = self.sum(axis, dtype, out)
        return total / int(np.prod(self.shape) if axis is None else self.shape[axis])

    # Arithmetic

    def __neg__(self) -> Sparse:
        return self._with(-self._values)

    def conjugate(self, copy: bool = True) -> Sparse:
        return self._with(self._values.conj().clone())

    conj = conjugate
    real = property(lambda self: self._with(self._values.real.clone()))
    imag = property(lambda self: self._with((-1j * self._values).real.to(self._values.real.dtype)))

    def _mapped(self, function: Callable[[Tensor], Tensor]) -> Sparse:
        merged = self._merged(self.format)
        return merged._with(function(merged._values))

    def __abs__(self) -> Sparse:
        return self._mapped(pa.abs)

    def sqrt(self) -> Sparse:
        return self._mapped(pa.sqrt)

    def power(self, n: Any) -> Sparse:
        if np.ndim(n) or n == 0:
            raise NotImplementedError("The power of a sparse array must be a nonzero scalar.")
        return self._mapped(lambda values: pa.pow(*promoted(values, n)))

    def __pow__(self, n: Any) -> Sparse:
        if not self._is_matrix:
            return self.power(n)
        if self.shape[0] != self.shape[1] or n != int(n) or n < 0:
            raise ValueError("A matrix power takes a square matrix and a whole exponent from 0.")
        result = lift(original("scipy.sparse.identity")(self.shape[0], self.dtype, "csr"))
        for _ in range(int(n)):
            result = self @ result
        return result

    def __add__(self, other: Any) -> Any:
        if not issparse(other):
            dense = as_tensor(other)
            if dense.ndim:
                total = pa.add(*promoted(self.toarray(), dense.expand(self.shape)))
                return self._dense(total, other)
            if is_traced(other) or other != 0:
                raise NotImplementedError("adding a nonzero scalar to a sparse array")
            return self.copy()
        if other.shape != self.shape:
            raise ValueError(f"inconsistent shapes {self.shape} and {other.shape}")
        other = lift(other, vector=True)
        a, b, values = self._pattern, other._pattern, promoted(self._values, other._values)
        if a == b:
            both = self._with(values[0] + values[1], other)
        else:
            rows, columns = np.hstack([a.rows, b.rows]), np.hstack([a.columns, b.columns])
            both = self._like(Pattern(a.shape, rows, columns), pa.cat(values), other)
        return both._merged(self._compressed_format())

    __radd__ = __add__

    def __sub__(self, other: Any) -> Any:
        return -(-self + other)

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def _sampled(self, other: Any) -> Any:
        """A dense operand's elements at the entries. It is not expanded, nor is its gradient."""
        dense = as_tensor(other)
        if dense.ndim == 0:
            return other
        if np.broadcast_shapes(dense.shape, self.shape) != self.shape:
            raise ValueError(f"inconsistent shapes {self.shape} and {tuple(dense.shape)}")
        height, width = (1, *dense.shape)[-2:]
        pattern = self._pattern
        return gather(dense.flatten(), pattern.rows % height * width + pattern.columns % width)

    def multiply(self, other: Any) -> Sparse:
        if not issparse(other):
            return self._with(pa.mul(*promoted(self._values, self._sampled(other))), other)
        if other.shape != self.shape:
            raise ValueError(f"inconsistent shapes {self.shape} and {other.shape}")
        a, b = self._merged(), lift(other, vector=True)._merged()
        _, i, j = np.intersect1d(a._pattern.keys(), b._pattern.keys(), True, return_indices=True)
        pattern = Pattern(a._pattern.shape, a._pattern.rows[i], a._pattern.columns[i])
        return a._like(pattern, pa.mul(*promoted(gather(a._values, i), gather(b._values, j))), b)

    def __truediv__(self, other: Any) -> Sparse:
        if issparse(other):
            raise TypeError("A quotient of sparse matrices is dense. Divide their data instead.")
        values, divisor, _ = promoted(self._values, self._sampled(other), 1.0)
        return self._with(values / divisor, other)

    def __mul__(self, other: Any) -> Any:
        return self @ other if self._is_matrix and _rank(other) else self.multiply(other)

    def __rmul__(self, other: Any) -> Any:
        return self.__rmatmul__(other) if self._is_matrix and _rank(other) else self.multiply(other)

    def __imul__(self, other: Any) -> Any:
        if _rank(other):
            return NotImplemented
        self._become(self * other)
        return self

    def __itruediv__(self, other: Any) -> Any:
        return NotImplemented if _rank(other) else self.__imul__(1 / other)

    def dot(self, other: Any) -> Any:
        return self @ other if _rank(other) else self * other

    def _check_product(self, shape: tuple[int, ...]) -> None:
        if len(shape) not in (1, 2) or shape[0] != self.shape[-1]:
            raise ValueError(f"matmul: dimension mismatch between {self.shape} and {shape}")

    def __matmul__(self, other: Any) -> Any:
        if issparse(other):
            return self._times_sparse(lift(other))
        values, dense = promoted(self._values, as_tensor(other))
        self._check_product(tuple(dense.shape))
        if dense.ndim == 1:
            result = product(self._pattern, values, dense)
        else:
            result = product(self._pattern, values, dense.T).T.contiguous()
        return _like_operand(
            dense_result(result[0] if self._is_vector else result, self, other), other
        )

    def __rmatmul__(self, other: Any) -> Any:
        if issparse(other):
            return lift(other, vector=True) @ self
        dense = as_tensor(other)
        result = as_tensor(self.T @ (dense.T if dense.ndim == 2 else dense))
        return _like_operand(
            dense_result(result.T if result.ndim == 2 else result, self, other), other
        )

    def _times_sparse(self, other: Sparse) -> Sparse:
        """Each entry (i, k) meets the entries of the other's row k."""
        self._check_product(other.shape)
        a, b = self._merged(), other._merged()
        starts, inner = b._pattern.row_starts(), a._pattern.columns
        counts = np.diff(starts)[inner]
        i = np.repeat(np.arange(a.nnz), counts)
        j = np.arange(len(i)) + (starts[inner] - np.cumsum(counts) + counts)[i]
        shape = a._pattern.shape[0], b.shape[1]
        terms = pa.mul(*promoted(gather(a._values, i), gather(b._values, j)))
        result = a._like(Pattern(shape, a._pattern.rows[i], b._pattern.columns[j]), terms, b)
        return result._merged(self._compressed_format())


def _like_operand(product: Any, operand: Any) -> Any:
    is_matrix = isinstance(operand, (Matrix, np.matrix)) and type(product) is ndarray
    return Matrix(product) if is_matrix else product


def _rank(value: Any) -> int:
    return value.ndim if hasattr(value, "ndim") else as_tensor(value).ndim
