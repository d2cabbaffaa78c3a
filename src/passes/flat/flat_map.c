/* Runs flat_map's function over its input, and learns the result's length and columns. */
#include <stdio.h>
#include <stdlib.h>

#include "base/threads/cancel_scope.h"
#include "column/batch.h"
#include "dataset/cache.h"
#include "passes/flat/flat.h"

static const fl_type record_type = {.dtype = FL_BYTES};

/* ---- Keeping parcels */

static int64_t count_records(fl_reader in) {
    int64_t count = 0;
    for (size_t size; in.at < in.end && !in.failed; count++)
        fl_read_bytes(&in, &size);
    return in.failed ? 0 : count;
}

static fl_status encode_parcel(const fl_keeper *keeper, const fl_batch *batch, int64_t slot,
                               int64_t item, fl_item_draft *draft, fl_error *error) {
    fl_array parcel = fl_column_get(fl_batch_column(batch, 0), slot);
    fl_reader in = {parcel.data, (const uint8_t *)parcel.data + parcel.size};
    int64_t count = count_records(in);
    if (count == 0)
        return FL_FAIL(error, FL_ERROR_DATA, "row %lld gave no parcel", (long long)item);
    fl_column records, *columns = &records;
    FL_TRY(fl_column_init(&records, &record_type, count, false, NULL, error));
    for (int64_t i = 0; i < count; i++) {
        size_t size;
        void *record = (void *)fl_read_bytes(&in, &size);
        int64_t part = i + 1 < count ? FL_FIRST_ROW_PART + i : FL_SUMMARY_PART;
        fl_column_share(&records, part, parcel.owner, record, size);
    }
    fl_status status =
        fl_kept_rows_write(draft, keeper->name.log.key, item, &keeper->ordered->schema, &columns,
                           (fl_span){0, count}, error);
    fl_column_free(&records);
    return status;
}

fl_status fl_flat_map_init(fl_flat_map *self, fl_dataset *parcels, const fl_keeper_name *name,
                           fl_bytes empty_object, fl_error *error) {
    const fl_schema *schema = &parcels->schema;
    if (parcels->varies || fl_schema_count(schema) != 1 ||
        fl_schema_type(schema, 0)->dtype != FL_BYTES || fl_schema_type(schema, 0)->ndim != 0)
        return FL_DAMAGED_DATASET(error);
    self->parcels = fl_dataset_retain(parcels);
    fl_vector_add(&self->empty_object, empty_object.data, empty_object.size);
    FL_TRY(fl_vector_check(&self->empty_object, error));
    return fl_keeper_create(parcels, name, encode_parcel, &self->keeper, error);
}

void fl_flat_map_free(fl_flat_map *self) {
    fl_keeper_destroy(self->keeper);
    fl_dataset_release(self->parcels);
    fl_vector_free(&self->empty_object);
}

fl_status fl_flat_map_fill(const fl_flat_map *self, fl_workers *workers, fl_error *error) {
    FL_TRY(fl_keeper_fill(self->keeper, workers, error));
    if (fl_item_log_count(self->keeper->log) == self->keeper->items)
        return FL_OK;
    return FL_FAIL(error, FL_ERROR_IO,
                   "flat_map keeps its rows in the cache folder, which is full or cannot be "
                   "written; run `feedline cache` to see what can be cleared, or set "
                   "FEEDLINE_CACHE_DIR to a folder with room");
}

fl_status fl_flat_map_read(const fl_flat_map *self, const fl_kept_row *rows, int64_t count,
                           fl_column *records, fl_error *error) {
    FL_TRY(fl_column_init(records, &record_type, count, false, NULL, error));
    int64_t *slots = calloc((size_t)count, sizeof *slots);
    if (!slots)
        return FL_OUT_OF_MEMORY(error);
    for (int64_t i = 0; i < count; i++)
        slots[i] = i;
    fl_keeper_read read = {&self->parcels->schema, &records, rows, slots, count};
    fl_status status = fl_keeper_read_rows(self->keeper, &read, error);
    free(slots);
    return status;
}

void fl_flat_map_describe(const fl_flat_map *self, int64_t item, char *text, size_t size) {
    fl_location at = fl_dataset_locate(self->parcels, item, FL_MAX_DEPTH);
    const fl_dataset *node = self->parcels;
    while (!node->source) {
        int64_t child =
            node->first_leaf ? fl_find_start(node->first_leaf, node->child_count, at.leaf) : 0;
        at.leaf -= node->first_leaf ? node->first_leaf[child] : 0;
        node = node->children[child];
    }
    if (!node->source->class->describe) {
        snprintf(text, size, "row %lld", (long long)item);
        return;
    }
    node->source->class->describe(node->source, at.row, text, size);
    snprintf(text + strlen(text), size - strlen(text), " (row %lld)", (long long)item);
}

