/* A reader for Thrift's compact protocol, in which Parquet stores its footer and page headers. The
 * reader works in place and never allocates.
 *
 * Failure is sticky. After bad input the reader returns zeros and empty lists, so the caller needs
 * to check `failed` only once, at the end. */
#pragma once

#include "base/bytes.h"

typedef struct fl_thrift {
    fl_bytes rest; /* the input that is still unread */
    bool failed;
    bool ran_out; /* true if the failure was that the input ended too soon */
} fl_thrift;

/* The id and wire type of a struct's field. Ids are stored as differences, so zero this at the
 * start of each struct and pass the same object to every fl_thrift_next. */
typedef struct fl_thrift_field {
    int id, type;
} fl_thrift_field;

/* Advances to the struct's next field, whose value the caller must then read or skip. Returns false
 * at the end of the struct, or if the reader has failed. */
bool fl_thrift_next(fl_thrift *in, fl_thrift_field *field);
void fl_thrift_skip(fl_thrift *in, fl_thrift_field field);

/* Reads an integer of any width, or a boolean as 0 or 1. */
int64_t fl_thrift_integer(fl_thrift *in, fl_thrift_field field);
/* Reads a string or a binary value. The result points into the input. */
fl_bytes fl_thrift_bytes(fl_thrift *in, fl_thrift_field field);
/* Returns true if the field is a struct, whose own fields the caller reads next. Any other type
 * fails the reader. */
bool fl_thrift_enter(fl_thrift *in, fl_thrift_field field);
/* Starts reading a list of structs, and returns its length. The caller reads the structs next. */
int64_t fl_thrift_structs(fl_thrift *in, fl_thrift_field field);
