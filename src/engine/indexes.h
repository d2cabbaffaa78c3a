/* The key-value files in which an engine keeps the indexes of JPEGs. An index is found by the bytes
 * that it describes, so any key-value file would do. Each is named after where its data lies, so
 * that a later run opens the same one, though files have been added or the pipeline has changed. */
#pragma once

#include "io/cache/kv.h"
#include "plan/plan.h"

typedef struct fl_indexes fl_indexes;

/* NULL, which the rest take too, if the plan decodes no image or indexes are turned off. */
fl_indexes *fl_indexes_create(const fl_plan *plan, fl_budget *budget, int64_t memory);
void fl_indexes_destroy(fl_indexes *indexes);
/* It may be NULL. */
fl_kv *fl_indexes_kv(const fl_indexes *indexes, int64_t leaf);
/* Applies one of a key-value file's functions to each. */
void fl_indexes_each(const fl_indexes *indexes, void (*apply)(fl_kv *kv));
