/* Names such as "jpg;png", which list alternative columns as WebDataset's names do.
 *
 * In each row, such a name stands for the first listed column that is not null. Listed columns that
 * the dataset lacks are skipped. A column that really has the whole name comes before all this. */
#pragma once

#include "dataset/dataset.h"

typedef enum fl_listed_columns {
    FL_KEEP_LISTED,
    /* The new column takes their place. A listed column that is itself in `names` stays. */
    FL_REPLACE_LISTED,
} fl_listed_columns;

/* Replaces the dataset with one that has a column for each of `names` that lists alternatives.
 * Other names are ignored. The caller owns `*dataset`, even after a failure. */
FL_CHECKED fl_status fl_dataset_add_alternatives(fl_dataset **dataset, fl_names names,
                                                 fl_listed_columns listed, fl_error *error);
/* Replaces the dataset with one without these columns, of which there may be none. */
FL_CHECKED fl_status fl_dataset_drop_in_place(fl_dataset **dataset, fl_names columns,
                                              fl_error *error);
