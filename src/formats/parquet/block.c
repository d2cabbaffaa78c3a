#include "formats/parquet/block.h"

#include <string.h>

#include "base/numbers.h"

typedef struct decoder {
    fl_decoding how;
    const fl_parquet_segment *segment;
    fl_parquet_block *block;
    size_t value_size;
    fl_buffer *dictionary;
    int64_t levels, items, rows; /* how many of each have been decoded so far */
    bool points_into_stored;
} decoder;

static int64_t arrays_size(const fl_parquet_leaf *leaf, const fl_parquet_segment *segment) {
    int64_t each = (int64_t)fl_parquet_value_size(leaf) + 1;
    return fl_size_product(segment->values, each) + (int64_t)sizeof(fl_parquet_block) +
           (leaf->item_level > 0 ? fl_size_product(segment->rows + 1, sizeof(int64_t) + 1) : 0);
}

static bool has_byte_strings(const fl_parquet_leaf *leaf) {
    return !fl_dtype_is_number((fl_dtype)leaf->dtype);
}

int64_t fl_parquet_levels_size(const fl_parquet_segment *segment) {
    return fl_size_product(segment->values, 2) +
           fl_size_product(segment->rows + 1, sizeof(int64_t));
}

int64_t fl_parquet_decoded_size(const fl_parquet_leaf *leaf, const fl_parquet_segment *segment) {
    return arrays_size(leaf, segment) + (has_byte_strings(leaf) ? segment->unpacked_length : 0) +
           (leaf->lists > 0 ? fl_parquet_levels_size(segment) : 0);
}

static void lay_out(decoder *self, uint8_t *memory) {
    const fl_parquet_leaf *leaf = self->how.leaf;
    int64_t list_rows = leaf->item_level > 0 ? self->segment->rows + 1 : 0;
    fl_parquet_block *block = self->block = (fl_parquet_block *)memory;
    int64_t *starts = (int64_t *)(block + 1);
    *block = (fl_parquet_block){.leaf = *leaf, .values = (uint8_t *)(starts + list_rows)};
    bool *flags = (bool *)block->values + (size_t)self->segment->values * self->value_size;
    if (leaf->present_level > leaf->item_level)
        block->missing = flags;
    if (list_rows > 0) {
        block->starts = starts;
        block->null_rows = flags + self->segment->values;
    }
}

static fl_status read_dictionary(decoder *self, const fl_page_header *header, const fl_page *page,
                                 fl_error *error) {
    if (self->dictionary || header->values / 8 > (int64_t)page->values.size ||
        (header->encoding != FL_ENCODING_PLAIN && header->encoding != FL_ENCODING_PLAIN_DICTIONARY))
        return FL_BAD_PARQUET(error, "a column's dictionary is damaged");
    FL_TRY(fl_buffer_create(self->how.budget, header->values * (int64_t)self->value_size,
                            &self->dictionary, error));
    return fl_decode_values(&self->how, FL_ENCODING_PLAIN, page->values, self->dictionary->data,
                            header->values, error);
}

static inline bool gather(const fl_buffer *dictionary, const uint32_t *indexes, uint8_t *out,
                          int64_t count, size_t size) {
    size_t entries = dictionary->size / size;
    for (int64_t i = 0; i < count; i++) {
        if (indexes[i] >= entries)
            return false;
        memcpy(out + (size_t)i * size, dictionary->data + indexes[i] * size, size);
    }
    return true;
}

