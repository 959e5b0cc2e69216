/* Encodings for x86-64 with AVX2 and FMA, under the System V calling convention.
 * r15 holds `bases`. In a loop, r10 is the index and r11 its limit. */
#ifndef PYAUTOGRAD_X86_64_H
#define PYAUTOGRAD_X86_64_H
#include "pyautograd/_C/program/native/emitter.h"

enum { X_RAX, X_RCX, X_RDX, X_RBX, X_RSP, X_RBP, X_RSI, X_RDI, X_R8, X_R9, X_R10, X_R11, X_R12, X_R13, X_R14, X_R15 };
enum { X_NO_PREFIX, X_66, X_F3, X_F2 };
enum { X_0F = 1, X_0F38, X_0F3A };
enum { X_KEPT_BY_CALLS = 2, X_PINNED = 11 };
static const uint8_t X_WINDOWS[MOST_WINDOWS] = {X_RBX, X_RBP, X_RAX, X_RCX, X_RDX, X_RSI, X_RDI, X_R8, X_R9, X_R10};
static const uint8_t X_PINS[X_PINNED] = {X_R12, X_RBX, X_RBP, X_RCX, X_RDX, X_RSI, X_RDI, X_R8, X_R9, X_R13, X_R14};

/* The r/m operand: a register, or memory at `base + displacement`, perhaps plus r10. */
typedef struct { int base, is_memory, indexed; int32_t displacement; } X86Operand;

static inline int x86_is_short(int64_t displacement) { return displacement >= -128 && displacement < 128; }
static inline X86Operand x86_register(int number) { return (X86Operand){number, 0, 0, 0}; }

static inline void x86_modrm(Emitter *e, int reg, X86Operand rm) {
    int low = rm.base & 7, has_sib = rm.is_memory && (rm.indexed || low == X_RSP);
    int mode = !rm.is_memory ? 3 : !rm.displacement && low != X_RBP ? 0 : x86_is_short(rm.displacement) ? 1 : 2;
    uint64_t word = mode << 6 | (reg & 7) << 3 | (has_sib ? 4 : low);
    if (has_sib) word |= ((rm.indexed ? X_R10 & 7 : X_RSP) << 3 | low) << 8;
    word |= (uint64_t)(uint32_t)rm.displacement << (8 + 8 * has_sib);
    emit(e, word, 1 + has_sib + (mode == 1 ? 1 : mode == 2 ? 4 : 0));
}

static inline void x86_integer(Emitter *e, int opcode, int reg, X86Operand rm) {
    emit(e, 0x48 | (reg >> 3) << 2 | rm.base >> 3 | opcode << 8, 2);
    x86_modrm(e, reg, rm);
}

static inline void x86_load_base(Emitter *e, int reg, uint32_t slot) {
    x86_integer(e, 0x8B, reg, (X86Operand){X_R15, 1, 0, 8 * slot});
}

static inline void x86_add(Emitter *e, int reg, int32_t amount) {
    x86_integer(e, 0x8D, reg, (X86Operand){reg, 1, 0, amount});
}

/* Whether another access has lately missed nearby; if so, `*ahead` is the way that they move. */
static inline int x86_missed_nearby(Emitter *e, Address address, int *ahead) {
    for (int i = 0; i < RECENT_MISSES; i++) {
        int64_t distance = (int64_t)(address - e->misses[i]);
        if (distance >= -64 && distance <= 64) return *ahead = distance > 0 ? 96 : distance < 0 ? -88 : 0, 1;
    }
    e->misses[e->miss_count++ % RECENT_MISSES] = address;
    return 0;
}

/* Straight-line code runs as fast as it can be fetched, so one-byte displacements matter. */
static X86Operand x86_memory(Emitter *e, Address address) {
    uint32_t slot = SLOT_OF(address);
    if (OFFSET_OF(address) >> 30) e->out_of_range = 1, address -= OFFSET_OF(address);
    int32_t offset = (int32_t)OFFSET_OF(address);
    if (e->pinned) {
        int is_pinned = slot < e->pinned && slot < X_PINNED;
        if (!is_pinned) x86_load_base(e, X_RAX, slot);
        return (X86Operand){is_pinned ? X_PINS[slot] : X_RAX, 1, (address & INDEXED_BIT) != 0, offset};
    }
    int chosen = -1, near = 0, ahead = 0;
    for (int i = 0; i < MOST_WINDOWS && !near; i++) {
        if (SLOT_OF(e->windows[i]) != slot) continue;
        near = x86_is_short((int64_t)(address - e->windows[i]));
        if (near || chosen < 0) chosen = i;
    }
    if (chosen < 0) {
        chosen = oldest_window(e, MOST_WINDOWS);
        x86_load_base(e, X_WINDOWS[chosen], slot);
        e->windows[chosen] = address - offset;
    } else if (!near && x86_missed_nearby(e, address, &ahead)) {
        int from = chosen;
        Address centre = address + (offset + ahead < 0 ? 0 : ahead);
        chosen = oldest_window(e, MOST_WINDOWS);
        x86_integer(e, 0x8D, X_WINDOWS[chosen], (X86Operand){X_WINDOWS[from], 1, 0, (int32_t)(centre - e->windows[from])});
        e->windows[chosen] = centre;
    }
    e->last_used[chosen] = ++e->clock;
    return (X86Operand){X_WINDOWS[chosen], 1, 0, (int32_t)(address - e->windows[chosen])};
}

