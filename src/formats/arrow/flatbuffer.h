/* Reads a FlatBuffer, the encoding of Arrow's serialised schemas, without trusting its contents.
 *
 * A position is a byte offset into the buffer. Position 0 stands for something that is absent.
 * Every function accepts any position, and gives 0 or an empty string for what is absent or out of
 * bounds. A chain of calls therefore needs no checks along the way. */
#pragma once

#include "base/bytes.h"

/* Returns the unsigned number at a position. `size` is 1, 2 or 4. */
uint32_t fl_flatbuffer_number(fl_bytes buffer, size_t at, size_t size);
/* Returns the position that the offset stored at `at` points to. */
size_t fl_flatbuffer_follow(fl_bytes buffer, size_t at);

/* These four read a field of a table. Fields are numbered from 0, in the order of their schema. */

/* Returns a numeric field of `size` bytes. */
uint32_t fl_flatbuffer_scalar(fl_bytes buffer, size_t table, size_t field, size_t size);
/* Returns true if the table stores the field. A writer leaves out a field that has its default. */
bool fl_flatbuffer_has(fl_bytes buffer, size_t table, size_t field);
/* Returns the position of a field that is a table or a vector. */
size_t fl_flatbuffer_child(fl_bytes buffer, size_t table, size_t field);
/* Returns a string field, which points into the buffer. */
fl_bytes fl_flatbuffer_text(fl_bytes buffer, size_t table, size_t field);

/* Returns the length of a vector of tables, but no more than the buffer has room for. */
size_t fl_flatbuffer_length(fl_bytes buffer, size_t vector);
/* Returns the position of a table in a vector of tables. */
size_t fl_flatbuffer_item(fl_bytes buffer, size_t vector, size_t index);
