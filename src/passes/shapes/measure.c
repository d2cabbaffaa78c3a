#include "passes/shapes/measure.h"

#include <stdlib.h>

#include "base/hash.h"
#include "base/threads/cancel_scope.h"
#include "collators/ragged.h"
#include "column/batch.h"
#include "dataset/alternatives.h"
#include "loader/scan.h"
#include "passes/flat/flat.h"
#include "passes/kept/steps.h"
#include "passes/shapes/headers.h"
#include "sources/place.h"

/* Goes into the index's key. Change it whenever find_key, or the storage of an fl_row_shapes, does.
 */
#define FORMAT "row shapes 3"

enum { SAMPLED_RUNS = 4, ROWS_IN_SAMPLED_RUN = 32 };

/* The column is the plan's only output, and so its first variable. */
typedef struct measurer {
    const fl_measuring *request;
    const fl_plan *plan;
    const fl_type *type;
    /* Optional. A plan in which the column has images' shapes in place of their pixels. */
    const fl_plan *image_shapes;

    /* ---- Each of these is true if it holds for any route. */

    bool has_steps, reads_files, is_heavy;
    bool may_be_random;    /* A random step or a callback helps to make the column. */
    bool has_unnamed_work; /* A callback that has no key helps to make the column. */

    bool has_made_pass;
} measurer;

/* ---- Looking at the routes */

static bool is_unnamed(const fl_keeper *keeper) { return keeper && keeper->name.log.is_temporary; }

static void survey_route(measurer *self, const fl_route *route) {
    const fl_flat_map *flat_map = fl_flat_map_of(route->source);
    bool has_unnamed_work = flat_map && is_unnamed(flat_map->keeper);
    for (int i = 0; i < fl_route_length(route); i++) {
        const fl_operation *operation = fl_route_operation(route, i);
        const fl_step *step = fl_operation_step(operation);
        if (step->class->save == fl_kept_step_save)
            has_unnamed_work = is_unnamed(((const fl_kept_step *)step)->keeper);
        has_unnamed_work |= operation->traits->executor != NULL;
        const fl_placed_step *chain = operation->chain.data;
        for (size_t link = 0; link < FL_VECTOR_COUNT(&operation->chain, fl_placed_step); link++)
            self->may_be_random |= chain[link].step->traits.is_random && !operation->is_frozen;
    }
    self->has_unnamed_work |= has_unnamed_work;
    self->has_steps |= fl_route_length(route) > 0;
    self->reads_files |=
        route->source->class->open || route->ranges > 0 || route->keeps_rows || flat_map;
    self->is_heavy |= route->is_heavy;
}

/* ---- Shapes that are known without a pass */

/* `columns` has, for each leaf, which of its source's columns is being measured. */
static bool ask_source(const measurer *self, const int *columns, int64_t id, int64_t *shape) {
    fl_location at = fl_dataset_locate(self->plan->dataset, id, FL_MAX_DEPTH);
    const fl_source *source = fl_plan_route(self->plan, at.leaf)->source;
    return source->class->row_shape &&
           source->class->row_shape(source, columns[at.leaf], at.row, shape);
}

static fl_status find_source_columns(const fl_plan *plan, int *columns, fl_error *error) {
    for (int64_t leaf = 0; leaf < fl_plan_route_count(plan); leaf++) {
        const fl_route *route = fl_plan_route(plan, leaf);
        while (fl_plan_bound(plan, route->columns, columns[leaf]) != 0)
            columns[leaf]++;
        if (route->source->class->row_shape && route->source->class->warm_up)
            FL_TRY(route->source->class->warm_up(route->source, error));
    }
    return FL_OK;
}

/* Returns FL_DECLINED if some source does not know. */
static fl_status ask_sources(const measurer *self, fl_vector *storage, fl_error *error) {
    enum { ROWS_BETWEEN_REPORTS = 1 << 20 };
    int *columns = calloc((size_t)fl_plan_route_count(self->plan) + 1, sizeof *columns);
    if (!columns)
        return FL_OUT_OF_MEMORY(error);
    fl_shapes_builder builder = {.ndim = self->type->ndim};
    fl_status status = find_source_columns(self->plan, columns, error);
    for (int64_t id = 0, ids = self->plan->dataset->ids; status == FL_OK && id < ids; id++) {
        int64_t shape[FL_MAX_DIMS];
        if (ask_source(self, columns, id, shape))
            fl_shapes_builder_add(&builder, shape);
        else
            status = FL_DECLINED;
        if ((id + 1) % ROWS_BETWEEN_REPORTS == 0 && !fl_report_progress("Measuring", id, ids))
            status = fl_check_wanted(error);
    }
    free(columns);
    return fl_shapes_builder_finish(&builder, status, storage, error);
}

