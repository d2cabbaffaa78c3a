/* A maker that transforms a table's cells as it gathers them, so the first batch comes at once and
 * no second copy of the table is written. A batch that the recipe declines goes along the route,
 * which then names or replaces the bad row.
 *
 * Copying a finished row is still two or three times as fast. So once the maker has gathered as
 * many rows as the dataset has, it materialises them after all, if they fit in memory. Each job
 * fills one slice of the row store besides making its own batch, so no job waits for another. */
#include <stdlib.h>

#include "base/threads/cancel_scope.h"
#include "loader/tables/internal.h"
#include "table/row_store.h"

/* A slice is at least this large in both ways, so the store is complete early in an epoch. */
#define SLICE_BYTES (2 * FL_MIB)
enum { BATCHES_IN_SLICE = 4 };

typedef struct cell_maker {
    fl_batch_maker base;
    fl_recipe recipe;
    fl_row_store *store; /* NULL if the rows will never be materialised. */
    int64_t slice_rows;
    atomic_long rows_gathered;
    /* The rows of the store that jobs have begun, and those that they have finished. */
    atomic_long rows_claimed, rows_stored;
} cell_maker;

/* Overwrites the ids. */
static fl_status follow_recipe(const cell_maker *self, fl_job *job, int64_t *ids,
                               const fl_column *columns, fl_error *error) {
    const fl_plan *plan = job->settings->plan;
    const fl_source *source = fl_plan_route(plan, 0)->source;
    fl_dataset_find_rows(plan->dataset, ids, columns->rows);
    const fl_table *table;
    fl_cancel_scope before = fl_cancel_scope_swap((fl_cancel_scope){.stop = &job->halted});
    fl_status status = source->class->lend_table(source, ids, columns->rows, &table, error);
    fl_cancel_scope_swap(before);
    FL_TRY(status);
    return fl_recipe_follow(&self->recipe, table, ids, columns);
}

/* ---- Materialising */

/* The rows go through columns of one tile, which stay in the CPU's cache. */
static fl_status store_tile(const cell_maker *self, fl_job *job, int64_t first, int64_t count) {
    const fl_schema *outputs = &job->settings->plan->outputs;
    fl_column *columns = calloc((size_t)fl_schema_count(outputs), sizeof *columns);
    fl_status status = columns ? FL_OK : FL_ERROR_MEMORY;
    for (int i = 0; status == FL_OK && i < fl_schema_count(outputs); i++)
        status = fl_column_init(&columns[i], fl_schema_type(outputs, i), count, true, NULL, NULL);
    int64_t ids[FL_TILE];
    for (int64_t i = 0; i < count; i++)
        ids[i] = first + i;
    if (status == FL_OK)
        status = follow_recipe(self, job, ids, columns, NULL);
    if (status == FL_OK)
        status = fl_row_store_write(self->store, first, columns, NULL);
    for (int i = 0; columns && i < fl_schema_count(outputs); i++)
        fl_column_free(&columns[i]);
    free(columns);
    return status;
}

/* After a failure the store is never completed, and the batches go on coming from the cells. */
static void store_slice(cell_maker *self, fl_job *job) {
    int64_t total = job->settings->plan->dataset->ids;
    int64_t length = fl_max(self->slice_rows, BATCHES_IN_SLICE * job->row_count);
    int64_t first = atomic_fetch_add(&self->rows_claimed, length),
            end = fl_min(first + length, total);
    for (; first < end; first += FL_TILE) {
        int64_t count = fl_min(end - first, FL_TILE);
        if (store_tile(self, job, first, count) != FL_OK) {
            atomic_store(&self->rows_claimed, total);
            return;
        }
        atomic_fetch_add(&self->rows_stored, count);
    }
}

/* ---- Making batches */

static fl_status gather(fl_batch_maker *maker, fl_job *job, int64_t *ids, fl_error *error) {
    cell_maker *self = (cell_maker *)maker;
    int64_t total = job->settings->plan->dataset->ids;
    if (self->store && atomic_load(&self->rows_stored) == total)
        return fl_row_store_gather(self->store, ids, job->variables, error);
    if (self->store && atomic_fetch_add(&self->rows_gathered, job->row_count) >= total)
        store_slice(self, job);
    return follow_recipe(self, job, ids, job->variables, error);
}

static void drop_outputs(fl_job *job) {
    for (int i = 0; i < job->variable_count; i++)
        fl_column_free(&job->variables[i]);
    job->variable_count = 0;
    fl_buffer_release(job->storage);
    job->storage = NULL;
}

static fl_status plan_round(fl_batch_maker *maker, fl_job *job, bool is_first, fl_error *error) {
    if (is_first) {
        fl_status status = fl_job_gather(job, maker, gather, error);
        if (status != FL_DECLINED)
            return status;
        drop_outputs(job);
    }
    return fl_route_maker.plan_round(&fl_route_maker, job, is_first, error);
}

static void destroy(fl_batch_maker *maker) {
    cell_maker *self = (cell_maker *)maker;
    fl_recipe_free(&self->recipe);
    fl_row_store_release(self->store);
    free(self);
}

/* The store counts against the memory limit from now on, but its pages are not yet touched. */
static void reserve_store(cell_maker *self, const fl_plan *plan, fl_store_allowance allowed) {
    int64_t rows = plan->dataset->ids;
    if (allowed.row_bytes == 0 || fl_size_product(rows, allowed.row_bytes) > allowed.memory ||
        fl_row_store_create(&plan->outputs, rows, allowed.memory, &self->store, NULL) != FL_OK)
        return;
    self->base.memory = fl_row_store_memory(self->store);
    self->slice_rows = fl_divide_up(SLICE_BYTES, allowed.row_bytes);
}

fl_batch_maker *fl_maker_from_cells(const fl_loader *loader) {
    fl_recipe recipe = {0};
    const fl_plan *plan = loader->settings.job.plan;
    cell_maker *self = fl_recipe_from_plan(plan, &recipe) ? calloc(1, sizeof *self) : NULL;
    if (!self) {
        fl_recipe_free(&recipe);
        return NULL;
    }
    self->base =
        (fl_batch_maker){.plan_round = plan_round, .follows_routes = true, .destroy = destroy};
    self->recipe = recipe;
    reserve_store(self, plan, fl_loader_store_allowance(loader));
    return &self->base;
}
