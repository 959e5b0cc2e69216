"""Building a program, by watching a replay and the operators' own backward rules."""

cimport cython

from pyautograd._C.dispatch.op cimport Op
from pyautograd._C.graph.history cimport requires_grad
from pyautograd._C.graph.tensor cimport REQUIRES_GRAD, Tensor, new_tensor
from pyautograd._C.kernels.copy cimport copy_as, zero_array
from pyautograd._C.memory.array cimport NUMBER, Array, foreign_array
from pyautograd._C.memory.layout cimport dense_like
from pyautograd._C.memory.typeslots cimport seal
from pyautograd._C.program.assembly cimport assemble
from pyautograd._C.program.execute cimport Code, new_code
from pyautograd._C.program.lowering cimport lower
from pyautograd._C.program.passes cimport optimise
from pyautograd._C.program.steps cimport ARGUMENT, GUARD, Buffer, Place, Step, new_step
from pyautograd._C.program.trace cimport Trace

from pyautograd._C.function.task import GraphTask
from pyautograd._C.graph.observer import Observer
from pyautograd._C.program.steps import NotLowered


@cython.final
cdef class Program:
    pass


seal(Program)


cdef list arrays_of(object tensors):
    return [(<Tensor?>each).array for each in (tensors if type(tensors) is tuple else (tensors,))]


class Tracer(Observer):
    """Adds to a trace the steps of what it hears."""

    def __init__(self, Trace trace not None):
        self.trace = trace
        self.busy = False

    def enter(self, kind, subject, inputs, params):
        cdef Trace trace = self.trace
        if self.busy or kind == "backward":
            return None
        if kind == "function":
            raise NotLowered("a rule applies a custom Function")
        self.busy = True
        if kind == "write":
            target, source = arrays_of(inputs)
            trace.copy(trace.place(source), trace.place(target))
        return subject, inputs, params

    def exit(self, token, result, error):
        if token is None:
            return
        self.busy = False
        op, operands, params = token
        if op is not None and error is None:
            lower(self.trace, <Op?>op, arrays_of(operands), params, arrays_of(result))

    def read(self, Tensor tensor not None, how):
        cdef Trace trace = self.trace
        cdef Array seen = tensor.array
        cdef Step step
        if not self.busy:
            inputs = [trace.place(seen), trace.place(copy_as(seen, seen.layout.code))]
            step = trace.add(new_step(GUARD, inputs, []))
            step.essential = True


cdef Tensor stand_in(Tensor argument):
    """A leaf over the same memory, but with a storage and a version counter of its own."""
    cdef Array array = argument.array
    if array.flags & NUMBER:
        raise NotLowered("a number is an argument")
    cdef Tensor leaf = new_tensor(foreign_array(array, array.data, array.layout, 0))
    if requires_grad(argument):
        leaf.flags |= REQUIRES_GRAD
    return leaf


cdef list gradients(Trace trace, Code backward, list leaves, list outputs, bytes seeded):
    """Run a backward pass with stand-ins for the gradients, whose values do not matter."""
    cdef list roots = [], seeds = []
    cdef Tensor output, leaf
    cdef Array seed
    for index, output in enumerate(outputs):
        if seeded[index]:
            seed = zero_array(dense_like(output.array.layout, output.array.layout.code))
            backward.arguments[index] = trace.declare(seed, ARGUMENT)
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


cdef Program build_program(object replay, tuple arguments, bytes seeded, bytes reached):
    """`seeded` and `reached` are None for the program that takes every gradient."""
    cdef Program program = Program.__new__(Program)
    cdef Code forward = new_code(), backward = new_code()
    cdef Trace trace = Trace()
    cdef list leaves = [stand_in(argument) for argument in arguments], outputs, grads, places
    cdef Py_ssize_t boundary
    cdef Tensor tensor
    cdef Place place
    cdef Buffer buffer
    forward.arguments = [trace.declare(tensor.array, ARGUMENT) for tensor in leaves]
    tracer = Tracer(trace)
    tracer.attach()
    try:
        outputs = replay(*leaves)
        places = forward.arguments + [trace.place(tensor.array) for tensor in outputs]
        forward.results = [trace.export(tensor.array) for tensor in outputs]
        program.differentiable = bytes([requires_grad(tensor) != 0 for tensor in outputs])
        program.records = 1 in program.differentiable
        program.seeded = program.differentiable if seeded is None else seeded
        boundary, trace.in_backward = len(trace.steps), True
        backward.arguments = [None] * len(outputs)
        try:
            grads = gradients(trace, backward, leaves, outputs, program.seeded)
        except Exception as error:  # which dispatch will raise if the backward is ever run
            raise NotLowered(str(error)) from None
        backward.results = [
            None if tensor is None else trace.export(tensor.array) for tensor in grads
        ]
    finally:
        tracer.detach()
        for buffer in trace.buffers.values():
            buffer.scattered = buffer.set_aside = None  # they are cycles
    program.reached = reached or bytes([grad is not None for grad in grads])
    program.watched = [index for index, place in enumerate(places) if place.buffer.saved]
    exports = [place for place in forward.results + backward.results if place is not None]
    steps = trace.steps
    forward_steps, backward_steps = optimise(steps[:boundary], steps[boundary:], exports)
    program.slots = assemble(forward_steps, forward, backward_steps, backward)
    program.forward, program.backward = forward, backward
    return program
