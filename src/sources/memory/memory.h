/* The sources that read no files. */
#pragma once

#include "io/cache/folder.h"
#include "sources/source.h"

/* Opens the caller's arrays, without a copy. The source is responsible for calling given->release,
 * even if this call fails. */
FL_CHECKED fl_status fl_arrays_open(const fl_arrays *given, fl_source **out, fl_error *error);
/* Reads an Arrow stream to its end, and keeps the record batches without a copy. The caller still
 * releases the stream. */
FL_CHECKED fl_status fl_arrow_open(struct ArrowArrayStream *stream, fl_source **out,
                                   fl_error *error);
/* Does the same for a table that is saved as `tag`, by which an fl_relinker finds it again. */
FL_CHECKED fl_status fl_linked_arrow_open(struct ArrowArrayStream *stream, uint64_t tag,
                                          fl_names classes, fl_source **out, fl_error *error);
/* Makes a source with this many rows and no columns. A callback on top of it supplies
 * the columns. */
FL_CHECKED fl_status fl_counter_open(int64_t rows, fl_source **out, fl_error *error);

/* Mixes every value of such a source into the key. Reports its progress to the cancel scope. */
FL_CHECKED fl_status fl_memory_hash(const fl_source *source, fl_cache_key *key, fl_error *error);
