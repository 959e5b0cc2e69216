/* A derivative that goes straight into a total, a block at a time, with no array between. */
#include "pyautograd/_C/kernels/loop.h"

enum { ACCUMULATED_BLOCK = 1024 };

/* `add` is a loop of sums.h if `reduces`, and otherwise an addition of two operands. */
typedef struct { Loop rule, add; Py_ssize_t size; int reduces; } Accumulation;

/* (gradient, saved values, total) */
LOOP(accumulate_rule) {
    const Accumulation *job = data;
    double block[ACCUMULATED_BLOCK];
    char *terms = (char *)block;
    Py_ssize_t most = job->reduces ? ACCUMULATED_BLOCK : 128; /* short, so that all three stream at once */
    for (Py_ssize_t i = 0, n; (n = *count - i < most ? *count - i : most) > 0; i += n) {
        char *total = &AT(char, 2, i);
        job->rule.function((char *[]){&AT(char, 0, i), &AT(char, 1, i), terms}, &n,
                           (Py_ssize_t[]){steps[0], steps[1], job->size}, job->rule.data);
        job->add.function((char *[]){terms, total, total}, &n, (Py_ssize_t[]){job->size, steps[2], steps[2]}, job->add.data);
    }
}
