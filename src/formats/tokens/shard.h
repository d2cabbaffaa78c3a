/* A shard of tokens is a file with one long array of integers. It has NumPy's header, llm.c's
 * header or no header. The first bytes decide which, because some writers give a file without a
 * header the extension .npy. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

typedef struct fl_token_layout {
    fl_dtype dtype;
    bool is_big_endian;
    int64_t offset; /* of the first token, in bytes */
    int64_t count;  /* of tokens */
} fl_token_layout;

static inline bool fl_is_token_dtype(fl_dtype dtype) {
    return dtype >= FL_UINT8 && dtype <= FL_INT64;
}

/* `start` is the beginning of a file of `file_size` bytes. Returns FL_DECLINED if the file has no
 * header. */
FL_CHECKED fl_status fl_token_header_parse(fl_bytes start, int64_t file_size, fl_token_layout *out,
                                           fl_error *error);
/* Describes a file that holds nothing but little-endian tokens. */
FL_CHECKED fl_status fl_token_layout_of_bare(fl_dtype dtype, int64_t file_size,
                                             fl_token_layout *out, fl_error *error);

/* Converts stored tokens to int64. `stored` may have any alignment. It may also be the last bytes
 * of `out`, so that tokens can be read into the memory where they are wanted. */
FL_CHECKED fl_status fl_tokens_widen(const fl_token_layout *layout, const uint8_t *stored,
                                     int64_t count, int64_t *out, fl_error *error);
