/* Loops that fill a dense array from one of NumPy's bit generators. `data` is a Source. */
#include <math.h>
#include <numpy/random/bitgen.h>
#include "pyautograd/_C/kernels/loop.h"

typedef struct {
    bitgen_t *bits;
    Loop log, sin, cos;    /* in the dtype that is drawn */
    int64_t least, greatest;
    Py_ssize_t row;        /* the length of each permutation */
} Source;

#define NEXT(kind) source->bits->next_##kind(source->bits->state)
#define DRAW(name, type, body) \
    LOOP(name) { Source *source = data; type *out = (type *)args[0]; Py_ssize_t n = *count; body }

DRAW(uniform_f64, double, for (Py_ssize_t i = 0; i < n; i++) out[i] = NEXT(double);)
DRAW(uniform_f32, float, for (Py_ssize_t i = 0; i < n; i++) out[i] = (NEXT(uint32) >> 8) * 0x1p-24f;)
/* In floats that float16 holds exactly, since rounding to it could give 1. */
DRAW(uniform_f16, float, for (Py_ssize_t i = 0; i < n; i++) out[i] = (NEXT(uint32) >> 21) * 0x1p-11f;)

/* The Box-Muller transform, whose logarithms and sines run on whole vectors. */
#define PAIRS 256
#define RUN(loop, from, to) source->loop.function( \
    (char *[]){(char *)from, (char *)to}, &pairs, (Py_ssize_t[]){sizeof *to, sizeof *to}, source->loop.data)
#define NORMAL(name, type, root, draw_pair) DRAW(name, type,                                \
    type radii[PAIRS]; type angles[PAIRS]; type sines[PAIRS];                               \
    for (; n > 0; n -= 2 * PAIRS, out += 2 * PAIRS) {                                       \
        Py_ssize_t pairs = n < 2 * PAIRS ? (n + 1) / 2 : PAIRS;                             \
        for (Py_ssize_t i = 0; i < pairs; i++) { draw_pair; angles[i] *= (type)6.283185307179586; } \
        RUN(log, radii, radii); RUN(sin, angles, sines); RUN(cos, angles, angles);          \
        for (Py_ssize_t i = 0; i < pairs; i++) radii[i] = root(-2 * radii[i]);              \
        for (Py_ssize_t i = 0; i < pairs; i++) {                                            \
            out[2 * i] = radii[i] * angles[i];                                              \
            if (2 * i + 1 < n) out[2 * i + 1] = radii[i] * sines[i];                        \
        }                                                                                   \
    })
NORMAL(normal_f64, double, sqrt, radii[i] = 1 - NEXT(double); angles[i] = NEXT(double))
NORMAL(normal_f32, float, sqrtf, uint64_t bits = NEXT(uint64);
       radii[i] = (int64_t)((bits >> 24) + 1) * 0x1p-40f; angles[i] = (int)(bits & 0xFFFFFF) * 0x1p-24f)

/* An integer from 0 to `top`, with no bias: by Lemire's method, or for a wide range by rejection. */
static inline uint64_t up_to(Source *source, uint64_t top) {
    uint64_t value, mask = top;
    if (top < UINT32_MAX) {
        uint32_t span = top + 1;
        do value = (uint64_t)NEXT(uint32) * span;
        while ((uint32_t)value < span && (uint32_t)value < (0U - span) % span);
        return value >> 32;
    }
    for (int shift = 1; shift < 64; shift *= 2) mask |= mask >> shift;
    do value = NEXT(uint64) & mask; while (value > top);
    return value;
}

DRAW(integers_i64, uint64_t,
     for (Py_ssize_t i = 0; i < n; i++)
         out[i] = source->least + up_to(source, (uint64_t)source->greatest - source->least);)

DRAW(permutations_i64, int64_t,
     for (; n > 0; n -= source->row, out += source->row)
         for (Py_ssize_t i = 0; i < source->row; i++) {
             uint64_t place = up_to(source, i);
             out[i] = i; out[i] = out[place]; out[place] = i;
         })