static fl_status repeat_fixed_shape(const measurer *self, fl_vector *storage, fl_error *error) {
    fl_shapes_builder builder = {.ndim = self->type->ndim};
    for (int64_t id = 0; id < self->plan->dataset->ids && !builder.failed; id++)
        fl_shapes_builder_add(&builder, self->type->shape);
    return fl_shapes_builder_finish(&builder, FL_OK, storage, error);
}

/* ---- The pass */

/* Writes a row's shape or, for a single value, a hash of that value. A ragged row, such as
 * [[1, 2], [3]], has the shape that padding would give it. */
static void find_key(const measurer *self, const fl_column *column, int64_t slot,
                     int64_t key[FL_MAX_DIMS]) {
    fl_array value = fl_column_get(column, slot);
    memset(key, 0, FL_MAX_DIMS * sizeof *key);
    if (!value.data)
        return;
    if (self->image_shapes)
        memcpy(key, value.data, value.size);
    else if (column->type.ndim == 0)
        key[0] = (int64_t)fl_hash_bytes(0, value.data, value.size);
    else if (value.dtype == FL_NESTED)
        fl_ragged_measure(&value, column->type.ndim, key);
    else if (!fl_array_is_empty_list(&value))
        memcpy(key, value.shape, (size_t)value.ndim * sizeof *key);
}

/* Returns 0 to let the scan choose. A scan assumes that rows of uneven shape are small, which
 * images and the results of callbacks may not be. */
static int64_t choose_batch_size(const measurer *self) {
    if (self->is_heavy)
        return 16;
    return fl_plan_executor_count(self->plan) > 0 ? 256 : 0;
}

/* The caller has set the scan's `see` and `context`. */
static fl_status scan_column(const measurer *self, fl_span ids, fl_scan scan, fl_error *error) {
    const fl_measuring *request = self->request;
    fl_loader_extras extras = fl_one_pass(ids.start, ids.length);
    extras.visits_ids = true;
    /* Actors have only the request's own dataset. */
    if (!self->image_shapes || !fl_workers_make_batches(request->workers))
        extras.front.workers = request->workers;
    scan.dataset = self->image_shapes ? self->image_shapes->dataset : request->dataset;
    scan.columns =
        (fl_names){(const char *[]){request->column, "valid"}, request->accepts_bad_rows ? 2 : 1};
    scan.extras = &extras;
    scan.batch_size = choose_batch_size(self);
    scan.threads = request->threads;
    scan.memory_limit = request->memory_limit;
    scan.replaces_bad_rows = request->accepts_bad_rows;
    return fl_scan_run(&scan, error);
}

typedef struct sample {
    const measurer *measurer;
    int64_t keys[ROWS_IN_SAMPLED_RUN][FL_MAX_DIMS];
    bool is_bad[ROWS_IN_SAMPLED_RUN];
} sample;

static fl_status note_sample(void *context, int64_t first_row, const fl_batch *batch,
                             fl_slots slots, fl_error *error) {
    sample *self = context;
    /* If bad rows are accepted, the batch has `valid` as its second column. */
    const fl_column *valid = fl_batch_column_count(batch) > 1 ? fl_batch_column(batch, 1) : NULL;
    for (int64_t slot = 0; slot < batch->rows; slot++) {
        find_key(self->measurer, fl_batch_column(batch, 0), slot, self->keys[first_row + slot]);
        self->is_bad[first_row + slot] = valid && !*(const bool *)fl_column_slot(valid, slot);
    }
    return FL_OK;
}

static fl_status compare_two_seeds(const measurer *self, fl_span ids, fl_error *error) {
    const fl_measuring *request = self->request;
    sample tries[2] = {{.measurer = self}, {.measurer = self}};
    for (uint64_t seed = 0; seed < FL_COUNT(tries); seed++) {
        fl_scan scan = {.see = note_sample, .context = &tries[seed], .seed = seed};
        FL_TRY(scan_column(self, ids, scan, error));
    }
    for (int64_t row = 0; row < ids.length; row++)
        if (!tries[0].is_bad[row] && !tries[1].is_bad[row] &&
            memcmp(tries[0].keys[row], tries[1].keys[row], sizeof tries[0].keys[row]) != 0)
            return FL_REFUSE(
                error,
                "%s must know each row's %s in column \"%s\" ahead of time, but that depends on a "
                "random step (row %lld gave two); have the step put its result in a new column, "
                "and "
                "name the unchanged one here, or call materialize() after the step if every epoch "
                "may have the same choices",
                request->purpose, self->type->ndim > 0 ? "shape" : "value", request->column,
                (long long)(ids.start + row));
    return FL_OK;
}

