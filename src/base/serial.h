/* The binary encoding in which datasets are saved. A number is 64 bits, little-endian. A byte
 * string is its length followed by its bytes. Text is a byte string that includes its terminator.
 *
 * Failures are sticky, so a series of calls needs only one check at its end: fl_vector_check after
 * writing, and fl_reader_check after reading. A reader that has met bad input returns zeros and
 * empty strings from then on. */
#pragma once

#include "base/text.h"

void fl_write_number(fl_vector *out, int64_t value);
/* Writes a number that is not negative, in as few groups of 7 bits as it needs. */
void fl_write_small(fl_vector *out, int64_t value);
void fl_write_bytes(fl_vector *out, const void *bytes, size_t size);
void fl_write_text(fl_vector *out, const char *text);
void fl_write_names(fl_vector *out, fl_names names);

typedef struct fl_reader {
    const uint8_t *at, *end; /* the input that is still unread, which is borrowed */
    bool failed;             /* true once the input has proved short or invalid */
    fl_relinker relinker;    /* finds the callbacks and arrays that a saved dataset only names */
} fl_reader;

static inline fl_reader fl_reader_of(const fl_vector *bytes) {
    const uint8_t *start = bytes->data;
    return (fl_reader){.at = start, .end = start ? start + bytes->size : NULL};
}

int64_t fl_read_number(fl_reader *in);
/* Reads a number in [low, high]. Any other number fails the reader. A failed reader returns
 * `low`. */
int64_t fl_read_bounded(fl_reader *in, int64_t low, int64_t high);
/* Reads what fl_write_small wrote. A number over `high` fails the reader, and 0 is returned. */
int64_t fl_read_small(fl_reader *in, int64_t high);
/* Reads the number of items that follow. The reader fails if fewer bytes than that remain. */
int64_t fl_read_count(fl_reader *in);
/* The results of these two functions point into the input, and may have any alignment. */
const void *fl_read_bytes(fl_reader *in, size_t *size);
const char *fl_read_text(fl_reader *in);
/* These append a copy of a byte string, or of a list of names, to a container that the caller must
 * free even on failure. */
FL_CHECKED fl_status fl_read_vector(fl_reader *in, fl_vector *vector, fl_error *error);
FL_CHECKED fl_status fl_read_names(fl_reader *in, fl_strings *names, fl_error *error);

#define FL_DAMAGED_DATASET(error) FL_FAIL(error, FL_ERROR_DATA, "the saved dataset is damaged")

static inline FL_CHECKED fl_status fl_reader_check(const fl_reader *in, fl_error *error) {
    return in->failed ? FL_DAMAGED_DATASET(error) : FL_OK;
}
