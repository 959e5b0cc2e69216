/* Sums over the middle dimension of a dense array, without a call for each short row. */
#include "pyautograd/_C/kernels/sums.h"

#define SUM_COLUMNS(width)                                                                  \
    for (; j + (width) <= inner; j += (width)) {                                            \
        double total[width] = {0};                                                          \
        for (Py_ssize_t i = 0; i < n; i++)                                                  \
            UNROLL(4) for (int c = 0; c < (width); c++) total[c] += in[i * inner + j + c];  \
        UNROLL(4) for (int c = 0; c < (width); c++) out[j + c] = total[c];                  \
    }
#define SUM_ROWS(length)                                                                    \
    for (Py_ssize_t row = 0; row < outer; row++) {                                          \
        double total = 0;                                                                   \
        UNROLL(4) for (Py_ssize_t i = 0; i < (length); i++) total += in[row * (length) + i]; \
        out[row] = total;                                                                   \
    }

#define SUM_MIDDLE(suffix, type)                                                            \
    PER_CPU static void sum_middle_##suffix(const type *in, Py_ssize_t outer, Py_ssize_t n, \
                                            Py_ssize_t inner, double *out) {                \
        if (inner > 1) {                                                                    \
            for (; outer; outer--, in += n * inner, out += inner) {                         \
                Py_ssize_t j = 0;                                                           \
                SUM_COLUMNS(4) SUM_COLUMNS(3) SUM_COLUMNS(2) SUM_COLUMNS(1)                 \
            }                                                                               \
        } else if (n == 2) {                                                                \
            SUM_ROWS(2)                                                                     \
        } else if (n == 3) {                                                                \
            SUM_ROWS(3)                                                                     \
        } else {                                                                            \
            for (Py_ssize_t row = 0; row < outer; row++)                                    \
                out[row] = run_sum_##suffix((const char *)(in + row * n), n, sizeof(type)); \
        }                                                                                   \
    }
SUM_MIDDLE(f32, float)
SUM_MIDDLE(f64, double)
