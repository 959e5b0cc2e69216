"""The base classes of Functions written in Cython, and safe access to a tensor's elements."""


from functools import partial

from pyautograd._C.dispatch.apply cimport created, unwrap_dead
from pyautograd._C.dispatch.inplace cimport check_writable
from pyautograd._C.function.apply cimport run_function
from pyautograd._C.function.pynode cimport NEEDS_GRAD, PyNode, forbid_derivatives
from pyautograd._C.graph.state cimport (
    GradModes, ThreadState, current, restore_grad_modes, set_grad_modes,
)
from pyautograd._C.graph.tensor cimport Tensor, new_tensor
from pyautograd._C.kernels.copy cimport copy_as
from pyautograd._C.memory.array cimport UNALIGNED, Array, new_array
from pyautograd._C.memory.cpython cimport instantiate
from pyautograd._C.memory.dtypes cimport FLOAT64, is_complex
from pyautograd._C.memory.layout cimport dense_like, same_shape

cdef dict instances = {}


cdef inline tuple with_another(object values, object tensor):
    return (tensor,) if values is None else tuple(values) + (tensor,)


cdef class Context(PyNode):
    """The ctx of a Function written in Cython."""

    cdef int save(self, object tensor) except -1:
        self.to_save = with_another(self.to_save, tensor)
        return 0

    cdef int mark_dirty(self, object tensor) except -1:
        self.dirty_tensors = with_another(self.dirty_tensors, tensor)
        return 0

    cdef int mark_non_differentiable(self, object tensor) except -1:
        self.non_differentiable = with_another(self.non_differentiable, tensor)
        return 0

    cdef void materialize(self, bint zeros) noexcept:
        self.skips_zeros = not zeros

    cdef bint needs_grad(self, Py_ssize_t position) except -1:
        return self.kinds[position] == NEEDS_GRAD

    cdef object call_forward(self, tuple args):
        return function_of(self).forward(self, args)

    cdef object call_backward(self, tuple grads):
        cdef Function function = function_of(self)
        cdef ThreadState state = current()
        if function.higher_order or not state.grad_enabled:
            return function.backward(self, grads)
        cdef GradModes before = set_grad_modes(state, False, state.forward_enabled)
        try:
            returned = function.backward(self, grads)
        finally:
            restore_grad_modes(state, before)
        results = tuple(returned) if isinstance(returned, tuple) else (returned,)
        on_error = partial(refuse_second_derivative, self.function_name())
        return forbid_derivatives(state, self, results, grads, on_error)

    cdef object call_jvp(self, tuple tangents):
        return function_of(self).jvp(self, tangents)

    def apply(self, *grads):
        """Call the Function's `backward`."""
        return self.call_backward(grads)

    def apply_jvp(self, *tangents):
        """Call the Function's `jvp`."""
        return self.call_jvp(tangents)


cdef inline Function function_of(Context ctx):
    if ctx.function is None:
        raise RuntimeError(f"this {type(ctx).__name__} is not the ctx of a call")
    return ctx.function


def refuse_second_derivative(name):
    raise RuntimeError(
        f"trying to differentiate twice {name}, a Cython Function that is once_differentiable. "
        "Write its backward in tensor operators, and set its higher_order."
    )


cdef class Function:
    """A differentiable operation. Subclass it with `cdef` methods, and call `apply`."""

    cdef object forward(self, Context ctx, tuple args):
        return PyNode.call_forward(ctx, args)

    cdef object backward(self, Context ctx, tuple grads):
        return PyNode.call_backward(ctx, grads)

    cdef object jvp(self, Context ctx, tuple tangents):
        return PyNode.call_jvp(ctx, tangents)

    @classmethod
    def apply(cls, *args):
        """Run `forward`, and record it if any tensor argument requires grad."""
        cdef ThreadState state = current()
        cdef Function function = instances.get(cls) or new_instance(cls)
        if state.level is not None:
            raise RuntimeError(
                f"{cls.__name__} is a Cython Function, which func transforms cannot see into; call "
                "it from the forward of a Python Function that has setup_context"
            )
        cdef Context ctx = <Context>instantiate(function.context_type)
        ctx.function = function
        return run_function(state, ctx, args, None)


cdef Function new_instance(cls):
    cdef Function function = cls()
    members = {"_forward_cls": cls, "__module__": cls.__module__}
    function.context_type = type(f"{cls.__name__}Backward", (Context,), members)
    return instances.setdefault(cls, function)


cdef Tensor readable(object value):
    if not isinstance(value, Tensor):
        raise TypeError(f"expected a tensor, but got {type(value).__name__}")
    cdef Tensor tensor = <Tensor>value
    cdef ThreadState state = current()
    if state.modes or state.grad_enabled or tensor.inner is not None:
        tensor.numpy()  # refuses to drop a derivative or a batch, and tells the observers
        return unwrap_dead(tensor)
    return tensor


cdef inline bint is_dense_float64(Array array) noexcept:
    return (
        array.layout.dtype_code == FLOAT64 and array.layout.contiguous
        and not array.flags & UNALIGNED
    )


cdef Tensor dense_float64(object value):
    cdef Tensor tensor = readable(value)
    if is_dense_float64(tensor.array):
        return tensor
    if is_complex(tensor.array.layout.dtype_code):
        raise TypeError(f"expected a real tensor, but got {tensor.dtype}")
    return new_tensor(copy_as(tensor.array, FLOAT64))


cdef Tensor writable_float64(object value):
    cdef Tensor tensor = readable(value)
    if not is_dense_float64(tensor.array):
        raise RuntimeError(
            f"only a contiguous, aligned float64 tensor can be changed in-place here, but got "
            f"{tensor.dtype} with strides {tensor.stride()}"
        )
    check_writable(current(), tensor.array, False)
    return tensor


cdef Tensor empty_like(Tensor model):
    if model is None:
        raise TypeError("expected a tensor, but got None")
    return created(new_array(dense_like(model.array.layout, model.array.layout.dtype_code)), None)


cdef int check_same_shape(Tensor first, Tensor second) except -1:
    if not same_shape(first.array.layout, second.array.layout):
        raise RuntimeError(
            f"expected tensors of one shape, but got {first.array.layout.describe()} and "
            f"{second.array.layout.describe()}"
        )
    return 0
