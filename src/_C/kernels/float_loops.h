/* Our own float32 and float64 loops: those that NumPy lacks, fused derivatives, and arithmetic,
 * where the checks at the start of NumPy's loops cost more than a few elements do. */
#include <math.h>
#include <string.h>
#include "pyautograd/_C/kernels/loop.h"
#include "pyautograd/_C/kernels/special.h"

#define EACH(type, load, value) \
    INDEPENDENT for (Py_ssize_t i = 0; i < n; i++) { type load; out[i] = value; }
#define PAIR(first, second) x = first, y = second

#define UNARY_FOR(name, type, value)                                                  \
    PER_CPU LOOP(name) {                                                              \
        Py_ssize_t n = *count;                                                        \
        type *a = (type *)args[0], *out = (type *)args[1];                            \
        if (steps[0] == sizeof(type) && steps[1] == sizeof(type)) {                   \
            EACH(type, x = a[i], value)                                               \
        } else {                                                                      \
            for (Py_ssize_t i = 0; i < n; i++) { type x = AT(type, 0, i); AT(type, 1, i) = value; } \
        }                                                                             \
    }

#define BINARY_FOR(name, type, value)                                                 \
    PER_CPU LOOP(name) {                                                              \
        Py_ssize_t n = *count, size = sizeof(type), sa = steps[0], sb = steps[1], so = steps[2]; \
        type *a = (type *)args[0], *b = (type *)args[1], *out = (type *)args[2];      \
        if (so == size && sa == size && sb == size) {                                 \
            EACH(type, PAIR(a[i], b[i]), value)                                       \
        } else if (so == size && sa == size && sb == 0) {                             \
            type y = *b;                                                              \
            EACH(type, x = a[i], value)                                               \
        } else if (so == size && sa == 0 && sb == size) {                             \
            type x = *a;                                                              \
            EACH(type, y = b[i], value)                                               \
        } else {                                                                      \
            for (Py_ssize_t i = 0; i < n; i++) {                                      \
                type x = *(type *)((char *)a + i * sa), y = *(type *)((char *)b + i * sb); \
                *(type *)((char *)out + i * so) = value;                              \
            }                                                                         \
        }                                                                             \
    }

#define UNARY(name, value) UNARY_FOR(name##_f32, float, value) UNARY_FOR(name##_f64, double, value)
#define BINARY(name, value) BINARY_FOR(name##_f32, float, value) BINARY_FOR(name##_f64, double, value)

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
    double rest = truncated_rest(x, y);
    double whole = rint((x - rest) / y) - floors_lower(rest, y);
    return whole == 0 ? copysign(0, x / y) : whole;
}

/* The C library's care is needed only where the squares leave the range of a double. */
static inline double radius(double x, double y) {
    double squares = x * x + y * y;
    return squares > 1e-290 && squares < 1e290 ? sqrt(squares) : hypot(x, y);
}

BINARY(add, x + y)
BINARY(subtract, x - y)
BINARY(multiply, x * y)
BINARY(divide, x / y)
BINARY(fmod, truncated_rest(x, y))
BINARY(remainder, floored_rest(x, y))
BINARY(floor_divide, floored_quotient(x, y))
BINARY(hypot, radius(x, y))
UNARY(negative, -x)
UNARY(square, x * x)
UNARY(cube, x * x * x)
UNARY(reciprocal, 1 / x)
UNARY_FOR(sqrt_f32, float, sqrtf(x))
UNARY_FOR(sqrt_f64, double, sqrt(x))
UNARY_FOR(rsqrt_f32, float, 1 / sqrtf(x))
UNARY_FOR(rsqrt_f64, double, 1 / sqrt(x))
UNARY(sign, (x > 0) - (x < 0))
UNARY(argument, x != x ? x : x < 0 ? PI : 0)
UNARY(relu, x < 0 ? 0 : x)
UNARY(erf, erf(x))
UNARY(erfc, erfc(x))
UNARY(lgamma, lgamma(x))
UNARY(digamma, digamma(x))
BINARY(polygamma, polygamma(y, x))
UNARY(erfinv, inverse_erf(x, sizeof x == sizeof(float)))
BINARY(xlogy, x == 0 && y == y ? 0 : x * log(y))
UNARY(logistic_tail, 1 / (1 + x))

