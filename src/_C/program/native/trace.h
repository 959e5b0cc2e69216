/* Building a trace. Constant folding and common subexpression elimination happen as operations are
 * added. Folding keeps every bit of a result, except for the sign and payload of a NaN. */
#ifndef PYAUTOGRAD_TRACE_H
#define PYAUTOGRAD_TRACE_H
#include "pyautograd/_C/program/native/containers.h"
#include "pyautograd/_C/program/native/operations.h"

/* An operation can only repeat one that has the same newest operand, so those form a chain. */
typedef struct { uint32_t last_reader, previous; } Chain;

typedef struct {
    Bytes operations, chains, functions;
    Table known;       /* constants, loads and functions */
    int vector_bytes;  /* how wide packed operations may be */
    int drops_zeros;   /* whether x + 0 may be x, which differs for a negative zero */
    int failed;
} Trace;

enum { LONGEST_SEARCH = 12, SPLAT_REACH = 48, MOST_OPERATIONS = 1 << 29 };
enum { CONSTANT_TAG = 0, FUNCTION_TAG = 8, LOAD_TAG = 16 }; /* plus a type */

static inline uint32_t trace_length(const Trace *t) { return t->operations.size / sizeof(Operation); }
static inline Operation *operation_at(const Trace *t, uint32_t index) { return (Operation *)t->operations.data + index; }
static inline Operation *maker_of(const Trace *t, Ref ref) { return operation_at(t, INDEX_OF(ref)); }
static inline int trace_failed(const Trace *t) { return t->failed | t->functions.failed | t->known.failed; }

static inline Ref push(Trace *t, int code, int type, int flags, Ref a, Ref b, Ref c) {
    uint32_t index = trace_length(t);
    Chain *chain = t->failed || index == MOST_OPERATIONS ? NULL : extend(&t->chains, sizeof(Chain));
    Operation *op = chain ? extend(&t->operations, sizeof(Operation)) : NULL;
    if (!op) return t->failed = 1, 0;
    *op = (Operation){code, type, flags, {a, b, c}}, *chain = (Chain){0, 0};
    return REF(index);
}

static inline void start_trace(Trace *t, int vector_bytes) {
    t->vector_bytes = vector_bytes;
    push(t, OP_END, F64, 0, 0, 0, 0); /* so that no value has the index zero */
}

static inline void free_trace(Trace *t) {
    free_bytes(&t->operations), free_bytes(&t->chains), free_bytes(&t->functions), free_table(&t->known);
}

static inline Ref constant_bits(Trace *t, int type, uint64_t bits) {
    Ref found = table_get(&t->known, bits, CONSTANT_TAG + type);
    if (!found && (found = push(t, OP_CONST, type, 0, 0, (uint32_t)bits, bits >> 32)))
        table_set(&t->known, bits, CONSTANT_TAG + type, found);
    return found;
}

static inline Ref constant_at(Trace *t, int type, const char *data) {
    uint32_t narrow;
    uint64_t bits;
    if (type == F64) memcpy(&bits, data, 8);
    else memcpy(&narrow, data, 4), bits = narrow;
    return constant_bits(t, type, bits);
}

static inline void write_constant(const Operation *op, char *data) {
    uint64_t bits = (uint64_t)op->operands[2] << 32 | op->operands[1];
    if (op->type == F64) memcpy(data, &bits, 8);
    else memcpy(data, &op->operands[1], 4);
}

/* The value of a constant, and otherwise NaN. */
static inline double known_value(const Trace *t, Ref ref) {
    const Operation *op = maker_of(t, ref);
    union { char data[8]; float narrow; double wide; } value;
    if (op->code != OP_CONST) return NAN;
    write_constant(op, value.data);
    return op->type == F64 ? value.wide : value.narrow;
}

static inline int is_exactly(const Trace *t, Ref ref, double number) {
    double value = known_value(t, ref);
    return value == number && !signbit(value) == !signbit(number);
}

/* `version` is equal for equal contents. */
static inline Ref load_from(Trace *t, int type, int flags, uint32_t buffer, uint32_t offset, uint32_t version) {
    uint64_t key = (uint64_t)version << 32 | offset;
    Ref found = table_get(&t->known, key, LOAD_TAG + type);
    if (!found && (found = push(t, OP_LOAD, type, flags, version, buffer, offset)))
        table_set(&t->known, key, LOAD_TAG + type, found);
    return found;
}

static inline Ref shared(Trace *t, int code, int type, Ref a, Ref b, Ref c) {
    Ref newest = a > b ? a : b;
    if (OPERATION_TABLE[code].arity == 3 && c > newest) newest = c;
    Chain *chains = (Chain *)t->chains.data;
    uint32_t first = chains[INDEX_OF(newest)].last_reader, index = first, oldest = 0;
    /* Another SPLAT is cheaper than keeping this one for long. */
    if (code == OP_SPLAT && !is_invariant(maker_of(t, a)) && trace_length(t) > SPLAT_REACH)
        oldest = trace_length(t) - SPLAT_REACH;
    for (int tries = 0; index > oldest && tries < LONGEST_SEARCH; tries++, index = chains[index].previous) {
        const Operation *op = operation_at(t, index);
        if (op->code == code && op->type == type && op->operands[0] == a && op->operands[1] == b && op->operands[2] == c)
            return REF(index);
    }
    Ref made = push(t, code, type, 0, a, b, c);
    chains = (Chain *)t->chains.data;
    if (made) chains[INDEX_OF(made)].previous = first, chains[INDEX_OF(newest)].last_reader = INDEX_OF(made);
    return made;
}

