/* Products of small matrices, for which a call into BLAS costs more than the arithmetic.
 * The arguments are those of NumPy's matmul loop: counts (batch, rows, inner, columns), three
 * batch steps, and then the row and column step of each matrix. */
#include "pyautograd/_C/kernels/loop.h"

#define PACKED_ELEMENTS 512

/* Tiles of `height` rows by `width` columns, whose totals stay in registers, while they fit.
 * `depth` is volatile, or GCC would vectorise along it, which is five times as slow. */
#define TILES(type, height, width, b_step)                                                \
    for (; j + (width) <= columns; j += (width)) {                                        \
        type total[height][width] = {{0}};                                                \
        const char *left = a + i * a_row, *right = b + j * (b_step);                      \
        for (Py_ssize_t k = 0; k < *depth; k++, left += a_col, right += b_row)            \
            UNROLL(4) for (int r = 0; r < (height); r++)                                  \
                UNROLL(8) for (int c = 0; c < (width); c++)                               \
                    total[r][c] += *(const type *)(left + r * a_row) * *(const type *)(right + c * (b_step)); \
        UNROLL(4) for (int r = 0; r < (height); r++)                                      \
            UNROLL(8) for (int c = 0; c < (width); c++) out[(i + r) * columns + j + c] = total[r][c]; \
    }
#define ROWS(type, height)                                                                \
    for (; i + (height) <= rows; i += (height)) {                                         \
        Py_ssize_t j = 0;                                                                 \
        if (b_col == sizeof(type)) {                                                      \
            TILES(type, height, 8, sizeof(type))                                          \
            TILES(type, height, 4, sizeof(type))                                          \
        } else if ((height) == 1) {                                                       \
            TILES(type, 1, 4, b_col)                                                      \
        }                                                                                 \
        TILES(type, height, 1, b_col)                                                     \
    }

#define SMALL_MATMUL(suffix, type)                                                        \
    PER_CPU LOOP(small_matmul_##suffix) {                                                 \
        Py_ssize_t rows = count[1], inner = count[2], columns = count[3];                 \
        Py_ssize_t a_row = steps[3], a_col = steps[4];                                    \
        const volatile Py_ssize_t *depth = count + 2;                                     \
        type packed[PACKED_ELEMENTS];                                                     \
        for (Py_ssize_t batch = 0; batch < count[0]; batch++) {                           \
            const char *a = args[0] + batch * steps[0], *b = args[1] + batch * steps[1];  \
            type *out = (type *)(args[2] + batch * steps[2]);                             \
            Py_ssize_t b_row = steps[5], b_col = steps[6], i = 0;                         \
            if (inner == 1 && (rows == 1 ? b_col : columns == 1 ? a_row : 0) == sizeof(type)) { \
                const type *vector = (const type *)(rows == 1 ? b : a), scale = *(const type *)(rows == 1 ? a : b); \
                INDEPENDENT for (Py_ssize_t j = 0; j < rows * columns; j++) out[j] = 0 + scale * vector[j]; \
                continue;                                                                 \
            }                                                                             \
            if (b_col != sizeof(type) && rows >= 4 && columns >= 4 && inner * columns <= PACKED_ELEMENTS) { \
                for (Py_ssize_t k = 0; k < inner; k++)                                    \
                    UNROLL(4) for (Py_ssize_t j = 0; j < columns; j++)                    \
                        packed[k * columns + j] = *(const type *)(b + k * b_row + j * b_col); \
                b = (const char *)packed, b_col = sizeof(type), b_row = columns * b_col;  \
            }                                                                             \
            ROWS(type, 4)                                                                 \
            ROWS(type, 1)                                                                 \
        }                                                                                 \
    }
SMALL_MATMUL(f32, float)
SMALL_MATMUL(f64, double)
