/* Special functions, powers and remainders, as rows for stages.h. special.h has their careful forms. */
#ifndef PYAUTOGRAD_SPECIAL_LOOPS_H
#define PYAUTOGRAD_SPECIAL_LOOPS_H
#include <numpy/npy_common.h>
#include "pyautograd/_C/kernels/approximations.h"
#include "pyautograd/_C/kernels/slopes.h"
#include "pyautograd/_C/kernels/special.h"
#include "pyautograd/_C/kernels/stages.h"

/* Horner's rule. The last steps decide the rounding; before them, the even and the odd terms
 * advance side by side. */
#define POLYNOMIAL_IN(type)                                                                     \
    NPY_FINLINE type polynomial_##type(const double *terms, int count, type t, int has_fma) {   \
        type square = t * t, chains[2] = {terms[count - 1], terms[count - 2]};                  \
        UNROLL(32) for (int k = count - 3; k >= 2; k--)                                         \
            chains[(count - 1 - k) & 1] = MULTIPLY_ADD(chains[(count - 1 - k) & 1], square, (type)terms[k]); \
        type total = MULTIPLY_ADD(t, chains[count & 1], chains[(count - 1) & 1]);               \
        total = MULTIPLY_ADD(t, total, (type)terms[1]);                                         \
        return MULTIPLY_ADD(t, total, (type)terms[0]);                                          \
    }
POLYNOMIAL_IN(float)
POLYNOMIAL_IN(double)
#define POLYNOMIAL(terms, t) \
    _Generic(t, float: polynomial_float, default: polynomial_double)(terms, sizeof terms / sizeof *terms, t, has_fma)
#define FITTED(name, part, t) (is_single ? POLYNOMIAL(name##_SINGLE##part, t) : POLYNOMIAL(name##_DOUBLE##part, t))

#define ASYMPTOTIC_FROM 8
#define IN_RANGE(x) (((x) > (real)1e-30) & ((x) < (real)1e30))

/* The sum over k >= 1 of B(2k) / (2k) / (2k - 1) / x^(2k - 2), with `divisors` of those two. */
NPY_FINLINE double bernoulli_series(double inverse, int divisors, int is_single, int has_fma) {
    double series = 0;
    UNROLL(10) for (int k = is_single ? 4 : BERNOULLI_COUNT; k > 0; k--)
        series = series * (inverse * inverse) + BERNOULLI[k - 1] / ((divisors > 0 ? 2 * k : 1) * (divisors > 1 ? 2 * k - 1 : 1));
    return series;
}

/* lgamma has one logarithm: of x below 0.5 and from 8, and otherwise of the factors that bring x below 3. */
NPY_FINLINE double lgamma_factors(double x) {
    double product = 1;
    UNROLL(5) for (int k = 1; k <= ASYMPTOTIC_FROM - 3; k++) product *= x >= k + 2 ? x - k : 1;
    return ((x < 0.5) | (x >= ASYMPTOTIC_FROM)) ? MAGNITUDE(x) : product;
}

NPY_FINLINE double ordinary_lgamma(double x, double logarithm, int is_single, int has_fma) {
    double lowered = x >= 3 ? x - floor(x) + 2 : x;
    double less_one = x < 0.5 ? x : lowered - 1, less_two = x < 0.5 ? x - 1 : lowered - 2, t = less_one + 0.5;
    double top = FITTED(LGAMMA, , t), bottom = FITTED(LGAMMA, _DIVISOR, t);
    double quotient = (x < ASYMPTOTIC_FROM ? top : 1) / (x < ASYMPTOTIC_FROM ? bottom : x);
    double zeros = less_one * less_two, lost = MULTIPLY_ADD(less_one, less_two, -zeros);
    double small = MULTIPLY_ADD(less_one - 0.5, quotient, LGAMMA_MIDDLE[1]), added = x < 0.5 ? -logarithm : logarithm;
    double near = MULTIPLY_ADD(zeros, LGAMMA_MIDDLE[0], MULTIPLY_ADD(zeros, small, lost * 0.5));
    double rest = 0.41893853320467274178 /* (log(2 pi) - 1) / 2 */ + quotient * bernoulli_series(quotient, 2, is_single, has_fma);
    return x < ASYMPTOTIC_FROM ? near + added : MULTIPLY_ADD(x - 0.5, logarithm - 1, rest);
}