static inline void x86_vex(Emitter *e, int prefix, int map, int w, int type, int opcode, int reg, int source, X86Operand rm) {
    int wide = bytes_of(type) == 32;
    uint64_t tail = (~source & 15) << 3 | wide << 2 | prefix, high_reg = reg < 8 ? 0x80 : 0;
    e->used_wide |= wide;
    if (map == X_0F && !w && rm.base < 8 && !rm.indexed) {
        emit(e, 0xC5 | (high_reg | tail) << 8 | opcode << 16, 3);
    } else {
        uint64_t head = high_reg | !rm.indexed << 6 | (rm.base < 8) << 5 | map;
        emit(e, 0xC4 | head << 8 | (w << 7 | tail) << 16 | (uint64_t)opcode << 24, 4);
    }
    x86_modrm(e, reg, rm);
}

/* The prefix that makes an arithmetic opcode ss, sd, ps or pd. */
static inline int x86_prefix(int type) { return ELEMENT(type) + (IS_PACKED(type) ? X_NO_PREFIX : X_F3); }

static void x86_load(Emitter *e, int type, int to, Address from) {
    x86_vex(e, x86_prefix(type), X_0F, 0, type, 0x10, to, 0, x86_memory(e, from));
}

static void x86_store(Emitter *e, int type, int from, Address to) {
    x86_vex(e, x86_prefix(type), X_0F, 0, type, 0x11, from, 0, x86_memory(e, to));
}

static void x86_move(Emitter *e, int type, int to, int from) {
    x86_vex(e, X_NO_PREFIX, X_0F, 0, type, 0x28, to, 0, x86_register(from));
}

static int x86_memory_operand(const Operation *op) {
    switch (op->code) {
        case OP_SPLAT: return 0;
        case OP_SQRT: case OP_CONVERT: case OP_SELECT: return -1;
        case OP_AND: case OP_ANDNOT: case OP_OR: case OP_XOR: return IS_PACKED(op->type) ? 1 : -1; /* they read 16 bytes */
        default: return 1;
    }
}

static void x86_compute(Emitter *e, const Operation *op, int out, const int *in, Address memory) {
    static const uint8_t opcodes[OP_COUNT] = {
        [OP_ADD] = 0x58, [OP_SUB] = 0x5C, [OP_MUL] = 0x59, [OP_DIV] = 0x5E, [OP_SQRT] = 0x51, [OP_CONVERT] = 0x5A,
        [OP_AND] = 0x54, [OP_ANDNOT] = 0x55, [OP_OR] = 0x56, [OP_XOR] = 0x57};
    static const uint8_t predicates[OP_COUNT] = {[OP_EQ] = 0, [OP_LT] = 1, [OP_LE] = 2, [OP_NE] = 4};
    int type = op->type, is_double = ELEMENT(type), a = in[0], b = arity_of(op) > 1 ? in[1] : a;
    /* A low register in r/m allows the two-byte prefix. */
    if (OPERATION_TABLE[op->code].traits & COMMUTES && b != IN_MEMORY && (op->code == OP_FMA ? out == b : b > a))
        a = b, b = in[0];
    X86Operand rm = b == IN_MEMORY ? x86_memory(e, memory) : x86_register(b);
    switch (op->code) {
        case OP_ADD: case OP_SUB: case OP_MUL: case OP_DIV:
            x86_vex(e, x86_prefix(type), X_0F, 0, type, opcodes[op->code], out, a, rm);
            break;
        case OP_SQRT: case OP_CONVERT:
            x86_vex(e, x86_prefix(operand_type(op)), X_0F, 0, type, opcodes[op->code], out, IS_PACKED(type) ? 0 : a, rm);
            break;
        case OP_AND: case OP_ANDNOT: case OP_OR: case OP_XOR:
            x86_vex(e, X_NO_PREFIX, X_0F, 0, type, opcodes[op->code], out, a, rm);
            break;
        case OP_EQ: case OP_NE: case OP_LT: case OP_LE:
            x86_vex(e, x86_prefix(type), X_0F, 0, type, 0xC2, out, a, rm);
            emit(e, predicates[op->code], 1);
            break;
        case OP_FMA: /* vfmadd132 multiplies its destination, and vfmadd231 adds to it */
            if (out == a) {
                x86_vex(e, X_66, X_0F38, is_double, type, 0x98 + !IS_PACKED(type), out, in[2], rm);
                break;
            }
            if (out != in[2]) x86_move(e, type, out, in[2]);
            x86_vex(e, X_66, X_0F38, is_double, type, 0xB8 + !IS_PACKED(type), out, a, rm);
            break;
        case OP_SELECT: /* vblendv */
            x86_vex(e, X_66, X_0F3A, 0, type, 0x4A + is_double, out, in[2], rm);
            emit(e, a << 4, 1);
            break;
        case OP_SPLAT: /* vmovddup, vbroadcast */
            if (type == F64X2) x86_vex(e, X_F2, X_0F, 0, type, 0x12, out, 0, rm);
            else x86_vex(e, X_66, X_0F38, 0, type, 0x18 + is_double, out, 0, rm);
            break;
        case OP_JOIN: /* vmovhpd or vunpcklpd, vinsertf128 */
            if (type == F64X2) x86_vex(e, X_66, X_0F, 0, type, rm.is_memory ? 0x16 : 0x14, out, a, rm);
            else x86_vex(e, X_66, X_0F3A, 0, type, 0x18, out, a, rm), emit(e, 1, 1);
            break;
    }
}

