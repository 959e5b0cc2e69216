/* Standardising one dense lane, and its derivative. `data` points to eps. */
#include <math.h>
#include "pyautograd/_C/kernels/sums.h"

/* Sets `mean` to that of `term` over the lane, in partial sums that vectorise. */
#define MEAN_OF(mean, term)                                                           \
    {                                                                                 \
        double partial[LANES] = {0}, total = 0;                                       \
        Py_ssize_t at = 0;                                                            \
        for (; at + LANES <= n; at += LANES)                                          \
            _Pragma("GCC unroll 16")                                                  \
            for (int k = 0; k < LANES; k++) { Py_ssize_t i = at + k; partial[k] += term; } \
        for (Py_ssize_t i = at; i < n; i++) total += term;                            \
        if (at) for (int k = 0; k < LANES; k++) total += partial[k];                  \
        mean = total / n;                                                             \
    }

/* The centre is split in two, so that a large mean leaves no rounding error in the residuals. */
#define RESIDUAL (x[i] - centre - correction)
#define MOMENTS(type, suffix)                                                         \
    Py_ssize_t n = *count;                                                            \
    const type *x = (const type *)args[0];                                            \
    double mean = run_sum_##suffix(args[0], n, sizeof(type)) / n, variance;           \
    type centre = mean, correction = mean - centre;                                   \
    MEAN_OF(variance, (x[i] - mean) * (x[i] - mean))                                  \
    type scale = 1 / sqrt(variance + *(double *)data);

#define STANDARDISE_FOR(suffix, type)                                                 \
    /* (x, result) */                                                                 \
    PER_CPU LOOP(standardise_##suffix) {                                              \
        MOMENTS(type, suffix)                                                         \
        type *out = (type *)args[1];                                                  \
        INDEPENDENT for (Py_ssize_t i = 0; i < n; i++) out[i] = RESIDUAL * scale;     \
    }                                                                                 \
    /* (x, gradient, result) */                                                       \
    PER_CPU LOOP(standardise_backward_##suffix) {                                     \
        MOMENTS(type, suffix)                                                         \
        type *grad = (type *)args[1], *out = (type *)args[2], along;                  \
        type level = run_sum_##suffix(args[1], n, sizeof(type)) / n;                  \
        MEAN_OF(along, grad[i] * (RESIDUAL * scale))                                  \
        INDEPENDENT for (Py_ssize_t i = 0; i < n; i++)                                \
            out[i] = (grad[i] - level - RESIDUAL * scale * along) * scale;            \
    }
STANDARDISE_FOR(f32, float)
STANDARDISE_FOR(f64, double)

static const LoopFunction STANDARDISE[2] = {standardise_f32, standardise_f64};
static const LoopFunction STANDARDISE_BACKWARD[2] = {standardise_backward_f32, standardise_backward_f64};
