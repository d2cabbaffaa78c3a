/* A batch layout is the one description of what a loader's batches hold: which columns they have,
 * in what order, and how each is made from the outputs of the plan.
 *
 * A layout is made in two stages, because the plan needs the names of its outputs, and the layout
 * needs their types. Once it is bound it never changes, so any thread may read it. */
#pragma once

#include "collators/collator.h"
#include "plan/plan.h"
#include "steps/general/callback.h"

/* One column of every batch. */
typedef struct fl_batch_field {
    const char *name;
    fl_type type;
    int output; /* The plan's output that it is made from, or FL_NONE for the column `valid`. */
    fl_collator *collator; /* NULL if the field is the output itself. */
    fl_collator_result result;
} fl_batch_field;

typedef struct fl_batch_layout {
    fl_references references;
    fl_strings outputs;  /* The dataset's columns that the plan must make. */
    fl_strings collated; /* The outputs that go to a collator. */
    fl_vector fields;    /* Of fl_batch_field. */
    fl_vector collators; /* Of fl_collator *. Some may make no field. */
    int valid_at;        /* The field `valid`, or FL_NONE. */
    /* The caller wants the rows as they are, so a column with a filler gets no more padding. */
    bool keeps_shapes;
    /* Optional. The trainer gets what it makes of the fields; see collate_fn.h. */
    fl_callback_step *collate_fn;
} fl_batch_layout;

/* Lays out the batches that a loader with these options makes from a dataset of this schema. */
FL_CHECKED fl_status fl_batch_layout_create(const fl_schema *schema,
                                            const fl_loader_options *options, fl_batch_layout **out,
                                            fl_error *error);
/* Gives the fields their types. */
FL_CHECKED fl_status fl_batch_layout_bind(fl_batch_layout *layout, const fl_plan *plan,
                                          fl_error *error);
void fl_batch_layout_release(fl_batch_layout *layout);

static inline int fl_batch_field_count(const fl_batch_layout *layout) {
    return (int)FL_VECTOR_COUNT(&layout->fields, fl_batch_field);
}

static inline const fl_batch_field *fl_batch_field_at(const fl_batch_layout *layout, int column) {
    return (const fl_batch_field *)layout->fields.data + column;
}

/* Returns true if the first dimension of the field's array is the rows of the batch. */
static inline bool fl_batch_field_has_rows(const fl_batch_field *field) {
    return !field->collator || !field->collator->class->joins_rows;
}

/* Returns how many bytes a batch of `rows` rows asks of the output allocator for a column. That is
 * 0 if the size depends on the rows. */
int64_t fl_batch_field_bytes(const fl_batch_field *field, int64_t rows);
/* Mixes the collators of the fields into `hash`. A layout without any leaves it as it is. */
uint64_t fl_batch_layout_hash(const fl_batch_layout *layout, uint64_t hash);
