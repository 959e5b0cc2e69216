"""A segment of a graph as one node of the backward graph, run by a program."""

cimport cython
cimport numpy as cnp
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.contextvars cimport get_value
from cpython.exc cimport PyErr_CheckSignals
from cpython.float cimport PyFloat_FromDouble
from cpython.ref cimport Py_INCREF
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM
from libc.stdint cimport uint32_t
from libc.string cimport memcpy, memset

from pyautograd._C.dispatch.op cimport INPUTS, JOINT, RESULT, Op, OpNode
from pyautograd._C.engine.evaluate cimport is_plain
from pyautograd._C.graph.history cimport connect, requires_grad, start_history, tensor_on_edge
from pyautograd._C.graph.node cimport Node, add_edge, edge_at, next_sequence_nr, number_at
from pyautograd._C.graph.saved cimport memory_flags, refuse_changed, refuse_released, saved_array
from pyautograd._C.graph.state cimport (
    INFERENCE_MODE, GradModes, Level, ThreadState, current, restore_grad_modes, set_grad_modes,
    set_level,
)
from pyautograd._C.graph.tensor cimport REQUIRES_GRAD, WRAPPED, Tensor, new_tensor
from pyautograd._C.kernels.copy cimport copy_as, number_array, zero_array
from pyautograd._C.kernels.elementwise cimport FIRST_IF_SATURATED
from pyautograd._C.memory.array cimport (
    BORROWED, INFERENCE, KEEPS_SAVES, NUMBER, READ_ONLY, UNALIGNED, Array, foreign_array,
    new_array, version_of, view_array,
)
from pyautograd._C.memory.cpython cimport seal
from pyautograd._C.memory.dtypes cimport FLOAT32, FLOAT64, INT64, UINT8
from pyautograd._C.memory.layout cimport (
    MAX_DIMS, Layout, as_tuple, check_ndim, dense_layout, dense_like, same_layout, same_type,
)
from pyautograd._C.memory.ndarrays cimport share_ndarray
from pyautograd._C.program.access cimport (
    StateGuards, has_signature, is_same_constant, signature_in,
)
from pyautograd._C.program.interpreter cimport (
    Code, Frame, Port, array_at, assemble, copy_bytes, new_code, new_frame,
)
from pyautograd._C.program.lowering cimport (
    ARGUMENT, CALL, Buffer, Place, Step, StepList, format_steps, is_small, locate, lower,
    lower_pair,
)
from pyautograd._C.program.native.trace cimport FINISHED
from pyautograd._C.program.passes cimport optimise

from pyautograd._C import callbacks
from pyautograd._C.engine.task import GraphTask
from pyautograd._C.graph.observer import Observer
from pyautograd._C.program.access import GuardFailure
from pyautograd._C.program.decompositions import DECOMPOSITIONS
from pyautograd._C.program.lowering import NotLowered

cnp.import_array()


@cython.final
cdef class Program:
    """Operators without side effects, and their backward, for arguments of given layouts."""

    cdef Code forward
    cdef Code backward
    cdef list slots
    cdef bint records          # whether any result is differentiable
    cdef bytes differentiable  # a byte per result
    cdef bytes seeded          # a byte per result: whether the backward takes its gradient
    cdef bytes reached         # a byte per argument: whether any gradient can arrive there
    cdef list watched          # the arguments, then the results, that the rules would have saved


seal(Program)


include "building.pxi"


cdef enum:
    MOST_PROGRAMS = 8


cdef inline bint changes_freely(Array array) noexcept:
    """Whether an argument may be overwritten before backward, which must then have a copy."""
    return array.flags & BORROWED or memory_flags(array) & KEEPS_SAVES


cdef Array copy_with_gaps(Array array):
    """A copy with the same strides."""
    cdef Layout layout = array.layout
    cdef Py_ssize_t nbytes = layout.high - layout.low
    cdef Array memory = new_array(dense_layout(UINT8, 1, &nbytes))
    memcpy(memory.data, array.data + layout.low, nbytes)
    return view_array(memory, memory.data - layout.low, layout)


