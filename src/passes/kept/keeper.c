/* Creates a keeper, and makes its items with loaders of their own. */
#include "passes/kept/keeper.h"

#include <stdlib.h>

#include "base/machine.h"
#include "base/threads/cancel_scope.h"
#include "column/batch.h"
#include "dataset/blocks/stored_blocks.h"
#include "loader/loader.h"
#include "passes/flat/flat.h"
#include "sources/place.h"
#include "steps/general/freeze.h"
#include "workers/workers.h"

enum { POLL_MS = 50 };

/* ---- Creating a keeper */

int64_t fl_dataset_callback_threads(const fl_dataset *node) {
    int64_t most = node->traits.executor ? node->traits.executor->threads : 0;
    for (int64_t i = 0; !node->traits.stores_rows && i < node->child_count; i++)
        most = fl_max(most, fl_dataset_callback_threads(node->children[i]));
    return most;
}

bool fl_dataset_sees_batches(const fl_dataset *node) {
    if (node->traits.stores_rows)
        return false;
    for (int64_t i = 0; i < node->child_count; i++)
        if (fl_dataset_sees_batches(node->children[i]))
            return true;
    return node->step && node->traits.scope == FL_SCOPE_BATCH;
}

/* Returns the number of rows in a group. That decides what a batch-wide step sees, so it must
 * depend on the types alone. An array of uneven shape and several dimensions is taken to be an
 * image. */
static int64_t choose_group(const fl_dataset *input) {
    if (!fl_dataset_sees_batches(input))
        return 1;
    int64_t row_bytes = 1;
    for (int i = 0; i < fl_schema_count(&input->schema); i++) {
        const fl_type *type = fl_schema_type(&input->schema, i);
        int64_t guess = type->ndim > 1 ? FL_MIB : 0;
        row_bytes += fl_type_is_fixed(type) ? fl_column_row_cost(type, true) : guess;
        row_bytes = fl_min(row_bytes, FL_HUGE_SIZE);
    }
    return fl_clamp(64 * FL_MIB / row_bytes, 2, 256);
}

/* Takes ownership of `items`, which lists them by position. */
static fl_status reorder(fl_keeper *keeper, int64_t *items, fl_error *error) {
    fl_dataset *frozen = keeper->ordered;
    FL_TRY(fl_dataset_take_ids(frozen, items, keeper->items, &keeper->ordered, error));
    fl_dataset_release(frozen);
    keeper->ordered->scatters = false;
    keeper->positions = calloc((size_t)keeper->items + 1, sizeof *keeper->positions);
    if (!keeper->positions)
        return FL_OUT_OF_MEMORY(error);
    for (int64_t position = 0; position < keeper->items; position++)
        keeper->positions[fl_keeper_item_at(keeper, position)] = position;
    return FL_OK;
}

/* Puts the rows of each stored block next to each other, so that a pass reads each block once. */
static fl_status order_by_block(fl_keeper *keeper, fl_error *error) {
    fl_block_map map = {0};
    fl_shuffle_tree grouped = {0};
    fl_status status = fl_block_map_init(&map, keeper->ordered, keeper->items, error);
    if (status == FL_OK && map.is_taken &&
        (keeper->ordered->scatters || keeper->ordered->leaves > 1))
        status = fl_block_map_group(&map, &grouped, error);
    keeper->block_starts = map.stretches.starts;
    map.stretches.starts = (fl_vector){0};
    fl_block_map_free(&map);
    if (status == FL_OK && grouped.grouped_rows)
        return reorder(keeper, grouped.grouped_rows, error);
    free(grouped.grouped_rows);
    return status;
}

static fl_status freeze(fl_dataset *input, fl_dataset **out, fl_error *error) {
    fl_step *step = fl_step_allocate(&fl_freeze_class);
    if (!step)
        return FL_OUT_OF_MEMORY(error);
    fl_status status =
        fl_dataset_apply(input, step, fl_strings_view(&input->schema.names), NULL, out, error);
    fl_step_release(step);
    return status;
}

void fl_keeper_write_label(const fl_dataset *input, const char *key, fl_vector *label) {
    const fl_dataset *node = input;
    while (!node->source || fl_flat_map_of(node->source))
        node = node->source ? fl_flat_map_of(node->source)->parcels : node->children[0];
    char place[PATH_MAX];
    fl_source_place(node->source, place);
    fl_cache_add_label(label, place);
    fl_vector_print(label, "\n");
    fl_vector_add_printable(label, key);
}

/* A loader has made an item by the time of this call, so the sources are warm. */
static void write_label(const void *context, fl_vector *label) {
    const fl_keeper *keeper = context;
    fl_keeper_write_label(keeper->ordered, keeper->name.key, label);
}

static fl_status encode_row(const fl_keeper *keeper, const fl_batch *batch, int64_t slot,
                            int64_t item, fl_item_draft *draft, fl_error *error) {
    enum { FEW = 64 };
    int count = fl_batch_column_count(batch);
    fl_column *few[FEW];
    fl_column **columns = count <= FEW ? few : (fl_column **)calloc((size_t)count, sizeof *few);
    if (!columns)
        return FL_OUT_OF_MEMORY(error);
    for (int i = 0; i < count; i++)
        columns[i] = fl_batch_column(batch, i);
    fl_status status =
        fl_kept_rows_write(draft, keeper->name.log.key, item, &keeper->ordered->schema, columns,
                           (fl_span){slot, 1}, error);
    if (columns != few)
        free((void *)columns);
    return status;
}

