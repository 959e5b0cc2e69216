/* Standardising one dense lane, and its derivative. `data` points to eps. */
#include <math.h>
#include "pyautograd/_C/kernels/sums.h"

/* Sets `mean` to that of `term` over the lane, in partial sums that vectorise. */
#define MEAN_OF(mean, term)                                                           \
    {                                                                                 \
        double partial[LANES] = {0}, total = 0;                                       \
        Py_ssize_t at = 0;                                                            \
        for (; at + LANES <= n; at += LANES)                                          \
            UNROLL(16)                                                                \
            for (int k = 0; k < LANES; k++) { Py_ssize_t i = at + k; partial[k] += term; } \
        for (Py_ssize_t i = at; i < n; i++) total += term;                            \
        if (at) for (int k = 0; k < LANES; k++) total += partial[k];                  \
        mean = total / n;                                                             \
    }

/* The centre is split in two, so that a large mean leaves no rounding error in the residuals. */
#define RESIDUAL (x[i] - centre - correction)
#define SCALED_RESIDUAL (x[i] / unit - mean - correction)
#define MOMENTS(type, suffix)                                                         \
    Py_ssize_t n = *count;                                                            \
    const type *x = (const type *)args[0];                                            \
    double mean = run_sum_##suffix(args[0], n, sizeof(type)) / n, variance;           \
    type centre = mean, correction = mean - centre;                                   \
    MEAN_OF(variance, (x[i] - mean) * (x[i] - mean))                                  \
    double spread = variance + *(double *)data, limit = sizeof(type) == 4 ? 1e60 : 1e280; \
    int is_extreme = !(1 / limit < spread && spread < limit);                         \
    type scale = 1 / sqrt(spread);

#define STANDARDISE_FOR(suffix, type)                                                 \
    /* The result, or with `grad` the gradient, in units of a power of two near the largest value. */ \
    static void rescaled_##suffix(const type *x, const type *grad, type *out, Py_ssize_t n, double eps) { \
        double top = sqrt(fabs(eps)), mean, correction, variance, level = 0, along = 0; \
        for (Py_ssize_t i = 0; i < n; i++) top = fmax(top, fabs(x[i]));               \
        double unit = top > 0 && isfinite(top) ? ldexp(1, ilogb(top)) : 1;            \
        MEAN_OF(mean, x[i] / unit)                                                    \
        MEAN_OF(correction, x[i] / unit - mean)                                       \
        MEAN_OF(variance, SCALED_RESIDUAL * SCALED_RESIDUAL)                          \
        if (variance == 0 && top > sqrt(fabs(eps))) { /* equal values leave only eps */ \
            if (grad) MEAN_OF(level, grad[i])                                         \
            for (Py_ssize_t i = 0; i < n; i++) out[i] = (grad ? grad[i] - level : 0) / sqrt(eps); \
            return;                                                                   \
        }                                                                             \
        double scale = 1 / sqrt(variance + eps / unit / unit);                        \
        if (grad) {                                                                   \
            MEAN_OF(level, grad[i])                                                   \
            MEAN_OF(along, grad[i] * (SCALED_RESIDUAL * scale))                       \
        }                                                                             \
        for (Py_ssize_t i = 0; i < n; i++) {                                          \
            double standard = SCALED_RESIDUAL * scale;                                \
            out[i] = grad ? (grad[i] - level - standard * along) * scale / unit : standard; \
        }                                                                             \
    }                                                                                 \
    /* (x, result) */                                                                 \
    PER_CPU LOOP(standardise_##suffix) {                                              \
        MOMENTS(type, suffix)                                                         \
        type *out = (type *)args[1];                                                  \
        if (is_extreme) { rescaled_##suffix(x, NULL, out, n, *(double *)data); return; } \
        INDEPENDENT for (Py_ssize_t i = 0; i < n; i++) out[i] = RESIDUAL * scale;     \
    }                                                                                 \
    /* (x, gradient, result) */                                                       \
    PER_CPU LOOP(standardise_backward_##suffix) {                                     \
        MOMENTS(type, suffix)                                                         \
        type *grad = (type *)args[1], *out = (type *)args[2], along;                  \
        if (is_extreme) { rescaled_##suffix(x, grad, out, n, *(double *)data); return; } \
        type level = run_sum_##suffix(args[1], n, sizeof(type)) / n;                  \
        MEAN_OF(along, grad[i] * (RESIDUAL * scale))                                  \
        INDEPENDENT for (Py_ssize_t i = 0; i < n; i++)                                \
            out[i] = (grad[i] - level - RESIDUAL * scale * along) * scale;            \
    }
STANDARDISE_FOR(f32, float)
STANDARDISE_FOR(f64, double)

static const LoopFunction STANDARDISE[2] = {standardise_f32, standardise_f64};
static const LoopFunction STANDARDISE_BACKWARD[2] = {standardise_backward_f32, standardise_backward_f64};