/* In a fused derivative, x is the gradient and y is what the operator saved. */
BINARY(tanh_backward, x * (1 - y * y))
BINARY(sigmoid_backward, x * ((1 - y) * y))
BINARY(relu_backward, y <= 0 ? 0 : x)
BINARY(sqrt_backward, x / (2 * y))
BINARY(square_backward, x * (2 * y))
BINARY(cube_backward, x * (3 * (y * y)))
BINARY(negated_product, -(x * y))

/* These run the loop in `data` on a block that stays in the first-level cache. */
#define BLOCK 512
#define BLOCKS(type)                                                                  \
    Loop *inner = (Loop *)data;                                                       \
    type block[BLOCK];                                                                \
    char *scratch = (char *)block;                                                    \
    Py_ssize_t size = sizeof(type), n;                                                \
    for (Py_ssize_t i = 0; (n = *count - i < BLOCK ? *count - i : BLOCK) > 0; i += n)
#define FROM(operand) args[operand] + i * steps[operand]

#define SIGMOID(suffix, type)                                                         \
    LOOP(sigmoid_##suffix) { BLOCKS(type) {                                           \
        negative_##suffix((char *[]){FROM(0), scratch}, &n, (Py_ssize_t[]){steps[0], size}, NULL); \
        inner->function((char *[]){scratch, scratch}, &n, (Py_ssize_t[]){size, size}, inner->data); \
        logistic_tail_##suffix((char *[]){scratch, FROM(1)}, &n, (Py_ssize_t[]){size, steps[1]}, NULL); \
    } }
#define THEN(name, finish, suffix, type)                                              \
    LOOP(name##_##suffix) { BLOCKS(type) {                                            \
        inner->function((char *[]){FROM(1), scratch}, &n, (Py_ssize_t[]){steps[1], size}, inner->data); \
        finish##_##suffix((char *[]){FROM(0), scratch, FROM(2)}, &n,                  \
                          (Py_ssize_t[]){steps[0], size, steps[2]}, NULL);            \
    } }
SIGMOID(f32, float) SIGMOID(f64, double)
THEN(times_inner, multiply, f32, float) THEN(times_inner, multiply, f64, double)
THEN(minus_times_inner, negated_product, f32, float) THEN(minus_times_inner, negated_product, f64, double)

#define NAMED(name) {#name, {name##_f32, name##_f64}}
static const struct { const char *name; LoopFunction functions[2]; } FLOAT_LOOPS[] = {
    NAMED(add), NAMED(subtract), NAMED(multiply), NAMED(divide), NAMED(negative), NAMED(square),
    NAMED(reciprocal), NAMED(sqrt), NAMED(rsqrt), NAMED(sign), NAMED(relu), NAMED(erf), NAMED(erfc),
    NAMED(lgamma), NAMED(xlogy), NAMED(sigmoid), NAMED(tanh_backward), NAMED(sigmoid_backward),
    NAMED(relu_backward), NAMED(sqrt_backward), NAMED(square_backward), NAMED(times_inner),
    NAMED(minus_times_inner), NAMED(cube), NAMED(cube_backward), NAMED(digamma),
    NAMED(polygamma), NAMED(erfinv), NAMED(argument), NAMED(fmod), NAMED(remainder), NAMED(hypot),
    NAMED(floor_divide)};

static LoopFunction float_loop(const char *name, int is_double) {
    for (size_t i = 0; i < sizeof FLOAT_LOOPS / sizeof *FLOAT_LOOPS; i++)
        if (!strcmp(FLOAT_LOOPS[i].name, name)) return FLOAT_LOOPS[i].functions[is_double];
    return NULL;
}
