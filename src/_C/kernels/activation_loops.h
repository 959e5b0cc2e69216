/* Activations, losses and slopes, as rows for stages.h. */
#include "pyautograd/_C/kernels/slopes.h"
#include "pyautograd/_C/kernels/special_loops.h"

#define ROOT_HALF (real)0.70710678118654752440
#define BELL (real)0.39894228040143267794 /* the normal density at zero */
#define LOG_2 (real)0.69314718055994530942
#define DAMPED(v, factor) (((((factor) == 0) & (MAGNITUDE(v) == INFINITY)) ? 0 : v) * (factor))
#define GAP(x, y) (x == y ? 0 : x > y ? y - x : x - y) /* -|x - y|, also of equal infinities */
#define LOGISTIC(v, tail) ((v < 0 ? tail : 1) / (1 + tail)) /* tail is exp(-|v|) */
#define IN_TAIL(out, x) (SATURATED(out) & (x == x)) /* x is the operand of the result, or NaN */
#define TAIL(rate, out, x) (IN_TAIL(out, x) ? -rate * MAGNITUDE(x) : 0)
/* The operand may have changed unseen, through `.data`, so it only adds digits to the result's slope. */
#define REFINED(out, x, rough, fine) \
    ((IN_TAIL(out, x) & (MAGNITUDE((fine) - (rough)) < (IS_SINGLE ? 2e-6f : 4e-15f))) ? fine : rough)
#define TANH_SLOPE(out, x) REFINED(out, x, 1 - out * out, 4 * A / ((1 + A) * (1 + A)))
#define SIGMOID_SLOPE(out, x) REFINED(out, x, (1 - out) * out, A / ((1 + A) * (1 + A)))
/* Twice the argument of the tanh that stands in for erf. It has saturated at the bounds. */
#define GATE(v) (CLAMP(v, 30) * (CLAMP(v, 30) * CLAMP(v, 30) * (real)0.044715 + 1) * (4 * BELL))
#define GATE_SLOPE(v) ((CLAMP(v, 30) * CLAMP(v, 30) * (real)(3 * 0.044715) + 1) * (4 * BELL))
#define CLAMP(v, bound) (v < -bound ? -bound : v > bound ? bound : v)

/* In a `_backward` loop X is the gradient and Y the input. In a `_slope` loop, and in the loop
 * that it is the derivative of, Y is the function's setting. */
