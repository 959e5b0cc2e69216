/* Derivatives whose textbook formulas overflow, or cancel, where the true value is ordinary. */
#ifndef PYAUTOGRAD_SLOPES_H
#define PYAUTOGRAD_SLOPES_H
#include <math.h>
#include "pyautograd/_C/kernels/loop.h"

/* Beyond this, 1 - |result| has lost more than two digits of a float, or four of a double. */
#define SATURATED(result) (sizeof(result) == sizeof(float) ? fabsf((float)(result)) > 0.99f : fabs(result) > 0.9999)

#define ANY_SATURATED(name, type)                                                     \
    static inline int name(const type *results, Py_ssize_t count) {                   \
        for (Py_ssize_t start = 0; start < count; start += 512) {                     \
            Py_ssize_t end = count - start < 512 ? count : start + 512, found = 0;    \
            for (Py_ssize_t i = start; i < end; i++) found += SATURATED(results[i]);  \
            if (found) return 1;                                                      \
        }                                                                             \
        return 0;                                                                     \
    }
ANY_SATURATED(any_saturated_f32, float)
ANY_SATURATED(any_saturated_f64, double)

/* x / hypot(x, y), and zero at the origin. Scaling keeps the squares in range without a branch. */
static inline double direction_cosine(double x, double y) {
    double size = fabs(x) + fabs(y), up = size < 1e-150 ? 0x1p600 : 1, down = size > 1e150 ? 0x1p-600 : 1;
    double a = x * (up * down), b = y * (up * down);
    double cosine = x * up / sqrt(a * a + b * b) * down;
    return size == 0 ? 0 : (fabs(x) == INFINITY) & (fabs(y) < INFINITY) ? copysign(1, x) : cosine;
}

/* x / (x * x + y * y), and zero at the origin. */
static inline double over_squared_radius(double x, double y) {
    double squares = x * x + y * y;
    if (squares > 1e-290 && squares < 1e290) return x / squares;
    if (squares != squares) return NAN;
    return x == 0 || isinf(x) || isinf(y) ? 0 : direction_cosine(x, y) / hypot(x, y);
}

static inline double asinh_slope(double x) { return 1 / (fabs(x) > 1e150 ? fabs(x) : sqrt(1 + x * x)); }
#endif
