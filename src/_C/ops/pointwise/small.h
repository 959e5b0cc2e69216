/* Copy the elements at these byte offsets into a dense buffer. See small.pxi. */
#include <stdint.h>
#include "pyautograd/_C/memory/portability.h"

#define GATHER(name, type)                                                                   \
    static void name(const char *source, const int32_t *offsets, Py_ssize_t count, type *into) { \
        UNROLL(8) for (Py_ssize_t i = 0; i < count; i++) into[i] = *(const type *)(source + offsets[i]); \
    }
GATHER(gather_f32, float)
GATHER(gather_f64, double)
