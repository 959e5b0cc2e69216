"""The private names of `torch._C._autograd` that programs rely on."""

from pyautograd._C import callbacks

__all__ = [
    "SavedTensor",
    "_get_current_graph_task_keep_graph",
    "_get_sequence_nr",
    "_profiler_enabled",
]

SavedTensor = callbacks.introspection.SavedTensor
_get_current_graph_task_keep_graph = callbacks.introspection._get_current_graph_task_keep_graph
_get_sequence_nr = callbacks.introspection._get_sequence_nr
_profiler_enabled = callbacks.profiler._profiler_enabled
