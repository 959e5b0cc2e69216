/* Loops that run another loop with one operand in a buffer, a block at a time. */
#include <string.h>
#include "pyautograd/_C/kernels/loop.h"

#define BUFFERED_BLOCK 512

/* `move` copies between operand number `operand` of `inner`, which has `count` of them, and a
 * buffer whose elements take `size` bytes. */
typedef struct { Loop inner, move; int operand, count; Py_ssize_t size; } Buffered;

static void run_in_blocks(const Buffered *b, char **args, Py_ssize_t count, const Py_ssize_t *steps, int is_output) {
    double buffer[2 * BUFFERED_BLOCK];
    char *at[4];
    Py_ssize_t strides[4], step = steps[b->operand];
    for (int k = 0; k < b->count; k++) strides[k] = k == b->operand ? b->size : steps[k];
    for (Py_ssize_t done = 0, n; done < count; done += n) {
        n = count - done < BUFFERED_BLOCK ? count - done : BUFFERED_BLOCK;
        for (int k = 0; k < b->count; k++) at[k] = args[k] + done * steps[k];
        char *own = at[b->operand], *block = at[b->operand] = (char *)buffer;
        if (!is_output) b->move.function((char *[]){own, block}, &n, (Py_ssize_t[]){step, b->size}, NULL);
        b->inner.function(at, &n, strides, b->inner.data);
        if (is_output) b->move.function((char *[]){block, own}, &n, (Py_ssize_t[]){b->size, step}, NULL);
    }
}

/* Casts an input on the way, so that no widened copy of it is needed. */
LOOP(with_cast_input) { run_in_blocks(data, args, *count, steps, 0); }

/* Note [NumPy's loops]
 * NumPy allocates its results, so its loops are well tried only on an output without gaps, and on
 * the standing total of a reduction. Some are wrong on others: isnan and its kin skip elements, and
 * negative reads the wrong ones. So every other output goes through a buffer. Inputs may have any
 * stride, but they are aligned, and either apart from the output or exactly the output. */
LOOP(with_dense_output) {
    const Buffered *b = data;
    Py_ssize_t step = steps[b->operand];
    if (step == b->size || step == 0) b->inner.function(args, count, steps, b->inner.data);
    else run_in_blocks(b, args, *count, steps, 1);
}
