/* The interpreter of a trace: the fallback where there is no machine code, and the tests' oracle.
 * It uses no registers. Every value has a home. */
#ifndef PYAUTOGRAD_PORTABLE_H
#define PYAUTOGRAD_PORTABLE_H
#include "pyautograd/_C/program/native/homes.h"

typedef struct {
    uint8_t code, type; /* the code OP_COUNT ends a region */
    uint32_t detail;    /* a status, or the length of a loop */
    Address out, a, b;
    union { Address c; const Function *function; };
} Bytecode;

static void translate_region(Homes *h, Region *region) {
    Assembly *assembly = h->assembly;
    size_t loop = 0;
    enter_region(h, region);
    region->entry = assembly->code.size;
    for (uint32_t index = region->start; index < region->stop; index++) {
        const Operation *op = operation_at(assembly->trace, index);
        if (!(op->flags & IS_LIVE) || is_invariant(op)) continue;
        Address in[3] = {0};
        for (int i = 0; i < arity_of(op); i++) in[i] = home_of(h, op->operands[i]);
        Bytecode made = {op->code, op->type, op->operands[2], 0, in[0], in[1], {in[2]}};
        if (!(OPERATION_TABLE[op->code].traits & HAS_EFFECT)) made.out = take_home(h, index);
        if (op->code == OP_LOAD) made.a = address_in(assembly, op);
        if (op->code == OP_STORE) made.out = address_in(assembly, op);
        if (op->code == OP_CALL) made.function = (const Function *)assembly->trace->functions.data + op->operands[2];
        if (op->code == OP_LOOP) loop = assembly->code.size;
        if (op->code == OP_END && !assembly->code.failed)
            ((Bytecode *)(assembly->code.data + loop))->detail = made.detail = (assembly->code.size - loop) / sizeof made;
        append(&assembly->code, &made, sizeof made);
        for (int i = 0; i < arity_of(op); i++)
            if (h->later_uses[index][i] == NEVER) give_up_home(h, INDEX_OF(op->operands[i]));
    }
    append(&assembly->code, &(Bytecode){OP_COUNT}, sizeof(Bytecode));
}

/* The result points into the trace's `functions`. */
static int assemble_bytecode(Assembly *assembly) {
    Homes homes;
    int ready = find_uses(&homes, assembly);
    for (size_t i = 0; ready && i < assembly->region_count; i++) translate_region(&homes, &assembly->regions[i]);
    free_homes(&homes);
    return !ready || assembly->code.failed || assembly->constants.failed ? NO_MEMORY : ASSEMBLED;
}

#define CALL_WITH(real)                                                                          \
    {                                                                                            \
        real x, y;                                                                               \
        memcpy(&x, a, sizeof x), memcpy(&y, LOCATE(at->b), sizeof y);                            \
        x = ((real (*)(real, real, const Loop *))at->function->address)(x, y, at->function->loop); \
        memcpy(out, &x, sizeof x);                                                               \
    }

static int run_bytecode(const Bytecode *at, char *const *bases, Py_ssize_t bytes) {
    for (Py_ssize_t index = 0;; at++) {
        const int size = bytes_of(at->type), element = bytes_of(ELEMENT(at->type));
        char *out = LOCATE(at->out & ~INDEXED_BIT) + (at->out & INDEXED_BIT ? index : 0);
        const char *a = LOCATE(at->a & ~INDEXED_BIT) + (at->a & INDEXED_BIT ? index : 0);
        switch (at->code) {
            case OP_COUNT: return FINISHED;
            case OP_LOAD: case OP_STORE: memcpy(out, a, size); break;
            case OP_SPLAT: for (int lane = 0; lane < size; lane += element) memcpy(out + lane, a, element); break;
            case OP_JOIN: memcpy(out, a, size / 2), memcpy(out + size / 2, LOCATE(at->b), size / 2); break;
            case OP_CALL: if (at->type == F64) CALL_WITH(double) else CALL_WITH(float) break;
            case OP_EXIT: if (*a) return at->detail; break;
            case OP_LOOP: if (index + size > bytes) at += at->detail; break;
            case OP_END: if ((index += size) + size <= bytes) at -= at->detail; break;
            default: evaluate(at->code, at->type, out, a, LOCATE(at->b), LOCATE(at->c));
        }
    }
}
#endif
