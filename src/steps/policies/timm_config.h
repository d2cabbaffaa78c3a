/* Parses timm's descriptions of RandAugment, such as "rand-m9-mstd0.5-inc1". timm passes over some
 * mistakes in silence, such as a section that has no number. They are refused here. */
#pragma once

#include "steps/policies/operations.h"

/* An operation has its full strength at this magnitude. */
enum { FL_TIMM_FULL_MAGNITUDE = 10 };

typedef struct fl_timm_config {
    /* Each operation's relative chance of being drawn, indexed by fl_augmentation. */
    const int *weights;
    bool repeats;       /* True if an image may draw the same operation twice. */
    bool increases;     /* True if every operation grows stronger with the magnitude. */
    int64_t layers;     /* The number of operations that an image draws. */
    double probability; /* The chance that a drawn operation is applied. */
    /* An operation's magnitude is drawn from a normal distribution, and then kept between 0 and
     * `highest_magnitude`. If the deviation is infinite, it is uniform up to `magnitude`. */
    double magnitude, deviation, highest_magnitude;
} fl_timm_config;

FL_CHECKED fl_status fl_timm_config_parse(const char *text, fl_timm_config *out, fl_error *error);
