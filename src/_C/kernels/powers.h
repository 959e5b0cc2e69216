/* Powers with one whole exponent. A vectorised `pow` is slow, and far slower on a negative base. */
#include "pyautograd/_C/kernels/special_loops.h"

#define POWER_BLOCK 256
#define OVER_POWERS for (Py_ssize_t i = 0; i < n; i++)

/* Products of doubles are exact enough from `least` to `most`.
 * `data` is the loop for any exponent. */
#define WHOLE_POWER(suffix, type, least, most)                                              \
    PER_CPU LOOP(whole_power_##suffix) {                                                    \
        const Loop *general = data;                                                         \
        const type exponent = AT(type, 1, 0);                                               \
        if (steps[1] != 0 || !(fabs(exponent) < 1e6) || exponent != (int)exponent) {        \
            general->function(args, count, steps, general->data);                           \
            return;                                                                         \
        }                                                                                   \
        if (exponent == 4 || exponent == -2) {                                              \
            (exponent == 4 ? AT_BEST_WIDTH(fourth_power_##suffix) : AT_BEST_WIDTH(inverse_square_##suffix))( \
                (char *[]){args[0], args[2]}, count, (Py_ssize_t[]){steps[0], steps[2]}, NULL); \
            return;                                                                         \
        }                                                                                   \
        const int whole = (int)exponent, multiplies = least <= whole && whole <= most;      \
        type copy[POWER_BLOCK], results[POWER_BLOCK];                                       \
        double factors[POWER_BLOCK], products[POWER_BLOCK];                                 \
        for (Py_ssize_t start = 0; start < *count; start += POWER_BLOCK) {                  \
            const Py_ssize_t n = *count - start < POWER_BLOCK ? *count - start : POWER_BLOCK, length = n; \
            const type *x = steps[0] == sizeof(type) ? &AT(type, 0, start) : copy;          \
            type *out = steps[2] == sizeof(type) ? &AT(type, 2, start) : results;           \
            if (x == copy) OVER_POWERS copy[i] = AT(type, 0, start + i);                    \
            if (multiplies) {                                                               \
                OVER_POWERS factors[i] = x[i], products[i] = whole & 1 ? x[i] : 1;          \
                for (int left = abs(whole) >> 1; left; left >>= 1)                          \
                    OVER_POWERS factors[i] *= factors[i], products[i] *= left & 1 ? factors[i] : 1; \
                if (whole < 0) INDEPENDENT OVER_POWERS out[i] = 1 / products[i];            \
                else INDEPENDENT OVER_POWERS out[i] = products[i];                          \
            } else {                                                                        \
                OVER_POWERS factors[i] = whole & 1 ? x[i] : 1, results[i] = fabs(x[i]);     \
                general->function((char *[]){(char *)results, (char *)&exponent, (char *)results}, &length, \
                                  (Py_ssize_t[]){sizeof(type), 0, sizeof(type)}, general->data); \
                INDEPENDENT OVER_POWERS out[i] = copysign(results[i], factors[i]);          \
            }                                                                               \
            if (out == results) OVER_POWERS AT(type, 2, start + i) = results[i];            \
        }                                                                                   \
    }
WHOLE_POWER(f32, float, -64, 64)
WHOLE_POWER(f64, double, -1, 2)