NPY_FINLINE double ordinary_digamma(double x, double logarithm, int is_single, int has_fma) {
    double t = x < 1 ? x : x - 1, inverse = 1 / x;
    double from_root = (t - (DIGAMMA_ROOT[0] - 1)) - DIGAMMA_ROOT[1];
    double near = from_root * (FITTED(DIGAMMA, , t) / FITTED(DIGAMMA, _DIVISOR, t)) - (x < 1 ? inverse : 0);
    double far = logarithm - inverse * (0.5 + inverse * bernoulli_series(inverse, 1, is_single, has_fma));
    return x < ASYMPTOTIC_FROM ? near : far;
}

NPY_FINLINE double ordinary_trigamma(double x, int is_single, int has_fma) {
    double t = x < 1 ? x : x - 1, inverse = 1 / (x < 1 ? x + 1 : x);
    double series = x < ASYMPTOTIC_FROM ? FITTED(TRIGAMMA, , t) / FITTED(TRIGAMMA, _DIVISOR, t)
                                        : bernoulli_series(inverse, 0, is_single, has_fma);
    return MULTIPLY_ADD(inverse * inverse, 0.5 + inverse * series, inverse) + (x < 1 ? 1 / (x * x) : 0);
}

/* The logarithm of a positive, normal double, to the digits that a float needs. The bits of sqrt(1/2)
 * centre the fraction on 1, and those of 2^52 turn the exponent into a double. */
NPY_FINLINE double rough_log(double x, int has_fma) {
    union { double value; uint64_t bits; } fraction = {x}, exponent;
    uint64_t biased = (fraction.bits + (0x3FF0000000000000 - 0x3FE6A09E667F3BCD)) >> 52;
    fraction.bits -= (biased - 1023) << 52, exponent.bits = biased | 0x4330000000000000;
    double t = fraction.value - 1;
    return MULTIPLY_ADD(t, POLYNOMIAL(LOG_RATIO, t), (exponent.value - (0x1p52 + 1023)) * 0.69314718055994530942);
}

/* `y` itself is the bulk of the result, so that the rounding of the rest counts for little. */
NPY_FINLINE double ordinary_erfinv(double y, double log_rest, int is_single, int has_fma) {
    const double t = -3 - log_rest, at_zero = -0.11377307454724198635; /* sqrt(pi) / 2 - 1 */
    return MULTIPLY_ADD(y, MULTIPLY_ADD(-log_rest, FITTED(ERFINV, , t), at_zero), y);
}

/* ndtr(x) for |x| < 15, given exp(-x * x / 2). With more than one `?:`, GCC computes each path. */
NPY_FINLINE float normal_cdf(float x, float bell, int has_fma) {
    float t = fabsf(x), square = x * x;
    float tail = bell * (POLYNOMIAL(NORMAL_TAIL, t) / POLYNOMIAL(NORMAL_TAIL_DIVISOR, t));
    return t < 1 ? MULTIPLY_ADD(x, POLYNOMIAL(NORMAL_MIDDLE, square), 0.5f) : (0.5f + copysignf(0.5f, x)) - copysignf(tail, x);
}

/* The Taylor series of the slope of sin(z) / z, over z, in z * z. */
static const double SINC_SLOPE[] = {
    -1.0 / 3, 1.0 / 30, -1.0 / 840, 1.0 / 45360, -1.0 / 3991680, 1.0 / 518918400,
    -1.0 / 93405312000, 1.0 / 22230464256000, -1.0 / 6758061133824000};

