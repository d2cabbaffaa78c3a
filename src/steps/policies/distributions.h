/* Draws from the continuous distributions that timm's steps need. */
#pragma once

#include "base/hash.h"

/* Returns a number from the standard normal distribution. */
double fl_draw_normal(fl_random *random);
/* Returns a number from Beta(alpha, alpha), for a positive `alpha`. */
double fl_draw_beta(fl_random *random, double alpha);
