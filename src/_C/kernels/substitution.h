/* Substitution in a real triangular system: b = inverse(a) @ b, for dense matrices. Each pass over a
 * row of b subtracts several rows that are already solved, in order. */
#include "pyautograd/_C/kernels/loop.h"

#define PASSES(type, depth)                                                               \
    for (; k + depth <= end; k += depth) {                                                \
        type factors[depth];                                                              \
        const type *solved = b + k * columns;                                             \
        UNROLL(8) for (int d = 0; d < depth; d++) factors[d] = a[i * n + k + d];          \
        INDEPENDENT for (Py_ssize_t j = 0; j < columns; j++) {                            \
            type rest = row[j];                                                           \
            UNROLL(8) for (int d = 0; d < depth; d++) rest -= factors[d] * solved[d * columns + j]; \
            row[j] = rest;                                                                \
        }                                                                                 \
    }
#define SUBSTITUTE(name, type)                                                            \
    PER_CPU static void name(const type *a, Py_ssize_t n, type *b, Py_ssize_t columns, int upper, int unit_diagonal) { \
        for (Py_ssize_t step = 0; step < n; step++) {                                     \
            Py_ssize_t i = upper ? n - 1 - step : step, k = upper ? i + 1 : 0, end = upper ? n : i; \
            type *row = b + i * columns, pivot = unit_diagonal ? 1 : a[i * n + i];        \
            PASSES(type, 8) PASSES(type, 1)                                               \
            INDEPENDENT for (Py_ssize_t j = 0; j < columns; j++) row[j] /= pivot;         \
        }                                                                                 \
    }
SUBSTITUTE(substitute_f32, float)
SUBSTITUTE(substitute_f64, double)
