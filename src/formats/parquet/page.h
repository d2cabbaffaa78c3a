/* One page of a Parquet chunk: its header, its levels and the bytes of its values. */
#pragma once

#include "formats/parquet/encoding.h"

enum { FL_PAGE_DATA = 0, FL_PAGE_DICTIONARY = 2, FL_PAGE_DATA_V2 = 3 };

typedef struct fl_page_header {
    int64_t kind, length; /* of the header itself */
    int64_t stored_size, size;
    int64_t checksum; /* -1 if it has none */
    int64_t values, encoding;
    int64_t rows;                               /* in version 2 */
    int64_t level_encodings[2], level_sizes[2]; /* repetition, then definition */
    bool is_compressed;
} fl_page_header;

static inline bool fl_page_has_rows(const fl_page_header *header) {
    return header->kind == FL_PAGE_DATA || header->kind == FL_PAGE_DATA_V2;
}

/* FL_NEED_INPUT, with a message, if the header goes on past `in`. */
FL_CHECKED fl_status fl_page_header_read(fl_bytes in, fl_page_header *out, fl_error *error);

/* Start from a zeroed one. */
typedef struct fl_page {
    const uint8_t *repetition, *definition; /* NULL if the leaf has none */
    fl_bytes values;
    fl_bytes stored, expanded; /* the part that is compressed, before and after; else the same */
    fl_buffer *levels, *expansion;
} fl_page;

/* `body` has the header's stored size. The page must be freed on failure too. */
FL_CHECKED fl_status fl_page_open(fl_page *page, const fl_page_header *header, const uint8_t *body,
                                  const fl_parquet_leaf *leaf, fl_compression compression,
                                  fl_budget *budget, fl_error *error);
void fl_page_free(fl_page *page);
