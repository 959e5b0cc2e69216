# The operator that `scan` becomes under `compile`: a loop over the program of its body.
#
#     operands:  carries, sequences, constants
#     results:   last carries, stacked ys, and with `keeps_history` the carries before each step
#     params:    (body, length, reverse, keeps_history)
#
# Its rules are the body's, and are scans themselves. See func/_rolled.py.
#
# Between two steps the carries pass through memory, which takes as long as a short step does. So
# once a loop has run for long enough to pay for it, it gets a second program, of several steps.

cdef enum:
    STEPS_BETWEEN_SIGNALS = 256
    UNROLLED_STEPS = 16
    UNROLL_AFTER = 30000         # steps, in all calls
    LONGEST_UNROLLED_BODY = 256  # operators


@cython.final
cdef class LoopProgram:
    """The program of `replay(*carries, *items, *constants) -> (*carries, *ys)`.

    `arguments` and `results` are dense examples. `run_eagerly` does a step that the program cannot.
    """

    cdef Program program  # None if the body is not lowered
    cdef Frame spare
    cdef object run_eagerly
    cdef list arguments   # Layouts
    cdef list results
    cdef readonly int carries, sequences
    cdef bint is_small    # whether all that changes from step to step lies in the workspace
    cdef dict unrolled    # by direction and by whether there is a history
    cdef Py_ssize_t steps_taken

    def __cinit__(
        self, replay, run_eagerly, tuple arguments, tuple results, int carries, int sequences
    ):
        self.unrolled = {}
        self.run_eagerly, self.carries, self.sequences = run_eagerly, carries, sequences
        self.arguments = [dense_of(each) for each in arguments]
        self.results = [dense_of(each) for each in results]
        if min(carries, sequences) < 0 or carries + sequences > len(arguments) or not all([
            same_type(self.arguments[index], self.results[index]) for index in range(carries)
        ]):
            raise ValueError("a loop's body must return carries like those that it takes")
        leaves = tuple([new_tensor(dense_copy(each)) for each in arguments])
        try:
            self.program = build_program(replay, leaves, None, None)
        except NotLowered:
            return
        places = self.program.forward.arguments[:carries + sequences] + self.program.forward.results
        self.is_small = all([is_small((<Place>place).buffer) for place in places])

    cdef int step_eagerly(self, char** arguments, char** results) except -1:
        cdef Layout layout
        cdef Array array
        cdef list given = []
        for index, layout in enumerate(self.arguments):
            array = new_array(layout)
            memcpy(array.data, arguments[index], bytes_in(layout))
            given.append(new_tensor(array))
        outputs = self.run_eagerly(*given)
        for index, layout in enumerate(self.results):
            array = dense_copy(outputs[index])
            if not same_type(array.layout, layout):
                raise RuntimeError("the step of a scan returned another shape than was recorded")
            memcpy(results[index], array.data, bytes_in(layout))
        return 0

    cdef Move* plan_moves(self, Frame frame, Cursor* cursor) noexcept:
        """Fill in what to copy between one step and the next. Returns the end of the moves."""
        cdef int given = len(self.arguments), index
        cdef const Port* ports = <const Port*><char*>self.program.forward.ports
        cdef Move* move = cursor.moves
        cdef Py_ssize_t stride, nbytes
        cdef char* source
        for index in range(len(self.results)):
            stride, nbytes = cursor.strides[given + index], ports[given + index].nbytes
            if index >= self.carries or stride or self.is_passed_on(index):
                source = locate(frame.bases, ports[given + index].address)
                move[0] = Move(cursor.at[given + index], source, stride, 0, nbytes)
                move += 1
        for index in range(self.carries + self.sequences):
            if index >= self.carries:
                source, stride = cursor.at[index] + cursor.strides[index], cursor.strides[index]
            elif self.is_passed_on(index):  # an earlier move may overwrite that argument
                source, stride = cursor.at[given + index], cursor.strides[given + index]
            else:
                source, stride = locate(frame.bases, ports[given + index].address), 0
            move[0] = Move(
                locate(frame.bases, ports[index].address), source, 0, stride, ports[index].nbytes
            )
            move += 1
        return move

    cdef inline bint is_passed_on(self, int index) noexcept:
        """Whether this result is the memory of an argument."""
        return (<Place>self.program.forward.results[index]).buffer.role == ARGUMENT

    cdef bint run_in_place(self, Frame frame, Cursor* cursor, Py_ssize_t length) except -1:
        """`run`, with the constants and the carries kept in the workspace.

        If a step fails, this returns False, and leaves `cursor` and the first carries as they were.
        """
        cdef Code code = self.program.forward
        cdef int given = len(self.arguments), made = len(self.results), index
        cdef const Port* results = <const Port*><char*>code.ports + given
        cdef Move* end = self.plan_moves(frame, cursor)
        cdef Move* move
        cdef Py_ssize_t step
        code.take_arguments(frame, cursor.at)
        for step in range(length):
            if step % STEPS_BETWEEN_SIGNALS == 0:
                PyErr_CheckSignals()
            if code.run_in(frame) != FINISHED:
                return False
            move = end if step == length - 1 else cursor.moves
            while move != end:
                copy_bytes(move.target, move.source, move.nbytes)
                move.target += move.target_stride
                move.source += move.source_stride
                move += 1
        for index in range(made):
            copy_bytes(
                cursor.last[index] if index < self.carries
                else cursor.at[given + index] + (length - 1) * cursor.strides[given + index],
                locate(frame.bases, results[index].address), results[index].nbytes,
            )
        return True

    cdef Frame take_frame(self):
        """Put it back in `spare` afterwards. Another thread may come meanwhile."""
        cdef Program program = self.program
        cdef Frame frame = self.spare
        self.spare = None
        if frame is None and program is not None:
            return new_frame(program.slots, program.forward, program.backward)
        return frame

    cdef bint is_one_region(self) except -1:
        return self.is_small and self.program.forward.is_one_region

    cdef LoopProgram unrolled_for(self, body, Py_ssize_t steps, bint reverse, bint keeps_history):
        """The program of several steps, if it is worth having before so many more are taken."""
        self.steps_taken += steps
        if self.steps_taken < UNROLL_AFTER or not self.is_one_region():
            return None
        cdef LoopProgram made = None
        key = reverse, keeps_history
        if key not in self.unrolled:
            if body.size() <= LONGEST_UNROLLED_BODY:
                made = body.unrolled(UNROLLED_STEPS, reverse, keeps_history)
            self.unrolled[key] = made if made is not None and made.is_one_region() else None
        return self.unrolled[key]

    cdef Py_ssize_t run_unrolled(
        self, LoopProgram several, Cursor* cursor, Cursor* wide, Py_ssize_t length
    ) except -1:
        """Take all but the last few steps, or none if one fails. Returns how many are left."""
        cdef int given = len(self.arguments), count = given + len(self.results), index, source
        cdef Py_ssize_t rounds = (length - 1) // UNROLLED_STEPS, steps = rounds * UNROLLED_STEPS
        cdef Py_ssize_t stride
        for index in range(given + len(several.results)):
            source = index if index < count else index - count  # a history starts at its carry
            stride = cursor.strides[index if index < count else given + source]
            wide.at[index] = cursor.at[source] + min(stride, 0) * (UNROLLED_STEPS - 1)
            wide.strides[index] = stride * UNROLLED_STEPS
        for index in range(self.carries):
            stride = cursor.strides[given + index]
            wide.last[index] = cursor.at[index] + steps * stride
            wide.at[given + index] = wide.last[index] if stride else cursor.at[given + index]
            wide.strides[given + index] = 0
        cdef Frame frame = several.take_frame()
        cdef bint finished = several.run_in_place(frame, wide, rounds)
        several.spare = frame
        if not finished:
            return length
        for index in range(count):
            source = given + index if index < self.carries else index
            cursor.at[index] += steps * cursor.strides[source]
        return length - steps

    cdef int run(self, Frame frame, Cursor* cursor, Py_ssize_t length) except -1:
        """Take all the steps. `cursor` has the arguments, then the results, of the first."""
        cdef int given = len(self.arguments), count = given + len(self.results), index
        cdef char** at = cursor.at
        cdef Py_ssize_t step
        if frame is not None and self.is_small and self.run_in_place(frame, cursor, length):
            return 0
        for step in range(length):
            if step % STEPS_BETWEEN_SIGNALS == 0:
                PyErr_CheckSignals()
            if step == length - 1:
                memcpy(at + given, cursor.last, self.carries * sizeof(char*))
            if frame is None or self.program.forward.run_raw(frame, at, at + given) != FINISHED:
                self.step_eagerly(at, at + given)
            for index in range(self.carries):
                if cursor.strides[given + index]:  # along the history
                    at[index] = at[given + index]
                else:
                    at[index], at[given + index] = at[given + index], at[index]
            for index in range(self.carries, count):
                at[index] += cursor.strides[index]
        return 0


