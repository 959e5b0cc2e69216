/* When each value of a trace is used, and its home: where in memory it is kept meanwhile.
 *
 * A trace runs as regions, with other steps between them. A value passes from one region to a later
 * one, and from the forward to the backward, in its home. */
#ifndef PYAUTOGRAD_HOMES_H
#define PYAUTOGRAD_HOMES_H
#include "pyautograd/_C/program/native/emitter.h"
#include "pyautograd/_C/program/native/trace.h"

typedef struct {
    uint32_t start, stop;
    uint32_t slot;   /* the workspace for its values' homes: FORWARD_SLOT or BACKWARD_SLOT */
    uint32_t pinned; /* if it has loops, the number of slots that they use; it then has no CALL */
    size_t entry;    /* set by assembly: where its code starts */
} Region;

/* What assembly takes and gives. */
typedef struct {
    const Trace *trace;
    const Address *buffers; /* by the numbers in LOAD and STORE */
    Region *regions;
    size_t region_count;
    size_t used[FIRST_FREE_SLOT]; /* the bytes taken in each slot; assembly takes more */
    Bytes constants;              /* what belongs at the end of CONSTANTS_SLOT */
    Bytes code;
} Assembly;

typedef struct { Address home; uint32_t next_use, last_use; } Value;
#define NEVER UINT32_MAX

typedef struct {
    Assembly *assembly;
    Value *values;
    uint32_t (*later_uses)[3]; /* for each operand of each operation, the use after that one */
    uint32_t slot;
    uint32_t boundary;         /* where the backward starts */
    Bytes spare[3];            /* freed homes of 8, 16 and 32 bytes */
} Homes;

static inline Address address_in(const Assembly *assembly, const Operation *op) {
    return assembly->buffers[op->operands[1]] + op->operands[2] + (op->flags & IS_INDEXED ? INDEXED_BIT : 0);
}

static Address invariant_home(Assembly *assembly, const Operation *op) {
    char data[8] = {0};
    if (op->code == OP_LOAD) return address_in(assembly, op);
    write_constant(op, data);
    append(&assembly->constants, data, sizeof data);
    return ((Address)CONSTANTS_SLOT << OFFSET_BITS) + (assembly->used[CONSTANTS_SLOT] += sizeof data) - sizeof data;
}

/* Returns whether there was memory enough. */
static int find_uses(Homes *h, Assembly *assembly) {
    uint32_t length = trace_length(assembly->trace);
    *h = (Homes){assembly, PyMem_RawMalloc(length * sizeof(Value)), PyMem_RawMalloc(length * sizeof *h->later_uses)};
    if (!h->values || !h->later_uses) return 0;
    h->boundary = length;
    for (size_t i = assembly->region_count; i-- && assembly->regions[i].slot == BACKWARD_SLOT;)
        h->boundary = assembly->regions[i].start;
    for (uint32_t index = 0; index < length; index++) {
        const Operation *op = operation_at(assembly->trace, index);
        h->values[index] = (Value){op->flags & IS_LIVE && is_invariant(op) ? invariant_home(assembly, op) : NOWHERE, NEVER, 0};
    }
    for (uint32_t index = length; index--;) {
        const Operation *op = operation_at(assembly->trace, index);
        for (int i = op->flags & IS_LIVE ? arity_of(op) : 0; i--;) {
            Value *value = &h->values[INDEX_OF(op->operands[i])];
            if (value->next_use == NEVER) value->last_use = index;
            h->later_uses[index][i] = value->next_use;
            value->next_use = index;
        }
    }
    return 1;
}

static void enter_region(Homes *h, const Region *region) {
    if (h->slot != region->slot)
        for (int i = 0; i < 3; i++) h->spare[i].size = 0;
    h->slot = region->slot;
}

static Address take_home(Homes *h, uint32_t index) {
    int size_class = operation_at(h->assembly->trace, index)->type >> 1;
    size_t size = 8 << size_class, *used = &h->assembly->used[h->slot];
    Bytes *spare = &h->spare[size_class];
    Value *value = &h->values[index];
    /* What waits for the backward is laid out in order, and leaves the homes in cache to others. */
    if (spare->size && (index >= h->boundary || value->last_use < h->boundary)) {
        memcpy(&value->home, spare->data + (spare->size -= sizeof(Address)), sizeof(Address));
    } else {
        *used = (*used + size - 1) / size * size + size;
        value->home = ((Address)h->slot << OFFSET_BITS) + *used - size;
    }
    return value->home;
}

/* The backward leaves the forward's homes alone, since it may run again. */
static void give_up_home(Homes *h, uint32_t index) {
    const Operation *op = operation_at(h->assembly->trace, index);
    Address home = h->values[index].home;
    if (home != NOWHERE && !is_invariant(op) && SLOT_OF(home) == h->slot)
        append(&h->spare[op->type >> 1], &home, sizeof home);
}

static inline Address home_of(const Homes *h, Ref ref) {
    return h->values[INDEX_OF(ref)].home + LANE_OF(ref) * (4 << ELEMENT(maker_of(h->assembly->trace, ref)->type));
}

static void free_homes(Homes *h) {
    PyMem_RawFree(h->values), PyMem_RawFree(h->later_uses);
    for (int i = 0; i < 3; i++) free_bytes(&h->spare[i]);
}

enum { ASSEMBLED, NO_MEMORY, NO_ENCODING };
#endif
