/* Where a source's data lies. The cache folder files what it keeps under this place. */
#pragma once

#include "sources/source.h"

/* Writes the folder that a listing was made from, or any other source's first file, without a URL's
 * query. Writes "" for data in memory. The source must have been warmed up. */
void fl_source_place(const fl_source *source, char place[PATH_MAX]);
