/* Register allocation and emission, in one forward sweep. When registers run out, the value that
 * is needed last gives way. A value is stored at most once, and only if it is read later. */
#ifndef PYAUTOGRAD_ALLOCATOR_H
#define PYAUTOGRAD_ALLOCATOR_H
#include "pyautograd/_C/program/native/homes.h"

enum {
    SOON = 24,    /* operations; a value needed again within these is worth a register */
    DISTANT = 256 /* one not needed within these gives up its register at once */
};

typedef struct {
    Homes homes;
    Emitter emitter;
    const Target *target;
    const Trace *trace;
    int8_t *register_of;             /* for each value, or IN_MEMORY */
    uint32_t holder[MOST_REGISTERS]; /* for each register, a value or 0 */
    uint32_t free, locked;           /* sets of registers */
} Allocator;

static inline void save(Allocator *a, uint32_t index) {
    if (a->homes.values[index].home == NOWHERE)
        a->target->store(&a->emitter, operation_at(a->trace, index)->type, a->register_of[index], take_home(&a->homes, index));
}

static inline void vacate(Allocator *a, int reg) {
    uint32_t index = a->holder[reg];
    if (index && a->homes.values[index].next_use != NEVER) save(a, index);
    a->register_of[index] = IN_MEMORY, a->holder[reg] = 0, a->free |= 1u << reg;
}

static void vacate_all(Allocator *a) {
    for (int reg = 0; reg < a->target->registers; reg++)
        if (a->holder[reg]) vacate(a, reg);
}

static inline int hold(Allocator *a, int reg, uint32_t index) {
    a->holder[reg] = index, a->free &= ~(1u << reg), a->locked |= 1u << reg;
    if (index) a->register_of[index] = reg;
    return reg;
}

static inline int free_register(Allocator *a) {
    int best = 0;
    uint32_t furthest = 0;
    if (a->free) {
        while (!(a->free >> best & 1)) best++;
        return best;
    }
    for (int reg = 0; reg < a->target->registers; reg++) {
        uint32_t use = a->homes.values[a->holder[reg]].next_use;
        if (!(a->locked >> reg & 1) && use >= furthest) best = reg, furthest = use;
    }
    vacate(a, best);
    return best;
}

/* A lane other than the first is read from the value's home. */
static inline int register_with(const Allocator *a, Ref ref) {
    return LANE_OF(ref) ? IN_MEMORY : a->register_of[INDEX_OF(ref)];
}

static inline int fetch(Allocator *a, Ref ref, int type) {
    int reg = register_with(a, ref);
    if (reg != IN_MEMORY) return reg;
    int is_whole = !LANE_OF(ref) && maker_of(a->trace, ref)->type == type;
    reg = hold(a, free_register(a), is_whole ? INDEX_OF(ref) : 0);
    a->target->load(&a->emitter, type, reg, home_of(&a->homes, ref));
    return reg;
}

static inline void vacate_if_idle(Allocator *a, int reg, uint32_t now) {
    if (reg != IN_MEMORY && a->homes.values[a->holder[reg]].next_use - now > DISTANT) vacate(a, reg);
}

static void note_uses(Allocator *a, const Operation *op, uint32_t now) {
    for (int i = 0; i < arity_of(op); i++) a->homes.values[INDEX_OF(op->operands[i])].next_use = a->homes.later_uses[now][i];
}

static void give_up_dead_homes(Allocator *a, const Operation *op, uint32_t now) {
    for (int i = 0; i < arity_of(op); i++)
        if (a->homes.later_uses[now][i] == NEVER) give_up_home(&a->homes, INDEX_OF(op->operands[i]));
}

static void emit_call(Allocator *a, const Operation *op, uint32_t now) {
    Emitter *e = &a->emitter;
    int first = register_with(a, op->operands[0]), second = register_with(a, op->operands[1]);
    int is_unary = op->operands[0] == op->operands[1];
    note_uses(a, op, now);
    vacate_all(a);
    if (second == 0 && !is_unary) a->target->move(e, op->type, second = first == 2 ? 3 : 2, 0);
    if (first == IN_MEMORY) a->target->load(e, op->type, 0, home_of(&a->homes, op->operands[0]));
    else if (first != 0) a->target->move(e, op->type, 0, first);
    if (is_unary) second = 0;
    if (second == IN_MEMORY) a->target->load(e, op->type, 1, home_of(&a->homes, op->operands[1]));
    else if (second != 1) a->target->move(e, op->type, 1, second);
    a->target->call(e, (const Function *)a->trace->functions.data + op->operands[2]);
    give_up_dead_homes(a, op, now);
    vacate_if_idle(a, hold(a, 0, now), now);
}

