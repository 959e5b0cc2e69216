/* Loops over a whole lane, (values, positions), that compare its elements. NaN counts as the most
 * extreme, or in a sort as the largest; of equal values, the first comes first. */
#include "pyautograd/_C/kernels/loop.h"

#define FEW 32

#define POSITION_OF(name, type, beats)                                                      \
    LOOP(name) {                                                                            \
        Py_ssize_t found = 0, n = *count;                                                   \
        type best = AT(type, 0, 0);                                                         \
        for (Py_ssize_t i = 1; i < n && best == best; i++) {                                \
            type x = AT(type, 0, i);                                                        \
            if (!(best beats x)) best = x, found = i;                                       \
        }                                                                                   \
        *(int64_t *)args[1] = found;                                                        \
    }

/* The same down the columns of dense matrices, (values, positions), a band of columns at a time.
 * `count` has their number and shape. `whole` is as wide as `type`, so that one mask serves both. */
#define COLUMN_BAND 512
#define POSITIONS_DOWN(name, type, whole, beats)                                            \
    PER_CPU LOOP(name) {                                                                    \
        const Py_ssize_t rows = count[1], columns = count[2];                               \
        type best[COLUMN_BAND];                                                             \
        whole found[COLUMN_BAND];                                                           \
        for (Py_ssize_t matrix = 0; matrix < count[0]; matrix++)                            \
            for (Py_ssize_t j = 0; j < columns; j += COLUMN_BAND) {                         \
                const Py_ssize_t n = columns - j < COLUMN_BAND ? columns - j : COLUMN_BAND; \
                const type *x = (const type *)args[0] + matrix * rows * columns + j;        \
                for (Py_ssize_t k = 0; k < n; k++) best[k] = x[k], found[k] = 0;            \
                for (whole row = 1; row < rows; row++)                                      \
                    for (Py_ssize_t k = 0; k < n; k++) {                                    \
                        const type value = x[row * columns + k], old = best[k];             \
                        const whole wins = -(whole)(!(old beats value) & (old == old));     \
                        best[k] = wins ? value : old;                                       \
                        found[k] = (found[k] & ~wins) | (row & wins);                       \
                    }                                                                       \
                for (Py_ssize_t k = 0; k < n; k++) ((int64_t *)args[1])[matrix * columns + j + k] = found[k]; \
            }                                                                               \
    }
POSITIONS_DOWN(least_down_f32, float, int32_t, <=) POSITIONS_DOWN(greatest_down_f32, float, int32_t, >=)
POSITIONS_DOWN(least_down_f64, double, int64_t, <=) POSITIONS_DOWN(greatest_down_f64, double, int64_t, >=)
static const LoopFunction COLUMN_LOOPS[2][2] = {{least_down_f32, least_down_f64}, {greatest_down_f32, greatest_down_f64}};

/* The last position, up to each one, of the extreme so far. */
#define RECORDS(name, type, reaches)                                                        \
    LOOP(name) {                                                                            \
        const Py_ssize_t n = *count, in_step = steps[0], out_step = steps[1];               \
        char *in = args[0], *out = args[1];                                                 \
        type best = n ? *(type *)in : 0;                                                    \
        for (Py_ssize_t i = 0, found = 0; i < n; i++, in += in_step, out += out_step) {     \
            type x = *(type *)in;                                                           \
            if (x reaches best || x != x) best = x, found = i;                              \
            *(int64_t *)out = found;                                                        \
        }                                                                                   \
    }

#define BELOW(a, b) ((a) < (b) || ((b) != (b) && (a) == (a)))
#define ABOVE(a, b) BELOW(b, a)

/* An insertion sort that keeps only the first few: as many as `data` says, from 1 to FEW. */
#define ORDER(name, type, precedes, surely_not)                                             \
    LOOP(name) {                                                                            \
        type values[FEW];                                                                   \
        int64_t order[FEW];                                                                 \
        Py_ssize_t kept = *(Py_ssize_t *)data, n = *count, step = steps[0];                 \
        for (Py_ssize_t i = 0; i < n; i++) {                                                \
            type x = *(type *)(args[0] + i * step);                                         \
            Py_ssize_t j = i < kept ? i : kept - 1;                                         \
            if (i >= kept && (x surely_not values[j] || !precedes(x, values[j]))) continue; \
            for (; j > 0 && precedes(x, values[j - 1]); j--)                                \
                values[j] = values[j - 1], order[j] = order[j - 1];                         \
            values[j] = x, order[j] = i;                                                    \
        }                                                                                   \
        for (Py_ssize_t i = 0; i < kept; i++) AT(int64_t, 1, i) = order[i];                 \
    }

typedef struct { Py_ssize_t size, step; } Sequence;

/* (values, a sorted sequence, how many of its elements each value `follows`) */
#define SEARCH(name, type, follows)                                                         \
    LOOP(name) {                                                                            \
        Sequence sequence = *(Sequence *)data;                                              \
        for (Py_ssize_t i = 0; i < *count; i++) {                                           \
            type x = AT(type, 0, i);                                                        \
            Py_ssize_t low = 0;                                                             \
            for (Py_ssize_t left = sequence.size; left > 0; left /= 2) {                    \
                type probe = *(type *)(args[1] + (low + left / 2) * sequence.step);         \
                low += (left - left / 2) & -(Py_ssize_t)((x follows probe) | (x != x));     \
            }                                                                               \
            AT(int64_t, 2, i) = low;                                                        \
        }                                                                                   \
    }

/* (values, their rising order, position): the lower median of the numbers or, unless the int at
 * `data` says to ignore them, the first NaN. */
#define MIDDLE(name, type)                                                                  \
    LOOP(name) {                                                                            \
        Py_ssize_t numbers = 0;                                                             \
        for (Py_ssize_t i = 0; i < *count; i++) numbers += AT(type, 0, i) == AT(type, 0, i); \
        Py_ssize_t rank = numbers < *count && !*(int *)data ? numbers : (numbers - 1) / 2;  \
        *(int64_t *)args[2] = AT(int64_t, 1, rank);                                         \
    }

#define RANKS(suffix, type)                                                                 \
    POSITION_OF(least_##suffix, type, <=) POSITION_OF(greatest_##suffix, type, >=)          \
    RECORDS(lows_##suffix, type, <=) RECORDS(highs_##suffix, type, >=)                      \
    ORDER(rising_##suffix, type, BELOW, >=) ORDER(falling_##suffix, type, ABOVE, <=)        \
    SEARCH(left_##suffix, type, >) SEARCH(right_##suffix, type, >=) MIDDLE(middle_##suffix, type)
RANKS(i64, int64_t)
RANKS(f32, float)
RANKS(f64, double)

#define BY_KIND(name) {name##_i64, name##_f32, name##_f64}
static const LoopFunction POSITION_LOOPS[2][3] = {BY_KIND(least), BY_KIND(greatest)},
                          RECORD_LOOPS[2][3] = {BY_KIND(lows), BY_KIND(highs)},
                          ORDER_LOOPS[2][3] = {BY_KIND(rising), BY_KIND(falling)},
                          SEARCH_LOOPS[2][3] = {BY_KIND(left), BY_KIND(right)},
                          MIDDLE_LOOPS[3] = BY_KIND(middle);
