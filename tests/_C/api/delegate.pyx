"""A Cython Function whose methods are given as Python callables, to test every rule with it."""

from pyautograd._C.api.extension cimport Context, Function


cdef class Delegate(Function):
    """`apply(forward, backward, *args)`. Forward returns its outputs and what to tell the ctx."""

    cdef object forward(self, Context ctx, tuple args):
        ctx.rule = args[1]
        output, marks = args[0](*args[2:])
        for tensor in marks.get("save", ()):
            ctx.save(tensor)
        for tensor in marks.get("dirty", ()):
            ctx.mark_dirty(tensor)
        for tensor in marks.get("constant", ()):
            ctx.mark_non_differentiable(tensor)
        ctx.materialize(marks.get("materialize", True))
        return output

    cdef object backward(self, Context ctx, tuple grads):
        return (None, None, *ctx.rule(ctx.unpack(), *grads))


cdef class Unfinished(Function):
    cdef object forward(self, Context ctx, tuple args):
        return args[0] * 2
