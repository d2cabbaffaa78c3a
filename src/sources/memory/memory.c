/* Saves rows that exist only in memory by value, and reads them back after loading.
 *
 * The rows are written one after another. A row that could not be read is BAD_ROW and the error's
 * message. Any other row is SOUND_ROW, followed by its value in each column:
 *  - A value of a fixed type is its bytes. If the column is nullable, a flag comes first, which is
 * 0 for a null and 1 otherwise.
 *  - Any other value begins with its kind. Unless it is null, its shape, its size and its bytes
 *    follow. If it has null items, a flag for each item comes last. */
#include <stdlib.h>

#include "base/numbers.h"
#include "column/numbers.h"
#include "sources/memory/internal.h"

enum { SOUND_ROW, BAD_ROW };
enum { NULL_VALUE, PLAIN_VALUE, VALUE_WITH_NULLS, NESTED_VALUE };

typedef struct memory_source {
    fl_source base;
    fl_vector bytes;
    int64_t *starts; /* each row's offset in `bytes` */
} memory_source;

static void write_value(const fl_column *column, int64_t slot, fl_vector *out) {
    fl_array value = fl_column_get(column, slot);
    int kind = value.dtype == FL_NESTED ? NESTED_VALUE
               : value.missing          ? VALUE_WITH_NULLS
                                        : PLAIN_VALUE;
    if (!column->dense || column->type.nullable)
        fl_write_small(out, value.data ? kind : NULL_VALUE);
    if (!value.data)
        return;
    for (int i = 0; !column->dense && i < value.ndim; i++)
        fl_write_small(out, value.shape[i]);
    if (!column->dense)
        fl_write_small(out, (int64_t)value.size);
    fl_vector_add(out, value.data, value.size);
    if (value.missing)
        fl_vector_add(out, value.missing, (size_t)value.shape[0]);
}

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
            for (int i = 0; i < fl_schema_count(&source->schema); i++)
                write_value(columns[i], next, out);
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

static void *take(fl_reader *in, int64_t size) {
    in->failed |= size > in->end - in->at;
    in->at += in->failed ? 0 : size;
    return in->failed ? NULL : (void *)(in->at - size);
}

static fl_array read_value(fl_reader *in, const fl_type *type) {
    bool is_fixed = fl_type_is_fixed(type);
    int64_t kind = is_fixed && !type->nullable ? PLAIN_VALUE : fl_read_small(in, NESTED_VALUE);
    in->failed |= (kind == VALUE_WITH_NULLS && (is_fixed || type->ndim != 1)) ||
                  (kind == NESTED_VALUE && !fl_type_holds_nested(type));
    fl_array value = {.dtype = type->dtype, .ndim = type->ndim};
    if (kind == NULL_VALUE)
        return value;
    if (kind == NESTED_VALUE)
        value = (fl_array){.dtype = FL_NESTED};
    for (int i = 0; i < value.ndim; i++) {
        value.shape[i] = is_fixed ? type->shape[i] : fl_read_small(in, FL_HUGE_SIZE);
        in->failed |= type->shape[i] != FL_UNEVEN && type->shape[i] != value.shape[i];
    }
    int64_t size = fl_shape_bytes(type->dtype, type->ndim, value.shape);
    value.size = (size_t)(is_fixed ? size : fl_read_small(in, FL_HUGE_SIZE));
    in->failed |= fl_dtype_is_number(value.dtype) && value.size != (size_t)size;
    value.data = take(in, (int64_t)value.size);
    value.missing = kind == VALUE_WITH_NULLS ? take(in, value.shape[0]) : NULL;
    return value;
}

static fl_status put_value(fl_column *column, int64_t slot, fl_array value, fl_error *error) {
    const void *bytes = value.data;
    if (!bytes)
        return fl_column_set_null(column, slot, error);
    if (column->dense)
        value.data = fl_column_slot(column, slot);
    else
        FL_TRY(fl_column_reserve_like(column, slot, &value, error));
    memcpy(value.data, bytes, value.size);
    return FL_OK;
}

/* If `columns` is NULL, only skips the row. */
static fl_status read_row(const fl_schema *schema, fl_reader *in, fl_column *const *columns,
                          int64_t slot, fl_error *error) {
    if (fl_read_small(in, BAD_ROW) == BAD_ROW) {
        const char *reason = fl_read_text(in);
        return columns ? FL_FAIL(error, FL_ERROR_DATA, "%s", reason) : FL_OK;
    }
    for (int i = 0; i < fl_schema_count(schema); i++) {
        fl_array value = read_value(in, fl_schema_type(schema, i));
        if (columns && columns[i])
            FL_TRY(put_value(columns[i], slot, value, error));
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
