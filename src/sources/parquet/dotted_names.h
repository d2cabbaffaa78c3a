/* A list of column names, in which "a.b" is the field b of the struct a. A name, or the fields of a
 * struct, can be found without going through the list. */
#pragma once

#include "base/input_limits.h"
#include "base/text.h"

/* The indexes from `first` up to `end`. */
typedef struct fl_name_span {
    size_t first, end;
} fl_name_span;

/* A zeroed fl_dotted_names is an empty list. */
typedef struct fl_dotted_names {
    fl_strings names;
    fl_strings repeated; /* the names that were added more than once */
    fl_strings structs;  /* each part of a name that comes before a dot */
    fl_vector spans;     /* an fl_name_span for each struct */
} fl_dotted_names;

/* Lists the lengths of the names of the structs around `name`, outermost first, and returns their
 * number. For "a.bc.d" they are 1 and 4. */
int fl_list_outer_lengths(const char *name, size_t lengths[FL_MOST_NESTING]);

FL_CHECKED fl_status fl_dotted_names_add(fl_dotted_names *list, const char *name, fl_error *error);
/* Returns the span from the first to the last field of a struct, which is empty if there is no such
 * struct. Other names may lie between those fields. The struct's name is the first `length` bytes
 * of `name`. */
fl_name_span fl_dotted_names_fields(const fl_dotted_names *list, const char *name, size_t length);
void fl_dotted_names_free(fl_dotted_names *list);
