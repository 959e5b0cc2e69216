from libc.stdint cimport uint8_t, uint32_t, uint64_t

from pyautograd._C.kernels.iterate cimport Loop


cdef extern from "pyautograd/_C/program/instructions.h" nogil:
    ctypedef uint64_t Address

    enum:
        OFFSET_BITS
        CONSTANTS_SLOT, FORWARD_SLOT, BACKWARD_SLOT, FIRST_FREE_SLOT


cdef extern from "pyautograd/_C/program/native/homes.h" nogil:
    ctypedef uint32_t Ref
    ctypedef int (*Entry)(char* const* bases, Py_ssize_t nbytes) noexcept nogil

    enum:
        F32, F64, F32X4, F32X8
        OP_SPLAT, OP_CONST, OP_LOAD, OP_STORE, OP_LOOP, OP_END, OP_COUNT
        IS_LIVE, IS_STABLE, IS_INDEXED
        FINISHED, GUARD_FAILED, NEEDS_REPLAY

    ctypedef struct Bytes:
        char* data
        size_t size
        bint failed

    ctypedef struct Table:
        bint failed

    ctypedef struct Operation:
        uint8_t code, type, flags
        Ref operands[3]

    ctypedef struct Trace:
        Bytes chains, functions
        int vector_bytes
        bint drops_zeros

    ctypedef struct Function:
        pass

    ctypedef struct Region:
        uint32_t start, stop, slot, pinned
        size_t entry

    void* extend(Bytes* bytes, size_t count)
    void free_bytes(Bytes* bytes)
    uint32_t table_get(const Table* table, uint64_t key, uint32_t tag)
    void table_set(Table* table, uint64_t key, uint32_t tag, uint32_t value)
    void free_table(Table* table)

    void start_trace(Trace* trace, int vector_bytes)
    bint trace_failed(const Trace* trace)
    void free_trace(Trace* trace)
    uint32_t trace_length(const Trace* trace)
    Operation* operation_at(const Trace* trace, uint32_t index)
    Operation* maker_of(const Trace* trace, Ref ref)
    Ref push(Trace* trace, int code, int type, int flags, Ref a, Ref b, Ref c)
    Ref operate(Trace* trace, int code, int type, Ref a, Ref b, Ref c)
    Ref constant_at(Trace* trace, int type, const char* data)
    Ref constant_of(Trace* trace, int type, double value)
    void write_constant(const Operation* op, char* data)
    bint is_invariant(const Operation* op)
    uint32_t function_number(Trace* trace, int type, Function function)
    void exit_if(Trace* trace, int type, Ref mask, int status)
    void keep_alive(Trace* trace, Operation* op)
    Operation* sweep_to_access(Trace* trace, uint32_t start, uint32_t* index)


cdef extern from "pyautograd/_C/program/native/arrays.h" nogil:
    enum:
        LIBRARY, LOGIC
        NO_FORMULA, FORMULA_COUNT
        FORMULA_copy, FORMULA_add, FORMULA_subtract, FORMULA_multiply, FORMULA_divide
        FORMULA_where, FORMULA_logical_not
        MOST_ELEMENTS

    const char* formula_name(int formula)
    int formula_kind(int formula)
    Ref apply_formula(Trace* trace, int formula, int type, Ref x, Ref y, Ref z)
    Ref call_loop(Trace* trace, int type, const Loop* loop, Ref x, Ref y)
    Ref constant_mask(Trace* trace, int type, bint is_set)
    Ref convert_element(Trace* trace, Ref x, bint is_mask, int type, bint to_mask)
    Function power_function(int type)

    void load_elements(
        Trace* trace, int type, int flags, uint32_t buffer, uint32_t version,
        const Py_ssize_t* offsets, int count, Ref* out,
    )
    void store_elements(
        Trace* trace, int type, uint32_t buffer, const Py_ssize_t* offsets, int count, const Ref* x
    )
    void map_elements(
        Trace* trace, int formula, int type, int count, const Ref* x, const Ref* y, const Ref* z,
        Ref* out,
    )
    void multiply_matrices(
        Trace* trace, int type, Ref* left, Ref* right, Ref* out, int rows, int inner, int columns
    )
    Ref sum_elements(Trace* trace, int type, const Ref* x, int count, int divisor)
    Ref norm_elements(Trace* trace, int type, const Ref* x, int count)
    Ref logsumexp_elements(Trace* trace, int type, const Ref* x, int count)
    Ref eliminate_elements(Trace* trace, int type, Ref* a, int n, Ref* b, int columns)
    void substitute_elements(
        Trace* trace, int type, const Ref* a, int n, Ref* b, int columns, bint upper, bint unit
    )
    void cholesky_elements(Trace* trace, int type, Ref* a, int n)
    void slogdet_elements(Trace* trace, int type, Ref* a, int n, Ref* out)


cdef extern from "pyautograd/_C/program/native/host.h" nogil:
    ctypedef struct Target:
        int vector_bytes

    const Target X86_64, AARCH64
    const Target* host_target()
    char* map_code(const char* code, size_t size)
    void unmap_code(char* pages, size_t size)
