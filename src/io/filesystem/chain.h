/* fsspec's chained URLs, which name files inside an archive: zip://train/a.jpg::s3://data/all.zip.
 *
 * Everything that walks folders or matches patterns expects a file's name at the end of its path.
 * So the resolved form has the member last, as Java's URLs do:
 * zip://::s3://data/all.zip!/train/a.jpg. */
#pragma once

#include "base/error.h"

/* Replaces `url` with its resolved form, and frees the old text. A local archive's path becomes
 * absolute. A URL that names no archive, or that is resolved already, stays as it is. */
FL_CHECKED fl_status fl_chain_resolve(char **url, fl_error *error);
/* Returns where the member's path begins in a resolved path, or NULL if it names no archive. */
const char *fl_chain_member(const char *path);
