#include "formats/parquet/index.h"

#include <stdlib.h>

#include "base/hash.h"
#include "base/numbers.h"
#include "formats/parquet/snappy_seek.h"

/* If reaching a value means decoding more than this before it, the value is read with its page. */
#define MOST_SKIPPED (256 * FL_KIB)

bool fl_parquet_can_index(const fl_parquet_leaf *leaf, const fl_parquet_segment *segment) {
    return leaf->item_level == 0 && !fl_dtype_is_number((fl_dtype)leaf->dtype) &&
           (segment->compression == FL_UNCOMPRESSED || segment->compression == FL_SNAPPY);
}

typedef struct mapped_page {
    fl_bytes expanded;
    int64_t offset; /* where the page's stored bytes start in the file */
    bool is_compressed;
    fl_snappy_map map;
} mapped_page;

typedef struct indexer {
    fl_page_watcher watcher;
    const uint8_t *stored;
    int64_t offset;
    fl_vector pages;
} indexer;

static fl_status map_page(fl_page_watcher *watcher, const fl_page *page, fl_error *error) {
    indexer *self = (indexer *)watcher;
    if (page->expanded.size == 0)
        return FL_OK;
    mapped_page mapped = {.expanded = page->expanded,
                          .offset = self->offset + (page->stored.data - self->stored),
                          .is_compressed = page->expansion != NULL};
    fl_status status =
        mapped.is_compressed ? fl_snappy_map_build(&mapped.map, page->stored, error) : FL_OK;
    fl_vector_add(&self->pages, &mapped, sizeof mapped);
    if (self->pages.failed)
        fl_snappy_map_free(&mapped.map);
    return status == FL_OK ? fl_vector_check(&self->pages, error) : status;
}

static bool holds(const mapped_page *page, fl_bytes value) {
    return (uintptr_t)value.data - (uintptr_t)page->expanded.data < page->expanded.size;
}

/* `*latest` is the page of the previous value. The search starts there, because the next value is
 * usually in the same page. */
static fl_parquet_entry locate(const indexer *self, fl_bytes value, size_t *latest) {
    fl_parquet_entry entry = {.size = (uint32_t)value.size,
                              .hash = XXH3_64bits(value.data, value.size)};
    if (value.size == 0)
        return entry;
    const mapped_page *pages = self->pages.data;
    size_t count = FL_VECTOR_COUNT(&self->pages, mapped_page), tried = 0;
    for (; tried < count && !holds(&pages[*latest], value); tried++)
        *latest = (*latest + 1) % count;
    /* Some encodings assemble a value from pieces, so that it lies in no page. */
    if (tried == count)
        return (fl_parquet_entry){.offset = FL_ENTRY_NEEDS_PAGE};
    const mapped_page *page = &pages[*latest];
    uint32_t start = (uint32_t)(value.data - page->expanded.data);
    fl_snappy_cut cut =
        page->is_compressed
            ? fl_snappy_map_cut(&page->map, start, entry.size)
            : (fl_snappy_cut){
                  .start = start, .length = entry.size, .literal = entry.size, .skip = 0};
    entry.offset = cut.skip > MOST_SKIPPED ? FL_ENTRY_NEEDS_PAGE : page->offset + cut.start;
    entry.length = cut.length;
    entry.literal = cut.literal;
    entry.skip = cut.skip;
    return entry;
}

fl_status fl_parquet_index(const fl_parquet_leaf *leaf, const fl_parquet_segment *segment,
                           fl_buffer *stored, fl_vector *entries, fl_error *error) {
    indexer self = {.watcher = {map_page}, .stored = stored->data, .offset = segment->offset};
    fl_buffer *decoded = NULL;
    fl_status status =
        fl_parquet_decode(leaf, segment, stored, NULL, &self.watcher, &decoded, error);
    size_t latest = 0;
    for (int64_t row = 0; status == FL_OK && row < segment->rows; row++) {
        const fl_parquet_block *block = (const fl_parquet_block *)decoded->data;
        fl_parquet_entry entry =
            block->missing && block->missing[row]
                ? (fl_parquet_entry){.offset = FL_ENTRY_IS_NULL}
                : locate(&self, ((const fl_bytes *)block->values)[row], &latest);
        fl_vector_add(entries, &entry, sizeof entry);
    }
    for (size_t i = 0; i < FL_VECTOR_COUNT(&self.pages, mapped_page); i++)
        fl_snappy_map_free(&((mapped_page *)self.pages.data)[i].map);
    fl_vector_free(&self.pages);
    fl_buffer_release(decoded);
    return status;
}

fl_status fl_parquet_read_entry(const fl_parquet_entry *entry, fl_buffer *stored, fl_column *column,
                                int64_t slot, fl_error *error) {
    if (entry->offset == FL_ENTRY_IS_NULL)
        return fl_column_set_null(column, slot, error);
    if (!stored)
        return fl_column_reserve_bytes(column, slot, 0, &(void *){NULL}, error);
    size_t end = (size_t)entry->skip + entry->size;
    fl_buffer *expanded = NULL;
    bool sound = true;
    if (entry->literal >= end && stored->size >= end) {
        expanded = fl_buffer_retain(stored);
    } else {
        FL_TRY(fl_buffer_create(column->budget, (int64_t)end, &expanded, error));
        sound = fl_snappy_expand_cut((fl_bytes){stored->data, stored->size}, entry->literal,
                                     expanded->data, end);
    }
    sound = sound && XXH3_64bits(expanded->data + entry->skip, entry->size) == entry->hash;
    if (sound)
        fl_column_share(column, slot, expanded, expanded->data + entry->skip, entry->size);
    fl_buffer_release(expanded);
    return sound ? FL_OK : FL_BAD_PARQUET(error, "the file has changed since it was indexed");
}
