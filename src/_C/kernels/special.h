/* Special functions that the C library lacks or is slow at, for any one double. */
#ifndef PYAUTOGRAD_SPECIAL_H
#define PYAUTOGRAD_SPECIAL_H
#include <math.h>

#define PI 3.14159265358979323846

/* The Bernoulli numbers of even index from 2. */
static const double BERNOULLI[] = {1. / 6, -1. / 30, 1. / 42, -1. / 30, 5. / 66, -691. / 2730, 7. / 6,
                                   -3617. / 510, 43867. / 798, -174611. / 330};
#define BERNOULLI_COUNT 10

static double digamma(double x) {
    if (x == 0) return copysign(INFINITY, -x);
    if (x < 0) return x == floor(x) ? NAN : digamma(1 - x) - PI / tan(PI * (x - round(x)));
    double skipped = 0, series = 0;
    for (; x < 8; x++) skipped += 1 / x;
    double inverse_square = 1 / (x * x);
    for (int k = BERNOULLI_COUNT; k > 0; k--)
        series = (series + BERNOULLI[k - 1] / (2 * k)) * inverse_square;
    return log(x) - 0.5 / x - series - skipped;
}

/* The sum over k >= 0 of (x + k) ** -s, for a whole s >= 2, by the Euler-Maclaurin formula. */
static double hurwitz_zeta(double s, double x) {
    if (x <= 0) {
        double part = x - floor(x);
        if (!(part > 0)) return x == -INFINITY ? NAN : INFINITY;
        double negatives = hurwitz_zeta(s, ceil(x) - x) - hurwitz_zeta(s, 1 - x);
        return hurwitz_zeta(s, part) + (fmod(s, 2) ? -negatives : negatives);
    }
    if (x == INFINITY) return 0;
    double total = 0;
    for (; x < 8 + s; x++) total += pow(x, -s);
    double leading = pow(x, 1 - s), term = leading * s / (2 * x * x);
    total += leading * (1 / (s - 1) + 0.5 / x);
    for (int k = 1; k <= BERNOULLI_COUNT; k++) {
        total += BERNOULLI[k - 1] * term;
        term *= (s + 2 * k - 1) * (s + 2 * k) / ((2 * k + 1) * (2 * k + 2) * x * x);
    }
    return total;
}

static double trigamma(double x) {
    if (x <= 0) {
        double sine = sin(PI * (x - round(x)));
        return PI * PI / (sine * sine) - trigamma(1 - x);
    }
    double skipped = 0, series = 0;
    for (; x < 8; x++) skipped += 1 / (x * x);
    double inverse_square = 1 / (x * x);
    for (int k = BERNOULLI_COUNT; k > 0; k--) series = (series + BERNOULLI[k - 1]) * inverse_square;
    return (1 + 0.5 / x + series) / x + skipped;
}

static double polygamma(double order, double x) {
    if (order == 0) return digamma(x);
    if (order == 1) return trigamma(x);
    if (!(order > 0 && order <= 170)) return NAN; /* the factorial would overflow */
    return (fmod(order, 2) ? 1 : -1) * tgamma(order + 1) * hurwitz_zeta(order + 1, x);
}

/* Winitzki's approximation, refined by Halley's method. Near 1, erfc keeps the digits. */
static double inverse_erf(double y, int is_single) {
    double size = fabs(y);
    if (!(size < 1)) return size == 1 ? copysign(INFINITY, y) : NAN;
    double x = size * (sqrt(PI) / 2);
    if (size > 0.01) {
        double log_rest = log((1 - size) * (1 + size)), middle = 2 / (PI * 0.147) + log_rest / 2;
        x = sqrt(sqrt(middle * middle - log_rest / 0.147) - middle);
    }
    for (int turn = 0; turn < 4; turn++) {
        double excess = size < 0.5 ? erf(x) - size : (1 - size) - erfc(x);
        double step = excess * (sqrt(PI) / 2) * exp(x * x);
        x -= step / (1 + x * step);
        if (fabs(step) * (1 + x) <= (is_single ? 3e-3 : 1e-6) * x) break; /* the error is its cube */
    }
    return copysign(x, y);
}

/* The C library divides bit by bit. While the quotient is a whole number that a double holds, one
 * fused multiply-add gives the same exact result. */
static inline double truncated_rest(double x, double y) {
    double quotient = trunc(x / y);
    if (!(fabs(quotient) < 0x1p52) || isinf(y)) return fmod(x, y);
    double rest = fma(-quotient, y, x);
    if (rest != 0 && (rest < 0) != (x < 0)) rest += copysign(y, x); /* the division rounded up */
    return copysign(rest, x);
}

/* Whether flooring goes one step past truncating: the rest's sign differs from the divisor's. */
static inline int floors_lower(double rest, double y) { return rest != 0 && (rest < 0) != (y < 0); }

static inline double floored_rest(double x, double y) {
    double rest = truncated_rest(x, y);
    return rest == 0 ? copysign(0, y) : rest + (floors_lower(rest, y) ? y : 0);
}

static inline double floored_quotient(double x, double y) {
    if (y == 0) return x / y;
    double whole = floor(x / y); /* the division may have rounded up to a whole number */
    if (fabs(whole) <= 0x1p53 && !isinf(y)) {
        whole -= floors_lower(fma(-whole, y, x), y);
    } else {
        double rest = truncated_rest(x, y);
        whole = rint((x - rest) / y) - floors_lower(rest, y);
    }
    return whole == 0 ? copysign(0, x / y) : whole;
}
#endif
