"""The shapes and dtypes of the results of the core's operators, for the meta device.

A rule takes the params and the operands, of which it may read only the shapes and dtypes. It gives
a `(shape, dtype)` pair, or an operand that has both, or a list with one of those for each result.
It refuses the shapes and dtypes that the kernel would. Views need no rule, and a `Pointwise` or a
`Primitive` has its own as the method `shape_rule`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from pyautograd._C.dispatch.op import OperatorTable
from pyautograd._C.dispatch.operands import result_type
from pyautograd._C.dispatch.view_map import describe_map
from pyautograd._C.graph.tensor import Tensor
from pyautograd._C.kernels.indexing import BadIndexError
from pyautograd._C.memory.dtypes import BY_NAME, dtype
from pyautograd._C.ops.linalg import check_square, check_system

Shape = tuple[int, ...]
Result = tuple[Sequence[int], dtype]
Rule = Callable[..., Any]

BOOL, INT64, FLOAT64 = BY_NAME["bool"], BY_NAME["int64"], BY_NAME["float64"]
_BY_CODE = list(BY_NAME.values())
_ROWS: dict[str, Rule] = {}


def _rule(names: str, indices: Sequence[int] = ()) -> Callable[[Rule], Rule]:
    """The rule of these operators. Their operands at `indices` may be on the CPU."""

    def register(rule: Rule) -> Rule:
        vars(rule)["indices"] = indices
        _ROWS[names] = rule
        return rule

    return register


def broadcast(*shapes: Sequence[int]) -> Shape:
    """The shape to which all broadcast."""
    found: list[int] = [1] * max(map(len, shapes))
    for shape in shapes:
        for dim, size in enumerate(shape, len(found) - len(shape)):
            if size != 1 and found[dim] not in (1, size):
                listed = " and ".join(str(list(each)) for each in shapes)
                raise RuntimeError(f"shapes {listed} do not broadcast: sizes must match, or be 1")
            found[dim] = found[dim] if size == 1 else size
    return tuple(found)


def resized(shape: Sequence[int], dim: int, *sizes: int) -> Shape:
    """`shape`, with `sizes` in place of the size of `dim`, which is negative."""
    if not -len(shape) <= dim < 0:
        raise IndexError(f"dimension {dim} is out of range for shape {list(shape)}")
    return (*shape[:dim], *sizes, *shape[len(shape) + dim + 1 :])


def _leading(x: Tensor, count: int) -> Shape:
    """The dimensions in front of the last `count`, such as those of a batch."""
    return tuple(x.shape[: max(x.ndim - count, 0)])


@_rule("clone conj nan_to_num flip roll tril triu softmax log_softmax standardise window_write")
@_rule("cumsum cumprod delay recurrence product_before linalg.inv linalg.cholesky")
@_rule("guard witness_guard clear_window to_meta sample_slope binary_cross_entropy")
@_rule("layer_norm frac clamp make_finite")
def _like_first(params: Any, first: Tensor, *others: Tensor) -> Tensor:
    """The rule of an operator that keeps the shape and dtype of its first operand."""
    return first


# Making tensors


@_rule("to")
def _cast(code: int, x: Tensor) -> Result:
    return x.shape, _BY_CODE[code]


@_rule("full_like")
def _full_like(params: Any, model: Tensor) -> Result:
    ndim, layout, _ = params
    return (*_leading(model, ndim), *layout.shape), layout.dtype


@_rule("rand randn randint randperm")
def _draw(params: Any) -> Result:
    return params[0], params[1]


@_rule("normal")
def _normal(params: None, mean: Tensor, std: Tensor, noise: Tensor) -> Result:
    return broadcast(mean.shape, std.shape, noise.shape), noise.dtype


@_rule("bernoulli")
def _bernoulli(params: None, chance: Tensor, noise: Tensor) -> Result:
    return broadcast(chance.shape, noise.shape), chance.dtype


@_rule("nll_loss", indices=[1])
def _loss(params: Any, scores: Tensor, labels: Tensor) -> Result:
    return (), scores.dtype


@_rule("multinomial_shares")
def _shares(params: None, weights: Tensor) -> Result:
    return weights.shape, FLOAT64


# Elementwise


@_rule("where")
def _where(params: None, condition: Tensor, chosen: Tensor, otherwise: Tensor) -> Result:
    return broadcast(condition.shape, chosen.shape, otherwise.shape), result_type(chosen, otherwise)


@_rule("add_scaled step_toward addcmul addcdiv")
def _one_pass(params: Any, *operands: Tensor) -> Result:
    return broadcast(*[each.shape for each in operands]), operands[0].dtype


@_rule("complex")
def _complex(params: None, real: Tensor, imag: Tensor) -> Result:
    return broadcast(real.shape, imag.shape), real.dtype.to_complex()


# The transposes of views


@_rule("unstride")
def _unstride(packed: bytes, part: Tensor) -> Result:
    whole, _, axes = describe_map(packed)
    return (*_leading(part, len(axes)), *whole), part.dtype


@_rule("unwindow")
def _unwindow(params: Any, part: Tensor) -> Result:
    frame, view = params[:2]
    return (*_leading(part, len(view.shape)), *frame.shape), frame.dtype


@_rule("isolated_window")
def _isolated_window(params: Any, whole: Tensor) -> Result:
    frame, view = params[:2]
    return (*_leading(whole, len(frame.shape)), *view.shape), view.dtype


# Indexing

_ALL_LATER = range(1, 64)


@_rule("index", indices=_ALL_LATER)
def _take(params: tuple[int, int], source: Tensor, *indices: Tensor) -> Result:
    before, after = params
    kept = source.ndim - len(indices) - after
    positions = broadcast(*[index.shape for index in indices])[kept - before :]
    return (*source.shape[:kept], *positions, *source.shape[source.ndim - after :]), source.dtype


@_rule("index_put add_part", indices=_ALL_LATER[1:])
def _put(params: Any, target: Tensor, *others: Tensor) -> Tensor:
    return target


def _check_reach(dim: int, source: Tensor, index: Tensor) -> None:
    others = index.shape if index.ndim < source.ndim else resized(index.shape, dim)
    sizes = zip(others, resized(source.shape, dim), strict=True)
    if index.numel() and any(wanted > size for wanted, size in sizes):
        raise BadIndexError(
            f"an index of shape {list(index.shape)} must be no larger than the tensor, "
            f"{list(source.shape)}, apart from dimension {source.ndim + dim}"
        )


@_rule("gather", indices=[1])
def _gather(dim: int, source: Tensor, index: Tensor) -> Result:
    _check_reach(dim, source, index)
    return index.shape, source.dtype


@_rule("scatter scatter_add", indices=[1])
def _scatter(dim: int, target: Tensor, index: Tensor, values: Tensor) -> Tensor:
    _check_reach(dim, target, index)
    return target


@_rule("check_index")
def _check_index(params: Any, index: Tensor) -> Result:
    return index.shape, INT64


# Joining


def _check_joinable(shapes: list[Shape], parts: Sequence[Tensor]) -> None:
    for number, shape in enumerate(shapes):
        if shape != shapes[0]:
            raise RuntimeError(
                f"Sizes of tensors must match to be joined: got {list(parts[0].shape)}, and "
                f"{list(parts[number].shape)} for tensor number {number} in the list"
            )


@_rule("cat")
def _cat(dim: int, *parts: Tensor) -> Result:
    ndim = parts[0].ndim
    _check_joinable([resized(x.shape, dim) if x.ndim == ndim else (-1,) for x in parts], parts)
    return resized(parts[0].shape, dim, sum(x.shape[dim] for x in parts)), parts[0].dtype


@_rule("stack")
def _stack(dim: int, *parts: Tensor) -> Result:
    _check_joinable([x.shape for x in parts], parts)
    shape = list(parts[0].shape)
    shape.insert(len(shape) + 1 + dim, len(parts))
    return shape, parts[0].dtype


@_rule("diag_embed")
def _diag_embed(offset: int, x: Tensor) -> Result:
    size = x.shape[-1] + abs(offset)
    return resized(x.shape, -1, size, size), x.dtype


# Reductions and sorting


def _reduced(params: Any, x: Tensor) -> Shape:
    """The params start with the mask of reduced dimensions, and that of dropped ones above it."""
    masks = params[0] if isinstance(params, tuple) else params
    bits = zip(reversed(range(x.ndim)), x.shape, strict=True)
    return tuple(1 if masks >> bit & 1 else n for bit, n in bits if not masks >> 32 + bit & 1)


@_rule("sum mean prod")
def _total(params: Any, x: Tensor) -> Result:
    return _reduced(params, x), x.dtype if x.is_floating_point() or x.is_complex() else INT64


@_rule("var std norm vector_norm logsumexp")
def _reduction(params: Any, x: Tensor) -> Result:
    return _reduced(params, x), x.dtype


@_rule("all any")
def _logical(params: Any, x: Tensor) -> Result:
    return _reduced(params, x), BOOL


def _check_ordered(x: Tensor, dims: Sequence[int]) -> None:
    if x.is_complex():
        raise NotImplementedError(f"{x.dtype} values have no order")
    if not all(x.shape[dim] for dim in dims):
        raise IndexError(
            "a reduction with no identity needs its dimensions to have non-zero size, but got "
            f"shape {list(x.shape)}"
        )


@_rule("amax amin median nanmedian")
def _extreme(masks: int, x: Tensor) -> Result:
    _check_ordered(x, [-1 - bit for bit in range(x.ndim) if masks >> bit & 1])
    return _reduced(masks, x), x.dtype


@_rule("argmax argmin argmedian argnanmedian")
def _position(params: tuple[int, bool], x: Tensor) -> Result:
    dim, keepdim = params
    _check_ordered(x, [dim])
    return resized(x.shape, dim, 1) if keepdim else resized(x.shape, dim), INT64


@_rule("argsort")
def _argsort(params: tuple[int, bool, int], x: Tensor) -> Result:
    dim, _, count = params
    if not 0 <= count <= x.shape[dim]:
        raise RuntimeError(f"k is out of range: cannot take {count} of {x.shape[dim]}")
    return resized(x.shape, dim, count), INT64


@_rule("running_extreme")
def _running_extreme(params: Any, x: Tensor) -> Result:
    return x.shape, INT64


@_rule("convolution")
def _convolution(params: Any, first: Tensor, second: Tensor) -> Result:
    wanted, shapes, _ = params
    return (*_leading(first, 4), *shapes[wanted]), first.dtype


@_rule("searchsorted")
def _search(params: bool, rows: Tensor, values: Tensor) -> Result:
    if rows.ndim != values.ndim or rows.shape[:-1] != values.shape[:-1]:
        raise RuntimeError(
            "searchsorted needs one sequence, or one for each row of values, but got shapes "
            f"{list(rows.shape)} and {list(values.shape)}"
        )
    return values.shape, INT64


@_rule("max_pool2d_indices")
def _window_argmax(params: Any, images: Tensor) -> Result:
    rows, columns = params
    return (*_leading(images, 2), rows[2], columns[2]), INT64


# Linear algebra


def _check_factors(left: Tensor, right: Tensor) -> None:
    if left.dtype != right.dtype:
        raise RuntimeError(
            f"a matrix product needs operands of the same dtype, but got {left.dtype} and "
            f"{right.dtype}; convert one with .to()"
        )
    if left.dtype is BOOL:
        raise NotImplementedError("a matrix product is not defined for bool tensors")
    if not (left.ndim and right.ndim):
        raise RuntimeError("both arguments of a matrix product need to be at least 1D")


def _product(left_dims: int, right_dims: int) -> Rule:
    def rule(params: None, left: Tensor, right: Tensor) -> Result:
        _check_factors(left, right)
        if left.shape[-1] != right.shape[-right_dims]:
            raise RuntimeError(
                f"shapes {list(left.shape)} and {list(right.shape)} cannot be multiplied: their "
                f"inner sizes are {left.shape[-1]} and {right.shape[-right_dims]}"
            )
        batch = broadcast(_leading(left, left_dims), _leading(right, right_dims))
        columns = right.shape[-1:] if right_dims == 2 else ()
        return (*batch, *left.shape[-left_dims:-1], *columns), left.dtype

    return rule


_ROWS |= {"dot": _product(1, 1), "vm": _product(1, 2), "mv": _product(2, 1)}
_ROWS["mm bmm"] = _product(2, 2)


@_rule("outer")
def _outer(params: None, left: Tensor, right: Tensor) -> Result:
    _check_factors(left, right)
    batch = broadcast(_leading(left, 1), _leading(right, 1))
    return (*batch, left.shape[-1], right.shape[-1]), left.dtype


@_rule("linalg.solve linalg.solve_factored linalg.solve_triangular")
def _solve(params: Any, A: Tensor, B: Tensor, *factors: Tensor) -> Result:
    check_system("linalg.solve", A, B)
    return (*broadcast(_leading(A, 2), _leading(B, 2)), *B.shape[-2:]), A.dtype


@_rule("linalg.solve_vector linalg.solve_factored_vector")
def _solve_vector(params: Any, A: Tensor, B: Tensor, *factors: Tensor) -> Result:
    check_square("linalg.solve", A)
    if A.dtype != B.dtype or A.shape[-1:] != B.shape[-1:]:
        raise RuntimeError(
            f"linalg.solve: a {A.dtype} matrix of shape {list(A.shape)} is incompatible with "
            f"{B.dtype} vectors of shape {list(B.shape)}"
        )
    return (*broadcast(_leading(A, 2), _leading(B, 1)), B.shape[-1]), A.dtype


@_rule("linalg.slogdet linalg.complex_slogdet")
def _slogdet(params: None, A: Tensor) -> list[Result]:
    return [(_leading(A, 2), A.dtype), (_leading(A, 2), A.dtype.to_real())]


@_rule("fft.fft fft.ifft")
def _fft(params: tuple[int, int, str], x: Tensor) -> Result:
    return resized(x.shape, params[1], params[0]), x.dtype


@_rule("fft.rfft")
def _rfft(params: tuple[int, int, str], x: Tensor) -> Result:
    return resized(x.shape, params[1], params[0] // 2 + 1), x.dtype.to_complex()


@_rule("fft.irfft")
def _irfft(params: tuple[int, int, str], x: Tensor) -> Result:
    return resized(x.shape, params[1], params[0]), x.dtype.to_real()


RULES = OperatorTable(_ROWS)
