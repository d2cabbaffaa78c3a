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

/* Returns the column of the node's children that the node makes `column` from, or NULL if there is
 * no one such column. */
static const char *trace_column(const fl_dataset *node, const char *column) {
    fl_names reads = fl_strings_view(&node->reads);
    int64_t written = fl_strings_find(&node->writes, column);
    if (written < 0 || node->traits.stores_rows)
        return column;
    if (node->kind == FL_NODE_PROJECT)
        return reads.items[written];
    if (fl_strings_find(&node->reads, column) >= 0)
        return column;
    return reads.count == 1 ? reads.items[0] : NULL;
}

static bool comes_from_chooser(const fl_dataset *node, const char *column) {
    if (node->traits.chooses_shapes && fl_strings_find(&node->writes, column) >= 0)
        return true;
    const char *below = trace_column(node, column);
    for (int64_t i = 0; below && i < node->child_count; i++)
        if (comes_from_chooser(node->children[i], below))
            return true;
    return false;
}

/* Returns true if the column has images, and comes from a step that chooses their shapes. */
static bool has_chosen_shapes(const fl_dataset *dataset, const char *column) {
    int index = fl_schema_find(&dataset->schema, column);
    const fl_type *type = index < 0 ? NULL : fl_schema_type(&dataset->schema, index);
    return type && type->ndim >= 3 && fl_dtype_is_number(type->dtype) &&
           comes_from_chooser(dataset, column);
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
    shapes.are_chosen = has_chosen_shapes(dataset, options->bucket_by);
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

static bool is_collated(const fl_loader_options *options, const char *column) {
    for (size_t i = 0; i < options->collate_count; i++)
        if (options->collate[i].column && strcmp(options->collate[i].column, column) == 0)
            return true;
    return false;
}

/* If a step chose the shapes of the buckets, each batch has one shape, so the column should come as
 * one array. Padded makes that array. `collations` receives the options' new list. */
static fl_status stack_chosen_shapes(const fl_dataset *dataset, fl_loader_options *options,
                                     fl_vector *collations, fl_error *error) {
    const char *column = options->bucket_by;
    if (!column || is_collated(options, column) || !has_chosen_shapes(dataset, column))
        return FL_OK;
    fl_vector_add(collations, options->collate, options->collate_count * sizeof(fl_collation));
    fl_vector_add(collations, &(fl_collation){.column = column, .collator = "Padded"},
                  sizeof(fl_collation));
    options->collate = collations->data;
    options->collate_count++;
    return fl_vector_check(collations, error);
}

fl_status fl_loader_create_for_front(fl_dataset *dataset, const fl_loader_options *given,
                                     const fl_front_options *front, fl_loader **out,
                                     fl_error *error) {
    fl_loader_options options = FL_LOADER_OPTIONS;
    FL_TRY(fl_options_merge(&options, sizeof options, given, error));
    fl_loader_extras extras = {.rows = dataset->rows,
                               .allocator = &fl_system_allocator,
                               .front = *front,
                               .find_buckets = find_buckets};
    fl_vector collations = {0};
    fl_status status = stack_chosen_shapes(dataset, &options, &collations, error);
    if (status == FL_OK)
        status = fl_loader_create_with(dataset, &options, &extras, out, error);
    else if (options.allocator.destroy) /* The call owns the allocator, even on failure. */
        options.allocator.destroy(options.allocator.context);
    fl_vector_free(&collations);
    return status;
}

fl_status fl_loader_create(fl_dataset *dataset, const fl_loader_options *options, fl_loader **out,
                           fl_error *error) {
    return fl_loader_create_for_front(dataset, options, &(fl_front_options){0}, out, error);
}
