"""Repeating a feature, or an error, leaves no object, memory or reference behind."""

import contextlib
import copy
import gc
import pickle
import sys
import sysconfig
import warnings

import numpy as np
import pytest

import pyautograd as pa
from pyautograd._C.memory.array import slab_usage
from pyautograd.autograd import forward_ad, grad, graph
from pyautograd.autograd.function import once_differentiable
from pyautograd.utils.checkpoint import checkpoint
from tests._C.bad_input import ROWS, make_names
from tests._C.function.test_function_errors import FAULTS
from tests._C.functions import define_functions
from tests._C.support import Boom, boom, function, leaf

REPEATS = 10_000
SLACK = 200  # The interpreter's own counts drift by less, and a leak adds one each time.
ROUNDS = 4  # A cache stops growing in one of them, and a leak never does.


def double(ctx, x):
    return x * 2


def hooked(tensor, register, hook):
    register(tensor)(hook)
    return tensor


def within(manager, action):
    with manager:
        return action()


NAMES = {
    **define_functions(pa),
    **{f.__name__: f for f in (boom, checkpoint, grad, hooked, within)},
    "pa": pa,
    "np": np,
    "copy": copy,
    "pickle": pickle,
    "graph": graph,
    "fw": forward_ad,
    "Once": function(forward=double, backward=once_differentiable(double)),
    "BadForward": function(forward=boom),
    "BadBackward": function(forward=double, backward=boom),
    "array": np.ones(3),
    "same": lambda value, *rest: value,
}
FEATURES = [
    "(x * x + 1).sin().sum().backward()",
    "(x.expand(70, 3) * 2).mean().backward()",
    "(x @ x).backward()",
    "pa.cat([x, x, x, x]).unbind()[2].backward()",
    "(x[[0, 0]].sum() + x[x > 1].sum() + x[::-1][0]).backward()",
    "x.clone()[1:].mul_(x[0]).sum().backward()",
    "pa.zeros(3).index_put_((pa.tensor([1]),), x[:1]).sum().backward()",
    "(x * array).sum().backward(), pa.from_numpy(array).numpy()",
    "np.sum(np.sin(x)).backward()",
    "x.softmax(0).max(0).values.backward()",
    "pa.linalg.solve(x.diag(), x).sum().backward()",
    "grad(grad((x**3).sum(), x, create_graph=True)[0].sum(), x)",
    "Exp.apply(Square.apply(x)).sum().backward()",
    "DoubleInPlace.apply(TwoScales.apply(Identity.apply(x))[1][:]).sum().backward()",
    "grad(Once.apply(x).sum(), x, create_graph=True)",
    "hooked(x * 2, lambda y: y.register_hook, same).sum().backward()",
    "hooked(x * 2, lambda y: y.grad_fn.register_hook, same).sum().backward()",
    "x.register_hook(same).remove()",
    "(y := x * 2).retain_grad(), y.sum().backward()",
    "(x * x).grad_fn._saved_self, (x * 2).grad_fn.next_functions, (x * 2).grad_fn(x)",
    "within(graph.saved_tensors_hooks(same, same), x.exp).sum().backward()",
    "within(fw.dual_level(), lambda: Square.apply(fw.make_dual(x, x))[1:].sin())",
    "within(pa.inference_mode(), x.exp), within(pa.no_grad(), x.t)",
    "pa.func.vmap(pa.func.grad(pa.sin))(x)",
    "checkpoint(pa.exp, x, use_reentrant=False).sum().backward()",
    "pickle.loads(pickle.dumps(x)), copy.copy(x), pa.from_dlpack(x.detach())",
    "pa.nn.Parameter(x.data).sum().backward()",
]
ERRORS = [
    "BadForward.apply(x)",
    "(BadBackward.apply(x) * x).sum().backward()",
    "hooked(x * 2, lambda y: y.register_hook, boom).sum().backward()",
    "hooked(x * 2, lambda y: y.register_hook, pa.sum).sum().backward()",
    "within(graph.saved_tensors_hooks(boom, same), x.exp)",
    "within(graph.saved_tensors_hooks(same, boom), x.exp).sum().backward()",
    "x.exp().add_(1).sum().backward()",
    "(y := x.exp().sum()).backward(), y.backward()",
    "x[1:].add_(1)",
    "grad(x.sum(), x * 2)",
    "pa.empty(2**54)",
    "pa.func.vmap(boom)(x)",
]


def census(watched):
    gc.collect()
    counts = {"objects": len(gc.get_objects()), "blocks": sys.getallocatedblocks()}
    counts["slab blocks"] = slab_usage()[0]
    return counts | {f"references to {w!r}": sys.getrefcount(w) for w in watched}


def assert_flat(action, repeats=REPEATS, watched=()):
    # Counts that sink are as bad: they end in a crash.
    watched = (*watched, None, True, False, (), pa.Tensor, pa.float64, np.dtype(np.float64))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        action()
        for _ in range(ROUNDS):
            before = census(watched)
            for _ in range(repeats):
                action()
            changes = {what: n - before[what] for what, n in census(watched).items()}
            changes = {what: n for what, n in changes.items() if abs(n) > SLACK}
            if not changes:
                break
    assert changes == {}


@pytest.fixture(autouse=True, scope="module")
def small_heap():
    """Hide what is alive already from the collector, which keeps a census quick."""
    gc.collect()
    gc.freeze()


def failing(action):
    def run():
        with contextlib.suppress(Exception):
            action()
            pytest.fail("this was meant to raise")

    return run


@pytest.mark.parametrize("source", FEATURES + ERRORS)
def test_nothing_is_left_behind(source):
    x = leaf()
    action = eval(f"lambda: ({source})", {**NAMES, "x": x})
    if source in ERRORS:
        with pytest.raises((Boom, RuntimeError, MemoryError)):
            action()
        action = failing(action)
    assert_flat(action, watched=(x, NAMES["array"], NAMES["same"], NAMES["Square"]._backward_cls))


def test_no_bad_call_leaves_anything_behind():
    names = make_names(pa)
    actions = [failing(eval(f"lambda: {source}", names)) for source, _ in ROWS]
    assert_flat(lambda: [action() for action in actions], repeats=2 * SLACK)


@pytest.mark.skipif(
    bool(sysconfig.get_config_var("Py_GIL_DISABLED")),
    reason="each case makes a class, of which a free-threaded build keeps some memory",
)
def test_no_misused_function_leaves_anything_behind():
    actions = [failing(fault[0]) for fault in FAULTS.values()]
    with forward_ad.dual_level():
        assert_flat(lambda: [action() for action in actions], repeats=2 * SLACK)


def test_a_leak_would_be_seen():
    kept = []
    with pytest.raises(AssertionError, match="objects"):
        assert_flat(lambda: kept.append(leaf()), repeats=2 * SLACK)
