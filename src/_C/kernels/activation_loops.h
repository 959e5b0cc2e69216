/* Activations, losses and slopes in one pass over memory. Each loop takes a block that stays in the
 * first-level cache through up to two vectorised library functions, with arithmetic around them. */
#include <math.h>
#include <string.h>
#include "pyautograd/_C/kernels/loop.h"
#include "pyautograd/_C/kernels/slopes.h"

/* EXP_IF_NEEDED skips a block of zeros, for a row that does not use those results. */
enum { EXP_IF_NEEDED = -2, NONE = -1, EXP, EXPM1, LOG1P, ERFC, STAGE_COUNT };
#define STAGE_BLOCK 256

#define LOAD(type, block, operand)                                                    \
    if (steps[operand] == sizeof(type)) memcpy(block, &AT(type, operand, start), n * sizeof(type)); \
    else for (Py_ssize_t i = 0; i < n; i++) block[i] = AT(type, operand, start + i);

/* `data` has a Loop for each library function. */
#define STAGE(type, block, which, value)                                              \
    for (Py_ssize_t i = 0; i < n; i++) block[i] = value;                              \
    int is_needed = which >= 0;                                                       \
    if (which == EXP_IF_NEEDED) for (Py_ssize_t i = 0; i < n; i++) is_needed |= block[i] != 0; \
    if (is_needed) {                                                                  \
        Loop *stage = (Loop *)data + (which >= 0 ? which : EXP);                      \
        stage->function((char *[]){(char *)block, (char *)block}, &n,                 \
                        (Py_ssize_t[]){sizeof(type), sizeof(type)}, stage->data);     \
    }

/* With operands X and Y: A = first(a), then B = second(b), and the result is `value`. */
#define X xs[i]
#define Y ys[i]
#define A as[i]
#define B bs[i]
#define STAGED_FOR(name, type, arity, first, a, second, b, value)                     \
    PER_CPU LOOP(name) {                                                              \
        type xs[STAGE_BLOCK], ys[STAGE_BLOCK], as[STAGE_BLOCK], bs[STAGE_BLOCK];      \
        for (Py_ssize_t start = 0; start < *count; start += STAGE_BLOCK) {            \
            Py_ssize_t n = *count - start < STAGE_BLOCK ? *count - start : STAGE_BLOCK; \
            const type half = 0.5, root_half = 0.70710678118654752440, bell = 0.39894228040143267794; \
            const type ln2 = 0.69314718055994530942;                                  \
            (void)half, (void)root_half, (void)bell, (void)ln2;                            \
            LOAD(type, xs, 0)                                                         \
            if (arity == 2) { LOAD(type, ys, 1) }                                     \
            if (first != NONE) { STAGE(type, as, first, a) }                          \
            if (second != NONE) { STAGE(type, bs, second, b) }                        \
            STAGE(type, xs, NONE, value)                                              \
            if (steps[arity] == sizeof(type)) memcpy(&AT(type, arity, start), xs, n * sizeof(type)); \
            else for (Py_ssize_t i = 0; i < n; i++) AT(type, arity, start + i) = xs[i]; \
        }                                                                             \
    }

#define MAGNITUDE(v) (v < 0 ? -v : v)
#define DAMPED(v, factor) ((((factor) == 0) & (MAGNITUDE(v) == INFINITY) ? 0 : v) * (factor))
#define GAP (X == Y ? 0 : X > Y ? Y - X : X - Y) /* -|X - Y|, also of equal infinities */
#define LOGISTIC(v, tail) ((v < 0 ? tail : 1) / (1 + tail)) /* tail is exp(-|v|) */
#define IN_TAIL (SATURATED(X) & (Y == Y)) /* X is a result, and Y its operand or NaN */
#define TAIL(rate) (IN_TAIL ? -rate * MAGNITUDE(Y) : 0)
/* The operand may have changed unseen, through `.data`, so it only adds digits to the result's slope. */
#define REFINED(rough, fine) \
    (IN_TAIL & (MAGNITUDE(((fine) - (rough))) < (sizeof X == sizeof(float) ? 2e-6f : 4e-15f)) ? fine : rough)
#define CLAMP(v, bound) (v < -bound ? -bound : v > bound ? bound : v)

/* In a `_backward` loop X is the gradient and Y the input. In a `_slope` loop, and in the loop
 * that it is the derivative of, Y is the function's setting. */
