"""Compiled backward: its cache, its inputs, its compiler, and its agreement with the engine."""

import contextlib
import gc
import sys
import threading
import types
import weakref

import numpy as np
import pytest

import pyautograd as pa
from pyautograd import compiled_autograd
from pyautograd.autograd import Function
from pyautograd.compiled_autograd import cache_info, enable
from pyautograd.testing import assert_close


@pytest.fixture(autouse=True)
def empty_cache():
    compiled_autograd.cache_clear()


def leaf(*values, dtype=pa.float64):
    return pa.tensor(values or (1.0, 2.0, 3.0), dtype=dtype, requires_grad=True)


def counts():
    return cache_info().hits, cache_info().misses


def gradient(loss, x=None, compiler=None):
    x = leaf() if x is None else x
    with enable(compiler):
        loss(x).sum().backward()
    return x.grad.tolist()


def kinds_of(loss):
    graphs = []
    gradient(loss, compiler=lambda graph: graphs.append(graph) or graph)
    return [node.kind() for node in graphs[0].nodes()]


def function(backward, lift=True, **members):
    """An identity whose `apply(x, attributes)` sets those on the ctx."""

    def forward(ctx, x, attributes):
        ctx.save_for_backward(x)
        for name, value in attributes.items():
            setattr(ctx, name, value)
        return x.clone()

    methods = {"forward": forward, "backward": lambda ctx, g: (backward(ctx, g), None), **members}
    namespace = {name: staticmethod(method) for name, method in methods.items()}
    return type("Custom", (Function,), {**namespace, "_compiled_autograd_should_lift": lift})


def test_one_structure_is_one_program_whatever_the_values():
    for scale in (2.0, 3.0, -0.5):
        x = leaf(scale, 1.0)
        assert gradient(lambda x, k=scale: x * x * k, x) == [2 * scale * scale, 2 * scale]
    assert counts() == (2, 1)


def hooked(x):
    x.register_hook(lambda grad: grad)
    return x


@pytest.mark.parametrize(
    "other",
    [
        lambda x: x.cos() * x.exp(),
        lambda x: (y := x.sin()) * y.exp(),
        lambda x: x.sin() * x.detach().exp(),
        lambda x: hooked(x.sin()) * x.exp(),
        lambda x: hooked(x).sin() * x.exp(),
    ],
    ids=["node type", "edges", "constant operand", "hook", "leaf hook"],
)
def test_structure_splits_the_cache(other):
    gradient(lambda x: x.sin() * x.exp())
    x = leaf()
    assert gradient(other) == pytest.approx(pa.grad(other(x).sum(), x)[0].tolist())
    assert counts() == (0, 2)


def test_shapes_dtypes_and_flags_split_the_cache():
    gradient(pa.sin)
    gradient(pa.sin, leaf(1.0, 2.0))
    gradient(pa.sin, leaf(dtype=pa.float32))
    with enable():
        leaf().sin().sum().backward(retain_graph=True)
        pa.grad((x := leaf()).sin().sum(), x)
    assert counts() == (0, 5)


def test_the_settings_of_built_in_nodes_are_not_confused():
    assert gradient(lambda x: x**4) == [4, 32, 108]
    assert gradient(lambda x: x**5) == [5, 80, 405]
    assert gradient(lambda x: x[0]) == [1, 0, 0]
    assert gradient(lambda x: x[2]) == [0, 0, 1]
    assert gradient(lambda x: x[pa.tensor([0, 0])]) == [2, 0, 0]
    assert gradient(lambda x: x[pa.tensor([1, 2])]) == [0, 1, 1]


def test_operands_that_were_one_tensor_while_tracing_need_not_be():
    first, second = leaf().detach(), leaf(5.0, 6.0, 7.0).detach()
    assert gradient(lambda x: x * first * first) == [1, 4, 9]
    assert gradient(lambda x: x * first * second) == [5, 12, 21]
    assert counts() == (1, 1)


def test_built_in_nodes_become_flat_operators():
    assert kinds_of(lambda x: x.sin().exp()) == [
        "autograd::Fetch",
        *("aten::expand", "aten::mul", "aten::cos", "aten::mul"),
        "autograd::Deliver",
        "autograd::Evaluate",
    ]


def test_hooks_are_inputs():
    for scale in (2, 5):

        def loss(x, scale=scale):
            y = x * 1
            y.register_hook(lambda grad: grad * scale)
            return y

        assert gradient(loss) == [scale] * 3
    assert counts() == (1, 1)


