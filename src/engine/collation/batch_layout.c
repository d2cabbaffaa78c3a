#include "engine/collation/batch_layout.h"

#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "base/numbers.h"

/* A column that a collator can make. */
typedef struct offer {
    fl_collator *collator;
    fl_collator_result result;
    bool is_taken;
    int output; /* FL_NONE until one of the collator's results is taken. */
} offer;

typedef struct builder {
    fl_batch_layout *layout;
    const fl_schema *schema;
    bool marks_rows;
    /* The offers have the same order as their names. A companion follows its collator's values. */
    fl_schema offered;
    fl_vector offers;
} builder;

static const char *name_of(const fl_collator *collator, fl_collator_result result) {
    return result == FL_COLLATED_VALUES ? collator->column : collator->companion.data;
}

static bool names_valid(const builder *self, const char *name) {
    return self->marks_rows && strcmp(name, "valid") == 0;
}

static fl_status add_offer(builder *self, fl_collator *collator, fl_collator_result result,
                           fl_error *error) {
    const char *name = name_of(collator, result);
    bool is_in_use = fl_schema_find(&self->offered, name) >= 0;
    if (result == FL_COLLATED_VALUES && is_in_use)
        return FL_REFUSE(error, "column \"%s\" is collated twice", name);
    if (result == FL_COLLATED_COMPANION &&
        (is_in_use || names_valid(self, name) || fl_schema_find(self->schema, name) >= 0))
        return FL_REFUSE(error,
                         "%s on column \"%s\" adds a column \"%s\", but there is one already; "
                         "rename one of them, or drop it",
                         collator->class->name, collator->column, name);
    FL_TRY(fl_schema_add(&self->offered, name, &(fl_type){0}, error));
    fl_vector_add(&self->offers, &(offer){collator, result, .output = FL_NONE}, sizeof(offer));
    return fl_vector_check(&self->offers, error);
}

static fl_status add_collator(builder *self, const fl_collation *collation, fl_error *error) {
    fl_collator *collator;
    FL_TRY(fl_collator_create(collation, &collator, error));
    fl_vector_add(&self->layout->collators, (const void *)&collator, sizeof(fl_collator *));
    if (self->layout->collators.failed) {
        fl_collator_destroy(collator);
        return FL_OUT_OF_MEMORY(error);
    }
    FL_TRY(add_offer(self, collator, FL_COLLATED_VALUES, error));
    return collator->companion.data ? add_offer(self, collator, FL_COLLATED_COMPANION, error)
                                    : FL_OK;
}

static offer *find_offer(const builder *self, const char *name) {
    int index = fl_schema_find(&self->offered, name);
    return index < 0 || !self->offers.data ? NULL : (offer *)self->offers.data + index;
}

static fl_status add_output(fl_batch_layout *layout, const char *name, int *out, fl_error *error) {
    *out = (int)fl_strings_view(&layout->outputs).count;
    return fl_strings_add(&layout->outputs, name, error);
}

static fl_status take_offer(builder *self, offer *taken, fl_batch_field *field, fl_error *error) {
    if (taken->is_taken)
        return FL_REFUSE(error, "columns names \"%s\" twice",
                         name_of(taken->collator, taken->result));
    taken->is_taken = true;
    offer *values = taken - taken->result;
    if (values->output == FL_NONE) {
        FL_TRY(add_output(self->layout, taken->collator->column, &values->output, error));
        FL_TRY(fl_strings_add(&self->layout->collated, taken->collator->column, error));
    }
    *field = (fl_batch_field){
        .output = values->output, .collator = taken->collator, .result = taken->result};
    return FL_OK;
}

static fl_status add_field(builder *self, const char *name, fl_error *error) {
    fl_batch_layout *layout = self->layout;
    fl_batch_field field = {.output = FL_NONE};
    offer *collated = find_offer(self, name);
    if (collated)
        FL_TRY(take_offer(self, collated, &field, error));
    else if (layout->valid_at == FL_NONE && names_valid(self, name))
        layout->valid_at = fl_batch_field_count(layout);
    else
        FL_TRY(add_output(layout, name, &field.output, error));
    fl_vector_add(&layout->fields, &field, sizeof field);
    return fl_vector_check(&layout->fields, error);
}

/* Each companion follows its column, and `valid` comes last. */
static fl_status add_every_field(builder *self, fl_error *error) {
    for (int i = 0; i < fl_schema_count(self->schema); i++) {
        const char *name = fl_schema_name(self->schema, i);
        FL_TRY(add_field(self, name, error));
        const offer *collated = find_offer(self, name);
        if (collated && collated->collator->companion.data)
            FL_TRY(add_field(self, collated->collator->companion.data, error));
    }
    return self->marks_rows ? add_field(self, "valid", error) : FL_OK;
}

