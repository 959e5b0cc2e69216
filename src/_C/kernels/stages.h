/* Loops that do in one pass over memory what would take several operators.
 *
 * A loop takes a block of its operands X, Y and Z, which stays in the first-level cache, through up
 * to two vectorised library functions, A = first(a) and then B = second(b), and gives `value`:
 *
 *     ROW(log_sigmoid, 1, EXP, -MAGNITUDE(X), LOG1P, A, (X < 0 ? X : 0) - B)
 *
 * Those expressions have no calls and no branches, so that they vectorise. An element for which
 * `is_ordinary` fails gets `careful` instead, which may have both. */
#ifndef PYAUTOGRAD_STAGES_H
#define PYAUTOGRAD_STAGES_H
#include <math.h>
#include <string.h>
#include "pyautograd/_C/kernels/vectors.h"

/* EXP_IF_NEEDED skips a block of zeros, for a row that does not use those results. */
enum { EXP_IF_NEEDED = -2, NONE = -1, EXP, EXPM1, LOG, LOG1P, ERFC, SIN, COS, STAGE_COUNT };
static Loop STAGES[2][STAGE_COUNT]; /* for float32 and for float64; elementwise.pyx fills it */

/* Short, so that the next blocks arrive from memory while this one is computed. */
#define STAGE_BLOCK 64
/* A block is padded to a multiple of the widest vector, which spares each loop a second and a third form. */
#define PADDED(n) (((n) + 15) & -16)

#define X xs[i]
#define Y ys[i]
#define Z zs[i]
#define A as[i]
#define B bs[i]
#define SETTING(k) settings[k] /* from three doubles at `data`, if that is set */

/* These keep a float a float. */
#define IN_TYPE(function, v) _Generic(v, float: function##f, default: function)
#define MAGNITUDE(v) IN_TYPE(fabs, v)(v)
#define WITH_SIGN(size, v) IN_TYPE(copysign, v)(size, v)
#define MULTIPLY_ADD(a, b, c) (has_fma ? IN_TYPE(fma, c)(a, b, c) : (a) * (b) + (c))
#define IS_SINGLE (sizeof(real) == sizeof(float))

#define BLOCK_MOVES(type)                                                             \
    static void spread_##type(type *block, const char *from, Py_ssize_t step, Py_ssize_t n) { \
        const type first = *(const type *)from;                                       \
        for (int i = 0; i < 16; i++) block[PADDED(n) - 16 + i] = first;               \
        for (Py_ssize_t i = 0; i < n; i++) block[i] = *(const type *)(from + i * step); \
    }                                                                                 \
    static void place_##type(char *to, Py_ssize_t step, const type *block, Py_ssize_t n) { \
        for (Py_ssize_t i = 0; i < n; i++) *(type *)(to + i * step) = block[i];       \
    }
BLOCK_MOVES(float)
BLOCK_MOVES(double)

#define FETCH_BLOCK(type, at) \
    if (is_long) UNROLL(8) for (size_t byte = 0; byte < STAGE_BLOCK * sizeof(type); byte += 64) FETCH_AHEAD((char *)(at) + byte);

/* Points `block` at the operand itself if that is dense, and otherwise at a copy. */
#define OPERAND(type, block, operand)                                                 \
    const type *block = copies[operand];                                              \
    if (operand < arity && steps[operand] == sizeof(type) && n == padded) {                   \
        block = &AT(type, operand, start);                                            \
        FETCH_BLOCK(type, block)                                                      \
    } else if (operand < arity && (steps[operand] || !start)) {                       \
        spread_##type(copies[operand], (char *)&AT(type, operand, start), steps[operand], n); \
    }

#define OVER_BLOCK for (Py_ssize_t i = 0; i < padded; i++)
#define STAGE(work, block, which, value)                                              \
    if (which != NONE) {                                                              \
        int is_needed = which >= 0;                                                   \
        OVER_BLOCK block[i] = value;                                                  \
        if (which == EXP_IF_NEEDED) OVER_BLOCK is_needed |= block[i] != 0;            \
        Loop *stage = &STAGES[sizeof(work) == sizeof(double)][which >= 0 ? which : EXP]; \
        if (is_needed) stage->function((char *[]){(char *)block, (char *)block}, &length, \
                                       (Py_ssize_t[]){sizeof(work), sizeof(work)}, stage->data); \
    }

/* `work` is the type of A and B. */
#define STAGED(name, target, fuses, type, work, operands, first, a, second, b, value, is_ordinary, careful) \
    target LOOP(name) {                                                               \
        typedef type real;                                                            \
        enum { arity = operands, has_fma = fuses };                                   \
        const real half MAYBE_UNUSED = 0.5;                                           \
        const double *given = data ? data : (const double[3]){0};                     \
        const real settings[] MAYBE_UNUSED = {given[0], given[1], given[2]};          \
        const int is_long = *count > 4 * STAGE_BLOCK;                                 \
        real copies[3][STAGE_BLOCK], results[STAGE_BLOCK];                            \
        work as[STAGE_BLOCK], bs[STAGE_BLOCK];                                        \
        for (Py_ssize_t start = 0; start < *count; start += STAGE_BLOCK) {            \
            const Py_ssize_t n = *count - start < STAGE_BLOCK ? *count - start : STAGE_BLOCK, length = n; \
            const Py_ssize_t padded = PADDED(n);                                      \
            OPERAND(type, xs, 0) OPERAND(type, ys, 1) OPERAND(type, zs, 2)            \
            (void)ys, (void)zs;                                                       \
            STAGE(work, as, first, a)                                                 \
            STAGE(work, bs, second, b)                                                \
            int has_odd = 0;                                                          \
            OVER_BLOCK has_odd |= !(is_ordinary);                                     \
            real *own = &AT(type, arity, start), *out = steps[arity] == sizeof(type) && n == padded && !has_odd ? own : results; \
            FETCH_BLOCK(type, own)                                                    \
            INDEPENDENT OVER_BLOCK out[i] = value;                                    \
            for (Py_ssize_t i = 0; has_odd && i < n; i++) if (!(is_ordinary)) out[i] = careful;             \
            if (out != own) place_##type((char *)own, steps[arity], out, n);          \
        }                                                                             \
    }

#define DEFINE_ONE(name, ...) AT_EACH_WIDTH(STAGED, name, __VA_ARGS__)
#define DEFINE_CAREFUL(name, ...) \
    DEFINE_ONE(name##_f32, float, float, __VA_ARGS__) DEFINE_ONE(name##_f64, double, double, __VA_ARGS__)
#define DEFINE_BOTH(...) DEFINE_CAREFUL(__VA_ARGS__, 1, 0)
#define DEFINE_IN_DOUBLE(name, ...) \
    DEFINE_ONE(name##_f32, float, double, __VA_ARGS__) DEFINE_ONE(name##_f64, double, double, __VA_ARGS__)
#define DEFINE_SINGLE(name, ...) DEFINE_ONE(name##_f32, float, __VA_ARGS__)
#define DEFINE_DOUBLE(name, ...) DEFINE_ONE(name##_f64, double, double, __VA_ARGS__)

/* For a function of (wanted, is_double). */
#define RETURN_SINGLE(name, ...) if (!is_double && !strcmp(wanted, #name)) return AT_BEST_WIDTH(name##_f32);
#define RETURN_DOUBLE(name, ...) if (is_double && !strcmp(wanted, #name)) return AT_BEST_WIDTH(name##_f64);
#define RETURN_IF_NAMED(name, ...) RETURN_SINGLE(name, 0) RETURN_DOUBLE(name, 0)
#endif
