/* Substitution in a real triangular system: b = inverse(a) @ b, for dense matrices. Each pass over a
 * row of b subtracts several rows that are already solved, in order. */
#include "pyautograd/_C/kernels/vectors.h"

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

/* With many columns, a few vectors of them at a time go through all the rows, in the first-level cache. */
#define SUBSTITUTE_WIDE(V, type)                                                          \
    V##_TARGET static void substitute_##V(const type *a, Py_ssize_t n, type *b, Py_ssize_t columns, int upper, int unit_diagonal) { \
        for (Py_ssize_t j = 0; j < columns; j += 4 * V##_LANES) {                         \
            V##_mask used[4];                                                             \
            EACH_OF(4, c) used[c] = V##_first(columns - j > c * V##_LANES ? columns - j - c * V##_LANES : 0); \
            for (Py_ssize_t step = 0; step < n; step++) {                                 \
                Py_ssize_t i = upper ? n - 1 - step : step;                               \
                type *row = b + i * columns + j;                                          \
                V##_vector rest[4], pivot = V##_splat(unit_diagonal ? 1 : a[i * n + i]);  \
                EACH_OF(4, c) rest[c] = V##_load_part(row + c * V##_LANES, used[c]);      \
                EACH_OF(4, c) PREFETCH(row + (4 + c) * V##_LANES);                        \
                for (Py_ssize_t done = 0; done < step; done++) {                          \
                    Py_ssize_t k = upper ? n - 1 - done : done;                           \
                    EACH_OF(4, c) rest[c] = V##_fma(V##_splat(-a[i * n + k]),             \
                                                    V##_load_part(b + k * columns + j + c * V##_LANES, used[c]), rest[c]); \
                }                                                                         \
                EACH_OF(4, c) V##_store_part(row + c * V##_LANES, used[c], V##_divide(rest[c], pivot)); \
            }                                                                             \
        }                                                                                 \
    }
#ifdef HAS_VECTORS
FOR_EACH_VECTOR(SUBSTITUTE_WIDE)
#endif

#define SUBSTITUTE(name, suffix, type)                                                          \
    PER_CPU static void name(const type *a, Py_ssize_t n, type *b, Py_ssize_t columns, int upper, int unit_diagonal) { \
        void (*wide)(const type *, Py_ssize_t, type *, Py_ssize_t, int, int) = WIDEST_OF(substitute, suffix); \
        if (wide && columns >= 64) {                                                      \
            wide(a, n, b, columns, upper, unit_diagonal);                                 \
            return;                                                                       \
        }                                                                                 \
        for (Py_ssize_t step = 0; step < n; step++) {                                     \
            Py_ssize_t i = upper ? n - 1 - step : step, k = upper ? i + 1 : 0, end = upper ? n : i; \
            type *row = b + i * columns, pivot = unit_diagonal ? 1 : a[i * n + i];        \
            PASSES(type, 8) PASSES(type, 1)                                               \
            INDEPENDENT for (Py_ssize_t j = 0; j < columns; j++) row[j] /= pivot;         \
        }                                                                                 \
    }
SUBSTITUTE(substitute_f32, f32, float)
SUBSTITUTE(substitute_f64, f64, double)
