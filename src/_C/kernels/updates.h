/* The optimisers' updates, each in one pass over a dense parameter, its gradient and its state.
 * They round at the same places as the tensor operators in `optim` do, so both give equal bits. */
#include <math.h>
#include "pyautograd/_C/kernels/loop.h"

typedef struct {
    double sign;   /* of the gradient: -1 to maximise */
    double decay;  /* the share of the parameter that is added to the gradient */
    double shrink; /* the factor of decoupled weight decay */
    double rate, eps;
    double momentum;
    double mean_keeps, mean_takes;     /* weights of the old running mean and of the gradient */
    double square_keeps, square_takes; /* the same for the running mean square */
    double correction;                 /* divides the root mean square */
} Settings;

/* `args` are the parameter, the gradient and up to three buffers; `body` changes `p` using `g`. */
#define UPDATE_FOR(name, type, root_of, body)                                                \
    PER_CPU LOOP(name) {                                                                     \
        typedef type real;                                                                   \
        const Settings s = *(Settings *)data;                                                \
        real *param = (real *)args[0], *grad = (real *)args[1];                              \
        real *first = (real *)args[2], *second = (real *)args[3], *third = (real *)args[4];  \
        real sign = (real)s.sign, decay = (real)s.decay, rate = (real)s.rate;                \
        Py_ssize_t n = *count;                                                               \
        (void)first, (void)second, (void)third;                                              \
        if (s.decay != 0) {                                                                  \
            EACH_UPDATE(grad[i] * sign + p * decay, root_of, body)                           \
        } else { /* zero times an infinite parameter would be NaN */                         \
            EACH_UPDATE(grad[i] * sign, root_of, body)                                       \
        }                                                                                    \
    }
#define EACH_UPDATE(gradient, root_of, body)         \
    INDEPENDENT for (Py_ssize_t i = 0; i < n; i++) { \
        real p = param[i], g = gradient;             \
        body(root_of);                               \
        param[i] = p;                                \
    }
#define UPDATE(name, body)                      \
    UPDATE_FOR(name##_f32, float, sqrtf, body)  \
    UPDATE_FOR(name##_f64, double, sqrt, body)  \
    static const LoopFunction name[2] = {name##_f32, name##_f64};

#define MEAN(buffer) (buffer[i] = buffer[i] * (real)s.mean_keeps + g * (real)s.mean_takes)
#define MEAN_SQUARE(buffer) (buffer[i] = buffer[i] * (real)s.square_keeps + g * (real)s.square_takes * g)

#define DESCEND(root_of) p -= g * rate
#define HEAVY_BALL(root_of) p -= MEAN(first) * rate
#define LOOK_AHEAD(root_of) p -= (g + MEAN(first) * (real)s.mean_keeps) * rate
UPDATE(SGD, DESCEND)
UPDATE(SGD_MOMENTUM, HEAVY_BALL)
UPDATE(SGD_NESTEROV, LOOK_AHEAD)

#define ADAM_MOVE(root) p = p * (real)s.shrink - MEAN(first) / (root / (real)s.correction + (real)s.eps) * rate
#define BY_LATEST(root_of) ADAM_MOVE(root_of(MEAN_SQUARE(second)))
#define BY_LARGEST(root_of)                                                    \
    real latest = MEAN_SQUARE(second), largest = third[i];                     \
    third[i] = largest = ((largest >= latest) | (largest != largest)) ? largest : latest; \
    ADAM_MOVE(root_of(largest))
UPDATE(ADAM, BY_LATEST)
UPDATE(AMSGRAD, BY_LARGEST)

#define UNCENTRED real spread = MEAN_SQUARE(first)
#define CENTRED                                                  \
    real mean = MEAN(second), spread = MEAN_SQUARE(first) - mean * mean; \
    spread = spread < 0 ? 0 : spread
#define SCALED(root_of) (g / (root_of(spread) + (real)s.eps))
#define CARRIED(root_of, buffer) (buffer[i] = buffer[i] * (real)s.momentum + SCALED(root_of))
#define RMS(root_of) UNCENTRED; p -= SCALED(root_of) * rate
#define RMS_CARRIED(root_of) UNCENTRED; p -= CARRIED(root_of, second) * rate
#define DEVIATION(root_of) CENTRED; p -= SCALED(root_of) * rate
#define DEVIATION_CARRIED(root_of) CENTRED; p -= CARRIED(root_of, third) * rate
UPDATE(RMSPROP, RMS)
UPDATE(RMSPROP_MOMENTUM, RMS_CARRIED)
UPDATE(RMSPROP_CENTRED, DEVIATION)
UPDATE(RMSPROP_CENTRED_MOMENTUM, DEVIATION_CARRIED)
