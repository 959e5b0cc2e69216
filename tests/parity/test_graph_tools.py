"""Each scenario runs on both libraries, and what it observes must agree."""

import importlib
import inspect
from functools import partial

import pytest
import torch

import pyautograd


def plain(value):
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    return round(value, 9) if isinstance(value, float) else value


def raised(action):
    with pytest.raises(Exception) as caught:
        action()
    return next(kind for kind in caught.type.__mro__ if kind.__module__ == "builtins")


def leaf(lib):
    return lib.tensor([0.5, -1.0, 2.0], dtype=lib.float64, requires_grad=True)


def checkpoints(lib):
    return importlib.import_module(f"{lib.__name__}.utils.checkpoint")


def on_both(scenario):
    """Turn `scenario(lib, ...)`, which returns its observations, into a test of the rest."""

    def test(**case):
        assert plain(scenario(pyautograd, **case)) == plain(scenario(torch, **case))

    test.__signature__ = inspect.signature(partial(scenario, None))
    return test


@pytest.mark.parametrize("name", ["sin", "exp", "tanh", "sum", "neg", "clone"])
@on_both
def test_what_operators_pack_and_when(lib, name):
    log = []

    def pack(tensor):
        log.append(["pack", tensor.tolist(), tensor.requires_grad, lib.is_grad_enabled()])
        return tensor.detach() * 2

    def unpack(packed):
        log.append("unpack")
        return packed

    x = leaf(lib)
    with lib.autograd.graph.saved_tensors_hooks(pack, unpack):
        y = (getattr(lib, name)(x) * x).sum()
    log.append("forward done")
    (slope,) = lib.autograd.grad(y, x, create_graph=True)
    return sorted(log, key=lambda entry: str(plain(entry))), slope, slope.requires_grad


@on_both
def test_gradient_edges(lib):
    x = leaf(lib)
    y = x.exp().clone()
    edges = [lib.autograd.graph.get_gradient_edge(t) for t in (x, y, y.unbind()[2])]
    y.mul_(x)
    loss = y.sin().sum()
    to_edges = lib.autograd.grad(loss, edges, retain_graph=True, allow_unused=True)
    from_edge = lib.autograd.grad(edges[1], x, lib.ones_like(x), retain_graph=True)
    return [edge.output_nr for edge in edges], to_edges, from_edge


@pytest.mark.parametrize("mode", ["all", "any"])
@on_both
def test_multi_grad_hooks_and_callbacks(lib, mode):
    a, b, unused = leaf(lib), leaf(lib), leaf(lib)
    product = a * b.exp()
    log = []

    def hook(grads):
        log.append([grads, a.grad is None, b.grad is None])
        lib.autograd.Variable._execution_engine.queue_callback(lambda: log.append(b.grad.tolist()))

    with lib.autograd.graph.register_multi_grad_hook([a, b, product, unused], hook, mode=mode):
        product.sin().sum().backward(retain_graph=True)
        product.sum().backward(inputs=[b], retain_graph=True)
    product.sum().backward()
    return log


@on_both
def test_allowed_mutation(lib):
    x = leaf(lib)
    with lib.autograd.graph.allow_mutation_on_saved_tensors():
        y = x.clone()
        loss = (y * y).sum()
        y.sin_()
        (loss + y.sum()).backward()
    return x.grad, y


@on_both
def test_increment_version(lib):
    y = leaf(lib).exp()
    lib.autograd.graph.increment_version([y, y[0]])
    return y._version, raised(y.sum().backward)


@pytest.mark.filterwarnings("ignore:Error detected")
@on_both
def test_errors(lib):
    graph, checkpoint = lib.autograd.graph, checkpoints(lib).checkpoint

    def within(*blocks, then=lambda: None):
        with blocks[0]:
            return within(*blocks[1:], then=then) if blocks[1:] else then()

    def differs():
        lengths = iter([3, 2])
        y = checkpoint(lambda x: x[: next(lengths)].sin(), leaf(lib), use_reentrant=False)
        y.sum().backward()

    x = leaf(lib)
    mutation = graph.allow_mutation_on_saved_tensors
    actions = [
        lambda: graph.get_gradient_edge(lib.ones(1)),
        lambda: graph.register_multi_grad_hook([x], print, mode="some"),
        lambda: graph.increment_version(3),
        lambda: within(graph.disable_saved_tensors_hooks("no"), graph.save_on_cpu()),
        lambda: within(graph.save_on_cpu(), graph.disable_saved_tensors_hooks("no")),
        lambda: within(mutation(), mutation()),
        lambda: within(mutation(), then=x.sin).sum().backward(),
        lambda: lib.autograd.Variable._execution_engine.queue_callback(print),
        lambda: within(lib.autograd.set_detect_anomaly(True), then=x.sqrt().sum().backward),
        lambda: checkpoint(lib.sin, x, use_reentrant=True, debug=True),
        lambda: checkpoint(lib.sin, input=x, use_reentrant=True),
        lambda: checkpoint(lib.sin, x, use_reentrant=False, determinism_check="some"),
        lambda: lib.autograd.grad(checkpoint(lib.sum, x, use_reentrant=True), x),
        differs,
    ]
    return [raised(action) for action in actions]


