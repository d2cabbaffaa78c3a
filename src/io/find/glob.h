/* Finds the files and folders that the user's paths stand for. A path may have braces (braces.h)
 * and wildcards (pattern.h). A path that exists exactly as typed is not treated as a pattern. */
#pragma once

#include "io/find/walk.h"

typedef struct fl_finder {
    fl_storage *storage;
    const char *plural; /* Names what is looked for in messages, as in "images". */
    /* Filters the files that a pattern matches. A file that is named outright is always taken. */
    bool (*wants_file)(const char *name);
    /* Receives each file or folder, with its resolved and pinned path. entry->name is the end of
     * the path that the pattern matched, or NULL if there was no pattern.
     *
     * A pattern's matches are sorted by folder and then by name. A pattern with "**" matches only
     * files, because matching their folders too would add the files twice. */
    fl_status (*add)(void *context, const char *path, const fl_entry *entry, fl_error *error);
    /* Is called after all of one path's matches, and may refuse a path that added nothing. */
    fl_status (*check)(void *context, const char *typed, fl_error *error);
    void *context;
} fl_finder;

/* Calls the finder's `add` and `check` on the calling thread, in the order of `typed`. */
FL_CHECKED fl_status fl_find(const fl_finder *finder, fl_names typed, fl_error *error);
