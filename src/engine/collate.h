/* Collation is the last stage of a job. It turns the job's outputs into the columns of a batch, and
 * adds the column `valid`. This file is also the one description of what a batch holds. */
#pragma once

#include "engine/job.h"

/* One column of every batch. */
typedef struct fl_batch_field {
    const char *name;
    fl_type type;
    int output; /* The plan's output that it is made from, or FL_NONE. */
    /* Makes the column. It may move the output's memory there. */
    fl_status (*collate)(fl_job *job, int output, fl_column *out, fl_error *error);
} fl_batch_field;

int fl_batch_field_count(const fl_plan *plan);
fl_batch_field fl_batch_field_at(const fl_plan *plan, int column);
/* Returns how many bytes a batch of `rows` rows asks of the output allocator for a column. That is
 * 0 if the column's rows have no fixed size. */
int64_t fl_batch_field_bytes(const fl_batch_field *field, int64_t rows);

FL_CHECKED fl_status fl_collate(fl_job *job, fl_batch **out, fl_error *error);
