"""Compiled functions among threads, signals, terminals and limits."""

import gc
import io
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pyautograd as pa
import pyautograd.numpy as pnp
from pyautograd import derivatives, func
from pyautograd._compiler import blocks, progress
from tests.compiler.support import assert_matches_eager


def increments(x):
    for _ in range(200):
        x = x + 1
    return x


def test_a_write_to_a_detached_clone_stays_in_the_segment():
    def f(x):
        for _ in range(3):
            y = x.clone().detach()
            y[0] = 2.0
            x = x * y.mul_(0.5)
        return x.sum()

    assert "in 1 segment(s)" in assert_matches_eager(f, (3,)).compiled.explain()


def test_too_many_operators_run_eagerly_and_point_to_scan(monkeypatch):
    monkeypatch.setattr(blocks, "MOST_OPERATORS", 100)
    compiled = derivatives.value_and_grad(increments, compile=True)
    with pytest.warns(UserWarning, match=r"more than 100 operators.*func\.scan") as caught:
        assert [compiled(float(x)) for x in range(4)] == [(200.0 + x, 1.0) for x in range(4)]
    assert len(caught) == 1 and "func.scan" in compiled.explain()


class Terminal(io.StringIO):
    def __init__(self):
        super().__init__()
        self.written = threading.Event()

    def isatty(self):
        return True

    def flush(self):
        self.written.set()


def test_a_long_build_shows_a_line_and_erases_it(monkeypatch):
    terminal = Terminal()
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    with progress.progress(60_000):
        assert terminal.written.wait(30)
    *_, line, blanks, rest = terminal.getvalue().split("\r")
    assert line.startswith("compile: building 60,000 operators")
    assert (blanks, rest) == (" " * len(line), "")


def scanned(x):
    return func.scan(lambda c, _: (pnp.sin(c) * x + 0.1, None), x, length=50)[0].sum()


@pytest.mark.parametrize("size", [3, 5000])
@pytest.mark.parametrize("function", [scanned, lambda x: pnp.sum(pnp.sin(x) * x)])
def test_threads_share_a_compiled_gradient(function, size):
    points = [np.full(size, k / 8) for k in range(8)]
    expected = list(map(derivatives.grad(function), points))
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(derivatives.grad(function, compile=True), points * 8))
    np.testing.assert_allclose(found, expected * 8)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer signal")
def test_an_interrupt_stops_a_long_scan():
    endless = pa.compile(lambda x: func.scan(lambda c, _: (c.sin(), None), x, length=10**12)[0])
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.5)
            endless(pa.ones(()))
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    assert derivatives.grad(increments, compile=True)(1.0) == 1


WITHOUT_CODE_PAGES = """
import ctypes, sys
import numpy as np
from pyautograd import derivatives

PR_SET_MDWE, PR_MDWE_REFUSE_EXEC_GAIN = 65, 1
if ctypes.CDLL(None).prctl(PR_SET_MDWE, *map(ctypes.c_ulong, (PR_MDWE_REFUSE_EXEC_GAIN, 0, 0, 0))):
    sys.exit(77)
slope = derivatives.grad(lambda x: (x * x * x + x).sum(), compile=True)
for size in (3, 1000):
    for x in np.random.default_rng(0).random((4, size)):
        np.testing.assert_allclose(slope(x), 3 * x * x + 1)
assert "eagerly" not in slope.explain()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs prctl")
def test_the_interpreter_runs_where_code_pages_are_refused():
    environment = {**os.environ, "PYAUTOGRAD_INTERPRET": "0"}
    command = [sys.executable, "-c", WITHOUT_CODE_PAGES]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if done.returncode == 77:
        pytest.skip("needs Linux 6.3")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("derivative", [derivatives.jacobian, derivatives.hessian])
def test_a_refused_jacobian_takes_one_item_for_each_call(derivative):
    batches = iter(range(1, 9))
    compiled = derivative(lambda x: x * x * next(batches), compile=True)
    with pytest.warns(UserWarning, match="iterator"):
        assert [compiled(1.0) for _ in range(3)] == [2, 4, 6]


@pytest.mark.parametrize("moved", ["datum", "bound"])
def test_the_support_of_a_distribution_is_guarded(moved):
    stats = pytest.importorskip("pyautograd.scipy.stats")
    data = np.ones(2)

    def f(scale):
        return stats.uniform.pdf(data, 0, scale).sum()

    compiled = derivatives.value_and_grad(f, compile=True)
    for value in (1.5, 1.5, 1.6, 1.7, 2.5, 0.5, -1.0, 1.5):
        data[0], scale = (value, 2.0) if moved == "datum" else (1.0, value)
        np.testing.assert_allclose(compiled(scale), derivatives.value_and_grad(f)(scale))


def test_the_collector_keeps_its_thresholds():
    before = gc.get_threshold()
    compiled = pa.compile(lambda x: x * 2 if x.ndim else 1 / 0)
    for _ in range(2):
        compiled(pa.ones(2))
    with pytest.raises(ZeroDivisionError):
        compiled(pa.ones(()))
    assert gc.get_threshold() == before
