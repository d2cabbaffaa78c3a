#include <stdlib.h>

#include "base/hash.h"
#include "base/input_limits.h"
#include "base/json.h"
#include "base/numbers.h"
#include "formats/parquet/schema.h"

/* A file ends with the footer's length and "PAR1". */
enum { ENDING_SIZE = 8 };

#define USUAL_FOOTER (64 * FL_KIB)

typedef struct parser {
    fl_thrift in;
    fl_parquet_footer *footer;
    int64_t data_end;
    fl_bytes arrow_schema;
} parser;

/* What a chunk's statistics say. A writer may leave them out, and the fields then stay zero. */
typedef struct statistics {
    int64_t nulls;
    fl_bytes highest; /* encoded as in a plain page */
} statistics;

static void read_statistics(fl_thrift *in, statistics *out) {
    for (fl_thrift_field field = {0}; fl_thrift_next(in, &field);)
        if (field.id == 3)
            out->nulls = fl_thrift_integer(in, field);
        else if (field.id == 5)
            out->highest = fl_thrift_bytes(in, field);
        else
            fl_thrift_skip(in, field);
}

static void read_chunk_details(fl_thrift *in, fl_parquet_segment *chunk, statistics *found) {
    for (fl_thrift_field field = {0}; fl_thrift_next(in, &field);) {
        if (field.id == 4) {
            chunk->compression = fl_clamp(fl_thrift_integer(in, field), -1, INT8_MAX);
        } else if (field.id == 5) {
            chunk->values = fl_thrift_integer(in, field);
        } else if (field.id == 6) {
            chunk->unpacked_length = fl_clamp(fl_thrift_integer(in, field), 0, FL_HUGE_SIZE);
        } else if (field.id == 7) {
            chunk->length = fl_thrift_integer(in, field);
        } else if (field.id == 9 || field.id == 11) {
            /* These are the offsets of the first data page and of the dictionary page. Writers put
             * 0 for a page that does not exist. */
            int64_t offset = fl_thrift_integer(in, field);
            if (offset > 0 && (chunk->offset == 0 || offset < chunk->offset))
                chunk->offset = offset;
        } else if (field.id == 12 && fl_thrift_enter(in, field)) {
            read_statistics(in, found);
        } else {
            fl_thrift_skip(in, field);
        }
    }
}

static fl_status read_chunk(parser *self, size_t leaf, fl_error *error) {
    fl_thrift *in = &self->in;
    fl_parquet_segment chunk = {0};
    statistics found = {0};
    for (fl_thrift_field field = {0}; fl_thrift_next(in, &field);) {
        if (field.id == 8)
            return FL_BAD_PARQUET(error, "it is encrypted, which cannot be read");
        if (field.id == 1 && fl_thrift_bytes(in, field).size > 0)
            return FL_BAD_PARQUET(error, "it only describes other files; read those");
        if (field.id == 3 && fl_thrift_enter(in, field))
            read_chunk_details(in, &chunk, &found);
        else if (field.id != 1)
            fl_thrift_skip(in, field);
    }
    in->failed |= chunk.length < 0 || chunk.length > self->data_end - chunk.offset ||
                  chunk.values < 0 || chunk.values > FL_HUGE_SIZE;
    if (leaf < FL_VECTOR_COUNT(&self->footer->columns, fl_parquet_column)) {
        fl_parquet_column *column = (fl_parquet_column *)self->footer->columns.data + leaf;
        column->has_values |= found.nulls != chunk.values && !column->leaf.is_typeless;
        column->has_nulls |= found.nulls > 0;
        column->exceeds_int64 |= column->type.dtype == FL_UINT64 && found.highest.size == 8 &&
                                 found.highest.data[7] & 0x80;
    }
    fl_vector_add(&self->footer->chunks, &chunk, sizeof chunk);
    return fl_vector_check(&self->footer->chunks, error);
}