@pytest.mark.parametrize("lift", [True, False])
def test_the_cache_keeps_nothing_of_a_pass_alive(lift):
    custom = function(lambda ctx, g: g * ctx.weight * ctx.saved_tensors[0], lift)
    x, hook, weight = leaf(), lambda grad: grad, pa.ones(3)
    memory = np.ones(3)
    y = custom.apply(x * pa.from_numpy(memory), {"weight": weight})
    x.register_hook(hook)
    alive = [weakref.ref(each) for each in (x, hook, weight, memory, y.grad_fn)]
    gc.disable()
    try:
        with enable():
            y.sum().backward()
        del x, y, hook, weight, memory
        assert [each() for each in alive] == [None] * 5
    finally:
        gc.enable()


def test_a_lifted_backward_is_called_with_the_live_ctx():
    seen = []

    def backward(ctx, grad):
        seen.append((ctx, ctx._is_compiled_autograd_tracing()))
        return grad * ctx.scale

    custom = function(backward)
    for scale in (2, 3):
        x = leaf()
        y = custom.apply(x, {"scale": scale})
        assert gradient(lambda _, y=y: y, x) == [scale] * 3
        assert seen.pop() == (y.grad_fn, False) and not seen
    assert counts() == (1, 1)


def test_a_traced_backward_runs_once_and_is_guarded_on_what_it_reads():
    tracing = []

    def backward(ctx, grad):
        tracing.append(ctx._is_compiled_autograd_tracing())
        return grad * ctx.scale * ctx.saved_tensors[0] * getattr(ctx, "sign", 1)

    custom = function(backward, lift=False)

    def run(value, **attributes):
        return gradient(lambda x: custom.apply(x, attributes), leaf(value))

    assert run(1.0, scale=2, unread=0) == [2]
    assert run(5.0, scale=2, unread=object()) == [10]
    assert (tracing, counts()) == ([True], (1, 1))
    assert run(1.0, scale=3) == [3]
    assert run(1.0, scale=3, sign=-1) == [-3]
    assert run(4.0, scale=2) == [8]
    assert (tracing, counts()) == ([True] * 3, (2, 3))


def test_a_traced_backward_sees_which_tensors_require_grad():
    class Product(Function):
        _compiled_autograd_should_lift = False

        @staticmethod
        def forward(ctx, x, y):
            ctx.save_for_backward(x, None, y)
            return x * y

        @staticmethod
        def backward(ctx, grad):
            x, _, y = ctx.saved_tensors
            return grad * y if x.requires_grad else None, grad * x * ctx.needs_input_grad[1]

    assert gradient(lambda x: Product.apply(x, x.detach())) == [1, 2, 3]
    assert gradient(lambda x: Product.apply(x.detach(), x)) == [1, 2, 3]
    assert gradient(lambda x: Product.apply(x * 2, x)) == [4, 8, 12]


@pytest.mark.parametrize(
    ("name", "pack", "unpack"),
    [
        ("weight", lambda t: t, lambda held: held),
        ("weights", lambda t: {"a": [t, 1]}, lambda held: held["a"][0]),
        ("_compiled_autograd_backward_state", lambda t: t, lambda held: held),
        ("_compiled_autograd_backward_state", lambda t: types.SimpleNamespace(t=t), lambda s: s.t),
    ],
)
def test_tensors_on_a_traced_ctx_are_inputs(name, pack, unpack):
    calls = []
    custom = function(lambda ctx, g: calls.append(1) or g * unpack(getattr(ctx, name)), lift=False)
    for value in (2.0, 7.0):
        attributes = {name: pack(pa.full((3,), value))}
        assert gradient(lambda x, a=attributes: custom.apply(x, a)) == [value] * 3
    assert (calls, counts()) == ([1], (1, 1))


@pytest.mark.parametrize("lift", [True, False])
@pytest.mark.parametrize("use", [lambda n: n, int], ids=["in arithmetic", "as an int"])
def test_dynamic_sizes_do_not_split_the_cache(lift, use):
    custom = function(
        lambda ctx, g: g * (1 / use(ctx._get_compiled_autograd_symints()[0])),
        lift,
        _compiled_autograd_key=lambda ctx: (ctx._autograd_function_id, ctx.size),
    )
    for size in (3, 7):
        assert gradient(lambda x, n=size: custom.apply(x, {"size": n})) == [1 / size] * 3
    assert counts() == (1, 1)


