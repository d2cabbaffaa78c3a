/* Creates the loaders that users ask for. The option `bucket_by` makes a pass over its column,
 * which is why this is not in loader/. */
#include "base/threads/cancel_scope.h"
#include "loader/loader.h"
#include "order/buckets/buckets.h"
#include "order/buckets/steps.h"
#include "passes/shapes/measure.h"

static fl_status check_dataset(const fl_dataset *dataset, const fl_loader_options *options,
                               fl_error *error) {
    if (fl_max(dataset->rows, dataset->ids) > FL_MOST_BUCKETED_ROWS)
        return FL_REFUSE(error,
                         "bucket_by can order up to %d rows, and the dataset has %lld; use a part "
                         "of it at a time",
                         FL_MOST_BUCKETED_ROWS, (long long)fl_max(dataset->rows, dataset->ids));
    int column = fl_schema_find(&dataset->schema, options->bucket_by);
    const fl_type *type = column < 0 ? NULL : fl_schema_type(&dataset->schema, column);
    if (type && type->ndim == 0 && options->max_size != FL_AUTO)
        return FL_REFUSE(error,
                         "max_size counts the values in a column of arrays, but each row of \"%s\" "
                         "is a single value; pass as bucket_by a column that holds the arrays "
                         "themselves, as they are before any random step",
                         options->bucket_by);
    return FL_OK;
}

static fl_size_limit find_limit(const fl_loader *loader) {
    if (loader->options.max_size == FL_AUTO)
        return (fl_size_limit){0};
    fl_size_limit limit = {.values = loader->options.max_size};
    const fl_batch_layout *layout = loader->settings.job.layout;
    for (int i = 0; i < fl_batch_field_count(layout); i++) {
        const fl_collator *collator = fl_batch_field_at(layout, i)->collator;
        if (collator && collator->multiple > 1 &&
            strcmp(collator->column, loader->options.bucket_by) == 0) {
            limit.multiple = collator->multiple;
            limit.axes = collator->rounded_axes;
        }
    }
    return limit;
}

static void warn_of_slow_source(fl_loader *loader, const fl_dataset *dataset) {
    fl_vector *warning =
        dataset->prefers_blocks ? fl_loader_warn(loader, FL_WARNING_SLOW_SHUFFLE) : NULL;
    if (warning)
        fl_vector_print(warning,
                        "bucket_by takes each batch's rows from all over the dataset, but this "
                        "data has no cheap random access, so reading will be slow; call "
                        "materialize() on the dataset first");
}

/* A column of lengths is the usual cause. A few rows may well have a value each. */
static void warn_of_many_values(const fl_row_shapes *shapes, const fl_loader_options *options) {
    enum { LEAST_ROWS = 32 };
    if (shapes->ndim == 0 && shapes->rows >= LEAST_ROWS && shapes->count > shapes->rows / 2 &&
        options->batch_size > 2)
        fl_warn(
            "bucket_by puts rows together only if they have the same \"%s\", and %lld rows have "
            "%lld different values, so batches will be tiny; round the values, or name a column "
            "of arrays",
            options->bucket_by, (long long)shapes->rows, (long long)shapes->count);
}

static fl_status find_buckets(fl_loader *loader, fl_dataset *dataset, fl_error *error) {
    const fl_loader_options *options = &loader->options;
    FL_TRY(check_dataset(dataset, options, error));
    fl_measuring request = {
        .dataset = dataset,
        .column = options->bucket_by,
        .purpose = "bucket_by",
        .key = options->bucket_key,
        .workers = loader->extras.front.workers,
        .threads = options->threads == FL_AUTO ? 0 : options->threads,
        .memory_limit = options->memory_limit == FL_AUTO ? 0 : options->memory_limit,
        .accepts_bad_rows = options->replace_bad_rows,
    };
    fl_row_shapes shapes;
    FL_TRY(fl_measure_shapes(&request, &shapes, error));
    warn_of_slow_source(loader, dataset);
    warn_of_many_values(&shapes, options);
    fl_bucketing *bucketing = &loader->order.bucketing;
    *bucketing = (fl_bucketing){
        .limit = find_limit(loader),
        .rows_vary = dataset->varies && (dataset->repeats || dataset->rows != dataset->ids),
        .rows_repeat = dataset->varies && dataset->repeats,
    };
    return fl_buckets_create(shapes, &bucketing->buckets, error);
}

fl_status fl_loader_create_for_front(fl_dataset *dataset, const fl_loader_options *options,
                                     const fl_front_options *front, fl_loader **out,
                                     fl_error *error) {
    fl_loader_extras extras = {.rows = dataset->rows,
                               .allocator = &fl_system_allocator,
                               .front = *front,
                               .find_buckets = find_buckets};
    return fl_loader_create_with(dataset, options, &extras, out, error);
}

fl_status fl_loader_create(fl_dataset *dataset, const fl_loader_options *options, fl_loader **out,
                           fl_error *error) {
    return fl_loader_create_for_front(dataset, options, &(fl_front_options){0}, out, error);
}
