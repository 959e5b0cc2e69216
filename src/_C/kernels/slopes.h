/* Derivatives whose textbook formulas overflow, or cancel, where the true value is ordinary. */
#ifndef PYAUTOGRAD_SLOPES_H
#define PYAUTOGRAD_SLOPES_H
#include <math.h>
#include "pyautograd/_C/kernels/loop.h"
#include "pyautograd/_C/kernels/special.h"

/* Beyond this, 1 - |result| has lost more than two digits of a float, or four of a double. */
#define SATURATED(result) (sizeof(result) == sizeof(float) ? fabsf((float)(result)) > 0.99f : fabs(result) > 0.9999)

#define ANY_SATURATED(name, type)                                                     \
    PER_CPU static int any_among_##name(const type *results, Py_ssize_t count) {      \
        for (Py_ssize_t start = 0; start < count; start += 512) {                     \
            Py_ssize_t end = count - start < 512 ? count : start + 512;               \
            int found = 0;                                                            \
            for (Py_ssize_t i = start; i < end; i++) found |= SATURATED(results[i]);  \
            if (found) return 1;                                                      \
        }                                                                             \
        return 0;                                                                     \
    }                                                                                 \
    static inline int any_saturated_##name(const type *results, Py_ssize_t count) {   \
        if (count > 16) return any_among_##name(results, count);                      \
        while (count && !SATURATED(results[count - 1])) count--;                      \
        return count > 0;                                                             \
    }
ANY_SATURATED(f32, float)
ANY_SATURATED(f64, double)

/* x / hypot(x, y), and zero at the origin. Scaling keeps the squares in range without a branch. */
static inline double direction_cosine(double x, double y) {
    double size = fabs(x) + fabs(y), up = size < 1e-150 ? 0x1p600 : 1, down = size > 1e150 ? 0x1p-600 : 1;
    double a = x * (up * down), b = y * (up * down);
    double cosine = x * up / sqrt(a * a + b * b) * down;
    return size == 0 ? 0 : ((fabs(x) == INFINITY) & (fabs(y) < INFINITY)) ? copysign(1, x) : cosine;
}

/* x / (x * x + y * y), and zero at the origin. */
static inline double over_squared_radius(double x, double y) {
    double squares = x * x + y * y;
    if (squares > 1e-290 && squares < 1e290) return x / squares;
    if (squares != squares) return NAN;
    return x == 0 || isinf(x) || isinf(y) ? 0 : direction_cosine(x, y) / hypot(x, y);
}

static inline double asinh_slope(double x) { return 1 / (fabs(x) > 1e150 ? fabs(x) : sqrt(1 + x * x)); }

/* The derivative of this order of sin(pi x) / (pi x), by the recurrence that Leibniz's rule gives
 * for z f(z) = sin z. That cancels while |z| is below the order, so there the series takes over. */
static inline double sinc_derivative(double x, double order) {
    const double z = PI * x;
    const int n = order > 0 && order < 100 ? (int)order : 0;
    double value = 0, scale = 1;
    for (int k = 0; k < n; k++) scale *= PI;
    if (fabs(z) < n || z == 0) {
        int power = n % 2;
        double term = (power ? z : 1) * ((n + 1) / 2 % 2 ? -1 : 1);
        for (; power < 20 + 4 * n; power += 2) {
            value += term / (power + n + 1);
            term *= -z * z / ((power + 1) * (power + 2));
        }
        return value * scale;
    }
    /* Whole half turns come off exactly, before the product with pi is rounded. */
    double turns = rint(x), angle = PI * (x - turns), sign = turns == 2 * rint(turns / 2) ? 1 : -1;
    double sine = sign * sin(angle), cosine = n ? sign * cos(angle) : 0;
    value = sine / z;
    for (int k = 1; k <= n; k++) value = ((k & 1 ? cosine : sine) * (k & 2 ? -1 : 1) - k * value) / z;
    return value * scale;
}
#endif
