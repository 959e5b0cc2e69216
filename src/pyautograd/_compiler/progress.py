"""Telling someone at a terminal that a long build is under way."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_FEWEST_OPERATORS = 50_000  # a shorter build is not worth a thread
_QUIET_SECONDS = 2.0
_PERIOD = 0.5


def _show(operators: int, done: threading.Event) -> None:
    start, line = time.monotonic(), ""
    while not done.wait(_PERIOD if line else _QUIET_SECONDS):
        seconds = time.monotonic() - start
        line = f"compile: building {operators:,} operators, {seconds:.0f} s (func.scan is quicker)"
        print(f"\r{line}", end="", file=sys.stderr, flush=True)
    if line:
        print(f"\r{' ' * len(line)}\r", end="", file=sys.stderr, flush=True)


@contextmanager
def progress(operators: int) -> Iterator[None]:
    """Keep a line on the terminal while the block runs, once it has taken a few seconds."""
    if operators < _FEWEST_OPERATORS or sys.stderr is None or not sys.stderr.isatty():
        yield
        return
    done = threading.Event()
    thread = threading.Thread(target=_show, args=(operators, done), daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