/* Whether to read this operand straight from its home. */
static inline int stays_in_memory(const Allocator *a, const Operation *op, uint32_t now, int i) {
    Ref ref = op->operands[i];
    return register_with(a, ref) == IN_MEMORY &&
           (a->homes.later_uses[now][i] - now > SOON || LANE_OF(ref) || maker_of(a->trace, ref)->type != operand_type(op));
}

static void emit_with_operands(Allocator *a, const Operation *op, uint32_t now) {
    int arity = arity_of(op), in[3] = {IN_MEMORY, IN_MEMORY, IN_MEMORY}, order[3] = {0, 1, 2}, out = IN_MEMORY;
    int has_value = !(OPERATION_TABLE[op->code].traits & HAS_EFFECT);
    int direct = has_value ? a->target->memory_operand(op) : -1;
    Address memory = NOWHERE;
    if (direct == 1 && OPERATION_TABLE[op->code].traits & COMMUTES && stays_in_memory(a, op, now, 0) && !stays_in_memory(a, op, now, 1))
        order[0] = 1, order[1] = 0;
    for (int i = 0; i < arity; i++)
        if (register_with(a, op->operands[i]) != IN_MEMORY) a->locked |= 1u << register_with(a, op->operands[i]);
    for (int i = 0; i < arity; i++) {
        Ref ref = op->operands[order[i]];
        if (i == direct && stays_in_memory(a, op, now, order[i])) memory = home_of(&a->homes, ref);
        else in[i] = fetch(a, ref, operand_type(op));
    }
    note_uses(a, op, now);
    for (int i = 0; i < arity; i++) {
        if (LANE_OF(op->operands[i])) vacate_if_idle(a, a->register_of[INDEX_OF(op->operands[i])], now);
        vacate_if_idle(a, in[i], now);
    }
    if (op->code == OP_STORE) {
        a->target->store(&a->emitter, op->type, in[0], address_in(a->homes.assembly, op));
    } else if (op->code == OP_EXIT) {
        a->target->exit_if(&a->emitter, op->type, in[0], op->operands[2]);
    } else {
        for (int i = 0; i < arity && op->code == OP_FMA; i++) /* which overwrites an operand */
            if (in[i] != IN_MEMORY && a->free >> in[i] & 1) out = in[i];
        out = hold(a, out == IN_MEMORY ? free_register(a) : out, now);
        a->target->compute(&a->emitter, op, out, in, memory);
    }
    give_up_dead_homes(a, op, now);
    vacate_if_idle(a, out, now);
}

static void emit_operation(Allocator *a, const Operation *op, uint32_t now) {
    a->locked = 0;
    for (int i = 0; i < arity_of(op); i++)
        if (LANE_OF(op->operands[i])) save(a, INDEX_OF(op->operands[i]));
    switch (op->code) {
        case OP_LOAD:
            a->target->load(&a->emitter, op->type, hold(a, free_register(a), now), address_in(a->homes.assembly, op));
            break;
        case OP_CALL: emit_call(a, op, now); break;
        case OP_LOOP: vacate_all(a), a->target->loop(&a->emitter, bytes_of(op->type)); break;
        case OP_END: vacate_all(a), a->target->end_loop(&a->emitter, bytes_of(op->type)); break;
        default: emit_with_operands(a, op, now);
    }
}

static void emit_region(Allocator *a, Region *region) {
    enter_region(&a->homes, region);
    forget_windows(&a->emitter, 0);
    region->entry = a->emitter.code.size;
    a->target->enter(&a->emitter);
    for (uint32_t index = region->start; index < region->stop; index++) {
        const Operation *op = operation_at(a->trace, index);
        if (op->flags & IS_LIVE && !is_invariant(op)) emit_operation(a, op, index);
    }
    vacate_all(a);
    a->target->leave(&a->emitter);
}

/* The regions agree on `pinned`. */
static int assemble_machine_code(Assembly *assembly, const Target *target) {
    uint32_t length = trace_length(assembly->trace);
    Allocator a = {.target = target, .trace = assembly->trace, .register_of = PyMem_RawMalloc(length)};
    int ready = find_uses(&a.homes, assembly) && a.register_of;
    if (ready && assembly->region_count) {
        memset(a.register_of, IN_MEMORY, length);
        a.free = (1u << target->registers) - 1;
        a.emitter.pinned = assembly->regions[0].pinned;
        target->begin(&a.emitter);
        for (size_t i = 0; i < assembly->region_count; i++) emit_region(&a, &assembly->regions[i]);
    }
    assembly->code = a.emitter.code;
    free_homes(&a.homes), PyMem_RawFree(a.register_of);
    if (!ready || assembly->code.failed || assembly->constants.failed) return NO_MEMORY;
    return a.emitter.out_of_range ? NO_ENCODING : ASSEMBLED;
}
#endif
