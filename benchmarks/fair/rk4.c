/* The loss of models.rk4 and its adjoint, by hand. `stages` has room for 9 values a step. */

static inline void slope(const double *p, double x, double y, double *dx, double *dy) {
    *dx = p[0] * x - p[1] * x * y;
    *dy = p[2] * x * y - p[3] * y;
}

/* From the gradient (u, v) of a slope, add to that of the rates and set that of the state. */
static inline void pull(const double *p, const double *at, double u, double v, double *rates,
                        double *gx, double *gy) {
    double x = at[0], y = at[1], mixed = p[2] * v - p[1] * u;
    rates[0] += u * x;
    rates[1] -= u * x * y;
    rates[2] += v * x * y;
    rates[3] -= v * y;
    *gx = p[0] * u + mixed * y;
    *gy = mixed * x - p[3] * v;
}

double rk4(const double *restrict p, const double *restrict seen, long steps, double h,
           double *restrict stages, double *restrict gradient) {
    double x = p[4], y = p[5], total = 0, x1, y1, x2, y2, x3, y3, x4, y4;
    for (long i = 0; i < steps; i++) {
        double *s = stages + 9 * i;
        slope(p, s[0] = x, s[1] = y, &x1, &y1);
        slope(p, s[2] = x + h / 2 * x1, s[3] = y + h / 2 * y1, &x2, &y2);
        slope(p, s[4] = x + h / 2 * x2, s[5] = y + h / 2 * y2, &x3, &y3);
        slope(p, s[6] = x + h * x3, s[7] = y + h * y3, &x4, &y4);
        x += h / 6 * (x1 + 2 * x2 + 2 * x3 + x4);
        y += h / 6 * (y1 + 2 * y2 + 2 * y3 + y4);
        s[8] = x - seen[i];
        total += s[8] * s[8];
    }
    double rates[4] = {0}, u = 0, v = 0;
    for (long i = steps - 1; i >= 0; i--) {
        const double *s = stages + 9 * i;
        u += 2 * s[8];
        pull(p, s + 6, h / 6 * u, h / 6 * v, rates, &x4, &y4);
        pull(p, s + 4, h / 3 * u + h * x4, h / 3 * v + h * y4, rates, &x3, &y3);
        pull(p, s + 2, h / 3 * u + h / 2 * x3, h / 3 * v + h / 2 * y3, rates, &x2, &y2);
        pull(p, s, h / 6 * u + h / 2 * x2, h / 6 * v + h / 2 * y2, rates, &x1, &y1);
        u = u + x4 + x3 + x2 + x1;
        v = v + y4 + y3 + y2 + y1;
    }
    for (int i = 0; i < 4; i++) gradient[i] = rates[i];
    gradient[4] = u;
    gradient[5] = v;
    return total;
}
