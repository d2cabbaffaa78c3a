/* String helpers: lists of names, sizes as people write them, and text that is safe to print. */
#pragma once

#include "base/vector.h"

/* A short string for a message. Functions return a label by value, so that a call such as
 * fl_format_size(n).text can stand in an argument list and needs no freeing. */
typedef struct fl_label {
    char text[160];
} fl_label;

/* Formats a size for people to read, such as "1.5 GiB". */
fl_label fl_format_size(int64_t bytes);

/* Returns the length in bytes of the longest prefix of `text` that is valid UTF-8. */
size_t fl_utf8_length(const uint8_t *text, size_t size);
/* Appends `text`, writing control characters and invalid UTF-8 as \xNN. */
void fl_vector_add_printable(fl_vector *vector, const char *text);

/* A list of strings that owns a copy of each. A zeroed fl_strings is an empty list. A table can
 * have 100,000 columns, so a long list keeps a hash table with which to find its strings. */
typedef struct fl_strings {
    fl_vector pointers;
    /* NULL while the list is short. A bucket holds a string's index plus one, or 0 if it is empty.
     */
    uint32_t *buckets;
    size_t bucket_count; /* a power of two */
} fl_strings;

FL_CHECKED fl_status fl_strings_add(fl_strings *strings, const char *text, fl_error *error);
FL_CHECKED fl_status fl_strings_add_all(fl_strings *strings, fl_names names, fl_error *error);
/* Sorts the strings by byte value and removes duplicates. For UTF-8 this is also Python's order. */
void fl_strings_sort_unique(fl_strings *strings);
/* Returns the index of the first string that equals `text`, or -1. This takes constant time. */
int64_t fl_strings_find(const fl_strings *strings, const char *text);
/* The same, for the first `length` bytes of `text`. */
int64_t fl_strings_find_part(const fl_strings *strings, const char *text, size_t length);
/* Returns a view that is valid until the list is changed or freed. */
fl_names fl_strings_view(const fl_strings *strings);
void fl_strings_free(fl_strings *strings);

/* Returns the index of `name`, or -1 if it is absent. The search is linear, so to look up many
 * names, use fl_strings_find. */
int64_t fl_names_find(fl_names names, const char *name);
/* Like fl_names_find, but uses binary search. fl_strings_sort_unique must have sorted the list. */
int64_t fl_names_search(fl_names names, const char *name);
