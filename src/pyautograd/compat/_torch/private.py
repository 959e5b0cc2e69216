"""The private names of PyTorch that libraries import, over pyautograd's own machinery."""

from __future__ import annotations

import itertools
import multiprocessing
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import pyautograd
from pyautograd import Tensor, func, jit, nn
from pyautograd._C.api.internals import wrapper_of
from pyautograd._C.dispatch.overrides import call_override, overriders_among
from pyautograd._C.graph.state import thread_state
from pyautograd._transforms.vmap import BatchLevel
from pyautograd.compat._environment import always
from pyautograd.compat._torch import foreach
from pyautograd.func._modules import holding
from pyautograd.nn.modules.module import IncompatibleKeys
from pyautograd.nn.modules.windows import _ConvNd
from pyautograd.optim._line_search import Trial, cubic_minimum, strong_wolfe
from pyautograd.utils import data

# autograd.functional


def _as_tuple(inp: Any, arg_name: str | None = None, fn_name: str | None = None) -> Any:
    """`inp` as a tuple. Given the names, that comes after whether it was one already."""
    items = inp if isinstance(inp, tuple) else (inp,)
    if arg_name is None and fn_name is None:
        return tuple(inp) if isinstance(inp, list) else items
    if not all(isinstance(item, Tensor) for item in items):
        raise TypeError(f"The {arg_name} of {fn_name} must be a tensor or a tuple of tensors.")
    return isinstance(inp, tuple), items


def _tuple_postprocess(res: tuple[Any, ...], to_unpack: bool | tuple[bool, bool]) -> Any:
    """Drop the levels of tuples that `_as_tuple` added, given its answer for each level."""
    outer, inner = to_unpack if isinstance(to_unpack, tuple) else (to_unpack, True)
    rows = res if inner else tuple(row[0] for row in res)
    return rows if outer else rows[0]


def _grad_preprocess(inputs: Iterable[Tensor], create_graph: bool, need_graph: bool) -> Any:
    return tuple(
        x.view_as(x) if create_graph and x.requires_grad else x.detach().requires_grad_(need_graph)
        for x in inputs
    )


def _grad_postprocess(inputs: Any, create_graph: bool) -> Any:
    if isinstance(inputs, Tensor):
        return inputs if create_graph else inputs.detach()
    return tuple(_grad_postprocess(each, create_graph) for each in inputs)


def _construct_standard_basis_for(
    tensors: Sequence[Tensor], tensor_numels: Sequence[int]
) -> tuple[Tensor, ...]:
    """The columns of an identity matrix, in a block for each tensor."""
    blocks = pyautograd.eye(sum(tensor_numels)).split(list(tensor_numels), 1)
    return tuple(block.to(x.dtype) for block, x in zip(blocks, tensors, strict=True))


# optim.lbfgs


def _cubic_interpolate(
    x1: Any, f1: Any, g1: Any, x2: Any, f2: Any, g2: Any, bounds: Any = None
) -> float:
    """Where the cubic with these values and slopes is least, by default between the points."""
    a, b = (Trial(float(x), float(f), g, float(g)) for x, f, g in ((x1, f1, g1), (x2, f2, g2)))
    return cubic_minimum(a, b, *map(float, bounds or sorted((a.step, b.step))))


def _strong_wolfe(
    obj_func: Callable[..., tuple[Any, Tensor]],
    x: Any,
    t: Any,
    d: Tensor,
    f: Any,
    g: Tensor,
    gtd: Any,
    c1: float = 1e-4,
    c2: float = 0.9,
    tolerance_change: float = 1e-9,
    max_ls: int = 25,
) -> tuple[float, Tensor, float, int]:
    """The loss, gradient and length of the step found, and the count of evaluations."""
    calls = itertools.count()

    def evaluate(step: float) -> Trial:
        next(calls)
        loss, grad = obj_func(x, step, d)
        return Trial(step, float(loss), grad.clone(), grad.dot(d).item())

    start, reach = Trial(0.0, float(f), g.clone(), float(gtd)), d.abs().max().item()
    best = strong_wolfe(evaluate, start, float(t), reach, max_ls, False, c1, c2, tolerance_change)
    return best.loss, best.grad, best.step, next(calls)


# Transforms and overrides


def _is_wrapped(tensor: Tensor, kind: type = object) -> bool:
    wrapper = wrapper_of(tensor)
    return wrapper is not None and isinstance(wrapper[0], kind)


def _get_unwrapped(tensor: Tensor) -> Tensor:
    wrapper = wrapper_of(tensor)
    if wrapper is None:
        raise RuntimeError("get_unwrapped needs a tensor that a func transform has wrapped.")
    return wrapper[1]


def _has_torch_function(relevant_args: Iterable[Any]) -> bool:
    return bool(overriders_among(relevant_args, {}))


