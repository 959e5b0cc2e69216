"""The example package is built with its own setup.py, with delegate.pyx and the manual's code."""

import gc
import sys
import weakref
from pathlib import Path

import numpy as np
import pytest

import pyautograd as torch
from benchmarks import cython_example
from pyautograd.autograd import forward_ad, gradcheck, gradgradcheck
from pyautograd.autograd.profiler import profile
from pyautograd.utils.checkpoint import checkpoint
from tests.autograd.helpers import collector_off, leaf

STALE = "modified by an inplace operation"
DELEGATE = Path(__file__).with_name("delegate.pyx")
MANUAL = (Path(__file__).parents[3] / "docs/cython.md").read_text(encoding="utf-8")
IN_MANUAL = MANUAL.split("```cython")[1].split("```")[0]


@pytest.fixture(scope="module")
def built():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CFLAGS", "-O0")
        return cython_example.build(DELEGATE.read_text() + IN_MANUAL)


@pytest.fixture
def delegate(built):
    def apply(forward, *args, backward=None):
        return built.Delegate.apply(forward, backward, *args)

    return apply


def test_get_include_leads_to_the_declarations():
    assert Path(torch.get_include(), "pyautograd/_C/api/extension.pxd").is_file()


def test_the_examples_pass_gradcheck(built):
    assert gradcheck(built.Square.apply, leaf())
    assert gradcheck(built.Product.apply, (leaf(), leaf(3.0, 4.0, 5.0)))
    assert gradcheck(lambda x, w: built.Product.apply(x[::-1], w.expand(3)), (leaf(), leaf(3.0)))
    assert gradcheck(lambda x: built.FloorInPlace.apply(x * 1, 0.0)[0], leaf())
    assert gradcheck(lambda x: built.FloorInPlace.apply(x.exp().clone(), 1.0)[0].sin(), leaf())
    for x in (leaf(), torch.tensor([1 + 2j], dtype=torch.complex128, requires_grad=True)):
        assert gradcheck(built.Cube.apply, x, check_forward_ad=True, check_batched_grad=True)
        assert gradgradcheck(built.Cube.apply, x, check_fwd_over_rev=True)


def test_forward_and_backward_run_with_no_python_frame(built):
    x, frames = leaf(), []
    built.Product.apply(*[leaf()] * 2).sum().backward()  # loads what is imported on first use
    gc.disable()  # Hypothesis leaves a callback on the collector, written in Python
    sys.setprofile(lambda frame, event, _: event == "call" and frames.append(frame.f_code))
    try:
        y = built.Product.apply(built.Product.apply(x, x), x).sum()
        during_forward = len(frames)
        y.backward()
    finally:
        sys.setprofile(None)
        gc.enable()
    assert during_forward == 0
    assert {Path(code.co_filename).name for code in frames} == {"engine.py"}
    assert x.grad.tolist() == (3 * x * x).tolist()


def test_the_ctx_is_a_node_like_any_other(built):
    x = leaf(2.0)
    y = built.Product.apply(x, torch.tensor([3.0]))
    ctx = y.grad_fn
    assert isinstance(ctx, torch.autograd.graph.Node)
    assert (type(ctx).__name__, ctx.name()) == ("ProductBackward",) * 2
    assert (ctx._forward_cls, ctx.needs_input_grad) == (built.Product, (True, False))
    assert ctx.saved_tensors[0] is x
    with torch.no_grad():
        assert ctx.apply(torch.ones(1))[0].item() == 3.0
    ctx.register_hook(lambda inputs, outputs: (inputs[0] * 10, None))
    y.backward()
    assert x.grad.item() == 30.0


def test_nothing_is_recorded_unless_it_is_needed(built):
    assert built.Product.apply(torch.ones(1), torch.ones(1)).grad_fn is None
    with torch.no_grad():
        assert built.Product.apply(leaf(), leaf()).grad_fn is None


def test_saved_tensors_are_checked_freed_and_hooked(built):
    x = leaf(2.0)
    y = x * 1
    z = built.Product.apply(y, y)
    y.add_(1)
    with pytest.raises(RuntimeError, match=STALE):
        z.backward()
    z = checkpoint(lambda x: built.Cube.apply(built.Product.apply(x, x)), x, use_reentrant=False)
    z.backward()
    assert x.grad.item() == 6 * 2**5
    with pytest.raises(RuntimeError, match="a second time"):
        z.backward()


def test_a_dirty_input_comes_back_with_new_history(built):
    x = leaf() * 1
    result, kept = built.FloorInPlace.apply(x, 0.0)
    assert result is x
    assert (x.tolist(), x._version, x.grad_fn.name()) == ([0.5, 0, 2], 1, "FloorInPlaceBackward")
    assert not kept.requires_grad
    with pytest.raises(RuntimeError, match="FloorInPlace.*leaf"):
        built.FloorInPlace.apply(leaf(), 0.0)


@pytest.mark.parametrize(("materialize", "expected"), [(True, [0.0]), (False, None)])
def test_missing_gradients_are_zeros_unless_declined(delegate, materialize, expected):
    seen = []

    def backward(saved, first, second):
        seen.append(None if second is None else second.tolist())
        return (first,)

    forward = lambda x: ((x * 1, x * 2), {"materialize": materialize})
    delegate(forward, leaf(1.0), backward=backward)[0].backward()
    assert seen == [expected]


def test_an_unchanged_input_comes_back_as_a_view(delegate):
    x = leaf()
    y = delegate(lambda x: (x, {}), x)
    assert (y is x, y._base is x, x.is_leaf) == (False, True, True)


