# Part of program.pyx: building a program, by lowering what a replay and the operators' own backward
# rules do.

cdef list arrays_of(object tensors):
    return [(<Tensor?>each).array for each in (tensors if type(tensors) is tuple else (tensors,))]


cdef int save_copy_of_operand(StepList ir, Tensor operand, Tensor result) except -1:
    """Let the caller overwrite the operand before backward, as in eager. See Note [Saturation]."""
    cdef Array copy
    if result.node is not None:
        copy = copy_as(operand.array, operand.array.layout.dtype_code)
        ir.keep_copy(operand.array, copy)
        (<OpNode?>result.node).first = saved_array(copy, version_of(copy), None, 0)
    return 0


cdef class Lowering:
    """Lowers each operator, write and read that it hears of."""

    cdef StepList ir
    cdef bint busy
    cdef Op op  # of the call in progress; None for a write
    cdef tuple operands
    cdef object params

    def __cinit__(self, StepList ir not None):
        self.ir = ir

    def enter(self, kind, subject, tuple inputs not None, params):
        if self.busy or kind == "backward":
            return None
        if kind == "function":
            raise NotLowered("a rule applies a custom Function")
        self.op, self.operands, self.params = subject, inputs, params
        if self.op is None:
            self.ir.write((<Tensor?>inputs[1]).array, (<Tensor?>inputs[0]).array)
        self.busy = True
        return self

    def exit(self, token, result, error):
        if token is None:
            return
        cdef Op op = self.op
        cdef tuple operands = self.operands
        self.busy, self.operands = False, None
        if op is None or error is not None:
            return
        if len(operands) == 1 and self.decompose(op, operands[0], self.params, result):
            pass
        elif type(result) is Tensor and 0 < len(operands) < 3:
            lower_pair(
                self.ir, op, (<Tensor?>operands[0]).array,
                (<Tensor?>operands[1]).array if len(operands) == 2 else None, self.params,
                (<Tensor>result).array,
            )
        else:
            lower(self.ir, op, arrays_of(operands), self.params, arrays_of(result))
        if op.saves[0] & FIRST_IF_SATURATED:
            save_copy_of_operand(self.ir, operands[0], result)
        self.ir.op = None

    cdef bint decompose(self, Op op, Tensor operand, params, result) except -1:
        """Lower the operators of its decomposition in place of `op`, if it has one."""
        decomposition = DECOMPOSITIONS[op]
        if decomposition is None or operand.array.flags & NUMBER:
            return False
        values = decomposition(new_tensor(operand.array), params)
        self.params = params
        if values is None:
            return False
        cdef Array array = (<Tensor?>result).array
        values = values.reshape(array.layout.sizes())
        self.ir.op = op
        self.ir.keep_copy((<Tensor>values).array, array)
        return True

    def read(self, Tensor tensor not None, how):
        if not self.busy:
            self.ir.guard(tensor.array)

    def saved(self, saved, tensor):
        pass

    def unpacked(self, saved, tensor):
        pass


class LoweringObserver(Lowering, Observer):
    hears_nodes = hears_saves = False


cdef Tensor stand_in(Tensor argument):
    """A leaf over the same memory, but with a storage and a version counter of its own."""
    cdef Array array = argument.array
    if array.flags & NUMBER:
        raise NotLowered("a number is an argument")
    cdef Tensor leaf = new_tensor(foreign_array(array, array.data, array.layout, 0))
    if requires_grad(argument):
        leaf.flags |= REQUIRES_GRAD
    return leaf


cdef list gradients(StepList ir, Code backward, list leaves, list outputs, bytes seeded):
    """Run a backward pass with stand-ins for the gradients, whose values do not matter."""
    cdef list roots = [], seeds = []
    cdef Tensor output, leaf
    cdef Array seed
    for index, output in enumerate(outputs):
        if seeded[index]:
            seed = zero_array(dense_like(output.array.layout, output.array.layout.dtype_code))
            backward.arguments[index] = ir.declare(seed, ARGUMENT)
            roots.append(output)
            seeds.append(new_tensor(seed))
    wanted = [leaf for leaf in leaves if leaf.flags & REQUIRES_GRAD]
    if not roots or not wanted:
        return [None] * len(leaves)
    task = GraphTask(tuple(roots), tuple(seeds), tuple(wanted), False, False, False)
    with task:
        while task.run_batch():
            pass
    found = iter(task.captured)
    return [next(found) if leaf.flags & REQUIRES_GRAD else None for leaf in leaves]


cdef Program build_program(replay, tuple arguments, bytes seeded, bytes reached, list text=None):
    """`seeded` and `reached` are None to take every gradient. `text` receives the listing."""
    cdef Program program = Program.__new__(Program)
    cdef Code forward = new_code(), backward = new_code()
    cdef StepList ir = StepList()
    cdef list leaves = [stand_in(argument) for argument in arguments], outputs, grads, places
    cdef Py_ssize_t boundary
    cdef Tensor tensor
    cdef Place place
    cdef Buffer buffer
    forward.arguments = [ir.declare(tensor.array, ARGUMENT) for tensor in leaves]
    observer = LoweringObserver(ir)
    observer.attach()
    try:
        outputs = replay(*leaves)
        places = forward.arguments + [ir.place(tensor.array) for tensor in outputs]
        forward.results = [ir.export(tensor.array) for tensor in outputs]
        program.differentiable = bytes([requires_grad(tensor) != 0 for tensor in outputs])
        program.records = 1 in program.differentiable
        program.seeded = program.differentiable if seeded is None else seeded
        boundary, ir.in_backward = len(ir.steps), True
        backward.arguments = [None] * len(outputs)
        try:
            grads = gradients(ir, backward, leaves, outputs, program.seeded)
        except Exception as error:  # which dispatch will raise if the backward is ever run
            raise NotLowered(str(error)) from None
        backward.results = [
            None if tensor is None else ir.export(tensor.array) for tensor in grads
        ]
    finally:
        observer.detach()
        for buffer in ir.buffers.values():
            buffer.scattered = buffer.set_aside = None  # they are cycles
    program.reached = reached or bytes([grad is not None for grad in grads])
    program.watched = [index for index, place in enumerate(places) if place.buffer.saved]
    exports = [place for place in forward.results + backward.results if place is not None]
    steps = ir.steps
    ir = observer = None  # their tables are as large as the trace
    forward_steps, backward_steps = optimise(steps[:boundary], steps[boundary:], exports)
    if text is not None:
        names = {}
        for title, part in (("forward:", forward_steps), ("backward:", backward_steps)):
            text += [title, *[f"  {line}" for line in format_steps(part, names)]] if part else []
    program.slots = assemble(forward_steps, forward, backward_steps, backward)
    program.forward, program.backward = forward, backward
    return program
