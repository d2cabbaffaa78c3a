/* What the files of the tar source share. shard_index.c indexes one shard. open.c works out the
 * rows, columns and blocks from the indexes. tar.c reads rows. */
#pragma once

#include "formats/tar/tar.h"
#include "sources/files/files.h"
#include "sources/list.h"
#include "sources/tar/tar.h"

/* ---- A shard's index. It holds a summary, and then the members, one sample after another. */

/* Members with this extension hold a class number. The index keeps their text. */
#define FL_LABEL_EXTENSION "cls"

typedef struct fl_shard_summary {
    int64_t inflated_size; /* 0 if the shard is not compressed */
    int64_t members;
    int64_t left_out; /* how many files were left out for having no extension */
} fl_shard_summary;

typedef struct fl_shard_member {
    const char *key; /* NULL if the member belongs to the same sample as the member before it */
    const char *extension;
    int64_t offset, size; /* of the member's contents, in the uncompressed shard */
    uint32_t header_hash; /* of the member's tar header; shows whether the shard has changed */
    /* The text of a label member, or "" if the text is too long for a number. NULL for any other
     * member. */
    const char *label;
} fl_shard_member;

/* Scans a shard, and appends its index to `index`. */
FL_CHECKED fl_status fl_shard_index_build(fl_storage *storage, fl_object file, fl_vector *index,
                                          fl_error *error);
fl_shard_summary fl_shard_read_summary(fl_reader *in);
/* The member's strings point into the reader's input. */
fl_shard_member fl_shard_read_member(fl_reader *in);

/* ---- The source */

enum { FL_KEY_COLUMN };

/* A range of a shard that is read in one piece. It runs from one member's header to the end of a
 * later member's contents. A compressed shard is a single block. */
typedef struct fl_tar_block {
    int64_t file, offset, length;
    int64_t inflated_size; /* 0 if the shard is not compressed */
} fl_tar_block;

typedef struct fl_tar_row {
    const uint8_t *members; /* points to the sample's first member in its shard's index */
    int32_t count;          /* how many members the sample has */
    int32_t file;
} fl_tar_row;

typedef struct fl_tar_source {
    fl_source base;
    fl_files files;
    fl_vector *indexes;      /* one for each file */
    fl_vector rows;          /* of fl_tar_row */
    fl_vector blocks;        /* of fl_tar_block, ordered by file and then by offset */
    fl_vector block_offsets; /* of int64_t; each block's offset, for a binary search */
    fl_vector block_uses;    /* of int64_t; how many members are read from each block */
    int64_t *first_blocks;   /* each file's first block, followed by the number of blocks */
} fl_tar_source;

FL_CHECKED fl_status fl_tar_load(fl_reader *in, fl_source **out, fl_error *error);
void fl_tar_save(const fl_source *source, fl_vector *out);
/* Returns the block that holds the member whose contents begin at this offset of the file. */
int64_t fl_tar_find_block(const fl_tar_source *self, int64_t file, int64_t offset);
