/* Parquet's encodings of levels and values. */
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

/* Runs and bit-packed groups of numbers of `bits` bits, written `size` bytes each: 1 or 4. False if
 * they are damaged. */
bool fl_decode_runs(fl_bytes in, int bits, void *out, size_t size, int64_t count);
/* The levels at the front of a version 1 page, which are taken from `in`. */
bool fl_decode_levels(fl_bytes *in, int64_t encoding, int highest, uint8_t *out, int64_t count);

static inline int fl_bits_for(int highest) {
    return highest ? 32 - __builtin_clz((unsigned)highest) : 0;
}

/* Text and bytes are decoded to fl_bytes. */
static inline size_t fl_parquet_value_size(const fl_parquet_leaf *leaf) {
    return fl_dtype_is_number((fl_dtype)leaf->dtype) ? (size_t)fl_dtype_size((fl_dtype)leaf->dtype)
                                                     : sizeof(fl_bytes);
}

typedef struct fl_decoding {
    const fl_parquet_leaf *leaf;
    fl_budget *budget;
    fl_buffer *keeper; /* is given any memory, other than the input, that the values point into */
} fl_decoding;

/* Values of the leaf's dtype, from any encoding but a dictionary's indexes. */
FL_CHECKED fl_status fl_decode_values(const fl_decoding *how, int64_t encoding, fl_bytes in,
                                      void *out, int64_t count, fl_error *error);
/* From their physical type, where byte strings are fl_bytes. */
FL_CHECKED fl_status fl_convert_values(const fl_parquet_leaf *leaf, const void *physical, void *out,
                                       int64_t count, fl_error *error);
