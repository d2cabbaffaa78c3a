/* The source whose rows are those that flat_map has kept. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "passes/flat/flat.h"
#include "sources/list.h"

/* A loader that reads less of the dataset than this makes the missing rows as it meets them. */
enum { LEAST_SHARE_TO_FILL = 16 };
/* A row of this size is worth a task of its own. */
enum { HEAVY_ROW = 64 << 10 };

typedef struct flat_source {
    fl_source base;
    fl_flat_map flat_map;
    fl_id_list *starts;
} flat_source;

const fl_flat_map *fl_flat_map_of(const fl_source *source) {
    return source->class == &fl_flat_map_class ? &((const flat_source *)source)->flat_map : NULL;
}

/* An item without rows starts where the next one does, so this finds the last that could fit. */
static fl_kept_row locate(const flat_source *self, int64_t row) {
    int64_t low = 0, high = self->starts->count - 1;
    while (high - low > 1) {
        int64_t middle = low + (high - low) / 2;
        *(fl_id_list_get(self->starts, middle) <= row ? &low : &high) = middle;
    }
    return (fl_kept_row){low, FL_FIRST_ROW_PART + row - fl_id_list_get(self->starts, low)};
}

/* ---- Reading rows. These functions return FL_DECLINED if a large value is damaged. */

typedef struct reading {
    const flat_source *source;
    fl_source_work *work;
    int loose; /* The file that has the large values, or -1 until it is needed. */
} reading;

static void close_loose(reading *self) {
    if (self->loose >= 0)
        close(self->loose);
    self->loose = -1;
}

static fl_status read_bytes(reading *self, const fl_parcel_value *value, void *out) {
    size_t size = value->array.size;
    if (value->array.data) {
        memcpy(out, value->array.data, size);
        return FL_OK;
    }
    if (self->loose < 0)
        self->loose = fl_item_log_open_loose(self->source->flat_map.keeper->log);
    for (size_t done = 0; done < size;) {
        ssize_t got =
            pread(self->loose, (char *)out + done, size - done, value->offset + (int64_t)done);
        if (got <= 0)
            return FL_DECLINED;
        done += (size_t)got;
    }
    return fl_hash_bytes(0, out, size) == value->checksum ? FL_OK : FL_DECLINED;
}

/* For a value that is narrower than its column, because other rows needed a wider type. */
static fl_status convert_value(reading *self, const fl_parcel_value *value, fl_column *column,
                               int64_t slot, fl_error *error) {
    fl_buffer *aligned;
    FL_TRY(fl_buffer_create(column->budget, (int64_t)value->array.size, &aligned, error));
    fl_array array = value->array;
    array.data = aligned->data;
    fl_status status = read_bytes(self, value, array.data);
    if (status == FL_OK)
        status = fl_column_set(column, slot, &array, error);
    fl_buffer_release(aligned);
    return status;
}

static fl_status put_value(reading *self, const fl_parcel_value *value, fl_column *column,
                           fl_error *error) {
    int64_t slot = self->work->slots[self->work->done];
    fl_array room = value->array;
    if (value->is_null)
        return fl_column_set_null(column, slot, error);
    if (column->type.dtype == FL_OBJECT && fl_array_is_empty_list(&room)) {
        const fl_vector *empty = &self->source->flat_map.empty_object;
        room = (fl_array){FL_OBJECT, .data = empty->data, .size = empty->size};
        return fl_column_set(column, slot, &room, error);
    }
    if (room.dtype != column->type.dtype || room.ndim != column->type.ndim)
        return convert_value(self, value, column, slot, error);
    FL_TRY(fl_column_reserve_like(column, slot, &room, error));
    return room.size == value->array.size ? read_bytes(self, value, room.data) : FL_DECLINED;
}

static fl_status refuse_change(const char *what, fl_error *error) {
    return FL_FAIL(error, FL_ERROR_DATA,
                   "its rows were made again, and flat_map's function gave %s than before", what);
}

