/* Looks for a function that has changed while its key has not. One input may take minutes, so only
 * a sample of its first rows is made again. A sample is never kept. */
#include <unistd.h>

#include "base/threads/cancel_scope.h"
#include "passes/flat/flat.h"

typedef struct sample {
    const fl_flat_map *flat_map;
    int64_t item;
    uint64_t digest;
    int64_t bytes;
} sample;

/* The digest is the same wherever a value lies. */
static void digest_record(sample *self, fl_bytes record) {
    fl_reader in = {record.data, record.data + record.size};
    for (fl_parcel_value value; fl_parcel_next_value(&in, &value);) {
        fl_array array = value.array;
        uint64_t checksum = value.checksum;
        if (array.data && array.size >= FL_LARGE_IN_PARCEL) {
            checksum = fl_hash_bytes(0, array.data, array.size);
            array.data = NULL;
        }
        /* The order of a row's columns means nothing. */
        self->digest += fl_hash_text(fl_kept_value_hash(array.dtype, &array, checksum), value.name);
        self->bytes += (int64_t)array.size;
    }
    self->digest = fl_scramble(self->digest);
}

/* Returns FL_DECLINED if the item is damaged. Frees the reader's scratch. */
static fl_status digest_item(sample *self, fl_kept_reader *reader, fl_item_place place,
                             fl_error *error) {
    reader->name = self->flat_map->keeper->name.log.key;
    reader->schema = &self->flat_map->parcels->schema;
    fl_column record = {0}, *columns = &record;
    fl_status status =
        fl_column_init(&record, fl_schema_type(reader->schema, 0), 1, false, NULL, error);
    fl_kept_row row = {self->item, FL_FIRST_ROW_PART};
    for (; status == FL_OK && row.part < place.count && self->bytes < FL_BYTES_IN_SAMPLE;
         row.part++) {
        status = fl_kept_rows_read(reader, row, place, &columns, 0, error);
        if (status == FL_OK)
            digest_record(self, fl_record_in(&record, 0));
    }
    fl_column_free(&record);
    fl_vector_free(&reader->scratch);
    return status;
}

static fl_status read_sample(sample *self, fl_item_place place, fl_error *error) {
    fl_kept_reader reader = {.file = fl_item_log_open_data(self->flat_map->keeper->log)};
    fl_status status = digest_item(self, &reader, place, error);
    if (reader.file >= 0)
        close(reader.file);
    return status;
}

static fl_status digest_draft(void *context, const fl_item_draft *draft, fl_error *error) {
    sample *self = context;
    const fl_drafted_item *made = draft->items.data;
    for (size_t i = 0; i < FL_VECTOR_COUNT(&draft->items, fl_drafted_item); i++)
        if (made[i].item == self->item)
            return digest_item(self, &(fl_kept_reader){.draft = draft}, made[i].place, error);
    return FL_OK;
}

static fl_status make_sample(sample *self, fl_error *error) {
    return fl_keeper_make_one(self->flat_map->keeper, self->item, digest_draft, self, error);
}

/* A function that never gives the same rows twice has not changed, so a difference counts only if a
 * second try repeats it. Sets `is_last` if no other item is worth comparing. */
static fl_status compare(const fl_flat_map *self, int64_t item, fl_item_place place, bool *is_last,
                         fl_error *error) {
    sample kept = {self, item}, first = kept, second = kept;
    fl_status status = read_sample(&kept, place, error);
    if (status != FL_OK)
        return status == FL_DECLINED ? FL_OK : status;
    FL_TRY(make_sample(&first, error));
    *is_last = first.digest != kept.digest || kept.bytes >= FL_BYTES_IN_SAMPLE;
    if (first.digest == kept.digest)
        return FL_OK;
    FL_TRY(make_sample(&second, error));
    if (first.digest == second.digest)
        fl_keeper_warn_of_change(self->keeper->name.key, item);
    return FL_OK;
}

/* Returns a kept item of the span, by preference one that has rows; or -1. */
static int64_t choose_item(const fl_keeper *keeper, fl_span items, fl_item_place *place) {
    int64_t chosen = -1;
    for (int64_t item = items.start; item < items.start + items.length; item++) {
        fl_item_place found;
        if (!fl_item_log_find(keeper->log, item, &found))
            continue;
        chosen = item;
        *place = found;
        if (found.count > FL_FIRST_ROW_PART)
            break;
    }
    return chosen;
}

/* Returns true if another process is making items. That process is taken to be a rank of this run,
 * and so to have the same function. */
static bool is_being_filled(const fl_keeper *keeper) {
    fl_span all = {0, keeper->items};
    int claim;
    if (!fl_item_log_claim(keeper->log, &all, &claim))
        return true;
    fl_item_log_release(claim);
    return all.length < keeper->items;
}

static fl_status check(const fl_flat_map *self, fl_error *error) {
    enum { ITEMS_TO_COMPARE = 2 };
    const fl_keeper *keeper = self->keeper;
    fl_item_log_refresh(keeper->log);
    int64_t kept = fl_item_log_count(keeper->log);
    bool is_last = kept == 0 || (kept < keeper->items && is_being_filled(keeper));
    for (int64_t part = ITEMS_TO_COMPARE - 1; part >= 0 && !is_last; part--) {
        fl_item_place place = {0};
        int64_t item =
            choose_item(keeper, fl_split_part(keeper->items, ITEMS_TO_COMPARE, part), &place);
        if (item >= 0)
            FL_TRY(compare(self, item, place, &is_last, error));
    }
    return FL_OK;
}

fl_status fl_flat_map_check(const fl_flat_map *flat_map, const fl_monitor *monitor,
                            fl_error *error) {
    /* If several ranks start together, only one has to make the check. That rank claims the place
     * after the last item. */
    int claim;
    if (!fl_item_log_claim(flat_map->keeper->log, &(fl_span){flat_map->keeper->items, 1}, &claim))
        return FL_OK;
    fl_cancel_scope before = fl_cancel_scope_swap((fl_cancel_scope){.monitor = monitor});
    fl_status status = check(flat_map, error);
    fl_cancel_scope_swap(before);
    fl_item_log_release(claim);
    return status;
}
