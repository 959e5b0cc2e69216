"""Chains of custom Functions."""

from collections.abc import Callable

from benchmarks import cython_example
from benchmarks.contenders import TAPES, TORCH_API, Array, Library, Step
from benchmarks.workloads import Workload
from benchmarks.workloads.small import chain_inputs


def _chain_of(lib: Library, apply: Callable[[Array, Array], Array], calls: int) -> Step:
    def loss(x: Array, w: Array) -> Array:
        for _ in range(calls):
            x = apply(x, w)
        return x.sum()

    return lib.value_and_grad(loss, *chain_inputs()[:2])


def _product_backward(ctx: Array, grad: Array) -> tuple[Array, Array]:
    x, w = ctx.saved_tensors
    return grad * w, grad * x


def ctx_style(lib: Library, calls: int) -> Step:
    class Product(lib.ops.autograd.Function):  # type: ignore[name-defined]
        @staticmethod
        def forward(ctx: Array, x: Array, w: Array) -> Array:
            ctx.save_for_backward(x, w)
            return x * w

        backward = staticmethod(_product_backward)

    return _chain_of(lib, Product.apply, calls)


def setup_context_style(lib: Library, calls: int) -> Step:
    class Product(lib.ops.autograd.Function):  # type: ignore[name-defined]
        @staticmethod
        def forward(x: Array, w: Array) -> Array:
            return x * w

        @staticmethod
        def setup_context(ctx: Array, inputs: tuple[Array, Array], output: Array) -> None:
            ctx.save_for_backward(*inputs)

        backward = staticmethod(_product_backward)

    return _chain_of(lib, Product.apply, calls)


def in_cython(lib: Library, calls: int) -> Step:
    if lib.name != "pyautograd":
        return ctx_style(lib, calls)
    return _chain_of(lib, cython_example.build().Product.apply, calls)


CTX_STYLE = Workload("function", "Chain of {size} Python Functions", ctx_style, 300, TAPES)
SETUP_CONTEXT_STYLE = Workload(
    "setup_context", "Functions with `setup_context`", setup_context_style, 300, TORCH_API
)
IN_CYTHON = Workload(
    "cython", "Functions in Cython (PyTorch's in Python)", in_cython, 300, TORCH_API
)
