/* What finding a listing's files and labelling them share. */
#pragma once

#include "io/find/walk.h"
#include "sources/folders/listing.h"

/* Until the classes are known, a folder's label says how it came to be listed. */
enum { FL_FLAT_FOLDER = -1, FL_CLASS_FOLDER = -2, FL_PARENT_OF_FILE = -3 };

/* Cases of one kind, for a single warning. */
typedef struct fl_cases {
    int64_t count;
    char example[512];
} fl_cases;

void fl_cases_add(fl_cases *cases, const char *folder, const char *name);
void fl_cases_warn(const fl_cases *cases, const char *what, const char *why);

/* `found` holds the names of the class folders, the empty ones too. */
FL_CHECKED fl_status fl_listing_label(fl_listing *listing, fl_strings *found, fl_names given,
                                      fl_error *error);
