"""Creation and filling. The distributions of the random operators are tested in test_random."""

import numpy as np

from tests.ops.dtypes import ANY
from tests.ops.rows import Attr, Case, Const, Error, T, Values

FLOAT64, INT32, INT64 = Attr("float64"), Attr("int32"), Attr("int64")
FLOATS = ("float16", "float32", "float64")


def made(name, *args, reference=None, **kwargs):
    return Case(name, *args, **kwargs).but(reference=reference)


def drawn(name, *args, **kwargs):
    return Case(name, *args, **kwargs).but(deterministic=False, out=False, methods=False)


def filled(name, *args, **kwargs):
    """An in-place method, on a copy of the first operand."""

    def call(lib, tensor, *args, **kwargs):
        return getattr(tensor.clone(), name)(*args, **kwargs)

    return Case(name, *args, **kwargs).but(call=call)


CASES = [
    Case("asarray", T(2)).but(out=False),
    Case("asarray", T(2), copy=True).but(out=False),
    Case("asarray", [1, 2], dtype=Attr("float64")).but(out=False),
    Case("asarray", bytearray(b"\1\2\3\4"), dtype=Attr("int16"), copy=True).but(out=False),
    Case("frombuffer", bytearray(b"\1\2\3\4"), dtype=Attr("uint8"), count=2, offset=1).but(
        post=lambda lib, x: x.clone()
    ),
    Case("new", T(2), [[1, 0]]),
    Case("new", T(2), 2, 3).but(deterministic=False),
    Case("new", T(2)),
    made("tensor", [[1, 2], [3, 4]], reference=np.array),
    made("tensor", [1.5, True], reference=np.array),
    made("tensor", 2j, reference=np.array),
    made("tensor", []),
    made("tensor", ([1, 2.5], (3, 4)), reference=np.array),
    made("tensor", [[0.5, 2], [3, 4]], reference=np.array),
    made("tensor", [2**62 + 1, 1], reference=np.array),
    made("tensor", [1.7, -1.7], dtype=INT32),
    made("as_tensor", [1, 2], dtype=FLOAT64),
    Case("as_tensor", T(2)).but(out=False, reference=np.array),
    made("scalar_tensor", 2, reference=np.array),
    made("zeros", 2, 3, reference=lambda *shape: np.zeros(shape)),
    made("zeros", (2, 0), dtype=INT32),
    made("ones", [2, 3], reference=np.ones),
    made("ones", size=(2,), device="cpu"),
    drawn("empty", 2, 3),
    *(made("full", (2,), value, reference=np.full) for value in (True, 2, 2.5, 2j)),
    made("eye", 3, reference=np.eye),
    made("eye", 2, 3, dtype=INT64, reference=lambda n, m, dtype: np.eye(n, m)),
    made("eye", 0),
    *(
        made("arange", *args, reference=np.arange)
        for args in [(4,), (0,), (1, 4), (1, 1), (5, 0, -2), (2.5,), (0, 1, 0.1), (1, -1, -0.3)]
    ),
    made("arange", 2**53, 2**53 + 3, reference=np.arange),
    made("arange", 1, 2, 0.25, dtype=FLOAT64),
    made("arange", start=1, end=4, step=2, dtype=INT32),
    made("arange", end=3, dtype=Attr("float16")),
    *(
        made("linspace", *args, reference=np.linspace)
        for args in [(0, 1, 5), (2.0, -1.0, 4), (1, 2, 1), (1, 2, 0), (0, 1j, 3)]
    ),
    made("linspace", 0, 5, steps=4, dtype=INT64),
    Case("linspace", T(), T(), 4, dtype=FLOAT64).but(
        differs=("gradients",),
        dtypes=("float64",),
        reference=lambda a, b, n, dtype: np.linspace(a, b, n),
    ),
    made("logspace", 0, 2, 3, reference=np.logspace),
    made("logspace", -1, 2, 4, base=2.0, dtype=FLOAT64),
    made("tril_indices", 3, 4, reference=lambda n, m: np.array(np.tril_indices(n, 0, m))),
    made("triu_indices", 3, 3, 1, reference=lambda n, m, k: np.array(np.triu_indices(n, k, m))),
    Case("vander", T(3)).but(reference=np.vander, out=False, differs=("gradients",)),
    Case("vander", T(3), 2, increasing=True).but(
        reference=np.vander, out=False, differs=("gradients",)
    ),
    Case("zeros_like", T(2, 3)).but(reference=np.zeros_like, out=False),
    Case("ones_like", T(2), dtype=INT32).but(out=False),
    Case("full_like", T(2), 3).but(reference=np.full_like, out=False),
    drawn("empty_like", T(2, 3)),
    Case("new_zeros", T(2), 2, 3),
    Case("new_ones", T(2), (3,), dtype=INT64),
    Case("new_full", T(2), (3,), 1),
    Case("new_tensor", T(2), [1, 0]),
    drawn("new_empty", T(2), (3,)),
    *(drawn(name, 2, 3) for name in ("rand", "randn")),
    *(drawn(name, (), dtype=Attr("complex64")) for name in ("rand", "randn")),
    *(drawn(name, size=(0, 2), dtype=Attr("float16")) for name in ("rand", "randn")),
    *(drawn(name, T(2, 3)) for name in ("rand_like", "randn_like")),
    drawn("randint", 3, (2,)),
    drawn("randint", -3, 3, (2, 2), dtype=FLOAT64),
    drawn("randint", 3, size=()),
    drawn("randint", low=1, high=3, size=(2,)),
    drawn("randint_like", T(2), 2),
    drawn("randint_like", T(2), 0, 2),
    drawn("randperm", 4),
    drawn("randperm", 0, dtype=INT32),
    drawn("normal", 0.0, 2.0, (2, 3)).but(takes=ANY),
    drawn("normal", T(2, 1), T(3, low=0.1)).but(dtypes=FLOATS),
    drawn("normal", T(2), 2.0),
    drawn("normal", 1.0, T(2, low=0.1)).but(dtypes=FLOATS),
    drawn("bernoulli", T(2, 3, low=0, high=1)).but(dtypes=FLOATS),
    drawn("bernoulli", T(3), 0.5),
    drawn("poisson", T(2, 3, low=0.1)).but(dtypes=FLOATS),
    drawn("binomial", Values([3, 0, 40]), T(3, low=0, high=1)).but(dtypes=FLOATS),
    drawn("multinomial", T(4, low=0.1), 2),
    drawn("multinomial", T(2, 3, low=0.1), 5, replacement=True),
    filled("copy_", T(2, 3), T(3)).but(never_alone=(1,)),
    filled("copy_", T(2), Const([1, 0])).but(never_alone=(1,)),
    filled("fill_", T(2, 3), 1),
    filled("fill_", T(2), T()).but(never_alone=(1,)),
    filled("zero_", T(2, 3)),
    filled("fill_diagonal_", T(2, 3), 1),
    filled("fill_diagonal_", T(5, 2), 1, wrap=True),
    filled("fill_diagonal_", T(2, 2, 2), 1),
    *(
        filled(name, T(2, 3), *args).but(deterministic=False)
        for name, *args in [
            ("uniform_", -1, 1),
            ("normal_", 1, 2),
            ("bernoulli_", 0.3),
            ("exponential_", 2),
            ("cauchy_", 1, 2),
            ("log_normal_", 0, 0.5),
            ("geometric_", 0.5),
            ("random_", 2),
            ("random_",),
        ]
    ),
    *(
        Case(name, T(2)).but(batches=None, out=False)
        for name in ("is_tensor", "is_complex", "is_floating_point", "is_conj", "numel")
    ),
    Case("is_same_size", T(2), T(2, 1)).but(batches=None),
    Case("is_nonzero", T(1)).but(batches=False),
]

