"""Reductions, scans, sorting and searching."""

import numpy as np
from numpy import inf, nan
from scipy import integrate, spatial, special

from tests.ops.rows import Attr, Case, Const, Error, T, Values

REAL = ("float64",)
FLOAT64 = Attr("float64")
TIES = Values([[1, 3, 3], [0, 0, 0], [3, 1, 1]])
HOLES = Values([[1, nan, 3, nan], [4, 2, 0, 5]])
ZEROS = Values([[0, 2, 3], [2, 0, 0], [0, 0, 0], [1, 2, 3]])


def reducing(function):
    """A NumPy reduction, called as PyTorch's is."""
    return lambda x, dim=None, keepdim=False: function(x, axis=dim, keepdims=keepdim)


def selecting(function, arg_function):
    return lambda *args, **kw: (
        reducing(function)(*args, **kw),
        reducing(arg_function)(*args, **kw),
    )


def kink(name, *args, **kwargs):
    return Case(name, *args, **kwargs).but(smooth=False, dtypes=REAL)


def over_dims(name, reference, several=True, whole=True):
    """The usual ways to name the dimensions of a reduction."""
    yield Case(name, T(2, 3), 0).but(reference=reference)
    yield Case(name, T(2, 3, 2), dim=-2, keepdim=True).but(reference=reference, dtypes=REAL)
    yield Case(name, T(2, 3), -1).but(reference=reference, dtypes=REAL)
    yield Case(name, T(0, 3), 1).but(dtypes=REAL)
    if name not in ("var", "std"):
        yield Case(name, T(), 0).but(dtypes=REAL)
    if whole:
        yield Case(name, T(2, 3)).but(reference=reference, out=False)
    if several:
        yield Case(name, T(2, 3, 2), (0, -1)).but(reference=reference, dtypes=REAL)


def logsumexp(x, axis, keepdims):
    return np.log(np.exp(x).sum(axis, keepdims=keepdims))


def softmax(x, dim):
    return special.softmax(x, dim)


def norm(x, p=2, dim=None, keepdim=False):
    if dim is None or isinstance(dim, int):
        return np.linalg.norm(x.ravel() if dim is None else x, p, dim, keepdim)
    return (abs(x) ** p).sum(dim, keepdims=keepdim) ** (1 / p)


def in_order(x, dim=-1, descending=False):
    order = np.argsort(-x if descending else x, dim, kind="stable")
    return np.take_along_axis(x, order, dim), order


def distinct(name, *args, **kwargs):
    return Case(name, *args, **kwargs).but(
        batches=False, smooth=False, out=False, differs=("gradients",)
    )


