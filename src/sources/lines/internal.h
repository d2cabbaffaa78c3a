/* What the files of read_json and read_text share. Both read their files in place.
 *
 * open.c gets an index for each piece of each file, and lays out the rows and the blocks.
 * supplements.c keeps the larger results of the scan in the cache folder. rows.c finds the text of
 * rows. text.c hands that text over as it is. json.c parses it, for the columns that json_columns.c
 * has chosen, and json_values.c converts the values.
 *
 * A source takes about 100 bytes for each block. A global shuffle also maps 8 bytes for each row.
 */
#pragma once

#include "base/threads/gate.h"
#include "formats/lines/scan.h"
#include "io/local/open_files.h"
#include "sources/files/files.h"
#include "sources/list.h"

typedef struct fl_line_piece {
    int64_t file, number;
    fl_vector written;    /* the index as the scan wrote it */
    fl_piece_index index; /* points into `written` */
    int64_t first_row, first_block;
    int64_t first_line; /* within the file, from 0 */
    /* An fl_row_place for each row of a plain piece. It is NULL until rows are to be scattered. */
    _Atomic(fl_mapped_index *) row_table;
} fl_line_piece;

typedef struct fl_placed_block {
    fl_line_block stored;
    int64_t piece;
    /* A gzip window that the cache folder had no room for. The source's `rescanning` guards it. */
    fl_vector window;
} fl_placed_block;

typedef struct fl_lines_source {
    fl_source base; /* `block_starts` has each block's first row */
    fl_files files;
    fl_scan_rules rules;
    fl_vector pieces; /* of fl_line_piece, in the order of their rows */
    fl_vector blocks; /* of fl_placed_block */
    /* Reads small scattered rows. It is NULL if the engine's readers should do that instead. */
    fl_open_files *open_files;
    /* True in a loaded source, until this machine's cache folder is known to have its indexes. */
    atomic_bool may_lack_indexes;
    fl_gate rescanning;
} fl_lines_source;

static inline fl_lines_source *fl_lines_of(const fl_source *source) {
    return (fl_lines_source *)source;
}

static inline int64_t fl_lines_piece_count(const fl_lines_source *self) {
    return (int64_t)FL_VECTOR_COUNT(&self->pieces, fl_line_piece);
}

static inline fl_line_piece *fl_lines_piece(const fl_lines_source *self, int64_t piece) {
    return (fl_line_piece *)self->pieces.data + piece;
}

static inline int64_t fl_lines_block_count(const fl_lines_source *self) {
    return (int64_t)FL_VECTOR_COUNT(&self->blocks, fl_placed_block);
}

static inline fl_placed_block *fl_lines_block(const fl_lines_source *self, int64_t block) {
    return (fl_placed_block *)self->blocks.data + block;
}

/* ---- open.c. The source's class and `rules.is_json` must be set first. */

/* Finds and scans the files. It sets all that the source needs but its schema and its costs. */
FL_CHECKED fl_status fl_lines_open(fl_lines_source *self, fl_names paths,
                                   const fl_file_format *format, fl_storage *storage,
                                   fl_error *error);
/* Does the same from what fl_lines_save wrote. */
FL_CHECKED fl_status fl_lines_load(fl_lines_source *self, fl_reader *in, fl_error *error);
void fl_lines_save(const fl_source *source, fl_vector *out);
/* Sets the costs, once the schema is complete. The caller then sets each column's `row_bytes`. */
FL_CHECKED fl_status fl_lines_set_costs(fl_lines_source *self, fl_error *error);
void fl_lines_destroy(fl_source *source);
/* Returns true if the name has one of the extensions, and then perhaps that of gzip or zstd. */
bool fl_has_text_extension(const char *name, fl_names extensions);

/* ---- supplements.c */

/* Reads a piece's index from the cache folder, or else scans the piece and stores its index and its
 * supplements there. `patient` is as in fl_index_obtain. */
FL_CHECKED fl_status fl_lines_obtain_index(fl_lines_source *self, const fl_line_piece *piece,
                                           bool patient, fl_vector *out, fl_error *error);
/* Gives a block's supplement, and scans its file again if the cache folder has lost it. The caller
 * frees `out`, even on failure. */
FL_CHECKED fl_status fl_lines_supplement(fl_lines_source *self, int64_t block, fl_vector *out,
                                         fl_error *error);
fl_status fl_lines_warm_up(const fl_source *source, fl_error *error);
fl_status fl_lines_prepare(const fl_source *source, int column, int64_t threads, int64_t memory,
                           fl_error *error);

/* ---- rows.c */

enum { FL_ROWS_IN_TILE = 128 };

/* Writes `count` rows, starting at the row `work->done`, and advances `work->done` past each. Each
 * text is followed by FL_JSON_PADDING readable bytes. */
typedef fl_status fl_tile_decoder(void *context, fl_source_work *work, const fl_bytes *texts,
                                  int64_t count, fl_error *error);

/* Finds the text of the work's rows, and passes it to `decode` a tile at a time. */
FL_CHECKED fl_status fl_lines_decode(const fl_source *source, fl_source_work *work,
                                     fl_tile_decoder *decode, void *context, fl_error *error);
bool fl_lines_is_read(const fl_source *source, int column);
fl_range fl_lines_plan(const fl_source *source, int column, int64_t row, bool scattered);
fl_object fl_lines_locate(const fl_source *source, int64_t file, char room[PATH_MAX]);
fl_status fl_lines_expand_block(const fl_source *source, int64_t number, fl_buffer *bytes,
                                fl_budget *budget, fl_buffer **out, fl_error *error);
/* Returns the size of what fl_lines_expand_block makes. */
int64_t fl_lines_expanded_size(const fl_line_block *block);
void fl_lines_describe(const fl_source *source, int64_t row, char *text, size_t size);

/* The members that both classes have. */
#define FL_LINES_SOURCE                                                                            \
    .columns_share_range = true, .warm_up = fl_lines_warm_up, .is_read = fl_lines_is_read,         \
    .plan = fl_lines_plan, .locate = fl_lines_locate, .prepare = fl_lines_prepare,                 \
    .expand_block = fl_lines_expand_block, .describe = fl_lines_describe

#define FL_FILE_HAS_CHANGED(error)                                                                 \
    FL_FAIL(error, FL_ERROR_DATA, "the file has changed since it was indexed")
