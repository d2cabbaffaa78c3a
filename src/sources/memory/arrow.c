/* The source for Arrow record batches in memory. The batches' buffers are shared with their
 * producer, and are not copied. */
#include <stdlib.h>

#include "base/hash.h"
#include "base/threads/cancel_scope.h"
#include "formats/arrow/nested.h"
#include "order/split.h"
#include "sources/memory/internal.h"

/* The identity hashes this many rows. The hash does not depend on how the table is cut into
 * batches. Saved states depend on this number. */
enum { ROWS_HASHED = 64 };

typedef struct arrow_source {
    fl_source base;
    fl_vector columns;             /* of fl_arrow_column */
    fl_vector batches, first_rows; /* of struct ArrowArray and int64_t */
    /* True in the copy from which the identity is computed. It reads the table as release 0.1.0
     * did, without nested columns and with tensors as they are stored, so that the states of that
     * release still load. */
    bool reads_as_first_release;
} arrow_source;

static int64_t batch_count(const arrow_source *self) {
    return (int64_t)FL_VECTOR_COUNT(&self->batches, struct ArrowArray);
}

static struct ArrowArray *batch_at(const arrow_source *self, int64_t index) {
    return (struct ArrowArray *)self->batches.data + index;
}

static fl_status copy_tile(const arrow_source *self, const fl_source_work *work, fl_slots tile,
                           fl_error *error) {
    const struct ArrowArray *batches[FL_TILE];
    int64_t rows[FL_TILE];
    const int64_t *first_rows = self->first_rows.data;
    for (int64_t i = 0; i < tile.count; i++) {
        int64_t row = work->rows[work->done + i],
                batch = fl_find_start(first_rows, batch_count(self), row);
        batches[i] = batch_at(self, batch);
        rows[i] = row - first_rows[batch];
    }
    for (int i = 0; i < fl_schema_count(&self->base.schema); i++) {
        const fl_arrow_column *column = (const fl_arrow_column *)self->columns.data + i;
        fl_column *out = work->columns[i];
        if (!out)
            continue;
        bool is_nested = column->tree && !self->reads_as_first_release;
        fl_status status = is_nested ? fl_arrow_copy_nested(column, batches, rows, out, tile, error)
                                     : fl_arrow_copy(column, batches, rows, out, tile, error);
        FL_TRY(fl_source_name_column(&self->base, i, status, error));
        bool reorders =
            !is_nested && !self->reads_as_first_release && fl_is_permuted(column->axis_order);
        for (int64_t row = 0; reorders && row < tile.count; row++)
            FL_TRY(fl_tensor_reorder(out, tile.items[row], column->axis_order, error));
    }
    return FL_OK;
}

/* Copies a tile of rows at a time. After a failure it goes row by row, to find the row at fault. */
static fl_status decode(const fl_source *source, fl_source_work *work, fl_error *error) {
    for (int64_t most = FL_TILE; work->done < work->count;) {
        fl_slots tile = {work->slots + work->done, fl_min(most, work->count - work->done)};
        fl_status status = copy_tile((const arrow_source *)source, work, tile, error);
        if (status != FL_OK && tile.count == 1)
            return status;
        most = status == FL_OK ? most : 1;
        work->done += status == FL_OK ? tile.count : 0;
    }
    return FL_OK;
}

static bool row_shape(const fl_source *source, int column, int64_t row, int64_t *shape) {
    const arrow_source *self = (const arrow_source *)source;
    const fl_arrow_column *lists = (const fl_arrow_column *)self->columns.data + column;
    if (lists->tree || lists->type.ndim != 1)
        return false;
    const int64_t *first_rows = self->first_rows.data;
    int64_t batch = fl_find_start(first_rows, batch_count(self), row);
    shape[0] = fl_arrow_list_length(lists, batch_at(self, batch), row - first_rows[batch]);
    return true;
}

static fl_status refuse_stream(struct ArrowArrayStream *stream, int code, fl_error *error) {
    const char *reason = stream->get_last_error(stream);
    return FL_FAIL(error, FL_ERROR_IO, "the Arrow stream failed: %s",
                   reason ? reason : strerror(code));
}

static fl_status take_batches(arrow_source *self, struct ArrowArrayStream *stream,
                              fl_error *error) {
    for (;;) {
        if (!fl_report_progress("Reading", self->base.rows, 0))
            return fl_check_wanted(error);
        struct ArrowArray batch = {0};
        int code = stream->get_next(stream, &batch);
        if (code != 0 || !batch.release)
            return code == 0 ? FL_OK : refuse_stream(stream, code, error);
        fl_vector_add(&self->batches, &batch, sizeof batch);
        if (self->batches.failed)
            batch.release(&batch);
        fl_vector_add(&self->first_rows, &self->base.rows, sizeof self->base.rows);
        FL_TRY(fl_vector_check(&self->batches, error));
        FL_TRY(fl_vector_check(&self->first_rows, error));
        self->base.rows += batch.length;
    }
}

