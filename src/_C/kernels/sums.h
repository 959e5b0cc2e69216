/* Loops that add their first operand into their second, which has the widest dtype of its kind.
 * A run of floats that goes into one total is summed pairwise. */
#ifndef PYAUTOGRAD_SUMS_H
#define PYAUTOGRAD_SUMS_H
#include "pyautograd/_C/kernels/loop.h"

#define LANES 16
#define PAIRWISE_BLOCK 1024

#define SUM(suffix, type)                                                                   \
    PER_CPU static double block_sum_##suffix(const char *data, Py_ssize_t n, Py_ssize_t step) { \
        double lanes[LANES] = {0}, total = 0;                                               \
        Py_ssize_t i = 0;                                                                   \
        if (step == sizeof(type))                                                           \
            for (; i + LANES <= n; i += LANES)                                              \
                UNROLL(16)                                                                  \
                for (int k = 0; k < LANES; k++) lanes[k] += ((const type *)data)[i + k];    \
        for (; i + LANES <= n; i += LANES)                                                  \
            for (int k = 0; k < LANES; k++) lanes[k] += *(const type *)(data + (i + k) * step); \
        for (int k = 0; k < LANES; k += 4)                                                  \
            total += (lanes[k] + lanes[k + 1]) + (lanes[k + 2] + lanes[k + 3]);             \
        for (; i < n; i++) total += *(const type *)(data + i * step);                       \
        return total;                                                                       \
    }                                                                                       \
    static double run_sum_##suffix(const char *data, Py_ssize_t n, Py_ssize_t step) {       \
        if (n < LANES) {                                                                    \
            double total = 0;                                                               \
            for (Py_ssize_t i = 0; i < n; i++) total += *(const type *)(data + i * step);   \
            return total;                                                                   \
        }                                                                                   \
        if (n <= PAIRWISE_BLOCK) return block_sum_##suffix(data, n, step);                  \
        Py_ssize_t half = n / 2 / LANES * LANES;                                            \
        return run_sum_##suffix(data, half, step) + run_sum_##suffix(data + half * step, n - half, step); \
    }                                                                                       \
    PER_CPU LOOP(sum_##suffix) {                                                            \
        Py_ssize_t n = *count;                                                              \
        const type *in = (const type *)args[0];                                             \
        double *out = (double *)args[1];                                                    \
        if (steps[1] == 0) {                                                                \
            *out += run_sum_##suffix(args[0], n, steps[0]);                                 \
        } else if (steps[0] == sizeof(type) && steps[1] == sizeof(double)) {                \
            INDEPENDENT for (Py_ssize_t i = 0; i < n; i++) out[i] += in[i];                 \
        } else {                                                                            \
            for (Py_ssize_t i = 0; i < n; i++) AT(double, 1, i) += AT(type, 0, i);          \
        }                                                                                   \
    }                                                                                       \
    LOOP(sum_complex_##suffix) {                                                            \
        sum_##suffix(args, count, steps, data);                                             \
        sum_##suffix((char *[]){args[0] + sizeof(type), args[1] + sizeof(double)}, count, steps, data); \
    }
SUM(f32, float)
SUM(f64, double)

PER_CPU LOOP(sum_i64) {
    Py_ssize_t n = *count;
    const uint64_t *in = (const uint64_t *)args[0];
    uint64_t total = 0, *out = (uint64_t *)args[1];
    if (steps[0] == sizeof *in && steps[1] == 0) {
        for (Py_ssize_t i = 0; i < n; i++) total += in[i];
        *out += total;
    } else {
        for (Py_ssize_t i = 0; i < n; i++) AT(uint64_t, 1, i) += AT(uint64_t, 0, i);
    }
}

PER_CPU LOOP(sum_bool) {
    Py_ssize_t n = *count, total = 0;
    const char *in = args[0];
    int64_t *out = (int64_t *)args[1];
    if (steps[0] == 1 && steps[1] == 0) {
        for (Py_ssize_t i = 0; i < n; i++) total += in[i] != 0;
        *out += total;
    } else if (steps[0] == 1 && steps[1] == sizeof *out) {
        INDEPENDENT for (Py_ssize_t i = 0; i < n; i++) out[i] += in[i] != 0;
    } else {
        for (Py_ssize_t i = 0; i < n; i++) AT(int64_t, 1, i) += AT(char, 0, i) != 0;
    }
}
#endif
