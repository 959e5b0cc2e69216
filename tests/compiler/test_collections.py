"""What the cycle collector runs during a recording is no part of the function."""

import gc
import time

import pyautograd as pa


class Timed:
    def __init__(self):
        self.itself = self

    def __del__(self):
        time.perf_counter()


def test_callbacks_and_finalisers_that_read_the_clock_do_not_stop_compilation():
    phases = []

    def callback(phase, info):
        phases.append((phase, time.perf_counter()))

    @pa.compile(fullgraph=True)
    def f(x):
        for _ in range(50):
            x = [[x + 1]][0][0]
        # A free-threaded build counts its allocations 512 at a time.
        return [[x] for _ in range(2000)][0][0]

    thresholds, before = gc.get_threshold(), list(gc.callbacks)
    gc.collect()
    Timed()
    gc.callbacks.append(callback)
    gc.set_threshold(1, 0)  # without the 0, a free-threaded build waits for the heap to grow
    try:
        assert [f(pa.zeros(())).item() for _ in range(3)] == [50] * 3
    finally:
        gc.set_threshold(*thresholds)
        gc.callbacks.remove(callback)
    assert phases and gc.callbacks == before
