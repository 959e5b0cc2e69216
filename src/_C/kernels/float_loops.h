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

BINARY(add, x + y)
BINARY(subtract, x - y)
BINARY(multiply, x * y)
BINARY(divide, x / y)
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
BINARY(xlogy, x == 0 && y == y ? 0 : x * log(y))

/* In a fused derivative, x is the gradient and y is what the operator saved. */
BINARY(tanh_backward, x * (1 - y * y))
BINARY(sigmoid_backward, x * ((1 - y) * y))
BINARY(relu_backward, y <= 0 ? 0 : x)
BINARY(sqrt_backward, x / (2 * y))
BINARY(square_backward, x * (2 * y))
BINARY(cube_backward, x * (3 * (y * y)))

/* (gradient, x): the gradient times the loop in `data`, on a block that stays in the first-level cache. */
#define BLOCK 256
#define TIMES_INNER(suffix, type)                                                     \
    LOOP(times_inner_##suffix) {                                                      \
        Loop *inner = (Loop *)data;                                                   \
        type block[BLOCK];                                                            \
        Py_ssize_t size = sizeof(type), n;                                            \
        for (Py_ssize_t i = 0; (n = *count - i < BLOCK ? *count - i : BLOCK) > 0; i += n) { \
            inner->function((char *[]){FROM(1), (char *)block}, &n, (Py_ssize_t[]){steps[1], size}, inner->data); \
            multiply_##suffix((char *[]){FROM(0), (char *)block, FROM(2)}, &n,        \
                              (Py_ssize_t[]){steps[0], size, steps[2]}, NULL);        \
        }                                                                             \
    }
#define FROM(operand) args[operand] + i * steps[operand]
TIMES_INNER(f32, float)
TIMES_INNER(f64, double)

#define NAMED(name) {#name, {name##_f32, name##_f64}}
static const struct { const char *name; LoopFunction functions[2]; } FLOAT_LOOPS[] = {
    NAMED(add), NAMED(subtract), NAMED(multiply), NAMED(divide), NAMED(negative), NAMED(square),
    NAMED(reciprocal), NAMED(sqrt), NAMED(rsqrt), NAMED(sign), NAMED(relu), NAMED(erf), NAMED(erfc),
    NAMED(xlogy), NAMED(tanh_backward), NAMED(sigmoid_backward), NAMED(relu_backward),
    NAMED(sqrt_backward), NAMED(square_backward), NAMED(times_inner), NAMED(cube),
    NAMED(cube_backward), NAMED(argument)};

static LoopFunction float_loop(const char *name, int is_double) {
    for (size_t i = 0; i < sizeof FLOAT_LOOPS / sizeof *FLOAT_LOOPS; i++)
        if (!strcmp(FLOAT_LOOPS[i].name, name)) return FLOAT_LOOPS[i].functions[is_double];
    return NULL;
}
