/* Thrift's compact encoding, in which Parquet describes itself. A reader that meets bad input
 * remembers it, and gives zeros and empty lists from then on. */
#pragma once

#include "base/bytes.h"

typedef struct fl_thrift {
    fl_bytes rest;
    bool failed;
    bool ran_out; /* it failed for want of more bytes */
} fl_thrift;

/* A struct's field, or each item of a list. Start a struct from a zeroed one. */
typedef struct fl_thrift_field {
    int id, type;
} fl_thrift_field;

/* Moves to the struct's next field, whose value must then be read or skipped. */
bool fl_thrift_next(fl_thrift *in, fl_thrift_field *field);
void fl_thrift_skip(fl_thrift *in, fl_thrift_field field);

/* Also of a field that is a boolean. */
int64_t fl_thrift_integer(fl_thrift *in, fl_thrift_field field);
fl_bytes fl_thrift_bytes(fl_thrift *in, fl_thrift_field field);
/* True if the field is a struct, whose fields come next; otherwise the reader fails. */
bool fl_thrift_enter(fl_thrift *in, fl_thrift_field field);
/* The length of a list of structs, which come next. */
int64_t fl_thrift_structs(fl_thrift *in, fl_thrift_field field);
