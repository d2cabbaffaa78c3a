/* Looks for a function that has changed while its key has not. */
#include <unistd.h>

#include "base/threads/cancel_scope.h"
#include "passes/kept/keeper.h"

/* A step that reads the objects that a column names can change as a callback can. */
static bool has_hidden_inputs(const fl_dataset *node) {
    for (int64_t i = 0; !node->traits.stores_rows && i < node->child_count; i++)
        if (has_hidden_inputs(node->children[i]))
            return true;
    return node->traits.executor || (node->step && node->step->class->address);
}

typedef struct sample {
    const fl_keeper *keeper;
    int64_t item;
    uint64_t digest;
} sample;

static fl_status note_digest(void *context, const fl_item_draft *draft, fl_error *error) {
    sample *self = context;
    fl_kept_reader reader = {self->keeper->name.log.key, &self->keeper->ordered->schema,
                             .draft = draft};
    const fl_drafted_item *made = draft->items.data;
    bool is_read = true;
    for (size_t i = 0; i < FL_VECTOR_COUNT(&draft->items, fl_drafted_item); i++)
        if (made[i].item == self->item)
            is_read = fl_kept_rows_digest(&reader, self->item, made[i].place, &self->digest);
    fl_vector_free(&reader.scratch);
    return is_read ? FL_OK : FL_OUT_OF_MEMORY(error);
}

fl_status fl_keeper_make_one(const fl_keeper *keeper, int64_t item,
                             fl_status (*see)(void *, const fl_item_draft *, fl_error *),
                             void *context, fl_error *error) {
    fl_vector positions = {0};
    fl_keeper_list_group(keeper, fl_keeper_position_of(keeper, item), &positions);
    fl_keeper_pass pass = {.positions = positions.data,
                           .count = (int64_t)FL_VECTOR_COUNT(&positions, int64_t),
                           .batch_size = 1,
                           .threads = FL_AUTO,
                           .see = see,
                           .context = context};
    fl_status status = fl_vector_check(&positions, error);
    if (status == FL_OK)
        status = fl_keeper_make(keeper, &pass, error);
    fl_vector_free(&positions);
    return status;
}

static bool read_digest(sample *self) {
    const fl_keeper *keeper = self->keeper;
    fl_kept_reader reader = {keeper->name.log.key, &keeper->ordered->schema,
                             .file = fl_item_log_open_data(keeper->log)};
    fl_item_place place;
    bool is_read = fl_item_log_find(keeper->log, self->item, &place) &&
                   fl_kept_rows_digest(&reader, self->item, place, &self->digest);
    if (reader.file >= 0)
        close(reader.file);
    fl_vector_free(&reader.scratch);
    return is_read;
}

/* A function that never gives the same result twice has not changed, so a difference counts only if
 * a second try repeats it. */
static fl_status compare(const fl_keeper *keeper, int64_t item, bool *has_changed,
                         fl_error *error) {
    sample kept = {keeper, item}, first = kept, second = kept;
    if (!read_digest(&kept))
        return FL_OK;
    FL_TRY(fl_keeper_make_one(keeper, item, note_digest, &first, error));
    if (first.digest == kept.digest)
        return FL_OK;
    FL_TRY(fl_keeper_make_one(keeper, item, note_digest, &second, error));
    *has_changed = first.digest == second.digest;
    return FL_OK;
}

/* Returns the first item in the span that is kept, or -1. */
static int64_t find_kept(const fl_keeper *keeper, fl_span items) {
    for (int64_t item = items.start; item < items.start + items.length; item++)
        if (fl_item_log_find(keeper->log, item, NULL))
            return item;
    return -1;
}

void fl_keeper_warn_of_change(const char *key, int64_t row) {
    fl_warn("row %lld, made again, differs from the row that is kept under the key \"%s\", so a "
            "function or what it reads has changed; the kept rows will be used until you give "
            "a new key",
            (long long)row, key);
}

fl_status fl_keeper_check(const fl_keeper *keeper, fl_error *error) {
    enum { SAMPLED_ITEMS = 2 };
    if (keeper->name.log.is_temporary || !has_hidden_inputs(keeper->ordered))
        return FL_OK;
    fl_item_log_refresh(keeper->log);
    for (int64_t part = SAMPLED_ITEMS - 1; part >= 0; part--) {
        int64_t item = find_kept(keeper, fl_split_part(keeper->items, SAMPLED_ITEMS, part));
        bool has_changed = false;
        /* A row that can no longer be made, such as a link that has died, is still of use. */
        if (item >= 0 && compare(keeper, item, &has_changed, NULL) != FL_OK)
            FL_TRY(fl_check_wanted(error));
        if (!has_changed)
            continue;
        fl_keeper_warn_of_change(keeper->name.key, item);
        break;
    }
    return FL_OK;
}
