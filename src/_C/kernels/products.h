/* Products of small matrices, for which a call into BLAS costs more than the arithmetic.
 * The arguments are those of NumPy's matmul loop: counts (batch, rows, inner, columns), three
 * batch steps, and then the row and column step of each matrix. */
#include "pyautograd/_C/kernels/loop.h"

#define SMALL_MATMUL(suffix, type)                                                        \
    PER_CPU LOOP(small_matmul_##suffix) {                                                 \
        Py_ssize_t rows = count[1], inner = count[2], columns = count[3];                 \
        Py_ssize_t a_row = steps[3], a_col = steps[4], b_row = steps[5], b_col = steps[6]; \
        for (Py_ssize_t batch = 0; batch < count[0]; batch++) {                           \
            const char *a = args[0] + batch * steps[0], *b = args[1] + batch * steps[1];  \
            type *out = (type *)(args[2] + batch * steps[2]);                             \
            for (Py_ssize_t i = 0; i < rows; i++, a += a_row, out += columns) {           \
                Py_ssize_t j = 0;                                                         \
                for (; j + 4 <= columns; j += 4) {                                        \
                    type total[4] = {0};                                                  \
                    const char *column = b + j * b_col;                                   \
                    if (b_col == sizeof(type))                                            \
                        for (Py_ssize_t k = 0; k < inner; k++, column += b_row)           \
                            UNROLL(4) for (int c = 0; c < 4; c++)                         \
                                total[c] += *(const type *)(a + k * a_col) * ((const type *)column)[c]; \
                    else                                                                  \
                        for (Py_ssize_t k = 0; k < inner; k++, column += b_row)           \
                            UNROLL(4) for (int c = 0; c < 4; c++)                         \
                                total[c] += *(const type *)(a + k * a_col) * *(const type *)(column + c * b_col); \
                    for (int c = 0; c < 4; c++) out[j + c] = total[c];                    \
                }                                                                         \
                for (; j < columns; j++) {                                                \
                    type total = 0;                                                       \
                    for (Py_ssize_t k = 0; k < inner; k++)                                \
                        total += *(const type *)(a + k * a_col) * *(const type *)(b + k * b_row + j * b_col); \
                    out[j] = total;                                                       \
                }                                                                         \
            }                                                                             \
        }                                                                                 \
    }
SMALL_MATMUL(f32, float)
SMALL_MATMUL(f64, double)