#define ACTIVATIONS(ROW)                                                                        \
    ROW(silu, 1, EXP, -MAGNITUDE(X), NONE, 0, DAMPED(X, LOGISTIC(X, A)))                        \
    ROW(silu_backward, 2, EXP, -MAGNITUDE(Y), NONE, 0,                                          \
        X * (LOGISTIC(Y, A) + DAMPED(Y, A) / ((1 + A) * (1 + A))))                              \
    ROW(gelu, 1, ERFC, -X * root_half, NONE, 0, DAMPED(X, half * A))                            \
    ROW(gelu_backward, 2, ERFC, -Y * root_half, EXP, -half * Y * Y, X * (half * A + bell * DAMPED(Y, B))) \
    ROW(log_sigmoid, 1, EXP, -MAGNITUDE(X), LOG1P, A, (X < 0 ? X : 0) - B)                      \
    ROW(log_sigmoid_backward, 2, EXP, Y, NONE, 0, X / (1 + A))                                  \
    ROW(softplus, 2, EXP, -MAGNITUDE(X), LOG1P, A, X > Y ? X : (X > 0 ? X : 0) + B)             \
    ROW(softplus_slope, 2, EXP, -X, NONE, 0, 1 / (X > Y ? 1 : 1 + A))                           \
    ROW(logaddexp, 2, EXP, GAP, LOG1P, A, (X > Y ? X : Y) + B)                                  \
    ROW(logaddexp_slope, 2, EXP, GAP, NONE, 0, (X < Y ? A : 1) / (1 + A))                       \
    ROW(logaddexp2, 2, EXP, GAP * ln2, LOG1P, A, (X > Y ? X : Y) + B / ln2)                     \
    ROW(logaddexp2_slope, 2, EXP, GAP * ln2, NONE, 0, (X < Y ? A : 1) / (1 + A))                \
    ROW(logit, 1, LOG1P, X < half ? (1 - 2 * X) / X : (2 * X - 1) / (1 - X), NONE, 0,           \
        X >= half ? A : MAGNITUDE(X) < 1e-30f ? log(X) : -A) /* 1 / X may overflow */           \
    ROW(gammaln, 1, NONE, 0, NONE, 0, X == -INFINITY ? X : lgamma(X)) /* as SciPy has it */     \
    ROW(damped, 2, NONE, 0, NONE, 0, DAMPED(X, Y))                                              \
    ROW(gaussian, 1, EXP, -X * X, NONE, 0, A)                                                   \
    ROW(asin_slope, 1, NONE, 0, NONE, 0, 1 / sqrt((1 - X) * (1 + X)))                           \
    ROW(atanh_slope, 1, NONE, 0, NONE, 0, 1 / ((1 - X) * (1 + X)))                              \
    ROW(atan_slope, 1, NONE, 0, NONE, 0, 1 / (1 + X * X))                                       \
    ROW(asinh_slope, 1, NONE, 0, NONE, 0, asinh_slope(X))                                       \
    ROW(tanh_slope, 2, EXP_IF_NEEDED, TAIL(2), NONE, 0, REFINED(1 - X * X, 4 * A / ((1 + A) * (1 + A)))) \
    ROW(sigmoid_slope, 2, EXP_IF_NEEDED, TAIL(1), NONE, 0, REFINED((1 - X) * X, A / ((1 + A) * (1 + A)))) \
    ROW(direction_cosine, 2, NONE, 0, NONE, 0, direction_cosine(X, Y))                          \
    ROW(over_squared_radius, 2, NONE, 0, NONE, 0, over_squared_radius(X, Y))                    \
    ROW(sinc_of_order, 2, NONE, 0, NONE, 0, sinc_derivative(X, Y))                              \
    ROW(elu, 2, EXPM1, X > 0 ? 0 : X, NONE, 0, X > 0 ? X : Y * A)                               \
    ROW(elu_slope, 2, EXP, X > 0 ? 0 : X, NONE, 0, X > 0 ? 1 : Y * A)                           \
    ROW(leaky_relu, 2, NONE, 0, NONE, 0, X * (X > 0 ? 1 : Y))                                   \
    ROW(leaky_relu_slope, 2, NONE, 0, NONE, 0, X > 0 ? 1 : Y)                                   \
    ROW(huber_loss, 2, NONE, 0, NONE, 0, CLAMP(X, Y) * (X - half * CLAMP(X, Y)))                \
    ROW(huber_loss_slope, 2, NONE, 0, NONE, 0, CLAMP(X, Y))                                     \
    ROW(binary_cross_entropy_with_logits, 2, EXP, -MAGNITUDE(X), LOG1P, A, ((X > 0 ? 1 : 0) == Y ? 0 : X) * ((X > 0 ? 1 : 0) - Y) + B)

#define DEFINE_BOTH(name, ...) \
    STAGED_FOR(name##_f32, float, __VA_ARGS__) STAGED_FOR(name##_f64, double, __VA_ARGS__)
ACTIVATIONS(DEFINE_BOTH)

#define RETURN_IF_NAMED(name, ...) if (!strcmp(wanted, #name)) return is_double ? name##_f64 : name##_f32;
static LoopFunction activation_loop(const char *wanted, int is_double) {
    ACTIVATIONS(RETURN_IF_NAMED)
    return NULL;
}

#undef X
#undef Y
#undef A
#undef B