def test_the_first_item_of_a_functions_key_splits_the_cache():
    plain = [function(lambda ctx, g: g) for _ in range(2)]
    keys = [custom.apply(leaf(), {}).grad_fn._compiled_autograd_key() for custom in plain]
    assert keys[0] != keys[1] and [type(item) for item in keys[0]] == [int]
    custom = function(lambda ctx, g: g, _compiled_autograd_key=lambda ctx: (ctx.identity,))
    for identity in (1, 2, 1):
        gradient(lambda x, i=identity: custom.apply(x, {"identity": i}))
    assert counts() == (1, 2)


@pytest.mark.parametrize("key", [(), [1], (1, 2.0)])
def test_a_bad_key_is_refused(key):
    custom = function(lambda ctx, g: g, _compiled_autograd_key=lambda ctx: key)
    with pytest.raises(TypeError, match="CustomBackward.*tuple of ints"):
        gradient(lambda x: custom.apply(x, {}))


def _count_on_ctx(ctx, grad):
    ctx.log.append(1)
    return grad * ctx.saved_tensors[0] * len(ctx.log)


def _set_attribute(ctx, grad):
    ctx.value = ctx.saved_tensors[0]
    return grad * ctx.value


def _catch_everything(ctx, grad):
    try:
        return grad * ctx.saved_tensors[0].item()
    except Exception:
        return grad


@pytest.mark.parametrize(
    "backward",
    [
        lambda ctx, g: g * ctx.saved_tensors[0].item(),
        lambda ctx, g: g * pa.from_numpy(ctx.saved_tensors[0].detach().numpy()),
        lambda ctx, g: g * ctx.array,
        lambda ctx, g: g * ctx.total.add_(ctx.saved_tensors[0].detach()),
        _count_on_ctx,
        _set_attribute,
        _catch_everything,
    ],
)
def test_a_backward_that_cannot_be_traced_is_called(backward):
    custom = function(backward, lift=False)
    for value in (2.0, 5.0):
        attributes = {"array": np.array([value]), "total": pa.zeros(1), "log": []}
        assert gradient(lambda x, a=attributes: custom.apply(x, a), leaf(value)) == [value]


def test_tracing_draws_no_random_numbers():
    custom = function(lambda ctx, g: g * pa.rand(3), lift=False)
    pa.manual_seed(0)
    expected = pa.rand(3).tolist()
    pa.manual_seed(0)
    assert gradient(lambda x: custom.apply(x, {})) == expected


def test_the_compiler_gets_each_graph_once_and_its_callable_runs():
    graphs, runs = [], []

    def compiler(graph):
        graphs.append(graph)
        return lambda *inputs: runs.append(1) or graph(*inputs)

    for _ in range(3):
        assert gradient(lambda x: x * x, compiler=compiler) == [2, 4, 6]
    assert (len(graphs), len(runs)) == (1, 3)
    assert "aten::mul" in str(graphs[0]) and "MulBackward0" in str(graphs[0])
    gradient(lambda x: x * x)
    assert (len(runs), counts()) == (3, (2, 2))


@pytest.mark.parametrize(
    ("compiler", "error", "words"),
    [
        (3, TypeError, "callable or None"),
        (lambda graph: None, TypeError, "must return a callable"),
        (lambda graph: lambda *inputs: None, RuntimeError, "left gradients uncomputed"),
        (lambda graph: 1 / 0, ZeroDivisionError, "zero"),
    ],
)
def test_a_bad_compiler_changes_nothing(compiler, error, words):
    x = leaf()
    loss = (x * x).sum()
    with pytest.raises(error, match=words), enable(compiler):
        loss.backward()
    loss.backward()
    assert x.grad.tolist() == [2, 4, 6]


def test_a_program_cannot_run_twice_or_after_its_pass():
    kept = []

    def compiler(graph):
        def run(*inputs):
            graph(*inputs)
            kept.append(lambda: graph(*inputs))
            with pytest.raises(RuntimeError, match="only once"):
                graph(*inputs)

        return run

    assert gradient(hooked, compiler=compiler) == [1, 1, 1]
    with pytest.raises(RuntimeError, match="in progress"):
        kept[0]()


def test_the_cache_is_bounded():
    limit = cache_info().maxsize
    for size in range(1, limit + 10):
        gradient(pa.neg, leaf(*[1.0] * size))
    assert cache_info().currsize == limit


@pytest.mark.skipif(
    getattr(sys.flags, "thread_inherit_context", False), reason="a new thread copies the context"
)
def test_it_is_on_only_in_the_block_and_its_thread():
    with enable():
        worker = threading.Thread(target=lambda: leaf().sum().backward())
        worker.start()
        worker.join()
    leaf().sum().backward()
    assert counts() == (0, 0)


