/* Transcendental functions from glibc's libmvec, where the CPU and the C library allow it. They are
 * 2 to 20 times as fast as NumPy's loops under AVX2, and within 4 units in the last place.
 * That could pass the end of a function's range, as in a sine above 1, so results are clamped.
 * A partial vector is padded, so a value's result never depends on its place. */
#include "pyautograd/_C/kernels/vectors.h"

#ifdef HAS_LIBMVEC
#include <immintrin.h>
#include <math.h>
#include <stdio.h>

typedef struct { void *function; double low, high; } VectorFunction;

/* The minimum and maximum instructions give their second operand for a NaN or a tie of zeros. */
#define CLAMPED(prefix, suffix, x) prefix##_min_##suffix(high, prefix##_max_##suffix(low, x))

#define ONE(x, y) (x)
#define TWO(x, y) (x, y)
#define WHOLE_VECTORS(vector, lanes, prefix, suffix, arity, value)                   \
    for (; i + lanes <= n; i += lanes) {                                             \
        const char *first = args[0] + i * steps[0], *second = args[arity - 1] + i * steps[arity - 1]; \
        if (is_long) FETCH_AHEAD(first), FETCH_AHEAD(out + i);                       \
        if (is_long && arity == 2) FETCH_AHEAD(second);                              \
        vector x = DENSE_OR_ONE(prefix, suffix, first, arity == 1 || steps[0]);      \
        vector y MAYBE_UNUSED = DENSE_OR_ONE(prefix, suffix, second, arity == 1 || steps[1]); \
        prefix##_storeu_##suffix(out + i, value);                                    \
    }