@pytest.mark.parametrize("early_stop", [False, True])
@pytest.mark.filterwarnings("ignore:None of the inputs")
@pytest.mark.parametrize("inner", [False, True], ids=["inner-recorded", "inner-reentrant"])
@pytest.mark.parametrize("outer", [False, True], ids=["outer-recorded", "outer-reentrant"])
@on_both
def test_nested_checkpoints_run_the_same_code(lib, outer, inner, early_stop):
    module = checkpoints(lib)
    x, weight = leaf(lib), leaf(lib)
    log = []

    def step(y):
        log.append("step begins")
        y = (y * weight).sin()
        log.append("step ends")
        return y

    def segment(y):
        log.append("segment begins")
        y = module.checkpoint(step, y.exp(), use_reentrant=inner).cos()
        y = module.checkpoint(step, y, use_reentrant=inner)
        log.append("segment ends")
        return y

    with module.set_checkpoint_early_stop(early_stop):
        module.checkpoint(segment, x, use_reentrant=outer).sum().backward()
    return x.grad, weight.grad, log


@on_both
def test_higher_derivatives_through_a_checkpoint(lib):
    x = leaf(lib)
    result = checkpoints(lib).checkpoint(lambda y: (y * y).sin().exp(), x, use_reentrant=False)
    derivatives = []
    for _ in range(3):
        (result,) = lib.autograd.grad(result.sum(), x, create_graph=True)
        derivatives.append(result)
    return derivatives


@pytest.mark.parametrize("use_reentrant", [False, True])
@pytest.mark.parametrize("segments", [1, 2, 5])
@on_both
def test_checkpoint_sequential(lib, segments, use_reentrant):
    order = []

    def step(number, y):
        order.append(number)
        return (y + number).sin()

    x = leaf(lib)
    steps = [partial(step, number) for number in range(5)]
    checkpoints(lib).checkpoint_sequential(steps, segments, x, use_reentrant).sum().backward()
    return x.grad, order


@pytest.mark.parametrize("early_stop", [False, True])
@on_both
def test_backward_inside_nested_checkpoints(lib, early_stop):
    module, calls = checkpoints(lib), []
    checkpointed = lambda f: lambda x: module.checkpoint(f, x, use_reentrant=False)

    def derivative(f):
        return lambda x: lib.autograd.grad(f(x).sum(), x, create_graph=True)[0]

    def function(x):
        calls.append(1)
        return x.sin().exp().sin()

    with module.set_checkpoint_early_stop(early_stop):
        for _ in range(3):
            function = checkpointed(derivative(checkpointed(function)))
        result = derivative(function)(leaf(lib))
    return result, len(calls)


@on_both
def test_a_hook_runs_backward_over_the_checkpoint_that_it_is_in(lib):
    def function(a):
        x = a.sin()
        return x, x.cos().exp().sum()

    a = leaf(lib)
    x, loss = checkpoints(lib).checkpoint(function, a, use_reentrant=False)

    def hook(grads):
        handle.remove()
        x.backward(lib.ones_like(x), retain_graph=True)

    handle = loss.grad_fn.register_prehook(hook)
    loss.backward(retain_graph=True)
    return a.grad


@on_both
def test_what_a_pass_says_about_itself(lib):
    a, b = leaf(lib), leaf(lib)
    left, right = a.sin(), b.exp()
    loss = (left * right + left).sum()
    log = []

    def hook(grad):
        log.append([node.name() for node in lib._C._current_graph_task_execution_order()])
        log.append([lib._C._will_engine_execute_node(t.grad_fn) for t in (left, right)])
        log.append([lib._C._current_autograd_node().name(), lib.autograd._is_checkpoint_valid()])

    loss.register_hook(hook)
    with lib.autograd.set_multithreading_enabled(False):
        loss.backward(retain_graph=True, inputs=[b])
        loss.backward()
    return log


@pytest.mark.parametrize(
    "call",
    ["a * b", "a * 2", "a / b", "a**2", "a**b", "a @ b", "a.exp()", "a[[1]]", "a.softmax(0)"],
)
@on_both
def test_the_tensors_that_nodes_show(lib, call):
    node = eval(call, {"a": leaf(lib).exp(), "b": leaf(lib)}).grad_fn
    raw = [name for name in dir(node) if name.startswith("_raw_saved_")]
    return [[name, getattr(node, name.removeprefix("_raw"))] for name in raw]
