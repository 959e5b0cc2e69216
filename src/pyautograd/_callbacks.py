"""Everything in Python that the core uses. None of it is imported until the core asks."""

from pyautograd import _C
from pyautograd._C import callbacks
from pyautograd._lazy import lazy_names

callbacks.HOMES.update(
    Delegate=".autograd._derived_rules:Delegate",
    Function=".autograd.function:Function",
    apply_to_arrays="._C.api.ndarray:apply_to_arrays",
    apply_under=".autograd._under_levels:apply_under",
    backward=".autograd.engine:backward",
    conversions="._escapes:conversions",
    exchange="._exchange",
    grad=".autograd.engine:grad",
    introspection=".autograd._introspection",
    make_on_meta="._C.dispatch.meta:make_on_meta",
    matrix_norm=".linalg:matrix_norm",
    numpy_protocols=".numpy._routines",
    profiler=".autograd.profiler",
    random=".random",
    return_types=".return_types",
    run_audited=".autograd._backward_audit:run_audited",
    run_audited_jvp=".autograd._backward_audit:run_audited_jvp",
    shape_rules="._C.ops.shape_rules:RULES",
    tensor_repr="._printing:tensor_repr",
)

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
_getattr, _dir = lazy_names(_C.__name__, ("_autograd", "_functions"), _MEMBERS)
vars(_C).update(__getattr__=_getattr, __dir__=_dir)