#define DENSE_OR_ONE(prefix, suffix, at, is_dense) \
    (is_dense ? prefix##_loadu_##suffix((const real *)at) : prefix##_set1_##suffix(*(const real *)at))
#define VECTOR_LOOP(name, isa, type, vector, lanes, prefix, suffix, arity, take)     \
    FOR_CPU(isa) static void name(char **pointers, const Py_ssize_t *count, const Py_ssize_t *given, void *data) { \
        typedef type real;                                                           \
        char *const args[] = {pointers[0], pointers[1], pointers[arity]};            \
        const Py_ssize_t steps[] = {given[0], given[1], given[arity]}, size = sizeof(type); \
        const VectorFunction *known = data;                                          \
        vector (*function) take(vector, vector) = known->function;                   \
        const vector low = prefix##_set1_##suffix(known->low);                       \
        const vector high = prefix##_set1_##suffix(known->high);                     \
        Py_ssize_t n = *count, i = 0;                                                \
        if (steps[arity] == size && (steps[0] == size || (arity == 2 && !steps[0])) && (steps[1] == size || !steps[1])) { \
            const int is_long = n > 256;                                             \
            type *out = (type *)args[arity];                                         \
            if (known->low > -INFINITY)                                              \
                WHOLE_VECTORS(vector, lanes, prefix, suffix, arity, CLAMPED(prefix, suffix, function take(x, y))) \
            else                                                                     \
                WHOLE_VECTORS(vector, lanes, prefix, suffix, arity, function take(x, y)) \
        }                                                                            \
        vector x = {0}, y MAYBE_UNUSED = {0};                                        \
        for (; i < n; i += lanes) {                                                  \
            int used = n - i < lanes ? (int)(n - i) : lanes;                         \
            UNROLL(16) for (int lane = 0; lane < lanes; lane++) {                    \
                x[lane] = AT(type, 0, i + (lane < used ? lane : 0));                 \
                y[lane] = AT(type, arity - 1, i + (lane < used ? lane : 0));         \
            }                                                                        \
            x = CLAMPED(prefix, suffix, function take(x, y));                        \
            for (int lane = 0; lane < used; lane++) AT(type, arity, i + lane) = x[lane]; \
        }                                                                            \
    }
#define BOTH_ARITIES(name, isa, type, vector, lanes, prefix, suffix)           \
    VECTOR_LOOP(name##_1, isa, type, vector, lanes, prefix, suffix, 1, ONE)    \
    VECTOR_LOOP(name##_2, isa, type, vector, lanes, prefix, suffix, 2, TWO)
BOTH_ARITIES(avx2_f32, "avx2,fma", float, __m256, 8, _mm256, ps)
BOTH_ARITIES(avx2_f64, "avx2,fma", double, __m256d, 4, _mm256, pd)
BOTH_ARITIES(avx512_f32, "avx512f", float, __m512, 16, _mm512, ps)
BOTH_ARITIES(avx512_f64, "avx512f", double, __m512d, 8, _mm512, pd)

static const LoopFunction VECTOR_LOOPS[2][2][2] = { /* by width, dtype and arity */
    {{avx2_f32_1, avx2_f32_2}, {avx2_f64_1, avx2_f64_2}},
    {{avx512_f32_1, avx512_f32_2}, {avx512_f64_1, avx512_f64_2}}};

/* NumPy's name, C's, and the bounds that rounding could pass. log10 is left out, since it is not
 * exact at powers of ten. */
#define SAME(name, ...) {#name, #name, 1, __VA_ARGS__}
#define FROM_BELOW(low) low, INFINITY
#define WITHIN(size) -(size), size
#define UNBOUNDED WITHIN(INFINITY)
static const struct { const char *name, *c_name; int arity; double low, high; } VECTOR_FUNCTIONS[] = {
    SAME(exp, UNBOUNDED), SAME(exp2, UNBOUNDED), SAME(expm1, FROM_BELOW(-1)),
    SAME(log, UNBOUNDED), SAME(log1p, UNBOUNDED), SAME(log2, UNBOUNDED),
    SAME(sin, WITHIN(1)), SAME(cos, WITHIN(1)), SAME(tan, UNBOUNDED),
    SAME(sinh, UNBOUNDED), SAME(cosh, FROM_BELOW(1)), SAME(tanh, WITHIN(1)),
    SAME(erf, WITHIN(1)), SAME(erfc, 0, 2),
    {"arcsin", "asin", 1, WITHIN(M_PI_2)}, {"arccos", "acos", 1, 0, M_PI},
    {"arctan", "atan", 1, WITHIN(M_PI_2)}, {"arctan2", "atan2", 2, WITHIN(M_PI)},
    {"arcsinh", "asinh", 1, UNBOUNDED}, {"arccosh", "acosh", 1, FROM_BELOW(0)},
    {"arctanh", "atanh", 1, UNBOUNDED}, {"power", "pow", 2, UNBOUNDED}};

static Loop vector_loop(const char *name, int is_double) {
    static VectorFunction found[sizeof VECTOR_FUNCTIONS / sizeof *VECTOR_FUNCTIONS][2];
    Loop loop = {NULL, NULL};
    if (!vector_bytes()) return loop;
    int wide = vector_bytes() == 64;
    for (size_t i = 0; i < sizeof VECTOR_FUNCTIONS / sizeof *VECTOR_FUNCTIONS; i++) {
        if (strcmp(VECTOR_FUNCTIONS[i].name, name)) continue;
        int arity = VECTOR_FUNCTIONS[i].arity;
        char symbol[64];
        snprintf(symbol, sizeof symbol, "_ZGV%cN%d%s_%s%s", wide ? 'e' : 'd', (is_double ? 4 : 8) << wide,
                 arity == 1 ? "v" : "vv", VECTOR_FUNCTIONS[i].c_name, is_double ? "" : "f");
        VectorFunction *known = &found[i][is_double];
        *known = (VectorFunction){libmvec_function(symbol), VECTOR_FUNCTIONS[i].low, VECTOR_FUNCTIONS[i].high};
        if (known->function) loop = (Loop){VECTOR_LOOPS[wide][is_double][arity - 1], known};
    }
    return loop;
}
#else
static Loop vector_loop(const char *name, int is_double) { return (Loop){NULL, NULL}; }
#endif
