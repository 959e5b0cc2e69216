/* Substitution in a real triangular system: b = inverse(a) @ b, for dense matrices. A strip of each
 * row of b stays in registers while the rows that are already solved are subtracted from it. */
#include "pyautograd/_C/kernels/loop.h"

#define STRIPS(type, width)                                                               \
    for (; j + width <= columns; j += width)                                              \
        for (Py_ssize_t step = 0; step < n; step++) {                                     \
            const Py_ssize_t i = upper ? n - 1 - step : step;                             \
            type strip[width], *row = b + i * columns + j;                                \
            _Pragma("GCC unroll 32") for (int c = 0; c < width; c++) strip[c] = row[c];   \
            for (Py_ssize_t k = upper ? i + 1 : 0; k < (upper ? n : i); k++)              \
                _Pragma("GCC unroll 32") for (int c = 0; c < width; c++)                  \
                    strip[c] -= a[i * n + k] * b[k * columns + j + c];                    \
            const type pivot = unit_diagonal ? 1 : a[i * n + i];                          \
            _Pragma("GCC unroll 32") for (int c = 0; c < width; c++) row[c] = strip[c] / pivot; \
        }
#define SUBSTITUTE(name, type)                                                            \
    PER_CPU static void name(const type *restrict a, Py_ssize_t n, type *restrict b, Py_ssize_t columns, \
                             int upper, int unit_diagonal) {                              \
        Py_ssize_t j = 0;                                                                 \
        STRIPS(type, 32) STRIPS(type, 16) STRIPS(type, 8) STRIPS(type, 4) STRIPS(type, 2) STRIPS(type, 1) \
    }
SUBSTITUTE(substitute_f32, float)
SUBSTITUTE(substitute_f64, double)