/* Most random steps leave the shape alone, and a callback does not say what it does. So a few runs
 * of rows, evenly spaced, are made twice and compared. */
static fl_status refuse_random_shapes(const measurer *self, fl_error *error) {
    int64_t ids = self->request->dataset->ids;
    int64_t runs = fl_min(SAMPLED_RUNS, fl_divide_up(ids, ROWS_IN_SAMPLED_RUN));
    for (int64_t run = 0; run < runs; run++) {
        fl_span part = fl_split_part(ids, runs, run);
        part.length = fl_min(part.length, ROWS_IN_SAMPLED_RUN);
        /* The last run ends with the dataset, so that it sees the last part of a mix. */
        part.start = run == runs - 1 ? ids - part.length : part.start;
        FL_TRY(compare_two_seeds(self, part, error));
    }
    return FL_OK;
}

typedef struct pass {
    const measurer *measurer;
    fl_shapes_builder builder;
} pass;

static fl_status note_shapes(void *context, int64_t first_row, const fl_batch *batch,
                             fl_slots slots, fl_error *error) {
    pass *self = context;
    for (int64_t slot = 0; slot < batch->rows; slot++) {
        int64_t key[FL_MAX_DIMS];
        find_key(self->measurer, fl_batch_column(batch, 0), slot, key);
        fl_shapes_builder_add(&self->builder, key);
    }
    return FL_OK;
}

static fl_status make_pass(void *context, fl_vector *storage, fl_error *error) {
    measurer *self = context;
    self->has_made_pass = true;
    if (self->may_be_random)
        FL_TRY(refuse_random_shapes(self, error));
    fl_status status = self->image_shapes ? fl_read_image_headers(self->request, self->image_shapes,
                                                                  storage, error)
                                          : FL_DECLINED;
    if (status != FL_DECLINED)
        return status;
    pass all = {.measurer = self, .builder.ndim = self->type->ndim};
    fl_scan scan = {.doing = "Measuring", .see = note_shapes, .context = &all};
    status = scan_column(self, (fl_span){0, self->request->dataset->ids}, scan, error);
    return fl_shapes_builder_finish(&all.builder, status, storage, error);
}

static fl_status name_column(const measurer *self, fl_cache_key *key, fl_error *error) {
    const fl_measuring *request = self->request;
    /* Naming data in memory means hashing it all, which takes as long as measuring it. */
    bool is_worth_keeping = self->reads_files || choose_batch_size(self) > 0;
    if (!is_worth_keeping || (self->has_unnamed_work && !request->key))
        return FL_DECLINED;
    fl_keeper_name name;
    FL_TRY(fl_keeper_name_create(request->dataset, request->key ? request->key : FORMAT,
                                 request->contents, &name, error));
    *key = fl_cache_key_add(name.log.key, FORMAT, sizeof FORMAT);
    *key = fl_cache_key_add(*key, request->column, strlen(request->column));
    *key = fl_cache_key_add(*key, &request->accepts_bad_rows, sizeof request->accepts_bad_rows);
    return FL_OK;
}

static fl_status make_cached_pass(measurer *self, fl_vector *storage, fl_error *error) {
    fl_cache_key key;
    fl_status status = name_column(self, &key, error);
    if (status != FL_OK)
        return status == FL_DECLINED ? make_pass(self, storage, error) : status;
    const fl_source *source = fl_plan_route(self->plan, 0)->source;
    if (source->class->warm_up)
        FL_TRY(source->class->warm_up(source, error));
    char place[PATH_MAX];
    fl_source_place(source, place);
    fl_index_recipe recipe = {.key = key, .build = make_pass, .context = self, .path = place};
    return fl_index_obtain(&recipe, true, storage, error);
}

/* Looks for a function that has changed while its key has not, by making the first and the last row
 * again. A row that cannot be made is left for the loader to report. */