static inline void x86_vzeroupper(Emitter *e) {
    if (e->used_wide) emit(e, 0x77F8C5, 3);
    e->used_wide = 0;
}

static void x86_return(Emitter *e, int status) {
    x86_vzeroupper(e);
    emit(e, 0xB8 | status << 8, 5);               /* mov eax, status */
    if (e->pinned) emit(e, 0x5C415D415E4159, 7);  /* pop rcx, r14, r13, r12 */
    emit(e, 0xC35B5D5F41, 5);                     /* pop r15, rbp, rbx; ret */
}

static void x86_begin(Emitter *e) {
    for (int status = FINISHED + 1; status < STATUS_COUNT; status++)
        e->exits[status] = e->code.size, e->used_wide = 1, x86_return(e, status);
}

static void x86_enter(Emitter *e) {
    emit(e, 0x57415553FA1E0FF3, 8); /* endbr64; push rbx, rbp, r15 */
    x86_integer(e, 0x8B, X_R15, x86_register(X_RDI));
    if (!e->pinned) return;
    emit(e, 0x51564155415441, 7); /* push r12, r13, r14, and rcx to align the stack */
    x86_integer(e, 0x8B, X_R11, x86_register(X_RSI));
    x86_integer(e, 0x33, X_R10, x86_register(X_R10));
    for (uint32_t slot = 0; slot < e->pinned && slot < X_PINNED; slot++) x86_load_base(e, X_PINS[slot], slot);
}

static void x86_leave(Emitter *e) { x86_return(e, FINISHED); }

static void x86_call(Emitter *e, const Function *function) {
    x86_vzeroupper(e);
    if (function->loop) emit(e, 0xBF48, 2), emit(e, (uintptr_t)function->loop, 8); /* mov rdi */
    emit(e, 0xB848, 2), emit(e, (uintptr_t)function->address, 8);                  /* mov rax */
    emit(e, 0xD0FF, 2);                                                            /* call rax */
    forget_windows(e, X_KEPT_BY_CALLS);
}

static inline void x86_jump_if(Emitter *e, int condition, size_t to) {
    emit(e, 0x800F | condition << 8 | (uint64_t)(uint32_t)(to - e->code.size - 6) << 16, 6);
    e->out_of_range |= e->code.size > INT32_MAX;
}

static void x86_exit_if(Emitter *e, int type, int mask, int status) {
    x86_vex(e, ELEMENT(type), X_0F, 0, type, 0x2E, mask, 0, x86_register(mask)); /* vucomis: all ones is a NaN */
    x86_jump_if(e, 0xA, e->exits[status]);                                       /* jp */
}

static void x86_loop(Emitter *e, int step) {
    x86_add(e, X_R11, -step);
    x86_integer(e, 0x3B, X_R10, x86_register(X_R11));
    x86_jump_if(e, 0xF, 0); /* jg, to where end_loop says */
    e->loop_start = e->code.size;
}

static void x86_end_loop(Emitter *e, int step) {
    x86_add(e, X_R10, step);
    x86_integer(e, 0x3B, X_R10, x86_register(X_R11));
    x86_jump_if(e, 0xE, e->loop_start); /* jle */
    if (!e->code.failed) write_word(e->code.data + e->loop_start - 4, e->code.size - e->loop_start, 4);
    x86_add(e, X_R11, step);
}

static const Target X86_64 = {
    16, 32, x86_begin, x86_enter, x86_leave, x86_load, x86_store, x86_move, x86_memory_operand,
    x86_compute, x86_call, x86_exit_if, x86_loop, x86_end_loop};
#endif