def _handle_torch_function(
    public_api: Callable[..., Any], relevant_args: Iterable[Any], *args: Any, **kwargs: Any
) -> Any:
    return call_override(public_api, overriders_among(relevant_args, {}), args, kwargs)


# Assertions and modules


def _assert(condition: Any, message: str = "") -> None:
    if not condition:
        raise AssertionError(message)


def _check(cond: Any, message: Callable[[], str] | None = None) -> None:
    if not cond:
        raise RuntimeError("The condition of _check is false." if message is None else message())


def _ntuple(n: int, name: str = "") -> Callable[[Any], tuple[Any, ...]]:
    return lambda x: tuple(x) if isinstance(x, Iterable) else (x,) * n


def _typename(obj: Any) -> str:
    if isinstance(obj, Tensor):
        return obj.type()
    named = obj if hasattr(obj, "__qualname__") else type(obj)
    return f"{named.__module__}.{named.__qualname__}".removeprefix("builtins.")


def _members_of(module: Any, names: str) -> dict[str, Any]:
    return {name: getattr(module, name) for name in names.split()}


_TUPLES = {"_single": 1, "_pair": 2, "_triple": 3, "_quadruple": 4}

NAMES: dict[str, dict[str, Any]] = {
    "": {
        "_assert": _assert,
        "_assert_async": _assert,
        "_check": _check,
        "typename": _typename,
        **foreach.FUNCTIONS,
    },
    "__config__": {"show": lambda: f"pyautograd {pyautograd.__version__}, on NumPy\n"},
    "_C": {
        "_are_functorch_transforms_active": lambda: thread_state().level is not None,
        "_get_tracing_state": lambda: jit.is_tracing() or None,
        "_len_torch_dispatch_stack": always(0),
        "_log_api_usage_once": always(None),
        "_LinAlgError": pyautograd.linalg.LinAlgError,
        "Generator": pyautograd.Generator,
        "TensorBase": Tensor,
        "_TensorBase": Tensor,
    },
    "_C._functorch": {
        "get_unwrapped": _get_unwrapped,
        "is_batchedtensor": partial(_is_wrapped, kind=BatchLevel),
        "is_functorch_wrapped_tensor": _is_wrapped,
        "is_gradtrackingtensor": lambda x: _is_wrapped(x) and not _is_wrapped(x, BatchLevel),
        "is_legacy_batchedtensor": always(False),
    },
    "_tensor": {"Tensor": Tensor},
    "_vmap_internals": {"_vmap": func.vmap, "vmap": func.vmap},
    "autograd.functional": {
        each.__name__: each
        for each in (
            _as_tuple,
            _construct_standard_basis_for,
            _grad_postprocess,
            _grad_preprocess,
            _tuple_postprocess,
        )
    },
    "functional": _members_of(
        pyautograd, "broadcast_tensors cdist einsum meshgrid norm split tensordot unique"
    ),
    "multiprocessing": {name: getattr(multiprocessing, name) for name in multiprocessing.__all__},
    "nn.modules.conv": {"_ConvNd": _ConvNd},
    "nn.modules.module": {"_IncompatibleKeys": IncompatibleKeys},
    "nn.modules.utils": {"_ntuple": _ntuple, **{name: _ntuple(n) for name, n in _TUPLES.items()}},
    "nn.utils.stateless": {
        "_reparametrize_module": holding,
        "functional_call": func.functional_call,
    },
    "optim.lbfgs": {"_cubic_interpolate": _cubic_interpolate, "_strong_wolfe": _strong_wolfe},
    "nn.utils.clip_grad": _members_of(nn.utils, "clip_grad_norm_ clip_grad_value_"),
    "nn.utils.convert_parameters": _members_of(
        nn.utils, "parameters_to_vector vector_to_parameters"
    ),
    "utils.data.dataloader": _members_of(data, "DataLoader default_collate"),
    "utils.data.dataset": _members_of(
        data, "Dataset IterableDataset Subset TensorDataset random_split"
    ),
    "utils.data.sampler": _members_of(data, "BatchSampler RandomSampler Sampler SequentialSampler"),
    "overrides": {
        "handle_torch_function": _handle_torch_function,
        "has_torch_function": _has_torch_function,
        "has_torch_function_unary": lambda arg: _has_torch_function([arg]),
        "has_torch_function_variadic": lambda *args: _has_torch_function(args),
        "is_tensor_like": lambda x: isinstance(x, Tensor) or _has_torch_function([x]),
    },
    "utils._foreach_utils": {"_group_tensors_by_device_and_dtype": foreach.grouped},
    "utils.dlpack": {"from_dlpack": pyautograd.from_dlpack, "to_dlpack": Tensor.__dlpack__},
}
