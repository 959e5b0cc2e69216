/* Loops over (indexed, index, values) that reach along one dimension of `indexed`, described by the
 * Reach at `data`. They stop at an index that is out of range, and note it there. */
#include <string.h>
#include "pyautograd/_C/kernels/sums.h"

typedef struct { int64_t size, stride, offender; int failed; Loop add; } Reach;

/* `one` moves an element between `place` and `value`; `run` moves n that share one index. */
#define REACHING(name, one, run)                                                            \
    LOOP(name) {                                                                            \
        Reach *reach = data;                                                                \
        Py_ssize_t n = *count, s0 = steps[0], s1 = steps[1], s2 = steps[2];                 \
        int64_t size = reach->size, stride = reach->stride;                                 \
        char *indexed = args[0], *indices = args[1], *value = args[2];                      \
        for (Py_ssize_t i = 0; i < n; i++, indexed += s0, indices += s1, value += s2) {     \
            int64_t index = *(int64_t *)indices;                                            \
            if (index < 0 || index >= size) {                                               \
                reach->offender = index, reach->failed = 1;                                 \
                return;                                                                     \
            }                                                                               \
            char *place = indexed + index * stride;                                         \
            if (s1 == 0 && s0 != 0) { run; return; }                                        \
            one;                                                                            \
        }                                                                                   \
    }

#define COPY_RUN(to, to_step, from, from_step, bytes)                                       \
    if (to_step == bytes && from_step == bytes) memcpy(to, from, n * bytes);                \
    else for (; i < n; i++) memcpy(to + i * to_step, from + i * from_step, bytes)
#define MOVES(bytes)                                                                        \
    REACHING(read_##bytes, memcpy(value, place, bytes), COPY_RUN(value, s2, place, s0, bytes)) \
    REACHING(write_##bytes, memcpy(place, value, bytes), COPY_RUN(place, s0, value, s2, bytes))
MOVES(1) MOVES(2) MOVES(4) MOVES(8) MOVES(16)

#define ADD_RUN(length) reach->add.function( \
    (char *[]){place, value, place}, (Py_ssize_t[]){length}, (Py_ssize_t[]){s0, s2, s0}, reach->add.data)
REACHING(add_f32_at, *(float *)place += *(float *)value, ADD_RUN(n))
REACHING(add_f64_at, *(double *)place += *(double *)value, ADD_RUN(n))
REACHING(add_f32_wide_at, *(double *)place += *(float *)value,
         sum_f32((char *[]){value, place}, &n, (Py_ssize_t[]){s2, s0}, NULL))
REACHING(add_any_at, ADD_RUN(1), ADD_RUN(n))

#define BY_SIZE(name) {[1] = name##_1, [2] = name##_2, [4] = name##_4, [8] = name##_8, [16] = name##_16}
static const LoopFunction READ_LOOPS[17] = BY_SIZE(read), WRITE_LOOPS[17] = BY_SIZE(write),
                          ADD_LOOPS[3] = {add_any_at, add_f32_at, add_f64_at};
