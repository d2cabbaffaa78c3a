/* Groups the rows of a piece into blocks, and later turns a block's stored bytes back into text.
 *
 * A block of a compressed file begins at a restart (see compression.h), so that a rank inflates
 * only its own blocks. Where the blocks are cut depends on nothing but the file, because a window
 * shuffle's order depends on them. */
#pragma once

#include "formats/lines/index.h"

/* Receives each of a piece's supplements as soon as it is complete. */
typedef struct fl_supplement_sink {
    fl_status (*take)(void *context, int64_t number, bool is_copy, fl_bytes bytes, fl_error *error);
    void *context;
} fl_supplement_sink;

typedef struct fl_restart {
    fl_block_form form;
    int64_t offset;   /* in the file */
    int64_t position; /* in the inflated text */
    fl_gzip_restart gzip;
} fl_restart;

/* Start from a zeroed struct with `compression` and `sink` set. */
typedef struct fl_block_cutter {
    fl_compression compression;
    fl_supplement_sink sink;
    fl_vector written; /* the finished blocks, by fl_line_block_write */
    int64_t count;     /* of those blocks */

    /* The remaining fields are private. */
    fl_line_block block; /* the open block, unless it has no rows */
    int64_t start;       /* the position of its text */
    fl_vector supplement, copy;
    /* The latest restart before the current row, and a restart that the rows have yet to reach. */
    fl_restart restart, upcoming;
    bool has_upcoming, has_new_restart;
} fl_block_cutter;

/* A row, as a scan finds it. Positions count the bytes of the inflated file. */
typedef struct fl_found_row {
    fl_bytes text;      /* has no data if the row is over the limit on size */
    int64_t start, end; /* the positions of the row, and of the end of its segment */
    int64_t stored_end; /* the bytes of a compressed file that it took to reach `end` */
} fl_found_row;

FL_CHECKED fl_status fl_cutter_add_row(fl_block_cutter *cutter, const fl_found_row *row,
                                       fl_error *error);
/* Offers the restart at which `inflater` has stopped. The next row will begin at `next_row`, or
 * later. Every row that ends by `position` must have been added. */
void fl_cutter_offer_restart(fl_block_cutter *cutter, fl_inflater *inflater, int64_t offset,
                             int64_t position, int64_t next_row);
FL_CHECKED fl_status fl_cutter_finish(fl_block_cutter *cutter, fl_error *error);
void fl_cutter_free(fl_block_cutter *cutter);

static inline bool fl_block_has_supplement(const fl_line_block *block) {
    return block->form == FL_RESUMED_BLOCK || block->form == FL_COPIED_BLOCK;
}

/* Writes the block's text to `out`, which has room for its `size`. */
FL_CHECKED fl_status fl_block_text(const fl_line_block *block, fl_compression compression,
                                   fl_bytes stored, fl_bytes supplement, uint8_t *out,
                                   fl_error *error);
