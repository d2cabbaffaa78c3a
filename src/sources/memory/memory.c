/* Saves rows that exist only in memory by value, and reads them back after loading.
 *
 * The rows are written one after another. A row that could not be read is BAD_ROW and the error's
 * message. Any other row is SOUND_ROW, followed by its value in each column, as column/packed.h has
 * it. */
#include <stdlib.h>

#include "base/numbers.h"
#include "column/numbers.h"
#include "column/packed.h"
#include "sources/memory/internal.h"

enum { SOUND_ROW, BAD_ROW };

typedef struct memory_source {
    fl_source base;
    fl_vector bytes;
    int64_t *starts; /* each row's offset in `bytes` */
} memory_source;

static void write_tile(const fl_source *source, int64_t first, int64_t count, fl_column **columns,
                       fl_vector *out) {
    int64_t rows[FL_TILE], slots[FL_TILE];
    for (int64_t i = 0; i < count; i++)
        rows[i] = first + (slots[i] = i);
    for (int64_t next = 0; next < count && !out->failed;) {
        fl_source_work work = {
            .count = count - next, .rows = rows + next, .slots = slots + next, .columns = columns};
        fl_error error;
        fl_status status = source->class->decode(source, &work, &error);
        for (int64_t end = status == FL_OK ? count : next + work.done; next < end; next++) {
            fl_write_small(out, SOUND_ROW);
            for (int i = 0; i < fl_schema_count(&source->schema); i++) {
                fl_array value = fl_column_get(columns[i], next);
                fl_packed_write(&columns[i]->type, &value, out);
            }
        }
        if (status == FL_OK)
            return;
        out->failed |= status != FL_ERROR_DATA;
        fl_write_small(out, BAD_ROW);
        fl_write_text(out, error.message);
        next++;
    }
}

void fl_memory_write_rows(const fl_source *source, int64_t first, int64_t count, fl_vector *out) {
    size_t width = (size_t)fl_schema_count(&source->schema);
    fl_column *columns = calloc(width, sizeof *columns);
    fl_column **pointers = (fl_column **)calloc(width, sizeof(fl_column *));
    out->failed |= !columns || !pointers;
    for (int64_t end = first + count; first < end && !out->failed; first += FL_TILE) {
        int64_t rows = fl_min(end - first, FL_TILE);
        for (size_t i = 0; i < width; i++) {
            const fl_type *type = fl_schema_type(&source->schema, (int)i);
            pointers[i] = &columns[i];
            out->failed |= fl_column_init(&columns[i], type, rows, fl_type_is_fixed(type), NULL,
                                          NULL) != FL_OK;
        }
        write_tile(source, first, rows, pointers, out);
        for (size_t i = 0; i < width; i++)
            fl_column_free(&columns[i]);
    }
    free(columns);
    free((void *)pointers);
}

void fl_memory_save(const fl_source *source, fl_vector *out) {
    fl_schema_write(&source->schema, out);
    fl_write_number(out, source->rows);
    fl_write_number(out, source->bytes);
    fl_write_number(out, (int64_t)source->identity);
    fl_memory_write_rows(source, 0, source->rows, out);
}

/* If `columns` is NULL, only skips the row. */
static fl_status read_row(const fl_schema *schema, fl_reader *in, fl_column *const *columns,
                          int64_t slot, fl_error *error) {
    if (fl_read_small(in, BAD_ROW) == BAD_ROW) {
        const char *reason = fl_read_text(in);
        return columns ? FL_FAIL(error, FL_ERROR_DATA, "%s", reason) : FL_OK;
    }
    for (int i = 0; i < fl_schema_count(schema); i++) {
        fl_array value = fl_packed_read(in, fl_schema_type(schema, i));
        if (columns && columns[i])
            FL_TRY(fl_packed_put(columns[i], slot, value, error));
    }
    return FL_OK;
}

static fl_status decode(const fl_source *source, fl_source_work *work, fl_error *error) {
    const memory_source *self = (const memory_source *)source;
    const uint8_t *bytes = self->bytes.data;
    for (; work->done < work->count; work->done++) {
        fl_reader in = {.at = bytes + self->starts[work->rows[work->done]],
                        .end = bytes + self->bytes.size};
        FL_TRY(read_row(&source->schema, &in, work->columns, work->slots[work->done], error));
    }
    return FL_OK;
}

static fl_status load_rows(memory_source *self, fl_reader *in, fl_error *error) {
    fl_source *source = &self->base;
    FL_TRY(fl_schema_read(in, &source->schema, error));
    source->rows = fl_read_bounded(in, 0, in->end - in->at);
    source->bytes = fl_read_bounded(in, 0, FL_HUGE_SIZE);
    source->identity = (uint64_t)fl_read_number(in);
    self->starts = calloc((size_t)source->rows + 1, sizeof *self->starts);
    if (!self->starts)
        return FL_OUT_OF_MEMORY(error);
    const uint8_t *start = in->at;
    for (int64_t row = 0; row < source->rows && !in->failed; row++) {
        self->starts[row] = in->at - start;
        FL_TRY(read_row(&source->schema, in, NULL, 0, error));
    }
    FL_TRY(fl_reader_check(in, error));
    fl_vector_add(&self->bytes, start, (size_t)(in->at - start));
    fl_vector_trim(&self->bytes);
    return fl_vector_check(&self->bytes, error);
}

static fl_status load(fl_reader *in, fl_source **out, fl_error *error) {
    memory_source *self = calloc(1, sizeof *self);
    if (!self)
        return FL_OUT_OF_MEMORY(error);
    self->base.class = &fl_memory_class;
    return fl_source_publish(&self->base, load_rows(self, in, error), out);
}

static void destroy(fl_source *source) {
    fl_vector_free(&((memory_source *)source)->bytes);
    free(((memory_source *)source)->starts);
}

const fl_source_class fl_memory_class = {
    .name = "memory",
    .is_table = true,
    .decode = decode,
    .save = fl_memory_save,
    .load = load,
    .destroy = destroy,
};
