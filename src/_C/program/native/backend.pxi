# Part of interpreter.pyx: making code from a trace.

cdef extern from "pyautograd/_C/program/native/allocator.h" nogil:
    enum:
        ASSEMBLED, NO_MEMORY

    ctypedef struct OperationRow:
        const char* name

    ctypedef struct Assembly:
        const native.Trace* trace
        const Address* buffers
        native.Region* regions
        size_t region_count
        size_t used[FIRST_FREE_SLOT]
        native.Bytes constants, code

    const OperationRow* OPERATION_TABLE
    int assemble_machine_code(Assembly* assembly, const native.Target* target)

cdef extern from "pyautograd/_C/program/native/portable.h" nogil:
    ctypedef struct Bytecode

    int assemble_bytecode(Assembly* assembly)
    int run_bytecode(const Bytecode* first, char** bases, Py_ssize_t nbytes)


cpdef str host():
    """What runs the programs that are built now: "x86-64", "aarch64" or "interpreter"."""
    cdef const native.Target* target = native.host_target()
    if target == NULL or os.environ.get("PYAUTOGRAD_INTERPRET", "0") not in ("", "0"):
        return "interpreter"
    return "x86-64" if target == &native.X86_64 else "aarch64"


@cython.final
@cython.no_gc
cdef class Executable:
    def __dealloc__(self):
        if self.pages != NULL:
            native.unmap_code(self.pages, self.size)
        native.free_bytes(&self.code)
        native.free_bytes(&self.functions)

    cdef int run(self, size_t entry, char** bases, Py_ssize_t nbytes) noexcept nogil:
        if self.pages != NULL:
            return (<native.Entry><void*>(self.pages + entry))(bases, nbytes)
        return run_bytecode(<const Bytecode*>(self.code.data + entry), bases, nbytes)

    def __bytes__(self):
        return PyBytes_FromStringAndSize(self.pages or self.code.data, self.size)


seal(Executable)


cdef bint assemble_for(Executable made, Assembly assembly, const native.Target* target) except -1:
    """Returns whether the target has encodings for it. NULL stands for the interpreter."""
    cdef int outcome = (
        assemble_bytecode(&assembly) if target == NULL else assemble_machine_code(&assembly, target)
    )
    native.free_bytes(&made.code)
    made.code, made.size, made.used = assembly.code, assembly.code.size, assembly.used
    try:
        made.constants = PyBytes_FromStringAndSize(assembly.constants.data, assembly.constants.size)
    finally:
        native.free_bytes(&assembly.constants)
    if outcome == NO_MEMORY:
        raise MemoryError()
    return outcome == ASSEMBLED


cdef Executable assemble_trace(
    TraceBuilder builder, list regions, list addresses, tuple used, str target=None
):
    """The code for `target`; by default, the best that this process can run.

    `regions` has the start, stop, slot and pinned slots of each, `addresses` has those of the
    buffers, and `used` the bytes already taken in each slot.
    """
    cdef Executable made = Executable.__new__(Executable)
    cdef bytearray spans = bytearray(len(regions) * sizeof(native.Region))
    cdef bytearray places = bytearray(len(addresses) * sizeof(Address))
    cdef Assembly assembly
    cdef native.Region* region
    cdef Py_ssize_t index
    builder.check()
    memset(&assembly, 0, sizeof(assembly))
    assembly.trace, assembly.used, assembly.region_count = &builder.trace, used, len(regions)
    assembly.regions, assembly.buffers = <native.Region*><char*>spans, <Address*><char*>places
    for index in range(len(regions)):
        region = &assembly.regions[index]
        region.start, region.stop, region.slot, region.pinned = regions[index]
    for index in range(len(addresses)):
        (<Address*>assembly.buffers)[index] = addresses[index]

    if target is None and host() != "interpreter":
        if assemble_for(made, assembly, native.host_target()):
            made.pages = native.map_code(made.code.data, made.size)
    if made.pages != NULL:
        native.free_bytes(&made.code)
    elif target is None or target == "interpreter":
        assemble_for(made, assembly, NULL)
        made.functions, builder.trace.functions = builder.trace.functions, made.functions
    elif not assemble_for(
        made, assembly, &native.X86_64 if target == "x86-64" else &native.AARCH64
    ):
        raise ValueError(f"an offset or a jump is too long for {target}")
    made.entries = [assembly.regions[index].entry for index in range(len(regions))]
    made.operators = builder.operators
    return made


def _assemble_operations(operations, list regions, list addresses, tuple used, str target):
    """For the tests: code for rows of (name, type, flags, three operands), which it trusts.

    A CALL is of the C library's `pow`.
    """
    cdef TraceBuilder builder = new_trace()
    cdef native.Trace* trace = &builder.trace
    cdef int code, type
    codes = {OPERATION_TABLE[code].name.decode(): code for code in range(native.OP_COUNT)}
    for name, type, flags, a, b, c in operations:
        if name == "CALL":
            c = native.function_number(trace, type, native.power_function(type))
        native.push(trace, codes[name], type, flags | native.IS_LIVE, a, b, c)
    return assemble_trace(builder, regions, addresses, used, target)


def _run_region(Executable code not None, size_t entry, list slots not None, Py_ssize_t nbytes):
    """For the tests: run code over a bytearray for each slot, and return its status."""
    cdef bytearray bases = bytearray(len(slots) * sizeof(char*)), memory
    for index, memory in enumerate(slots):
        (<char**><char*>bases)[index] = memory
    return code.run(entry, <char**><char*>bases, nbytes)
