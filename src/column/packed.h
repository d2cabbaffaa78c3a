/* Values packed end to end, in about as few bytes as they have. Saved datasets hold these bytes.
 *
 * A value begins with its kind, unless its type is fixed and not nullable. A null has nothing more.
 * A value of a fixed type then has its bytes. Any other has its shape, its size and its bytes. If
 * it has null items, a flag for each item comes last. Nothing is aligned. */
#pragma once

#include "column/column.h"

/* Appends a value, which must have the dtype and a shape of `type`, or be nested. */
void fl_packed_write(const fl_type *type, const fl_array *value, fl_vector *out);
/* The result points into the input. Bad input fails the reader, as base/serial.h says. */
fl_array fl_packed_read(fl_reader *in, const fl_type *type);
/* Copies what fl_packed_read gave to a row of a column of the same type. */
FL_CHECKED fl_status fl_packed_put(fl_column *column, int64_t slot, fl_array value,
                                   fl_error *error);
