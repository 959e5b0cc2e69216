"""`jit.trace`: its replay, its graph and its warnings."""

import contextlib
import threading
import weakref

import numpy as np
import pytest

import pyautograd as pa
from pyautograd import jit
from pyautograd.autograd import Function
from pyautograd.testing import assert_close

pytestmark = pytest.mark.filterwarnings("error")


def leaf(*values):
    return pa.tensor(values or (1.0, 2.0, 3.0), dtype=pa.float64, requires_grad=True)


def counted(function):
    def call(*args, **kwargs):
        call.count += 1
        return function(*args, **kwargs)

    call.count = 0
    return call


def kinds(graph):
    return [node.kind() for node in graph.nodes()]


class Affine(Function):
    @staticmethod
    def forward(ctx, x, scale, shift):
        ctx.scale = scale
        return x * scale + shift, "label", x.sum()

    @staticmethod
    def backward(ctx, grad, _, total):
        return grad * ctx.scale * 10 + total, None, grad


class Increment(Function):
    @staticmethod
    def forward(ctx, x):
        ctx.mark_dirty(x)
        return x.add_(1)

    @staticmethod
    def backward(ctx, grad):
        return grad


def test_a_trace_replays_differentiably_without_calling_the_function():
    def model(x, w):
        y = (x * w).sin()
        y[1:].mul_(x[:2])
        with pa.no_grad():
            scale = x.sum()
        return {"loss": (y * scale).sum(), "parts": [y, 3]}

    watched = counted(model)
    traced = jit.trace(watched, (pa.ones(3, dtype=pa.float64), leaf()))
    x, w = leaf(0.3, -0.2, 0.5), leaf()
    ours, theirs = traced(x, w), model(x, w)
    assert_close(ours, theirs)
    assert_close(pa.grad(ours["loss"], (x, w)), pa.grad(theirs["loss"], (x, w)))
    assert watched.count == 1


def test_higher_derivatives_and_transforms_pass_through():
    traced = jit.trace(lambda x: (x.sin() * x).sum(), leaf())
    assert pa.autograd.gradgradcheck(traced, (leaf(),))
    rows = pa.randn(4, 3, dtype=pa.float64)
    assert_close(pa.vmap(pa.func.grad(traced))(rows), rows.cos() * rows + rows.sin())
    narrow = rows[:, :2]
    assert_close(pa.vmap(traced)(narrow), (narrow.sin() * narrow).sum(1))


def test_the_graph_can_be_walked_and_printed():
    graph = jit.trace(lambda x, y: (x * y + 2).sum(), (pa.ones(2, 1), leaf())).graph
    assert kinds(graph) == ["aten::mul", "prim::Constant", "aten::add", "aten::sum"]
    product, two, total, last = graph.nodes()
    assert product.inputs() == graph.inputs() and last.outputs() == graph.outputs()
    assert next(graph.nodes()) is product
    assert total.inputs() == [product.output(), two.output()]
    assert (product.output().shape, product.output().dtype) == ((2, 3), pa.float64)
    assert "%2 : float64(2, 3) = aten::mul(%0, %1)" in str(graph)


def test_a_function_is_one_node_with_a_subgraph():
    traced = jit.trace(lambda x, y: Affine.apply(x, 2.5, y)[::2], (leaf(), leaf()))
    call, unpack = traced.graph.nodes()
    assert kinds(traced.graph) == ["prim::PythonOp", "prim::TupleUnpack"]
    assert (call.pyobj(), call.pyname(), call.s("module")) == (Affine, "Affine", __name__)
    assert (call.scalar_args(), call.cconv(), call.i("inplace")) == ([2.5], "dcd", 0)
    assert unpack.inputs() == call.outputs()
    assert [value.shape for value in unpack.outputs()] == [(3,), None, ()]
    assert kinds(call.g("Subgraph"))[:4] == [
        "prim::Constant",
        "aten::mul",
        "aten::add",
        "aten::sum",
    ]
    assert "^Affine(2.5)" in str(traced.graph) and "aten::mul" in str(traced.graph)
    x = leaf()
    assert pa.grad(traced(x, leaf())[0].sum(), x)[0].tolist() == [25] * 3


def test_a_function_that_works_in_place():
    traced = jit.trace(lambda x: Increment.apply(x * 2), leaf())
    assert traced.graph.nodes()[-1].i("inplace") == 1
    assert traced(leaf(4.0, 5.0, 6.0)).tolist() == [9, 11, 13]


