/* Loops for the widest vectors that the CPU has.
 *
 * AT_EACH_WIDTH compiles plain C for each width, and AT_BEST_WIDTH picks one. A definition is told
 * whether `fma` is an instruction.
 *
 * A loop that keeps a block of totals in registers, with fused multiply-add, is instead a macro of a
 * kind V, such as avx2_f32, and uses V##_load, V##_fma and so on.
 * FOR_EACH_VECTOR defines it for each kind, and WIDEST picks the one for this CPU, or NULL. As with
 * BLAS, which these loops stand in for, the last bits then depend on the machine. */
#ifndef PYAUTOGRAD_VECTORS_H
#define PYAUTOGRAD_VECTORS_H
#include "pyautograd/_C/kernels/loop.h"
#include <math.h>
#include <stdlib.h>

/* A loop that computes much for each element asks for memory this many bytes early. */
#define FETCH_DISTANCE 2048
#define FETCH_AHEAD(at) PREFETCH((const char *)((uintptr_t)(at) + FETCH_DISTANCE))

#ifdef FP_FAST_FMA
#define ALWAYS_HAS_FMA 1
#else
#define ALWAYS_HAS_FMA 0
#endif

#ifdef FOR_CPU
#include <immintrin.h>
#define HAS_VECTORS

#define avx2_f32_TARGET FOR_CPU("avx2,fma")
#define avx2_f64_TARGET FOR_CPU("avx2,fma")
#define avx512_f32_TARGET FOR_CPU("avx512f")
#define avx512_f64_TARGET FOR_CPU("avx512f")

/* `first(n)` is a mask of the first n lanes, for any n >= 0. The others are neither read nor written. */
#define VECTOR_KIND(V, type, vector, prefix, suffix, registers, mask, first, load_part, store_part, total) \
    typedef vector V##_vector;                                                                 \
    typedef mask V##_mask;                                                                     \
    enum { V##_LANES = sizeof(vector) / sizeof(type), V##_REGISTERS = registers };             \
    V##_TARGET static inline vector V##_splat(type x) { return prefix##_set1_##suffix(x); }    \
    V##_TARGET static inline vector V##_load(const type *at) { return prefix##_loadu_##suffix(at); } \
    V##_TARGET static inline void V##_store(type *at, vector x) { prefix##_storeu_##suffix(at, x); } \
    V##_TARGET static inline vector V##_fma(vector a, vector b, vector c) { return prefix##_fmadd_##suffix(a, b, c); } \
    V##_TARGET static inline vector V##_divide(vector a, vector b) { return prefix##_div_##suffix(a, b); } \
    V##_TARGET static inline mask V##_first(Py_ssize_t n) { n = n < V##_LANES ? n : V##_LANES; return first; } \
    V##_TARGET static inline vector V##_load_part(const type *at, mask m) { return load_part; } \
    V##_TARGET static inline void V##_store_part(type *at, mask m, vector x) { store_part; }   \
    V##_TARGET static inline type V##_total(vector x) { return total; }                        \
    /* For short rows, where a call of memcpy would be most of the time. */                    \
    V##_TARGET static inline void V##_copy(type *to, const type *from, Py_ssize_t n) {         \
        for (Py_ssize_t i = 0; i < n; i += V##_LANES) {                                        \
            if (n - i >= V##_LANES) V##_store(to + i, V##_load(from + i));                     \
            else V##_store_part(to + i, V##_first(n - i), V##_load_part(from + i, V##_first(n - i))); \
        }                                                                                      \
    }

avx2_f32_TARGET static inline float total_of_8(__m256 x) {
    __m128 half = _mm_add_ps(_mm256_castps256_ps128(x), _mm256_extractf128_ps(x, 1));
    half = _mm_add_ps(half, _mm_movehl_ps(half, half));
    return _mm_cvtss_f32(_mm_add_ss(half, _mm_movehdup_ps(half)));
}

avx2_f64_TARGET static inline double total_of_4(__m256d x) {
    __m128d half = _mm_add_pd(_mm256_castpd256_pd128(x), _mm256_extractf128_pd(x, 1));
    return _mm_cvtsd_f64(_mm_add_sd(half, _mm_unpackhi_pd(half, half)));
}

VECTOR_KIND(avx2_f32, float, __m256, _mm256, ps, 16, __m256i,
            _mm256_cmpgt_epi32(_mm256_set1_epi32((int)n), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7)),
            _mm256_maskload_ps(at, m), _mm256_maskstore_ps(at, m, x), total_of_8(x))
