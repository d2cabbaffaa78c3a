/* What a loader tells its caller about the columns of its batches, before it has made any. */
#include "loader/loader.h"

int fl_loader_column_count(fl_loader *loader) {
    return fl_batch_field_count(loader->settings.job.layout);
}

static bool has_column(fl_loader *loader, int column) {
    return column >= 0 && column < fl_loader_column_count(loader);
}

fl_field fl_loader_field(fl_loader *loader, int column) {
    if (!has_column(loader, column))
        return (fl_field){0};
    const fl_batch_field *field = fl_batch_field_at(loader->settings.job.layout, column);
    return fl_field_of(field->name, &field->type);
}

int64_t fl_loader_column_bytes(fl_loader *loader, int column) {
    if (!has_column(loader, column))
        return 0;
    const fl_batch_field *field = fl_batch_field_at(loader->settings.job.layout, column);
    fl_loader_lock(loader);
    int64_t rows = fl_order_most_rows(&loader->order);
    fl_loader_unlock(loader);
    return fl_batch_field_bytes(field, rows);
}

bool fl_loader_column_has_rows(fl_loader *loader, int column) {
    return has_column(loader, column) &&
           fl_batch_field_has_rows(fl_batch_field_at(loader->settings.job.layout, column));
}

bool fl_loader_scaling(fl_loader *loader, const char *column, int *axis, fl_array *table) {
    const fl_plan *plan = loader->settings.job.plan;
    int output = fl_schema_find(&plan->outputs, column);
    if (output < 0 || plan->deferred_scalings[output].scaler != FL_SCALED_ON_DEVICE)
        return false;
    *axis = plan->deferred_scalings[output].axis;
    *table = fl_column_get(&plan->deferred_scalings[output].table, 0);
    table->ndim = 2;
    table->shape[1] = table->shape[2];
    return true;
}