def test_a_functions_forward_may_leave_the_tensor_world():
    class Cumulative(Function):
        @staticmethod
        def forward(ctx, x):
            return pa.from_numpy(np.cumsum(x.detach().numpy()))

    assert jit.trace(Cumulative.apply, leaf())(leaf(1.0, 1.0, 1.0)).tolist() == [1, 2, 3]


@pytest.mark.parametrize("traceable", [False, True])
def test_is_traceable_says_whether_backward_stays_a_call(traceable):
    calls = []

    class Square(Function):
        is_traceable = traceable

        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * x

        @staticmethod
        def backward(ctx, grad):
            calls.append(1)
            return 2 * grad * ctx.saved_tensors[0]

    traced = jit.trace(lambda x: pa.grad(Square.apply(x).sum(), x, create_graph=True)[0], leaf())
    x = leaf(4.0, 5.0, 6.0)
    assert traced(x).tolist() == [8, 10, 12]
    assert len(calls) == (1 if traceable else 2)
    assert ("prim::PythonOpBackward" in kinds(traced.graph)) != traceable
    assert pa.grad(traced(x).sum(), x)[0].tolist() == [2, 2, 2]
    assert Function.is_traceable is False


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * 2 if x.sum() > 0 else x,
        lambda x: x * (x[0].item() * 2),
        lambda x: x * x.tolist()[1],
        lambda x: x * int(x[1].long()),
        lambda x: x * x.numpy()[1],
    ],
)
def test_a_python_value_warns_and_is_frozen(function):
    with pytest.warns(jit.TracerWarning, match="might not generalize") as caught:
        traced = jit.trace(function, pa.tensor([1.0, 2.0]))
    assert caught[0].filename == __file__
    assert traced(pa.tensor([-5.0, -6.0])).tolist() == [-10, -12]


def test_printing_a_tensor_does_not_warn():
    assert jit.trace(lambda x: (repr(x), x + 1)[1], leaf())(leaf()).tolist() == [2, 3, 4]


def test_check_inputs_finds_a_frozen_branch():
    with pytest.warns(jit.TracerWarning) as caught:
        jit.trace(lambda x: x if x > 0 else -x, leaf(1.0), check_inputs=[leaf(2.0), leaf(-1.0)])
    differences = [str(each.message) for each in caught if "differs" in str(each.message)]
    assert len(differences) == 1 and "check_inputs[1]" in differences[0]


def test_other_shapes_dtypes_and_constants_get_their_own_trace():
    watched = counted(lambda x, power=1: x.sum() ** power / len(x))
    traced = jit.trace(watched, pa.ones(2))
    for _ in range(2):
        assert traced(pa.ones(4, 3)).item() == 3
        assert traced(pa.ones(2, dtype=pa.float64)).dtype == pa.float64
        assert traced(pa.ones(2), power=3).item() == 4
    assert watched.count == 4 and traced.graph.inputs()[0].shape == (2,)


def test_shapes_that_depend_on_values_are_not_frozen():
    for select in (lambda x: x[x > 0], lambda x: x.nonzero()):
        traced = jit.trace(lambda x, f=select: x.sum() / len(f(x)), pa.tensor([1.0, 0.0]))
        assert traced(pa.tensor([1.0, 3.0])).item() == 2


@pytest.mark.parametrize("mode", [pa.no_grad, pa.inference_mode, contextlib.nullcontext])
def test_a_trace_is_differentiable_whatever_mode_it_was_made_in(mode):
    example = leaf()
    with mode():
        traced = jit.trace(lambda x: (x * x).sum(), example)
    x = leaf()
    assert pa.grad(traced(x), x)[0].tolist() == [2, 4, 6]
    with pa.no_grad():
        assert not traced(x).requires_grad


def test_an_example_that_is_also_used_elsewhere_stays_apart():
    w = leaf()
    traced = jit.trace(lambda x, y: x * w - y, (w, w))
    assert traced(leaf(2.0, 2.0, 2.0), leaf(1.0, 1.0, 1.0)).tolist() == [1, 3, 5]


