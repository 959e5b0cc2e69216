/* Operators on small arrays, whose elements are values of a trace, in C order.
 *
 * Straight-line code runs only as fast as it can be fetched. So a product of float64 matrices works
 * on packed rows or columns, and an elementwise operator keeps the packing that it finds. Packing
 * changes no bits. */
#ifndef PYAUTOGRAD_ARRAYS_H
#define PYAUTOGRAD_ARRAYS_H
#include "pyautograd/_C/program/native/formulas.h"

enum { LARGEST_ORDER = 6, MOST_ELEMENTS = LARGEST_ORDER * LARGEST_ORDER, PACKED_FROM = 8 };

static inline int type_with(int lanes) { return lanes == 4 ? F64X4 : lanes == 2 ? F64X2 : F64; }

/* The widest pack of float64 that `count` elements fill. */
static inline int lanes_within(const Trace *t, int count) { return count >= 4 && t->vector_bytes >= 32 ? 4 : count >= 2 ? 2 : 1; }

/* Whether the elements are neighbouring lanes of one value. */
static inline int is_pack(const Trace *t, const Ref *x, int step, int lanes) {
    for (int i = 1; i < lanes; i++)
        if (x[i * step] != x[0] + i) return 0;
    return LANE_OF(x[0]) + lanes <= (Ref)lanes_of(maker_of(t, x[0])->type);
}

static Ref pack(Trace *t, const Ref *x, int step, int lanes) {
    int is_uniform = 1;
    if (is_pack(t, x, step, lanes)) return x[0];
    for (int i = 1; i < lanes; i++) is_uniform &= x[i * step] == x[0];
    if (is_uniform) return operate2(t, OP_SPLAT, type_with(lanes), x[0], 0);
    Ref low = pack(t, x, step, lanes / 2), high = pack(t, x + lanes / 2 * step, step, lanes / 2);
    return operate2(t, OP_JOIN, type_with(lanes), low, high);
}

/* Roughly the instructions. A pack of invariants is made once. */
static int cost_to_pack(const Trace *t, const Ref *x, int step, int lanes) {
    int invariant = 1;
    for (int i = 0; i < lanes; i++) invariant &= is_invariant(maker_of(t, x[i * step]));
    return invariant || is_pack(t, x, step, lanes) ? 0 : lanes + lanes / 2 - 1;
}

static void load_elements(Trace *t, int type, int flags, uint32_t buffer, uint32_t version, const Py_ssize_t *offsets, int count, Ref *out) {
    for (int i = 0, lanes; i < count; i += lanes) {
        lanes = type == F64 && count >= PACKED_FROM ? lanes_within(t, count - i) : 1;
        for (int k = 1; k < lanes; k++)
            if (offsets[i + k] != offsets[i] + 8 * k) lanes = 1;
        Ref loaded = load_from(t, lanes > 1 ? type_with(lanes) : type, flags, buffer, offsets[i], version);
        for (int k = 0; k < lanes; k++) out[i + k] = loaded + k;
    }
}

static void store_elements(Trace *t, int type, uint32_t buffer, const Py_ssize_t *offsets, int count, const Ref *x) {
    for (int i = 0, lanes; i < count; i += lanes) {
        lanes = lanes_within(t, count - i);
        if (!is_pack(t, x + i, 1, lanes)) lanes = 1;
        for (int k = 1; k < lanes; k++)
            if (offsets[i + k] != offsets[i] + 8 * k) lanes = 1;
        push(t, OP_STORE, lanes > 1 ? type_with(lanes) : type, 0, x[i], buffer, offsets[i]);
    }
}

/* Finds where in `x` the lanes of the value at `first` are. Returns their number, if all are there. */
static int find_lanes(const Trace *t, const Ref *x, int count, int first, const Ref *done, int *where) {
    int lanes = LANE_OF(x[first]) ? 1 : lanes_of(maker_of(t, x[first])->type);
    where[0] = first;
    for (int lane = 1; lane < lanes; lane++) {
        for (where[lane] = 0; where[lane] < count && (x[where[lane]] != x[first] + lane || done[where[lane]]);) where[lane]++;
        if (where[lane] == count) return 1;
    }
    return lanes;
}

