/* A collator makes whole arrays from the finished rows of one column of a batch. It has one or two
 * results: the values, which take the column's name, and a companion that says which values belong
 * to each row, such as a mask.
 *
 * A collator belongs to one column of one loader. It never changes once it is bound, so any number
 * of threads may run it. */
#pragma once

#include "arguments/arguments.h"
#include "column/column.h"
#include "order/split.h"

typedef enum fl_collator_result {
    FL_COLLATED_VALUES,
    FL_COLLATED_COMPANION,
    FL_COLLATED_COUNT,
} fl_collator_result;

/* A set of the axes of a row, with bit n for axis n. */
typedef unsigned fl_axes;

static inline bool fl_axes_have(fl_axes axes, int axis) { return (axes >> axis & 1) != 0; }

/* The first member of each class's own struct, which starts zeroed. */
typedef struct fl_collator {
    const struct fl_collator_class *class;
    char *column, *arguments; /* The arguments are JSON, with its keys sorted. */
    fl_vector companion;      /* Its name. `data` is NULL if there is no companion. */
    /* For each result, the type of one item along its first dimension. */
    fl_type types[FL_COLLATED_COUNT];
    /* The lengths along these axes, if any, are rounded up to the multiple. */
    fl_axes rounded_axes;
    int64_t multiple;
} fl_collator;

typedef struct fl_collator_work {
    const fl_column *rows;                 /* It is dense or has cells. A row may be missing. */
    fl_output_allocator *output_allocator; /* Optional. */
    /* If this is not NULL, the plan has left the column's last step to the collator. The rows are
     * then uint8, and this converts them to the type that the collator was bound to. */
    const fl_level_scaling *scaling;
    /* These start as -1. A failure sets the first if one row is at fault, and both if two rows do
     * not go together. */
    int64_t blamed_slots[2];
} fl_collator_work;

/* Makes one result, as a dense column. */
typedef struct fl_result_maker {
    /* Checks the rows and allocates the column. After a failure `out` holds nothing. */
    fl_status (*begin)(const fl_collator *collator, fl_collator_work *work, fl_column *out,
                       fl_error *error);
    /* Writes the part of the column that comes from these slots. Several threads may each write a
     * part at once. This is NULL if `begin` writes the whole column. */
    void (*fill)(const fl_collator *collator, const fl_collator_work *work, fl_span slots,
                 const fl_column *out);
} fl_result_maker;

typedef struct fl_collator_class {
    const char *name;
    size_t size; /* The size of the class's own struct. */
    /* The first dimension of its results is not the rows of the batch. */
    bool joins_rows;
    /* Reads the arguments, and names the companion if there is one. */
    fl_status (*configure)(fl_collator *collator, fl_arguments *arguments, fl_error *error);
    /* Sets `types`, or refuses the column's type. That type is always an array of numbers. */
    fl_status (*bind)(fl_collator *collator, const fl_type *type, fl_error *error);
    /* Only the results that the loader wants are made. */
    fl_result_maker makers[FL_COLLATED_COUNT];
} fl_collator_class;

FL_CHECKED fl_status fl_collator_create(const fl_collation *collation, fl_collator **out,
                                        fl_error *error);
void fl_collator_destroy(fl_collator *collator);
FL_CHECKED fl_status fl_collator_bind(fl_collator *collator, const fl_type *type, fl_error *error);

/* ---- For the classes */

/* Returns the lengths of a row, which are all 0 if the row is missing or ragged. */
static inline const int64_t *fl_row_shape(const fl_column *rows, int64_t slot) {
    static const int64_t nothing[FL_MAX_DIMS];
    if (!rows->dense)
        return fl_column_cell(rows, slot)->shape;
    return rows->missing && rows->missing[slot] ? nothing : rows->type.shape;
}

/* Returns false for a missing row, and for an array such as (0, 4) or (2, 0). */
static inline bool fl_row_has_values(const fl_column *rows, int64_t slot) {
    const int64_t *shape = fl_row_shape(rows, slot);
    for (int axis = 0; axis < rows->type.ndim; axis++)
        if (shape[axis] == 0)
            return false;
    return true;
}

/* Sets `shape` to the greatest length along each of `free_axes`. Along any other axis it is the
 * length that the rows have, and the call fails if they differ. Rows without values may differ. */
FL_CHECKED fl_status fl_collator_measure(fl_collator_work *work, fl_axes free_axes,
                                         int64_t shape[FL_MAX_DIMS], fl_error *error);
/* Allocates a result that has `count` items of `shape` along its first dimension. */
FL_CHECKED fl_status fl_collator_allocate(const fl_collator_work *work, const fl_type *type,
                                          int64_t count, const int64_t *shape, fl_column *out,
                                          fl_error *error);