static fl_status check_key(const measurer *self, const fl_row_shapes *shapes, fl_error *error) {
    const int64_t ids[] = {0, shapes->rows - 1};
    for (size_t i = 0; i < FL_COUNT(ids); i++) {
        sample made = {.measurer = self};
        fl_scan scan = {.see = note_sample, .context = &made};
        if (scan_column(self, (fl_span){ids[i], 1}, scan, NULL) != FL_OK) {
            FL_TRY(fl_check_wanted(error));
            continue;
        }
        const int64_t *kept = fl_row_shapes_of_code(shapes, fl_row_shapes_code(shapes, ids[i]));
        if (made.is_bad[0] || memcmp(made.keys[0], kept, (size_t)shapes->ndim * sizeof *kept) == 0)
            continue;
        fl_warn("row %lld of column \"%s\", made again, differs in shape from the row that was "
                "measured under the same key, so a function or what it reads has changed; %s will "
                "go by the old shapes until you give a new key",
                (long long)ids[i], self->request->column, self->request->purpose);
        break;
    }
    return FL_OK;
}

/* ---- Choosing the way */

static fl_status check_type(const measurer *self, fl_error *error) {
    const fl_measuring *request = self->request;
    if (self->type->dtype == FL_OBJECT || self->type->dtype == FL_NESTED)
        return FL_REFUSE(
            error,
            "%s needs numbers, text or arrays, but column \"%s\" holds %s; make such a "
            "column from it with map",
            request->purpose, request->column,
            self->type->dtype == FL_OBJECT ? "Python objects" : "nested values");
    if (self->type->even_within_batch)
        return FL_REFUSE(error,
                         "%s needs each row's own shape, but map_batches has padded column \"%s\" "
                         "to suit its batch; have the function return a list of unpadded rows",
                         request->purpose, request->column);
    return FL_OK;
}

/* Actors can measure only by making the column, but they are still the place to run callbacks. */
static fl_status plan_image_shapes(measurer *self, fl_error *error) {
    if (fl_workers_make_batches(self->request->workers) && fl_plan_executor_count(self->plan) > 0)
        return FL_OK;
    fl_status status = fl_plan_image_shapes(self->plan, &self->image_shapes, error);
    return status == FL_DECLINED ? FL_OK : status;
}

static fl_status measure(measurer *self, fl_vector *storage, fl_error *error) {
    FL_TRY(check_type(self, error));
    bool has_shapes = self->type->ndim > 0;
    if (self->plan->dataset->ids == 0 ||
        (has_shapes && fl_type_is_fixed(self->type) && !self->type->nullable))
        return repeat_fixed_shape(self, storage, error);
    if (has_shapes && !self->has_steps) {
        fl_status status = ask_sources(self, storage, error);
        if (status != FL_DECLINED)
            return status;
    }
    FL_TRY(plan_image_shapes(self, error));
    return make_cached_pass(self, storage, error);
}

/* The caller releases the plan. */
static fl_status begin(measurer *self, fl_error *error) {
    fl_plan_options options = {.columns = {&self->request->column, 1}, .visits_ids = true};
    fl_dataset *complete = fl_dataset_retain(self->request->dataset);
    fl_status status =
        fl_dataset_add_alternatives(&complete, options.columns, FL_KEEP_LISTED, error);
    if (status == FL_OK)
        status = fl_plan_create(complete, &options, &self->plan, error);
    fl_dataset_release(complete);
    FL_TRY(status);
    self->type = fl_schema_type(&self->plan->outputs, 0);
    for (int64_t leaf = 0; leaf < fl_plan_route_count(self->plan); leaf++)
        survey_route(self, fl_plan_route(self->plan, leaf));
    return FL_OK;
}

fl_status fl_measure_shapes(const fl_measuring *request, fl_row_shapes *out, fl_error *error) {
    measurer self = {.request = request};
    FL_TRY(begin(&self, error));
    fl_vector storage = {0};
    fl_status status = measure(&self, &storage, error);
    fl_row_shapes shapes = status == FL_OK ? fl_row_shapes_open(storage) : (fl_row_shapes){0};
    bool relies_on_key = request->key && self.has_unnamed_work && !self.has_made_pass;
    if (relies_on_key && shapes.ndim > 0 && shapes.rows > 0 && !fl_type_is_fixed(self.type))
        status = check_key(&self, &shapes, error);
    fl_plan_release(self.image_shapes);
    fl_plan_release(self.plan);
    if (status == FL_OK)
        *out = shapes;
    else
        fl_row_shapes_free(&shapes);
    return status;
}

fl_status fl_measure_name(const fl_measuring *request, fl_cache_key *key, fl_error *error) {
    measurer self = {.request = request};
    FL_TRY(begin(&self, error));
    fl_status status = name_column(&self, key, error);
    fl_plan_release(self.plan);
    return status;
}