static fl_status read_row_group(parser *self, fl_error *error) {
    fl_thrift *in = &self->in;
    fl_parquet_footer *footer = self->footer;
    size_t first = FL_VECTOR_COUNT(&footer->chunks, fl_parquet_segment), leaf = 0;
    int64_t rows = -1;
    for (fl_thrift_field field = {0}; fl_thrift_next(in, &field);) {
        if (field.id == 1)
            for (int64_t left = fl_thrift_structs(in, field); left > 0 && !in->failed; left--)
                FL_TRY(read_chunk(self, leaf++, error));
        else if (field.id == 3)
            rows = fl_thrift_integer(in, field);
        else
            fl_thrift_skip(in, field);
    }
    size_t end = FL_VECTOR_COUNT(&footer->chunks, fl_parquet_segment);
    in->failed |= rows < 0 || rows > FL_HUGE_SIZE - footer->rows ||
                  end - first != fl_strings_view(&footer->names).count;
    for (size_t i = first; i < end; i++)
        ((fl_parquet_segment *)footer->chunks.data)[i].rows = rows;
    footer->rows += in->failed ? 0 : rows;
    return FL_OK;
}

static fl_status read_key_value(parser *self, fl_error *error) {
    fl_bytes key = {0}, value = {(const uint8_t *)"", 0};
    for (fl_thrift_field field = {0}; fl_thrift_next(&self->in, &field);)
        if (field.id <= 2)
            *(field.id == 1 ? &key : &value) = fl_thrift_bytes(&self->in, field);
        else
            fl_thrift_skip(&self->in, field);
    if (fl_bytes_are(key, "ARROW:schema"))
        self->arrow_schema = value;
    char **kept = fl_bytes_are(key, "huggingface") ? &self->footer->hugging_face : NULL;
    kept = fl_bytes_are(key, "pandas") ? &self->footer->pandas : kept;
    if (!kept || *kept)
        return FL_OK;
    *kept = strndup((const char *)value.data, value.size);
    return *kept ? FL_OK : FL_OUT_OF_MEMORY(error);
}

static fl_status parse(parser *self, fl_error *error) {
    fl_thrift *in = &self->in;
    int64_t stated_rows = 0;
    for (fl_thrift_field field = {0}; fl_thrift_next(in, &field);) {
        if (field.id == 2 && self->footer->chunks.size == 0 && self->footer->columns.size == 0)
            FL_TRY(fl_parquet_read_schema(in, fl_thrift_structs(in, field), self->footer, error));
        else if (field.id == 3)
            stated_rows = fl_thrift_integer(in, field);
        else if (field.id == 4 || field.id == 5)
            for (int64_t left = fl_thrift_structs(in, field); left > 0 && !in->failed; left--)
                FL_TRY((field.id == 4 ? read_row_group : read_key_value)(self, error));
        else
            fl_thrift_skip(in, field);
    }
    /* A total of 0 is accepted, because one writer never filled it in. */
    if (in->failed || (stated_rows != 0 && stated_rows != self->footer->rows))
        return FL_BAD_PARQUET(error, "its footer is damaged");
    return self->arrow_schema.size > 0
               ? fl_parquet_apply_arrow_schema(self->arrow_schema, self->footer, error)
               : FL_OK;
}

static fl_status measure_footer(const fl_buffer *tail, int64_t file_size, int64_t *size,
                                fl_error *error) {
    const uint8_t *ending = tail->data + tail->size - ENDING_SIZE;
    if (memcmp(ending + 4, "PARE", 4) == 0)
        return FL_BAD_PARQUET(error, "it is encrypted, which cannot be read");
    if (memcmp(ending + 4, "PAR1", 4) != 0)
        return FL_BAD_PARQUET(error, "it is not a Parquet file, or it has been cut short%s",
                              memcmp(tail->data, "version h", 9) == 0 ? "; run git lfs pull" : "");
    *size = fl_load_le32(ending);
    if (*size > file_size - ENDING_SIZE - 4)
        return FL_BAD_PARQUET(error, "its footer is damaged");
    return fl_limit_check(FL_LIMIT_FOOTER, *size, "its footer", error);
}

