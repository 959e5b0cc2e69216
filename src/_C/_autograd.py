"""The private names of `torch._C._autograd` that programs rely on."""

from pyautograd.autograd._introspection import (
    SavedTensor,
    _get_current_graph_task_keep_graph,
    _get_sequence_nr,
)
from pyautograd.autograd.profiler import _profiler_enabled

__all__ = [
    "SavedTensor",
    "_get_current_graph_task_keep_graph",
    "_get_sequence_nr",
    "_profiler_enabled",
]