cdef struct Move:
    char* target
    char* source
    Py_ssize_t target_stride, source_stride, nbytes


cdef struct Cursor:
    char** at
    Py_ssize_t* strides  # from one step to the next
    char** last          # where the last step puts the carries
    Move* moves          # room for one for each argument and result


cdef Array new_cursor(Cursor* cursor, LoopProgram loop):
    """Give `cursor` memory, which lasts as long as the result."""
    cdef Py_ssize_t count = len(loop.arguments) + len(loop.results)
    cdef Py_ssize_t words = count * (3 + sizeof(Move) // sizeof(char*))
    cdef Array memory = new_array(dense_layout(INT64, 1, &words))
    cdef char** first = <char**>memory.data
    cursor.at, cursor.strides = first, <Py_ssize_t*>first + count
    cursor.last, cursor.moves = first + 2 * count, <Move*>(first + 3 * count)
    return memory


cdef inline Layout dense_of(Tensor tensor):
    return dense_like((<Tensor?>tensor).array.layout, tensor.array.layout.dtype_code)


cdef inline Array dense_copy(Tensor tensor):
    return copy_as((<Tensor?>tensor).array, tensor.array.layout.dtype_code)


cdef inline Py_ssize_t bytes_in(Layout dense) noexcept:
    return dense.size * dense.itemsize


cdef Layout stacked(tuple leading, Layout item):
    cdef Py_ssize_t shape[MAX_DIMS]
    cdef int ndim = len(leading) + item.ndim, dim
    check_ndim(ndim)
    for dim in range(ndim):
        shape[dim] = leading[dim] if dim < len(leading) else item.shape[dim - len(leading)]
    return dense_layout(item.dtype_code, ndim, shape)


cdef Array fitted_operand(Array array, Layout expected, int batch_ndim):
    """`array`, or a copy if the dimensions after the batch's are not dense."""
    cdef int dim
    if not same_type(array.layout, expected):
        raise RuntimeError(f"a scan expected an operand of {expected!r}, not {array.layout!r}")
    for dim in range(batch_ndim, expected.ndim):
        if expected.shape[dim] > 1 and array.layout.strides[dim] != expected.strides[dim]:
            return copy_as(array, expected.dtype_code)
    return array


cdef char* example_in(Array array, int batch_ndim, Py_ssize_t example) noexcept:
    cdef char* data = array.data
    cdef int dim
    for dim in reversed(range(batch_ndim)):
        data += example % array.layout.shape[dim] * array.layout.strides[dim]
        example //= array.layout.shape[dim]
    return data


cdef inline void start_along(
    Cursor* cursor, int index, Layout item, Py_ssize_t length, bint reverse
) noexcept:
    """Move a pointer from the start of a stack to the item of the first step."""
    cursor.strides[index] = -bytes_in(item) if reverse else bytes_in(item)
    cursor.at[index] += (length - 1) * bytes_in(item) if reverse else 0


@cython.final
cdef class ScanLoop(Op):
    cdef object kernel_many(self, tuple arrays, object params):
        body, steps, backwards, keeps_history = params
        cdef LoopProgram loop = <LoopProgram?>body.program
        cdef Py_ssize_t length = steps, example
        cdef bint reverse = backwards
        cdef int carries = loop.carries, given = len(loop.arguments), made = len(loop.results), i
        if len(arrays) != given or given == 0 or length < 1:
            raise RuntimeError("a scan needs a step, and an operand for each argument of its body")
        cdef Layout item = loop.arguments[0], first = (<Array?>arrays[0]).layout
        cdef int ndim = max(first.ndim - item.ndim - (carries == 0 and loop.sequences > 0), 0)
        cdef tuple batch = as_tuple(ndim, first.shape), along = batch + (length,)
        cdef list operands = [
            fitted_operand(
                <Array?>arrays[i],
                stacked(along if 0 <= i - carries < loop.sequences else batch, loop.arguments[i]),
                ndim,
            )
            for i in range(given)
        ]
        cdef list results = [
            new_array(stacked(batch if i < carries else along, loop.results[i]))
            for i in range(made)
        ]
        # Where the carries live meanwhile: in their history, or in two places by turns.
        cdef list homes = [
            new_array(stacked(along if keeps_history else (2,), loop.results[i]))
            for i in range(carries)
        ]
        cdef Py_ssize_t examples = 1, left = length
        for size in batch:
            examples *= size
        cdef Cursor cursor, wide
        cdef list memory = [new_cursor(&cursor, loop)]
        cdef LoopProgram several = None
        if length > UNROLLED_STEPS:
            several = loop.unrolled_for(body, examples * length, reverse, keeps_history)
        if several is not None:
            memory.append(new_cursor(&wide, several))
        cdef Frame frame = loop.take_frame()
        for example in range(examples):
            for i in range(given):
                cursor.at[i], cursor.strides[i] = example_in(operands[i], ndim, example), 0
            for i in range(carries, carries + loop.sequences):
                start_along(&cursor, i, loop.arguments[i], length, reverse)
            for i in range(carries, made):
                cursor.at[given + i] = example_in(results[i], ndim, example)
                start_along(&cursor, given + i, loop.results[i], length, reverse)
            for i in range(carries):
                item = loop.results[i]
                cursor.last[i] = example_in(results[i], ndim, example)
                cursor.at[given + i] = example_in(homes[i], ndim if keeps_history else 0, example)
                cursor.strides[given + i] = 0
                if keeps_history:
                    start_along(&cursor, given + i, item, length, reverse)
                memcpy(cursor.at[given + i], cursor.at[i], bytes_in(item))
                cursor.at[i] = cursor.at[given + i]
                cursor.at[given + i] += cursor.strides[given + i] or bytes_in(item)
            if several is not None:
                left = loop.run_unrolled(several, &cursor, &wide, length)
            loop.run(frame, &cursor, left)
        loop.spare = frame
        return tuple(results + homes if keeps_history else results)

    cdef tuple vjp_all(self, OpNode call, tuple grads, bytes needed):
        body, length, reverse, keeps_history = call.params
        operands = [call.input(index) for index in range(len(needed))]
        first = len(grads) - (<LoopProgram?>body.program).carries if keeps_history else len(grads)
        history = [call.result(index) for index in range(first, len(grads))]
        return tuple(body.vjp(length, reverse, operands, history, grads, needed))

    cdef object jvp_all(self, OpNode call, tuple tangents):
        body, length, reverse, keeps_history = call.params
        operands = [call.input(index) for index in range(len(tangents))]
        return tuple(body.jvp(length, reverse, keeps_history, operands, tangents))


cdef Op new_scan():
    cdef Op op = ScanLoop.__new__(ScanLoop)
    op.saves[0] = op.saves[1] = op.saves[2] = INPUTS | RESULT
    return op.define("scan", "ScanBackward0", JOINT)


SCAN = new_scan()


def swap_modes(tuple modes=None):
    """Give this thread these modes, or those of a new thread. Returns those that it had."""
    cdef ThreadState state = current()
    before = (
        state.grad_enabled, state.forward_enabled, state.modes, state.level, state.dual,
        state.observers, state.save_hooks, state.task, state.node,
    )
    (
        state.grad_enabled, state.forward_enabled, state.modes, state.level, state.dual,
        state.observers, state.save_hooks, state.task, state.node,
    ) = modes or (True, True, 0, None, None, (), (), None, None)
    return before