static inline Ref constant_of(Trace *t, int type, double value) {
    float narrow = (float)value;
    Ref scalar = constant_at(t, ELEMENT(type), ELEMENT(type) == F64 ? (char *)&value : (char *)&narrow);
    return IS_PACKED(type) ? shared(t, OP_SPLAT, type, scalar, 0, 0) : scalar;
}

/* The x of a scalar -x, or zero. */
static inline Ref negated_in(const Trace *t, Ref ref) {
    const Operation *op = maker_of(t, ref);
    if (op->code != OP_XOR || IS_PACKED(op->type)) return 0;
    if (is_exactly(t, op->operands[0], -0.0)) return op->operands[1];
    return is_exactly(t, op->operands[1], -0.0) ? op->operands[0] : 0;
}

static Ref operate(Trace *t, int code, int type, Ref a, Ref b, Ref c);
static inline Ref operate2(Trace *t, int code, int type, Ref a, Ref b) { return operate(t, code, type, a, b, 0); }

static inline Ref negate(Trace *t, int type, Ref x) {
    Ref inner = IS_PACKED(type) ? 0 : negated_in(t, x);
    return inner ? inner : operate2(t, OP_XOR, type, x, constant_of(t, type, -0.0));
}

/* A simpler form of a scalar operation, or zero. Negations move outward until a sum absorbs them. */
static Ref fold(Trace *t, int code, int type, Ref a, Ref b, Ref c) {
    Ref operands[3] = {a, b, c}, x, y;
    int arity = OPERATION_TABLE[code].arity, constants = 0, exponent;
    char values[4][8];
    while (constants < arity && maker_of(t, operands[constants])->code == OP_CONST) constants++;
    if (constants == arity) {
        for (int i = 0; i < arity; i++) write_constant(maker_of(t, operands[i]), values[i]);
        evaluate(code, type, values[3], values[0], values[1], values[2]);
        return constant_at(t, type, values[3]);
    }
    if (constants && OPERATION_TABLE[code].traits & COMMUTES) x = a, a = b, b = x;
    double number = known_value(t, b);
    switch (code) {
        case OP_ADD:
            if (number == 0 && (t->drops_zeros || signbit(number))) return a;
            if ((y = negated_in(t, b))) return operate2(t, OP_SUB, type, a, y);
            return (x = negated_in(t, a)) ? operate2(t, OP_SUB, type, b, x) : 0;
        case OP_SUB:
            if (number == 0 && !signbit(number)) return a;
            return (y = negated_in(t, b)) ? operate2(t, OP_ADD, type, a, y) : 0;
        case OP_DIV:
            if (fabs(frexp(number, &exponent)) == 0.5 && abs(exponent) < 100) /* an exact reciprocal */
                return operate2(t, OP_MUL, type, a, constant_of(t, type, 1 / number));
            /* fall through */
        case OP_MUL:
            if (fabs(number) == 1) return number > 0 ? a : negate(t, type, a);
            if (code == OP_MUL && number == 2) return operate2(t, OP_ADD, type, a, a);
            if ((x = negated_in(t, a))) return negate(t, type, operate2(t, code, type, x, b));
            return (y = negated_in(t, b)) ? negate(t, type, operate2(t, code, type, a, y)) : 0;
        case OP_FMA:
            return fabs(number) == 1 ? operate2(t, number > 0 ? OP_ADD : OP_SUB, type, c, a) : 0;
        case OP_SELECT:
            if (constants || b == c) return is_exactly(t, a, 0) ? c : b;
            if (is_exactly(t, c, 0)) return operate2(t, OP_AND, type, a, b);
            return is_exactly(t, b, 0) ? operate2(t, OP_ANDNOT, type, a, c) : 0;
        case OP_CONVERT:
            return type == F32 && maker_of(t, a)->code == OP_CONVERT ? maker_of(t, a)->operands[0] : 0;
    }
    return 0;
}

/* Add an operation that computes a value from values. */
static Ref operate(Trace *t, int code, int type, Ref a, Ref b, Ref c) {
    Ref simpler = IS_PACKED(type) || code > OP_CONVERT ? 0 : fold(t, code, type, a, b, c);
    if (simpler) return simpler;
    if (OPERATION_TABLE[code].traits & COMMUTES && a < b) return shared(t, code, type, b, a, c);
    return shared(t, code, type, a, b, c);
}

static inline uint32_t function_number(Trace *t, int type, Function function) {
    uint64_t key = function.loop ? (uintptr_t)function.loop : (uintptr_t)function.address;
    uint32_t count = table_get(&t->known, key, FUNCTION_TAG + type);
    if (!count) {
        append(&t->functions, &function, sizeof function);
        table_set(&t->known, key, FUNCTION_TAG + type, count = t->functions.size / sizeof function);
    }
    return count - 1;
}

static inline void exit_if(Trace *t, int type, Ref mask, int status) {
    if (!is_exactly(t, mask, 0)) push(t, OP_EXIT, type, 0, mask, 0, status);
}

/* Dead code elimination, from `*index` back to `start`. It stops at each STORE and each live LOAD,
 * and returns it, since only the caller knows which buffers are live. A STORE that is needed goes
 * to `keep_alive`. */
static inline void keep_alive(Trace *t, Operation *op) {
    op->flags |= IS_LIVE;
    for (int i = 0; i < arity_of(op); i++) maker_of(t, op->operands[i])->flags |= IS_LIVE;
}

static inline Operation *sweep_to_access(Trace *t, uint32_t start, uint32_t *index) {
    while (*index > start) {
        Operation *op = operation_at(t, --*index);
        if (op->code == OP_STORE || (op->code == OP_LOAD && op->flags & IS_LIVE)) return op;
        if (op->flags & IS_LIVE || OPERATION_TABLE[op->code].traits & HAS_EFFECT) keep_alive(t, op);
    }
    return NULL;
}
#endif
