# Where a backward pass starts and ends: its outputs, seeds and inputs, checked and as edges.

from pyautograd._C.dispatch.apply cimport unwrap_dead
from pyautograd._C.dispatch.forward_ad cimport tangent_of
from pyautograd._C.dispatch.meta cimport check_device
from pyautograd._C.dispatch.operands cimport as_tensor_operand, number_tensor
from pyautograd._C.dispatch.sum_cast cimport cast, zeros_for
from pyautograd._C.graph.history cimport gradient_node, requires_grad
from pyautograd._C.graph.node cimport Node, check_alive, output_count, output_layout
from pyautograd._C.graph.state cimport ThreadState
from pyautograd._C.graph.tensor cimport Tensor, new_tensor
from pyautograd._C.kernels.copy cimport copy_into
from pyautograd._C.memory.array cimport Array, new_array
from pyautograd._C.memory.dtypes cimport dtype_of, is_complex
from pyautograd._C.memory.layout cimport Layout, dense_like, same_shape

from pyautograd._C.graph.edge import GradientEdge


cdef tuple given_edge(object edge, str role, Py_ssize_t position):
    if not isinstance(edge, GradientEdge):
        raise (RuntimeError if role == "inputs" else TypeError)(
            f"{role} must be tensors or GradientEdges, but element {position} is "
            f"{type(edge).__name__}"
        )
    if not isinstance(edge.node, Node):
        raise RuntimeError(f"GradientEdge {position} of the {role} has no node: {edge.node!r}")
    check_alive(edge.node)
    cdef int number = edge.output_nr
    if not 0 <= number < output_count(edge.node) or output_layout(edge.node, number) is None:
        raise RuntimeError(f"{(<Node>edge.node).label()} takes no gradient number {number}")
    return edge.node, number


cdef list input_edges(tuple inputs):
    """The edges whose gradients are asked for, as (node, number, tensor or None)."""
    cdef list edges = []
    cdef Tensor tensor
    for position, value in enumerate(inputs):
        if not isinstance(value, Tensor):
            edges.append((*given_edge(value, "inputs", position), None))
            continue
        tensor = <Tensor>value
        while not requires_grad(tensor):
            if tensor.inner is None or tensor.level.batches:
                raise RuntimeError(
                    f"One of the differentiated Tensors does not require grad: input {position}. "
                    "Call requires_grad_() on it before the forward computation."
                )
            tensor = tensor.inner
        edges.append((gradient_node(tensor), tensor.output_nr, tensor))
    return edges


cdef Tensor seed_for(Layout layout, object grad, Py_ssize_t position):
    cdef Array ones
    if grad is None:
        if layout.size != 1:
            raise RuntimeError(
                f"grad can be implicitly created only for scalar outputs, but output {position} "
                f"has shape {layout.describe()}; sum it, or pass its gradient"
            )
        if is_complex(layout.dtype_code):
            raise RuntimeError(
                "grad can be implicitly created only for real scalar outputs, but got "
                f"{dtype_of(layout.dtype_code)}"
            )
        if layout.is_meta:
            return zeros_for(layout)
        ones = new_array(dense_like(layout, layout.dtype_code))
        copy_into(ones, number_tensor(1).array)
        return new_tensor(ones)
    cdef Tensor seed = unwrap_dead(as_tensor_operand(grad, "a backward pass, as a gradient,"))
    if not same_shape(seed.array.layout, layout):
        raise RuntimeError(
            f"Mismatch in shape: grad_output[{position}] has a shape of "
            f"{seed.array.layout.describe()} and output[{position}] has a shape of "
            f"{layout.describe()}."
        )
    if is_complex(seed.array.layout.dtype_code) != is_complex(layout.dtype_code):
        raise RuntimeError(
            "For complex Tensors, both grad_output and output are required to have the same "
            f"dtype, but grad_output[{position}] is {dtype_of(seed.array.layout.dtype_code)} and "
            f"output[{position}] is {dtype_of(layout.dtype_code)}."
        )
    if seed.array.layout.is_meta != layout.is_meta:
        check_device(seed.array.layout, layout, f"grad_output[{position}] is")
    return cast(seed, layout.dtype_code)


cdef list differentiated_layers(ThreadState state, Tensor output, set levels, bint create_graph):
    """The layers of an output whose graphs are to run: those of the inputs' `levels`, or all."""
    cdef list layers = []
    cdef Tensor first = None
    cdef bint passed_derivative = False, live
    while output is not None and (output.level is None or not output.level.batches):
        live = output.level is None or output.level.active
        if requires_grad(output):
            first = output if first is None else first
            if live if levels is None else output.level in levels:
                if passed_derivative and levels is not None:
                    raise RuntimeError(
                        "inside a func transform, a gradient with respect to a tensor from outside "
                        "it cannot be differentiated by that transform; use func.grad"
                    )
                layers.append(output)
        if live and output.level is not None and (
            create_graph and requires_grad(output) or tangent_of(state, output) is not None
        ):
            passed_derivative = True
        output = output.inner
    return layers or ([] if first is None else [first])


cdef Tensor root_for(Tensor tensor):
    """A legacy sample, of any shape and dtype, starts backward from a scalar of the same node."""
    anchor = (<dict>tensor.attributes).get("_stochastic_anchor")
    if isinstance(anchor, Tensor) and tensor.node in (None, (<Tensor>anchor).node):
        return <Tensor>anchor
    return tensor


cdef list seeded_roots(
    ThreadState state, tuple outputs, tuple grads, list inputs, bint create_graph
):
    """The edges where the pass starts, as (node, number, gradient)."""
    cdef list roots = [], layers
    cdef set levels = None
    cdef Tensor tensor, seed
    cdef Py_ssize_t position
    if len(grads) != len(outputs):
        raise RuntimeError(f"got {len(outputs)} tensors and {len(grads)} gradients")
    for position, output in enumerate(outputs):
        if not isinstance(output, Tensor):
            node, number = given_edge(output, "outputs", position)
            roots.append(
                (node, number, seed_for(output_layout(node, number), grads[position], position))
            )
            continue
        tensor = <Tensor>output
        if tensor.attributes != NULL and grads[position] is None:
            tensor = root_for(tensor)
        if tensor.inner is None:
            layers = [tensor] if requires_grad(tensor) else []
        else:
            if inputs is not None and all([edge[2] is not None for edge in inputs]):
                levels = {(<Tensor>edge[2]).level for edge in inputs}
            layers = differentiated_layers(state, tensor, levels, create_graph)
        if not layers:
            raise RuntimeError(
                f"element {position} of tensors does not require grad and does not have a grad_fn"
                + ("" if tensor.inner is None else "; to differentiate inside vmap, use func.grad")
            )
        seed = seed_for(tensor.array.layout, grads[position], position)
        for tensor in layers:
            roots.append((gradient_node(tensor), tensor.output_nr, seed))
    return roots
