/* Decodes Parquet's encodings of levels and values. The input is untrusted, and every read is
 * checked against its bounds. */
#pragma once

#include "formats/parquet/parquet.h"

enum {
    FL_ENCODING_PLAIN = 0,
    FL_ENCODING_PLAIN_DICTIONARY = 2,
    FL_ENCODING_RLE = 3,
    FL_ENCODING_BIT_PACKED = 4,
    FL_ENCODING_DELTA = 5,
    FL_ENCODING_DELTA_LENGTHS = 6,
    FL_ENCODING_DELTA_BYTES = 7,
    FL_ENCODING_DICTIONARY = 8,
    FL_ENCODING_BYTE_STREAM_SPLIT = 9,
};

static inline bool fl_encoding_uses_dictionary(int64_t encoding) {
    return encoding == FL_ENCODING_PLAIN_DICTIONARY || encoding == FL_ENCODING_DICTIONARY;
}

/* Decodes `count` numbers of `bits` bits from Parquet's hybrid of run lengths and bit packing. Each
 * is written as `size` bytes, which is 1 or 4. Returns false if the input is damaged. */
bool fl_decode_runs(fl_bytes in, int bits, void *out, size_t size, int64_t count);
/* Decodes `count` levels from the front of a version 1 page, and consumes them from `in`. `highest`
 * is the largest possible level. Returns false if the input is damaged. */
bool fl_decode_levels(fl_bytes *in, int64_t encoding, int highest, uint8_t *out, int64_t count);

static inline int fl_bits_for(int highest) {
    return highest ? 32 - __builtin_clz((unsigned)highest) : 0;
}

/* Returns the size of one decoded value. Text and bytes are decoded to an fl_bytes each. */
static inline size_t fl_parquet_value_size(const fl_parquet_leaf *leaf) {
    return fl_dtype_is_number((fl_dtype)leaf->dtype) ? (size_t)fl_dtype_size((fl_dtype)leaf->dtype)
                                                     : sizeof(fl_bytes);
}

typedef struct fl_decoding {
    const fl_parquet_leaf *leaf;
    fl_budget *budget;
    /* Decoded strings point into the input or into new buffers. Any new buffer is attached to this
     * one, so that it lasts as long as the values. */
    fl_buffer *keeper;
} fl_decoding;

/* Decodes `count` values to `out`, as the leaf's dtype. Every encoding is handled except dictionary
 * indexes. */
FL_CHECKED fl_status fl_decode_values(const fl_decoding *how, int64_t encoding, fl_bytes in,
                                      void *out, int64_t count, fl_error *error);
/* Converts values from the leaf's physical type to its dtype. In `physical`, each byte string is an
 * fl_bytes. */
FL_CHECKED fl_status fl_convert_values(const fl_parquet_leaf *leaf, const void *physical, void *out,
                                       int64_t count, fl_error *error);
