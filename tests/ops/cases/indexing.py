"""Reading and writing by index, slice and mask."""

import numpy as np

from tests.ops.dtypes import NUMERIC
from tests.ops.dtypes import REAL as ORDERED
from tests.ops.rows import Case, Const, Error, T, Values

REAL = ("float64",)
ALL = slice(None)
MASK = Const([[True, False, True], [False, False, True]])
COLUMNS, REPEATS = Const([[2, 0], [1, 2]]), Const([[2, 2], [0, 1]])
NOTHING = Const(np.zeros(0), "int64")


def has_mask(key):
    parts = key if isinstance(key, tuple) else (key,)
    return any(isinstance(part, Const) and part.values.dtype == bool for part in parts)


def read(operand, key):
    return Case("__getitem__", operand, key).but(
        reference=lambda x, key: x[key], batches=not has_mask(key), dtypes=REAL
    )


def write(operand, key, value):
    def assign(target, key, value):
        target[key] = value
        return target

    return Case("__setitem__", operand, key, value).but(
        call=lambda lib, x, key, value: assign(x.clone(), key, value),
        reference=lambda x, key, value: assign(x.copy(), key, value),
        never_alone=(1, 2, 3),
        batches=None if has_mask(key) else True,
        dtypes=REAL,
    )


def scattered(function):
    def reference(x, dim, index, src):
        result, places = x.copy(), list(np.indices(index.shape))
        values = src[tuple(places)] if np.ndim(src) else src
        places[dim] = index
        function(result, tuple(places), values)
        return result

    return reference


# Each picks from a 2 by 3 by 2 tensor, and no element twice.
KEYS = [
    1,
    (-1, 2, 0),
    (),
    ...,
    None,
    (ALL, slice(1, None)),
    (..., slice(None, None, 2), None, 0),
    slice(5, 9),
    [1, 0],
    Const(1),
    Const([-1]),
    NOTHING,
    (ALL, Const([[2], [0]], "int32")),
    (Const([0, 1]), Const([2, 0])),
    (Const([[0], [1]]), ALL, Const([1, 0])),
    (..., Const([0, 1]), None, Const([1, 0])),
    (slice(1), [2, 0], 1),
    Const([True, False]),
    MASK,
    (ALL, Const([True, False, True]), Const([0, 1])),
    True,
]

