"""Three differentiable Functions that run with no Python frame."""

from pyautograd._C.api.extension cimport (
    Context, Function, Tensor, check_same_shape, dense_float64, elements, empty_like, numel,
    writable_float64,
)


cdef Tensor multiply(first, second):
    cdef Tensor left = dense_float64(first), right = dense_float64(second)
    check_same_shape(left, right)
    cdef Tensor result = empty_like(left)
    cdef Py_ssize_t i
    for i in range(numel(result)):
        elements(result)[i] = elements(left)[i] * elements(right)[i]
    return result


cdef class Product(Function):
    """`x * w` in float64, as C loops. It has first derivatives in reverse mode."""

    cdef object forward(self, Context ctx, tuple args):
        x, w = args
        ctx.save(x)
        ctx.save(w)
        return multiply(x, w)

    cdef object backward(self, Context ctx, tuple grads):
        x, w = ctx.unpack()
        return (
            multiply(grads[0], w) if ctx.needs_grad(0) else None,
            multiply(grads[0], x) if ctx.needs_grad(1) else None,
        )


cdef class FloorInPlace(Function):
    """Raise the elements of `x` to at least `floor`. Gives `x`, and 1 where it was left alone."""

    cdef object forward(self, Context ctx, tuple args):
        cdef Tensor x = writable_float64(args[0]), kept = empty_like(x)
        cdef double floor = args[1]
        cdef Py_ssize_t i
        for i in range(numel(x)):
            elements(kept)[i] = not elements(x)[i] < floor
            elements(x)[i] = max(elements(x)[i], floor)
        ctx.mark_dirty(x)
        ctx.mark_non_differentiable(kept)
        ctx.materialize(False)  # so that no zeros are made for `kept`
        ctx.save(kept)
        return x, kept

    cdef object backward(self, Context ctx, tuple grads):
        (kept,) = ctx.unpack()
        return None if grads[0] is None else multiply(grads[0], kept), None


cdef class Cube(Function):
    """`x ** 3` in tensor operators, so it has derivatives of every order and in both modes."""

    def __cinit__(self):
        self.higher_order = True

    cdef object forward(self, Context ctx, tuple args):
        (x,) = args
        ctx.save(x)
        ctx.save_for_forward(x)
        return x * x * x

    cdef object backward(self, Context ctx, tuple grads):
        (x,) = ctx.unpack()
        return 3 * (x * x).conj() * grads[0]

    cdef object jvp(self, Context ctx, tuple tangents):
        (x,) = ctx.unpack()
        return 3 * x * x * tangents[0]