cdef bint can_run(ThreadState state, tuple arguments) except -1:
    cdef unsigned int refused = UNALIGNED | (INFERENCE if state.grad_enabled else 0)
    if state.modes & INFERENCE_MODE:
        refused = UNALIGNED
    for argument in arguments:
        if (<Tensor?>argument).flags & WRAPPED or (<Tensor>argument).array.flags & refused:
            return False
    return not state.modes & ~INFERENCE_MODE


@cython.final
cdef class Segment:
    """A callable that does what `replay` does, by a flat program whenever that is possible.

    `replay` is a `Replay` without side effects, whose results are all in new memory.
    `overwritten` has the positions of the arguments that are written to before the backward runs.
    If `repeatable`, its node keeps the arguments when it is freed, and a later pass recomputes.
    """

    cdef object replay
    cdef frozenset overwritten
    cdef bint repeatable
    cdef dict programs  # by the arguments' description and the gradients expected; None if refused
    cdef dict expected  # the arguments' description -> which results got gradients, unless all did

    def __cinit__(self, replay, overwritten=(), repeatable=False):
        self.replay, self.overwritten, self.repeatable = replay, frozenset(overwritten), repeatable
        self.programs, self.expected = {}, {}

    def instruction_counts(self):
        """The lengths of the forward and the backward of each program that has been built."""
        return [
            ((<Program>each).forward.length(), (<Program>each).backward.length())
            for each in self.programs.values() if each is not None
        ]

    def kernel_calls(self):
        """The names of the operators whose kernels those programs call, forward and backward."""
        cdef Program program
        return [
            (<Step>each).op.name
            for program in self.programs.values() if program is not None
            for each in program.forward.objects + program.backward.objects
            if isinstance(each, Step) and (<Step>each).kind == CALL
        ]

    def listing(self, *arguments):
        """The optimised steps of the program for these arguments, as lines of text."""
        cdef list text = []
        try:
            build_program(self.replay, arguments, None, None, text)
        except NotLowered as reason:
            return [f"not lowered: {reason}"]
        return text

    cdef Program program_for(self, bytes description, tuple arguments):
        cdef Program full
        seeded = self.expected.get(description) if self.expected else None
        key = description if seeded is None else (description, seeded)
        found = self.programs.get(key, self)
        if found is not self:
            return found
        full = self.programs.get(description)
        if len(self.programs) >= MOST_PROGRAMS:
            return full
        reached = None if full is None else full.reached
        try:
            with self.replay.building():
                found = build_program(self.replay, arguments, seeded, reached)
        except NotLowered:
            found = None
        self.programs[key] = found
        return found

    def __call__(self, *arguments):
        return self.call(arguments)

    cdef tuple call(self, tuple arguments):
        cdef ThreadState state = current()
        cdef Program program = None
        cdef bytes description
        if can_run(state, arguments):
            description = signature_in(state, arguments)
            program = self.program_for(description, arguments)
        if program is None:
            return tuple(self.replay(*arguments))

        cdef Py_ssize_t index
        cdef list slots = program.slots[:], given = [
            self.safe_to_save(program, index, (<Tensor>arguments[index]).array)
            for index in range(len(arguments))
        ]
        results = program.forward.run(slots, given)
        if results is None:
            raise GuardFailure
        if results is False:
            return tuple(self.replay(*arguments))
        cdef Array array
        if state.modes & INFERENCE_MODE:
            for array in results:
                array.flags |= INFERENCE
        cdef tuple outputs = tuple([new_tensor(array) for array in results])
        if program.records:
            record(self, program, description, arguments, given, slots, outputs)
        return outputs

    cdef inline Array safe_to_save(self, Program program, Py_ssize_t index, Array array):
        if not program.records or is_small((<Place>program.forward.arguments[index]).buffer):
            return array  # the workspace has a copy of a small one
        if changes_freely(array) or index in self.overwritten:
            return copy_with_gaps(array)
        return array


