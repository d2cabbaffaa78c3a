/* A row's record has these for each value:
 *  - The column's name, and where the value is. Nothing else follows a null.
 *  - The dtype, the shape and the size.
 *  - The bytes. For a value in the cache folder, its offset and its checksum instead. */
#include "passes/flat/parcel.h"

#include <stdlib.h>

#include "base/hash.h"
#include "base/numbers.h"
#include "base/threads/cancel_scope.h"
#include "column/batch.h"
#include "column/strided.h"
#include "io/cache/item_log.h"

enum { NULL_VALUE, IN_RECORD, IN_FOLDER };

/* Once a parcel is large, even values of a few hundred bytes go to the cache folder. */
enum { LARGE_PARCEL = 16 << 20, LARGE_VALUE_IN_LARGE_PARCEL = 256 };

struct fl_parcel {
    char *folder;
    bool is_sample;
    fl_batch row; /* It forwards each value to `record`. */
    fl_vector record, records;
    size_t values_in_record;
    fl_vector gathered; /* A copy of the latest large value that had strides. */
    fl_rows_summary summary;
};

/* ---- The parts of a record */

static const void *take(fl_reader *in, size_t size) {
    in->failed |= size > (size_t)(in->end - in->at);
    in->at += in->failed ? 0 : size;
    return in->failed ? NULL : in->at - size;
}

void fl_parcel_write_name(fl_vector *out, const char *name) {
    fl_vector_add(out, name, strlen(name) + 1);
}

const char *fl_parcel_read_name(fl_reader *in) {
    const char *name = take(in, strnlen((const char *)in->at, (size_t)(in->end - in->at)) + 1);
    return name ? name : "";
}

void fl_parcel_write_shape(fl_vector *out, const fl_array *array) {
    fl_write_small(out, array->dtype);
    fl_write_small(out, array->ndim);
    for (int i = 0; i < array->ndim; i++)
        fl_write_small(out, array->shape[i] - FL_UNEVEN);
}

fl_array fl_parcel_read_shape(fl_reader *in) {
    fl_array array = {.dtype = (fl_dtype)fl_read_small(in, FL_NESTED)};
    array.ndim = (int)fl_read_small(in, FL_MAX_DIMS - 1);
    for (int i = 0; i < array.ndim; i++)
        array.shape[i] = fl_read_small(in, FL_HUGE_SIZE) + FL_UNEVEN;
    return array;
}

bool fl_parcel_next_value(fl_reader *record, fl_parcel_value *value) {
    if (record->at == record->end)
        return false;
    *value = (fl_parcel_value){.name = fl_parcel_read_name(record)};
    int64_t place = fl_read_small(record, IN_FOLDER);
    value->is_null = place == NULL_VALUE;
    if (value->is_null)
        return !record->failed;
    value->array = fl_parcel_read_shape(record);
    value->array.size = (size_t)fl_read_small(record, FL_HUGE_SIZE);
    if (place == IN_RECORD) {
        value->array.data = (void *)take(record, value->array.size);
    } else {
        value->offset = fl_read_small(record, FL_HUGE_SIZE);
        value->checksum = (uint64_t)fl_read_number(record);
    }
    return !record->failed;
}

/* ---- Filling a parcel */

static fl_status write_to_folder(fl_parcel *self, const fl_array *value, fl_error *error) {
    fl_bytes bytes = {value->data, value->size};
    if (value->strides) {
        self->gathered.size = 0;
        void *room = fl_vector_extend(&self->gathered, value->size);
        FL_TRY(fl_vector_check(&self->gathered, error));
        fl_array_copy_out(room, value);
        bytes.data = room;
    }
    int64_t offset;
    FL_TRY(fl_item_log_add_loose(self->folder, bytes, &offset, error));
    fl_write_small(&self->record, offset);
    fl_write_number(&self->record, (int64_t)fl_hash_bytes(0, bytes.data, bytes.size));
    return FL_OK;
}

static fl_status add_value(void *parcel, const char *name, int64_t row, const fl_array *value,
                           fl_error *error) {
    fl_parcel *self = parcel;
    FL_TRY(fl_rows_summary_observe(&self->summary, name, value, error));
    self->values_in_record++;
    size_t large =
        self->records.size < LARGE_PARCEL ? FL_LARGE_IN_PARCEL : LARGE_VALUE_IN_LARGE_PARCEL;
    bool leaves = self->folder && value->size >= large;
    fl_parcel_write_name(&self->record, name);
    fl_write_small(&self->record, !value->data ? NULL_VALUE : leaves ? IN_FOLDER : IN_RECORD);
    if (!value->data)
        return FL_OK;
    fl_parcel_write_shape(&self->record, value);
    fl_write_small(&self->record, (int64_t)value->size);
    if (leaves)
        return write_to_folder(self, value, error);
    void *room = fl_vector_extend(&self->record, value->size);
    if (room)
        fl_array_copy_out(room, value);
    return FL_OK;
}

fl_status fl_parcel_create(const char *folder, bool is_sample, fl_parcel **out, fl_error *error) {
    fl_parcel *self = calloc(1, sizeof *self);
    if (!self || (folder && !(self->folder = strdup(folder)))) {
        free(self);
        return FL_OUT_OF_MEMORY(error);
    }
    self->is_sample = is_sample;
    self->row = (fl_batch){.kind = FL_BATCH_FORWARDED, .rows = 1, .forwarding = {self, add_value}};
    *out = self;
    return FL_OK;
}

void fl_parcel_release(fl_parcel *parcel) {
    if (!parcel)
        return;
    fl_vector_free(&parcel->record);
    fl_vector_free(&parcel->records);
    fl_vector_free(&parcel->gathered);
    fl_rows_summary_free(&parcel->summary);
    free(parcel->folder);
    free(parcel);
}

fl_batch *fl_parcel_row(fl_parcel *parcel) { return &parcel->row; }

static fl_status end_record(fl_parcel *self, fl_error *error) {
    FL_TRY(fl_vector_check(&self->record, error));
    fl_write_bytes(&self->records, self->record.data, self->record.size);
    self->record.size = self->values_in_record = 0;
    return fl_vector_check(&self->records, error);
}

fl_status fl_parcel_end_row(fl_parcel *parcel, fl_error *error) {
    FL_TRY(fl_check_wanted(error));
    FL_TRY(fl_rows_summary_check_count(&parcel->summary, parcel->values_in_record, error));
    FL_TRY(end_record(parcel, error));
    parcel->summary.rows++;
    return parcel->is_sample && parcel->summary.bytes >= FL_BYTES_IN_SAMPLE ? FL_END : FL_OK;
}

fl_status fl_parcel_finish(fl_parcel *parcel, fl_array *bytes, fl_error *error) {
    fl_rows_summary_write(&parcel->summary, &parcel->record);
    FL_TRY(end_record(parcel, error));
    *bytes = (fl_array){FL_BYTES, .data = parcel->records.data, .size = parcel->records.size};
    return FL_OK;
}
