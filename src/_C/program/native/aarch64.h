/* Encodings for AArch64 with Advanced SIMD.
 * x19 holds `bases`, and x16, x17 and v31 are scratch. In a loop, x0 is the index and x1 its limit. */
#ifndef PYAUTOGRAD_AARCH64_H
#define PYAUTOGRAD_AARCH64_H
#include "pyautograd/_C/program/native/emitter.h"

enum { A_INDEX = 0, A_LIMIT = 1, A_FIRST_BASE = 2, A_PINNED = 14, A_SCRATCH = 16, A_BASE = 17, A_BASES = 19, A_SPARE_VECTOR = 31 };

/* v8 to v15 belong to the caller. */
static inline uint32_t a64_vector(int number) { return number < 8 ? number : number + 8; }
static inline void a64(Emitter *e, uint32_t opcode, uint32_t d, uint32_t n, uint32_t m) { emit(e, opcode | d | n << 5 | m << 16, 4); }

static void a64_immediate(Emitter *e, int to, uint64_t value) {
    a64(e, 0xD2800000, to, value & 0xFFFF, 0); /* movz, then movk */
    for (uint32_t part = 1; part < 4; part++)
        if (value >> 16 * part & 0xFFFF) a64(e, 0xF2800000 | part << 21, to, value >> 16 * part & 0xFFFF, 0);
}

static void a64_add(Emitter *e, int to, int from, uint64_t amount) {
    if (amount < 4096) a64(e, 0x91000000 | (uint32_t)amount << 10, to, from, 0);
    else a64_immediate(e, A_SCRATCH, amount), a64(e, 0x8B000000, to, from, A_SCRATCH);
}

static void a64_load_base(Emitter *e, int to, uint32_t slot) {
    if (slot < 4096) a64(e, 0xF9400000 | slot << 10, to, A_BASES, 0);
    else a64_add(e, to, A_BASES, 8 * slot), a64(e, 0xF9400000, to, to, 0);
}

static void a64_access(Emitter *e, int type, int is_load, int vector, Address address) {
    uint32_t size = bytes_of(type), slot = SLOT_OF(address), base = A_BASE;
    uint32_t opcode = (size == 4 ? 0xBC000000 : size == 8 ? 0xFC000000 : 0x3C800000) | is_load << 22;
    uint64_t offset = OFFSET_OF(address);
    if (!e->pinned) {
        Address page = address & ~(Address)4095;
        int window = 0;
        while (window < MOST_WINDOWS && e->windows[window] != page) window++;
        if (window == MOST_WINDOWS) {
            e->windows[window = oldest_window(e, MOST_WINDOWS)] = page;
            a64_load_base(e, A_FIRST_BASE + window, slot);
            if (OFFSET_OF(page)) a64_add(e, A_FIRST_BASE + window, A_FIRST_BASE + window, OFFSET_OF(page));
        }
        e->last_used[window] = ++e->clock;
        base = A_FIRST_BASE + window, offset &= 4095;
    } else if (slot < e->pinned && slot < A_PINNED) {
        base = A_FIRST_BASE + slot;
    } else {
        a64_load_base(e, base, slot);
    }
    int indexed = (address & INDEXED_BIT) != 0;
    if (indexed ? offset != 0 : offset % size || offset / size >= 4096) a64_add(e, A_BASE, base, offset), base = A_BASE, offset = 0;
    if (indexed) a64(e, opcode | 0x206800, a64_vector(vector), base, A_INDEX);
    else a64(e, opcode | 0x1000000 | (uint32_t)(offset / size) << 10, a64_vector(vector), base, 0);
}

static void a64_load(Emitter *e, int type, int to, Address from) { a64_access(e, type, 1, to, from); }
static void a64_store(Emitter *e, int type, int from, Address to) { a64_access(e, type, 0, from, to); }

static inline void a64_copy(Emitter *e, uint32_t to, uint32_t from) {
    if (to != from) a64(e, 0x4EA01C00, to, from, from);
}

static void a64_move(Emitter *e, int type, int to, int from) { a64_copy(e, a64_vector(to), a64_vector(from)); }
static int a64_memory_operand(const Operation *op) { return -1; }

