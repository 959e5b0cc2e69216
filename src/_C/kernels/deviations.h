/* (values, centres, totals): adds each deviation's square, and the deviation itself, to a pair of
 * doubles. The second sum corrects for the rounding of a centre that is a mean. */
#include "pyautograd/_C/kernels/loop.h"

#define PARTIAL_SUMS 8
#define BLOCK 4096

#define DEVIATIONS(suffix, type)                                                            \
    PER_CPU LOOP(deviations_##suffix) {                                                     \
        Py_ssize_t n = *count, i = 0;                                                       \
        if (steps[0] == sizeof(type) && steps[2] == 0) {                                    \
            const type *x = (const type *)args[0];                                          \
            double centre = *(type *)args[1], square = 0, sum = 0;                          \
            while (i + 2 * PARTIAL_SUMS <= n) {                                                    \
                double squares[PARTIAL_SUMS] = {0}, sums[PARTIAL_SUMS] = {0};                             \
                for (Py_ssize_t end = n - i < BLOCK ? n : i + BLOCK; i + PARTIAL_SUMS <= end; i += PARTIAL_SUMS) \
                    for (int k = 0; k < PARTIAL_SUMS; k++) {                                       \
                        double deviation = x[i + k] - centre;                               \
                        squares[k] += deviation * deviation, sums[k] += deviation;          \
                    }                                                                       \
                for (int k = 0; k < PARTIAL_SUMS; k++) square += squares[k], sum += sums[k];       \
            }                                                                               \
            for (; i < n; i++) square += (x[i] - centre) * (x[i] - centre), sum += x[i] - centre; \
            ((double *)args[2])[0] += square, ((double *)args[2])[1] += sum;                \
        }                                                                                   \
        for (; i < n; i++) {                                                                \
            double deviation = (double)AT(type, 0, i) - AT(type, 1, i), *total = &AT(double, 2, i); \
            total[0] += deviation * deviation, total[1] += deviation;                       \
        }                                                                                   \
    }
DEVIATIONS(f32, float)
DEVIATIONS(f64, double)

/* (values, centres, totals, scales): the same for doubles whose squares leave the range, with each
 * deviation times a power of two. Totals whose scale is 1 are left alone. */
LOOP(scaled_deviations) {
    if (steps[3] == 0 && AT(double, 3, 0) == 1) return;
    for (Py_ssize_t i = 0; i < *count; i++) {
        double x = AT(double, 0, i), centre = AT(double, 1, i), scale = AT(double, 3, i);
        if (scale == 1) continue;
        double deviation = scale < 1 ? x * scale - centre * scale : (x - centre) * scale;
        double *total = &AT(double, 2, i);
        total[0] += deviation * deviation, total[1] += deviation;
    }
}
static const LoopFunction SCALED_DEVIATIONS = scaled_deviations;
static const LoopFunction DEVIATION_LOOPS[2] = {deviations_f32, deviations_f64};
