/* Loops over a whole lane, (x, y, out), that carry a value of double precision along it. They start
 * from the far end if the int at `data` is set. */
#include "pyautograd/_C/kernels/loop.h"
#include <math.h>

typedef struct { double re, im; } Pair;
static inline Pair pair_add(Pair a, Pair b) { return (Pair){a.re + b.re, a.im + b.im}; }
static inline Pair pair_mul(Pair a, Pair b) {
    return (Pair){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}
#define plain_add(a, b) ((a) + (b))
#define plain_mul(a, b) ((a) * (b))

/* `first` gives the first result and `next` the others, from `x`, `y` and what was carried. */
#define SCAN(name, type, wide, first, next)                                                 \
    LOOP(name) {                                                                            \
        Py_ssize_t n = *count, way = *(int *)data ? -1 : 1, i = way < 0 ? n - 1 : 0;        \
        if (n == 0) return;                                                                 \
        wide carried = AT(type, 2, i) = first;                                              \
        while (i += way, --n) AT(type, 2, i) = carried = next;                              \
    }
#define X(type) AT(type, 0, i)
#define Y(type) AT(type, 1, i)
#define LAST_X(type) AT(type, 0, i - way)

#define SCANS(suffix, type, wide, add, mul, zero, one)                                      \
    SCAN(running_sum_##suffix, type, wide, X(type), add(carried, X(type)))                  \
    SCAN(running_product_##suffix, type, wide, X(type), mul(carried, X(type)))              \
    SCAN(product_before_##suffix, type, wide, one, mul(carried, LAST_X(type)))              \
    SCAN(recurrence_##suffix, type, wide, Y(type), add(mul(carried, X(type)), Y(type)))     \
    SCAN(delay_##suffix, type, wide, zero, LAST_X(type))
SCANS(i64, uint64_t, uint64_t, plain_add, plain_mul, 0, 1)
SCANS(f32, float, double, plain_add, plain_mul, 0, 1)
SCANS(f64, double, double, plain_add, plain_mul, 0, 1)
SCANS(c128, Pair, Pair, pair_add, pair_mul, ((Pair){0, 0}), ((Pair){1, 0}))

#define BY_KIND(name) {name##_i64, name##_f32, name##_f64, name##_c128}
static const LoopFunction RUNNING_SUM[4] = BY_KIND(running_sum), DELAY[4] = BY_KIND(delay),
    RUNNING_PRODUCT[4] = BY_KIND(running_product), PRODUCT_BEFORE[4] = BY_KIND(product_before),
    RECURRENCE[4] = BY_KIND(recurrence);

/* Not over a lane. (total, x, total): multiplies a double by the elements, through the loop at `data`.
 * A dense run goes in several partial products, unless one of those nears the end of the range. */
#define PARTIAL_PRODUCTS 16
#define PRODUCT(suffix, type)                                                               \
    PER_CPU LOOP(product_##suffix) {                                                        \
        const Loop *in_order = data;                                                        \
        const type *x = (const type *)args[1];                                              \
        Py_ssize_t n = *count, i = 0;                                                       \
        if (steps[0] == 0 && steps[1] == sizeof(type) && n >= 4 * PARTIAL_PRODUCTS) {       \
            double parts[PARTIAL_PRODUCTS], least[PARTIAL_PRODUCTS], total = 1;             \
            int is_safe = 1;                                                                \
            for (int k = 0; k < PARTIAL_PRODUCTS; k++) parts[k] = least[k] = 1;             \
            for (; i + PARTIAL_PRODUCTS <= n; i += PARTIAL_PRODUCTS)                        \
                for (int k = 0; k < PARTIAL_PRODUCTS; k++) {                                \
                    parts[k] *= x[i + k];                                                   \
                    least[k] = fabs(parts[k]) < least[k] ? fabs(parts[k]) : least[k];       \
                }                                                                           \
            for (int k = 0; k < PARTIAL_PRODUCTS; k++) {                                    \
                total *= parts[k];                                                          \
                is_safe &= least[k] > 1e-290 && fabs(total) > 1e-290 && fabs(total) < 1e290; \
            }                                                                               \
            if (is_safe) *(double *)args[0] *= total;                                       \
            else i = 0;                                                                     \
        }                                                                                   \
        n -= i;                                                                             \
        if (n) in_order->function((char *[]){args[0], args[1] + i * steps[1], args[2]}, &n, steps, in_order->data); \
    }
PRODUCT(f32, float)
PRODUCT(f64, double)
static const LoopFunction PRODUCT_LOOPS[2] = {product_f32, product_f64};
