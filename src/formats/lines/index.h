/* The index of a piece of a file of text rows.
 *
 * A plain file of lines is cut into pieces at fixed offsets, so that many threads and processes can
 * scan it. A line belongs to the piece in which it begins. Any other file is a single piece.
 *
 * The index lists blocks of rows, and takes about 30 bytes for each. What is larger, and is needed
 * only now and then, is kept apart as the piece's supplements. */
#pragma once

#include "base/numbers.h"
#include "base/serial.h"
#include "formats/common/compression.h"
#include "formats/lines/splitter.h"
#include "order/split.h"

/* Indexes in the cache folder and saved datasets hold these values. */
typedef enum fl_block_form {
    FL_PLAIN_BLOCK,  /* the stored bytes are the text */
    FL_MEMBER_BLOCK, /* the stored bytes begin a gzip member or a zstd frame */
    /* The stored bytes begin inside a gzip member. The supplement is the window of text before. */
    FL_RESUMED_BLOCK,
    /* The text lies deep in a zstd frame, which can be inflated only from its start. The supplement
     * is a copy of the rows. */
    FL_COPIED_BLOCK,
    FL_OVERSIZED_BLOCK, /* one row that is over the limit, and is never read */
} fl_block_form;

typedef struct fl_line_block {
    fl_block_form form;
    int bits;               /* as in fl_gzip_restart, for a resumed block */
    int64_t offset, length; /* the stored bytes */
    int64_t skip, size;     /* the block's text is `size` bytes, after `skip` inflated bytes */
    int64_t rows;
    uint64_t hash; /* of the rows, by fl_hash_row */
} fl_line_block;

/* Every row of a plain block begins within this many bytes of the block's start. */
enum { FL_PLAIN_BLOCK_BITS = 20, FL_ROW_CHECK_BITS = 32 - FL_PLAIN_BLOCK_BITS };

/* Where a row of a plain block lies. A plain piece's only supplement is a table of places. */
typedef struct fl_row_place {
    uint32_t size;
    uint32_t start : FL_PLAIN_BLOCK_BITS; /* within the block */
    uint32_t check : FL_ROW_CHECK_BITS;   /* some bits of the row's hash */
} fl_row_place;

/* The number of that table among the supplements. Any other supplement has its block's number. */
enum { FL_ROW_TABLE = -1 };

typedef struct fl_piece_index {
    fl_compression compression;
    fl_framing framing;
    int64_t rows, lines, block_count;
    /* These point into the written index. */
    fl_bytes blocks;  /* for fl_line_block_read */
    fl_bytes blanks;  /* for each run of blank lines, the rows since the last run, and its length */
    fl_bytes fields;  /* what fl_json_fields_write wrote; empty unless the rows are JSON */
    fl_bytes problem; /* why the first row is not JSON; empty if it is */
} fl_piece_index;

void fl_piece_index_write(const fl_piece_index *index, fl_vector *out);
/* Bad input fails the reader. */
fl_piece_index fl_piece_index_read(fl_reader *in);
void fl_line_block_write(const fl_line_block *block, fl_vector *out);
fl_line_block fl_line_block_read(fl_reader *in);

/* Returns the line of a piece's row. Both count from 0 within the piece. */
int64_t fl_piece_line(const fl_piece_index *index, int64_t row);

/* Returns how many pieces a file has, given the index of its first piece. */
int64_t fl_piece_count(int64_t file_size, const fl_piece_index *first);
/* Returns the offset at which a piece of a plain file of lines begins. */
int64_t fl_piece_start(int64_t piece);

/* Returns a row's check, and adds the row to its block's hash. `block_hash` may be NULL. */
uint32_t fl_hash_row(fl_bytes row, uint64_t *block_hash);

static inline fl_reader fl_reader_of_bytes(fl_bytes bytes) {
    return (fl_reader){.at = bytes.data, .end = bytes.data + bytes.size};
}
