/* Running a FUSED step: its members take turns on blocks that stay in the first-level cache. */
#include "pyautograd/_C/memory/portability.h"
#include "pyautograd/_C/program/native/emitter.h"

enum {
    CACHE_LINE = 64,
    SCRATCH_BYTES = 32768,
    SPILL_BYTES = 4096,
    MOST_STREAMS = 40, /* operands of one member */
    CHUNK = 32768,     /* elements; fixed, so that totals do not depend on the number of threads */
    STREAMED_FROM = 262144 /* elements, from which the arrays come from memory */
};

typedef struct {
    Address at; /* for a local operand, its offset in the scratch memory, per element */
    Py_ssize_t strides[3];
    int local;
    int leads;  /* whether no earlier member uses that buffer */
} Stream;

/* An inner loop, or else machine code for several steps, whose slots are its constants, room for
 * its homes, and its streams. */
typedef struct {
    Loop loop;
    Entry entry;
    char *constants;
    int itemsize;
    int count; /* of streams */
    int total; /* which of the run's totals it adds to, or -1 */
} Member;

typedef struct {
    const Member *members;
    const Stream *streams;
    int member_count, total_count;
    Py_ssize_t shape[3], block;
    char **bases;
    double *totals; /* for each chunk, each total */
} Job;

/* Ask for the next block. The CPU does not foresee it, with so many arrays taking turns. */
static inline void prefetch_after(const char *block, Py_ssize_t bytes) {
    for (Py_ssize_t at = bytes; at + CACHE_LINE <= 2 * bytes; at += CACHE_LINE) PREFETCH(block + at);
}

static inline Py_ssize_t least(Py_ssize_t a, Py_ssize_t b) { return a < b ? a : b; }

static void run_chunk(void *pointer, Py_ssize_t chunk) {
    const Job *job = pointer;
    char *const *bases = job->bases;
    char memory[SCRATCH_BYTES + SPILL_BYTES + CACHE_LINE], *scratch = memory + (-(uintptr_t)memory & (CACHE_LINE - 1));
    char *slots[2 + MOST_STREAMS] = {NULL, scratch + SCRATCH_BYTES}, **data = slots + 2;
    const Py_ssize_t columns = job->shape[2], length = job->shape[0] * job->shape[1] * columns;
    Py_ssize_t left = least(CHUNK, length - chunk * CHUNK), plane = 0, row = 0, column = 0, steps[MOST_STREAMS];
    if (chunk) column = chunk * CHUNK % columns, row = chunk * CHUNK / columns % job->shape[1], plane = chunk * CHUNK / columns / job->shape[1];
    while (left) {
        const Py_ssize_t count = least(least(job->block, columns - column), left);
        const int prefetches = length >= STREAMED_FROM && job->member_count > 1 && column + 2 * count <= columns;
        const Stream *stream = job->streams;
        for (const Member *member = job->members; member < job->members + job->member_count; member++) {
            for (int i = 0; i < member->count; i++, stream++) {
                steps[i] = stream->strides[2];
                data[i] = stream->local ? scratch + stream->at * job->block
                    : LOCATE(stream->at) + (plane * stream->strides[0] + row * stream->strides[1] + column * steps[i]);
                if (prefetches && stream->leads) prefetch_after(data[i], count * steps[i]);
            }
            if (member->total >= 0) data[1] = (char *)&job->totals[chunk * job->total_count + member->total];
            slots[CONSTANTS_SLOT] = member->constants;
            if (member->entry) member->entry(slots, count * member->itemsize);
            else member->loop.function(data, &count, steps, member->loop.data);
        }
        left -= count;
        if ((column += count) < columns) continue;
        column = 0;
        if (++row == job->shape[1]) row = 0, plane++;
    }
}
