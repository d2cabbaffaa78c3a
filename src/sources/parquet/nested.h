/* The source's nested columns. Such a column's track has no parts. Each of its leaves has a track
 * instead, and those tracks come after the schema's. A row describes itself, so each file keeps its
 * own tree, and the files need not agree on their fields.
 *
 * nested_join.c makes the tracks when the source is opened. nested.c reads and saves them. */
#pragma once

#include "formats/parquet/nested/rows.h"
#include "sources/source.h"

/* A zeroed struct belongs to a column that is not nested. */
typedef struct fl_nested_track {
    int first_leaf, leaves; /* its leaves' tracks; a file with fewer leaves uses the first */
    fl_vector trees;        /* of fl_parquet_tree; neighbouring files that agree share a tree */
    fl_vector tree_of_file; /* of int64_t */
} fl_nested_track;

/* The memory that assembling rows reuses. A zeroed struct is ready for use. */
typedef struct fl_nested_scratch {
    fl_nested_builder builder;
    fl_vector cursors;
} fl_nested_scratch;

/* Writes the current row of `work`. `blocks` has a buffer for each of the column's leaves. */
FL_CHECKED fl_status fl_nested_track_copy(const fl_source *source, int column,
                                          const fl_source_work *work, fl_buffer *const *blocks,
                                          fl_nested_scratch *scratch, fl_error *error);
void fl_nested_scratch_free(fl_nested_scratch *scratch);

void fl_nested_track_save(const fl_nested_track *track, fl_vector *out);
/* Leaves `first_leaf` for the caller to set. The caller must free the track even on failure. */
FL_CHECKED fl_status fl_nested_track_load(fl_nested_track *track, int64_t files, fl_reader *in,
                                          fl_error *error);
void fl_nested_track_free(fl_nested_track *track);