static fl_status put_record(reading *self, fl_kept_row row, fl_bytes record, fl_error *error) {
    const flat_source *source = self->source;
    const fl_schema *schema = &source->base.schema;
    int64_t rows =
        fl_id_list_get(source->starts, row.item + 1) - fl_id_list_get(source->starts, row.item);
    fl_item_place place;
    if (fl_item_log_find(source->flat_map.keeper->log, row.item, &place) &&
        place.count != FL_FIRST_ROW_PART + rows)
        return refuse_change("another number of rows", error);
    fl_reader in = {record.data, record.data + record.size};
    int count = 0;
    for (fl_parcel_value value; fl_parcel_next_value(&in, &value); count++) {
        bool is_in_order = count < fl_schema_count(schema) &&
                           strcmp(value.name, fl_schema_name(schema, count)) == 0;
        int column = is_in_order ? count : fl_schema_find(schema, value.name);
        if (column < 0)
            return refuse_change("other columns", error);
        fl_column *target = self->work->columns[column];
        fl_status status = target ? put_value(self, &value, target, error) : FL_OK;
        if (status != FL_OK)
            return status == FL_DECLINED
                       ? status
                       : fl_source_name_column(&source->base, column, status, error);
    }
    return count == fl_schema_count(schema) ? FL_OK : refuse_change("other columns", error);
}

/* Reads one row. If a large value is damaged, the row's item is given up and made again. Another
 * thread may have done that already, so the first try uses the item that is there now. */
static fl_status read_alone(reading *self, fl_kept_row row, fl_error *error) {
    enum { TRIES = 4 };
    const fl_flat_map *flat_map = &self->source->flat_map;
    for (int tries = 0; tries < TRIES; tries++) {
        fl_item_place place;
        bool was_kept = fl_item_log_find(flat_map->keeper->log, row.item, &place);
        fl_column record = {0};
        fl_status status = fl_flat_map_read(flat_map, &row, 1, &record, error);
        close_loose(self);
        if (status == FL_OK)
            status = put_record(self, row, fl_record_in(&record, 0), error);
        fl_column_free(&record);
        if (status != FL_DECLINED)
            return status;
        if (was_kept)
            fl_item_log_lose(flat_map->keeper->log, row.item, place);
    }
    return FL_FAIL(error, FL_ERROR_IO, "the cache folder does not give back what is written to it");
}

static fl_status read_rows(reading *self, const fl_kept_row *rows, fl_column *records,
                           fl_error *error) {
    fl_source_work *work = self->work;
    fl_error failure;
    fl_status status =
        fl_flat_map_read(&self->source->flat_map, rows, work->count, records, &failure);
    /* If an input row is at fault, reading the rows one by one finds the row to blame. */
    bool are_read = status == FL_OK;
    if (!are_read && failure.row < 0)
        return fl_error_copy(error, &failure);
    for (; work->done < work->count; work->done++) {
        fl_kept_row row = rows[work->done];
        status = are_read ? put_record(self, row, fl_record_in(records, work->done), error)
                          : FL_DECLINED;
        FL_TRY(status == FL_DECLINED ? read_alone(self, row, error) : status);
    }
    return FL_OK;
}

static fl_status decode(const fl_source *source, fl_source_work *work, fl_error *error) {
    reading self = {(const flat_source *)source, work, .loose = -1};
    fl_kept_row *rows = calloc((size_t)work->count, sizeof *rows);
    if (!rows)
        return FL_OUT_OF_MEMORY(error);
    for (int64_t i = 0; i < work->count; i++)
        rows[i] = locate(self.source, work->rows[i]);
    fl_column records = {0};
    fl_status status = read_rows(&self, rows, &records, error);
    fl_column_free(&records);
    close_loose(&self);
    free(rows);
    return status;
}

/* The dataset may have come from another machine, or the folder may have been cleared. */
static fl_status make_rows(const fl_source *source, int64_t rows, fl_workers *workers,
                           fl_error *error) {
    return rows < source->rows / LEAST_SHARE_TO_FILL
               ? FL_OK
               : fl_flat_map_fill(fl_flat_map_of(source), workers, error);
}

static void describe(const fl_source *source, int64_t row, char *text, size_t size) {
    fl_kept_row place = locate((const flat_source *)source, row);
    fl_flat_map_describe(fl_flat_map_of(source), place.item, text, size);
    snprintf(text + strlen(text), size - strlen(text), ", result %lld of flat_map",
             (long long)(place.part - FL_FIRST_ROW_PART));
}

