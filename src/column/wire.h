/* The form in which values and columns pass between processes that run the same build. It is made
 * to be fast, and is never stored. Every item starts at a multiple of 8 bytes, so a reader can use
 * the bytes where they lie.
 *
 * A message is written twice. The first time, the wire has no memory, and only adds up the size. */
#pragma once

#include "column/column.h"

typedef struct fl_wire {
    uint8_t *data; /* NULL while the message is being measured. */
    int64_t size;  /* The bytes so far. */
} fl_wire;

void fl_wire_put(fl_wire *wire, const void *bytes, size_t size);
void fl_wire_put_number(fl_wire *wire, int64_t number);
/* Unlike fl_wire_put, this writes the size too. */
void fl_wire_put_sized(fl_wire *wire, const void *bytes, size_t size);
void fl_wire_put_text(fl_wire *wire, const char *text);
/* The value may be missing, may have null items, and may have strides. */
void fl_wire_put_value(fl_wire *wire, const fl_array *value);
void fl_wire_put_column(fl_wire *wire, const fl_column *column);

/* ---- Reading. Results point into the input. Bad input fails the reader, as base/serial.h says. */

/* Returns NULL if the input is too short. */
const void *fl_wire_get(fl_reader *in, size_t size);
int64_t fl_wire_get_number(fl_reader *in);
const void *fl_wire_get_sized(fl_reader *in, size_t *size);
const char *fl_wire_get_text(fl_reader *in);
fl_array fl_wire_get_value(fl_reader *in);

/* Copies the next value to a row of a column that has the type of the value's own column. */
FL_CHECKED fl_status fl_wire_get_row(fl_reader *in, fl_column *column, int64_t row,
                                     fl_error *error);
/* Copies a column of `rows` rows. If `column` is dense and so is the one on the wire, they must
 * have one type, and its memory is reused. Otherwise it is freed and made anew. The caller must
 * free it even after a failure. */
FL_CHECKED fl_status fl_wire_get_column(fl_reader *in, int64_t rows, fl_budget *budget,
                                        fl_column *column, fl_error *error);
/* Like fl_wire_get_column for a dense column without nulls, but makes cells that borrow the rows
 * from the input. `column` must be zeroed. */
FL_CHECKED fl_status fl_wire_borrow_column(fl_reader *in, int64_t rows, fl_budget *budget,
                                           fl_column *column, fl_error *error);

static inline FL_CHECKED fl_status fl_wire_check(const fl_reader *in, fl_error *error) {
    return in->failed ? FL_FAIL(error, FL_ERROR_IO, "a message from another process is damaged")
                      : FL_OK;
}
