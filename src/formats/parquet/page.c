#include "formats/parquet/page.h"

#include <zlib.h>

#include "base/input_limits.h"
#include "base/numbers.h"
#include "formats/parquet/thrift.h"

static void read_details(fl_thrift *in, int kind, fl_page_header *out) {
    enum { V1 = 5, V2 = 8, MOST_FIELDS = 7 };
    int64_t numbers[MOST_FIELDS + 1] = {[MOST_FIELDS] = true};
    int last = kind == V2 ? MOST_FIELDS : (kind == V1 ? 4 : 2);
    for (fl_thrift_field field = {0}; fl_thrift_next(in, &field);)
        if (field.id > 0 && field.id <= last)
            numbers[field.id] = fl_thrift_integer(in, field);
        else
            fl_thrift_skip(in, field);
    out->values = numbers[1];
    out->encoding = numbers[kind == V2 ? 4 : 2];
    out->is_compressed = numbers[MOST_FIELDS];
    out->rows = kind == V2 ? numbers[3] : 0;
    out->level_encodings[0] = numbers[4];
    out->level_encodings[1] = numbers[3];
    out->level_sizes[0] = numbers[6];
    out->level_sizes[1] = numbers[5];
}

static bool is_count(int64_t number) { return number >= 0 && number <= INT32_MAX; }

fl_status fl_page_header_read(fl_bytes bytes, fl_page_header *out, fl_error *error) {
    fl_thrift in = {.rest = bytes};
    *out = (fl_page_header){.kind = -1, .stored_size = -1, .checksum = -1, .values = -1};
    for (fl_thrift_field field = {0}; fl_thrift_next(&in, &field);) {
        if (field.id == 1)
            out->kind = fl_thrift_integer(&in, field);
        else if (field.id == 2 || field.id == 3)
            *(field.id == 2 ? &out->size : &out->stored_size) = fl_thrift_integer(&in, field);
        else if (field.id == 4)
            out->checksum = (uint32_t)fl_thrift_integer(&in, field);
        else if ((field.id == 5 || field.id == 7 || field.id == 8) && fl_thrift_enter(&in, field))
            read_details(&in, field.id, out);
        else
            fl_thrift_skip(&in, field);
    }
    out->length = in.rest.data - bytes.data;
    bool has_values = fl_page_has_rows(out) || out->kind == FL_PAGE_DICTIONARY;
    if (in.failed || out->kind < 0 || !is_count(out->size) || !is_count(out->stored_size) ||
        (has_values && !is_count(out->values)) || !is_count(out->rows) ||
        !is_count(out->level_sizes[0]) || !is_count(out->level_sizes[1]) ||
        (out->kind != FL_PAGE_DATA_V2 && out->level_sizes[0] + out->level_sizes[1] > 0)) {
        fl_error_set(error, FL_ERROR_DATA, "a page's header is damaged");
        return in.ran_out ? FL_NEED_INPUT : FL_ERROR_DATA;
    }
    /* A few bytes can encode billions of values, and each takes up to 8 bytes once decoded. */
    int64_t size = fl_max(fl_max(out->size, out->stored_size), has_values ? 8 * out->values : 0);
    return fl_limit_check(FL_LIMIT_PAGE, size, "a page", error);
}

/* In a version 2 page the levels come first, and are never compressed. */
static fl_status expand(fl_page *page, const fl_page_header *header, const uint8_t *body,
                        fl_compression compression, fl_budget *budget, fl_error *error) {
    int64_t levels = header->level_sizes[0] + header->level_sizes[1];
    if (levels > header->stored_size || levels > header->size)
        return FL_BAD_PARQUET(error, "a page's header is damaged");
    page->expanded = page->stored =
        (fl_bytes){body + levels, (size_t)(header->stored_size - levels)};
    if (compression == FL_UNCOMPRESSED || !header->is_compressed)
        return FL_OK;
    if (!fl_can_expand(compression, header->stored_size, header->size))
        return FL_BAD_PARQUET(error, "a page's header is damaged");
    FL_TRY(fl_buffer_create(budget, header->size - levels, &page->expansion, error));
    page->expanded = (fl_bytes){page->expansion->data, page->expansion->size};
    return page->expanded.size == 0
               ? FL_OK
               : fl_decompress(compression, page->stored, page->expansion->data,
                               page->expansion->size, error);
}

static fl_status read_levels(fl_page *page, const fl_page_header *header, const uint8_t *body,
                             const fl_parquet_leaf *leaf, fl_budget *budget, fl_error *error) {
    FL_TRY(fl_buffer_create(budget, 2 * header->values, &page->levels, error));
    page->level_count = header->values;
    int highest[] = {leaf->lists > 0 ? leaf->lists : leaf->item_level > 0, leaf->present_level};
    for (int kind = 0; kind < 2; body += header->level_sizes[kind++]) {
        if (highest[kind] == 0)
            continue;
        uint8_t *levels = page->levels->data + kind * header->values, seen = 0;
        bool sound = header->kind == FL_PAGE_DATA_V2
                         ? fl_decode_runs((fl_bytes){body, (size_t)header->level_sizes[kind]},
                                          fl_bits_for(highest[kind]), levels, 1, header->values)
                         : fl_decode_levels(&page->values, header->level_encodings[kind],
                                            highest[kind], levels, header->values);
        for (int64_t i = 0; sound && i < header->values; i++)
            seen = levels[i] > seen ? levels[i] : seen;
        if (!sound || seen > highest[kind])
            return FL_BAD_PARQUET(error, "a page's record of nulls and lists is damaged");
        *(kind == 0 ? &page->repetition : &page->definition) = levels;
    }
    return FL_OK;
}

fl_status fl_page_open(fl_page *page, const fl_page_header *header, const uint8_t *body,
                       const fl_parquet_leaf *leaf, fl_compression compression, fl_budget *budget,
                       fl_error *error) {
    if (header->checksum >= 0 &&
        crc32(0, body, (unsigned)header->stored_size) != (unsigned long)header->checksum)
        return FL_BAD_PARQUET(error, "a page does not match its checksum");
    FL_TRY(expand(page, header, body, compression, budget, error));
    page->values = page->expanded;
    return fl_page_has_rows(header) && header->values > 0
               ? read_levels(page, header, body, leaf, budget, error)
               : FL_OK;
}

void fl_page_free(fl_page *page) {
    fl_buffer_release(page->levels);
    fl_buffer_release(page->expansion);
}
