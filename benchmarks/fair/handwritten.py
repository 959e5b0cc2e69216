"""The limit: an adjoint written in C by hand."""

from __future__ import annotations

import ctypes
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.contenders import Step
from benchmarks.fair import models

_COMPILER = ["cc", "-O2", "-march=native", "-fno-math-errno", "-shared", "-fPIC", "-xc", "-"]
_MOST_SECONDS = 60


def build_library(source: str, load: Callable[[str], Any]) -> Any:
    """Compile C, and give what `load` makes of the shared library's path."""
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/library.so"
        command = [*_COMPILER, "-lm", "-o", path]
        subprocess.run(command, input=source, text=True, check=True, timeout=_MOST_SECONDS)
        return load(path)


def rk4(steps: int) -> Step:
    function = build_library(Path(__file__).with_name("rk4.c").read_text(), ctypes.CDLL).rk4
    function.restype = ctypes.c_double
    seen, start = models.rk4_data(steps)
    gradient = np.zeros(6)
    arrays = start, seen, np.zeros(9 * steps), gradient
    pointers = [array.ctypes.data_as(ctypes.c_void_p) for array in arrays]
    sizes = ctypes.c_long(steps), ctypes.c_double(models.TIME_STEP)
    arguments = (*pointers[:2], *sizes, *pointers[2:])
    return lambda: (function(*arguments), gradient)
