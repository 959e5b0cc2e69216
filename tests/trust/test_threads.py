"""Threads, signals, fork and exit."""

import contextlib
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import pyautograd as pa
from pyautograd.autograd import forward_ad, grad
from pyautograd.autograd.graph import saved_tensors_hooks
from tests._C.support import Square, function, leaf, run_script

THREADS = 4
# Kernels keep the GIL on the first size and release it on the second.
SIZES = pytest.mark.parametrize(("size", "repeats"), [(3, 300), (100_000, 15)])
MODES = [
    contextlib.nullcontext,
    forward_ad.dual_level,
    lambda: saved_tensors_hooks(lambda t: t, lambda t: t),
    contextlib.nullcontext,
]
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and interval timers")


@pytest.fixture(autouse=True)
def frequent_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(interval)


def together(work):
    start = threading.Barrier(THREADS, timeout=60)

    def run(number):
        start.wait()
        return work(number)

    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(run, range(THREADS)))


@SIZES
@pytest.mark.parametrize("create_graph", [False, True])
def test_a_shared_leaf_loses_no_gradient(size, repeats, create_graph):
    x = pa.ones(size, dtype=pa.float64, requires_grad=True)

    def work(number):
        for _ in range(repeats):
            with MODES[number]():
                (Square.apply(x) + x * 3).sum().backward(create_graph=create_graph and number > 1)

    together(work)
    assert (x.grad == 5 * THREADS * repeats).all()


@SIZES
def test_a_shared_graph_loses_no_gradient(size, repeats):
    x = pa.ones(size, dtype=pa.float64, requires_grad=True)
    middle, calls = x * 2, []
    middle.retain_grad()
    middle.register_hook(lambda g: calls.append(None))
    loss = (middle * middle).sum() + middle[:].sum()
    together(lambda _: [loss.backward(retain_graph=True) for _ in range(repeats)])
    assert len(calls) == THREADS * repeats
    assert (middle.grad == 5 * len(calls)).all() and (x.grad == 10 * len(calls)).all()


def test_passes_over_one_graph_keep_their_own_inputs():
    xs = [leaf(number + 1) for number in range(THREADS)]
    y = sum(Square.apply(x) for x in xs)
    for _ in range(50):
        y = y * 1 + 0
    found = together(lambda n: {grad(y, xs[n], retain_graph=True)[0].item() for _ in range(200)})
    assert found == [{2}, {4}, {6}, {8}]


@SIZES
def test_a_race_to_free_a_graph_gives_the_answer_or_the_error(size, repeats):
    x = pa.ones(size, dtype=pa.float64, requires_grad=True)
    losses = [(Square.apply(x * x) * x).sum() for _ in range(repeats)]

    def work(_):
        for loss in losses:
            try:
                assert (grad(loss, x)[0] == 5).all()
            except RuntimeError as error:
                assert "a second time" in str(error)

    together(work)


def test_swapping_data_under_a_running_kernel_is_safe():
    x = pa.zeros(100_000)

    def work(number):
        for step in range(40):
            if number % 2:
                x.data = pa.full((100_000,), float(step))
            else:
                y = x + 0
                assert y[0] == y[-1]

    together(work)


def test_a_long_kernel_lets_other_threads_run():
    x, started, ticks = pa.ones(2_000_000), threading.Event(), []
    helper = threading.Thread(target=lambda: started.wait() and ticks.append(None))
    helper.start()
    sys.setswitchinterval(1000)  # Now only a kernel can hand over the GIL.
    started.set()
    for _ in range(2000):
        x.exp()
        if ticks:
            break
    assert ticks
    helper.join()


def test_backward_nests_two_thousand_deep_in_several_threads():
    def backward(ctx, g):
        if ctx.depth == 0:
            return g, None
        with pa.enable_grad():
            x = leaf(1)
            return grad(nested.apply(x, ctx.depth - 1), x, g)[0] + 1, None

    nested = function(
        forward=lambda ctx, x, depth: setattr(ctx, "depth", depth) or x * 1, backward=backward
    )

    def work(_):
        x = leaf(1)
        return grad(nested.apply(x, 2000), x)[0].item()

    assert together(work) == [2001] * THREADS


@posix_only
@pytest.mark.parametrize(("size", "length"), [(1, 100_000), (100_000, 200)])
def test_ctrl_c_stops_a_pass_of_built_in_nodes(size, length):
    x = pa.ones(size, requires_grad=True)
    y = x
    for _ in range(length):
        y = y * 1.0
    y = y.sum()
    # No Python code runs between this hook and the leaf, so only the engine can notice the signal.
    y.register_hook(lambda g: signal.setitimer(signal.ITIMER_REAL, 1e-4) and None)
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            y.backward(retain_graph=True)
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert x.grad is None and pa.is_grad_enabled()
    x.sum().backward()
    assert (x.grad == 1).all()


@posix_only
def test_ctrl_c_reaches_a_pass_on_a_helper_thread(run_python):
    output = run_script(
        run_python,
        """
        import signal, threading

        def descend(depth):
            if depth == 100:
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            while True:
                with pa.enable_grad():
                    x = pa.ones((), requires_grad=True)
                if depth < 100:
                    x.register_hook(lambda g: descend(depth + 1))
                x.backward()

        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            descend(0)
        except KeyboardInterrupt:
            print("stopped", pa.is_grad_enabled())
        """,
    )
    assert output == "stopped True"


@posix_only
def test_a_forked_child_can_use_graphs_while_its_parent_is_busy(run_python):
    output = run_script(
        run_python,
        """
        import os, threading

        pa.set_num_threads(3)
        x = pa.ones(500_000, requires_grad=True)
        loss = (x * x).sum()
        done = threading.Event()

        def busy():
            while not done.is_set():
                loss.backward(retain_graph=True)

        def child_is_right():
            child = os.fork()
            if child == 0:
                os._exit(0 if (pa.grad(loss, x, retain_graph=True)[0] == 2).all() else 1)
            return os.waitpid(child, 0)[1] == 0

        thread = threading.Thread(target=busy)
        thread.start()
        answers = [child_is_right() for _ in range(10)]
        inside = pa.ones((), requires_grad=True)
        inside.register_hook(lambda g: answers.append(child_is_right()))
        inside.backward()
        done.set()
        print(answers.count(True))
        """,
    )
    assert output == "11"


def test_graphs_modes_and_running_passes_do_no_harm_at_exit(run_python):
    output = run_script(
        run_python,
        """
        import atexit, threading

        x = pa.ones(200_000, requires_grad=True)
        chain = x[:1]
        for _ in range(50_000):
            chain = chain.sin()
        chain.register_hook(lambda g: chain)
        started = threading.Event()

        def forever():
            while True:
                (x * x).sum().backward()
                started.set()

        class Late:
            def __del__(self, x=x, chain=chain):
                (x * 2)[0] + chain

        late = Late()
        late.itself = late
        threading.Thread(target=forever, daemon=True).start()
        started.wait()
        atexit.register(lambda: print(pa.grad(x[0] * 3, x)[0][0].item()))
        pa.autograd.forward_ad.enter_dual_level()
        dual = pa.autograd.forward_ad.make_dual(x, x)
        """,
    )
    assert output == "3.0"
