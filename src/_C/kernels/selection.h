/* Loops that move chosen elements. They look only at an element's size, except to accumulate. */
#include <string.h>
#include "pyautograd/_C/kernels/sums.h"

/* take: (source, byte offsets, out). put: (values, byte offsets, target). where: (condition, a, b, out). */
#define SELECTION(size)                                                                   \
    LOOP(take_##size) {                                                                   \
        Py_ssize_t n = *count, s0 = steps[0], s1 = steps[1], s2 = steps[2];               \
        char *in = args[0], *at = args[1], *out = args[2];                                \
        if (s1 == 0 && s0 == size && s2 == size) memcpy(out, in + *(int64_t *)at, n * size); \
        else for (Py_ssize_t i = 0; i < n; i++)                                           \
            memcpy(out + i * s2, in + i * s0 + *(int64_t *)(at + i * s1), size);          \
    }                                                                                     \
    LOOP(put_##size) {                                                                    \
        for (Py_ssize_t i = 0, n = *count; i < n; i++)                                    \
            memcpy(&AT(char, 2, i) + AT(int64_t, 1, i), &AT(char, 0, i), size);           \
    }                                                                                     \
    LOOP(where_##size) {                                                                  \
        Py_ssize_t n = *count, s0 = steps[0], s3 = steps[3];                              \
        const Py_ssize_t step[2] = {steps[2], steps[1]};                                  \
        const char *condition = args[0], *from[2] = {args[2], args[1]};                   \
        char *out = args[3];                                                              \
        for (Py_ssize_t i = 0; i < n; i++) { /* indexing, since a branch would mispredict */ \
            int chosen = condition[i * s0] != 0;                                          \
            memcpy(out + i * s3, from[chosen] + i * step[chosen], size);                  \
        }                                                                                 \
    }
SELECTION(1) SELECTION(2) SELECTION(4) SELECTION(8) SELECTION(16)

#define BY_SIZE(name) {[1] = name##_1, [2] = name##_2, [4] = name##_4, [8] = name##_8, [16] = name##_16}
static const LoopFunction TAKE_LOOPS[17] = BY_SIZE(take), PUT_LOOPS[17] = BY_SIZE(put),
                          WHERE_LOOPS[17] = BY_SIZE(where);

/* Like put, through the addition loop in `data`. */
LOOP(put_add) {
    Loop *add = (Loop *)data;
    Py_ssize_t run = steps[1] == 0 ? *count : 1;
    for (Py_ssize_t i = 0; i < *count; i += run) {
        char *target = &AT(char, 2, i) + AT(int64_t, 1, i);
        add->function((char *[]){target, &AT(char, 0, i), target}, &run,
                      (Py_ssize_t[]){steps[2], steps[0], steps[2]}, add->data);
    }
}

#define PUT_ADD(suffix, type)                                                             \
    LOOP(put_add_##suffix) {                                                              \
        if (steps[1] == 0) put_add(args, count, steps, data);                             \
        else for (Py_ssize_t i = 0, n = *count; i < n; i++)                               \
            *(type *)(&AT(char, 2, i) + AT(int64_t, 1, i)) += AT(type, 0, i);             \
    }
PUT_ADD(f32, float) PUT_ADD(f64, double)

/* Floats into doubles. */
LOOP(put_add_f32_wide) {
    if (steps[1] == 0)
        sum_f32((char *[]){args[0], args[2] + AT(int64_t, 1, 0)}, count, (Py_ssize_t[]){steps[0], steps[2]}, NULL);
    else for (Py_ssize_t i = 0, n = *count; i < n; i++)
        *(double *)(&AT(char, 2, i) + AT(int64_t, 1, i)) += AT(float, 0, i);
}

typedef struct { int64_t size, stride, offender; int failed; } IndexedDim;

/* (indices, byte offsets): adds each index's contribution, and notes one that is out of range. */
LOOP(add_offsets) {
    IndexedDim *dim = (IndexedDim *)data;
    int64_t size = dim->size, stride = dim->stride;
    for (Py_ssize_t i = 0, n = *count; i < n; i++) {
        int64_t index = AT(int64_t, 0, i);
        if (index < -size || index >= size) dim->offender = index, dim->failed = 1;
        else AT(int64_t, 1, i) += (index < 0 ? index + size : index) * stride;
    }
}