/* `y` and `z` are NULL for a formula that does not take them. */
static void map_elements(Trace *t, int formula, int type, int count, const Ref *x, const Ref *y, const Ref *z, Ref *out) {
    int may_pack = count > 1 && type == F64 && formula != FORMULA_copy && !z && formula_kind(formula) == ARITHMETIC;
    memset(out, 0, count * sizeof *out);
    for (int i = 0; i < count; i++) {
        int where[4], lanes = 1, zeros = 0;
        Ref xs[4], ys[4];
        if (out[i]) continue;
        if (may_pack && (lanes = find_lanes(t, x, count, i, out, where)) == 1 && y) lanes = find_lanes(t, y, count, i, out, where);
        for (int k = 0; lanes > 1 && k < lanes; k++) {
            xs[k] = x[where[k]], ys[k] = y ? y[where[k]] : 0;
            zeros += formula == FORMULA_add && t->drops_zeros && (is_exactly(t, xs[k], 0) || is_exactly(t, ys[k], 0));
        }
        if (lanes == 1 || zeros) { /* adding a zero then folds away, whatever the width of the target */
            out[i] = apply_formula(t, formula, type, x[i], y ? y[i] : 0, z ? z[i] : 0);
            continue;
        }
        Ref first = pack(t, xs, 1, lanes), second = y ? pack(t, ys, 1, lanes) : 0;
        Ref result = apply_formula(t, formula, type_with(lanes), first, second, 0);
        for (int k = 0; k < lanes; k++) out[where[k]] = result + k;
    }
}

typedef struct { Ref *at; int row, column; } Matrix; /* the steps to the next row and column */
static inline Matrix transposed(Matrix m) { return (Matrix){m.at, m.column, m.row}; }

static int cost_by_rows(const Trace *t, Matrix b, int rows, int inner, int columns) {
    int cost = 0;
    for (int j = 0, lanes; j < columns; j += lanes) {
        lanes = lanes_within(t, columns - j);
        cost += 2 * rows * inner;
        for (int k = 0; k < inner; k++) cost += cost_to_pack(t, b.at + k * b.row + j * b.column, b.column, lanes);
    }
    return cost;
}

static void multiply_matrices(Trace *t, int element, Ref *left, Ref *right, Ref *product, int rows, int inner, int columns) {
    Matrix a = {left, inner, 1}, b = {right, columns, 1}, out = {product, columns, 1}, first = a;
    int packs = element == F64 && rows * inner * columns >= 2 * PACKED_FROM, count = rows;
    if (packs && cost_by_rows(t, transposed(a), columns, inner, rows) < cost_by_rows(t, b, rows, inner, columns))
        a = transposed(b), b = transposed(first), out = transposed(out), rows = columns, columns = count;
    for (int j = 0, lanes; j < columns; j += lanes) {
        lanes = packs ? lanes_within(t, columns - j) : 1;
        int type = lanes > 1 ? type_with(lanes) : element;
        for (int i = 0; i < rows; i++) {
            Ref total = 0;
            for (int k = 0; k < inner; k++) {
                Ref row = pack(t, b.at + k * b.row + j * b.column, b.column, lanes);
                Ref factor = pack(t, a.at + i * a.row + k * a.column, 0, lanes);
                total = k ? operate(t, OP_FMA, type, factor, row, total) : DO(MUL, factor, row);
            }
            for (int lane = 0; lane < lanes; lane++) out.at[i * out.row + (j + lane) * out.column] = total + lane;
        }
    }
}

/* In float64, and in order, as the kernel adds a short run. */
static Ref sum_elements(Trace *t, int element, const Ref *x, int count, int divisor) {
    int type = F64;
    Ref total = convert_element(t, x[0], 0, type, 0);
    for (int i = 1; i < count; i++) total = DO(ADD, total, convert_element(t, x[i], 0, type, 0));
    return convert_element(t, DO(DIV, total, NUMBER_OF(divisor)), 0, element, 0);
}

/* The largest term is left out of the sum, so that log1p keeps the digits of the others. */
static Ref logsumexp_elements(Trace *t, int type, const Ref *x, int count) {
    Ref largest = x[0], others[MOST_ELEMENTS], total = NUMBER_OF(-0.0);
    for (int i = 1; i < count; i++) {
        Ref is_larger = DO(LT, largest, x[i]);
        others[i] = CHOOSE(is_larger, largest, x[i]), largest = CHOOSE(is_larger, x[i], largest);
    }
    Ref shift = DO(AND, FORMULA(isfinite, largest), largest);
    for (int i = 1; i < count; i++) total = DO(ADD, total, FORMULA(exp, DO(SUB, others[i], shift)));
    return count > 1 ? DO(ADD, largest, FORMULA(log1p, total)) : largest;
}

