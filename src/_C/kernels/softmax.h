/* The steps of softmax and its relatives, each over one whole lane. The exponential between them
 * runs over many lanes at once, where it is fast however short they are. */
#include <math.h>
#include "pyautograd/_C/kernels/sums.h"

/* Runs `body` for each i, with constant steps where all the operands are dense. */
#define ALONG(type, dense, body)                                                            \
    if (dense) {                                                                            \
        const Py_ssize_t steps[3] = {sizeof(type), sizeof(type), sizeof(type)};             \
        INDEPENDENT for (Py_ssize_t i = 0; i < n; i++) body;                                \
    } else {                                                                                \
        for (Py_ssize_t i = 0; i < n; i++) body;                                            \
    }
#define DENSE(type, operand) (steps[operand] == sizeof(type))
#define LANE_LOOP(name) PER_CPU static void name( \
    char **lanes, const Py_ssize_t *count, const Py_ssize_t *steps, void *data)
#define OPERANDS(last) Py_ssize_t n = *count; char *const args[3] = {lanes[0], lanes[last > 0], lanes[last]}

/* Sets `top` to where the second operand, a probability, is near 1, or else to -1. The search
 * follows a test that vectorises. */
#define FIND_TOP(type)                                                                      \
    int has_top = 0;                                                                        \
    Py_ssize_t top = -1;                                                                    \
    ALONG(type, DENSE(type, 1), has_top |= AT(type, 1, i) > (type)0.75)                     \
    if (has_top) while (top++, !(AT(type, 1, top) > (type)0.75));

#define SUM_APART(type) {                                                                   \
    double term = AT(type, 0, i), is_top = term == 1;                                       \
    AT(double, 1, i) += term - is_top, AT(double, 2, i) += is_top; }

