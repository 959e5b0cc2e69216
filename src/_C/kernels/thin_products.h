/* Matrix products in which two of the three sizes are small. BLAS spends longer on copying and
 * clearing such matrices than on the arithmetic. */
#include "pyautograd/_C/kernels/vectors.h"

#define THIN_DEPTH 128 /* of a panel of the right operand, which stays in the first-level cache */
#define THIN_ROWS 512

/* A last tile that is not full repeats its last row. Only its last vector may be partial. */
#define THIN_TILE(V, type, height, width) {                                                    \
    V##_vector sums[height][width], y[width];                                                  \
    Py_ssize_t starts[height];                                                                 \
    const type *x = a + i * a_row + k0 * a_col, *right = panel;                                \
    EACH_OF(height, r) starts[r] = (i + r < end ? r : end - 1 - i) * a_row;                    \
    EACH_OF(height, r) EACH_OF(width, c) sums[r][c] = V##_splat(0);                            \
    for (Py_ssize_t k = 0; k < depth; k++, x += a_col, right += panel_row) {                   \
        EACH_OF(width, c) y[c] = c < width - 1 ? V##_load(right + c * V##_LANES) : V##_load_part(right + c * V##_LANES, last); \
        EACH_OF(height, r) EACH_OF(width, c) sums[r][c] = V##_fma(V##_splat(x[starts[r]]), y[c], sums[r][c]); \
    }                                                                                          \
    EACH_OF(height, r) if (i + r < end) EACH_OF(width, c) {                                    \
        type *to = out + (i + r) * columns + j + c * V##_LANES;                                \
        V##_mask used = c < width - 1 ? V##_first(V##_LANES) : last;                           \
        FETCH_AHEAD(to);                                                                       \
        V##_store_part(to, used, k0 ? V##_fma(V##_splat(1), V##_load_part(to, used), sums[r][c]) : sums[r][c]); \
    }                                                                                          \
    i += height; }
#define THIN_TILES(V, type, width)                                                             \
    for (Py_ssize_t i = i0; i < end;) {                                                        \
        if (V##_REGISTERS >= 32 && end - i > 4) THIN_TILE(V, type, 8, width)                   \
        else THIN_TILE(V, type, 4, width)                                                      \
    }

/* The arguments are those of the loops in products.h. */
#define THIN_MATMUL(V, type)                                                                   \
    V##_TARGET LOOP(thin_matmul_##V) {                                                         \
        enum { WIDTH = 3 * V##_LANES };                                                        \
        const Py_ssize_t rows = count[1], inner = count[2], columns = count[3], size = sizeof(type); \
        const Py_ssize_t a_row = steps[3] / size, a_col = steps[4] / size, b_row = steps[5] / size, b_col = steps[6] / size; \
        type packed[THIN_DEPTH * WIDTH];                                                       \
        for (Py_ssize_t batch = 0; batch < count[0]; batch++) {                                \
            const type *a = &AT(type, 0, batch), *b = &AT(type, 1, batch);                     \
            type *out = &AT(type, 2, batch);                                                   \
            for (Py_ssize_t i0 = 0; i0 < rows; i0 += THIN_ROWS)                                \
            for (Py_ssize_t k0 = 0; k0 < inner; k0 += THIN_DEPTH)                              \
            for (Py_ssize_t j = 0; j < columns; j += WIDTH) {                                  \
                const Py_ssize_t end = rows - i0 < THIN_ROWS ? rows : i0 + THIN_ROWS;          \
                const Py_ssize_t depth = inner - k0 < THIN_DEPTH ? inner - k0 : THIN_DEPTH;    \
                const Py_ssize_t n = columns - j < WIDTH ? columns - j : WIDTH, panel_row = b_col == 1 ? b_row : WIDTH; \
                const type *panel = b + k0 * b_row + j * b_col;                                \
                if (b_col != 1) {                                                              \
                    for (Py_ssize_t c = 0; c < n; c++)                                         \
                        UNROLL(4) for (Py_ssize_t k = 0; k < depth; k++) packed[k * WIDTH + c] = panel[k * b_row + c * b_col]; \
                    panel = packed;                                                            \
                }                                                                              \
                const V##_mask last = V##_first((n - 1) % V##_LANES + 1);                      \
                if (n > 2 * V##_LANES) THIN_TILES(V, type, 3)                                  \
                else if (n > V##_LANES) THIN_TILES(V, type, 2)                                 \
                else THIN_TILES(V, type, 1)                                                    \
            }                                                                                  \
        }                                                                                      \
    }

#ifdef HAS_VECTORS
FOR_EACH_VECTOR(THIN_MATMUL)
#endif

static LoopFunction thin_matmul(int is_double) { return WIDEST(thin_matmul, is_double); }
