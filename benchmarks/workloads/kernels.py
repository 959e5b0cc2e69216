"""Every kind of operator on a million values, with nothing else in the timed step."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from benchmarks.contenders import TORCH_API, Array, Library, Step
from benchmarks.workloads import Workload

Call = Callable[..., Any]
DTYPES = ("float32", "float64")


def _operand(name: str, side: int) -> np.ndarray:
    """The values for a call's parameter of this name. `side` is a multiple of 100."""
    rng, square = np.random.default_rng(list(name.encode())), (side, side)
    makers: dict[str, Callable[[], np.ndarray]] = {
        "x": lambda: rng.standard_normal(square),
        "y": lambda: rng.standard_normal(square),
        "p": lambda: rng.uniform(0.01, 0.99, square),
        "q": lambda: rng.uniform(0.01, 0.99, square),
        "big": lambda: rng.uniform(1.1, 20, square),
        "unit": lambda: rng.uniform(0.99, 1.01, square),
        "row": lambda: rng.standard_normal(side),
        "shift": lambda: rng.standard_normal(side),
        "edges": lambda: np.linspace(-3, 3, side),
        "tall": lambda: rng.standard_normal((side * side // 10, 10)),
        "small": lambda: rng.standard_normal((10, 10)),
        "stack": lambda: rng.standard_normal((side * side // 100, 10, 10)) / 9 + np.eye(10),
        "images": lambda: rng.standard_normal((side * side // 10_000, 16, 25, 25)),
        "filters": lambda: rng.standard_normal((16, 16, 3, 3)),
        "signals": lambda: rng.standard_normal((side * side // 10_000, 16, 625)),
        "taps": lambda: rng.standard_normal((16, 16, 5)),
        "mask": lambda: rng.random(square) < 0.5,
        "index": lambda: rng.integers(side, size=side),
        "indices": lambda: rng.integers(side, size=square),
    }
    return makers[name]()


def _methods(names: str, call: Callable[..., Any]) -> dict[str, Call]:
    """`call` takes the name of a method, and then operands."""
    return {name: partial(call, name) for name in names.split()}


def _along(names: str) -> dict[str, Call]:
    """Each method along the rows, and down the columns."""
    rows = _methods(names, lambda name, x: getattr(x, name)(1))
    columns = _methods(names, lambda name, x: getattr(x, name)(0))
    return {f"{n}({dim})": calls[n] for n in rows for dim, calls in [(1, rows), (0, columns)]}


# A parameter is the library `t`, its `nn.functional` as `f`, or one of the operands above.
CALLS: dict[str, Call] = {
    **_methods(
        "neg abs sign square reciprocal floor ceil round trunc frac exp exp2 expm1 sin cos tan "
        "sinh cosh tanh atan asinh sigmoid relu erf erfc sinc nan_to_num isnan isfinite clone",
        lambda name, x: getattr(x, name)(),
    ),
    **_methods(
        "sqrt rsqrt log log2 log10 log1p asin acos atanh logit erfinv",
        lambda name, p: getattr(p, name)(),
    ),
    **_methods("acosh lgamma digamma", lambda name, big: getattr(big, name)()),
    **_methods(
        "add sub mul div remainder fmod maximum minimum fmax atan2 hypot logaddexp copysign lt eq",
        lambda name, x, y: getattr(x, name)(y),
    ),
    "lgamma(small)": lambda p: p.lgamma(),
    "trigamma": lambda big: big.polygamma(1),
    "floor_divide": lambda x, y: x.div(y, rounding_mode="floor"),
    "pow": lambda p, x: p**x,
    "pow(1.7)": lambda p: p**1.7,
    "pow(3)": lambda x: x**3,
    "pow(4)": lambda x: x**4,
    "pow(-2)": lambda p: p**-2,
    "2**x": lambda x: 2**x,
    "xlogy": lambda x, p: x.xlogy(p),
    "clamp": lambda x: x.clamp(-0.5, 0.5),
    "clamp_min": lambda x: x.clamp_min(0.1),
    "where": lambda t, mask, x, y: t.where(mask, x, y),
    "masked_fill": lambda mask, x: x.masked_fill(mask, 0.0),
    "lerp": lambda x, y: x.lerp(y, 0.3),
    "addcmul": lambda x, y, p: x.addcmul(y, p, value=0.5),
    "add(alpha)": lambda x, y: x.add(y, alpha=0.5),
    "mul(number)": lambda x: x * 0.5,
    "mul(row)": lambda x, row: x * row,
    "mul(column)": lambda x, row: x * row[:, None],
    "mul(transposed)": lambda x, y: x.T * y,
    "mul(short rows)": lambda tall, small: tall * small[0],
    "exp(transposed)": lambda x: x.T.exp(),
    "mul(permuted)": lambda x, y: x.view(100, 10, -1).permute(2, 0, 1) * y.view(-1, 100, 10),
    "to(other float)": lambda t, x: x.to(t.float32 if x.dtype == t.float64 else t.float64),
    **_methods("sum mean max var std norm median argmax", lambda name, x: getattr(x, name)()),
    **_along("sum mean amax max argmax var logsumexp softmax log_softmax cumsum cummax sort"),
    "sum(short rows)": lambda tall: tall.sum(1),
    "sum(short columns)": lambda tall: tall.sum(0),
    "min(short rows)": lambda tall: tall.min(1),
    "logsumexp(short rows)": lambda tall: tall.logsumexp(1),
    "softmax(short rows)": lambda tall: tall.softmax(1),
    "norm(rows)": lambda x: x.norm(dim=1),
    "norm(short rows)": lambda tall: tall.norm(dim=1),
    "norm(p=1)": lambda x: x.norm(1),
    "prod": lambda unit: unit.prod(1),
    "cumprod": lambda unit: unit.cumprod(1),
    "logcumsumexp": lambda x: x.logcumsumexp(1),
    "topk": lambda x: x.topk(10),
    "searchsorted": lambda t, edges, x: t.searchsorted(edges, x),
    "any": lambda mask: mask.any(1),
    "cat": lambda t, x, y: t.cat([x, y], 1),
    "stack": lambda t, x, y: t.stack([x, y], -1),
    "contiguous": lambda x: x.T.contiguous(),
    "flip": lambda x: x.flip(1),
    "roll": lambda x: x.roll(3, 1),
    "tril": lambda x: x.tril(),
    "diff": lambda x: x.diff(),
    "repeat": lambda row: row.repeat(len(row), 1),
    "pad": lambda f, x: f.pad(x, (1, 1, 1, 1)),
    "x[index]": lambda x, index: x[index],
    "x[:, index]": lambda x, index: x[:, index],
    "x[mask]": lambda x, mask: x[mask],
    "gather": lambda x, indices: x.gather(1, indices),
    "scatter_add": lambda x, indices, y: x.scatter_add(1, indices, y),
    "index_add": lambda x, index, y: x.index_add(0, index, y),
    "mv": lambda x, row: x @ row,
    "dot": lambda x, y: x.flatten() @ y.flatten(),
    "outer": lambda row, shift: row.outer(shift),
    "mm(tall)": lambda tall, small: tall @ small,
    "bmm": lambda stack: stack @ stack,
    "cholesky": lambda t, stack: t.linalg.cholesky(stack @ stack.mT),
    "solve": lambda t, stack: t.linalg.solve(stack, stack.mT),
    "solve_triangular": lambda t, stack, tall: t.linalg.solve_triangular(
        stack[0].tril(), tall.T, upper=False
    ),
    "rfft": lambda t, x: t.fft.rfft(x),
    **_methods(
        "gelu silu elu leaky_relu softplus logsigmoid normalize",
        lambda name, f, x: getattr(f, name)(x),
    ),
    **_methods("mse_loss l1_loss huber_loss", lambda name, f, x, y: getattr(f, name)(x, y)),
    "gelu(tanh)": lambda f, x: f.gelu(x, approximate="tanh"),
    "cross_entropy": lambda f, x, index: f.cross_entropy(x, index),
    "binary_cross_entropy": lambda f, p, q: f.binary_cross_entropy(p, q),
    "binary_cross_entropy_with_logits": lambda f, x, q: f.binary_cross_entropy_with_logits(x, q),
    "layer_norm": lambda f, x, row, shift: f.layer_norm(x, row.shape, row, shift),
    "conv1d": lambda f, signals, taps: f.conv1d(signals, taps),
    "conv2d": lambda f, images, filters: f.conv2d(images, filters),
    "conv2d(padded)": lambda f, images, filters: f.conv2d(images, filters, padding=1),
    "conv2d(strided)": lambda f, images, filters: f.conv2d(images, filters, stride=2),
    "max_pool2d": lambda f, images: f.max_pool2d(images, 2),
    "avg_pool2d": lambda f, images: f.avg_pool2d(images, 2),
}
# Among a million float32 values some are equal, and either may be chosen and get the gradient.
_TIED = ("sort(0)", "sort(1)")


def one_call(name: str, dtype: str, backward: bool, lib: Library, side: int) -> Step:
    """A step that makes the call and, if asked and it has one, pulls a dense gradient back."""
    modules = {"t": lib.ops, "f": lib.ops.nn.functional}
    arguments, leaves = [], []
    for parameter in inspect.signature(CALLS[name]).parameters:
        if parameter in modules:
            arguments.append(modules[parameter])
        elif (values := _operand(parameter, side)).dtype.kind == "f":
            leaves.append(lib.constant(values.astype(dtype)).clone().requires_grad_(backward))
            arguments.append(leaves[-1])
        else:
            arguments.append(lib.constant(values).clone())

    def forward() -> Array:
        result = CALLS[name](*arguments)
        return result[0] if isinstance(result, tuple) else result

    sample = forward()
    if not sample.requires_grad:
        return lambda: [forward()]
    weights = np.random.default_rng(1).uniform(0.5, 1.5, sample.shape)
    seed = lib.constant(weights).to(sample.dtype, copy=True)

    def step() -> Sequence[Array]:
        result = forward()
        return result, *lib.ops.autograd.grad(result, leaves, seed)

    return step


def sweep() -> list[Workload]:
    """For each call and each dtype, a workload without backward and then one with it."""
    return [
        Workload(
            name,
            f"{dtype}, {'with backward' if backward else 'forward'}",
            partial(one_call, name, dtype, backward),
            1000,
            TORCH_API,
            quick_size=100,
            compared=not (backward and name in _TIED),
        )
        for name in CALLS
        for dtype in DTYPES
        for backward in (False, True)
    ]