@cython.final
cdef class BoundSegment:
    """Calls a segment on those of its own arguments, followed by `extra`, at these positions."""

    cdef Segment segment
    cdef tuple extra
    cdef tuple positions

    def __cinit__(self, Segment segment not None, tuple extra not None, tuple positions not None):
        self.segment, self.extra, self.positions = segment, extra, positions

    def __call__(self, *arguments):
        return self.call(arguments)

    cdef tuple call(self, tuple arguments):
        cdef tuple everything = arguments + self.extra
        return self.segment.call(tuple([everything[position] for position in self.positions]))


@cython.final
cdef class GuardedSegment:
    """A `BoundSegment` with its guards, for calls whose arguments are distinct tensors."""

    cdef BoundSegment bound
    cdef StateGuards guards
    cdef Py_ssize_t count
    cdef tuple captured
    cdef bytes signature, captured_signature

    def __cinit__(
        self, BoundSegment bound not None, StateGuards guards not None, tuple examples not None,
        tuple captured not None,
    ):
        self.bound, self.guards, self.count, self.captured = bound, guards, len(examples), captured
        self.signature = signature_in(current(), examples)
        self.captured_signature = signature_in(current(), captured)

    def run(self, tuple arguments not None):
        """The outputs, or None if a guard fails or there is an error, which changes nothing."""
        cdef ThreadState state = current()
        cdef Py_ssize_t index, earlier
        if len(arguments) != self.count:
            return None
        for index in range(self.count):
            if type(arguments[index]) is not Tensor:
                return None
            for earlier in range(index):
                if arguments[earlier] is arguments[index]:
                    return None
        if not (
            has_signature(state, arguments, self.signature) and self.guards.holds(())
            and has_signature(state, self.captured, self.captured_signature)
        ):
            return None
        try:
            return self.bound.call(arguments)
        except Exception:
            return None


@cython.final
cdef class CompiledBackward(Node):
    """The backward of one run of a program."""

    cdef Segment segment
    cdef Program program
    cdef bytes description
    cdef list slots      # None once released
    cdef list arguments  # (Array, its version then)
    cdef list watched    # the same, for those whose change is an error

    cdef int release(self) except -1:
        self.slots = self.watched = None
        if self.segment is None or not self.segment.repeatable:
            self.arguments = None
        return 0

    cdef tuple backward(self, ThreadState state, tuple grads, bytes needed):
        cdef bytes seeded = PyBytes_FromStringAndSize(NULL, len(grads))
        cdef Py_ssize_t index, count = 0
        for index in range(len(grads)):
            (<char*>seeded)[index] = grads[index] is not None
            count += grads[index] is not None
        cdef list slots = self.slots, arguments = self.arguments, seeds = []
        cdef bint plain = not (state.modes or state.grad_enabled)
        if count == 0:
            return (None,) * self.edge_count
        if arguments is None:
            refuse_released(self)
        if slots is None:
            return self.backward_by_replay(state, grads, needed, slots, arguments)
        if seeded == self.program.seeded:
            for array, version in self.watched:
                check_version(state, self, array, version)
        else:  # the next run will be ready for these gradients
            self.segment.expected[self.description] = (
                None if seeded == self.program.differentiable else seeded
            )
            plain = False
        for grad in grads:
            plain = plain and (grad is None or is_plain(<Tensor>grad))
        if plain:
            for index, grad in enumerate(grads):
                place = self.program.backward.arguments[index]
                seeds.append(None if grad is None else fitted((<Tensor>grad).array, place))
            results = self.program.backward.run(slots[:], seeds)
            if type(results) is list:
                return tuple([None if array is None else new_tensor(array) for array in results])
        return self.backward_by_replay(state, grads, needed, slots, arguments)

    cdef tuple backward_by_replay(
        self, ThreadState state, tuple grads, bytes needed, list slots, list arguments
    ):
        """Run the forward again through dispatch, and differentiate that."""
        cdef list inputs = []
        cdef Array array
        cdef Place place
        cdef int edge
        for edge, (array, version) in enumerate(arguments):
            place = self.program.forward.arguments[edge]
            if is_small(place.buffer) and (changes_freely(array) or version_of(array) != version):
                if slots is None:
                    refuse_released(self)
                array = array_at(slots, place)
            else:
                check_version(state, self, array, version)
            inputs.append(tensor_on_edge(array, <Node>edge_at(self, edge), number_at(self, edge)))
        cdef Level level = state.level
        cdef GradModes before = set_grad_modes(state, True, False)
        set_level(state, None)
        try:
            # Each alias ends the pass, before the hooks and the history of its tensor.
            inputs = [each.view_as(each) for each in inputs]
            outputs = self.segment.replay.again(*inputs)
        finally:
            set_level(state, level)
            restore_grad_modes(state, before)
        for number, output in enumerate(outputs if state.grad_enabled else ()):
            save_as_output_of(self, number, output)
        pairs = [
            (output, grad) for output, grad in zip(outputs, grads)
            if grad is not None and output.requires_grad
        ]
        if not pairs or 1 not in needed:
            return (None,) * self.edge_count
        found = iter(callbacks.grad(
            [pair[0] for pair in pairs], [each for each, wanted in zip(inputs, needed) if wanted],
            [pair[1] for pair in pairs], create_graph=state.grad_enabled != 0, allow_unused=True,
        ))
        return tuple([next(found) if wanted else None for wanted in needed])


