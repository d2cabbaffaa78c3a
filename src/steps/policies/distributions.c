#include "steps/policies/distributions.h"

#include <math.h>

/* Returns the logarithm of a uniform number in (0, 1]. */
static double draw_log_uniform(fl_random *random) { return log(fl_random_between(random, 1, 0)); }

/* This is the Box-Muller transform. */
double fl_draw_normal(fl_random *random) {
    double radius = sqrt(-2 * draw_log_uniform(random));
    return radius * cos(fl_random_between(random, 0, 2 * M_PI));
}

/* Returns the logarithm of a number from Gamma(shape), since the number itself underflows if the
 * shape is small. Marsaglia and Tsang's method draws from Gamma(shape + 1), and a power of a
 * uniform number then lowers the shape. */
static double draw_log_gamma(fl_random *random, double shape) {
    double centre = shape + 2.0 / 3;
    for (;;) {
        double normal = fl_draw_normal(random), root = 1 + normal / sqrt(9 * centre);
        double cube = root * root * root;
        if (root > 0 &&
            draw_log_uniform(random) < normal * normal / 2 + centre * (1 - cube + log(cube)))
            return log(centre * cube) + draw_log_uniform(random) / shape;
    }
}

double fl_draw_beta(fl_random *random, double alpha) {
    double first = draw_log_gamma(random, alpha), second = draw_log_gamma(random, alpha);
    return 1 / (1 + exp(second - first));
}