static fl_status add_columns(arrow_source *self, fl_names names, fl_error *error) {
    for (size_t i = 0; i < names.count; i++) {
        fl_arrow_column *column = (fl_arrow_column *)self->columns.data + i;
        if (column->tree)
            fl_arrow_survey_nested(column, self->batches.data, batch_count(self));
        for (int64_t batch = 0; !column->is_only_nested && batch < batch_count(self); batch++)
            column->type.nullable |= fl_arrow_has_nulls(column, batch_at(self, batch));
        fl_type type = column->type;
        type.nullable &= type.ndim > 0 || !fl_dtype_is_float(type.dtype);
        FL_TRY(fl_schema_add(&self->base.schema, names.items[i], &type, error));
    }
    return FL_OK;
}

/* Sets the identity, and estimates the size, from rows that are spread evenly through the table. */
static fl_status sample_rows(fl_source *source, fl_error *error) {
    fl_vector sample = {0};
    int64_t count = fl_min(source->rows, ROWS_HASHED);
    for (int64_t i = 0; i < count; i++)
        fl_memory_write_rows(source, fl_split_part(source->rows, count, i).start, 1, &sample);
    source->identity = fl_hash_bytes((uint64_t)source->rows, sample.data, sample.size);
    source->bytes = fl_size_product((int64_t)sample.size / fl_max(count, 1), source->rows);
    fl_status status = fl_vector_check(&sample, error);
    fl_vector_free(&sample);
    return status;
}

static fl_status find_identity(arrow_source *self, fl_error *error) {
    arrow_source copy = {.base = {.class = self->base.class, .rows = self->base.rows},
                         .batches = self->batches,
                         .first_rows = self->first_rows,
                         .reads_as_first_release = true};
    const fl_schema *schema = &self->base.schema;
    const fl_arrow_column *columns = self->columns.data;
    fl_status status = FL_OK;
    for (int i = 0; i < fl_schema_count(schema) && status == FL_OK; i++) {
        if (columns[i].is_only_nested)
            continue;
        fl_vector_add(&copy.columns, &columns[i], sizeof *columns);
        status = fl_schema_add(&copy.base.schema, fl_schema_name(schema, i),
                               fl_schema_type(schema, i), error);
    }
    if (status == FL_OK)
        status = fl_vector_check(&copy.columns, error);
    if (status == FL_OK && copy.columns.size > 0)
        status = sample_rows(&copy.base, error);
    if (status == FL_OK && copy.columns.size < self->columns.size)
        status = sample_rows(&self->base, error);
    if (copy.columns.size > 0)
        self->base.identity = copy.base.identity;
    self->base.bytes = fl_max(self->base.bytes, copy.base.bytes);
    fl_vector_free(&copy.columns);
    fl_schema_free(&copy.base.schema);
    return status;
}

static void destroy(fl_source *source) {
    arrow_source *self = (arrow_source *)source;
    for (size_t i = 0; i < FL_VECTOR_COUNT(&self->columns, fl_arrow_column); i++)
        fl_arrow_tree_destroy(((fl_arrow_column *)self->columns.data)[i].tree);
    for (int64_t i = 0; i < batch_count(self); i++)
        batch_at(self, i)->release(batch_at(self, i));
    fl_vector_free(&self->columns);
    fl_vector_free(&self->batches);
    fl_vector_free(&self->first_rows);
}

/* This class is not in sources/list.h, because it is saved and loaded as an fl_memory_class. */
static const fl_source_class arrow_class = {
    .name = "memory",
    .is_table = true,
    .decode = decode,
    .row_shape = row_shape,
    .save = fl_memory_save,
    .destroy = destroy,
};

fl_status fl_arrow_open(struct ArrowArrayStream *stream, fl_source **out, fl_error *error) {
    if (!stream || !stream->release)
        return FL_REFUSE(error, "the Arrow stream has been used up already");
    struct ArrowSchema schema;
    int code = stream->get_schema(stream, &schema);
    if (code != 0)
        return refuse_stream(stream, code, error);
    arrow_source *self = calloc(1, sizeof *self);
    fl_strings names = {0};
    fl_status status = self ? fl_arrow_find_columns(&schema, &names, &self->columns, error)
                            : FL_OUT_OF_MEMORY(error);
    schema.release(&schema);
    if (!self)
        return status;
    self->base.class = &arrow_class;
    if (status == FL_OK)
        status = take_batches(self, stream, error);
    if (status == FL_OK)
        status = add_columns(self, fl_strings_view(&names), error);
    fl_strings_free(&names);
    if (status == FL_OK)
        status = find_identity(self, error);
    return fl_source_publish(&self->base, status, out);
}
