/* Strings: lists of names, sizes as people write them, and text that is safe to show. */
#pragma once

#include "base/vector.h"

/* Returned by value, so that it can be used inside an argument list. */
typedef struct fl_label {
    char text[160];
} fl_label;

/* "1.5 GiB" */
fl_label fl_format_size(int64_t bytes);

/* How much of the text, from its start, is UTF-8. */
size_t fl_utf8_length(const uint8_t *text, size_t size);
/* Adds `text` with control characters and bytes that are not UTF-8 written as \xNN. */
void fl_vector_add_printable(fl_vector *vector, const char *text);

/* A list that owns its strings. Start from a zeroed one. */
typedef struct fl_strings {
    fl_vector pointers;
} fl_strings;

FL_CHECKED fl_status fl_strings_add(fl_strings *strings, const char *text, fl_error *error);
FL_CHECKED fl_status fl_strings_add_all(fl_strings *strings, fl_names names, fl_error *error);
/* By byte, which for UTF-8 is Python's order. Repeats are removed. */
void fl_strings_sort_unique(fl_strings *strings);
fl_names fl_strings_view(const fl_strings *strings);
void fl_strings_free(fl_strings *strings);

/* The index of `name`, or -1. */
int64_t fl_names_find(fl_names names, const char *name);
/* The same, for a list that fl_strings_sort_unique has sorted. */
int64_t fl_names_search(fl_names names, const char *name);
