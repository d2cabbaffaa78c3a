/* Opens one page of a Parquet column chunk: parses its header, decompresses it and decodes its
 * repetition and definition levels. The values are left encoded; see encoding.h. */
#pragma once

#include "formats/parquet/encoding.h"

enum { FL_PAGE_DATA = 0, FL_PAGE_DICTIONARY = 2, FL_PAGE_DATA_V2 = 3 };

typedef struct fl_page_header {
    int64_t kind, length;      /* the page's type, and the bytes in the header itself */
    int64_t stored_size, size; /* the bytes in the body, as stored and once decompressed */
    int64_t checksum;          /* the CRC-32 of the stored body, or -1 if there is none */
    int64_t values, encoding;  /* `values` includes nulls */
    int64_t rows;              /* set only in a version 2 data page */
    /* Index 0 is for the repetition levels, and index 1 for the definition levels. Only version 1
     * has encodings here, and only version 2 has sizes. */
    int64_t level_encodings[2], level_sizes[2];
    bool is_compressed; /* false if a version 2 page opts out of its chunk's codec */
} fl_page_header;

static inline bool fl_page_has_rows(const fl_page_header *header) {
    return header->kind == FL_PAGE_DATA || header->kind == FL_PAGE_DATA_V2;
}

/* Parses the header at the start of `in`. If the header continues past the end of `in`, returns
 * FL_NEED_INPUT, and also sets an error message for a caller that has no more input. */
FL_CHECKED fl_status fl_page_header_read(fl_bytes in, fl_page_header *out, fl_error *error);

/* A zeroed fl_page is ready for fl_page_open. */
typedef struct fl_page {
    /* A level for each value. Each is NULL if the leaf has no levels of that kind. */
    const uint8_t *repetition, *definition;
    int64_t level_count;
    fl_bytes values; /* the encoded values, after the levels */
    /* The part of the body that can be compressed, before and after decompression. The two are the
     * same if the page is not compressed. */
    fl_bytes stored, expanded;
    fl_buffer *levels, *expansion; /* own the levels and the decompressed bytes; may be NULL */
} fl_page;

/* Verifies a page's checksum, decompresses it and decodes its levels. `body` has
 * header->stored_size bytes, and must outlive the page. The caller must free the page even on
 * failure. */
FL_CHECKED fl_status fl_page_open(fl_page *page, const fl_page_header *header, const uint8_t *body,
                                  const fl_parquet_leaf *leaf, fl_compression compression,
                                  fl_budget *budget, fl_error *error);
void fl_page_free(fl_page *page);