#define SOFTMAX(suffix, type)                                                               \
    /* (x, x - top[, top]). If `data` is set, top is kept, and is zero in place of an infinity. */ \
    LANE_LOOP(centre_##suffix) {                                                            \
        OPERANDS(1);                                                                        \
        type top = -INFINITY;                                                               \
        Py_ssize_t at = 0;                                                                  \
        if (DENSE(type, 0) && n >= LANES) {                                                 \
            type tops[LANES];                                                               \
            const type *x = (const type *)args[0];                                          \
            for (int k = 0; k < LANES; k++) tops[k] = top;                                  \
            for (; at + LANES <= n; at += LANES)                                            \
                for (int k = 0; k < LANES; k++) tops[k] = x[at + k] > tops[k] ? x[at + k] : tops[k]; \
            for (int k = 0; k < LANES; k++) top = tops[k] > top ? tops[k] : top;            \
        }                                                                                   \
        for (; at < n; at++) top = AT(type, 0, at) > top ? AT(type, 0, at) : top;           \
        if (data) *(type *)lanes[2] = top = isinf(top) ? 0 : top;                           \
        ALONG(type, DENSE(type, 0) && DENSE(type, 1), AT(type, 1, i) = AT(type, 0, i) - top) \
    }                                                                                       \
    LANE_LOOP(normalise_##suffix) {                                                         \
        OPERANDS(0);                                                                        \
        type total = run_sum_##suffix(args[0], n, steps[0]);                                \
        ALONG(type, DENSE(type, 0), AT(type, 0, i) /= total)                                \
    }                                                                                       \
    /* The largest term is 1, and adding much smaller ones to it would round them away. */  \
    static double log_total_##suffix(char *const *args, Py_ssize_t n, const Py_ssize_t *steps) { \
        double total = run_sum_##suffix(args[0], n, steps[0]), rest = 0;                    \
        if (!(1 <= total && total < 1.001)) return log(total);                              \
        for (Py_ssize_t i = 0; i < n; i++) rest += AT(type, 0, i) < 0.5 ? AT(type, 0, i) : 0; \
        return log1p(rest);                                                                 \
    }                                                                                       \
    /* (exponentials, centred values) */                                                    \
    LANE_LOOP(subtract_log_total_##suffix) {                                                \
        OPERANDS(1);                                                                        \
        type shift = log_total_##suffix(args, n, steps);                                    \
        ALONG(type, DENSE(type, 1), AT(type, 1, i) -= shift)                                \
    }                                                                                       \
    /* (exponentials, top) */                                                               \
    LOOP(add_log_total_##suffix) { *(type *)args[1] += log_total_##suffix(args, *count, steps); } \
    /* Not over a lane. (exponentials, the sum of those below 1, the count of the others) */ \
    LANE_LOOP(sum_apart_##suffix) {                                                         \
        OPERANDS(2);                                                                        \
        if (DENSE(type, 0) && DENSE(double, 1) && DENSE(double, 2)) {                       \
            const Py_ssize_t steps[3] = {sizeof(type), sizeof(double), sizeof(double)};     \
            INDEPENDENT for (Py_ssize_t i = 0; i < n; i++) SUM_APART(type)                  \
        } else {                                                                            \
            for (Py_ssize_t i = 0; i < n; i++) SUM_APART(type)                              \
        }                                                                                   \
    }                                                                                       \
    static int is_zero_##suffix(char *const *args, Py_ssize_t n, const Py_ssize_t *steps) { \
        for (Py_ssize_t i = 0; i < n; i++) if (AT(type, 0, i) != 0) return 0;               \
        return 1;                                                                           \
    }                                                                                       \
    /* See Note [Softmax gradients]. Sets the element at `top` to minus the rest. */ \
    static inline void balance_##suffix(char *lane, Py_ssize_t n, Py_ssize_t step, Py_ssize_t top) { \
        if (top < 0) return;                                                                \
        *(type *)(lane + top * step) = 0;                                                   \
        *(type *)(lane + top * step) = 0 - run_sum_##suffix(lane, n, step);                 \
    }                                                                                       \
    /* (gradient, softmax, result) */                                                       \
    LANE_LOOP(softmax_backward_##suffix) {                                                  \
        OPERANDS(2);                                                                        \
        int dense = DENSE(type, 0) && DENSE(type, 1) && DENSE(type, 2);                     \
        ALONG(type, dense, AT(type, 2, i) = AT(type, 0, i) * AT(type, 1, i))                \
        type mean = run_sum_##suffix(args[2], n, steps[2]);                                 \
        if (isnan(mean) && is_zero_##suffix(args, n, steps)) {                              \
            ALONG(type, dense, AT(type, 2, i) = 0)                                          \
            return;                                                                         \
        }                                                                                   \
        FIND_TOP(type)                                                                      \
        ALONG(type, dense, AT(type, 2, i) = AT(type, 1, i) * (AT(type, 0, i) - mean))       \
        balance_##suffix(args[2], n, steps[2], top);                                        \
    }                                                                                       \
    /* (gradient, softmax and then the result) */                                           \
    LANE_LOOP(log_softmax_backward_##suffix) {                                              \
        OPERANDS(1);                                                                        \
        type total = run_sum_##suffix(args[0], n, steps[0]);                                \
        if (total == 0) {                                                                   \
            ALONG(type, DENSE(type, 0) && DENSE(type, 1), AT(type, 1, i) = AT(type, 0, i))  \
            return;                                                                         \
        }                                                                                   \
        FIND_TOP(type)                                                                      \
        ALONG(type, DENSE(type, 0) && DENSE(type, 1),                                       \
              AT(type, 1, i) = AT(type, 0, i) - AT(type, 1, i) * total)                     \
        balance_##suffix(args[1], n, steps[1], top);                                        \
    }
SOFTMAX(f32, float)
SOFTMAX(f64, double)

/* The same steps on dense rows, a few at a time, so that memory is read and written once. */
enum { ROWS_SOFTMAX, ROWS_LOG_SOFTMAX, ROWS_LOGSUMEXP, ROWS_LOG_SOFTMAX_BACKWARD, ROWS_LOGSUMEXP_BACKWARD };
enum { LONGEST_ROW = 8192, ROW_BLOCK = 1024 };
typedef struct {
    int kind;
    char *x, *grad, *totals, *out; /* `totals` is the result of logsumexp */
    Py_ssize_t rows, length, per_chunk;
    Loop exp;
} Rows;