CASES = [
    *over_dims("sum", reducing(np.sum)),
    *over_dims("mean", reducing(np.mean)),
    *over_dims("nansum", reducing(np.nansum)),
    *over_dims("nanmean", reducing(np.nanmean)),
    *over_dims("prod", reducing(np.prod), several=False),
    *over_dims("amax", reducing(np.max)),
    *over_dims("amin", reducing(np.min)),
    *over_dims("argmax", reducing(np.argmax), several=False),
    *over_dims("argmin", reducing(np.argmin), several=False),
    *over_dims("max", selecting(np.max, np.argmax), several=False, whole=False),
    *over_dims("min", selecting(np.min, np.argmin), several=False, whole=False),
    *over_dims("all", reducing(np.all)),
    *over_dims("any", reducing(np.any)),
    *over_dims("logsumexp", reducing(logsumexp), whole=False),
    *over_dims("var", reducing(lambda x, **kw: np.var(x, ddof=1, **kw))),
    *over_dims("std", reducing(lambda x, **kw: np.std(x, ddof=1, **kw))),
    *over_dims("median", None, several=False),
    *over_dims("nanmedian", None, several=False),
    *(Case(name, T(2, 3)).but(reference=getattr(np, name), out=False) for name in ("max", "min")),
    *(Case(name, T()).but(dtypes=REAL, out=False) for name in ("sum", "prod", "max", "argmax")),
    *(Case(name, T(2, 3), axis=1, keepdims=True) for name in ("sum", "max", "var", "logsumexp")),
    *(
        Case(name, T(2, 3), dtype=FLOAT64).but(dtypes=("float32", "int8"), smooth=False, out=False)
        for name in ("sum", "mean", "prod")
    ),
    *(Case(name, T(2, 3), ()).but(dtypes=REAL) for name in ("sum", "amax", "all")),
    Case("var", T(2, 3), ()).but(dtypes=REAL, differs=("gradients",)),
    *(Case(name, T(2, 0), 1) for name in ("sum", "prod", "all", "any")),
    *(kink(name, T(2, 0), 1) for name in ("mean", "logsumexp", "var")),
    Case("argmax", T(2, 3), keepdim=True),
    *(kink(name, TIES, 1) for name in ("max", "min", "amax", "amin", "argmax", "argmin")),
    *(kink(name, TIES, 1) for name in ("median", "cummax", "cummin", "sort", "std", "all", "any")),
    *(kink(name, TIES).but(out=False) for name in ("max", "min", "median", "all", "any")),
    *(kink(name, HOLES, 1) for name in ("max", "min", "argmax", "argmin", "median", "nanmedian")),
    *(kink(name, HOLES, 1) for name in ("nansum", "nanmean", "sort", "cummax", "cummin")),
    *(kink(name, HOLES).but(out=False) for name in ("max", "min", "median", "nanmedian")),
    kink("amax", HOLES, 1).but(reference=reducing(np.max), differs=("gradients",)),
    kink("median", T(0)).but(out=False),
    Case("median", T(2, 5), 1).but(post=lambda lib, r: r.values, reference=reducing(np.median)),
    Case("prod", ZEROS, 1).but(reference=reducing(np.prod)),
    Case("prod", Values([2, 0, 3])).but(reference=np.prod, out=False),
    Case("aminmax", T(2, 3)).but(reference=lambda x: (x.min(), x.max())),
    Case("aminmax", T(2, 3), dim=1, keepdim=True),
    Case("count_nonzero", ZEROS).but(reference=np.count_nonzero, smooth=False),
    Case("count_nonzero", ZEROS, (0,)).but(reference=np.count_nonzero, smooth=False),
    kink("logsumexp", Values([[1e3, 1e3], [-1e3, -1e3], [-inf, 0]]), 1).but(
        reference=reducing(special.logsumexp)
    ),
    kink("logsumexp", Values([[-inf, -inf], [inf, 0], [nan, 0]]), 1).but(differs=("gradients",)),
    *(
        row.but(dtypes=("float64", "complex128"), out=False)
        for name in ("var", "std", "var_mean", "std_mean")
        for row in (
            Case(name, T(2, 3), False),
            Case(name, T(2, 3), 1, False, True),
            Case(name, T(2, 3), unbiased=True),
            Case(name, T(2, 3), dim=(0, 1), correction=2, keepdim=True),
            Case(name, T(2, 3), 1, correction=0.5),
        )
    ),
    kink("var", Values([1e9 + 1, 1e9 + 2, 1e9 + 3]), 0).but(reference=lambda x, dim: 1.0),
    kink("std", Values([0.1, 0.1, 0.1]), 0).but(
        reference=lambda x, dim: 0.0, differs=("gradients",)
    ),
    kink("var", T(1), 0),
    kink("std", T(1), 0).but(differs=("gradients",)),
    *(
        Case("norm", T(2, 3), p, dim).but(reference=norm)
        for p, dim in [(2, None), (2, 0), (1, 1), (3, (0, 1)), (0.5, 1), (-1, 0), (inf, 1)]
    ),
    Case("norm", T(2, 3), -inf).but(reference=norm),
    Case("norm", T(2, 3)).but(reference=norm),
    Case("norm", T(2, 3, 2), "fro", (0, 2), True),
    Case("norm", T(2, 3), "nuc").but(dtypes=REAL, reference=np.linalg.norm),
    Case("norm", T(2, 3), dim=1, dtype=FLOAT64).but(dtypes=("float32",), smooth=False),
    Case("norm", T(), keepdim=True),
    Case("norm", T(0)),
    Case("norm", Values([0, 3, 4]), 4).but(reference=norm, dtypes=REAL),
    Case("norm", Values([0, 3, 4])).but(reference=norm),
    *(kink("norm", ZEROS, p, 1).but(reference=norm) for p in (2, 1, 3, 0.5, -1, inf)),
    kink("norm", ZEROS, 0, 1).but(reference=norm, differs=("gradients",)),
    Case("dist", T(2, 3), T(3), 3).but(reference=lambda a, b, p: norm(a - b, p)),
    Case("cdist", T(3, 2), T(2, 2)).but(reference=spatial.distance.cdist),
    Case("cdist", T(2, 2, 2), T(1, 2), p=1.0),
    *(
        row
        for name, reference in [
            ("cumsum", np.cumsum),
            ("cumprod", np.cumprod),
            ("logcumsumexp", lambda x, dim: np.log(np.exp(x).cumsum(dim))),
            ("softmax", softmax),
            ("log_softmax", lambda x, dim: np.log(softmax(x, dim))),
            ("cummax", None),
            ("cummin", None),
        ]
        for row in (
            Case(name, T(2, 5), 1).but(reference=reference),
            Case(name, T(2, 3, 2), -2).but(reference=reference, dtypes=REAL),
            Case(name, T(), 0).but(dtypes=REAL),
            Case(name, T(2, 0), dim=1).but(dtypes=REAL),
        )
    ),
    *(
        Case(name, T(3), 0, dtype=FLOAT64).but(dtypes=("float32", "int8"), smooth=False)
        for name in ("cumsum", "cumprod", "softmax", "log_softmax")
    ),
    Case("cumprod", ZEROS, 1).but(reference=np.cumprod),
    Case("cummax", T(5), 0).but(post=lambda lib, r: r.values, reference=np.maximum.accumulate),
    Case("cummin", T(5), 0).but(post=lambda lib, r: r.values, reference=np.minimum.accumulate),
    kink("softmax", Values([[1e3, 999], [-inf, 0]]), 1).but(reference=softmax),
    kink("log_softmax", Values([[1e3, 0], [-inf, 0]]), 1).but(reference=special.log_softmax),
    *(
        kink(name, Values([[-inf, -inf], [inf, 0], [nan, 0]]), 1)
        for name in ("softmax", "log_softmax")
    ),
    Case("sort", T(2, 3)).but(reference=in_order),
    Case("sort", T(3, 2), 0, True).but(reference=in_order, dtypes=REAL),
    Case("sort", T()).but(dtypes=REAL),
    Case("sort", T(0, 2), 0).but(dtypes=REAL),
    kink("sort", TIES, dim=1, descending=True, stable=True),
    kink("sort", HOLES, descending=True),
    Case("msort", T(3, 2)).but(reference=lambda x: np.sort(x, 0)),
    Case("argsort", T(2, 3)).but(reference=np.argsort),
    Case("argsort", T(3, 2), dim=0, descending=True, stable=True),
    Case("topk", T(2, 4), 2).but(
        reference=lambda x, k: [part[:, :k] for part in in_order(x, descending=True)],
        dtypes=("float64", "float32", "int64"),
    ),
    Case("topk", T(4, 2), 3, 0, largest=False).but(dtypes=REAL),
    Case("topk", T(3), 0),
    Case("topk", T(), 1),
    Case("kthvalue", T(2, 4), 2).but(
        reference=lambda x, k: [part[:, k - 1] for part in in_order(x)], dtypes=REAL
    ),
    Case("kthvalue", T(3, 2), 1, 0, True),
    Case("quantile", T(2, 3), 0.3).but(reference=np.quantile),
    Case("quantile", T(2, 4), Values([0.2, 0.9], grad=False), 1).but(
        reference=np.quantile, batches=None, dtypes=REAL
    ),
    *(
        Case("quantile", T(4, 2), 0.4, 0, True, interpolation=method).but(dtypes=REAL)
        for method in ("lower", "higher", "nearest", "midpoint")
    ),
    kink("quantile", HOLES, 0.3, 1).but(reference=np.quantile, differs=("gradients",)),
    kink("nanquantile", HOLES, 0.3, 1).but(reference=np.nanquantile),
    Case("trace", T(2, 3)).but(reference=np.trace),
    Case("diff", T(2, 4)).but(reference=np.diff),
    Case("diff", T(4, 2), 2, 0).but(reference=np.diff),
    Case("diff", T(2, 2), prepend=T(2, 1), append=T(2, 2)).but(reference=np.diff),
    *(Case("diff", T(2), n).but(reference=np.diff) for n in (0, 3)),
    Case("trapezoid", T(2, 3)).but(reference=integrate.trapezoid),
    Case("trapezoid", T(3, 2), T(3), dim=0),
    Case("trapz", T(2, 3), T(2, 3)).but(reference=integrate.trapezoid),
    Case("cumulative_trapezoid", T(2, 3), dx=0.5).but(reference=integrate.cumulative_trapezoid),
    Case("cov", T(2, 4)).but(reference=np.cov),
    Case("cov", T(4), correction=0),
    Case("cov", T(2, 3), fweights=Const([1, 2, 3]), aweights=T(3, low=0.5)).but(
        reference=np.cov, batches=False, dtypes=REAL
    ),
    Case("corrcoef", T(2, 4)).but(reference=np.corrcoef),
    distinct("nonzero", ZEROS).but(reference=np.argwhere),
    distinct("nonzero", ZEROS, as_tuple=True).but(reference=lambda x, as_tuple: np.nonzero(x)),
    distinct("nonzero", T()),
    distinct("nonzero", T(), as_tuple=True),
    distinct("argwhere", ZEROS).but(reference=np.argwhere),
    distinct("unique", TIES).but(reference=np.unique),
    distinct("unique", TIES, return_inverse=True, return_counts=True),
    distinct("unique", T(0), return_counts=True),
    distinct("unique", T(), return_inverse=True),
    distinct("unique", Values([[2, 1, 2, 1], [0, 5, 0, 4]]), True, True, True, 1),
    distinct("unique_consecutive", TIES, return_inverse=True, return_counts=True),
    distinct("bincount", Const([1, 3, 1])).but(reference=np.bincount),
    distinct("bincount", Const([1, 3, 1]), T(3), 6).but(dtypes=REAL, reference=np.bincount),
    *(
        Case("searchsorted", Values([1, 2, 2, 4]), values, **side).but(
            reference=np.searchsorted, smooth=False
        )
        for values in (Values([[0, 2], [3, 5]]), 2, 2.5)
        for side in ({}, {"side": "right"})
    ),
    Case("searchsorted", T(2, 5, prepare=np.sort), T(2, 3), right=True, out_int32=True).but(
        dtypes=REAL
    ),
    kink("searchsorted", Values([[1, 2, 2], [0, 3, 4]]), Values([[2, nan], [inf, 3]])),
    kink("searchsorted", Values([3, 1, 2]), T(3), sorter=Const([1, 2, 0])).but(
        reference=np.searchsorted
    ),
    kink("searchsorted", T(0), T(2)),
    Case("bucketize", T(2, 3), Values([0, 1, 2]), right=True).but(smooth=False),
    Case("isin", TIES, Values([3, 0, 7])).but(reference=np.isin, smooth=False),
    kink("isin", HOLES, 2, invert=True).but(reference=np.isin),
    kink("isin", 2, HOLES).but(reference=np.isin),
]