fl_status fl_parquet_footer_read(fl_parquet_footer *footer, fl_storage *storage, fl_object file,
                                 fl_error *error) {
    if (file.size < ENDING_SIZE + 4)
        return FL_BAD_PARQUET(error, "it has %lld bytes, so it is not a Parquet file",
                              (long long)file.size);
    int64_t read = fl_min(file.size, USUAL_FOOTER), size = 0;
    fl_buffer *tail;
    FL_TRY(fl_storage_read_buffer(storage, file, file.size - read, read, &tail, error));
    fl_status status = measure_footer(tail, file.size, &size, error);
    if (status == FL_OK && size + ENDING_SIZE > read) {
        fl_buffer_release(tail);
        read = size + ENDING_SIZE;
        FL_TRY(fl_storage_read_buffer(storage, file, file.size - read, read, &tail, error));
    }
    if (status == FL_OK) {
        fl_bytes bytes = {tail->data + read - ENDING_SIZE - size, (size_t)size};
        footer->sample = (fl_file_sample){.offset = file.size - ENDING_SIZE - size,
                                          .size = size,
                                          .hash = fl_hash_bytes(0, bytes.data, bytes.size)};
        parser self = {
            .in = {.rest = bytes}, .footer = footer, .data_end = file.size - ENDING_SIZE - size};
        status = parse(&self, error);
    }
    fl_buffer_release(tail);
    return status;
}

void fl_parquet_footer_free(fl_parquet_footer *footer) {
    fl_strings_free(&footer->names);
    fl_vector_free(&footer->columns);
    fl_vector_free(&footer->chunks);
    for (size_t i = 0; i < FL_VECTOR_COUNT(&footer->nested, fl_parquet_nested); i++)
        fl_tree_free(&((fl_parquet_nested *)footer->nested.data)[i].tree);
    fl_vector_free(&footer->nested);
    fl_strings_free(&footer->nested_names);
    free(footer->hugging_face);
    free(footer->pandas);
}

fl_status fl_parquet_classes(const fl_parquet_footer *footer, fl_names columns, const char **found,
                             fl_strings *classes, fl_error *error) {
    json_t *root = NULL, *names = NULL;
    if (footer->hugging_face)
        FL_TRY(fl_json_parse(fl_bytes_of(footer->hugging_face), 0, &root, NULL, error));
    json_t *features = json_object_get(json_object_get(root, "info"), "features");
    *found = NULL;
    for (size_t i = 0; i < columns.count && !*found; i++) {
        names = json_object_get(json_object_get(features, columns.items[i]), "names");
        *found = json_array_size(names) > 0 ? columns.items[i] : NULL;
    }
    fl_status status = FL_OK;
    for (size_t i = 0; i < json_array_size(names) && status == FL_OK; i++) {
        const char *name = json_string_value(json_array_get(names, i));
        status = fl_strings_add(classes, name ? name : "", error);
    }
    json_decref(root);
    return status;
}

fl_status fl_parquet_index_columns(const fl_parquet_footer *footer, fl_strings *names,
                                   fl_error *error) {
    json_t *root = NULL;
    if (footer->pandas)
        FL_TRY(fl_json_parse(fl_bytes_of(footer->pandas), 0, &root, NULL, error));
    json_t *levels = json_object_get(root, "index_columns");
    fl_status status = FL_OK;
    /* A range is described by an object instead of a name, and has no column. */
    for (size_t i = 0; i < json_array_size(levels) && status == FL_OK; i++)
        if (json_is_string(json_array_get(levels, i)))
            status = fl_strings_add(names, json_string_value(json_array_get(levels, i)), error);
    json_decref(root);
    return status;
}
