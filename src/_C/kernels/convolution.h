/* Convolution without a copy of each window.
 *
 * A tile of the images is copied, with its padding, into a frame whose rows all have one width.
 * There each tap is a fixed distance from its output, so the tile is one long row of products:
 *
 *     frame    a b c     outputs  0 1 .     a 2x2 filter has the taps 0, 1, 3 and 4, and
 *              d e f              3 4       output p is the sum of weight[k] * frame[p + tap[k]]
 *              g h i
 *
 * The outputs at the dots are computed and dropped. A stride splits a channel into a plane for each
 * phase, in which the step is 1 again. */
#include <stdlib.h>
#include <string.h>
#include "pyautograd/_C/kernels/vectors.h"

/* Output i reads the inputs i * stride + tap * dilation - before. */
typedef struct { Py_ssize_t inputs, outputs, taps, stride, dilation, before; } Slide;
/* Steps are in elements, for (image, channel, row, column). */
typedef struct { char *data; Py_ssize_t steps[4]; } Planes;

typedef struct {
    Planes in, out;
    Slide slides[2];
    Py_ssize_t images, groups, channels, filters; /* the last two in each group */
    char *weights;  /* packed by `pack_weights`; NULL when `totals` are wanted */
    double *totals; /* for each chunk, the gradient of the weights */
    int is_double, out_of_memory;
    /* The rest is set by `plan_convolution`. */
    Py_ssize_t depth, tile[2], tiles[2], phases[2], frame[2], run, tasks, chunks;
} Convolution;

#define LONGEST_STEP 48       /* elements that a loop may read or write past a run */
#define TILE_ELEMENTS 40000   /* in the frame and the outputs, to stay in the second-level cache */
#define WIDEST_TILE 1024
#define MOST_CHUNKS 32        /* fixed, so that results do not depend on the number of threads */
#define MOST_TOTALS (1 << 20) /* doubles, over all chunks */
#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define GREATER(a, b) ((a) > (b) ? (a) : (b))
#define DIVIDED_UP(a, b) (((a) + (b) - 1) / (b))

static void plan_convolution(Convolution *c) {
    Py_ssize_t halo[2];
    for (int d = 0; d < 2; d++) {
        Py_ssize_t reach = (c->slides[d].taps - 1) * c->slides[d].dilation;
        halo[d] = reach / c->slides[d].stride;
        c->phases[d] = LESSER(c->slides[d].stride, reach + 1);
    }
    Py_ssize_t room = TILE_ELEMENTS / (c->channels * c->phases[0] * c->phases[1] + c->filters);
    room = GREATER(room, 256);
    for (int d = 1; d >= 0; d--) {
        Py_ssize_t most = d ? LESSER(room, WIDEST_TILE) : room / c->frame[1];
        c->tiles[d] = DIVIDED_UP(c->slides[d].outputs, GREATER(most, 2 * halo[d] + 1));
        c->tile[d] = DIVIDED_UP(c->slides[d].outputs, c->tiles[d]);
        c->tiles[d] = DIVIDED_UP(c->slides[d].outputs, c->tile[d]);
        c->frame[d] = c->tile[d] + halo[d];
    }
    c->depth = c->channels * c->slides[0].taps * c->slides[1].taps;
    c->run = DIVIDED_UP((c->tile[0] - 1) * c->frame[1] + c->tile[1], LONGEST_STEP) * LONGEST_STEP;
    c->tasks = c->images * c->groups * c->tiles[0] * c->tiles[1];
    c->chunks = LESSER(c->tasks, MOST_CHUNKS);
    if (!c->weights) c->chunks = LESSER(c->chunks, 1 + MOST_TOTALS / (c->groups * c->filters * c->depth));
    c->out_of_memory = 0;
}

static void locate_in_frame(const Convolution *c, Py_ssize_t *taps) {
    const Slide *down = c->slides, *across = down + 1;
    for (Py_ssize_t channel = 0; channel < c->channels; channel++)
        for (Py_ssize_t i = 0; i < down->taps * down->dilation; i += down->dilation)
            for (Py_ssize_t j = 0; j < across->taps * across->dilation; j += across->dilation) {
                Py_ssize_t plane = (channel * c->phases[0] + i % down->stride) * c->phases[1] + j % across->stride;
                *taps++ = (plane * c->frame[0] + i / down->stride) * c->frame[1] + j / across->stride;
            }
}

#ifdef HAS_VECTORS
/* How many filters go through a run together, if so many are left. */
static inline Py_ssize_t filter_block(Py_ssize_t left, int registers) {
    return left >= 8 && registers >= 32 ? 8 : left >= 4 ? 4 : left >= 2 ? 2 : 1;
}

