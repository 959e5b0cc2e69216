/* Loops that copy elements, from any dtype to any other. */
#include <math.h>
#include <string.h>
#include "pyautograd/_C/kernels/loop.h"

typedef struct { float re, im; } Complex64;
typedef struct { double re, im; } Complex128;

static inline double half_to_double(uint16_t bits) {
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    double size = exponent == 31 ? (fraction ? NAN : INFINITY)
                  : (exponent ? (fraction + 1024) * (double)(1 << (exponent - 1)) : fraction) * 0x1p-24;
    return bits >> 15 ? -size : size;
}

static inline uint16_t double_to_half(double value) {
    uint16_t sign = signbit(value) ? 0x8000 : 0;
    double size = fabs(value);
    if (!(size < 65520)) return sign | (isnan(value) ? 0x7E00 : 0x7C00);
    int exponent = size < 0x1p-14 ? -14 : ilogb(size);
    /* Rounding up to 2048 carries into the exponent, as it should. */
    return sign | (uint16_t)(((exponent + 14) << 10) + (int)nearbyint(ldexp(size, 10 - exponent)));
}

/* C leaves a float that is out of an integer's range undefined. */
static inline int64_t double_to_int(double value) {
    return fabs(value) < 0x1p63 ? (int64_t)value : INT64_MIN;
}

/* The bits of the uint64 for a float, which may be too large for an int64. */
static inline uint64_t double_to_unsigned(double value) {
    return value >= 0x1p63 && value < 0x1p64 ? (uint64_t)value : (uint64_t)double_to_int(value);
}

#define CAST(from, source, to, target, value)                                       \
    LOOP(cast_##from##_##to) {                                                      \
        Py_ssize_t n = *count, in_step = steps[0], out_step = steps[1];             \
        char *in = args[0], *out = args[1];                                         \
        if (in_step == sizeof(source) && out_step == sizeof(target) && n >= 16) {   \
            INDEPENDENT for (Py_ssize_t i = 0; i < n; i++) {                        \
                source x = ((source *)in)[i];                                       \
                ((target *)out)[i] = value;                                         \
            }                                                                       \
        } else for (Py_ssize_t i = 0; i < n; i++, in += in_step, out += out_step) { \
            source x = *(source *)in;                                               \
            *(target *)out = value;                                                 \
        }                                                                           \
    }

#define CASTS_FROM(name, type, real, imag, whole)                                   \
    CAST(name, type, b, uint8_t, (real) != 0 || (imag) != 0)                        \
    CAST(name, type, u8, uint8_t, (uint8_t)(whole))                                 \
    CAST(name, type, i16, int16_t, (int16_t)(whole))                                \
    CAST(name, type, i32, int32_t, (int32_t)(whole))                                \
    CAST(name, type, i64, int64_t, whole)                                           \
    CAST(name, type, u64, uint64_t,                                                 \
         (real) > 0x1p63 && (whole) < 0 ? double_to_unsigned(real) : (uint64_t)(whole)) \
    CAST(name, type, f16, uint16_t, double_to_half((double)(real)))                 \
    CAST(name, type, f32, float, (float)(real))                                     \
    CAST(name, type, f64, double, (double)(real))                                   \
    CAST(name, type, c64, Complex64, ((Complex64){(float)(real), (float)(imag)}))   \
    CAST(name, type, c128, Complex128, ((Complex128){(double)(real), imag}))

#define TRUTH(x) (((x) + 255) >> 8) /* x != 0, which compilers turn into a branch */
CASTS_FROM(b, uint8_t, TRUTH(x), 0, TRUTH(x))
CASTS_FROM(u8, uint8_t, x, 0, x)
CASTS_FROM(i8, int8_t, x, 0, x)
CASTS_FROM(i16, int16_t, x, 0, x)
CASTS_FROM(i32, int32_t, x, 0, x)
CASTS_FROM(i64, int64_t, x, 0, x)
CASTS_FROM(u16, uint16_t, x, 0, x)
CASTS_FROM(u32, uint32_t, x, 0, x)
CASTS_FROM(u64, uint64_t, x, 0, x)
CASTS_FROM(f16, uint16_t, half_to_double(x), 0, double_to_int(half_to_double(x)))
CASTS_FROM(f32, float, x, 0, double_to_int(x))
CASTS_FROM(f64, double, x, 0, double_to_int(x))
CASTS_FROM(c64, Complex64, x.re, x.im, double_to_int(x.re))
CASTS_FROM(c128, Complex128, x.re, x.im, double_to_int(x.re))

/* Signed and unsigned integers of one width take the same bits. */
#define ROW(n) {cast_##n##_b, cast_##n##_u8, cast_##n##_u8, cast_##n##_i16, cast_##n##_i32, cast_##n##_i64, \
                cast_##n##_i16, cast_##n##_i32, cast_##n##_u64, \
                cast_##n##_f16, cast_##n##_f32, cast_##n##_f64, cast_##n##_c64, cast_##n##_c128}
static const LoopFunction CAST_LOOPS[14][14] = {
    ROW(b), ROW(u8), ROW(i8), ROW(i16), ROW(i32), ROW(i64), ROW(u16), ROW(u32), ROW(u64),
    ROW(f16), ROW(f32), ROW(f64), ROW(c64), ROW(c128)};

/* Within one dtype, bytes move unread, so these also serve unaligned memory. */
#define MOVE(size)                                                                  \
    LOOP(move_##size) {                                                             \
        Py_ssize_t n = *count, in_step = steps[0], out_step = steps[1];             \
        char *in = args[0], *out = args[1], value[size];                            \
        if (out_step == size && in_step == size && n > 4) {                         \
            memmove(out, in, n * size);                                             \
        } else if (out_step == size && in_step == 0) {                              \
            memcpy(value, in, size);                                                \
            for (Py_ssize_t i = 0; i < n; i++) memcpy(out + i * size, value, size); \
        } else if (out_step == size && in_step == -size) {                          \
            INDEPENDENT for (Py_ssize_t i = 0; i < n; i++) memcpy(out + i * size, in - i * size, size); \
        } else {                                                                    \
            for (Py_ssize_t i = 0; i < n; i++) memmove(out + i * out_step, in + i * in_step, size); \
        }                                                                           \
    }
MOVE(1) MOVE(2) MOVE(4) MOVE(8) MOVE(16)

static const LoopFunction MOVE_LOOPS[17] = {
    [1] = move_1, [2] = move_2, [4] = move_4, [8] = move_8, [16] = move_16};
