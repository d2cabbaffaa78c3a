/* The arguments that several image steps take, as torchvision has them. */
#pragma once

#include "arguments/arguments.h"
#include "base/hash.h"
#include "image/canvas/warp.h"

typedef struct fl_size {
    int64_t width, height;
    bool single; /* it was given as one number */
} fl_size;

typedef struct fl_interval {
    double low, high;
} fl_interval;

static inline double fl_draw(fl_random *random, fl_interval interval) {
    return fl_random_between(random, interval.low, interval.high);
}

static inline bool fl_happens(fl_random *random, double probability) {
    return fl_random_between(random, 0, 1) < probability;
}

/* `size`: one number, or height and width. */
FL_CHECKED fl_status fl_argument_size(fl_arguments *arguments, fl_size *out, fl_error *error);
/* `interpolation` and `antialias`. */
FL_CHECKED fl_status fl_argument_filter(fl_arguments *arguments, fl_filter *out, fl_error *error);
/* One number. `out` holds the default. */
FL_CHECKED fl_status fl_argument_number(fl_arguments *arguments, const char *name,
                                        const fl_number_rule *rule, double *out, fl_error *error);
/* `p`, likewise. */
FL_CHECKED fl_status fl_argument_probability(fl_arguments *arguments, double *out, fl_error *error);
/* Two numbers in order or, if the rule lets it be one, as much either side of where `out` is, but
 * not below the rule's lowest. `out` holds the default. */
FL_CHECKED fl_status fl_argument_interval(fl_arguments *arguments, const char *name,
                                          const fl_number_rule *rule, fl_interval *out,
                                          fl_error *error);
FL_CHECKED fl_status fl_check_order(const char *name, fl_interval interval, fl_error *error);
/* `padding`, `fill` and `padding_mode`. `fill_count` is how many levels were given. */
FL_CHECKED fl_status fl_argument_padding(fl_arguments *arguments, fl_padding *out, int *fill_count,
                                         fl_error *error);
/* `interpolation`, `fill` and, if `has_centre`, `center`. */
FL_CHECKED fl_status fl_argument_warp(fl_arguments *arguments, bool has_centre, fl_warp_style *out,
                                      int *fill_count, fl_error *error);
