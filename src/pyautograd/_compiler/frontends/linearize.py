"""The front end of `func.linearize`: only what depends on the tangents is recorded."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from pyautograd._C.graph.state import thread_state
from pyautograd._C.graph.tensor import Tensor
from pyautograd._compiler.executor import TieredExecutor
from pyautograd._compiler.recorder import Policy, Recorder
from pyautograd._compiler.validate import obstacles


def record_dependents(
    function: Callable[[], tuple[Any, Sequence[Tensor]]], inputs: Sequence[Tensor]
) -> tuple[Any, Callable[..., list[Tensor]] | None]:
    """Call `function`, which gives a result and some outputs, and return that result.

    With it comes what computes the outputs from other `inputs`, or None if the record has gaps.
    """
    state = thread_state()
    is_traced = any(isinstance(each, Recorder) for each in state.observers)
    if is_traced or state.level is not None or state.dual is not None:
        return function()[0], None
    with Recorder(Policy(dependents_only=True)) as recorder:
        for tensor in inputs:
            recorder.add_input(tensor)
        result, outputs = function()
    values = [recorder.add_output(output) for output in outputs]
    if any(obstacles(recorder)):
        return result, None
    run = TieredExecutor(recorder.graph)
    return result, lambda *others: [
        output.clone() if value.origin == "captured" else output
        for output, value in zip(run(*others), values, strict=True)
    ]
