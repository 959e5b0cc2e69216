/* The operations of the native back end. They know no instruction set.
 *
 * A trace is a flat array of operations in SSA form, each naming its operands by index:
 *
 *     1  LOAD  f64  buffer 0       out = x * x + 2
 *     2  MUL   f64  1 1
 *     3  CONST f64  2.0
 *     4  ADD   f64  2 3
 *     5  STORE f64  4, buffer 1
 */
#ifndef PYAUTOGRAD_OPERATIONS_H
#define PYAUTOGRAD_OPERATIONS_H
#include <math.h>
#include <string.h>
#include "pyautograd/_C/program/instructions.h"

enum { F32, F64, F32X4, F64X2, F32X8, F64X4 };
#define ELEMENT(type) ((type) & 1)
#define IS_PACKED(type) ((type) > F64)
static inline int bytes_of(int type) { return IS_PACKED(type) ? 8 << (type >> 1) : 4 << type; }
static inline int lanes_of(int type) { return bytes_of(type) >> (2 + ELEMENT(type)); }

enum {
    COMMUTES = 1,  /* in its first two operands */
    HAS_EFFECT = 2 /* so it is neither shared nor dropped */
};

/* Operations on each lane alone: name, operands, traits, the C types that it takes and gives, and
 * its value. A comparison gives a mask, all ones or all zeros. */
#define LANEWISE_OPERATIONS(X)                         \
    X(ADD, 2, COMMUTES, real, real, x + y)             \
    X(SUB, 2, 0, real, real, x - y)                    \
    X(MUL, 2, COMMUTES, real, real, x * y)             \
    X(DIV, 2, 0, real, real, x / y)                    \
    X(SQRT, 1, 0, real, real, MATH(sqrt)(x))           \
    X(FMA, 3, COMMUTES, real, real, MATH(fma)(x, y, z)) \
    X(EQ, 2, COMMUTES, real, bits, -(bits)(x == y))    \
    X(NE, 2, COMMUTES, real, bits, -(bits)(x != y))    \
    X(LT, 2, 0, real, bits, -(bits)(x < y))            \
    X(LE, 2, 0, real, bits, -(bits)(x <= y))           \
    X(AND, 2, COMMUTES, bits, bits, x & y)             \
    X(ANDNOT, 2, 0, bits, bits, ~x & y)                \
    X(OR, 2, COMMUTES, bits, bits, x | y)              \
    X(XOR, 2, COMMUTES, bits, bits, x ^ y)             \
    X(SELECT, 3, 0, bits, bits, (x & y) | (~x & z))

/* The fields of `operands` that an operation does not need for values hold its immediates. */
#define OTHER_OPERATIONS(X)                                                               \
    X(CONVERT, 1, 0)        /* a scalar of the other precision */                         \
    X(SPLAT, 1, 0)          /* a scalar in every lane */                                  \
    X(JOIN, 2, 0)           /* two halves, of float64, side by side */                    \
    X(CALL, 2, 0)           /* [2] is the number of a Function */                         \
    X(CONST, 0, 0)          /* [1] and [2] are the low and high bits */                   \
    X(LOAD, 0, 0)           /* [1] is the number of a buffer, and [2] an offset in it */  \
    X(STORE, 1, HAS_EFFECT) /* likewise */                                                \
    X(EXIT, 1, HAS_EFFECT)  /* if the mask is set, the run ends with the status in [2] */ \
    X(LOOP, 0, HAS_EFFECT)  /* repeats up to END while a value of its type is left */     \
    X(END, 0, HAS_EFFECT)   /* no value passes into or out of a loop, unless invariant */

#define AS_CODE(name, ...) OP_##name,
enum { LANEWISE_OPERATIONS(AS_CODE) OTHER_OPERATIONS(AS_CODE) OP_COUNT };

#define LANEWISE_ROW(name, arity, traits, ...) {#name, arity, traits},
#define OTHER_ROW(name, arity, traits) {#name, arity, traits},
typedef struct { const char *name; uint8_t arity, traits; } OperationRow;
static const OperationRow OPERATION_TABLE[] = {
    LANEWISE_OPERATIONS(LANEWISE_ROW) OTHER_OPERATIONS(OTHER_ROW)};

/* An operation's index and a lane of its value, which is read from there on: as a scalar or as a
 * vector, as the reader's type says. Zero is no value. */
typedef uint32_t Ref;
#define REF(index) ((Ref)(index) << 2)
#define INDEX_OF(ref) ((ref) >> 2)
#define LANE_OF(ref) ((ref) & 3)

enum {
    IS_LIVE = 1,
    IS_STABLE = 2, /* a LOAD of memory that never changes, so it needs no copy */
    IS_INDEXED = 4 /* a LOAD or STORE that moves on with the LOOP */
};

typedef struct {
    uint8_t code, type, flags;
    Ref operands[3];
} Operation;

static inline int arity_of(const Operation *op) { return OPERATION_TABLE[op->code].arity; }

static inline int operand_type(const Operation *op) {
    if (op->code == OP_CONVERT) return op->type ^ 1;
    if (op->code == OP_SPLAT) return ELEMENT(op->type);
    return op->code == OP_JOIN ? op->type - 2 : op->type;
}

/* Whether its value is in memory before the run starts. */
static inline int is_invariant(const Operation *op) {
    return op->code == OP_CONST || op->flags & IS_STABLE;
}

/* What a CALL runs: `float (float, float, const Loop *)`, or the same in double. */
typedef struct { void (*address)(void); const Loop *loop; } Function;

/* How a run ends. With NEEDS_REPLAY, only the operators' own kernels know the result or error. */
enum { FINISHED, GUARD_FAILED, NEEDS_REPLAY, STATUS_COUNT };

#define LANEWISE_CASE(name, arity, traits, takes, gives, value)                    \
    case OP_##name:                                                                \
        for (size_t at = 0; at < bytes; at += sizeof(real)) {                      \
            takes x, y = 0, z = 0;                                                 \
            memcpy(&x, a + at, sizeof x);                                          \
            if (arity > 1) memcpy(&y, b + at, sizeof y);                           \
            if (arity > 2) memcpy(&z, c + at, sizeof z);                           \
            gives result = value;                                                  \
            memcpy(out + at, &result, sizeof result);                              \
        }                                                                          \
        break;
#define MATH(name) _Generic((real)0, float: name##f, double: name)
#define EVALUATE(name, real_type, bits_type)                                       \
    static inline void name(int code, size_t bytes, char *out, const char *a, const char *b, const char *c) { \
        typedef real_type real;                                                    \
        typedef bits_type bits;                                                    \
        switch (code) { LANEWISE_OPERATIONS(LANEWISE_CASE) }                       \
    }
EVALUATE(evaluate_f32, float, uint32_t)
EVALUATE(evaluate_f64, double, uint64_t)

/* The meaning of a lanewise operation or a CONVERT, for constant folding and the interpreter. */
static inline void evaluate(int code, int type, char *out, const char *a, const char *b, const char *c) {
    float narrow;
    double wide;
    if (code != OP_CONVERT) {
        if (ELEMENT(type) == F64) evaluate_f64(code, bytes_of(type), out, a, b, c);
        else evaluate_f32(code, bytes_of(type), out, a, b, c);
    } else if (type == F64) {
        memcpy(&narrow, a, sizeof narrow), wide = narrow, memcpy(out, &wide, sizeof wide);
    } else {
        memcpy(&wide, a, sizeof wide), narrow = (float)wide, memcpy(out, &narrow, sizeof narrow);
    }
}
#endif
