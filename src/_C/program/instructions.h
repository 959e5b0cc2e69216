/* The instructions of a flat program. */
#ifndef PYAUTOGRAD_INSTRUCTIONS_H
#define PYAUTOGRAD_INSTRUCTIONS_H
#include "pyautograd/_C/kernels/loop.h"

/* An address is the number of a slot, whose memory differs from run to run, and an offset. */
typedef uint64_t Address;
#define OFFSET_BITS 44
#define LOCATE(address) (bases[(address) >> OFFSET_BITS] + ((address) & ((1ULL << OFFSET_BITS) - 1)))

enum { CONSTANTS_SLOT, FORWARD_SLOT, BACKWARD_SLOT, FIRST_FREE_SLOT }; /* every program has these */

/* The arithmetic opcodes are DIRECT(operation, form, whether it is float64). */
enum { DIRECT_ADD, DIRECT_SUB, DIRECT_MUL, DIRECT_DIV, DIRECT_COPY, DIRECT_OPERATIONS };
enum { SCALARS, VECTORS, VECTOR_SCALAR, SCALAR_VECTOR, NESTED, DIRECT_FORMS };
#define DIRECT(operation, form, wide) (((operation) * DIRECT_FORMS + (form)) * 2 + (wide))
enum {
    RUN_LOOP = DIRECT(DIRECT_OPERATIONS, 0, 0), NESTED_LOOP, RUN_TOTAL, PRODUCT_F32, PRODUCT_F64,
    /* The interpreter leaves the rest to its caller. */
    RUN_REGION, FIND_OFFSETS, ALLOCATE, RELEASE, RUN_STEP, RUN_FUSED, CHECK_SIGNALS, STOP
};

typedef struct {
    uint32_t opcode;
    uint32_t detail; /* a count of elements, or the number of a Geometry or of an object */
    Address at[4];   /* the inputs, then the output */
} Instruction;

typedef struct {
    Loop loop;
    Py_ssize_t count; /* of operands */
    Py_ssize_t shape[3];
    Py_ssize_t strides[3][4];
} Geometry;

#endif
