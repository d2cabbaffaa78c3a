/* The encoding of a dataset's serial form: 64-bit little-endian numbers, and bytes after their
 * length. A reader that meets bad input remembers it and returns zeros and empty strings. */
#pragma once

#include "base/text.h"

void fl_write_number(fl_vector *out, int64_t value);
/* A number from 0 up, in as few groups of 7 bits as it needs. */
void fl_write_small(fl_vector *out, int64_t value);
void fl_write_bytes(fl_vector *out, const void *bytes, size_t size);
void fl_write_text(fl_vector *out, const char *text);
void fl_write_names(fl_vector *out, fl_names names);

typedef struct fl_reader {
    const uint8_t *at, *end;
    bool failed;
    fl_relinker relinker;
} fl_reader;

int64_t fl_read_number(fl_reader *in);
/* Fails, and returns `low`, unless the number is in [low, high]. */
int64_t fl_read_bounded(fl_reader *in, int64_t low, int64_t high);
/* Fails, and returns 0, if the number is over `high`. */
int64_t fl_read_small(fl_reader *in, int64_t high);
/* The number of items to come, which the rest of the input must be able to hold. */
int64_t fl_read_count(fl_reader *in);
/* These two point into the input, at any alignment. */
const void *fl_read_bytes(fl_reader *in, size_t *size);
const char *fl_read_text(fl_reader *in);
FL_CHECKED fl_status fl_read_vector(fl_reader *in, fl_vector *vector, fl_error *error);
FL_CHECKED fl_status fl_read_names(fl_reader *in, fl_strings *names, fl_error *error);

#define FL_DAMAGED_DATASET(error) FL_FAIL(error, FL_ERROR_DATA, "the saved dataset is damaged")

static inline FL_CHECKED fl_status fl_reader_check(const fl_reader *in, fl_error *error) {
    return in->failed ? FL_DAMAGED_DATASET(error) : FL_OK;
}