@pytest.mark.parametrize(
    ("marks", "error", "message"),
    [
        (lambda x: {"save": [x, 2.0]}, TypeError, "save_for_backward.*argument 1"),
        (lambda x: {"dirty": [x]}, RuntimeError, "argument 0 of mark_dirty was not returned"),
        (lambda x: {"dirty": [None]}, RuntimeError, "mark_dirty.*argument 0"),
        (lambda x: {"constant": [1]}, RuntimeError, "mark_non_differentiable.*argument 0"),
    ],
)
def test_bad_marks_are_refused(delegate, marks, error, message):
    with pytest.raises(error, match=f"Delegate.*{message}"):
        delegate(lambda x: (x * 2, marks(x)), leaf() * 1)
    assert torch.is_grad_enabled()


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize(
    ("grads", "message"),
    [((), "expected 3, got 2"), ((torch.ones(2),), "index 2"), (("text",), "str at position 2")],
)
def test_bad_gradients_are_refused(delegate, grads, message, create_graph):
    x = leaf()
    y = delegate(lambda x: (x * 2, {}), x, backward=lambda saved, grad: grads)
    with pytest.raises((RuntimeError, TypeError), match=f"Delegate.*{message}"):
        torch.autograd.grad(y.sum(), x, create_graph=create_graph)
    assert torch.is_grad_enabled()


def test_missing_methods_are_named(built):
    x = leaf(1.0)
    with pytest.raises(NotImplementedError, match="Unfinished.*backward"):
        built.Unfinished.apply(x).backward()
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="jvp.*Unfinished"):
        built.Unfinished.apply(forward_ad.make_dual(x, x.detach()))


def test_a_backward_in_c_loops_drops_no_derivative_in_silence(built):
    x = leaf(2.0)
    y = built.Product.apply(x, x) + x * x
    (slope,) = torch.autograd.grad(y, x, create_graph=True)
    with pytest.raises(RuntimeError, match="twice Product"):
        slope.backward()
    seed = torch.ones_like(x)
    with forward_ad.dual_level(), pytest.raises(RuntimeError, match="tangent"):
        torch.autograd.grad(y, x, forward_ad.make_dual(seed, seed), retain_graph=True)
    with pytest.raises(RuntimeError, match="vmap"):
        torch.autograd.grad(y, x, seed[None], is_grads_batched=True)


@pytest.mark.parametrize("transform", ["grad", "vmap"])
def test_transforms_are_refused(built, transform):
    with pytest.raises(RuntimeError, match="Cube.*setup_context"):
        getattr(torch.func, transform)(built.Cube.apply)(torch.ones(1))


def test_a_python_function_carries_it_into_transforms(built):
    class Square(torch.autograd.Function):
        forward = staticmethod(lambda x: built.Product.apply(x, x))
        setup_context = staticmethod(lambda ctx, inputs, output: ctx.save_for_backward(*inputs))
        backward = staticmethod(lambda ctx, grad: 2 * ctx.saved_tensors[0] * grad)

    assert torch.func.grad(Square.apply)(leaf(3.0).detach()[0]).item() == 6.0


def test_elements_are_reached_only_where_that_is_safe(built):
    unaligned = np.zeros(17, np.uint8)[1:].view(np.float64)
    unaligned[:] = 3
    product = built.Product.apply(torch.from_numpy(unaligned), torch.tensor([1, 2]))
    assert product.tolist() == [3.0, 6.0]
    with pytest.raises(RuntimeError, match="one shape"):
        built.Product.apply(torch.ones(2), torch.ones(3))
    for bad in (None, 2.0, torch.tensor([1j])):
        with pytest.raises(TypeError, match="tensor"):
            built.Product.apply(torch.ones(1), bad)
    for bad in (torch.ones(2), torch.ones(4, dtype=torch.float64)[::2]):
        with pytest.raises(RuntimeError, match="contiguous.*float64"):
            built.FloorInPlace.apply(bad, 2.0)
    with pytest.raises(RuntimeError, match="read-only"):
        built.FloorInPlace.apply(torch.from_numpy(np.frombuffer(bytes(8))), 2.0)


def test_the_profiler_and_anomaly_mode_see_it(built):
    x = leaf(0.0)
    with profile() as profiler, torch.autograd.set_detect_anomaly(True):
        y = built.Product.apply(x, x + torch.inf)
        with pytest.raises(RuntimeError, match="ProductBackward.*nan"):
            with pytest.warns(UserWarning, match=r"y = built\.Product"):
                y.backward(torch.zeros_like(y))
    assert {"Product", "ProductBackward"} <= {event.name for event in profiler.function_events}


def test_graphs_are_freed_however_long_or_cyclic(built):
    with collector_off():
        x = y = leaf(1.0)
        for _ in range(100_000):
            y = built.Product.apply(y, x)
        gone = weakref.ref(x)
        del x, y
        assert gone() is None
        y = built.Cube.apply(leaf())
        y.grad_fn.output, gone = y, weakref.ref(y)
        del y
        gc.collect()
        assert gone() is None


def test_compile_keeps_it_a_call(delegate):
    calls = []

    def forward(x):
        calls.append(x.item())
        return x * 2, {}

    compiled = torch.compile(lambda x: delegate(forward, x + 1) + 1, fullgraph=True)
    assert [compiled(torch.tensor(float(n))).item() for n in range(3)] == [3, 5, 7]
    assert calls == [1, 2, 3]