/* ---- Creating, saving and loading */

static flat_source *allocate(void) {
    flat_source *self = calloc(1, sizeof *self);
    if (self)
        self->base.class = &fl_flat_map_class;
    return self;
}

/* Derives the rest of the source from its flat_map, its starts and its size. */
static fl_status complete(flat_source *self, fl_error *error) {
    fl_source *source = &self->base;
    const fl_dataset *parcels = self->flat_map.parcels;
    source->input = self->flat_map.parcels;
    source->rows = fl_id_list_get(self->starts, parcels->rows);
    source->identity = fl_hash(fl_hash_text(parcels->identity, "flat_map"), self->starts->digest);
    source->is_heavy = source->bytes / fl_max(source->rows, 1) >= HEAVY_ROW;
    return fl_strings_add_all(&source->classes, parcels->classes, error);
}

fl_status fl_flat_source_create(const fl_flat_map *from, const fl_rows_summary *summary,
                                fl_id_list *starts, fl_source **out, fl_error *error) {
    flat_source *self = allocate();
    if (!self) {
        fl_id_list_destroy(starts);
        return FL_OUT_OF_MEMORY(error);
    }
    self->starts = starts;
    self->base.bytes = summary->bytes;
    fl_bytes empty = {from->empty_object.data, from->empty_object.size};
    fl_status status =
        fl_flat_map_init(&self->flat_map, from->parcels, &from->keeper->name, empty, error);
    if (status == FL_OK)
        status = fl_rows_summary_schema(summary, &self->base.schema, error);
    return fl_source_publish(&self->base, status == FL_OK ? complete(self, error) : status, out);
}

static void save(const fl_source *source, fl_vector *out) {
    const fl_flat_map *flat_map = fl_flat_map_of(source);
    fl_dataset_write_whole(flat_map->parcels, out);
    fl_keeper_name_save(&flat_map->keeper->name, false, out);
    fl_write_bytes(out, flat_map->empty_object.data, flat_map->empty_object.size);
    fl_write_number(out, source->bytes);
    fl_schema_write(&source->schema, out);
    fl_id_list_write(((const flat_source *)source)->starts, out);
}

static fl_status load_flat_map(fl_reader *in, fl_flat_map *flat_map, fl_error *error) {
    fl_dataset *parcels;
    FL_TRY(fl_dataset_read_whole(in, &parcels, error));
    fl_keeper_name name = fl_keeper_name_load(in);
    fl_bytes empty;
    empty.data = fl_read_bytes(in, &empty.size);
    fl_status status = fl_reader_check(in, error);
    if (status == FL_OK)
        status = fl_flat_map_init(flat_map, parcels, &name, empty, error);
    fl_dataset_release(parcels);
    return status;
}

static fl_status load_into(flat_source *self, fl_reader *in, fl_error *error) {
    FL_TRY(load_flat_map(in, &self->flat_map, error));
    self->base.bytes = fl_read_bounded(in, 0, FL_HUGE_SIZE);
    FL_TRY(fl_schema_read(in, &self->base.schema, error));
    int64_t form = fl_read_number(in), count = self->flat_map.parcels->rows + 1;
    FL_TRY(fl_id_list_read(in, form, count, FL_HUGE_SIZE, &self->starts, error));
    if (!self->starts->is_sorted || fl_id_list_get(self->starts, 0) != 0)
        return FL_DAMAGED_DATASET(error);
    return complete(self, error);
}

static fl_status load(fl_reader *in, fl_source **out, fl_error *error) {
    flat_source *self = allocate();
    return self ? fl_source_publish(&self->base, load_into(self, in, error), out)
                : FL_OUT_OF_MEMORY(error);
}

static void destroy(fl_source *source) {
    fl_flat_map_free(&((flat_source *)source)->flat_map);
    fl_id_list_destroy(((flat_source *)source)->starts);
}

const fl_source_class fl_flat_map_class = {
    .name = "flat_map",
    .make_rows = make_rows,
    .decode = decode,
    .describe = describe,
    .save = save,
    .load = load,
    .destroy = destroy,
};