/* The plan checks the names of its outputs. This checks those of the unused collators. */
static fl_status check_unused(const builder *self, fl_error *error) {
    const offer *offers = self->offers.data;
    for (size_t i = 0; i < FL_VECTOR_COUNT(&self->offers, offer); i++)
        if (offers[i].result == FL_COLLATED_VALUES && offers[i].output == FL_NONE)
            FL_TRY(fl_schema_require(self->schema, offers[i].collator->column, &(int){0}, error));
    return FL_OK;
}

static fl_status build(builder *self, const fl_loader_options *options, fl_error *error) {
    fl_names columns = options->columns;
    if (columns.items && columns.count == 0)
        return FL_REFUSE(error, "columns must name at least one column");
    if (self->marks_rows && fl_schema_find(self->schema, "valid") >= 0)
        return FL_REFUSE(error, "pad_last and on_error=\"replace\" add a column \"valid\", but the "
                                "dataset has one; rename it");
    for (size_t i = 0; i < options->collate_count; i++)
        FL_TRY(add_collator(self, &options->collate[i], error));
    if (!columns.items)
        FL_TRY(add_every_field(self, error));
    for (size_t i = 0; columns.items && i < columns.count; i++)
        FL_TRY(add_field(self, columns.items[i], error));
    return check_unused(self, error);
}

fl_status fl_batch_layout_create(const fl_schema *schema, const fl_loader_options *options,
                                 fl_batch_layout **out, fl_error *error) {
    builder self = {.layout = calloc(1, sizeof *self.layout),
                    .schema = schema,
                    .marks_rows = options->pad_last || options->replace_bad_rows};
    if (!self.layout)
        return FL_OUT_OF_MEMORY(error);
    self.layout->valid_at = FL_NONE;
    fl_status status = build(&self, options, error);
    fl_schema_free(&self.offered);
    fl_vector_free(&self.offers);
    if (status == FL_OK)
        *out = self.layout;
    else
        fl_batch_layout_release(self.layout);
    return status;
}

static fl_status bind_field(const fl_batch_layout *layout, fl_batch_field *field,
                            const fl_plan *plan, fl_error *error) {
    if (field->output == FL_NONE) {
        field->name = "valid";
        field->type = (fl_type){.dtype = FL_BOOL};
    } else if (!field->collator) {
        field->name = fl_strings_view(&layout->outputs).items[field->output];
        field->type = *fl_schema_type(&plan->outputs, field->output);
    } else {
        const fl_type *type = fl_plan_collator_scaling(plan, field->output)
                                  ? &plan->deferred_scalings[field->output].result
                                  : fl_schema_type(&plan->outputs, field->output);
        FL_TRY(fl_collator_bind(field->collator, type, error));
        field->name = name_of(field->collator, field->result);
        field->type = field->collator->types[field->result];
    }
    return FL_OK;
}

fl_status fl_batch_layout_bind(fl_batch_layout *layout, const fl_plan *plan, fl_error *error) {
    for (int i = 0; i < fl_batch_field_count(layout); i++)
        FL_TRY(bind_field(layout, (fl_batch_field *)layout->fields.data + i, plan, error));
    return FL_OK;
}

void fl_batch_layout_release(fl_batch_layout *layout) {
    if (!layout || !fl_reference_drop(&layout->references))
        return;
    for (size_t i = 0; i < FL_VECTOR_COUNT(&layout->collators, fl_collator *); i++)
        fl_collator_destroy(((fl_collator **)layout->collators.data)[i]);
    fl_vector_free(&layout->collators);
    fl_vector_free(&layout->fields);
    fl_strings_free(&layout->outputs);
    fl_strings_free(&layout->collated);
    if (layout->collate_fn)
        fl_step_release(&layout->collate_fn->base);
    free(layout);
}

int64_t fl_batch_field_bytes(const fl_batch_field *field, int64_t rows) {
    if (!fl_type_is_fixed(&field->type) || !fl_batch_field_has_rows(field))
        return 0;
    return fl_size_product(rows, fl_column_row_cost(&field->type, true));
}

uint64_t fl_batch_layout_hash(const fl_batch_layout *layout, uint64_t hash) {
    for (int i = 0; i < fl_batch_field_count(layout); i++) {
        const fl_batch_field *field = fl_batch_field_at(layout, i);
        if (!field->collator)
            continue;
        hash = fl_hash_text(fl_hash(hash, (uint64_t)i), field->name);
        hash = fl_hash_text(fl_hash_text(hash, field->collator->class->name),
                            field->collator->arguments);
    }
    return layout->collate_fn ? fl_hash_text(hash, layout->collate_fn->callback.name) : hash;
}
