/* Puts the pieces that threads have parsed in order, and works out the lines that they began at. */
#pragma once

#include "sources/csv/internal.h"

typedef struct fl_parsed_piece {
    fl_csv_piece piece;
    fl_chunk chunk;
    int64_t bytes;
} fl_parsed_piece;

/* Start from a zeroed one. */
typedef struct fl_csv_pieces {
    int64_t file_count;
    fl_vector *by_file; /* of fl_parsed_piece, by number */
    bool failed;
    fl_csv_place failed_at; /* the earliest */
    fl_error failure;
} fl_csv_pieces;

/* Completes the pass, or gives the failure its file and line. */
FL_CHECKED fl_status fl_csv_join(const fl_csv_pieces *pieces, const fl_csv_source *source,
                                 fl_csv_pass *pass, fl_error *error);
