/* Checks the columns that a loader is about to deliver. Some mistakes cannot be found earlier,
 * because only the loader says which columns are wanted. */
#pragma once

#include "dataset/dataset.h"

/* What a loader delivers from one leaf of its dataset. */
typedef struct fl_delivery {
    const fl_dataset *dataset;
    int64_t leaf;
    const fl_source *source; /* The leaf's source. */
    const fl_schema *columns;
} fl_delivery;

/* Runs every check that delivery.c lists. A check fails if the columns are surely wrong. If they
 * may be as the user meant, it appends to `warning`, unless that already has a text. */
FL_CHECKED fl_status fl_delivery_check(const fl_delivery *delivery, fl_vector *warning,
                                       fl_error *error);
