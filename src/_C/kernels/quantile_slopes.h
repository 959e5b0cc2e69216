/* How a gamma or beta variate moves with its first shape, at a fixed quantile.
 *
 * In u = logit(x), a beta distribution has the density f = x^a y^b / B(a, b), where y = 1 - x. The
 * mass of its lower tail is f / K, for a continued fraction K, and the upper tail is the mirror
 * image. Holding that mass fixed gives du/da = -(d log f / da - d log K / da) / K, in which nothing
 * underflows. A gamma variate is b x in the limit of a large b.
 */
#include <math.h>
#include "pyautograd/_C/kernels/special.h"

#define NEARLY_NORMAL 1e9 /* shapes beyond which the fraction is long, and the normal limit exact */
#define GAMMA_LIMIT 1e60  /* a second shape that is infinite beside the first */

/* K, by Lentz's method, and `log_slope`, the derivative of log K in the direction (da, db). */
static double beta_fraction(double a, double b, double x, double y, double da, double db,
                            double tolerance, double *log_slope) {
    double lambda = a * y - b * x + 1, d_lambda = da * y - db * x, s = 1 / (a + 1);
    double fraction = a * s * lambda, slope = da * s / a + d_lambda / lambda;
    /* The reciprocals of the ratios of successive numerators and denominators, and the
     * derivatives of the logarithms of those ratios. */
    double over_c = 1 / fraction, over_e = 0, d_log_c = slope, d_log_e = 0;
    for (double m = 1; m < 1e5; m++) {
        double r = s, p = a + m - 1;
        s = 1 / (a + 2 * m + 1);
        double w = m * (b - m) * x * r, dw = (m * x * db - w * da) * r;
        double v = p * r * (p + b) * x, dv = (x * ((p + b) * da + p * (da + db)) - v * da) * r;
        double t = (a + m) * s, g = lambda + m * (1 + y);
        double above = w * v, d_above = dw * v + w * dv;
        double beside = m + w + t * g, d_beside = dw + (m + 1) * s * s * da * g + t * d_lambda;
        double c = beside + above * over_c, dc = d_beside + (d_above - above * d_log_c) * over_c;
        double e = beside + above * over_e, de = d_beside + (d_above - above * d_log_e) * over_e;
        over_c = 1 / c, over_e = 1 / e;
        d_log_c = dc * over_c, d_log_e = de * over_e;
        fraction *= c * over_e;
        slope += d_log_c - d_log_e;
        if (!(fabs(c * over_e - 1) > tolerance ||
              fabs(d_log_c - d_log_e) > tolerance * (fabs(slope) + fabs(d_log_c))))
            break;
    }
    *log_slope = slope;
    return fraction;
}

/* du/da, where `score` is d log f / da. */
static double logit_slope(double a, double b, double x, double y, double score, double tolerance) {
    double log_slope, fraction;
    if (a > NEARLY_NORMAL && b > NEARLY_NORMAL)
        return (1 - log(x * b / (y * a)) * b / (2 * (a + b))) / a;
    if (x * (b + 1) < y * (a + 1)) {
        fraction = beta_fraction(a, b, x, y, 1, 0, tolerance, &log_slope);
        return (log_slope - score) / fraction;
    }
    fraction = beta_fraction(b, a, y, x, 0, 1, tolerance, &log_slope);
    return (score - log_slope) / fraction;
}

/* dx/da for each gamma variate. */
static void gamma_slopes(const double *a, const double *x, double *out, Py_ssize_t count,
                         double tolerance) {
    for (Py_ssize_t i = 0; i < count; i++) {
        double score = log(x[i]) - digamma(a[i]);
        out[i] = x[i] * logit_slope(a[i], GAMMA_LIMIT, x[i] / GAMMA_LIMIT, 1, score, tolerance);
    }
}

/* The sum of a row but for element i. Only that of the largest element could cancel. */
static double others(const double *row, Py_ssize_t width, Py_ssize_t i, double total) {
    if (row[i] < total / 2) return total - row[i];
    double sum = 0;
    for (Py_ssize_t j = 0; j < width; j++) sum += j == i ? 0 : row[j];
    return sum;
}

/* dx/da / (1 - x) for the beta marginal of each coordinate of a Dirichlet variate. */
static void dirichlet_slopes(const double *a, const double *x, double *out, Py_ssize_t width,
                             double tolerance) {
    double total = 0, mass = 0;
    for (Py_ssize_t i = 0; i < width; i++) total += a[i], mass += x[i];
    double joint = digamma(total);
    for (Py_ssize_t i = 0; i < width; i++) {
        double b = others(a, width, i, total), own = x[i] / mass;
        double rest = others(x, width, i, mass) / mass;
        double score = (own < 0.5 ? log(own) : log1p(-rest)) - (digamma(a[i]) - joint);
        out[i] = b == 0 ? 0 : own * logit_slope(a[i], b, own, rest, score, tolerance);
    }
}