/* From (groups, filters, depth) to blocks of (depth, the block's filters). */
static void pack_weights(const Convolution *c, const char *weights) {
    int registers = vector_bytes() == 64 ? 32 : 16;
    for (Py_ssize_t first = 0, block; first < c->groups * c->filters; first += block) {
        block = filter_block(c->filters - first % c->filters, registers);
        for (Py_ssize_t f = 0; f < block; f++)
            for (Py_ssize_t k = 0; k < c->depth; k++) {
                Py_ssize_t from = (first + f) * c->depth + k, to = first * c->depth + k * block + f;
                if (c->is_double) ((double *)c->weights)[to] = ((const double *)weights)[from];
                else ((float *)c->weights)[to] = ((const float *)weights)[from];
            }
    }
}

#define FILTER_RUN(V, type, block)                                                             \
    {                                                                                          \
        V##_vector sums[block][3];                                                             \
        const type *w = weights + first * depth;                                               \
        EACH_OF(block, i) EACH_OF(3, j) sums[i][j] = V##_splat(0);                             \
        for (Py_ssize_t k = 0; k < depth; k++, w += block) {                                   \
            V##_vector x[3];                                                                   \
            EACH_OF(3, j) x[j] = V##_load(frame + p + taps[k] + j * V##_LANES);                \
            EACH_OF(block, i) EACH_OF(3, j) sums[i][j] = V##_fma(V##_splat(w[i]), x[j], sums[i][j]); \
        }                                                                                      \
        EACH_OF(block, i) EACH_OF(3, j) V##_store(runs + (first + i) * c->run + p + j * V##_LANES, sums[i][j]); \
    }

/* A last block that is not full repeats its last filter or tap. */
#define TOTAL_RUNS(V, type, block, width)                                                      \
    for (Py_ssize_t k = 0; k < depth; k += width)                                              \
        for (Py_ssize_t f = 0; f < c->filters; f += block) {                                   \
            V##_vector sums[block][width];                                                     \
            const type *g[block], *x[width];                                                   \
            EACH_OF(block, i) g[i] = runs + LESSER(f + i, c->filters - 1) * c->run;            \
            EACH_OF(width, j) x[j] = frame + taps[LESSER(k + j, depth - 1)];                   \
            EACH_OF(block, i) EACH_OF(width, j) sums[i][j] = V##_splat(0);                     \
            for (Py_ssize_t p = 0; p < length; p += V##_LANES) {                               \
                V##_vector values[width];                                                      \
                EACH_OF(width, j) values[j] = V##_load(x[j] + p);                              \
                EACH_OF(block, i) {                                                            \
                    V##_vector weight = V##_load(g[i] + p);                                    \
                    EACH_OF(width, j) sums[i][j] = V##_fma(weight, values[j], sums[i][j]);     \
                }                                                                              \
            }                                                                                  \
            EACH_OF(block, i) EACH_OF(width, j)                                                \
                if (f + i < c->filters && k + j < depth) totals[(f + i) * depth + k + j] += V##_total(sums[i][j]); \
        }