/* `sinc_derivative` of order 0 or 1, given the sine and cosine of what is left after whole half turns. */
NPY_FINLINE double ordinary_sinc(double x, double order, double sine, double cosine, int has_fma) {
    double turns = rint(x), sign = 1 - 2 * fabs(turns - 2 * rint(turns / 2)), z = PI * x;
    double value = sign * sine / z, slope = (sign * cosine - value) / z;
    return order == 0 ? value : PI * (fabs(z) < 1 ? z * POLYNOMIAL(SINC_SLOPE, z * z) : slope);
}

/* While the quotient is a whole number that the type holds, one fused multiply-add gives the exact
 * rest. The division may have rounded up to a whole number, which the rest's sign shows. */
#define DIVIDES(x, y) ((MAGNITUDE(x) < MAGNITUDE(y) * (real)(IS_SINGLE ? 0x1p22 : 0x1p51)) & (MAGNITUDE(y) < INFINITY))
#define FLOORED(x, y) IN_TYPE(floor, x)(x / y)
#define TRUNCATED(x, y) IN_TYPE(trunc, x)(x / y)
#define REST(rounded, x, y) IN_TYPE(fma, x)(-rounded(x, y), y, x)
#define OPPOSES(rest, v) (((rest) != 0) & (((rest) < 0) != ((v) < 0)))
#define FLOOR_DIVIDED(x, y) (FLOORED(x, y) - (OPPOSES(REST(FLOORED, x, y), y) ? (real)1 : 0))

#define REMAINDERS(ROW)                                                                         \
    ROW(fmod, 2, NONE, 0, NONE, 0,                                                              \
        WITH_SIGN(REST(TRUNCATED, X, Y) + (OPPOSES(REST(TRUNCATED, X, Y), X) ? WITH_SIGN(Y, X) : 0), X), \
        DIVIDES(X, Y), truncated_rest(X, Y)) \
    ROW(remainder, 2, NONE, 0, NONE, 0,                                                         \
        WITH_SIGN(REST(FLOORED, X, Y) + (OPPOSES(REST(FLOORED, X, Y), Y) ? Y : 0), Y), \
        DIVIDES(X, Y), floored_rest(X, Y)) \
    ROW(floor_divide, 2, NONE, 0, NONE, 0,                                                      \
        FLOOR_DIVIDED(X, Y), DIVIDES(X, Y), floored_quotient(X, Y)) \
    ROW(fmod_backward, 3, NONE, 0, NONE, 0, -X * (TRUNCATED(Y, Z) - (OPPOSES(REST(TRUNCATED, Y, Z), Y) ? WITH_SIGN(1, Y / Z) : 0)), \
        DIVIDES(Y, Z), -X * rint((Y - truncated_rest(Y, Z)) / Z))                               \
    ROW(remainder_backward, 3, NONE, 0, NONE, 0, -X * FLOOR_DIVIDED(Y, Z), DIVIDES(Y, Z), -X * floored_quotient(Y, Z))

/* The rounding error of the first step, which only `fma` finds, is carried into the second. */
#define SQUARE_OF(high, low) MULTIPLY_ADD(high, high, 2 * (high) * (low))
#define LOST(a, b, rounded) MULTIPLY_ADD(a, b, (real)-(rounded))
#define POWERS(ROW)                                                                             \
    ROW(fourth_power, 1, NONE, 0, NONE, 0, SQUARE_OF(X * X, LOST(X, X, X * X)),                 \
        has_fma & (MAGNITUDE(X) < (real)(IS_SINGLE ? 1e9 : 1e70)), pow(X, 4))                   \
    ROW(inverse_square, 1, NONE, 0, NONE, 0, SQUARE_OF(1 / X, -LOST(1 / X, X, 1) * (1 / X)),    \
        has_fma & (MAGNITUDE(X) > (real)1e-15) & (MAGNITUDE(X) < (real)1e15), pow(X, -2))

