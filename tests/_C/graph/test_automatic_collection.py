"""The cycle collector runs as it does without us. No test here may call `gc.collect()`."""

import gc
import sysconfig
import weakref

import pytest

import pyautograd as pa
from tests._C.support import Marker, Square, leaf, run_script


@pytest.fixture(autouse=True)
def collections_follow_the_first_threshold():
    """A free-threaded build also waits for the heap to grow, unless the second threshold is 0."""
    before = gc.get_threshold()
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        gc.set_threshold(before[0], 0)
    yield
    gc.set_threshold(*before)


def chain(x, step):
    for _ in range(30):
        x = step(x)
    return x.sum()


def hooked(x):
    y = x.sin()
    y.register_hook(lambda grad: None)
    return y


def with_saved_tensor_hooks(x):
    with pa.autograd.graph.saved_tensors_hooks(pa.Tensor.detach, lambda packed: packed):
        chain(x, pa.sin).backward()


WORK = {
    "operators": lambda x: chain(x, pa.sin).backward(),
    "dropped-graph": lambda x: chain(x, pa.sin),
    "named-nodes": lambda x: chain(x, lambda y: (z := y.sin(), z.grad_fn)[0]).backward(),
    "saved-variables": with_saved_tensor_hooks,
    "functions": lambda x: chain(x / 10, Square.apply).backward(),
    "hooks": lambda x: chain(x, hooked).backward(),
    "many-tensors": lambda x: [x + 1 for _ in range(200)],
    "transform": lambda x: pa.func.grad(lambda y: chain(y, pa.sin))(x.detach()),
}


def most_cycles_alive(work, steps):
    x, alive, most = leaf(), weakref.WeakSet(), 0
    for _ in range(steps):
        marker = Marker()
        marker.itself = marker
        alive.add(marker)
        del marker
        work(x)
        most = max(most, len(alive))
    return most


@pytest.mark.parametrize("work", WORK.values(), ids=WORK)
def test_other_peoples_cycles_are_collected_during_a_fit(work):
    threshold = max(gc.get_threshold()[0], 700)
    assert most_cycles_alive(work, 4 * threshold) < 2 * threshold


@pytest.mark.parametrize("work", WORK.values(), ids=WORK)
def test_a_freed_graph_takes_from_the_count_only_what_it_added(work):
    x, was_enabled = leaf(), gc.isenabled()
    gc.disable()
    try:
        ballast = [Marker() for _ in range(5_000)]  # the count stops at zero
        work(x)
        before = gc.get_count()[0]
        for _ in range(100):
            work(x)
        assert gc.get_count()[0] - before > -100
        del ballast
    finally:
        if was_enabled:
            gc.enable()


def test_cycles_through_graphs_are_collected():
    alive, most = weakref.WeakSet(), 0
    steps = 4 * max(gc.get_threshold()[0], 700)
    for _ in range(steps):
        x = leaf()
        x.last, x.marker = chain(x, pa.sin), Marker()
        alive.add(x.marker)
        most = max(most, len(alive))
    assert most < steps / 2


def test_assigning_to_any_class_of_the_core_succeeds_or_raises(run_python):
    output = run_script(
        run_python,
        """
        import sys

        x = pa.ones(2, requires_grad=True)
        classes = {type((x * x).grad_fn)}
        for name, module in list(sys.modules.items()):
            if name.startswith("pyautograd._C."):
                classes |= {
                    each for each in vars(module).values()
                    if isinstance(each, type) and each.__module__.startswith("pyautograd")
                }
        for cls in classes:
            for name, value in [("__name__", "Other" * 9), ("__qualname__", "Other" * 9),
                                ("__bases__", cls.__bases__), ("__module__", "other")]:
                try:
                    setattr(cls, name, value)
                except TypeError:
                    continue
                assert getattr(cls, name) == value
        (x * x).sum().backward()
        print(len(classes) > 30, pa.Tensor.__name__ == "Other" * 9, x.grad.tolist())
    """,
    )
    assert output == "True True [2.0, 2.0]"


def long_chain(x, steps):
    for _ in range(steps):
        x = x.sin()
    return x.sum()


def test_large_graphs_in_cycles_are_collected_after_backward():
    """A backward pass lets the next graph go uncounted, but not a pile of them."""
    alive, most, thresholds = weakref.WeakSet(), 0, gc.get_threshold()
    gc.set_threshold(200, min(thresholds[1], 1), 1)
    try:
        for _ in range(60):
            x = leaf()
            x.last, x.marker = long_chain(x, 4_000), Marker()
            x.last.backward()
            alive.add(x.marker)
            most = max(most, len(alive))
    finally:
        gc.set_threshold(*thresholds)
    assert most < 40
