"""Forward mode with the work that does not depend on the tangents done once."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from pyautograd._C.graph.state import thread_state
from pyautograd._compiler.executor import TieredExecutor
from pyautograd._compiler.recorder import Policy, Recorder
from pyautograd._compiler.validate import obstacles
from pyautograd._pytree import unflatten
from pyautograd.func._arguments import ALL, BoundCall, matching_tensors
from pyautograd.func._forward import push


def linearize(func: Callable[..., Any], *primals: Any) -> tuple[Any, Callable[..., Any]]:
    """Return ``func(*primals)`` and a function that multiplies its Jacobian there with tangents.

    That function takes a tangent for each primal, and runs only the operators that depend on them.
    It calls ``func`` again instead if ``linearize`` ran inside a transform, a dual level or a
    tracer, or if a custom ``jvp`` reads or changes a tangent's memory or gives it to a Function.
    """
    call = BoundCall("linearize", func, primals, {}, ALL)
    point = [primal.clone() for primal in call.primals]
    seeds = [primal.new_zeros(primal.shape) for primal in point]
    state, recorder = thread_state(), Recorder(Policy(dependents_only=True))
    is_traced = any(isinstance(each, Recorder) for each in state.observers)
    if is_traced or state.level is not None or state.dual is not None:
        recorder.omit("it runs inside a transform or another recording")
    with recorder:
        for seed in seeds:
            recorder.add_input(seed)
        outputs, pushed, structure, _ = push(call, seeds, has_aux=False)
    is_constant = [recorder.add_output(each).origin == "captured" for each in pushed]
    replay = None if any(obstacles(recorder)) else TieredExecutor(recorder.graph)
    layout = call.structure

    def multiply(*tangents: Any) -> Any:
        leaves = matching_tensors("linearize", "tangent", tangents, point, layout)
        for position, (leaf, primal) in enumerate(zip(leaves, point, strict=True)):
            if leaf.dtype != primal.dtype:
                raise RuntimeError(
                    f"linearize: tangent {position} must have dtype {primal.dtype}, like its "
                    f"primal, but has {leaf.dtype}."
                )
        if replay is not None:
            results = zip(replay(*[leaf.contiguous() for leaf in leaves]), is_constant, strict=True)
            return unflatten(structure, [x.clone() if shared else x for x, shared in results])
        args = unflatten(layout, [primal.clone() for primal in point])
        again = BoundCall("linearize", func, args, {}, ALL)
        return unflatten(structure, push(again, leaves, has_aux=False)[1])

    return unflatten(structure, outputs), multiply
