/* The two descriptions of a Parquet file's columns: its own, and Arrow's. */
#pragma once

#include "formats/parquet/parquet.h"
#include "formats/parquet/thrift.h"

/* Reads `count` schema elements into the footer's names and columns. */
FL_CHECKED fl_status fl_parquet_read_schema(fl_thrift *in, int64_t count, fl_parquet_footer *footer,
                                            fl_error *error);

/* Gives lists the fixed shapes that Arrow's schema, in base64, has for them. Those that it does
 * not give in a form that is understood stay lists. */
FL_CHECKED fl_status fl_parquet_apply_arrow_schema(fl_bytes encoded, fl_parquet_footer *footer,
                                                   fl_error *error);
