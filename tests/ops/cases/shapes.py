"""Views, casts, and copies in another arrangement."""

import numpy as np
import scipy.linalg

from tests.ops.rows import Attr, Case, Const, Error, T

REAL = ("float64",)


def moved(name, *args, reference=None, **kwargs):
    """A further row of an operator that only moves elements, for which one dtype is enough."""
    return Case(name, *args, **kwargs).but(reference=reference, dtypes=REAL)


def variadic(function):
    return lambda x, *sizes: function(x, sizes)


def cast(name, *args, **kwargs):
    """Rounding defeats finite differences, and a negative value has no unsigned counterpart."""
    return Case(name, T(3, low=0.1), *args, **kwargs).but(
        smooth=False, dtypes=("float64", "float32", "int64", "bool")
    )


CASES = [
    Case("combinations", T(4), 3).but(out=False),
    Case("combinations", T(3), with_replacement=True).but(out=False),
    Case("combinations", T(1)).but(out=False),
    Case("view", T(2, 3), 3, -1).but(reference=variadic(np.reshape), any_layout=False),
    moved("view", T(), (1, 1)),
    *(
        moved("view", T(2, 4, grad=False), Attr(name)).but(any_layout=False, batches=None)
        for name in ("int64", "uint8", "complex128")
    ),
    moved("view", T(0, 2), 2, 0),
    moved("view_as", T(2, 3), T(6, grad=False)).but(any_layout=False, batches=None),
    Case("reshape", T(2, 3), (3, 2)).but(reference=np.reshape),
    moved("reshape", T(1), ()),
    moved("reshape_as", T(2, 3), T(6, grad=False)),
    Case("flatten", T(2, 3)).but(reference=np.ravel),
    moved("flatten", T(2, 3, 2), 1),
    moved("flatten", T(2, 3, 2), start_dim=0, end_dim=-2),
    moved("flatten", T()),
    Case("ravel", T(2, 3)).but(reference=np.ravel),
    Case("unflatten", T(2, 6), -1, (2, -1)).but(reference=lambda x, d, s: x.reshape(2, 2, 3)),
    moved("unflatten", T(0, 4), 1, (-1, 2)),
    Case("squeeze", T(1, 3, 1)).but(reference=np.squeeze),
    *(moved("squeeze", T(1, 3, 1), dim) for dim in (0, 1, (0, -1))),
    moved("squeeze", T(), 0),
    Case("unsqueeze", T(2, 3), 1).but(reference=np.expand_dims),
    moved("unsqueeze", T(), -1, reference=np.expand_dims),
    *(
        Case(name, T(2, 3, 2), 0, -2).but(reference=np.swapaxes)
        for name in ("transpose", "swapaxes", "swapdims")
    ),
    moved("transpose", T(), 0, -1),
    *(Case(name, T(2, 3)).but(reference=np.transpose) for name in ("t", "T")),
    moved("t", T(3)),
    Case("mT", T(2, 2, 3)).but(reference=lambda x: x.swapaxes(1, 2)),
    *(
        Case(name, T(2, 2, 3)).but(reference=lambda x: x.swapaxes(1, 2).conj())
        for name in ("mH", "adjoint")
    ),
    Case("permute", T(2, 3, 2), (2, 0, -2)).but(reference=np.transpose),
    *(Case(name, T(2, 3, 1), 0, -1).but(reference=np.moveaxis) for name in ("movedim", "moveaxis")),
    moved("movedim", T(2, 3, 1, 2), (0, -1), (2, 0), reference=np.moveaxis),
    moved("movedim", T(), 0, 0),
    Case("expand", T(3, 1), 2, -1, 2).but(reference=lambda x, *_: np.broadcast_to(x, (2, 3, 2))),
    moved("expand", T(), (2, 0)),
    moved("expand_as", T(3), T(2, 3, grad=False)),
    Case("broadcast_to", T(3), (2, 3)).but(reference=np.broadcast_to),
    Case("broadcast_tensors", T(2, 1), T(3), T()).but(reference=np.broadcast_arrays),
    Case("broadcast_shapes", (2, 1), 3, ()).but(reference=np.broadcast_shapes),
    Case("broadcast_shapes", (0, 1), (1, 3)).but(reference=np.broadcast_shapes),
    Case("narrow", T(2, 4), 1, 1, 2).but(reference=lambda x, *_: x[:, 1:3]),
    moved("narrow", T(4), 0, -2, 2),
    moved("narrow", T(4), 0, 4, 0),
    Case("select", T(2, 3), 1, -1).but(reference=lambda x, *_: x[:, -1]),
    Case("diagonal", T(3, 3)).but(reference=np.diagonal),
    moved("diagonal", T(2, 2, 3), 1, 0, -1, reference=np.diagonal),
    moved("diagonal", T(2, 3), offset=-4),
    Case("unbind", T(2, 3)).but(reference=tuple),
    moved("unbind", T(2, 3), dim=-1),
    Case("split", T(5), 2).but(reference=lambda x, n: np.split(x, [2, 4])),
    moved("split", T(2, 3), [1, 0, 2], 1),
    moved("split_with_sizes", T(2, 3), (1, 2), dim=1),
    Case("chunk", T(5), 3).but(reference=np.array_split),
    moved("chunk", T(2, 4), 3, -1),
    *(moved("tensor_split", T(5), n, reference=np.array_split) for n in (3, 7, [1, 3], (-2, 9))),
    moved("tensor_split", T(2, 3), 2, dim=1),
    moved("hsplit", T(2, 4), 2, reference=np.hsplit),
    moved("hsplit", T(4), [1], reference=np.hsplit),
    moved("vsplit", T(2, 3), 2, reference=np.vsplit),
    moved("dsplit", T(1, 2, 3), [1], reference=np.dsplit),
    Case("unfold", T(5), 0, 3, 1).but(
        reference=lambda x, *_: np.lib.stride_tricks.sliding_window_view(x, 3)
    ),
    moved("unfold", T(5, 2), -2, 2, 3),
    Case("as_strided", T(6), (2, 2), (1, 2), 1).but(any_layout=False, batches=None),
    moved("as_strided", T(2, 3), (3, 3), (1, 1)).but(any_layout=False, batches=None),
    Case("detach", T(3)).but(reference=np.array, smooth=False, methods=False),
    Case("contiguous", T(2, 3)).but(reference=np.array),
    *(
        moved(name, *operands, reference=getattr(np, name))
        for name in ("atleast_1d", "atleast_2d", "atleast_3d")
        for operands in ([T()], [T(2), T(2, 3), T(1, 2, 1)])
    ),
    moved("atleast_2d", [T(2)]),
    Case("clone", T(2, 3)).but(reference=np.array),
    *(cast(name) for name in ("half", "float", "double", "int", "long", "bool")),
    cast("to", Attr("float32")),
    cast("to", "cpu", Attr("complex128")),
    cast("to", dtype=Attr("uint8"), copy=True),
    cast("to", Const([1.0])),
    cast("type_as", Const([1.0], "float32")),
    *(
        Case(name, [T(2, 1), T(2, 3)], -1).but(reference=np.concatenate)
        for name in ("cat", "concat", "concatenate")
    ),
    Case("cat", (T(2), Const([1, 2]), T(0))),
    moved("cat", [T(0), T(2, 3)], dim=1),
    Case("stack", [T(2, 3), T(2, 3)], 1).but(reference=np.stack),
    moved("stack", (T(), T(), T()), dim=-1),
    *(
        moved(name, parts, reference=getattr(np, name))
        for name in ("hstack", "vstack", "dstack", "column_stack")
        for parts in ([T(), T()], [T(2), T(2)], (T(2, 2), T(2, 2)))
    ),
    moved("row_stack", [T(2), T(2, 2)], reference=np.vstack),
    moved("cartesian_prod", T(2), T(3)),
    moved("cartesian_prod", T(2)),
    Case("block_diag", T(2, 1), T(2), T()).but(reference=scipy.linalg.block_diag),
    Case("repeat", T(2, 3), 2, 1, 2).but(reference=variadic(np.tile)),
    *(moved("repeat", T(2), counts, reference=np.tile) for counts in [(1,), (0,), (2, 0)]),
    moved("repeat", T(), repeats=(2,)),
    Case("tile", T(2, 3), (2,)).but(reference=np.tile),
    moved("tile", T(2), dims=(2, 2)),
    Case("repeat_interleave", T(2, 3), 2).but(reference=np.repeat),
    moved("repeat_interleave", T(2, 3), 1, 0, reference=np.repeat),
    moved("repeat_interleave", T(), 2),
    moved("repeat_interleave", T(2, 3), Const([2, 0, 1]), 1, reference=np.repeat).but(
        batches=False
    ),
    moved("repeat_interleave", T(2, 3), Const([2]), dim=0, output_size=4),
    moved("repeat_interleave", Const([2, 0, 1])).but(batches=False, methods=False),
    Case("flip", T(2, 3), (0, -1)).but(reference=np.flip),
    moved("flip", T(2, 3), []),
    *(moved(name, T(2, 3), reference=getattr(np, name)) for name in ("fliplr", "flipud")),
    *(moved("rot90", T(2, 3), turns, reference=np.rot90) for turns in (0, 1, 2, -1)),
    moved("rot90", T(2, 1, 3), 1, (2, 0), reference=np.rot90),
    Case("roll", T(2, 3), 1).but(reference=np.roll),
    moved("roll", T(2, 3), -4, 1, reference=np.roll),
    moved("roll", T(3, 2, 2), 1, 0, reference=np.roll),
    moved("roll", T(2, 3), (1, 2), (0, -1), reference=np.roll),
    moved("roll", T(2, 3), (1, 1), (1, 1), reference=np.roll),
    moved("roll", T(3), shifts=3, dims=0),
    moved("roll", T(0, 2), 1, 0),
    moved("roll", T(), 1),
    *(Case(name, T(3, 3)).but(reference=getattr(np, name)) for name in ("tril", "triu")),
    *(
        moved(name, T(2, 2, 3), diagonal, reference=getattr(np, name))
        for name in ("tril", "triu")
        for diagonal in (1, -1, 7, -7)
    ),
    Case("diag", T(3)).but(reference=np.diag),
    *(moved("diag", operand, -1, reference=np.diag) for operand in (T(2), T(3, 2))),
    Case("diagflat", T(2, 2), 1).but(reference=np.diagflat),
    Case("diag_embed", T(2, 3)).but(reference=lambda x: x[..., None] * np.eye(3)),
    moved("diag_embed", T(2, 2), -1, 2, 0),
    *(
        moved("meshgrid", T(2), T(3), T(), indexing=indexing, reference=np.meshgrid)
        for indexing in ("ij", "xy")
    ),
    moved("meshgrid", [T(2)], indexing="xy"),
    Case("sum_to_size", T(2, 2, 3), 2, 1).but(reference=lambda x, *_: x.sum((0, 2))[:, None]),
    moved("sum_to_size", T(3), ()),
]