#define CONVOLUTION(V, type)                                                                   \
    V##_TARGET static inline void copy_row_##V(type *to, Py_ssize_t to_step, const type *from, \
                                               Py_ssize_t from_step, Py_ssize_t n) {           \
        if (to_step == 1 && from_step == 1) V##_copy(to, from, n);                             \
        else for (Py_ssize_t i = 0; i < n; i++) to[i * to_step] = from[i * from_step];         \
    }                                                                                          \
    /* `corner` is the tile's first output. The frame is zero beforehand. */                   \
    V##_TARGET static void fill_frame_##V(const Convolution *c, const type *image, const Py_ssize_t *corner, type *frame) { \
        const Py_ssize_t *steps = c->in.steps, area = c->frame[0] * c->frame[1];               \
        for (Py_ssize_t phase = 0; phase < c->phases[0] * c->phases[1]; phase++) {             \
            Py_ssize_t low[2], count[2], from = 0, step[2];                                    \
            for (int d = 0; d < 2; d++) {                                                      \
                const Slide *s = c->slides + d;                                                \
                Py_ssize_t start = corner[d] * s->stride + (d ? phase % c->phases[1] : phase / c->phases[1]) - s->before; \
                low[d] = start < 0 ? DIVIDED_UP(-start, s->stride) : 0;                        \
                count[d] = LESSER(DIVIDED_UP(s->inputs - start, s->stride), c->frame[d]) - low[d]; \
                from += (start + low[d] * s->stride) * steps[2 + d], step[d] = s->stride * steps[2 + d]; \
            }                                                                                  \
            for (Py_ssize_t channel = 0; channel < c->channels && count[1] > 0; channel++) {   \
                type *plane = frame + (channel * c->phases[0] * c->phases[1] + phase) * area;  \
                for (Py_ssize_t r = 0; r < count[0]; r++)                                      \
                    copy_row_##V(plane + (low[0] + r) * c->frame[1] + low[1], 1,               \
                                 image + (channel * steps[1] + from + r * step[0]), step[1], count[1]); \
            }                                                                                  \
        }                                                                                      \
    }                                                                                          \
    V##_TARGET static void filter_##V(const Convolution *c, const type *frame, const Py_ssize_t *taps, \
                                      const type *weights, type *runs, Py_ssize_t length) {    \
        const Py_ssize_t depth = c->depth;                                                     \
        for (Py_ssize_t p = 0; p < length; p += 3 * V##_LANES)                                 \
            for (Py_ssize_t first = 0, block; first < c->filters; first += block) {            \
                block = filter_block(c->filters - first, V##_REGISTERS);                       \
                if (block == 8) FILTER_RUN(V, type, 8)                                         \
                else if (block == 4) FILTER_RUN(V, type, 4)                                    \
                else if (block == 2) FILTER_RUN(V, type, 2)                                    \
                else FILTER_RUN(V, type, 1)                                                    \
            }                                                                                  \
    }                                                                                          \
    V##_TARGET static void total_##V(const Convolution *c, const type *frame, const Py_ssize_t *taps, \
                                     const type *runs, double *totals, Py_ssize_t length) {    \
        const Py_ssize_t depth = c->depth;                                                     \
        if (c->filters < 3) TOTAL_RUNS(V, type, 1, 5)                                          \
        else if (V##_REGISTERS >= 32 && c->filters % 8 == 0) TOTAL_RUNS(V, type, 8, 3)         \
        else TOTAL_RUNS(V, type, 4, 3)                                                         \
    }                                                                                          \
    V##_TARGET static void convolve_##V(void *job, Py_ssize_t chunk) {                         \
        Convolution *c = job;                                                                  \
        const Py_ssize_t *steps = c->out.steps, per_group = c->filters * c->depth;             \
        size_t in_frame = c->channels * c->phases[0] * c->phases[1] * c->frame[0] * c->frame[1] + LONGEST_STEP; \
        size_t in_runs = c->filters * c->run;                                                  \
        Py_ssize_t *taps = malloc(c->depth * sizeof *taps + 64 + (in_runs + in_frame) * sizeof(type)); \
        if (!taps) { c->out_of_memory = 1; return; }                                           \
        type *runs = (type *)((char *)(taps + c->depth) + -(uintptr_t)(taps + c->depth) % 64), *frame = runs + in_runs; \
        locate_in_frame(c, taps);                                                              \
        Py_ssize_t tiles = c->tiles[0] * c->tiles[1], first = c->tasks * chunk / c->chunks;    \
        for (Py_ssize_t task = first; task < c->tasks * (chunk + 1) / c->chunks; task++) {     \
            Py_ssize_t image = task / tiles / c->groups, group = task / tiles % c->groups;     \
            Py_ssize_t corner[2] = {task % tiles / c->tiles[1] * c->tile[0], task % c->tiles[1] * c->tile[1]}; \
            Py_ssize_t rows = LESSER(c->tile[0], c->slides[0].outputs - corner[0]);            \
            Py_ssize_t columns = LESSER(c->tile[1], c->slides[1].outputs - corner[1]);         \
            Py_ssize_t length = (rows - 1) * c->frame[1] + columns;                            \
            type *out = (type *)c->out.data + image * steps[0] + group * c->filters * steps[1] \
                        + corner[0] * steps[2] + corner[1] * steps[3];                         \
            if (task == first || tiles > 1) { /* otherwise the zeros are where they were */    \
                memset(frame, 0, in_frame * sizeof(type));                                     \
                if (!c->weights) memset(runs, 0, in_runs * sizeof(type));                      \
            }                                                                                  \
            fill_frame_##V(c, (type *)c->in.data + image * c->in.steps[0] + group * c->channels * c->in.steps[1], corner, frame); \
            if (c->weights) filter_##V(c, frame, taps, (type *)c->weights + group * per_group, runs, length); \
            for (Py_ssize_t f = 0; f < c->filters; f++)                                        \
                for (Py_ssize_t r = 0; r < rows; r++) {                                        \
                    type *own = runs + f * c->run + r * c->frame[1], *row = out + f * steps[1] + r * steps[2]; \
                    if (c->weights) copy_row_##V(row, steps[3], own, 1, columns);              \
                    else copy_row_##V(own, 1, row, steps[3], columns);                         \
                }                                                                              \
            if (!c->weights) total_##V(c, frame, taps, runs, c->totals + (chunk * c->groups + group) * per_group, length); \
        }                                                                                      \
        free(taps);                                                                            \
    }
FOR_EACH_VECTOR(CONVOLUTION)
#else
static void pack_weights(const Convolution *c, const char *weights) {}
#endif

/* What runs one chunk of a Convolution, or NULL if this machine has no such loop. */
static void (*convolution_loop(int is_double))(void *, Py_ssize_t) { return WIDEST(convolve, is_double); }
