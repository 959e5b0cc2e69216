"""Export a function as an ONNX model. It needs the `onnx` package."""

from __future__ import annotations

import io
import os
from collections.abc import Callable, Mapping, Sequence
from typing import IO, Any

import pyautograd
from pyautograd._C.graph.tensor import Tensor
from pyautograd._compiler import trees
from pyautograd._compiler.explain import name_of
from pyautograd._compiler.frontends.trace import as_arguments, record, warn
from pyautograd._compiler.ir import Graph, Value
from pyautograd._files import write_whole
from pyautograd._public import publish
from pyautograd.onnx._terms import Builder, Term
from pyautograd.onnx._translation import ExportError, Translation

__all__ = ["ExportError", "export"]
publish(__name__)

_OPSETS = range(13, 24)
_DEFAULT_OPSET = 18


def _names(role: str, given: Sequence[str] | None, values: Sequence[Value]) -> list[str]:
    names = list(given or ())
    if isinstance(given, str) or not all(isinstance(name, str) and name for name in names):
        raise TypeError(f"{role}_names must be a list of strings, none of them empty")
    if len(names) > len(values):
        raise ValueError(f"got {len(names)} {role}_names, but the model has {len(values)} {role}s")
    for number, value in enumerate(values):
        if value.dtype.is_complex:
            raise ExportError(
                f"{role} {number} is complex, which ONNX runtimes do not take; pass its parts, "
                "with view_as_real and view_as_complex"
            )
    return names + [f"{role}_{number}" for number in range(len(names), len(values))]


def _record(model: Callable[..., Any], args: Any, kwargs: Mapping[str, Any] | None) -> Graph:
    leaves, structure = trees.flatten((as_arguments(args), dict(kwargs or {})))
    # Dense copies, as the model's inputs will be, which in-place operators are free to change.
    leaves = [leaf.clone() if isinstance(leaf, Tensor) else leaf for leaf in leaves]
    graph = record(model, leaves, structure)[0].graph
    if graph.omissions:
        raise ExportError(f"{name_of(model)} cannot be exported: {graph.omissions[0]}")
    if not graph.outputs:
        raise ExportError(f"{name_of(model)} cannot be exported: it returns no tensor")
    return graph


def _assemble(
    translation: Translation, name: str, inputs: dict[str, Value], outputs: dict[str, Value]
) -> Any:
    """The model, without whatever its outputs do not need."""
    builder = translation.builder
    onnx, helper = builder.onnx, builder.onnx.helper
    for label, value in outputs.items():
        term: Any = translation.term(value)
        builder.nodes.append(helper.make_node("Identity", [term.name], [label]))
    needed, nodes = set(outputs), []
    for node in reversed(builder.nodes):
        if not needed.isdisjoint(node.output):
            needed.update(node.input)
            nodes.append(node)

    def declare(label: str, value: Value) -> Any:
        shape = [None if value in translation.dynamic else size for size in value.shape]
        return helper.make_tensor_value_info(label, builder.code(value.dtype.numpy), shape)

    graph = helper.make_graph(
        nodes[::-1],
        name,
        [declare(*item) for item in inputs.items()],
        [declare(*item) for item in outputs.items()],
        [
            onnx.numpy_helper.from_array(a, key)
            for key, a in builder.constants.items()
            if key in needed
        ],
    )
    return helper.make_model_gen_version(
        graph,
        opset_imports=[helper.make_opsetid("", builder.opset)],
        producer_name="pyautograd",
        producer_version=pyautograd.__version__,
    )


def export(
    model: Callable[..., Any],
    args: Any = (),
    f: str | os.PathLike[str] | IO[bytes] | None = None,
    autograd_inlining: bool = True,
    *,
    kwargs: Mapping[str, Any] | None = None,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    opset_version: int | None = None,
) -> Any:
    """Trace `model(*args, **kwargs)`, write it to the path or binary file `f`, and return it.

    The model takes tensors of the examples' shapes and dtypes. Custom Functions are replaced by
    the operators in their `forward`, or refused if `autograd_inlining` is false. After an
    `ExportError`, nothing has been written.
    """
    is_file = hasattr(f, "write") and not isinstance(f, io.TextIOBase)
    if not (is_file or isinstance(f, str | os.PathLike | None)):
        raise TypeError(f"export needs a path or a binary file, not {type(f).__name__}")
    opset = _DEFAULT_OPSET if opset_version is None else opset_version
    if not isinstance(opset, int) or opset not in _OPSETS:
        raise ValueError(f"opset_version must be from {_OPSETS[0]} to {_OPSETS[-1]}, not {opset!r}")
    builder = Builder(opset)
    graph = _record(model, args, kwargs)
    inputs = dict(zip(_names("input", input_names, graph.inputs), graph.inputs, strict=True))
    outputs = dict(zip(_names("output", output_names, graph.outputs), graph.outputs, strict=True))
    builder.taken.update(inputs, outputs)
    if len(builder.taken) < len(graph.inputs) + len(graph.outputs):
        raise ValueError("input_names and output_names must all differ")

    names = {}
    if isinstance(model, pyautograd.nn.Module):
        names = {id(t): name for name, t in (*model.named_buffers(), *model.named_parameters())}
    translation = Translation(builder, names, autograd_inlining)
    for label, value in inputs.items():
        translation.define(value, Term(builder, label, value.dtype.numpy))
    translation.add(graph)
    proto = _assemble(translation, name_of(model), inputs, outputs)
    if translation.dynamic:
        warn(
            "values decide the size of a tensor in this model. If the function used that size as "
            "a Python number, the model might not generalize to other inputs."
        )
    if graph.has_tensor_subscripts():
        warn(
            "a tensor served as a Python index, which the model keeps as a constant, so it might "
            "not generalize to other inputs. Index with a tensor of one dimension instead."
        )
    contents = proto.SerializeToString()
    builder.onnx.checker.check_model(contents, full_check=True)
    if isinstance(f, str | os.PathLike):
        write_whole(f, lambda path: path.write_bytes(contents))
    elif f is not None:
        f.write(contents)
    return proto