static fl_status look_up(const decoder *self, fl_bytes in, uint8_t *out, int64_t count,
                         fl_error *error) {
    fl_buffer *scratch;
    FL_TRY(fl_buffer_create(self->how.budget, count * (int64_t)sizeof(uint32_t), &scratch, error));
    const uint32_t *indexes = (const uint32_t *)scratch->data;
    const uint8_t *bits = fl_bytes_take(&in, 1);
    bool sound = self->dictionary && bits && *bits <= 32 &&
                 fl_decode_runs(in, *bits, scratch->data, sizeof(uint32_t), count);
    /* A constant size lets the compiler make each copy a single move. */
    switch (sound ? self->value_size : 0) {
    case 0: break;
    case 1: sound = gather(self->dictionary, indexes, out, count, 1); break;
    case 4: sound = gather(self->dictionary, indexes, out, count, 4); break;
    case 8: sound = gather(self->dictionary, indexes, out, count, 8); break;
    case sizeof(fl_bytes):
        sound = gather(self->dictionary, indexes, out, count, sizeof(fl_bytes));
        break;
    default: sound = gather(self->dictionary, indexes, out, count, self->value_size);
    }
    fl_buffer_release(scratch);
    return sound ? FL_OK
                 : FL_BAD_PARQUET(error, "a page's references to its dictionary are damaged");
}

/* Sets the null flags from definition levels, and returns how many values are not null. */
static int64_t mark_nulls(bool *missing, const uint8_t *levels, int64_t count, int present_level) {
    int64_t present = 0;
    for (int64_t i = 0; i < count; i++) {
        missing[i] = levels[i] < present_level;
        present += levels[i] >= present_level;
    }
    return present;
}

/* Records a page's rows and nulls in the block, and sets `*stored` to the number of values that the
 * page stores. Returns false if the levels do not fit the segment. */
static bool follow_levels(decoder *self, const fl_page *page, int64_t levels, int64_t *stored) {
    const fl_parquet_leaf *leaf = self->how.leaf;
    fl_parquet_block *block = self->block;
    if (leaf->item_level == 0) {
        *stored = block->missing ? mark_nulls(block->missing + self->items, page->definition,
                                              levels, leaf->present_level)
                                 : levels;
        self->items += levels;
        return true;
    }
    *stored = 0;
    for (int64_t i = 0; i < levels; i++) {
        int level = page->definition ? page->definition[i] : 0;
        if (page->repetition && page->repetition[i] == 0) {
            if (self->rows == self->segment->rows || !block->null_rows)
                return false;
            block->null_rows[self->rows] = level < leaf->item_level - 1;
            block->starts[self->rows++] = self->items;
        } else if (page->repetition &&
                   (self->rows == 0 || (level < leaf->item_level && leaf->lists == 0))) {
            return false;
        }
        if (level < leaf->item_level)
            continue;
        if (block->missing)
            block->missing[self->items] = level < leaf->present_level;
        self->items++;
        *stored += level == leaf->present_level;
    }
    return true;
}

/* A page stores only the values that are not null. This moves them out to their items' places,
 * working from the back, and zeroes the nulls. */
static void spread(uint8_t *values, size_t size, const bool *missing, int64_t items,
                   int64_t stored) {
    while (items > stored) {
        uint8_t *place = values + (size_t)--items * size;
        if (missing[items])
            memset(place, 0, size);
        else
            memcpy(place, values + (size_t)--stored * size, size);
    }
}

static fl_status read_rows(decoder *self, const fl_page_header *header, const fl_page *page,
                           fl_error *error) {
    int64_t first = self->items, stored;
    self->levels += header->values;
    if (self->levels > self->segment->values || !follow_levels(self, page, header->values, &stored))
        return FL_BAD_PARQUET(error, "a column has more values or rows than the footer says");
    self->block->has_nulls |= stored < self->items - first;
    uint8_t *out = self->block->values + (size_t)first * self->value_size;
    if (stored > 0 && fl_encoding_uses_dictionary(header->encoding))
        FL_TRY(look_up(self, page->values, out, stored, error));
    else
        FL_TRY(fl_decode_values(&self->how, header->encoding, page->values, out, stored, error));
    if (self->block->missing)
        spread(out, self->value_size, self->block->missing + first, self->items - first, stored);
    return FL_OK;
}

/* Keeps a page's bytes alive, because decoded text and bytes point into them. A writer may leave
 * some pages of a compressed column uncompressed. Those pages are copied unless `in_place` is set,
 * since otherwise the block would hold the whole stored segment as well as its expanded pages. */
