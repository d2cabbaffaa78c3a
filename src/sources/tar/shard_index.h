/* The samples of one WebDataset shard: files that share a name up to its first dot. */
#pragma once

#include "formats/tar/tar.h"

/* Scans the shard, and writes its index. */
FL_CHECKED fl_status fl_shard_index_build(fl_storage *storage, fl_object file, fl_vector *index,
                                          fl_error *error);

/* An index begins with this. Then come its members, a sample at a time. */
typedef struct fl_shard_summary {
    int64_t inflated_size; /* 0 if it is not compressed */
    int64_t members;
    int64_t left_out; /* files without an extension */
} fl_shard_summary;

typedef struct fl_shard_member {
    const char *key; /* NULL if it is of the same sample as the one before */
    const char *extension;
    int64_t offset, size;
    uint32_t header_hash;
    const char *label; /* the text of a .cls file, or "" if that is too long for a number */
} fl_shard_member;

/* Their strings point into the input. */
fl_shard_summary fl_shard_read_summary(fl_reader *in);
fl_shard_member fl_shard_read_member(fl_reader *in);

#define FL_LABEL_EXTENSION "cls"
