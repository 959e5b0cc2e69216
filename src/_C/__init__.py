"""The compiled core, in layers: memory, kernels, graph, dispatch, ops, function, api."""

from pyautograd._lazy import lazy_names as _lazy_names

# The private names of `torch._C` that programs rely on.
_INTROSPECTION = """
    _current_autograd_node _current_graph_task_execution_order _current_graph_task_id
    _will_engine_execute_node
""".split()
_MEMBERS = {
    "_FunctionBase": ".function.pynode",
    "_disabled_torch_function_impl": ".graph.tensor",
    **dict.fromkeys(_INTROSPECTION, "..autograd._introspection"),
}
__getattr__, __dir__ = _lazy_names(__name__, ("_autograd", "_functions"), _MEMBERS)
