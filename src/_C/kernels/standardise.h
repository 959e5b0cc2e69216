/* Standardising one dense lane, and its derivative. `data` points to eps. */
#include <math.h>
#include "pyautograd/_C/kernels/sums.h"
#include "pyautograd/_C/kernels/vectors.h"

/* Sets `mean` to that of `term` over the lane, in partial sums that vectorise. */
#define MEAN_OF(mean, term) MEAN_WHILE_FETCHING(mean, term, NULL, NULL)
/* Meanwhile, as many elements of two other rows may come from memory. */
#define MEAN_WHILE_FETCHING(mean, term, one, another)                                 \
    {                                                                                 \
        double partial[LANES] = {0}, total = 0;                                       \
        const char *rows[] = {(const char *)(one), (const char *)(another)};          \
        Py_ssize_t at = 0;                                                            \
        while (at + LANES <= n) {                                                     \
            const Py_ssize_t stop = rows[0] && at + 4 * LANES < n ? at + 4 * LANES : n; \
            for (size_t byte = at * sizeof *x; rows[0] && byte < stop * sizeof *x; byte += 64) \
                PREFETCH(rows[0] + byte), PREFETCH(rows[1] + byte);                   \
            for (; at + LANES <= stop; at += LANES)                                   \
                UNROLL(16)                                                            \
                for (int k = 0; k < LANES; k++) { Py_ssize_t i = at + k; partial[k] += term; } \
        }                                                                             \
        for (Py_ssize_t i = at; i < n; i++) total += term;                            \
        if (at) for (int k = 0; k < LANES; k++) total += partial[k];                  \
        mean = total / n;                                                             \
    }

/* The centre is split in two, so that a large mean leaves no rounding error in the residuals. */
#define RESIDUAL (x[i] - centre - correction)
#define SCALED_RESIDUAL (x[i] / unit - mean - correction)
#define MOMENTS(type, suffix, one, another)                                           \
    Py_ssize_t n = *count;                                                            \
    const type *x = (const type *)args[0];                                            \
    double mean = run_sum_##suffix(args[0], n, sizeof(type)) / n, variance;           \
    type centre = mean, correction = mean - centre;                                   \
    MEAN_WHILE_FETCHING(variance, (x[i] - mean) * (x[i] - mean), one, another)        \
    double spread = variance + *(double *)data, limit = sizeof(type) == 4 ? 1e60 : 1e280; \
    int is_extreme = !(1 / limit < spread && spread < limit);                         \
    type scale = 1 / sqrt(spread);

#define STANDARDISE_FOR(suffix, type)                                                 \
    /* The result, or with `grad` the gradient, in units of a power of two near the largest value. */ \
    static void rescaled_##suffix(const type *x, const type *grad, type *out, Py_ssize_t n, double eps) { \
        double top = sqrt(fabs(eps)), mean, correction, variance, level = 0, along = 0; \
        /* With fmax here, GCC 12 crashes for AArch64. */                             \
        for (Py_ssize_t i = 0; i < n; i++) top = fabs(x[i]) > top ? fabs(x[i]) : top; \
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
        MOMENTS(type, suffix, NULL, NULL)                                             \
        type *out = (type *)args[1];                                                  \
        if (is_extreme) { rescaled_##suffix(x, NULL, out, n, *(double *)data); return; } \
        INDEPENDENT for (Py_ssize_t i = 0; i < n; i++) out[i] = RESIDUAL * scale;     \
    }                                                                                 \
    /* (x, gradient, result) */                                                       \
    PER_CPU LOOP(standardise_backward_##suffix) {                                     \
        MOMENTS(type, suffix, NULL, NULL)                                             \
        type *grad = (type *)args[1], *out = (type *)args[2], along;                  \
        if (is_extreme) { rescaled_##suffix(x, grad, out, n, *(double *)data); return; } \
        type level = run_sum_##suffix(args[1], n, sizeof(type)) / n;                  \
        MEAN_OF(along, grad[i] * (RESIDUAL * scale))                                  \
        INDEPENDENT for (Py_ssize_t i = 0; i < n; i++)                                \
            out[i] = (grad[i] - level - RESIDUAL * scale * along) * scale;            \
    }
STANDARDISE_FOR(f32, float)
STANDARDISE_FOR(f64, double)

/* Standardising dense rows, then scaling and shifting each column. With `grad`, its derivatives. */
typedef struct {
    char *x, *grad, *out, *weight, *bias;
    double *totals; /* for each chunk, the gradient of the weights and then of the bias */
    Py_ssize_t rows, length, chunks;
    double eps;
} LayerNorm;

#define OVER_ROW INDEPENDENT for (Py_ssize_t i = 0; i < n; i++)
#define LAYER_NORM(name, target, has_fma, suffix, type)                                        \
    target static void name(void *pointer, Py_ssize_t chunk) {                        \
        LayerNorm *job = pointer;                                                     \
        const type *weight = (type *)job->weight, *bias = (type *)job->bias;          \
        const Py_ssize_t *count = &job->length, end = job->rows * (chunk + 1) / job->chunks; \
        void *data = &job->eps;                                                       \
        for (Py_ssize_t row = job->rows * chunk / job->chunks; row < end; row++) {    \
            char *args[] = {job->x + row * *count * sizeof(type)};                    \
            type *out = (type *)job->out + row * *count, level, along;                \
            MOMENTS(type, suffix, job->grad ? (type *)job->grad + row * n : x + n, out)                 \
            if (is_extreme) rescaled_##suffix(x, NULL, out, n, job->eps);             \
            if (!job->grad) {                                                         \
                if (is_extreme) OVER_ROW out[i] = out[i] * weight[i] + bias[i];       \
                else OVER_ROW out[i] = RESIDUAL * scale * weight[i] + bias[i];        \
                continue;                                                             \
            }                                                                         \
            const type *grad = (type *)job->grad + row * n;                           \
            double *by_weight = job->totals + 2 * chunk * n, *by_bias = by_weight + n; \
            if (!is_extreme) OVER_ROW out[i] = RESIDUAL * scale;                      \
            OVER_ROW by_weight[i] += grad[i] * out[i], by_bias[i] += grad[i];         \
            if (is_extreme) {                                                         \
                OVER_ROW out[i] = grad[i] * weight[i];                                \
                rescaled_##suffix(x, out, out, n, job->eps);                          \
                continue;                                                             \
            }                                                                         \
            MEAN_OF(level, grad[i] * weight[i])                                       \
            MEAN_WHILE_FETCHING(along, grad[i] * weight[i] * out[i], x + n, x + n)            \
            OVER_ROW out[i] = (grad[i] * weight[i] - level - out[i] * along) * scale; \
        }                                                                             \
    }
AT_EACH_WIDTH(LAYER_NORM, layer_norm_f32, f32, float)
AT_EACH_WIDTH(LAYER_NORM, layer_norm_f64, f64, double)

static void (*layer_norm_loop(int is_double))(void *, Py_ssize_t) {
    return is_double ? AT_BEST_WIDTH(layer_norm_f64) : AT_BEST_WIDTH(layer_norm_f32);
}

static const LoopFunction STANDARDISE[2] = {standardise_f32, standardise_f64};
static const LoopFunction STANDARDISE_BACKWARD[2] = {standardise_backward_f32, standardise_backward_f64};
