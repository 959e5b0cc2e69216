/* Elementwise functions in terms of a trace's operations. They go by the names of their loops. */
#ifndef PYAUTOGRAD_FORMULAS_H
#define PYAUTOGRAD_FORMULAS_H
#include "pyautograd/_C/program/native/trace.h"

#define DO(code, a, b) operate2(t, OP_##code, type, a, b)
#define CHOOSE(mask, a, b) operate(t, OP_SELECT, type, mask, a, b)
#define NUMBER_OF(value) constant_of(t, type, value)
#define SIZE_OF(x) DO(ANDNOT, NUMBER_OF(-0.0), x)
#define IN_LIBRARY(name) (Function){type == F64 ? (void (*)(void))name##_64 : (void (*)(void))name##_32, NULL}
#define FROM_LIBRARY(name, x, y) call_function(t, type, IN_LIBRARY(name), x, y)

#define LIBRARY_FUNCTION(name, ...)                                                            \
    static float name##_32(float x, float y, const Loop *loop) { return name##f(__VA_ARGS__); } \
    static double name##_64(double x, double y, const Loop *loop) { return name(__VA_ARGS__); }
LIBRARY_FUNCTION(exp, x)
LIBRARY_FUNCTION(log, x)
LIBRARY_FUNCTION(log1p, x)
LIBRARY_FUNCTION(sin, x)
LIBRARY_FUNCTION(cos, x)
LIBRARY_FUNCTION(pow, x, y)

#define THROUGH_LOOP(name, real, ...)                                                          \
    static real name(real x, real y, const Loop *loop) {                                       \
        real out;                                                                              \
        const Py_ssize_t one = 1, steps[] = {sizeof x, sizeof x, sizeof x};                    \
        loop->function((char *[]){__VA_ARGS__, (char *)&out}, &one, steps, loop->data);        \
        return out;                                                                            \
    }
THROUGH_LOOP(unary_loop_32, float, (char *)&x)
THROUGH_LOOP(unary_loop_64, double, (char *)&x)
THROUGH_LOOP(binary_loop_32, float, (char *)&x, (char *)&y)
THROUGH_LOOP(binary_loop_64, double, (char *)&x, (char *)&y)

static inline Ref call_function(Trace *t, int type, Function function, Ref x, Ref y) {
    return shared(t, OP_CALL, type, x, y, function_number(t, type, function));
}

/* One element through an inner loop. `y` is zero if it has one operand. */
static inline Ref call_loop(Trace *t, int type, const Loop *loop, Ref x, Ref y) {
    void (*address)(void) = type == F64 ? (void (*)(void))(y ? binary_loop_64 : unary_loop_64)
                                        : (void (*)(void))(y ? binary_loop_32 : unary_loop_32);
    return call_function(t, type, (Function){address, loop}, x, y ? y : x);
}

static inline Ref constant_mask(Trace *t, int type, int is_set) {
    return constant_bits(t, type, !is_set ? 0 : type == F64 ? UINT64_MAX : UINT32_MAX);
}

static inline Function power_function(int type) { return IN_LIBRARY(pow); }

static Ref power_of(Trace *t, int type, Ref x, Ref y) {
    double exponent = known_value(t, y);
    if (!(fabs(exponent) <= 8) || exponent != (int)exponent) return call_function(t, type, power_function(type), x, y);
    Ref product = NUMBER_OF(1);
    for (int left = abs((int)exponent); left; left >>= 1, x = DO(MUL, x, x))
        if (left & 1) product = DO(MUL, product, x);
    return exponent < 0 ? DO(DIV, NUMBER_OF(1), product) : product;
}

enum {
    ARITHMETIC, /* of scalars or of vectors, with the bits that the loop gives */
    LIBRARY,    /* of scalars only */
    COMPARISON, /* gives a mask */
    LOGIC       /* takes masks too */
};

