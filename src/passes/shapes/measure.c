#include "passes/shapes/measure.h"

#include <stdlib.h>

#include "base/threads/cancel_scope.h"
#include "column/batch.h"
#include "loader/scan.h"
#include "passes/flat/flat.h"
#include "passes/kept/steps.h"
#include "sources/place.h"

/* Goes into the index's key. Change it whenever the storage of an fl_row_shapes does. */
#define FORMAT "row shapes 1"

enum { SAMPLED_RUNS = 8, ROWS_IN_SAMPLED_RUN = 16 };

/* The column is the plan's only output, and so its first variable. */
typedef struct measurer {
    const fl_measuring *request;
    const fl_plan *plan;
    const fl_type *type;

    /* ---- What the routes have between them */

    bool has_steps, reads_files, is_heavy;
    bool may_be_random;    /* A random step or a callback helps to make the column. */
    bool has_unnamed_work; /* A callback without a key does. */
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
    int *columns = calloc((size_t)fl_plan_route_count(self->plan), sizeof *columns);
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

/* A scan takes a row of uneven shape to be small, but an image or a callback's result may not be.
 */
static int64_t choose_batch_size(const measurer *self) {
    if (self->is_heavy)
        return 16;
    return fl_plan_executor_count(self->plan) > 0 ? 256 : 0;
}

/* The caller has set the scan's dataset, `see` and `context`. */
static fl_status scan_column(const measurer *self, fl_scan scan, fl_error *error) {
    const fl_measuring *request = self->request;
    fl_loader_extras extras = fl_one_pass(0, scan.dataset->ids);
    extras.visits_ids = true;
    /* Actors have no dataset but the request's. */
    if (scan.dataset == request->dataset)
        extras.front.workers = request->workers;
    else
        extras.naming_level = 1;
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
    int64_t keys[SAMPLED_RUNS * ROWS_IN_SAMPLED_RUN][FL_MAX_DIMS];
    bool is_bad[SAMPLED_RUNS * ROWS_IN_SAMPLED_RUN];
} sample;

static fl_status note_sample(void *context, int64_t first_row, const fl_batch *batch,
                             fl_slots slots, fl_error *error) {
    sample *self = context;
    /* A second column is `valid`. */
    const fl_column *valid = fl_batch_column_count(batch) > 1 ? fl_batch_column(batch, 1) : NULL;
    for (int64_t slot = 0; slot < batch->rows; slot++) {
        fl_shape_key(fl_batch_column(batch, 0), slot, self->keys[first_row + slot]);
        self->is_bad[first_row + slot] = valid && !*(const bool *)fl_column_slot(valid, slot);
    }
    return FL_OK;
}

/* Takes a few runs of rows, evenly spaced. */
static fl_status take_sample(fl_dataset *dataset, fl_dataset **out, fl_error *error) {
    fl_id_builder builder = {0};
    for (int run = 0; run < SAMPLED_RUNS; run++) {
        fl_span part = fl_split_part(dataset->ids, SAMPLED_RUNS, run);
        for (int64_t i = 0; i < fl_min(part.length, ROWS_IN_SAMPLED_RUN); i++)
            fl_id_builder_add(&builder, part.start + i);
    }
    fl_id_list *ids;
    FL_TRY(fl_id_builder_finish(&builder, FL_OK, &ids, error));
    return fl_dataset_take_list(dataset, ids, out, error);
}

/* Most random steps leave the shape alone, and a callback does not say what it does. So some rows
 * are made with two seeds, and compared. */
static fl_status refuse_random_shapes(const measurer *self, fl_error *error) {
    const fl_measuring *request = self->request;
    fl_dataset *chosen;
    FL_TRY(take_sample(request->dataset, &chosen, error));
    sample tries[2] = {0};
    fl_status status = FL_OK;
    for (uint64_t seed = 0; status == FL_OK && seed < FL_COUNT(tries); seed++)
        status = scan_column(
            self,
            (fl_scan){.dataset = chosen, .see = note_sample, .context = &tries[seed], .seed = seed},
            error);
    for (int64_t row = 0; status == FL_OK && row < chosen->rows; row++)
        if (!tries[0].is_bad[row] && !tries[1].is_bad[row] &&
            memcmp(tries[0].keys[row], tries[1].keys[row], sizeof tries[0].keys[row]) != 0)
            status = FL_REFUSE(
                error,
                "%s must know each row's %s in column \"%s\" ahead of time, but that depends on a "
                "random step (row %lld gave two); use a column that the step does not change, or "
                "call materialize() after the step to fix its choices",
                request->purpose, self->type->ndim > 0 ? "shape" : "value", request->column,
                (long long)fl_id_list_get(chosen->taken, row));
    fl_dataset_release(chosen);
    return status;
}

static fl_status note_shapes(void *builder, int64_t first_row, const fl_batch *batch,
                             fl_slots slots, fl_error *error) {
    const fl_column *column = fl_batch_column(batch, 0);
    for (int64_t slot = 0; slot < batch->rows; slot++) {
        int64_t key[FL_MAX_DIMS];
        fl_shape_key(column, slot, key);
        fl_shapes_builder_add(builder, key);
    }
    return FL_OK;
}

static fl_status make_pass(void *context, fl_vector *storage, fl_error *error) {
    const measurer *self = context;
    if (self->may_be_random)
        FL_TRY(refuse_random_shapes(self, error));
    fl_shapes_builder builder = {.ndim = self->type->ndim};
    fl_scan scan = {.dataset = self->request->dataset,
                    .doing = "Measuring",
                    .see = note_shapes,
                    .context = &builder};
    return fl_shapes_builder_finish(&builder, scan_column(self, scan, error), storage, error);
}

static fl_status make_cached_pass(measurer *self, fl_vector *storage, fl_error *error) {
    const fl_measuring *request = self->request;
    fl_keeper_name name;
    FL_TRY(fl_keeper_name_create(request->dataset, request->key ? request->key : FORMAT,
                                 request->contents, &name, error));
    fl_cache_key key = fl_cache_key_add(name.log.key, FORMAT, sizeof FORMAT);
    key = fl_cache_key_add(key, request->column, strlen(request->column));
    key = fl_cache_key_add(key, &request->accepts_bad_rows, sizeof request->accepts_bad_rows);
    const fl_source *source = fl_plan_route(self->plan, 0)->source;
    if (source->class->warm_up)
        FL_TRY(source->class->warm_up(source, error));
    char place[PATH_MAX];
    fl_source_place(source, place);
    fl_index_recipe recipe = {.key = key, .build = make_pass, .context = self, .path = place};
    return fl_index_obtain(&recipe, true, storage, error);
}

/* ---- Choosing the way */

static fl_status check_type(const measurer *self, fl_error *error) {
    const fl_measuring *request = self->request;
    if (self->type->dtype == FL_OBJECT)
        return FL_REFUSE(error,
                         "%s needs numbers, text or arrays, but column \"%s\" holds Python objects",
                         request->purpose, request->column);
    if (self->type->even_within_batch)
        return FL_REFUSE(error,
                         "%s needs each row's own shape, but map_batches has padded column \"%s\" "
                         "to suit its batch; have the function return a list of unpadded rows",
                         request->purpose, request->column);
    return FL_OK;
}

static fl_status measure(measurer *self, fl_vector *storage, fl_error *error) {
    FL_TRY(check_type(self, error));
    for (int64_t leaf = 0; leaf < fl_plan_route_count(self->plan); leaf++)
        survey_route(self, fl_plan_route(self->plan, leaf));
    bool has_shapes = self->type->ndim > 0;
    if (self->plan->dataset->ids == 0 ||
        (has_shapes && fl_type_is_fixed(self->type) && !self->type->nullable))
        return repeat_fixed_shape(self, storage, error);
    if (has_shapes && !self->has_steps) {
        fl_status status = ask_sources(self, storage, error);
        if (status != FL_DECLINED)
            return status;
    }
    /* Naming data in memory means hashing it all, which takes as long as measuring it. */
    bool is_worth_keeping = self->reads_files || choose_batch_size(self) > 0;
    if (is_worth_keeping && (self->request->key || !self->has_unnamed_work))
        return make_cached_pass(self, storage, error);
    return make_pass(self, storage, error);
}

fl_status fl_measure_shapes(const fl_measuring *request, fl_row_shapes *out, fl_error *error) {
    measurer self = {.request = request};
    fl_plan_options options = {.columns = {&request->column, 1}, .visits_ids = true};
    FL_TRY(fl_plan_create(request->dataset, &options, &self.plan, error));
    self.type = fl_schema_type(&self.plan->outputs, 0);
    fl_vector storage = {0};
    fl_status status = measure(&self, &storage, error);
    fl_plan_release(self.plan);
    if (status == FL_OK)
        *out = fl_row_shapes_open(storage);
    return status;
}
