/* Splits a large column chunk into segments. pyarrow puts a million rows in a row group, which for
 * images is a hundred gigabytes. The footer does not list the pages, so their headers are read one
 * after another. */
#include "base/numbers.h"
#include "formats/parquet/page.h"

#define SEGMENT_SIZE (16 * FL_MIB)
#define USUAL_HEADER (16 * FL_KIB)
#define LARGEST_HEADER (64 * FL_MIB)

bool fl_parquet_is_large(const fl_parquet_leaf *leaf, const fl_parquet_segment *chunk) {
    /* Lists have a higher threshold, because counting their rows can mean reading every page in
     * full. */
    return fl_max(chunk->length, chunk->unpacked_length) >
           (leaf->item_level > 0 ? 256 * FL_MIB : 3 * SEGMENT_SIZE);
}

typedef struct splitter {
    fl_storage *storage;
    fl_object file;
    const fl_parquet_leaf *leaf;
    const fl_parquet_segment *chunk;
} splitter;

static fl_status read_header(const splitter *self, int64_t at, fl_page_header *out,
                             fl_error *error) {
    int64_t left = self->chunk->offset + self->chunk->length - at;
    for (int64_t size = USUAL_HEADER;; size *= 16) {
        fl_buffer *bytes;
        FL_TRY(fl_storage_read_buffer(self->storage, self->file, at, fl_min(size, left), &bytes,
                                      error));
        fl_status status = fl_page_header_read((fl_bytes){bytes->data, bytes->size}, out, error);
        fl_buffer_release(bytes);
        if (status == FL_OK && out->length + out->stored_size > left)
            return FL_BAD_PARQUET(error, "a page runs past the end of its column");
        if (status != FL_NEED_INPUT || size >= fl_min(left, LARGEST_HEADER))
            return status == FL_NEED_INPUT ? FL_ERROR_DATA : status;
    }
}

/* Counts the rows that begin in a page. `*begins_row` is set if the page's first value starts a
 * row. */
static fl_status count_rows(const splitter *self, int64_t at, const fl_page_header *header,
                            int64_t *rows, bool *begins_row, fl_error *error) {
    *begins_row = header->values > 0;
    *rows = self->leaf->item_level > 0 ? header->rows : header->values;
    if (self->leaf->item_level == 0 || header->kind == FL_PAGE_DATA_V2 || header->values == 0)
        return FL_OK;
    fl_buffer *body;
    FL_TRY(fl_storage_read_buffer(self->storage, self->file, at + header->length,
                                  header->stored_size, &body, error));
    fl_page page = {0};
    fl_status status = fl_page_open(&page, header, body->data, self->leaf,
                                    (fl_compression)self->chunk->compression, NULL, error);
    for (int64_t i = 0; status == FL_OK && i < header->values; i++)
        *rows += page.repetition[i] == 0;
    *begins_row = status == FL_OK && page.repetition[0] == 0;
    fl_page_free(&page);
    fl_buffer_release(body);
    return status;
}

fl_status fl_parquet_split(fl_storage *storage, fl_object file, const fl_parquet_leaf *leaf,
                           const fl_parquet_segment *chunk, fl_vector *segments, fl_error *error) {
    const splitter self = {.storage = storage, .file = file, .leaf = leaf, .chunk = chunk};
    size_t first = segments->size;
    /* `all` totals every page so far, and `open` totals the pages since the last cut. */
    fl_parquet_segment all = {.offset = chunk->offset, .compression = chunk->compression},
                       open = all;
    while (all.values < chunk->values) {
        int64_t at = all.offset + all.length, rows = 0;
        fl_page_header header;
        FL_TRY(read_header(&self, at, &header, error));
        bool begins_row = false;
        if (fl_page_has_rows(&header))
            FL_TRY(count_rows(&self, at, &header, &rows, &begins_row, error));
        if (fl_page_has_rows(&header) && fl_encoding_uses_dictionary(header.encoding)) {
            segments->size = first;
            open = all;
        } else if (begins_row && open.rows > 0 && open.unpacked_length >= SEGMENT_SIZE) {
            fl_vector_add(segments, &open, sizeof open);
            open = (fl_parquet_segment){.offset = at, .compression = chunk->compression};
        }
        for (fl_parquet_segment *sum = &all; sum; sum = sum == &all ? &open : NULL) {
            sum->length += header.length + header.stored_size;
            sum->unpacked_length += header.size;
            sum->rows += rows;
            sum->values += fl_page_has_rows(&header) ? header.values : 0;
        }
    }
    if (all.rows != chunk->rows || open.rows == 0)
        return FL_BAD_PARQUET(error, "a column has %lld rows where the footer says %lld",
                              (long long)all.rows, (long long)chunk->rows);
    fl_vector_add(segments, &open, sizeof open);
    return fl_vector_check(segments, error);
}