CASES = [
    *(read(T(2, 3, 2), key) for key in KEYS),
    read(T(3), Const([2, 2, 0, 2])).but(dtypes=None),
    read(T(2, 3), (Const([0, 0, 1]), Const([1, 1, 1]))),
    read(T(2, 3), (ALL, slice(None, None, -1))).but(differs=("values", "gradients")),
    read(T(), None),
    *(write(T(2, 3, 2), key, T()) for key in KEYS),
    write(T(2, 3), 0, T(3)).but(dtypes=None),
    write(T(2, 3), (ALL, slice(2)), T(1, 2, 1)),
    write(T(2, 3), (ALL, Const([2, 0])), T(2, 2)).but(dtypes=None),
    write(T(2, 3), MASK, T(3)),
    write(T(2, 3), MASK, 1.5),
    # The last write wins, and only it has a gradient. PyTorch gives one to every write.
    write(T(3), Const([1, 1]), T(2)).but(differs=("gradients",)),
    Case("index_put", T(2, 3), (Const([0, 1]), Const([2, 0])), T(2)).but(out=False),
    Case("index_put", T(2, 3), (Const([1, 1]),), T(3), accumulate=True).but(out=False),
    Case("index_put", T(2, 3), (MASK,), T()).but(batches=None, out=False),
    Case("gather", T(2, 3), 1, REPEATS).but(reference=lambda x, d, i: np.take_along_axis(x, i, d)),
    Case("gather", T(2, 3), -2, Const([[1, 0]], "int32")).but(
        reference=lambda x, *_: x[[1, 0], [0, 1]][None]
    ),
    Case("gather", T(2, 2, 2), 1, Const([[[1], [1], [0]]])).but(dtypes=REAL),
    Case("gather", T(), 0, Const(0)).but(dtypes=REAL),
    Case("gather", T(), 0, Const([0, 0])).but(dtypes=REAL),
    Case("gather", T(3), 0, Const(1)).but(dtypes=REAL),
    Case("gather", T(3), 0, NOTHING).but(dtypes=REAL),
    Case("index_select", T(2, 3), 1, Const([2, 2, 0])).but(reference=lambda x, d, i: x.take(i, d)),
    Case("index_select", T(3, 2, 2), 0, Const([2, 0], "int32")).but(
        reference=lambda x, d, i: x.take(i, d)
    ),
    *(Case("index_select", T(3, 2), -2, i).but(dtypes=REAL) for i in (Const(1), NOTHING)),
    Case("index_select", T(), 0, Const([0])).but(dtypes=REAL),
    Case("take", T(2, 3), Const([[5, -1], [0, 2]])).but(reference=np.take),
    Case("take_along_dim", T(2, 3), Const([[2, -3]]), 1).but(reference=np.take_along_axis),
    Case("take_along_dim", T(1, 3), REPEATS, dim=-1).but(dtypes=REAL),
    Case("take_along_dim", T(2, 3), REPEATS).but(dtypes=REAL),
    Case("masked_select", T(2, 3), MASK).but(reference=lambda x, m: x[m], batches=False),
    Case("masked_select", T(3), MASK).but(batches=False, dtypes=REAL),
    Case("masked_select", T(), Const(True)).but(batches=False, dtypes=REAL),
    Case("masked_scatter", T(2, 3), MASK, T(2, 2)),
    Case("scatter", T(2, 3), 1, COLUMNS, T(2, 2)).but(reference=scattered(np.ndarray.__setitem__)),
    Case("scatter", T(2, 3), 1, REPEATS, 1).but(reference=scattered(np.ndarray.__setitem__)),
    Case("scatter", T(2, 3), -1, REPEATS, T(3, 3)).but(
        reference=scattered(np.ndarray.__setitem__), differs=("gradients",)
    ),
    Case("scatter", T(3, 3), 0, COLUMNS, value=2.5).but(dtypes=REAL),
    Case("scatter", T(), 0, Const(0), src=T()).but(dtypes=REAL),
    *(
        Case("scatter", T(2, 3), 1, REPEATS, src, reduce=reduce).but(differs=("gradients",))
        for src in (T(2, 2), 2)
        for reduce in ("add", "multiply")
    ),
    Case("scatter_add", T(2, 3), 1, REPEATS, T(2, 2)).but(reference=scattered(np.add.at)),
    Case("scatter_add", T(3, 3), 0, REPEATS, T(3, 2)).but(
        reference=scattered(np.add.at), differs=("gradients",)
    ),
    Case("scatter_add", T(3), 0, NOTHING, T(0)).but(dtypes=REAL),
    *(
        Case(
            "scatter_reduce",
            T(2, 3),
            1,
            Const([[2, 0, 2, 2], [0, 1, 1, 0]]),
            T(2, 4),
            reduce,
            include_self=own,
        ).but(takes={"mean": NUMERIC, "amax": ORDERED, "amin": ORDERED}.get(reduce))
        for reduce in ("sum", "prod", "mean", "amax", "amin")
        for own in (True, False)
    ),
    Case("scatter_reduce", T(2), 0, Const([0, 0, 1]), Values([0, 0, 0]), "prod").but(dtypes=REAL),
    Case("scatter_reduce", Values([4, 2]), 0, Const([0, 0]), Values([4, 4]), "amax").but(
        smooth=False, takes=ORDERED
    ),
    Case("index_add", T(2, 3), 1, Const([2, 2]), T(2, 2)),
    Case("index_add", T(3, 2), 0, Const([2, 0], "int32"), T(2, 2), alpha=2),
    Case("index_add", T(), 0, Const([0]), T()).but(dtypes=REAL),
    Case("index_copy", T(2, 3), 1, Const([2, 0]), T(2, 2)),
    Case("index_fill", T(2, 3), 1, Const([-1, 0]), 1),
    Case("index_fill", T(3, 2), 0, Const([1, 1]), T()),
    Case("index_fill", T(), 0, Const(0), 1.5).but(dtypes=REAL),
    Case("select_scatter", T(2, 3), T(2), 1, -1),
    Case("slice_scatter", T(2, 4), T(2, 2), 1, 1, step=2),
    Case("diagonal_scatter", T(2, 3), T(2), 1),
]