/* ---- The survey, which reads every item's summary */

typedef struct survey {
    const fl_flat_map *flat_map;
    fl_rows_summary summary;
    fl_id_builder starts;
} survey;

static fl_status survey_item(survey *self, int64_t item, fl_bytes record, fl_error *error) {
    fl_id_builder_add(&self->starts, self->summary.rows);
    fl_status status = fl_rows_summary_add(&self->summary, record, error);
    if (status != FL_ERROR_DATA || !error)
        return status;
    char place[PATH_MAX];
    fl_flat_map_describe(self->flat_map, item, place, sizeof place);
    fl_error_prefix(error, "%s: flat_map", place);
    if (!self->flat_map->keeper->name.log.is_temporary)
        fl_error_append(error, "; these rows are kept, so give the mended function a new key");
    error->row = item;
    return status;
}

static fl_status survey_items(survey *self, fl_error *error) {
    enum { AT_ONCE = 256 };
    int64_t items = self->flat_map->keeper->items;
    fl_status status = FL_OK;
    for (int64_t first = 0; status == FL_OK && first < items; first += AT_ONCE) {
        if (!fl_report_progress("Counting rows", first, items))
            return fl_check_wanted(error);
        fl_kept_row rows[AT_ONCE];
        int64_t count = fl_min(AT_ONCE, items - first);
        for (int64_t i = 0; i < count; i++)
            rows[i] = (fl_kept_row){first + i, FL_SUMMARY_PART};
        fl_column records = {0};
        status = fl_flat_map_read(self->flat_map, rows, count, &records, error);
        for (int64_t i = 0; status == FL_OK && i < count; i++)
            status = survey_item(self, first + i, fl_record_in(&records, i), error);
        fl_column_free(&records);
    }
    fl_id_builder_add(&self->starts, self->summary.rows);
    return status;
}

static fl_status run(const fl_flat_map *self, fl_workers *workers, fl_dataset **out,
                     fl_error *error) {
    FL_TRY(fl_flat_map_fill(self, workers, error));
    survey survey = {.flat_map = self};
    fl_id_list *starts;
    fl_source *source;
    fl_status status = survey_items(&survey, error);
    status = fl_id_builder_finish(&survey.starts, status, &starts, error);
    if (status == FL_OK)
        status = fl_flat_source_create(self, &survey.summary, starts, &source, error);
    fl_rows_summary_free(&survey.summary);
    FL_TRY(status);
    fl_dataset_warn_of_freezing(self->parcels, "flat_map()");
    return fl_dataset_from_source(source, out, error);
}

/* ---- For the front */

fl_status fl_flat_map_create(fl_dataset *parcels, const fl_keep_options *options,
                             const fl_array *empty_object, fl_flat_map **out, fl_error *error) {
    fl_flat_map *self = calloc(1, sizeof *self);
    if (!self)
        return FL_OUT_OF_MEMORY(error);
    fl_cancel_scope before = fl_cancel_scope_swap((fl_cancel_scope){.monitor = &options->monitor});
    fl_keeper_name name;
    fl_bytes contents = {options->contents, options->contents_size};
    fl_status status = fl_keeper_name_create(parcels, options->key, contents, &name, error);
    name.log.key = fl_cache_key_add(name.log.key, FL_PARCEL_FORMAT, sizeof FL_PARCEL_FORMAT);
    if (status == FL_OK)
        status = fl_flat_map_init(self, parcels, &name,
                                  (fl_bytes){empty_object->data, empty_object->size}, error);
    fl_cancel_scope_swap(before);
    if (status == FL_OK)
        *out = self;
    else
        fl_flat_map_release(self);
    return status;
}

void fl_flat_map_release(fl_flat_map *flat_map) {
    if (flat_map)
        fl_flat_map_free(flat_map);
    free(flat_map);
}

const char *fl_flat_map_folder(const fl_flat_map *flat_map) {
    return fl_item_log_folder(flat_map->keeper->log);
}

fl_dataset *fl_flat_map_input(const fl_flat_map *flat_map) {
    return fl_dataset_retain(flat_map->keeper->ordered);
}

fl_status fl_flat_map_run(const fl_flat_map *flat_map, fl_workers *workers,
                          const fl_monitor *monitor, fl_dataset **out, fl_error *error) {
    fl_cancel_scope before = fl_cancel_scope_swap((fl_cancel_scope){.monitor = monitor});
    fl_status status = run(flat_map, workers, out, error);
    fl_cancel_scope_swap(before);
    return status;
}
