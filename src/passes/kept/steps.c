#include "passes/kept/steps.h"

#include <stdlib.h>

fl_status fl_kept_step_create(const fl_step_class *class, const fl_keeper_name *name, fl_step **out,
                              fl_error *error) {
    fl_kept_step *self = fl_step_allocate(class);
    if (!self)
        return FL_OUT_OF_MEMORY(error);
    self->name = (fl_keeper_name){name->log, strdup(name->key)};
    return fl_step_publish(&self->base, self->name.key ? FL_OK : FL_OUT_OF_MEMORY(error), out);
}

fl_status fl_kept_step_bind(const fl_step *step, const fl_bind_context *context, fl_schema *results,
                            fl_step_traits *traits, fl_error *error) {
    fl_kept_step *self = (fl_kept_step *)step;
    const fl_schema *schema = &context->dataset->schema;
    if (fl_schema_count(context->inputs) != (traits->stores_rows ? 0 : fl_schema_count(schema)))
        return FL_DAMAGED_DATASET(error);
    FL_TRY(fl_schema_add_all(results, schema, error));
    /* A batch joins rows that were made in different batches. */
    for (int i = 0; i < fl_schema_count(results); i++)
        fl_schema_type(results, i)->even_within_batch = false;
    return fl_keeper_create(context->dataset, &self->name, NULL, &self->keeper, error);
}

fl_status fl_kept_step_read(const fl_kept_step *step, fl_step_work *work, int64_t count,
                            fl_error *error) {
    fl_kept_row *rows = calloc((size_t)count, sizeof *rows);
    if (!rows)
        return FL_OUT_OF_MEMORY(error);
    for (int64_t i = 0; i < count; i++)
        rows[i].item = work->ids[work->done + i];
    fl_keeper_read read = {.schema = &step->keeper->ordered->schema,
                           .columns = work->outputs,
                           .rows = rows,
                           .slots = work->slots + work->done,
                           .count = count};
    fl_status status = fl_keeper_read_rows(step->keeper, &read, error);
    free(rows);
    work->counters[FL_VALUES_NOT_CACHED] += read.cannot_write;
    work->done = read.done < 0 ? -1 : work->done + read.done;
    return status;
}

void fl_kept_step_save(const fl_step *step, bool portable, fl_vector *out) {
    fl_keeper_name_save(&((const fl_kept_step *)step)->name, portable, out);
}

fl_status fl_kept_step_load(const fl_step_class *class, fl_reader *in, fl_step **out,
                            fl_error *error) {
    fl_keeper_name name = fl_keeper_name_load(in);
    FL_TRY(fl_reader_check(in, error));
    return fl_kept_step_create(class, &name, out, error);
}

void fl_kept_step_destroy(fl_step *step) {
    fl_keeper_destroy(((fl_kept_step *)step)->keeper);
    free((void *)((fl_kept_step *)step)->name.key);
}
