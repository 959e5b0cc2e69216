/* The exponential of a small matrix, by Taylor's series with scaling and squaring. */
#include <math.h>
#include <string.h>

enum {
    EXP_MOST_ROWS = 12,
    EXP_MOST_SQUARINGS = 4, /* each may double the error, so a larger norm needs a finer method */
    EXP_DEGREE = 23         /* the next term of a matrix of norm 1 is below 1e-23 */
};

static inline void square_product(const double *a, const double *b, double *restrict out, int n) {
    for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++) {
            double total = 0;
            for (int k = 0; k < n; k++) total += a[i * n + k] * b[k * n + j];
            out[i * n + j] = total;
        }
}

/* Overwrites `a`, or gives 0 if its norm is too large or is not a number. */
static int small_exponential(double *a, int n) {
    double powers[4][EXP_MOST_ROWS * EXP_MOST_ROWS], product[EXP_MOST_ROWS * EXP_MOST_ROWS];
    double weights[EXP_DEGREE + 1] = {1};
    int squarings = 0, size = n * n;
    for (int i = 0; i < n; i++) {
        double norm = 0;
        for (int j = 0; j < n; j++) norm += fabs(a[i * n + j]);
        if (!(norm <= 1 << EXP_MOST_SQUARINGS)) return 0;
        while (norm > 1 << squarings) squarings++;
    }
    for (int k = 1; k <= EXP_DEGREE; k++) weights[k] = weights[k - 1] / k;
    for (int i = 0; i < size; i++) powers[0][i] = a[i] / (1 << squarings), product[i] = 0;
    for (int k = 1; k < 4; k++) square_product(powers[k - 1], powers[0], powers[k], n);
    /* Horner's rule in the fourth power, whose coefficients are cubics. */
    for (int k = EXP_DEGREE - 3; k >= 0; k -= 4) {
        for (int i = 0; i < size; i++)
            a[i] = product[i] + weights[k + 3] * powers[2][i] + weights[k + 2] * powers[1][i]
                   + weights[k + 1] * powers[0][i];
        for (int i = 0; i < n; i++) a[i * n + i] += weights[k];
        if (k) square_product(a, powers[3], product, n);
    }
    while (squarings--) {
        square_product(a, a, product, n);
        memcpy(a, product, size * sizeof *a);
    }
    return 1;
}
