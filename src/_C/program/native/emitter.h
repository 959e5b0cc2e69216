/* What the register allocator asks of an instruction set. */
#ifndef PYAUTOGRAD_EMITTER_H
#define PYAUTOGRAD_EMITTER_H
#include "pyautograd/_C/program/native/containers.h"
#include "pyautograd/_C/program/native/operations.h"

/* The code of a region. Its loops run over `bytes` bytes. It returns a status. */
typedef int (*Entry)(char *const *bases, Py_ssize_t bytes);

#define INDEXED_BIT ((Address)1 << (OFFSET_BITS - 1)) /* the loop's index is added to this address */
#define SLOT_OF(address) ((uint32_t)((address) >> OFFSET_BITS))
#define OFFSET_OF(address) ((address) & (INDEXED_BIT - 1))
#define NOWHERE (~(Address)0)

enum { IN_MEMORY = -1, MOST_REGISTERS = 32, MOST_WINDOWS = 10, RECENT_MISSES = 4 };

typedef struct {
    Bytes code;
    int out_of_range;            /* an offset or a jump has no encoding */
    size_t exits[STATUS_COUNT];  /* where the code that returns each status starts */
    size_t loop_start;
    /* In a region with loops, the first slots have a general register each, throughout. */
    uint32_t pinned;
    /* Otherwise the general registers are a cache of addresses, with short offsets around each. */
    Address windows[MOST_WINDOWS], misses[RECENT_MISSES];
    uint32_t last_used[MOST_WINDOWS], clock, miss_count;
    int used_wide;               /* whether the upper halves of the vector registers are in use */
} Emitter;

typedef struct {
    int registers, vector_bytes;
    void (*begin)(Emitter *); /* once, before all regions */
    void (*enter)(Emitter *);
    void (*leave)(Emitter *);
    void (*load)(Emitter *, int type, int to, Address from);
    void (*store)(Emitter *, int type, int from, Address to);
    void (*move)(Emitter *, int type, int to, int from);
    /* Which operand may be IN_MEMORY, or -1. */
    int (*memory_operand)(const Operation *);
    /* `out` may be any register, an operand's too. */
    void (*compute)(Emitter *, const Operation *, int out, const int *in, Address memory);
    /* The operands are in registers 0 and 1, and the result in 0. All the others are lost. */
    void (*call)(Emitter *, const Function *);
    void (*exit_if)(Emitter *, int type, int mask, int status);
    void (*loop)(Emitter *, int step);
    void (*end_loop)(Emitter *, int step);
} Target;

static inline void forget_windows(Emitter *e, int first) {
    for (int i = first; i < MOST_WINDOWS; i++) e->windows[i] = NOWHERE, e->last_used[i] = 0;
}

static inline int oldest_window(const Emitter *e, int count) {
    int oldest = 0;
    for (int i = 1; i < count; i++)
        if (e->last_used[i] < e->last_used[oldest]) oldest = i;
    return oldest;
}

/* Both instruction sets are little-endian. */
static inline void write_word(char *to, uint64_t word, int count) {
    for (int i = 0; i < count; i++) to[i] = (char)(word >> 8 * i);
}

static inline void emit(Emitter *e, uint64_t word, int count) {
    char *room = extend(&e->code, count);
    if (room) write_word(room, word, count);
}
#endif
