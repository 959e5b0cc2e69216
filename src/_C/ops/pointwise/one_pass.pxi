# Note [One pass]
# `addcmul`, `clamp` and a few others are compositions, and on large tensors each step is a pass
# over memory. So they have a shortcut (Note [Eager shortcuts]): one loop of fused_loops.h computes
# the same values, and records one node.

cdef Array run_rows(Elementwise loops, int code, tuple arrays, const double* settings, Array out):
    """A loop of stages.h, of up to three operands. `out` may be None, or one of them."""
    cdef Array array
    cdef Layout layout = dense_like((<Array>arrays[0]).layout, code)
    for array in arrays:
        if array.layout is not layout and array.layout.ndim:
            layout = broadcast_layout(code, layout, array.layout)
    if out is None or out.layout is not layout:
        out = new_array(layout)
    cdef list operands = [cast_array(array, code) for array in arrays]
    cdef Walk walk
    start_walk(&walk, layout)
    for array in operands:
        add_operand(&walk, array)
    add_operand(&walk, out)
    run_walk(&walk, Loop(loops.loops[code].function, <void*>settings), ANY_ORDER)
    return out


def is_plain_and_large(first, *others):
    """Whether these are float32 or float64 alike, and a kernel may stand in for a composition."""
    return suits_one_pass((first, *others))


cdef bint suits_one_pass(tuple operands) except -1:
    if not operands or not isinstance(operands[0], Tensor):
        return False
    cdef Layout layout = (<Tensor>operands[0]).array.layout
    if layout.size < LARGE or layout.dtype_code != FLOAT32 and layout.dtype_code != FLOAT64:
        return False
    for operand in operands:
        if (
            not is_untransformed(operand)
            or (<Tensor>operand).array.layout.dtype_code != layout.dtype_code
        ):
            return False
    return True


@cython.final
cdef class OnePass(Op):
    """Params: three settings. A rule takes the gradient, those, and what it reads."""

    cdef Elementwise loops
    cdef Elementwise fused  # the only rule as one loop, of the gradient and the operand
    cdef tuple rules

    elementwise = True  # for the search for a sparsity pattern

    cdef Array kernel(self, Array first, Array second, object params):
        return self.kernel_many((first,) if second is None else (first, second), params)

    cdef object kernel_many(self, tuple arrays, object params):
        cdef double[3] settings = params
        cdef int code = (<Array>arrays[0]).layout.dtype_code
        if len(arrays) != len(self.rules) or code != FLOAT32 and code != FLOAT64:
            raise TypeError(f"{self.name} takes {len(self.rules)} float32 or float64 tensors")
        return run_rows(self.loops, code, arrays, settings, None)

    cdef Tensor vjp(self, OpNode call, Tensor grad, int index):
        read = [call.input(each) for each in range(3) if self.saves[index] >> each & 1]
        return <Tensor?>self.rules[index](grad, call.params, *read)

    cdef Tensor vjp_fast(self, OpNode call, Tensor grad, int index, bint may_overwrite):
        cdef Array saved = None if self.fused is None else call.plain(FIRST), values = grad.array
        cdef double[3] settings = call.params
        if (
            saved is None or (saved.flags | values.flags) & UNALIGNED
            or not same_type(saved.layout, values.layout)
        ):
            return self.vjp(call, grad, index)
        cdef Array out = values if may_overwrite else None
        out = run_rows(self.fused, values.layout.dtype_code, (values, saved), settings, out)
        return grad if out is values else new_tensor(out)


cdef dict ONE_PASS = {}


def define_one_pass(str name not None, node, tuple rules not None, reads, fused=None):
    """`reads` has a mask of operands for each rule."""
    cdef OnePass op = OnePass()
    op.loops, op.rules, op.fused = activation_loops(name), rules, fused
    for index, mask in enumerate(reads[:3]):
        op.saves[index] = mask
    ONE_PASS[name] = op.define(name, node, BROADCASTS)


def one_pass(str name, tuple operands not None, first=0.0, second=0.0, third=0.0):
    """The result for these settings, or None if the composition must run. See Note [One pass]."""
    if not suits_one_pass(operands):
        return None
    for setting in (first, second, third):
        if type(setting) is not float and not (type(setting) is int and abs(setting) < 1 << 24):
            return None
    return apply_many(<Op>ONE_PASS[name], operands, (first, second, third))
