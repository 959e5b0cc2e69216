/* Derivatives whose textbook formulas overflow, or cancel, where the true value is ordinary. */
#ifndef PYAUTOGRAD_SLOPES_H
#define PYAUTOGRAD_SLOPES_H
#include <math.h>

/* Beyond this, 1 - |result| has lost more than two digits of a float, or four of a double. */
#define SATURATED(result) (sizeof(result) == sizeof(float) ? fabsf((float)(result)) > 0.99f : fabs(result) > 0.9999)

static inline double logistic_density(double x) {
    double tail = exp(-fabs(x));
    return tail / ((1 + tail) * (1 + tail));
}

/* x / hypot(x, y), and zero at the origin. */
static inline double direction_cosine(double x, double y) {
    double squares = x * x + y * y;
    if (squares > 1e-290 && squares < 1e290) return x / sqrt(squares);
    if (isinf(x) && isfinite(y)) return copysign(1, x);
    if (x == 0 && y == 0) return 0;
    double scale = squares > 1 ? 0.5 : 0x1p100; /* keeps the radius finite and normal */
    return x * scale / hypot(x * scale, y * scale);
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