seal(CompiledBackward)


cdef int save_as_output_of(Node node, int number, Tensor repeated) except -1:
    """Lead a second derivative through the caller's own result and its hooks, not this repeat."""
    if not isinstance(repeated.node, OpNode):
        return 0
    cdef OpNode maker = <OpNode>repeated.node
    saved = saved_array(repeated.array, version_of(repeated.array), node, number)
    if type(maker.saved_result) is tuple:
        results = list(maker.saved_result)
        results[repeated.output_nr] = saved
        maker.saved_result = tuple(results)
    elif maker.saved_result is not None:
        maker.saved_result = (saved,)
    return 0


cdef inline Array fitted(Array grad, Place place):
    return (
        grad if same_layout(grad.layout, place.layout) else copy_as(grad, place.layout.dtype_code)
    )


cdef int check_version(ThreadState state, Node node, Array array, uint32_t version) except -1:
    if version_of(array) != version:
        refuse_changed(state, node, saved_array(array, version, None, 0), array)
    return 0


cdef int record(
    Segment segment, Program program, bytes description, tuple arguments, list given, list slots,
    tuple outputs,
) except -1:
    cdef CompiledBackward node = CompiledBackward.__new__(CompiledBackward)
    cdef Py_ssize_t index
    cdef Tensor tensor
    cdef Array array
    node.segment, node.program, node.description, node.slots = segment, program, description, slots
    node.sequence_nr = next_sequence_nr()
    node.arguments = [(array, version_of(array)) for array in given]
    node.watched = []
    for index in program.watched:
        tensor = arguments[index] if index < len(arguments) else outputs[index - len(arguments)]
        if not changes_freely(tensor.array):
            node.watched.append((tensor.array, version_of(tensor.array)))
    for index, tensor in enumerate(arguments):
        if program.reached[index]:
            connect(node, tensor)
        else:
            add_edge(node, None, 0)
    cdef list layouts = [None] * len(outputs)
    for index, tensor in enumerate(outputs):
        if program.differentiable[index]:
            layouts[index] = tensor.array.layout
            start_history(tensor, node, index)
    node.layouts = tuple(layouts)
    return 0


include "loop.pxi"
include "shortcut.pxi"