def test_a_modules_parameters_are_live():
    layer = pa.nn.Linear(2, 1)
    traced = jit.trace(layer, pa.ones(3, 2))
    with pa.no_grad():
        layer.weight.fill_(2)
    x = pa.randn(3, 2)
    assert_close(traced.forward(x), layer(x))
    traced(x).sum().backward()
    assert [parameter.grad is None for parameter in traced.parameters()] == [False, False]


def test_writes_to_inputs_and_random_draws_happen_on_each_call():
    traced = jit.trace(lambda x: x.add_(1) * 0 + pa.rand(2), pa.zeros(2))
    x = pa.zeros(2)
    assert not pa.equal(traced(x), traced(x))
    assert x.tolist() == [2, 2]


def _closes_over(x):
    doubled = x * 2

    class Closure(Function):
        @staticmethod
        def forward(ctx, x):
            return x + doubled

    return Closure.apply(x)


def _in_container(x):
    class First(Function):
        @staticmethod
        def forward(ctx, tensors):
            return tensors[0] * 3

    return First.apply([x.detach()])


def _accumulates(x):
    w = leaf()
    (w * x.detach() * 3).sum().backward()
    return w.grad


@pytest.mark.parametrize("function", [_closes_over, _in_container, _accumulates])
def test_what_cannot_be_replayed_warns_and_runs_the_function(function):
    with pytest.warns(jit.TracerWarning, match="cannot be replayed"):
        traced = jit.trace(function, leaf())
    assert traced(leaf(4.0, 5.0, 6.0)).tolist() == [12, 15, 18]


def test_tracing_is_per_thread_and_ends_with_an_error():
    seen = []

    def function(x):
        worker = threading.Thread(target=lambda: seen.append((jit.is_tracing(), x.exp().shape)))
        worker.start()
        worker.join()
        seen.append(jit.is_tracing())
        return x.sin()

    assert kinds(jit.trace(function, leaf()).graph) == ["aten::sin"]
    with pytest.raises(ZeroDivisionError):
        jit.trace(lambda x: 1 / 0, leaf())
    assert seen == [(False, (3,)), True] and not jit.is_tracing()


def test_a_trace_inside_a_trace_is_inlined():
    inner = jit.trace(pa.sin, leaf())
    outer = jit.trace(lambda x: inner(x).exp(), example_kwarg_inputs={"x": leaf()})
    assert kinds(outer.graph) == ["aten::sin", "aten::exp"]
    assert_close(outer(x=leaf(0.1, 0.2, 0.3)), leaf(0.1, 0.2, 0.3).sin().exp())


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: jit.trace(3, ()), TypeError, "only a callable"),
        (lambda: jit.trace(lambda: [{}], (), strict=True), RuntimeError, "strict=False"),
        (lambda: jit.trace(pa.sin), TypeError, "needs example_inputs"),
        (lambda: jit.trace(pa.sin, np.ones(2)), TypeError, "ndarray as an argument"),
        (lambda: jit.trace(lambda x: iter([x]), leaf()), TypeError, "as a result"),
        (lambda: pa.vmap(lambda x: jit.trace(pa.sin, x))(leaf()), RuntimeError, "transform"),
    ],
)
def test_bad_arguments(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_a_parameter_that_a_registry_knows_is_passed_as_itself():
    known, other, seen = leaf(), leaf(4.0, 5.0, 6.0), []
    registry = weakref.ref(known)

    def product(x):
        seen.append(x is registry())
        return x * registry()

    traced = jit.trace(product, known)
    with pa.no_grad():
        known.add_(1)
    assert_close(pa.grad(traced(known).sum(), known)[0], 2 * known.detach())
    assert_close(traced(other), other * known)
    assert seen == [True, False]


def test_a_library_installed_outside_site_packages_is_not_searched(tmp_path, run_python):
    # Following the globals of libraries' idle code would lead through the whole process.
    for package in ("library", "own"):
        (tmp_path / package).mkdir()
        (tmp_path / package / "__init__.py").write_text(
            "import numpy\ntable = numpy.ones(1)\ndef idle():\n    return table\n"
        )
    (tmp_path / "library-1.dist-info").mkdir()
    (tmp_path / "library-1.dist-info" / "RECORD").write_text("library/__init__.py,,\n")
    program = (
        "import library, own\n"
        "from pyautograd._compiler.state.scan import Reach\n"
        "print([len(Reach([each.idle]).ndarrays) for each in (library, own)])"
    )
    assert run_python("-c", program).strip() == "[0, 1]"
