/* What the paths that the user typed stand for. They may have braces, and patterns with *, ?, [...]
 * and, for any number of folders, a segment of two stars. */
#pragma once

#include "io/find/walk.h"

typedef struct fl_finder {
    fl_storage *storage;
    const char *plural;                   /* what is looked for */
    bool (*wants_file)(const char *name); /* of those that a pattern matches */
    /* Is given each file or folder, with its absolute path. A pattern's matches are sorted by
     * folder and then name; one with two stars matches only files, since its folders would repeat
     * them. The entry's name is the end of the path that the pattern matched, or NULL. */
    fl_status (*add)(void *context, const char *path, const fl_entry *entry, fl_error *error);
    /* Is called after those of each path, to see that there were any. */
    fl_status (*check)(void *context, const char *typed, fl_error *error);
    void *context;
} fl_finder;

FL_CHECKED fl_status fl_find(const fl_finder *finder, fl_names typed, fl_error *error);
