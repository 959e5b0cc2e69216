/* The interpreter for the instructions that need no Python. */
#include "pyautograd/_C/program/instructions.h"

#define OPERANDS(type)                                                                    \
    type *a = (type *)LOCATE(next->at[0]), *b = (type *)LOCATE(next->at[1]),              \
         *out = (type *)LOCATE(next->at[2])
#define OVER(n, type, first, second, value)                                               \
    INDEPENDENT for (Py_ssize_t i = 0; i < (n); i++) { type x = first, y = second; (void)y; out[i] = value; }
#define NEST(type, inner)                                                                 \
    for (Py_ssize_t k = 0; k < g.shape[0]; k++) {                                         \
        char *p = first + k * g.strides[0][0], *q = second + k * g.strides[0][1],         \
             *r = third + k * g.strides[0][2];                                            \
        for (Py_ssize_t j = g.shape[1]; j > 0; j--) {                                     \
            type *a = (type *)p, *b = (type *)q, *out = (type *)r;                        \
            inner;                                                                        \
            p += g.strides[1][0], q += g.strides[1][1], r += g.strides[1][2];             \
        }                                                                                 \
    }
#define STRIDED(type, value)                                                              \
    UNROLL(2) for (Py_ssize_t i = 0; i < n; i++) {                                        \
        type x = *(type *)((char *)a + i * sa), y = *(type *)((char *)b + i * sb);        \
        (void)y;                                                                          \
        *(type *)((char *)out + i * so) = value;                                          \
    }
#define NESTED_FUNCTION(name, type, value)                                                \
    PER_CPU static void name(const Geometry *geometry, char *first, char *second, char *third) { \
        const Geometry g = *geometry;                                                     \
        const Py_ssize_t n = g.shape[2], sa = g.strides[2][0], sb = g.strides[2][1],      \
                         so = g.strides[2][2], size = sizeof(type);                       \
        if (so == size && sa == size && sb == size) NEST(type, OVER(n, type, a[i], b[i], value)) \
        else if (so == size && sa == size && sb == 0) NEST(type, type held = *b; OVER(n, type, a[i], held, value)) \
        else if (so == size && sa == 0 && sb == size) NEST(type, type held = *a; OVER(n, type, held, b[i], value)) \
        else NEST(type, STRIDED(type, value))                                             \
    }
#define CASES(operation, wide, type, value)                                               \
    case DIRECT(operation, SCALARS, wide): { OPERANDS(type); OVER(1, type, *a, *b, value) break; } \
    case DIRECT(operation, VECTORS, wide): { OPERANDS(type); OVER(detail, type, a[i], b[i], value) break; } \
    case DIRECT(operation, VECTOR_SCALAR, wide): {                                        \
        OPERANDS(type); type held = *b; OVER(detail, type, a[i], held, value) break;      \
    }                                                                                     \
    case DIRECT(operation, SCALAR_VECTOR, wide): {                                        \
        OPERANDS(type); type held = *a; OVER(detail, type, held, b[i], value) break;      \
    }                                                                                     \
    case DIRECT(operation, NESTED, wide): {                                               \
        OPERANDS(char); nested_##operation##_##type(geometries + detail, a, b, out); break; \
    }

/* A copy has its one input twice. */
#define EACH_OPERATION(X) \
    X(DIRECT_ADD, x + y) X(DIRECT_SUB, x - y) X(DIRECT_MUL, x * y) X(DIRECT_DIV, x / y) X(DIRECT_COPY, x)
