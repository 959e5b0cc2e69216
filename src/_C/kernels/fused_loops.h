/* Rows for stages.h that stand in for a formula in tensor operators, with the same arithmetic. */
#include "pyautograd/_C/kernels/activation_loops.h"

#define PLAIN(ROW, name, arity, value) ROW(name, arity, NONE, 0, NONE, 0, value)
#define ERF_SCALE (real)1.12837916709551257390
#define SHARE(loses, ties) ((loses) ? 0 : (ties) ? X / 2 : X)

/* X is the gradient, and Y and Z are what the rule reads, in its order. */
#define RULES(ROW)                                                                              \
    PLAIN(ROW, abs_backward, 2, X * (Y > 0 ? (real)1 : Y < 0 ? -1 : 0))                         \
    PLAIN(ROW, reciprocal_backward, 2, -X * Y * Y)                                              \
    PLAIN(ROW, rsqrt_backward, 2, -half * X * (Y * Y * Y))                                      \
    PLAIN(ROW, divisor_backward, 3, -X * (Y / Z) / Z)                                           \
    PLAIN(ROW, greater_backward, 3, SHARE(Y < Z, Y == Z))                                       \
    PLAIN(ROW, lesser_backward, 3, SHARE(Y > Z, Y == Z))                                        \
    PLAIN(ROW, at_least_backward, 3, Y >= Z ? X : 0)                                            \
    PLAIN(ROW, at_most_backward, 3, Y <= Z ? X : 0)                                             \
    PLAIN(ROW, subtract_product, 3, X - Y * Z)                                                  \
    PLAIN(ROW, log1p_backward, 2, X / (Y + 1))                                                  \
    PLAIN(ROW, logit_backward, 2, X / (Y * (1 - Y)))                                            \
    PLAIN(ROW, leaky_relu_backward, 3, X * (Y > 0 ? 1 : Z))                                     \
    PLAIN(ROW, huber_loss_backward, 3, X * CLAMP(Y, Z))                                         \
    ROW(sin_backward, 2, COS, Y, NONE, 0, X * A)                                                \
    ROW(cos_backward, 2, SIN, Y, NONE, 0, X * -A)                                               \
    ROW(erf_backward, 2, EXP, -Y * Y, NONE, 0, X * (ERF_SCALE * A))                             \
    ROW(erfc_backward, 2, EXP, -Y * Y, NONE, 0, X * (-ERF_SCALE * A))                           \
    ROW(erfinv_backward, 2, EXP, Y * Y, NONE, 0, X * (A / ERF_SCALE))                           \
    ROW(tanh_tail_backward, 3, EXP_IF_NEEDED, TAIL(2, Y, Z), NONE, 0, X * TANH_SLOPE(Y, Z))     \
    ROW(sigmoid_tail_backward, 3, EXP_IF_NEEDED, TAIL(1, Y, Z), NONE, 0, X * SIGMOID_SLOPE(Y, Z)) \
    ROW(softplus_backward, 3, EXP, -Y, NONE, 0, X * (1 / (Y > Z ? 1 : 1 + A)))                  \
    ROW(elu_backward, 3, EXP, Y > 0 ? 0 : Y, NONE, 0, X * (Y > 0 ? 1 : Z * A))                  \
    ROW(logaddexp_backward, 3, EXP, GAP(Y, Z), NONE, 0, X * ((Y < Z ? A : 1) / (1 + A)))        \
    ROW(logaddexp_other_backward, 3, EXP, GAP(Y, Z), NONE, 0, X * ((Z < Y ? A : 1) / (1 + A)))  \
    ROW(binary_cross_entropy_with_logits_backward, 3, EXP, -Y, EXP, Y, X * ((1 - Z) * (1 / (1 + A)) - Z * (1 / (1 + B))))

/* The kernels of `OnePass` operators, which have settings. */
#define COMPOSITIONS(ROW)                                                                       \
    PLAIN(ROW, add_scaled, 2, X + Y * SETTING(0))                                               \
    PLAIN(ROW, addcmul, 3, X + Y * SETTING(0) * Z)                                              \
    PLAIN(ROW, addcdiv, 3, X + Y * SETTING(0) / Z)                                              \
    PLAIN(ROW, step_toward, 2, X + (Y - X) * SETTING(0))                                        \
    PLAIN(ROW, frac, 1, X - IN_TYPE(trunc, X)(X))                                               \
    PLAIN(ROW, clamp, 1, X < SETTING(0) ? SETTING(0) : X > SETTING(1) ? SETTING(1) : X)         \
    PLAIN(ROW, clamp_backward, 2, ((Y >= SETTING(0)) & (Y <= SETTING(1))) ? X : 0)              \
    PLAIN(ROW, make_finite, 1, X != X ? SETTING(0) : X == INFINITY ? SETTING(1) : X == -INFINITY ? SETTING(2) : X)

RULES(DEFINE_BOTH)
COMPOSITIONS(DEFINE_BOTH)

static LoopFunction staged_loop(const char *wanted, int is_double) {
    RULES(RETURN_IF_NAMED)
    COMPOSITIONS(RETURN_IF_NAMED)
    LoopFunction found = activation_loop(wanted, is_double);
    return found ? found : special_loop(wanted, is_double);
}

#undef X
#undef Y
#undef Z
#undef A
#undef B
