/* The loops of gathers and scatter-adds, whose indices have become offsets. See Note [Offsets]. */
#include "pyautograd/_C/kernels/loop.h"

#define OVER_INDICES(offset)                                                              \
    INDEPENDENT for (Py_ssize_t i = 0; i < count; i++) {                                  \
        uint64_t index = indices[i];                                                      \
        index += -(index >> 63) & wrap;                                                   \
        outside |= index | (size - 1 - index);                                            \
        offsets[i] = offset;                                                              \
    }

/* Returns whether every index is in range, after `wrap` is added to the negative ones. */
MAYBE_UNUSED PER_CPU static int find_offsets_of(
    const int64_t *indices, uint64_t *offsets, Py_ssize_t count, uint64_t size, uint64_t wrap, uint64_t stride
) {
    uint64_t outside = 0;
    if (stride == 8) OVER_INDICES(index * 8) /* AVX2 has no product of 64 bits */
    else OVER_INDICES(index * stride)
    return !(outside >> 63);
}

/* (frame, offsets, out) */
#define GATHER(name, type)                                                                \
    MAYBE_UNUSED LOOP(name) {                                                             \
        const Py_ssize_t n = *count, s0 = steps[0], s1 = steps[1], s2 = steps[2];         \
        const char *frame = args[0], *at = args[1];                                       \
        char *out = args[2];                                                              \
        if (s0 == 0 && s1 == 8 && s2 == sizeof(type))                                     \
            UNROLL(4) for (Py_ssize_t i = 0; i < n; i++)                                  \
                memcpy(out + i * sizeof(type), frame + ((const int64_t *)at)[i], sizeof(type)); \
        else if (s1 == 0 && s0 == sizeof(type) && s2 == sizeof(type))                     \
            memcpy(out, frame + *(const int64_t *)at, n * sizeof(type));                  \
        else                                                                              \
            for (Py_ssize_t i = 0; i < n; i++)                                            \
                memcpy(out + i * s2, frame + i * s0 + *(const int64_t *)(at + i * s1), sizeof(type)); \
    }
GATHER(gather_4, uint32_t)
GATHER(gather_8, uint64_t)

/* (frame, offsets, values, frame), in float64 */
MAYBE_UNUSED PER_CPU LOOP(scatter_add) {
    const Py_ssize_t n = *count, s0 = steps[0], s1 = steps[1], s2 = steps[2];
    const char *at = args[1], *values = args[2];
    char *frame = args[0];
    if (s0 == 0 && s1 == 8 && s2 == 8) {
        UNROLL(4) for (Py_ssize_t i = 0; i < n; i++) *(double *)(frame + ((const int64_t *)at)[i]) += ((const double *)values)[i];
    } else if (s0 == 8 && s1 == 0 && s2 == 8) {
        double *row = (double *)(frame + *(const int64_t *)at);
        INDEPENDENT for (Py_ssize_t i = 0; i < n; i++) row[i] += ((const double *)values)[i];
    } else {
        for (Py_ssize_t i = 0; i < n; i++)
            *(double *)(frame + i * s0 + *(const int64_t *)(at + i * s1)) += *(const double *)(values + i * s2);
    }
}