#define LGAMMA(name, careful) name, 1, LOG, lgamma_factors(X), NONE, 0, ordinary_lgamma(X, A, IS_SINGLE, has_fma), IN_RANGE(X), careful
#define APPLY(ROW, ...) ROW(__VA_ARGS__)
#define SQUARES ((double)X * X + (double)Y * Y)
#define HAS_SQUARES ((SQUARES > 1e-290) & (SQUARES < 1e290))

#define SPECIAL_FUNCTIONS(ROW)                                                                  \
    APPLY(ROW, LGAMMA(lgamma, lgamma(X)))                                                       \
    APPLY(ROW, LGAMMA(gammaln, X == -INFINITY ? X : lgamma(X))) /* as SciPy has it */           \
    ROW(digamma, 1, LOG, X < 1 ? 1 : X, NONE, 0, ordinary_digamma(X, A, IS_SINGLE, has_fma), IN_RANGE(X), digamma(X)) \
    ROW(polygamma, 2, NONE, 0, NONE, 0, ordinary_trigamma(X, IS_SINGLE, has_fma), IN_RANGE(X) & (Y == 1), polygamma(Y, X)) \
    ROW(hypot, 2, NONE, 0, NONE, 0, sqrt(SQUARES), HAS_SQUARES, hypot(X, Y))                    \
    ROW(sinc_of_order, 2, SIN, PI * (X - rint(X)), COS, PI * (X - rint(X)), ordinary_sinc(X, Y, A, B, has_fma), \
        IN_RANGE(MAGNITUDE(X)) & ((Y == 0) | (Y == 1)), sinc_derivative(X, Y))                  \
    ROW(direction_cosine, 2, NONE, 0, NONE, 0, X / sqrt(SQUARES), HAS_SQUARES, direction_cosine(X, Y)) \
    ROW(over_squared_radius, 2, NONE, 0, NONE, 0, X / SQUARES, HAS_SQUARES, over_squared_radius(X, Y))

#define LESS_SQUARE (has_fma ? fma(-X, X, 1) : (1.0 - X) * (1.0 + X))
#define ERFINV(log_rest) \
    ordinary_erfinv(X, log_rest, IS_SINGLE, has_fma), MAGNITUDE(X) < (real)0.9987, inverse_erf(X, IS_SINGLE)
#define SPECIAL_IN_DOUBLE(ROW) APPLY(ROW, erfinv, 1, LOG, LESS_SQUARE, NONE, 0, ERFINV(A))
#define SPECIAL_IN_SINGLE(ROW)                                                                  \
    APPLY(ROW, erfinv, double, 1, NONE, 0, NONE, 0, ERFINV(rough_log(LESS_SQUARE, has_fma)))    \
    ROW(log10, double, 1, NONE, 0, NONE, 0, rough_log(X, has_fma) * 0.43429448190325182765,     \
        (X > 0) & (X < INFINITY), log10(X))                                                     \
    ROW(xlogy, double, 2, LOG, Y, NONE, 0, ((X == 0) & (Y == Y)) ? 0 : X * A, 1, 0)

REMAINDERS(DEFINE_CAREFUL)
SPECIAL_FUNCTIONS(DEFINE_IN_DOUBLE)
SPECIAL_IN_SINGLE(DEFINE_SINGLE)
SPECIAL_IN_DOUBLE(DEFINE_DOUBLE)
POWERS(DEFINE_CAREFUL)

static LoopFunction special_loop(const char *wanted, int is_double) {
    REMAINDERS(RETURN_IF_NAMED)
    SPECIAL_FUNCTIONS(RETURN_IF_NAMED)
    SPECIAL_IN_SINGLE(RETURN_SINGLE)
    SPECIAL_IN_DOUBLE(RETURN_DOUBLE)
    POWERS(RETURN_IF_NAMED)
    return NULL;
}
#endif