#define EACH_ROW for (Py_ssize_t r = 0, at = 0; r < count; r++, at += n)
#define ROW_STEP(loop, data, ...) loop((char *[]){__VA_ARGS__}, &n, steps, data)
#define IN_ROWS(suffix, type)                                                               \
    PER_CPU static void in_rows_##suffix(void *pointer, Py_ssize_t chunk) {                 \
        const Rows *job = pointer;                                                          \
        const Py_ssize_t n = job->length, steps[3] = {sizeof(type), sizeof(type), sizeof(type)}; \
        Py_ssize_t row = chunk * job->per_chunk, end = row + job->per_chunk, count = ROW_BLOCK / n + 1; \
        type terms[LONGEST_ROW];                                                            \
        for (end = end < job->rows ? end : job->rows; row < end; row += count) {            \
            count = count < end - row ? count : end - row;                                  \
            const Py_ssize_t size = count * n;                                              \
            type *x = (type *)job->x + row * n;                                             \
            type *out = job->kind == ROWS_LOGSUMEXP ? terms : (type *)job->out + row * n, *from = out, *to = out; \
            if (job->kind == ROWS_LOGSUMEXP) {                                              \
                EACH_ROW ROW_STEP(centre_##suffix, out, (char *)(x + at), (char *)(out + at), (char *)((type *)job->totals + row + r)); \
            } else if (job->kind == ROWS_LOGSUMEXP_BACKWARD) {                              \
                EACH_ROW {                                                                  \
                    const type total = ((type *)job->totals)[row + r];                      \
                    INDEPENDENT for (Py_ssize_t i = at; i < at + n; i++) out[i] = x[i] - total; \
                }                                                                           \
            } else if (job->kind == ROWS_LOG_SOFTMAX_BACKWARD) {                            \
                from = x;                                                                   \
            } else {                                                                        \
                EACH_ROW ROW_STEP(centre_##suffix, NULL, (char *)(x + at), (char *)(out + at)); \
                if (job->kind == ROWS_LOG_SOFTMAX) to = terms;                              \
            }                                                                               \
            for (Py_ssize_t i = 0, part; i < size; i += part) { /* while the next rows arrive */ \
                part = size - i < 128 ? size - i : 128;                                     \
                for (Py_ssize_t k = size + i; k < size + i + part && row + count < end; k += 64 / sizeof(type)) { \
                    PREFETCH(x + k);                                                        \
                    if (out != terms) PREFETCH(out + k);                                    \
                }                                                                           \
                job->exp.function((char *[]){(char *)(from + i), (char *)(to + i)}, &part, steps, job->exp.data); \
            }                                                                               \
            EACH_ROW switch (job->kind) {                                                   \
            case ROWS_SOFTMAX: ROW_STEP(normalise_##suffix, NULL, (char *)(out + at)); break; \
            case ROWS_LOG_SOFTMAX: ROW_STEP(subtract_log_total_##suffix, NULL, (char *)(terms + at), (char *)(out + at)); break; \
            case ROWS_LOGSUMEXP: ROW_STEP(add_log_total_##suffix, NULL, (char *)(terms + at), (char *)((type *)job->totals + row + r)); break; \
            case ROWS_LOG_SOFTMAX_BACKWARD: ROW_STEP(log_softmax_backward_##suffix, NULL, (char *)((type *)job->grad + row * n + at), (char *)(out + at)); break; \
            default: {                                                                      \
                const type scale = ((type *)job->grad)[row + r] / (type)run_sum_##suffix((char *)(out + at), n, sizeof(type)); \
                for (Py_ssize_t i = at; i < at + n; i++) out[i] *= scale;                   \
            } }                                                                             \
        }                                                                                   \
    }
IN_ROWS(f32, float)
IN_ROWS(f64, double)

#define BY_WIDTH(name) {name##_f32, name##_f64}
static const LoopFunction CENTRE[2] = BY_WIDTH(centre), NORMALISE[2] = BY_WIDTH(normalise),
    SUBTRACT_LOG_TOTAL[2] = BY_WIDTH(subtract_log_total), ADD_LOG_TOTAL[2] = BY_WIDTH(add_log_total),
    SUM_APART_LOOPS[2] = BY_WIDTH(sum_apart), SOFTMAX_BACKWARD[2] = BY_WIDTH(softmax_backward),
    LOG_SOFTMAX_BACKWARD[2] = BY_WIDTH(log_softmax_backward);
static void (*const ROW_LOOPS[2])(void *, Py_ssize_t) = BY_WIDTH(in_rows);