ERRORS = [
    *(
        Error(IndexError, name, T(2, 3), dim=2)
        for name in (
            *(
                "sum",
                "mean",
                "prod",
                "max",
                "min",
                "amax",
                "amin",
                "argmax",
                "argmin",
                "var",
                "std",
            ),
            *("logsumexp", "all", "any", "cumsum", "cumprod", "norm", "median", "sort", "argsort"),
            *("diff", "count_nonzero", "unique", "softmax", "log_softmax", "cummax"),
        )
    ),
    *(
        Error(RuntimeError, name, T(2, 3), dim=(0, -2))
        for name in ("sum", "amax", "var", "logsumexp", "all", "norm")
    ),
    *(Error(IndexError, name, T(2, 0), 1) for name in ("max", "amin", "argmax", "median")),
    *(Error(RuntimeError, name, T(0)) for name in ("max", "min", "amax")),
    *(Error(TypeError, name, T(2), 0.5) for name in ("sum", "max", "cumsum", "softmax", "sort")),
    *(Error(TypeError, name, T(2)) for name in ("cumsum", "logsumexp", "softmax")),
    *(Error(TypeError, name, [1.0]) for name in ("sum", "max", "prod", "var", "median")),
    Error(IndexError, "argmin", T(0)),
    Error(TypeError, "max", T(2), keepdim=True),
    Error(TypeError, "var", T(2), unbiased=True, correction=1),
    Error(RuntimeError, "mean", Const([1, 2])),
    Error(RuntimeError, "std", Const([1, 2])),
    Error(RuntimeError, "norm", Const([1, 2])),
    Error(RuntimeError, "norm", T(2), "max"),
    Error(RuntimeError, "norm", T(0), inf),
    Error(RuntimeError, "topk", T(2), 3),
    Error(RuntimeError, "topk", T(2), -1),
    Error(RuntimeError, "kthvalue", T(2), 0),
    Error(RuntimeError, "quantile", T(2), 1.5),
    Error(RuntimeError, "quantile", T(2), 0.5, interpolation="cubic"),
    Error(RuntimeError, "trace", T(2)),
    Error(RuntimeError, "diff", T()),
    Error(RuntimeError, "diff", T(2), -1),
    Error(RuntimeError, "trapezoid", T(2), T(3)),
    Error(RuntimeError, "cov", T(2, 2, 2)),
    Error(RuntimeError, "cdist", T(2, 2), T(2, 3)),
    Error(RuntimeError, "bincount", Const([-1])),
    Error(RuntimeError, "searchsorted", T(2, 3), T(3, 1)),
    Error(RuntimeError, "searchsorted", T(3), T(3), side="middle"),
    Error(RuntimeError, "searchsorted", T(3), T(3), side="left", right=True),
]
