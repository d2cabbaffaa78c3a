/* What opening tar shards and reading their rows share. */
#pragma once

#include "sources/files/files.h"
#include "sources/source.h"
#include "sources/tar/shard_index.h"

enum { FL_KEY_COLUMN };

/* Some of a shard's members, from a header to the end of a file; or all of a compressed shard. */
typedef struct fl_tar_block {
    int64_t file, offset, length;
    int64_t inflated_size; /* 0 if it is not compressed */
} fl_tar_block;

typedef struct fl_tar_row {
    const uint8_t *members; /* in its shard's index */
    int32_t count;
    int32_t file;
} fl_tar_row;

typedef struct fl_tar_source {
    fl_source base;
    fl_files files;
    fl_vector *indexes; /* of each file */
    fl_vector rows, blocks;
    fl_vector block_offsets; /* of int64_t, for searching */
    fl_vector block_uses;    /* likewise: the members in it that are read */
    int64_t *first_blocks;   /* of each file, and the end */
} fl_tar_source;

FL_CHECKED fl_status fl_tar_load(fl_reader *in, fl_source **out, fl_error *error);
void fl_tar_save(const fl_source *source, fl_vector *out);
/* The block that holds the member at this offset of a file. */
int64_t fl_tar_find_block(const fl_tar_source *self, int64_t file, int64_t offset);
