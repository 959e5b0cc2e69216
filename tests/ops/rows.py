"""The rows of the table of cases. They name no library, so PyTorch can run them too.

A module in `tests/ops/cases/` lists `CASES`, calls that must work, and `ERRORS`, calls
that must be refused:

    CASES = [
        Case("add", T(3, 1), T(4), alpha=2),
        Case("log", T(2, 3, low=0.5)),
        Case("gather", T(2, 3), 1, Const([[0, 0], [2, 1]])),
        Case("abs", Values([0.0, 1.0])).but(smooth=False),
        Case("linalg.qr", T(3, 2)).but(post=lambda lib, qr: qr.R.abs()),
    ]
    ERRORS = [Error(IndexError, "sum", T(2), dim=1)]

The name is a path below the package, or else a method or property of the first argument.
Arguments may nest in lists and tuples, and may be keywords.
"""

import dataclasses
from collections.abc import Callable

import numpy as np


class T:
    """An operand of seeded, well separated values between `low` and `high`.

    It is differentiated unless `grad` is false, and takes each dtype in turn unless `dtype` names
    one ("real" and "complex" follow only the precision). `prepare` maps the drawn ndarray to the
    one to use, for instance to make a matrix well conditioned.
    """

    def __init__(self, *shape, low=-2.0, high=2.0, prepare=None, dtype=None, grad=True):
        self.shape, self.low, self.high = shape, low, high
        self.prepare, self.dtype, self.grad = prepare, dtype, grad

    def draw(self, rng, is_complex):
        values = self._spread(rng)
        if is_complex:
            values = values + 0.5j * self._spread(rng)
        return np.asarray(self.prepare(values) if self.prepare else values)

    def _spread(self, rng):
        # One value in each of `count` equal cells, so that finite differences never cross a tie.
        count = int(np.prod(self.shape))
        cells = (rng.permutation(count) + rng.uniform(0.1, 0.9, count)) / max(count, 1)
        return (self.low + (self.high - self.low) * cells).reshape(self.shape)

    def __repr__(self):
        return "T" + "x".join(map(str, self.shape))


class Values(T):
    """An operand like `T`, with the given values."""

    def __init__(self, values, *, dtype=None, grad=True):
        self.values = np.asarray(values) * 1.0
        super().__init__(*self.values.shape, dtype=dtype, grad=grad)

    def draw(self, rng, is_complex):
        return self.values


class Const:
    """A tensor that keeps its dtype and is not differentiated: an index, a mask, class labels."""

    def __init__(self, values, dtype=None):
        self.values = np.asarray(values, dtype)

    def __repr__(self):
        return self.values.dtype.name + "_" + "x".join(map(str, self.values.shape))


@dataclasses.dataclass(frozen=True)
class Attr:
    """An attribute of the library under test, such as `Attr("float32")`."""

    name: str

    def __repr__(self):
        return self.name


@dataclasses.dataclass(frozen=True)
class Options:
    """What sets a row apart from the usual checks."""

    # Replaces the operator: `call(lib, *args, **kwargs)`.
    call: Callable | None = None
    # `post(lib, result)` is compared and differentiated instead, to remove a free sign or phase.
    post: Callable | None = None
    # `reference(*args, **kwargs)` gives the expected values from ndarrays.
    reference: Callable | None = None
    # False at a kink or a pole: finite differences say nothing there, so PyTorch decides.
    smooth: bool = True
    # False where the values are random or unspecified: only shapes and dtypes are compared.
    deterministic: bool = True
    # False where the result's shape depends on the values, or it is no tensor: vmap must refuse.
    # None where vmap has no meaning for the row, or may do either.
    batches: bool | None = True
    # Positions of operands that cannot be the only batched one: they are written into another.
    never_alone: tuple[int, ...] = ()
    # False where the methods take other arguments than the function.
    methods: bool = True
    # False where the function takes no `out`.
    out: bool = True
    # False where the result depends on the operands' strides.
    any_layout: bool = True
    # The names of the only dtypes to try. By default all are.
    dtypes: tuple[str, ...] | None = None
    # The dtypes in which the row works; it must refuse the others that are tried. By default they
    # are the row's `dtypes`, or else its operator's in `tests.ops.dtypes`.
    takes: frozenset[str] | None = None
    # Where PyTorch is known to be wrong or to differ: any of "values", "gradients", "dtypes".
    differs: tuple[str, ...] = ()
    # Multiplies every tolerance.
    slack: float = 1.0


class Case:
    """One call of one operator."""

    def __init__(self, name, /, *args, **kwargs):
        self.name, self.args, self.kwargs = name, args, kwargs
        self.options = Options()

    def but(self, **options):
        """Set fields of `Options`, and return the row."""
        self.options = dataclasses.replace(self.options, **options)
        return self

    def __repr__(self):
        words = [*map(repr, self.args), *(f"{key}={value!r}" for key, value in self.kwargs.items())]
        return f"{self.name}({','.join(words)})".replace(" ", "")


class Error(Case):
    """A call on float64 operands that raises `error` and changes none of them.

    `error` is an exception type, or the path of one below the package ("linalg.LinAlgError").
    """

    def __init__(self, error, name, /, *args, **kwargs):
        super().__init__(name, *args, **kwargs)
        self.error = error
