/* The table of store classes, and the ways to look a class up by a path's scheme. */
#pragma once

#include "io/list.h"

#define FL_NUMBER_STORE_CLASS(name) FL_STORE_INDEX_##name,
enum { FL_STORE_CLASSES(FL_NUMBER_STORE_CLASS) FL_STORE_CLASS_COUNT };

extern const fl_store_class *const fl_store_classes[FL_STORE_CLASS_COUNT];

/* The index in the table of the class that serves a resolved path. This is cheap enough to call for
 * every row. A path without a known scheme counts as local. */
int fl_store_index(const char *path);

/* Adds to `resolved` the scheme of a URL that the user typed, in the form that resolved paths have.
 * `length` is the length of the scheme. An empty scheme is refused. */
FL_CHECKED fl_status fl_scheme_resolve(const char *url, size_t length, fl_vector *resolved,
                                       const fl_store_class **class, fl_error *error);
/* Fails with a message that lists the schemes that the stores name. */
FL_CHECKED fl_status fl_refuse_scheme(const char *url, fl_error *error);
