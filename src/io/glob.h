/* Patterns with *, ?, [...] and, for any number of folders, a segment of two stars. */
#pragma once

#include "base/text.h"
#include "io/walk.h"

/* The part of an absolute path that holds no wildcard ends here; NULL if there is none in it.
 * Wildcards count only in the last `typed` bytes: the current directory is not the user's pattern.
 */
const char *fl_glob_start(const char *path, size_t typed);

/* Adds the paths that match, sorted by folder and then name. `start` is from fl_glob_start. A
 * pattern with two stars matches only files, since its folders would repeat them. */
FL_CHECKED fl_status fl_glob(const fl_store *store, const char *pattern, const char *start,
                             const fl_walk_options *options, fl_strings *matches, fl_error *error);
