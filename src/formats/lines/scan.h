/* Reads one piece of a file of text rows, and makes the piece's index and supplements. Rows of JSON
 * are parsed for their fields. A row that cannot be parsed is still a row. A scan holds the longest
 * row in memory, and a few megabytes besides. */
#pragma once

#include "formats/lines/blocks.h"
#include "io/storage.h"

/* What an index depends on, apart from the file. */
typedef struct fl_scan_rules {
    int64_t is_json;
    int64_t most_row_bytes; /* at most INT32_MAX */
    int64_t most_levels;
} fl_scan_rules;

typedef struct fl_piece_scan {
    fl_storage *storage;
    fl_object file;
    int64_t piece; /* over 0 only if fl_piece_count allows that */
    fl_scan_rules rules;
    fl_supplement_sink sink;
} fl_piece_scan;

/* Appends what fl_piece_index_read reads. */
FL_CHECKED fl_status fl_scan_piece(const fl_piece_scan *scan, fl_vector *index, fl_error *error);
