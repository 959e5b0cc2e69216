/* Transcendental functions from glibc's libmvec, where the CPU and the C library allow it. They are
 * 2 to 20 times as fast as NumPy's loops under AVX2, and within 4 units in the last place.
 * A partial vector is padded, so a value's result never depends on its place. */
#include "pyautograd/_C/kernels/loop.h"

#if defined(__x86_64__) && defined(__GLIBC__) && defined(__GNUC__)
#include <dlfcn.h>
#include <immintrin.h>
#include <stdio.h>

#define ONE(x, y) (x)
#define TWO(x, y) (x, y)
#define VECTOR_LOOP(name, isa, type, vector, lanes, arity, take)                     \
    __attribute__((target(isa))) LOOP(name) {                                        \
        vector (*function) take(vector, vector) = data;                              \
        Py_ssize_t n = *count, i = 0;                                                \
        vector x = {0}, y __attribute__((unused)) = {0};                             \
        if (arity == 1 && steps[0] == sizeof(type) && steps[1] == sizeof(type))      \
            for (; i + lanes <= n; i += lanes) {                                     \
                memcpy(&x, args[0] + i * sizeof(type), sizeof x);                    \
                x = function take(x, x);                                             \
                memcpy(args[1] + i * sizeof(type), &x, sizeof x);                    \
            }                                                                        \
        for (; i < n; i += lanes) {                                                  \
            int used = n - i < lanes ? (int)(n - i) : lanes;                         \
            _Pragma("GCC unroll 16") for (int lane = 0; lane < lanes; lane++) {      \
                x[lane] = AT(type, 0, i + (lane < used ? lane : 0));                 \
                y[lane] = AT(type, arity - 1, i + (lane < used ? lane : 0));         \
            }                                                                        \
            x = function take(x, y);                                                 \
            for (int lane = 0; lane < used; lane++) AT(type, arity, i + lane) = x[lane]; \
        }                                                                            \
    }
#define BOTH_ARITIES(name, isa, type, vector, lanes)           \
    VECTOR_LOOP(name##_1, isa, type, vector, lanes, 1, ONE)    \
    VECTOR_LOOP(name##_2, isa, type, vector, lanes, 2, TWO)
BOTH_ARITIES(avx2_f32, "avx2,fma", float, __m256, 8)
BOTH_ARITIES(avx2_f64, "avx2,fma", double, __m256d, 4)
BOTH_ARITIES(avx512_f32, "avx512f", float, __m512, 16)
BOTH_ARITIES(avx512_f64, "avx512f", double, __m512d, 8)

static const LoopFunction VECTOR_LOOPS[2][2][2] = { /* by width, dtype and arity */
    {{avx2_f32_1, avx2_f32_2}, {avx2_f64_1, avx2_f64_2}},
    {{avx512_f32_1, avx512_f32_2}, {avx512_f64_1, avx512_f64_2}}};

/* NumPy's name, and C's. log10 is left out, since it is not exact at powers of ten. */
#define SAME(name) {#name, #name, 1}
static const struct { const char *name, *c_name; int arity; } VECTOR_FUNCTIONS[] = {
    SAME(exp), SAME(exp2), SAME(expm1), SAME(log), SAME(log1p), SAME(sin), SAME(cos), SAME(tan),
    SAME(sinh), SAME(cosh), SAME(tanh), SAME(erf), SAME(erfc), SAME(log2),
    {"arcsin", "asin", 1}, {"arccos", "acos", 1}, {"arctan", "atan", 1}, {"arcsinh", "asinh", 1},
    {"arccosh", "acosh", 1}, {"arctanh", "atanh", 1}, {"arctan2", "atan2", 2}, {"power", "pow", 2}};

static Loop vector_loop(const char *name, int is_double) {
    static void *library;
    Loop loop = {NULL, NULL};
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return loop;
    if (!library && !(library = dlopen("libmvec.so.1", RTLD_NOW | RTLD_LOCAL))) return loop;
    int wide = __builtin_cpu_supports("avx512dq") != 0;
    for (size_t i = 0; i < sizeof VECTOR_FUNCTIONS / sizeof *VECTOR_FUNCTIONS; i++) {
        if (strcmp(VECTOR_FUNCTIONS[i].name, name)) continue;
        int arity = VECTOR_FUNCTIONS[i].arity;
        char symbol[64];
        snprintf(symbol, sizeof symbol, "_ZGV%cN%d%s_%s%s", wide ? 'e' : 'd', (is_double ? 4 : 8) << wide,
                 arity == 1 ? "v" : "vv", VECTOR_FUNCTIONS[i].c_name, is_double ? "" : "f");
        if ((loop.data = dlsym(library, symbol))) loop.function = VECTOR_LOOPS[wide][is_double][arity - 1];
    }
    return loop;
}
#else
static Loop vector_loop(const char *name, int is_double) { return (Loop){NULL, NULL}; }
#endif
