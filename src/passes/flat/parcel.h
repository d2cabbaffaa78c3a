/* A parcel holds the rows that flat_map's function gave for one row of its input. It is a single
 * value of bytes, so it leaves a worker as any other result does.
 *
 * A parcel is a series of records: one for each row, and then a summary. A record names and types
 * its own values, because the columns are known only when every input has been seen. A large value
 * goes to the cache folder as soon as the function yields it, and its record says only where it
 * lies. An input may therefore give far more than fits in memory. */
#pragma once

#include "base/bytes.h"
#include "column/infer.h"
#include "feedline_front.h"

/* Goes into the name of the rows. Change it whenever the form of a record does. */
#define FL_PARCEL_FORMAT "parcels 1"

/* A sample ends with the row that brings its values to this many bytes. */
enum { FL_BYTES_IN_SAMPLE = 1 << 20 };
/* A value of this size is worth a read of its own. */
enum { FL_LARGE_IN_PARCEL = 16 << 10 };

/* What is known of some rows without reading them. A zeroed summary has no rows. */
typedef struct fl_rows_summary {
    int64_t rows, bytes;
    fl_strings names;
    fl_vector guesses; /* An fl_type_guess for each name. */
} fl_rows_summary;

void fl_rows_summary_free(fl_rows_summary *summary);
/* Adds the rows that a parcel's summary describes. Fails if they have other columns than the rows
 * so far, or values that no one type can hold. */
FL_CHECKED fl_status fl_rows_summary_add(fl_rows_summary *summary, fl_bytes record,
                                         fl_error *error);
FL_CHECKED fl_status fl_rows_summary_schema(const fl_rows_summary *summary, fl_schema *schema,
                                            fl_error *error);

/* ---- Reading a row's record */

/* A value as its record describes it. */
typedef struct fl_parcel_value {
    const char *name;
    bool is_null;
    fl_array array;    /* Its `data` is unaligned, or NULL if the value lies in the cache folder. */
    int64_t offset;    /* Where it lies there, in the log's loose bytes. */
    uint64_t checksum; /* A hash of the value's bytes in the cache folder. */
} fl_parcel_value;

/* Returns false at the end of the record, or if the reader has failed. */
bool fl_parcel_next_value(fl_reader *record, fl_parcel_value *value);

/* ---- For parcel.c and summary.c */

void fl_parcel_write_name(fl_vector *out, const char *name);
const char *fl_parcel_read_name(fl_reader *in);
/* These keep an array's dtype and shape, in which a length may be FL_UNEVEN. */
void fl_parcel_write_shape(fl_vector *out, const fl_array *array);
fl_array fl_parcel_read_shape(fl_reader *in);

/* Notes a value of the row that will be the summary's next. */
FL_CHECKED fl_status fl_rows_summary_observe(fl_rows_summary *summary, const char *name,
                                             const fl_array *value, fl_error *error);
/* Checks that a row or a summary with this many columns has all of them. */
FL_CHECKED fl_status fl_rows_summary_check_count(const fl_rows_summary *summary, size_t columns,
                                                 fl_error *error);
void fl_rows_summary_write(const fl_rows_summary *summary, fl_vector *out);