def _every_hook(log):
    x = leaf()
    y = x.sin()
    z = (y * 2).exp()
    y.retain_grad()
    for name, register in [
        ("post", y.grad_fn.register_hook),
        ("pre", y.grad_fn.register_prehook),
        ("tensor", y.register_hook),
        ("accumulated", x.register_post_accumulate_grad_hook),
        ("leaf", x.register_hook),
    ]:
        register(lambda *_, name=name: log.append((name, y.grad is None, x.grad is None)))
    z.sum().backward()
    return x.grad, y.grad


def _hook_that_adds_hooks(log):
    x = leaf()
    early = x.exp()
    late = (early * 2).sin()

    def add(_):
        early.register_hook(lambda grad: log.append("added") or grad * 3)
        x.register_hook(lambda grad: grad + 1)

    late.register_hook(add)
    late.sum().backward()
    return x.grad


def _missing_gradient(log):
    x, w = leaf(), leaf()
    dropped = function(lambda ctx, g: None).apply((x * w).log(), {})
    (dropped + w * w).sum().backward()
    return x.grad, w.grad


def _changed_before(log):
    x, w = leaf(), leaf()
    y = x.exp()
    loss = (y * 2 + w).sum()
    y.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation") as caught:
        loss.backward()
    log.append(str(caught.value))
    return x.grad, w.grad


def _changed_by_a_hook(log):
    x = leaf()
    y = x.exp()
    z = (y * 2).sin()
    z.register_hook(lambda grad: (y.detach().add_(1), grad)[1])
    with pytest.raises(RuntimeError, match="modified by an inplace operation") as caught:
        z.sum().backward()
    log.append(str(caught.value))


def _freed_node_by_node(log):
    x, memory = leaf(), np.ones(3)
    alive = weakref.ref(memory)
    y = x.sin()
    loss = (y * pa.from_numpy(memory)).sum()
    del memory
    y.register_hook(lambda _: log.append(alive() is None))
    loss.backward(retain_graph=True)
    loss.backward()
    with pytest.raises(RuntimeError, match="a second time"):
        loss.backward()
    return x.grad


def _unpack_hooks(log):
    x = leaf()
    with pa.autograd.graph.saved_tensors_hooks(pa.clone, lambda t: log.append("unpack") or t):
        loss = x.sin().cos().sum()
    loss.backward()
    return x.grad


def _second_derivative(log):
    x = leaf()
    (first,) = pa.grad((x**3).sum(), x, create_graph=True)
    return first, pa.grad(first.sum(), x)


def _some_inputs(log):
    x, w = leaf(), leaf()
    middle = x * w
    found = pa.grad((middle.tanh() * w).sum(), (middle, x), retain_graph=True)
    middle.sum().backward(inputs=[w])
    return found, x.grad, w.grad


def _nested(log):
    def backward(ctx, grad):
        with pa.enable_grad():
            x = ctx.saved_tensors[0].detach().requires_grad_()
            return pa.grad(x.sin(), x, grad)[0]

    x = leaf()
    function(backward, lift=False).apply(x * 2, {}).sum().backward()
    return x.grad


def _views_and_writes(log):
    x = pa.linspace(0, 1, 3000, dtype=pa.float64).requires_grad_()
    y = x * 2
    y[5:9] = x[:4].exp()
    first, _, third = y[:6].clone().chunk(3)
    (y.sum() + (first * third).sum() + x[7] + x[:3].floor().sum()).backward()
    return x.grad


def _gradient_changed_by_its_owner(log):
    (flat,) = pa.grad((x := leaf()).floor().sum(), x)
    return flat.add_(1)


@pytest.mark.parametrize(
    "scenario",
    [
        _every_hook,
        _hook_that_adds_hooks,
        _missing_gradient,
        _changed_before,
        _changed_by_a_hook,
        _freed_node_by_node,
        _unpack_hooks,
        _second_derivative,
        _some_inputs,
        _nested,
        _views_and_writes,
        _gradient_changed_by_its_owner,
    ],
)
def test_it_does_what_the_engine_does(scenario):
    runs = []
    for mode in (contextlib.nullcontext, enable, enable):
        log = []
        with mode():
            runs.append((scenario(log), log))
    for result, log in runs[1:]:
        assert_close(result, runs[0][0])
        assert log == runs[0][1]
    assert cache_info().misses