#define FORMULAS(X)                                                                           \
    X(add, ARITHMETIC, DO(ADD, x, y))                                                         \
    X(subtract, ARITHMETIC, DO(SUB, x, y))                                                    \
    X(multiply, ARITHMETIC, DO(MUL, x, y))                                                    \
    X(divide, ARITHMETIC, DO(DIV, x, y))                                                      \
    X(copy, ARITHMETIC, x)                                                                    \
    X(negative, ARITHMETIC, negate(t, type, x))                                               \
    X(square, ARITHMETIC, DO(MUL, x, x))                                                      \
    X(cube, ARITHMETIC, DO(MUL, DO(MUL, x, x), x))                                            \
    X(reciprocal, ARITHMETIC, DO(DIV, NUMBER_OF(1), x))                                       \
    X(sqrt, ARITHMETIC, DO(SQRT, x, 0))                                                       \
    X(rsqrt, ARITHMETIC, DO(DIV, NUMBER_OF(1), DO(SQRT, x, 0)))                               \
    X(absolute, ARITHMETIC, SIZE_OF(x))                                                       \
    X(relu, ARITHMETIC, DO(ANDNOT, DO(LT, x, NUMBER_OF(0)), x))                               \
    X(sign, ARITHMETIC, DO(OR, DO(AND, DO(LT, NUMBER_OF(0), x), NUMBER_OF(1)),                \
                           DO(AND, DO(LT, x, NUMBER_OF(0)), NUMBER_OF(-1))))                  \
    X(maximum, ARITHMETIC, CHOOSE(DO(OR, DO(LT, y, x), DO(NE, x, x)), x, y))                  \
    X(minimum, ARITHMETIC, CHOOSE(DO(OR, DO(LT, x, y), DO(NE, x, x)), x, y))                  \
    X(where, ARITHMETIC, CHOOSE(x, y, z))                                                     \
    X(exp, LIBRARY, FROM_LIBRARY(exp, x, x))                                                  \
    X(log, LIBRARY, FROM_LIBRARY(log, x, x))                                                  \
    X(log1p, LIBRARY, FROM_LIBRARY(log1p, x, x))                                              \
    X(sin, LIBRARY, FROM_LIBRARY(sin, x, x))                                                  \
    X(cos, LIBRARY, FROM_LIBRARY(cos, x, x))                                                  \
    X(power, LIBRARY, power_of(t, type, x, y))                                                \
    X(sigmoid, LIBRARY, DO(DIV, NUMBER_OF(1), DO(ADD, NUMBER_OF(1), FORMULA(exp, negate(t, type, x))))) \
    X(equal, COMPARISON, DO(EQ, x, y))                                                        \
    X(not_equal, COMPARISON, DO(NE, x, y))                                                    \
    X(less, COMPARISON, DO(LT, x, y))                                                         \
    X(less_equal, COMPARISON, DO(LE, x, y))                                                   \
    X(greater, COMPARISON, DO(LT, y, x))                                                      \
    X(greater_equal, COMPARISON, DO(LE, y, x))                                                \
    X(isnan, COMPARISON, DO(NE, x, x))                                                        \
    X(isinf, COMPARISON, DO(EQ, SIZE_OF(x), NUMBER_OF(INFINITY)))                             \
    X(isfinite, COMPARISON, DO(LT, SIZE_OF(x), NUMBER_OF(INFINITY)))                          \
    X(logical_and, LOGIC, DO(AND, x, y))                                                      \
    X(logical_or, LOGIC, DO(OR, x, y))                                                        \
    X(logical_xor, LOGIC, DO(XOR, x, y))                                                      \
    X(logical_not, LOGIC, DO(XOR, x, constant_mask(t, type, 1)))

#define AS_FORMULA(name, ...) FORMULA_##name,
enum { NO_FORMULA = -1, FORMULAS(AS_FORMULA) FORMULA_COUNT };
_Static_assert((int)FORMULA_copy == DIRECT_COPY, "the formulas start with the direct instructions");
#define FORMULA_ROW(name, kind, value) {#name, kind},
static const struct { const char *name; int kind; } FORMULA_TABLE[] = {FORMULAS(FORMULA_ROW)};
static inline const char *formula_name(int formula) { return FORMULA_TABLE[formula].name; }
static inline int formula_kind(int formula) { return FORMULA_TABLE[formula].kind; }

#define FORMULA(name, x) apply_formula(t, FORMULA_##name, type, x, 0, 0)
#define FORMULA_CASE(name, kind, value) case FORMULA_##name: return value;
static Ref apply_formula(Trace *t, int formula, int type, Ref x, Ref y, Ref z) {
    switch (formula) { FORMULAS(FORMULA_CASE) }
    return 0;
}

/* An element of a bool array is a mask, of either precision. */
static Ref convert_element(Trace *t, Ref x, int is_mask, int type, int to_mask) {
    int from = ELEMENT(maker_of(t, x)->type);
    if (to_mask && !is_mask) x = operate2(t, OP_NE, from, x, constant_of(t, from, 0)), is_mask = 1;
    if (is_mask && (!to_mask || from != type)) x = operate2(t, OP_AND, from, x, constant_of(t, from, 1));
    if (from == type) return x;
    x = DO(CONVERT, x, 0);
    return to_mask ? DO(NE, x, NUMBER_OF(0)) : x;
}
#endif