ERRORS = [
    Error(RuntimeError, "view", T(2, 3), 4),
    Error(RuntimeError, "view", T(2, 3), -1, -1),
    Error(RuntimeError, "view", T(2, 3)).but(call=lambda lib, x: x.t().view(6)),
    Error(RuntimeError, "view", T(3), Attr("complex128")),
    Error(RuntimeError, "view", T(), Attr("int32")),
    Error(RuntimeError, "reshape", T(0), (0, -1)),
    Error(TypeError, "reshape", T(2), (2.0,)),
    Error(RuntimeError, "flatten", T(2, 3), 1, 0),
    Error(RuntimeError, "unflatten", T(2, 3), 1, (2, 2)),
    Error(RuntimeError, "unflatten", T(2, 1), 1, ()),
    Error(IndexError, "unflatten", T(2, 3), 2, (3,)),
    Error(IndexError, "squeeze", T(2), 1),
    Error(IndexError, "unsqueeze", T(2), 2),
    Error(IndexError, "transpose", T(2, 3), 0, 2),
    Error(RuntimeError, "t", T(2, 2, 2)),
    Error(RuntimeError, "mT", T(2)),
    Error(RuntimeError, "permute", T(2, 3), (0, 0)),
    Error(RuntimeError, "permute", T(2, 3), (0,)),
    Error(RuntimeError, "movedim", T(2, 3), (0, 1), (0,)),
    Error(RuntimeError, "movedim", T(2, 3), (0, 0), (0, 1)),
    Error(IndexError, "movedim", T(2, 3), 2, 0),
    Error(RuntimeError, "expand", T(2), 3),
    Error(RuntimeError, "expand", T(2), -1, 2),
    Error(RuntimeError, "broadcast_tensors", T(2), T(3)),
    Error(RuntimeError, "broadcast_shapes", (2,), (3,)),
    Error(RuntimeError, "narrow", T(3), 0, 2, 2),
    Error(IndexError, "select", T(3), 0, 3),
    Error(IndexError, "select", T(), 0, 0),
    Error(RuntimeError, "diagonal", T(2, 2), 0, 1, 1),
    Error(RuntimeError, "split", T(3), [1, 1]),
    Error(RuntimeError, "chunk", T(3), 0),
    Error(RuntimeError, "tensor_split", T(3), 0),
    Error(RuntimeError, "hsplit", T(3), 2),
    Error(RuntimeError, "unfold", T(3), 0, 4, 1),
    Error(RuntimeError, "as_strided", T(3), (4,), (1,)),
    Error(ValueError, "cat", []),
    Error(RuntimeError, "cat", [T(2, 2), T(2, 3)]),
    Error(RuntimeError, "cat", [T(), T()]),
    Error(TypeError, "cat", [T(2), 1.0]),
    Error(RuntimeError, "stack", [T(2), T(3)]),
    Error(IndexError, "stack", [T(2)], 2),
    Error(RuntimeError, "hstack", []),
    Error(TypeError, "vstack", T(2)),
    Error(RuntimeError, "repeat", T(2, 3), 2),
    Error(RuntimeError, "repeat", T(2), -1),
    Error(RuntimeError, "repeat_interleave", T(2), -1),
    Error(RuntimeError, "repeat_interleave", T(2), Const([1, -1])),
    Error(RuntimeError, "repeat_interleave", T(2), Const([1, 1, 1])),
    Error(RuntimeError, "repeat_interleave", T(2), Const([1, 2]), output_size=2),
    Error(RuntimeError, "flip", T(2), (0, 0)),
    Error(RuntimeError, "roll", T(2, 3), (1, 1), 0),
    Error(RuntimeError, "roll", T(2, 3), (1, 1)),
    Error(IndexError, "roll", T(2), 1, 1),
    Error(RuntimeError, "tril", T(2)),
    Error(RuntimeError, "diag", T(2, 2, 2)),
    Error(RuntimeError, "diag_embed", T(2), 0, 1, 1),
    Error(RuntimeError, "meshgrid", T(2, 2), indexing="ij"),
    Error(RuntimeError, "meshgrid", T(2), indexing="ji"),
    Error(RuntimeError, "meshgrid", T(2), Const([1]), indexing="ij"),
    Error(RuntimeError, "sum_to_size", T(2, 3), 2),
]