static fl_status keep_values(decoder *self, fl_page *page, bool in_place, fl_error *error) {
    if (page->expansion) {
        fl_buffer_attach(self->how.keeper, fl_buffer_retain(page->expansion));
    } else if (in_place || self->segment->compression == FL_UNCOMPRESSED) {
        self->points_into_stored = true;
    } else {
        fl_buffer *copy;
        FL_TRY(fl_buffer_create(self->how.budget, (int64_t)page->values.size, &copy, error));
        fl_buffer_attach(self->how.keeper, copy);
        page->values.data = memcpy(copy->data, page->values.data, page->values.size);
    }
    return FL_OK;
}

static fl_status read_page(decoder *self, fl_bytes *in, fl_page_watcher *watcher, fl_error *error) {
    fl_page_header header;
    if (fl_page_header_read(*in, &header, error) != FL_OK)
        return FL_ERROR_DATA;
    const uint8_t *start = fl_bytes_take(in, (size_t)(header.length + header.stored_size));
    if (!start)
        return FL_BAD_PARQUET(error, "a page runs past the end of its column");
    if (!fl_page_has_rows(&header) && header.kind != FL_PAGE_DICTIONARY)
        return FL_OK;
    if (fl_page_has_rows(&header) && header.values > self->segment->values)
        return FL_BAD_PARQUET(error, "a column has more values than the footer says");
    fl_page page = {0};
    fl_status status =
        fl_page_open(&page, &header, start + header.length, self->how.leaf,
                     (fl_compression)self->segment->compression, self->how.budget, error);
    if (status == FL_OK && has_byte_strings(self->how.leaf))
        status = keep_values(self, &page, watcher != NULL, error);
    if (status == FL_OK)
        status =
            (fl_page_has_rows(&header) ? read_rows : read_dictionary)(self, &header, &page, error);
    if (status == FL_OK && watcher)
        status = watcher->see(watcher, &page, error);
    fl_page_free(&page);
    return status;
}

static fl_status read_pages(decoder *self, fl_buffer *stored, fl_page_watcher *watcher,
                            fl_error *error) {
    fl_bytes in = {stored->data, stored->size};
    while (self->levels < self->segment->values && in.size > 0)
        FL_TRY(read_page(self, &in, watcher, error));
    int64_t rows = self->block->starts ? self->rows : self->items;
    if (rows != self->segment->rows || self->levels != self->segment->values)
        return FL_BAD_PARQUET(error, "a column has %lld rows where the footer says %lld",
                              (long long)rows, (long long)self->segment->rows);
    if (self->block->starts)
        self->block->starts[rows] = self->items;
    if (self->points_into_stored)
        fl_buffer_attach(self->how.keeper, fl_buffer_retain(stored));
    return FL_OK;
}

fl_status fl_parquet_decode(const fl_parquet_leaf *leaf, const fl_parquet_segment *segment,
                            fl_buffer *stored, fl_budget *budget, fl_page_watcher *watcher,
                            fl_buffer **out, fl_error *error) {
    if (leaf->item_level > 0 ? segment->values < segment->rows : segment->values != segment->rows)
        return FL_BAD_PARQUET(error, "a column has %lld values for %lld rows",
                              (long long)segment->values, (long long)segment->rows);
    decoder self = {.how = {.leaf = leaf, .budget = budget},
                    .segment = segment,
                    .value_size = fl_parquet_value_size(leaf)};
    FL_TRY(fl_buffer_create(budget, arrays_size(leaf, segment), &self.how.keeper, error));
    lay_out(&self, self.how.keeper->data);
    fl_status status = read_pages(&self, stored, watcher, error);
    fl_buffer_release(self.dictionary);
    if (status == FL_OK)
        *out = self.how.keeper;
    else
        fl_buffer_release(self.how.keeper);
    return status;
}