/* Where the squares leave the range of a double, only the kernel scales them. */
static Ref norm_elements(Trace *t, int element, const Ref *x, int count) {
    int type = F64;
    Ref squares = NUMBER_OF(-0.0), bits = NUMBER_OF(0);
    for (int i = 0; i < count; i++) {
        Ref wide = convert_element(t, x[i], 0, type, 0);
        squares = DO(ADD, squares, DO(MUL, wide, wide)), bits = i ? DO(OR, bits, wide) : wide;
    }
    Ref is_tiny = DO(AND, DO(LT, squares, NUMBER_OF(1e-290)), DO(NE, bits, NUMBER_OF(0)));
    exit_if(t, type, DO(OR, is_tiny, DO(LT, NUMBER_OF(1e290), squares)), NEEDS_REPLAY);
    return convert_element(t, DO(SQRT, squares, 0), 0, element, 0);
}

/* Zero or NaN where a pivot should be: the kernel raises the error, or gives its infinities. */
static inline void require_positive(Trace *t, int type, Ref x) {
    exit_if(t, type, FORMULA(logical_not, DO(LT, NUMBER_OF(0), x)), NEEDS_REPLAY);
}

static inline void swap_if(Trace *t, int type, Ref mask, Ref *x, Ref *y, int count) {
    for (int j = 0; j < count; j++) {
        Ref upper = CHOOSE(mask, y[j], x[j]);
        y[j] = CHOOSE(mask, x[j], y[j]), x[j] = upper;
    }
}

static inline void subtract_multiple(Trace *t, int type, Ref *row, Ref factor, const Ref *other, int count) {
    for (int j = 0; j < count; j++) row[j] = DO(SUB, row[j], DO(MUL, factor, other[j]));
}

/* Gaussian elimination with partial pivoting, and no branch: a row changes places with the pivot's
 * if its entry is larger. Returns the sign of the permutation. */
static Ref eliminate_elements(Trace *t, int type, Ref *a, int n, Ref *b, int columns) {
    Ref sign = NUMBER_OF(1);
    for (int k = 0; k < n; k++) {
        for (int i = k + 1; i < n; i++) {
            Ref is_larger = DO(LT, SIZE_OF(a[k * n + k]), SIZE_OF(a[i * n + k]));
            swap_if(t, type, is_larger, a + k * n + k, a + i * n + k, n - k);
            swap_if(t, type, is_larger, b + k * columns, b + i * columns, columns);
            sign = DO(XOR, sign, DO(AND, is_larger, NUMBER_OF(-0.0)));
        }
        require_positive(t, type, SIZE_OF(a[k * n + k]));
        for (int i = k + 1; i < n; i++) {
            Ref factor = DO(DIV, a[i * n + k], a[k * n + k]);
            subtract_multiple(t, type, a + i * n + k + 1, factor, a + k * n + k + 1, n - k - 1);
            subtract_multiple(t, type, b + i * columns, factor, b + k * columns, columns);
        }
    }
    return sign;
}

static void substitute_elements(Trace *t, int type, const Ref *a, int n, Ref *b, int columns, int upper, int unit_diagonal) {
    for (int step = 0; step < n; step++) {
        int i = upper ? n - 1 - step : step;
        Ref *row = b + i * columns;
        for (int k = upper ? i + 1 : 0; k < (upper ? n : i); k++) subtract_multiple(t, type, row, a[i * n + k], b + k * columns, columns);
        for (int j = 0; j < columns && !unit_diagonal; j++) row[j] = DO(DIV, row[j], a[i * n + i]);
    }
}

static void cholesky_elements(Trace *t, int type, Ref *a, int n) {
    for (int i = 0; i < n; i++)
        for (int j = 0; j <= i; j++) {
            Ref total = a[i * n + j];
            for (int k = 0; k < j; k++) subtract_multiple(t, type, &total, a[i * n + k], a + j * n + k, 1);
            if (j < i) a[i * n + j] = DO(DIV, total, a[j * n + j]), a[j * n + i] = NUMBER_OF(0);
            else require_positive(t, type, total), a[i * n + i] = DO(SQRT, total, 0);
        }
}

/* `out` gets the sign and the logarithm. */
static void slogdet_elements(Trace *t, int type, Ref *a, int n, Ref *out) {
    Ref logarithms[LARGEST_ORDER];
    out[0] = eliminate_elements(t, type, a, n, a, 0);
    for (int k = 0; k < n; k++) {
        out[0] = DO(XOR, out[0], DO(AND, a[k * n + k], NUMBER_OF(-0.0)));
        logarithms[k] = apply_formula(t, FORMULA_log, F64, convert_element(t, SIZE_OF(a[k * n + k]), 0, F64, 0), 0, 0);
    }
    out[1] = convert_element(t, sum_elements(t, F64, logarithms, n, 1), 0, type, 0);
}
#endif