ERRORS = [
    *(
        Error(IndexError, "__getitem__", T(2, 3), key)
        for key in (2, (0, -4), (0, 0, 0), 0.5, Const([2]), Const([0.0]), Const([True] * 3))
    ),
    Error(IndexError, "__getitem__", T(2, 3), (Const([0, 1]), Const([0, 1, 2]))),
    Error(ValueError, "__getitem__", T(2), slice(None, None, 0)),
    Error(RuntimeError, "__setitem__", T(2, 3), 0, T(2)),
    Error(RuntimeError, "__setitem__", T(2, 3), MASK, T(2)),
    Error(IndexError, "__setitem__", T(3), Const([3]), 1.0),
    *(Error(RuntimeError, "gather", T(2, 3), 1, Const(i)) for i in ([[3]], [[-1]], [0], [[0.0]])),
    Error(RuntimeError, "gather", T(2, 3), 1, Const([[0], [0], [0]])),
    Error(IndexError, "gather", T(2, 3), 2, COLUMNS),
    Error(TypeError, "gather", T(2), 0, [0]),
    Error(IndexError, "index_select", T(3), 0, Const([3])),
    Error(IndexError, "index_select", T(3), 0, Const([-1])),
    Error(RuntimeError, "index_select", T(2, 3), 1, Const([3])),
    Error(IndexError, "index_select", T(3), 0, COLUMNS),
    Error(RuntimeError, "index_select", T(3), 0, Const([0.0])),
    Error(IndexError, "take", T(3), Const([3])),
    Error(RuntimeError, "take_along_dim", T(2, 3), Const([0]), 1),
    Error(RuntimeError, "masked_select", T(2), Const([1, 0])),
    Error(RuntimeError, "masked_select", T(2), MASK),
    Error(RuntimeError, "masked_scatter", T(2, 3), MASK, T(2)),
    *(
        row
        for name in ("scatter", "scatter_add", "scatter_add_")
        for row in (
            Error(RuntimeError, name, T(2, 3), 1, Const([[3]]), T(2, 2)),
            Error(RuntimeError, name, T(2, 3), 1, COLUMNS, T(2, 1)),
            Error(RuntimeError, name, T(2, 3), 1, COLUMNS, T(2, 2, dtype="float32")),
            Error(RuntimeError, name, T(1, 3), 1, COLUMNS, T(2, 2)),
        )
    ),
    Error(RuntimeError, "scatter", T(2, 3), 1, COLUMNS, 1, reduce="max"),
    Error(RuntimeError, "scatter_reduce", T(2, 3), 1, COLUMNS, T(2, 2), "median"),
    Error(RuntimeError, "index_add", T(2, 3), 1, Const([0]), T(2, 2)),
    Error(IndexError, "index_add", T(3), 0, Const([3]), T(1)),
    Error(IndexError, "index_add_", T(3), 0, Const([0, 3]), T(2)).but(differs=("values",)),
    Error(IndexError, "index_fill", T(3), 0, Const([3]), 1),
    Error(IndexError, "index_fill", T(3), 0, Const([-4]), 1),
    Error(RuntimeError, "select_scatter", T(2, 3), T(3), 1, 0),
]