#define ACTIVATIONS(ROW)                                                                        \
    ROW(silu, 1, EXP, -MAGNITUDE(X), NONE, 0, DAMPED(X, LOGISTIC(X, A)))                        \
    ROW(silu_backward, 2, EXP, -MAGNITUDE(Y), NONE, 0,                                          \
        X * (LOGISTIC(Y, A) + DAMPED(Y, A) / ((1 + A) * (1 + A))))                              \
    ROW(tanh_gelu, 1, EXP, -MAGNITUDE(GATE(X)), NONE, 0, DAMPED(X, LOGISTIC(X, A)))             \
    ROW(tanh_gelu_backward, 2, EXP, -MAGNITUDE(GATE(Y)), NONE, 0,                               \
        X * (LOGISTIC(Y, A) + CLAMP(Y, 30) * GATE_SLOPE(Y) * A / ((1 + A) * (1 + A))))          \
    ROW(sigmoid, 1, EXP, -X, NONE, 0, 1 / (1 + A))                                              \
    ROW(log_sigmoid, 1, EXP, -MAGNITUDE(X), LOG1P, A, (X < 0 ? X : 0) - B)                      \
    ROW(log_sigmoid_backward, 2, EXP, Y, NONE, 0, X / (1 + A))                                  \
    ROW(softplus, 2, EXP, -MAGNITUDE(X), LOG1P, A, X > Y ? X : (X > 0 ? X : 0) + B)             \
    ROW(softplus_slope, 2, EXP, -X, NONE, 0, 1 / (X > Y ? 1 : 1 + A))                           \
    ROW(logaddexp, 2, EXP, GAP(X, Y), LOG1P, A, (X > Y ? X : Y) + B)                                  \
    ROW(logaddexp_slope, 2, EXP, GAP(X, Y), NONE, 0, (X < Y ? A : 1) / (1 + A))                       \
    ROW(logaddexp2, 2, EXP, GAP(X, Y) * LOG_2, LOG1P, A, (X > Y ? X : Y) + B / LOG_2)                     \
    ROW(logaddexp2_slope, 2, EXP, GAP(X, Y) * LOG_2, NONE, 0, (X < Y ? A : 1) / (1 + A))                \
    ROW(damped, 2, NONE, 0, NONE, 0, DAMPED(X, Y))                                              \
    ROW(gaussian, 1, EXP, -X * X, NONE, 0, A)                                                   \
    ROW(asin_slope, 1, NONE, 0, NONE, 0, 1 / sqrt((1 - X) * (1 + X)))                           \
    ROW(atanh_slope, 1, NONE, 0, NONE, 0, 1 / ((1 - X) * (1 + X)))                              \
    ROW(atan_slope, 1, NONE, 0, NONE, 0, 1 / (1 + X * X))                                       \
    ROW(asinh_slope, 1, NONE, 0, NONE, 0, asinh_slope(X))                                       \
    ROW(tanh_slope, 2, EXP_IF_NEEDED, TAIL(2, X, Y), NONE, 0, TANH_SLOPE(X, Y))                 \
    ROW(sigmoid_slope, 2, EXP_IF_NEEDED, TAIL(1, X, Y), NONE, 0, SIGMOID_SLOPE(X, Y))           \
    ROW(elu, 2, EXPM1, X > 0 ? 0 : X, NONE, 0, X > 0 ? X : Y * A)                               \
    ROW(elu_slope, 2, EXP, X > 0 ? 0 : X, NONE, 0, X > 0 ? 1 : Y * A)                           \
    ROW(leaky_relu, 2, NONE, 0, NONE, 0, X * (X > 0 ? 1 : Y))                                   \
    ROW(leaky_relu_slope, 2, NONE, 0, NONE, 0, X > 0 ? 1 : Y)                                   \
    ROW(huber_loss, 2, NONE, 0, NONE, 0, CLAMP(X, Y) * (X - half * CLAMP(X, Y)))                \
    ROW(huber_loss_slope, 2, NONE, 0, NONE, 0, CLAMP(X, Y))                                     \
    ROW(binary_cross_entropy_with_logits, 2, EXP, -MAGNITUDE(X), LOG1P, A, ((X > 0 ? 1 : 0) == Y ? 0 : X) * ((X > 0 ? 1 : 0) - Y) + B)

/* A float's own erfc is slow, and the slope needs the exponential anyway, which is zero beyond 15. */
#define NORMAL_CDF(v) normal_cdf(v, A, has_fma)
#define ACTIVATIONS_IN_SINGLE(ROW)                                                              \
    ROW(gelu, float, 1, EXP, -half * X * X, NONE, 0, X * NORMAL_CDF(X), MAGNITUDE(X) < 15, DAMPED(X, (X > 0))) \
    ROW(gelu_backward, float, 2, EXP, -half * Y * Y, NONE, 0, X * (NORMAL_CDF(Y) + BELL * (Y * A)), \
        MAGNITUDE(Y) < 15, X * (Y == Y ? Y > 0 : Y))
#define ACTIVATIONS_IN_DOUBLE(ROW)                                                              \
    ROW(gelu, 1, ERFC, -X * ROOT_HALF, NONE, 0, DAMPED(X, half * A), 1, 0)                      \
    ROW(gelu_backward, 2, ERFC, -Y * ROOT_HALF, EXP, -half * Y * Y, X * (half * A + BELL * DAMPED(Y, B)), 1, 0)

#define CAREFUL_ACTIVATIONS(ROW)                                                                \
    ROW(logit, 1, LOG1P, MAGNITUDE(1 - 2 * X) / (X < half ? X : 1 - X), NONE, 0, X >= half ? A : -A, \
        !(MAGNITUDE(X) < 1e-30f), log(X)) /* 1 / X may overflow */

ACTIVATIONS(DEFINE_BOTH)
ACTIVATIONS_IN_SINGLE(DEFINE_SINGLE)
ACTIVATIONS_IN_DOUBLE(DEFINE_DOUBLE)
CAREFUL_ACTIVATIONS(DEFINE_CAREFUL)

static LoopFunction activation_loop(const char *wanted, int is_double) {
    ACTIVATIONS(RETURN_IF_NAMED)
    ACTIVATIONS_IN_SINGLE(RETURN_SINGLE)
    ACTIVATIONS_IN_DOUBLE(RETURN_DOUBLE)
    CAREFUL_ACTIVATIONS(RETURN_IF_NAMED)
    return NULL;
}
