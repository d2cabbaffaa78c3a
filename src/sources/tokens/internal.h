/* What the files of the source of tokens share. shards.c finds the files and reads their headers.
 * rows.c cuts the shards into windows or documents. documents.c indexes where documents end. read.c
 * reads rows, slices.c reads parts of rows, and tokens.c has the class.
 *
 * Rows of local files are too small to be worth a trip through the fetcher, so this source reads
 * them itself. Rows of remote files are planned as usual, in blocks or one by one. */
#pragma once

#include "formats/tokens/shard.h"
#include "io/local/open_files.h"
#include "order/split.h"
#include "sources/files/files.h"
#include "sources/list.h"

#define FL_NO_EOS (-1)
#define FL_NO_IDX (-1)

/* A block of several rows is at most this large. Saved states depend on it. */
#define FL_TOKEN_BLOCK_SIZE (8 * FL_MIB)

typedef struct fl_token_shard {
    fl_token_layout layout;
    int64_t idx;                  /* the number of the shard's .idx among the files, or FL_NO_IDX */
    int64_t documents;            /* how many the .idx has */
    fl_change_check change_check; /* samples the start of the file */
} fl_token_shard;

/* Consecutive rows of one shard. By windows, a part is a whole shard. By documents, a part is as
 * much as one index covers. */
typedef struct fl_token_part {
    int64_t shard, rows;
    /* The other fields are only for documents. */
    fl_span indexed; /* the documents of the .idx, or else the tokens, that the index covers */
    fl_mapped_index ends;
    int64_t start; /* the first token of the first document, which may be in an earlier part */
} fl_token_part;

typedef struct fl_token_rows {
    fl_vector parts;        /* of fl_token_part */
    fl_vector first_rows;   /* of int64_t; one for each part */
    fl_vector block_starts; /* of int64_t; a block never crosses from one part to the next */
    int64_t count;
} fl_token_rows;

typedef struct fl_token_source {
    fl_source base;
    fl_files files; /* the shards, and then the .idx files */
    fl_token_shard *shards;
    int64_t shard_count;
    int64_t length, overlap; /* a length of 0 asks for documents */
    int64_t eos;
    /* NULL in a loaded source until it warms up. It never changes after that. */
    _Atomic(fl_token_rows *) rows;
    fl_open_files *open_files;
} fl_token_source;

/* ---- shards.c */

/* Sets `files`, `shards` and `shard_count`. `dtype` is NULL unless the user gave one. */
FL_CHECKED fl_status fl_token_shards_open(fl_token_source *self, fl_names paths,
                                          fl_storage *storage, const fl_dtype *dtype,
                                          fl_error *error);
fl_object fl_token_shard_object(const fl_token_source *self, int64_t shard);

/* ---- documents.c */

/* Adds a part for each index of each shard, and gets the indexes from the cache folder or builds
 * them. */
FL_CHECKED fl_status fl_token_documents_index(const fl_token_source *self, fl_vector *parts,
                                              fl_error *error);
/* Returns the tokens of a part's document, counted from the start of the shard. */
fl_span fl_token_document(const fl_token_source *self, const fl_token_part *part, int64_t document);

/* ---- rows.c */

/* Tokens of one shard. */
typedef struct fl_token_place {
    int64_t shard;
    fl_span tokens;
} fl_token_place;

FL_CHECKED fl_status fl_token_rows_create(const fl_token_source *self, fl_token_rows **out,
                                          fl_error *error);
/* `rows` may be NULL. */
void fl_token_rows_destroy(fl_token_rows *rows);
fl_token_place fl_token_row_place(const fl_token_source *self, int64_t row);

/* ---- read.c */

fl_range fl_token_plan(const fl_source *source, int column, int64_t row, bool scattered);
FL_CHECKED fl_status fl_token_decode(const fl_source *source, fl_source_work *work,
                                     fl_error *error);

/* Some tokens on their way from a file. */
typedef struct fl_token_read {
    fl_token_place place;
    int64_t *tokens; /* where they go */
    fl_small_read bytes;
    bool has_arrived;
} fl_token_read;

/* Given the read's `place`, aims its bytes at the end of `tokens`. */
void fl_token_read_aim(const fl_token_source *self, fl_token_read *read, int64_t *tokens);
/* Waits for the bytes if they have not arrived, and widens them. */
FL_CHECKED fl_status fl_token_read_finish(const fl_token_source *self, fl_read_series *series,
                                          const fl_token_read *read, fl_error *error);

/* ---- slices.c */

FL_CHECKED fl_status fl_token_read_slices(const fl_source *source, fl_slice_work *work,
                                          fl_error *error);
