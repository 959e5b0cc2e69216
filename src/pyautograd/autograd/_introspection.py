"""Questions about the backward pass in progress, under the private names that PyTorch has."""

from __future__ import annotations

import heapq
from collections import Counter
from itertools import count

from pyautograd._C.engine.task import GraphTask, current_node, current_task
from pyautograd._C.graph.node import Node, peek_sequence_nr
from pyautograd._C.graph.saved import SavedVariable

SavedTensor = SavedVariable
_current_autograd_node = current_node
_get_sequence_nr = peek_sequence_nr


def _running_task(asker: str) -> GraphTask:
    task = current_task()
    if task is None:
        raise RuntimeError(f"{asker} should only be called during the backward pass")
    return task


def _current_graph_task_id() -> int:
    """A number for the backward pass in progress, or -1 outside any."""
    task = current_task()
    return -1 if task is None else task.id


def _get_current_graph_task_keep_graph() -> bool:
    """Whether the saved tensors will outlast the backward pass in progress, if there is one."""
    task = current_task()
    return task is None or task.keep_graph


def _is_checkpoint_valid() -> bool:
    """Whether every backward pass in progress accumulates into all leaves."""
    task = current_task()
    while task is not None and not task.has_inputs:
        task = task.outer
    return task is None


def _will_engine_execute_node(node: Node) -> bool:
    """Whether the backward pass in progress runs `node` or takes its gradients."""
    task = _running_task("_will_engine_execute_node")
    if not isinstance(node, Node):
        raise RuntimeError(f"_will_engine_execute_node expects an grad_fn, but got {node!r}")
    return task.will_execute(node)


def _current_graph_task_execution_order() -> list[Node]:
    """The nodes of the backward pass in progress, in order. Leaves ready together may swap."""
    task = _running_task("_current_graph_task_execution_order")
    targets = {
        node: [each for each, _ in node.next_functions if each and task.will_execute(each)]
        for node in task.nodes()
    }
    pending = Counter(target for some in targets.values() for target in some)
    arrivals = count()
    ready = [(-node._sequence_nr(), next(arrivals), node) for node in targets if not pending[node]]
    heapq.heapify(ready)
    order = []
    while ready:
        order.append(heapq.heappop(ready)[-1])
        for target in targets[order[-1]]:
            pending[target] -= 1
            if not pending[target]:
                heapq.heappush(ready, (-target._sequence_nr(), next(arrivals), target))
    return order
