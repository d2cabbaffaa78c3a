/* Reads the arguments that several image steps take. They mean what they do in torchvision. */
#pragma once

#include "arguments/arguments.h"
#include "base/hash.h"
#include "image/canvas/warp.h"

typedef struct fl_size {
    int64_t width, height;
    bool single; /* true if the size was given as one number */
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

enum { FL_MOST_FILTERS = 16 };

/* The filters from which a step draws one for each image. A filter may appear several times. */
typedef struct fl_filters {
    int count;
    fl_filter choices[FL_MOST_FILTERS];
} fl_filters;

/* Takes no random number if there is only one choice. */
static inline fl_filter fl_draw_filter(fl_random *random, const fl_filters *filters) {
    return filters->choices[filters->count > 1 ? fl_random_below(random, filters->count) : 0];
}

/* The arguments that warping steps share. */
typedef struct fl_warp_options {
    fl_warp_style style; /* Its filter is the default until the arguments have been read. */
    fl_filters filters;
    int fill_count; /* The number of values that `fill` was given. */
} fl_warp_options;

static inline fl_warp_style fl_draw_warp_style(fl_random *random, const fl_warp_options *options) {
    fl_warp_style style = options->style;
    style.filter = fl_draw_filter(random, &options->filters);
    return style;
}

/* Reads `size`, which is one number, or a height and a width. */
FL_CHECKED fl_status fl_argument_size(fl_arguments *arguments, fl_size *out, fl_error *error);
/* Reads `interpolation` and `antialias`. A step that has several filters is a random step. */
FL_CHECKED fl_status fl_argument_filter(fl_arguments *arguments, fl_filters *out, fl_error *error);
/* Reads one number. `out` holds the default on entry. */
FL_CHECKED fl_status fl_argument_number(fl_arguments *arguments, const char *name,
                                        const fl_number_rule *rule, double *out, fl_error *error);
/* Reads the probability `p`. `out` holds the default on entry. */
FL_CHECKED fl_status fl_argument_probability(fl_arguments *arguments, double *out, fl_error *error);
/* Reads two numbers, the lower first. `out` holds the default on entry. The rule may also allow one
 * number, which widens the default by that much on each side, but not below `rule->low`. */
FL_CHECKED fl_status fl_argument_interval(fl_arguments *arguments, const char *name,
                                          const fl_number_rule *rule, fl_interval *out,
                                          fl_error *error);
FL_CHECKED fl_status fl_check_order(const char *name, fl_interval interval, fl_error *error);
/* Reads one number, or a list with one for each channel. `out` holds the default on entry, and the
 * caller frees it. */
FL_CHECKED fl_status fl_argument_channel_values(fl_arguments *arguments, const char *name,
                                                const fl_number_rule *rule, fl_channel_values *out,
                                                fl_error *error);
/* Reads `fill` and `padding_mode`. The caller frees out->fill, which holds the default on entry. */
FL_CHECKED fl_status fl_argument_border(fl_arguments *arguments, fl_padding *out, fl_error *error);
/* The same, and also reads the widths of the border from `padding`. */
FL_CHECKED fl_status fl_argument_padding(fl_arguments *arguments, fl_padding *out, fl_error *error);
/* Reads `interpolation`, `follows_pillow` and `fill`, and also `center` if `has_centre` is true. On
 * entry, the style in `out` holds the defaults, with the default fill in its first channel. */
FL_CHECKED fl_status fl_argument_warp(fl_arguments *arguments, bool has_centre,
                                      fl_warp_options *out, fl_error *error);