static fl_status set_up(fl_keeper *keeper, fl_dataset *input, fl_error *error) {
    if (!keeper->name.key)
        return FL_OUT_OF_MEMORY(error);
    FL_TRY(freeze(input, &keeper->ordered, error));
    FL_TRY(order_by_block(keeper, error));
    keeper->log = fl_item_log_open(keeper->name.log, keeper->items,
                                   (fl_item_log_labeller){write_label, keeper});
    return keeper->log ? FL_OK : FL_OUT_OF_MEMORY(error);
}

fl_status fl_keeper_create(fl_dataset *input, const fl_keeper_name *name, fl_item_encoder *encode,
                           fl_keeper **out, fl_error *error) {
    fl_keeper *keeper = malloc(sizeof *keeper);
    if (!keeper)
        return FL_OUT_OF_MEMORY(error);
    *keeper = (fl_keeper){.name = {name->log, strdup(name->key)},
                          .encode = encode ? encode : encode_row,
                          .items = input->ids,
                          .group = choose_group(input)};
    fl_status status = set_up(keeper, input, error);
    if (status == FL_OK)
        *out = keeper;
    else
        fl_keeper_destroy(keeper);
    return status;
}

void fl_keeper_destroy(fl_keeper *keeper) {
    if (!keeper)
        return;
    fl_item_log_close(keeper->log);
    fl_dataset_release(keeper->ordered);
    fl_vector_free(&keeper->block_starts);
    free(keeper->positions);
    free((void *)keeper->name.key);
    free(keeper);
}

/* ---- Making items */

void fl_keeper_list_group(const fl_keeper *keeper, int64_t position, fl_vector *positions) {
    size_t count = FL_VECTOR_COUNT(positions, int64_t);
    if (count > 0 && ((const int64_t *)positions->data)[count - 1] >= position)
        return;
    int64_t first = position / keeper->group * keeper->group;
    for (position = first; position < fl_min(first + keeper->group, keeper->items); position++)
        fl_write_number(positions, position);
}

static fl_status see_batch(const fl_keeper *keeper, const fl_keeper_pass *pass, int64_t first,
                           const fl_batch *batch, fl_item_draft *draft, fl_error *error) {
    draft->bytes.size = draft->items.size = 0;
    for (int64_t slot = 0; slot < batch->rows; slot++) {
        int64_t item = fl_keeper_item_at(keeper, pass->positions[first + slot]);
        FL_TRY(keeper->encode(keeper, batch, slot, item, draft, error));
    }
    return pass->see(pass->context, draft, error);
}

static fl_status see_batches(const fl_keeper *keeper, const fl_keeper_pass *pass,
                             fl_iterator *iterator, fl_error *error) {
    fl_item_draft draft = {0};
    fl_status status = FL_OK;
    for (int64_t made = 0; status == FL_OK || status == FL_PENDING;) {
        fl_batch *batch = NULL;
        const char *doing = pass->shows_progress ? "Materialising" : NULL;
        status = fl_report_progress(doing, fl_item_log_count(keeper->log), keeper->items)
                     ? fl_iterator_next(iterator, POLL_MS, &batch, error)
                     : fl_check_wanted(error);
        if (!batch)
            continue;
        status = see_batch(keeper, pass, made, batch, &draft, error);
        made += batch->rows;
        fl_batch_release(batch);
    }
    fl_item_draft_free(&draft);
    return status == FL_END ? FL_OK : status;
}

/* The pass's items are the ids of `dataset` from `first` on. */
static fl_status run_loader(const fl_keeper *keeper, const fl_keeper_pass *pass,
                            fl_dataset *dataset, int64_t first, fl_error *error) {
    fl_loader_options options = FL_LOADER_OPTIONS;
    options.batch_size = keeper->group > 1 ? keeper->group : pass->batch_size;
    options.shard = false;
    options.threads = pass->threads;
    options.memory_limit = fl_machine_memory() / 2;
    fl_loader_extras extras = fl_one_pass(first, pass->count);
    extras.visits_ids = true;
    extras.skips_failed_batch = false;
    extras.front.workers = pass->workers;
    for (const fl_dataset *node = dataset; node->taken; node = node->children[0])
        extras.naming_level++;
    fl_loader *loader;
    FL_TRY(fl_loader_create_with(dataset, &options, &extras, &loader, error));
    fl_iterator *iterator = NULL;
    fl_status status = fl_loader_iterate(loader, &iterator, error);
    if (status == FL_OK)
        status = see_batches(keeper, pass, iterator, error);
    fl_iterator_release(iterator);
    fl_loader_release(loader);
    return status;
}

static fl_status make_chosen(const fl_keeper *keeper, const fl_keeper_pass *pass, fl_error *error) {
    size_t size = (size_t)pass->count * sizeof *pass->positions;
    int64_t *positions = malloc(size);
    if (!positions)
        return FL_OUT_OF_MEMORY(error);
    fl_dataset *chosen;
    FL_TRY(fl_dataset_take_ids(keeper->ordered, memcpy(positions, pass->positions, size),
                               pass->count, &chosen, error));
    fl_status status = run_loader(keeper, pass, chosen, 0, error);
    fl_dataset_release(chosen);
    return status;
}

fl_status fl_keeper_make(const fl_keeper *keeper, const fl_keeper_pass *pass, fl_error *error) {
    /* Actors have no dataset but `ordered`, so each range of it needs a loader of its own. */
    for (fl_keeper_pass range = *pass; range.positions < pass->positions + pass->count;
         range.positions += range.count) {
        int64_t left = pass->positions + pass->count - range.positions;
        range.count = 1;
        while (range.count < left && range.positions[range.count] == *range.positions + range.count)
            range.count++;
        if (range.count < pass->count && !fl_workers_make_batches(pass->workers))
            return make_chosen(keeper, pass, error);
        FL_TRY(run_loader(keeper, &range, keeper->ordered, *range.positions, error));
    }
    return FL_OK;
}