ERRORS = [
    Error(ValueError, "asarray", [1.0], copy=False),
    Error(ValueError, "asarray", T(2), dtype=Attr("float32"), copy=False),
    Error(ValueError, "tensor", [[1, 2], [3]]),
    Error(RuntimeError, "zeros", -1),
    Error(TypeError, "ones", 1.5),
    Error(RuntimeError, "eye", -1),
    Error(TypeError, "eye", 2.0),
    Error(RuntimeError, "arange", 0, 1, 0),
    Error(RuntimeError, "arange", 2, 1),
    Error(RuntimeError, "arange", np.inf),
    Error(RuntimeError, "arange", 0, 1e30),
    Error(RuntimeError, "arange", 3, requires_grad=True),
    Error(TypeError, "arange", "3"),
    Error(RuntimeError, "linspace", 0, 1, -1),
    Error(RuntimeError, "linspace", 0, 1j, 2, dtype=FLOAT64),
    Error(RuntimeError, "linspace", T(2), 1, 2),
    Error(RuntimeError, "vander", T(2, 2)),
    Error(TypeError, "rand"),
    Error(RuntimeError, "randn", -1),
    Error(RuntimeError, "randn", 2**40, 2**40),
    Error(TypeError, "randn", 2.0),
    Error(TypeError, "randn", 2, generator=3),
    Error(NotImplementedError, "rand", 2, dtype=INT64),
    Error(RuntimeError, "randint", 3, 3, (2,)),
    Error(RuntimeError, "randint", 300, (2,), dtype=Attr("uint8")),
    Error(TypeError, "randint", 1, 3),
    Error(RuntimeError, "randperm", -1),
    Error(RuntimeError, "normal", 0.0, -1.0, (2,)),
    Error(RuntimeError, "normal", T(2), Values([1, -1])),
    Error(RuntimeError, "bernoulli", Values([0.5, 1.5])),
    Error(RuntimeError, "multinomial", Values([0, 0]), 1),
    Error(RuntimeError, "multinomial", Values([1, -1]), 1),
    Error(RuntimeError, "multinomial", Values([1, 1]), 3),
    Error(RuntimeError, "poisson", Values([1, -1])),
    Error(RuntimeError, "cauchy_", T(2), 0, -1),
    Error(RuntimeError, "log_normal_", T(2), 0, 0),
    Error(RuntimeError, "geometric_", T(2), 1),
    Error(RuntimeError, "uniform_", T(2), 1, 0),
    Error(RuntimeError, "normal_", T(2), 0, -1),
    Error(RuntimeError, "copy_", T(2), T(3)),
    Error(RuntimeError, "fill_", T(2), T(2)),
    Error(RuntimeError, "fill_diagonal_", T(2), 1),
]
