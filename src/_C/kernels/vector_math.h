/* Functions for which NumPy has no vectorised loop, from glibc's libmvec where the CPU and the
 * C library allow it. A partial vector is padded, so a value's result never depends on its place. */
#include "pyautograd/_C/kernels/loop.h"

#if defined(__x86_64__) && defined(__GLIBC__) && defined(__GNUC__)
#include <dlfcn.h>
#include <immintrin.h>
#include <stdio.h>

#define VECTOR_LOOP(name, isa, type, vector, lanes)                                  \
    __attribute__((target(isa))) LOOP(name) {                                        \
        vector (*function)(vector) = (vector(*)(vector))data;                        \
        Py_ssize_t n = *count, i = 0;                                                \
        if (steps[0] == sizeof(type) && steps[1] == sizeof(type))                    \
            for (; i + lanes <= n; i += lanes) {                                     \
                vector x;                                                            \
                memcpy(&x, args[0] + i * sizeof(type), sizeof x);                    \
                x = function(x);                                                     \
                memcpy(args[1] + i * sizeof(type), &x, sizeof x);                    \
            }                                                                        \
        for (; i < n; i += lanes) {                                                  \
            vector x = AT(type, 0, i) - (vector){0};                                 \
            int used = n - i < lanes ? (int)(n - i) : lanes;                         \
            for (int lane = 1; lane < used; lane++) x[lane] = AT(type, 0, i + lane); \
            x = function(x);                                                         \
            for (int lane = 0; lane < used; lane++) AT(type, 1, i + lane) = x[lane]; \
        }                                                                            \
    }
VECTOR_LOOP(avx2_f32, "avx2,fma", float, __m256, 8)
VECTOR_LOOP(avx2_f64, "avx2,fma", double, __m256d, 4)
VECTOR_LOOP(avx512_f32, "avx512f", float, __m512, 16)
VECTOR_LOOP(avx512_f64, "avx512f", double, __m512d, 8)

static Loop vector_loop(const char *name, int is_double) {
    static void *library;
    Loop loop = {NULL, NULL};
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return loop;
    if (!library && !(library = dlopen("libmvec.so.1", RTLD_NOW | RTLD_LOCAL))) return loop;
    int wide = __builtin_cpu_supports("avx512dq") != 0;
    char symbol[64];
    snprintf(symbol, sizeof symbol, "_ZGV%cN%dv_%s%s", wide ? 'e' : 'd', (is_double ? 4 : 8) << wide,
             name, is_double ? "" : "f");
    if ((loop.data = dlsym(library, symbol)))
        loop.function = wide ? (is_double ? avx512_f64 : avx512_f32) : (is_double ? avx2_f64 : avx2_f32);
    return loop;
}
#else
static Loop vector_loop(const char *name, int is_double) { return (Loop){NULL, NULL}; }
#endif
