/* (values, centres, totals): adds each deviation's square, and the deviation itself, to a pair of
 * doubles. The second sum corrects for the rounding of a centre that is a mean. */
#include "pyautograd/_C/kernels/loop.h"

#define LANES 8
#define BLOCK 4096

#define DEVIATIONS(suffix, type)                                                            \
    PER_CPU LOOP(deviations_##suffix) {                                                     \
        Py_ssize_t n = *count, i = 0;                                                       \
        if (steps[0] == sizeof(type) && steps[2] == 0) {                                    \
            const type *x = (const type *)args[0];                                          \
            double centre = *(type *)args[1], square = 0, sum = 0;                          \
            while (i + 2 * LANES <= n) {                                                    \
                double squares[LANES] = {0}, sums[LANES] = {0};                             \
                for (Py_ssize_t end = n - i < BLOCK ? n : i + BLOCK; i + LANES <= end; i += LANES) \
                    for (int k = 0; k < LANES; k++) {                                       \
                        double deviation = x[i + k] - centre;                               \
                        squares[k] += deviation * deviation, sums[k] += deviation;          \
                    }                                                                       \
                for (int k = 0; k < LANES; k++) square += squares[k], sum += sums[k];       \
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
static const LoopFunction DEVIATION_LOOPS[2] = {deviations_f32, deviations_f64};
