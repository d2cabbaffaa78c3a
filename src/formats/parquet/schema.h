/* Reads the two descriptions of columns that a Parquet footer can have: Parquet's own schema, and
 * the Arrow schema that Arrow's writers add. footer.c calls both functions. */
#pragma once

#include "formats/parquet/parquet.h"
#include "formats/parquet/thrift.h"

/* Reads `count` schema elements, and appends a name and a column to `footer` for each leaf. Damaged
 * Thrift is reported through in->failed, which the caller must check. */
FL_CHECKED fl_status fl_parquet_read_schema(fl_thrift *in, int64_t count, fl_parquet_footer *footer,
                                            fl_error *error);

/* Gives the footer's columns the fixed shapes and the units of time that the Arrow schema records.
 * `encoded` is that schema in base64. A column stays a list if its shape is absent or is in a form
 * that is not understood. */
FL_CHECKED fl_status fl_parquet_apply_arrow_schema(fl_bytes encoded, fl_parquet_footer *footer,
                                                   fl_error *error);
