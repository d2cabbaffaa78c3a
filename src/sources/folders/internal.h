/* What build.c, which finds a listing's files, shares with labels.c, which labels them. */
#pragma once

#include "io/find/walk.h"
#include "sources/folders/cases.h"
#include "sources/folders/listing.h"

/* Until the classes are known, a folder's `label` says how the folder came to be listed. */
enum {
    FL_FLAT_FOLDER = -1,  /* the user named the folder, and no folder below it has files to list */
    FL_CLASS_FOLDER = -2, /* the folder is a class folder, or lies inside a class folder */
    FL_PARENT_OF_FILE = -3, /* the user named a file in the folder, directly or by a pattern */
};

/* Sets the listing's classes and each folder's label. `found` holds the names of all the class
 * folders, including the empty folders. `given` holds the user's classes, if there are any. */
FL_CHECKED fl_status fl_listing_label(fl_listing *listing, fl_strings *found, fl_names given,
                                      fl_error *error);