static void a64_compute(Emitter *e, const Operation *op, int out, const int *in, Address memory) {
    /* The scalar and the vector form, for float32. Bit 22 makes either float64. */
    static const uint32_t opcodes[OP_COUNT][2] = {
        [OP_ADD] = {0x1E202800, 0x4E20D400}, [OP_SUB] = {0x1E203800, 0x4EA0D400},
        [OP_MUL] = {0x1E200800, 0x6E20DC00}, [OP_DIV] = {0x1E201800, 0x6E20FC00},
        [OP_SQRT] = {0x1E21C000, 0x6EA1F800}, [OP_FMA] = {0x1F000000, 0x4E20CC00},
        [OP_EQ] = {0x5E20E400, 0x4E20E400}, [OP_NE] = {0x5E20E400, 0x4E20E400},
        [OP_LT] = {0x7EA0E400, 0x6EA0E400}, [OP_LE] = {0x7E20E400, 0x6E20E400}};
    int is_double = ELEMENT(op->type), arity = arity_of(op);
    uint32_t opcode = opcodes[op->code][IS_PACKED(op->type)] | is_double << 22, d = a64_vector(out);
    uint32_t a = a64_vector(in[0]), b = arity > 1 ? a64_vector(in[1]) : 0, c = arity > 2 ? a64_vector(in[2]) : 0;
    uint32_t total = d != c && (d == a || d == b) ? A_SPARE_VECTOR : d;
    switch (op->code) {
        case OP_LT: case OP_LE: a64(e, opcode, d, b, a); break; /* fcmgt, fcmge */
        case OP_NE: a64(e, opcode, d, a, b), a64(e, 0x6E205800, d, d, 0); break; /* fcmeq, mvn */
        case OP_AND: a64(e, 0x4E201C00, d, a, b); break;
        case OP_ANDNOT: a64(e, 0x4E601C00, d, b, a); break;
        case OP_OR: a64(e, 0x4EA01C00, d, a, b); break;
        case OP_XOR: a64(e, 0x6E201C00, d, a, b); break;
        case OP_CONVERT: a64(e, is_double ? 0x1E22C000 : 0x1E624000, d, a, 0); break;
        case OP_SPLAT: a64(e, 0x4E000400, d, a, 4 << is_double); break; /* dup */
        case OP_JOIN: a64(e, 0x4EC03800, d, a, b); break;               /* zip1 */
        case OP_FMA:
            if (!IS_PACKED(op->type)) a64(e, opcode | c << 10, d, a, b);
            else a64_copy(e, total, c), a64(e, opcode, total, a, b), a64_copy(e, d, total);
            break;
        case OP_SELECT:
            if (d == c) a64(e, 0x6EA01C00, d, b, a);             /* bit */
            else if (d == b) a64(e, 0x6EE01C00, d, c, a);        /* bif */
            else a64_copy(e, d, a), a64(e, 0x6E601C00, d, b, c); /* bsl */
            break;
        default: a64(e, opcode, d, a, b);
    }
}

static void a64_return(Emitter *e, int status) {
    a64_immediate(e, 0, status);
    emit(e, 0xF9400BF3, 4); /* ldr x19, [sp, 16] */
    emit(e, 0xA8C27BFD, 4); /* ldp x29, x30, [sp], 32 */
    emit(e, 0xD65F03C0, 4); /* ret */
}

static void a64_begin(Emitter *e) {
    for (int status = FINISHED + 1; status < STATUS_COUNT; status++) e->exits[status] = e->code.size, a64_return(e, status);
}

static void a64_enter(Emitter *e) {
    emit(e, 0xA9BE7BFD, 4); /* stp x29, x30, [sp, -32]! */
    emit(e, 0x910003FD, 4); /* mov x29, sp */
    emit(e, 0xF9000BF3, 4); /* str x19, [sp, 16] */
    a64_add(e, A_BASES, 0, 0);
    if (e->pinned) a64_immediate(e, A_INDEX, 0);
    for (uint32_t slot = 0; slot < e->pinned && slot < A_PINNED; slot++) a64_load_base(e, A_FIRST_BASE + slot, slot);
}

static void a64_leave(Emitter *e) { a64_return(e, FINISHED); }

static void a64_call(Emitter *e, const Function *function) {
    if (function->loop) a64_immediate(e, 0, (uintptr_t)function->loop);
    a64_immediate(e, A_SCRATCH, (uintptr_t)function->address);
    a64(e, 0xD63F0000, 0, A_SCRATCH, 0); /* blr */
    forget_windows(e, 0);
}

/* The field of a branch at `from`, which counts instructions. */
static uint32_t a64_distance(Emitter *e, size_t from, size_t to, int bits) {
    int64_t distance = ((int64_t)to - (int64_t)from) / 4;
    e->out_of_range |= llabs(distance) >> (bits - 1) != 0;
    return (uint32_t)distance & ((1u << bits) - 1);
}

static void a64_exit_if(Emitter *e, int type, int mask, int status) {
    a64(e, 0x1E202000 | ELEMENT(type) << 22, 0, a64_vector(mask), a64_vector(mask)); /* fcmp: all ones is a NaN */
    emit(e, 0x54000047, 4);                                                          /* b.vc, over the next */
    emit(e, 0x14000000 | a64_distance(e, e->code.size, e->exits[status], 26), 4);
}

static void a64_loop(Emitter *e, int step) {
    a64(e, 0xD1000000 | step << 10, A_LIMIT, A_LIMIT, 0); /* sub */
    a64(e, 0xEB00001F, 0, A_INDEX, A_LIMIT);              /* cmp */
    emit(e, 0, 4);                                        /* for end_loop's b.gt */
    e->loop_start = e->code.size;
}

static void a64_end_loop(Emitter *e, int step) {
    size_t skip = e->loop_start - 4;
    a64_add(e, A_INDEX, A_INDEX, step);
    a64(e, 0xEB00001F, 0, A_INDEX, A_LIMIT);
    emit(e, 0x5400000D | a64_distance(e, e->code.size, e->loop_start, 19) << 5, 4); /* b.le */
    if (!e->code.failed) write_word(e->code.data + skip, 0x5400000C | a64_distance(e, skip, e->code.size, 19) << 5, 4);
    a64_add(e, A_LIMIT, A_LIMIT, step);
}

static const Target AARCH64 = {
    23, 16, a64_begin, a64_enter, a64_leave, a64_load, a64_store, a64_move, a64_memory_operand,
    a64_compute, a64_call, a64_exit_if, a64_loop, a64_end_loop};
#endif