#define BOTH_FUNCTIONS(operation, value) \
    NESTED_FUNCTION(nested_##operation##_float, float, value) NESTED_FUNCTION(nested_##operation##_double, double, value)
#define BOTH_CASES(operation, value) CASES(operation, 0, float, value) CASES(operation, 1, double, value)

/* out = a @ b. The shape is (rows, inner, columns), and the rows of b and of out have no gaps.
 * A tile's totals stay in registers. `depth` is volatile, or GCC would vectorise along it. */
#define TILES(type, height, width)                                                        \
    for (; i + height <= rows; i += height) {                                             \
        type total[height][width] = {{0}};                                                \
        const char *left = a + i * a_row, *right = b + j * sizeof(type);                  \
        for (Py_ssize_t k = 0; k < *depth; k++, left += a_column, right += b_row)         \
            UNROLL(4) for (int r = 0; r < height; r++)                                    \
                UNROLL(16) for (int c = 0; c < width; c++)                                \
                    total[r][c] += *(const type *)(left + r * a_row) * ((const type *)right)[c]; \
        UNROLL(4) for (int r = 0; r < height; r++)                                        \
            UNROLL(16) for (int c = 0; c < width; c++) ((type *)out)[(i + r) * columns + j + c] = total[r][c]; \
    }
#define COLUMNS(type, height, width)                                                      \
    for (; j + width <= columns; j += width) {                                            \
        i = 0;                                                                            \
        TILES(type, height, width) TILES(type, 1, width)                                  \
    }
/* For one column, where both operands run along `inner`: each row adds in four lanes. */
#define DOTS(type, height)                                                                \
    for (; i + height <= rows; i += height) {                                             \
        type total[height][4] = {{0}};                                                    \
        const type *right = (const type *)b;                                              \
        Py_ssize_t k = 0;                                                                 \
        for (; k + 4 <= *depth; k += 4)                                                   \
            UNROLL(4) for (int r = 0; r < height; r++)                                    \
                UNROLL(4) for (int c = 0; c < 4; c++)                                     \
                    total[r][c] += ((const type *)(a + (i + r) * a_row))[k + c] * right[k + c]; \
        UNROLL(4) for (int r = 0; r < height; r++) memcpy(lanes[r], total[r], sizeof *lanes); \
        for (int r = 0; r < height; r++) {                                                \
            type sum = (lanes[r][0] + lanes[r][2]) + (lanes[r][1] + lanes[r][3]);         \
            for (Py_ssize_t c = k; c < *depth; c++) sum += ((const type *)(a + (i + r) * a_row))[c] * right[c]; \
            ((type *)out)[i + r] = sum;                                                   \
        }                                                                                 \
    }
#define PRODUCT_FUNCTION(type)                                                            \
    PER_CPU static void product_##type(const Geometry *g, const char *a, const char *b, char *restrict out) { \
        Py_ssize_t rows = g->shape[0], columns = g->shape[2], i = 0, j = 0;               \
        Py_ssize_t a_row = g->strides[0][0], a_column = g->strides[1][0], b_row = g->strides[1][1]; \
        const volatile Py_ssize_t *depth = g->shape + 1;                                  \
        if (columns == 1 && a_column == sizeof(type) && b_row == sizeof(type) && *depth >= 8) { \
            type lanes[4][4];                                                             \
            DOTS(type, 4) DOTS(type, 1)                                                   \
            return;                                                                       \
        }                                                                                 \
        if (columns == 1 && a_row == sizeof(type)) { /* the transposed product has a long row */ \
            const char *matrix = a;                                                       \
            const Py_ssize_t step = a_column;                                             \
            a = b, a_column = b_row, b = matrix, b_row = step, columns = rows, rows = 1;  \
        }                                                                                 \
        COLUMNS(type, 2, 16) COLUMNS(type, 4, 8) COLUMNS(type, 4, 4) COLUMNS(type, 4, 2) COLUMNS(type, 4, 1) \
    }

EACH_OPERATION(BOTH_FUNCTIONS)
PRODUCT_FUNCTION(float)
PRODUCT_FUNCTION(double)

static void nested_loop(const Geometry *g, char **data) {
    char *arguments[4];
    for (Py_ssize_t k = 0; k < g->shape[0]; k++)
        for (Py_ssize_t j = 0; j < g->shape[1]; j++) {
            for (int i = 0; i < 4; i++) arguments[i] = data[i] + k * g->strides[0][i] + j * g->strides[1][i];
            g->loop.function(arguments, g->shape + 2, g->strides[2], g->loop.data);
        }
}

/* Returns the first instruction that it cannot run. */
PER_CPU static const Instruction *interpret(
    const Instruction *next, char *const *bases, const Geometry *geometries
) {
    for (;; next++) {
        const Py_ssize_t detail = next->detail;
        switch (next->opcode) {
            EACH_OPERATION(BOTH_CASES)
            case RUN_TOTAL: *(double *)LOCATE(next->at[1]) = 0; /* fall through */
            case RUN_LOOP:
            case NESTED_LOOP: {
                const Geometry *g = geometries + detail;
                char *data[4] = {LOCATE(next->at[0]), LOCATE(next->at[1]), LOCATE(next->at[2]), LOCATE(next->at[3])};
                if (next->opcode != NESTED_LOOP) g->loop.function(data, g->shape + 2, g->strides[2], g->loop.data);
                else nested_loop(g, data);
                break;
            }
            case PRODUCT_F32: { OPERANDS(char); product_float(geometries + detail, a, b, out); break; }
            case PRODUCT_F64: { OPERANDS(char); product_double(geometries + detail, a, b, out); break; }
            default: return next;
        }
    }
}