VECTOR_KIND(avx2_f64, double, __m256d, _mm256, pd, 16, __m256i,
            _mm256_cmpgt_epi64(_mm256_set1_epi64x(n), _mm256_setr_epi64x(0, 1, 2, 3)),
            _mm256_maskload_pd(at, m), _mm256_maskstore_pd(at, m, x), total_of_4(x))
VECTOR_KIND(avx512_f32, float, __m512, _mm512, ps, 32, __mmask16, (__mmask16)((1u << n) - 1),
            _mm512_maskz_loadu_ps(m, at), _mm512_mask_storeu_ps(at, m, x), _mm512_reduce_add_ps(x))
VECTOR_KIND(avx512_f64, double, __m512d, _mm512, pd, 32, __mmask8, (__mmask8)((1u << n) - 1),
            _mm512_maskz_loadu_pd(m, at), _mm512_mask_storeu_pd(at, m, x), _mm512_reduce_add_pd(x))

#define EACH_OF(count, i) UNROLL(8) for (int i = 0; i < (count); i++)
#define FOR_EACH_VECTOR(DEFINE) \
    DEFINE(avx2_f32, float) DEFINE(avx2_f64, double) DEFINE(avx512_f32, float) DEFINE(avx512_f64, double)

/* PYAUTOGRAD_VECTOR_BYTES lowers this, so that tests reach the loops of other machines. */
static inline int vector_bytes(void) {
    static int bytes = -1;
    if (bytes >= 0) return bytes;
    const char *limit = getenv("PYAUTOGRAD_VECTOR_BYTES");
    int most = limit ? atoi(limit) : 64;
    if (most >= 64 && CPU_SUPPORTS("avx512dq") && CPU_SUPPORTS("avx512vl") && CPU_SUPPORTS("avx512bw")) return bytes = 64;
    return bytes = most >= 32 && CPU_SUPPORTS("avx2") && CPU_SUPPORTS("fma") ? 32 : 0;
}

#define AT_EACH_WIDTH(DEFINE, name, ...)                                                  \
    DEFINE(name##_64, FOR_CPU("avx512f,avx512dq,avx512vl,avx512bw,fma"), 1, __VA_ARGS__)     \
    DEFINE(name##_32, FOR_CPU("avx2,fma"), 1, __VA_ARGS__) DEFINE(name##_any, , ALWAYS_HAS_FMA, __VA_ARGS__)
#define AT_BEST_WIDTH(name) (vector_bytes() == 64 ? name##_64 : vector_bytes() == 32 ? name##_32 : name##_any)

#define WIDEST_OF(name, suffix) \
    (vector_bytes() == 64 ? name##_avx512_##suffix : vector_bytes() == 32 ? name##_avx2_##suffix : NULL)
#define WIDEST(name, is_double) ((is_double) ? WIDEST_OF(name, f64) : WIDEST_OF(name, f32))
#else
#define AT_EACH_WIDTH(DEFINE, name, ...) DEFINE(name##_any, , ALWAYS_HAS_FMA, __VA_ARGS__)
#define AT_BEST_WIDTH(name) name##_any
static inline int vector_bytes(void) { return 0; }
#define WIDEST_OF(name, suffix) NULL
#define WIDEST(name, is_double) NULL
#endif
#endif
