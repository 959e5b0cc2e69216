"""Backward passes: their arguments, and the loop that drives the core's task."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import ContextVar, copy_context
from typing import Any

from pyautograd._C.engine.task import GraphTask
from pyautograd._C.graph.edge import GradientEdge
from pyautograd._C.graph.state import thread_state
from pyautograd._C.graph.tensor import Tensor, open_handles

Ends = Tensor | GradientEdge | Iterable[Tensor | GradientEdge]
Gradients = Tensor | Sequence[Tensor | None] | None

# Each nested pass takes several frames of Python's stack, so every so many move to a fresh one.
_PASSES_PER_THREAD = 40
_MAX_NESTING = 10_000
# What runs this thread's passes in place of the loop below; `compiled_autograd` sets it.
_runner: ContextVar[Callable[[GraphTask], None] | None] = ContextVar("runner", default=None)


def _drive(task: GraphTask) -> None:
    with task:
        runner = _runner.get()
        if runner is not None:
            runner(task)
        while task.run_batch():
            pass  # between batches, Python handles signals and switches threads
        for callback in task.callbacks:  # which may queue more
            callback()


def _drive_on_fresh_stack(task: GraphTask) -> None:
    import threading  # few programs nest this deep

    caller = thread_state()
    errors: list[BaseException] = []
    finished = threading.Event()

    def work() -> None:
        thread_state().copy_from(caller)
        try:
            _drive(task)
        except BaseException as error:
            errors.append(error)
        finally:
            finished.set()

    run = copy_context().run
    threading.Thread(target=run, args=(work,), name="pyautograd-backward", daemon=True).start()
    try:
        finished.wait()
    except BaseException:
        task.cancelled = True
        finished.wait()
        raise
    if errors:
        raise errors.pop()


def _run(task: GraphTask) -> list[Tensor | None]:
    depth = task.depth
    if depth == 0 or depth % _PASSES_PER_THREAD or not thread_state().multithreading:
        _drive(task)
    elif depth < _MAX_NESTING:
        _drive_on_fresh_stack(task)
    else:
        raise RecursionError(f"backward passes nest at most {_MAX_NESTING} deep")
    return task.captured


def queue_callback(callback: Callable[[], object]) -> None:
    """Call `callback()` when the backward pass in progress has run all its nodes."""
    task = thread_state().task
    if task is None:
        raise RuntimeError("Final callbacks can only be installed during backward pass.")
    if not callable(callback):
        raise TypeError(f"a callback must be callable, but got {type(callback).__name__}")
    task.callbacks.append(callback)


def _as_tuple(ends: Any) -> tuple[Any, ...]:
    if type(ends) is Tensor:
        return (ends,)
    ends = open_handles(ends)
    if type(ends) is tuple:
        return ends
    if isinstance(ends, (Tensor, GradientEdge)):
        return (ends,)
    return tuple(ends.values() if isinstance(ends, Mapping) else ends)


def _gradients(grads: Any, count: int) -> tuple[Any, ...]:
    if grads is None:
        return (None,) * count
    return tuple(grads) if isinstance(grads, (tuple, list)) else (grads,)


def _keeps_graph(retain_graph: bool | None, create_graph: bool) -> bool:
    keep = create_graph if retain_graph is None else retain_graph
    if keep not in (True, False) or create_graph not in (True, False):
        raise TypeError("retain_graph and create_graph must be bools")
    return keep


def backward(
    tensors: Ends,
    grad_tensors: Gradients = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    grad_variables: Gradients = None,
    inputs: Ends | Mapping[str, Tensor] | None = None,
) -> None:
    """Accumulate the gradients of `tensors` into the `.grad` of the leaves, or of `inputs`.

    `grad_tensors` weights each of `tensors`, and may be left out for scalars. The graph's saved
    tensors are freed unless `retain_graph`; with `create_graph`, the gradients have a history.
    """
    if grad_variables is not None:
        if grad_tensors is not None:
            raise RuntimeError("grad_variables is an old name for grad_tensors; pass only one")
        grad_tensors = grad_variables
    outputs = _as_tuple(tensors)
    ends = None if inputs is None else _as_tuple(inputs)
    if ends is not None and not ends:
        raise RuntimeError("`inputs` argument to `backward()` cannot be empty.")
    keep = _keeps_graph(retain_graph, create_graph)
    _run(GraphTask(outputs, _gradients(grad_tensors, len(outputs)), ends, keep, create_graph, True))


def grad(
    outputs: Ends,
    inputs: Ends | Mapping[str, Tensor],
    grad_outputs: Gradients = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    is_grads_batched: bool = False,
    materialize_grads: bool = False,
) -> Any:
    """Return the gradient of `outputs` for each of `inputs`, leaving every `.grad` alone.

    An input that the outputs do not depend on is an error, unless `allow_unused` (which gives
    None) or `materialize_grads` (zeros). With `is_grads_batched`, each of `grad_outputs` has a
    leading dimension, and so has each result. The rest is as in `backward`.
    """
    if not only_inputs:
        raise ValueError("only_inputs=False is not supported; use backward() to accumulate")
    if materialize_grads and allow_unused is False:
        raise ValueError(
            "Expected allow_unused to be True or not passed when materialize_grads=True"
        )
    roots, ends = _as_tuple(outputs), _as_tuple(inputs)
    if not ends:
        raise ValueError("grad requires non-empty inputs.")
    if materialize_grads and not all(isinstance(end, Tensor) for end in ends):
        raise RuntimeError("materialize_grads cannot be used when an input is a GradientEdge")
    seeds = _gradients(grad_outputs, len(roots))
    keep = _keeps_graph(retain_graph, create_graph)
    if is_grads_batched:
        found = _batched(
            lambda *rows: _run(GraphTask(roots, rows, ends, keep, create_graph, False)), seeds
        )
    else:
        found = _run(GraphTask(roots, seeds, ends, keep, create_graph, False))
    for position, gradient in enumerate(found):
        if gradient is not None:
            continue
        if materialize_grads:
            batch = (
                [len(seed) for seed in seeds if seed is not None][:1] if is_grads_batched else []
            )
            shape = (*batch, *ends[position].shape)
            found[position] = ends[position].new_zeros(shape, requires_grad=bool(create_graph))
        elif not allow_unused:
            raise RuntimeError(
                f"The differentiated Tensor at index {position} appears to not have been used in "
                "the graph. Set allow_unused=True if this is the desired behavior."
            )
    return dict(zip(inputs, found, strict=True)) if isinstance(inputs, Mapping) else tuple(found)


def _batched(pull: Callable[..., list[Tensor | None]], seeds: tuple[Any, ...]) -> list[Any]:
    """`pull` for each row of the seeds, vectorised. A gradient that is None stays None."""
    from pyautograd._transforms.batched_seeds import map_rows  # few programs need it

    present: list[bool] = []

    def pull_present(*rows: Tensor | None) -> list[Tensor]:
        found = pull(*rows)
        present.extend(each is not None for each in found)
        return [each for each in found if each is not None]

    stacked = iter(map_rows(pull_present, seeds))
    return [next(stacked) if is_present else None for is_present in present]
