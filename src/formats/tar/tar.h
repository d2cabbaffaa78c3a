/* The files in a tar archive, which may be gzipped: ustar, GNU and PAX. */
#pragma once

#include "io/store.h"

enum { FL_TAR_BLOCK = 512, FL_TAR_SMALL = 24 };

typedef struct fl_tar_member {
    const char *name;
    int64_t offset, size;  /* in the archive once it is inflated; a header is just before it */
    uint32_t header_hash;  /* as fl_tar_hash_header gives */
    const char *contents;  /* if there are at most FL_TAR_SMALL bytes, with a terminator */
    const char *link_name; /* of a hard link, whose target comes earlier; else NULL */
} fl_tar_member;

typedef struct fl_tar_visitor {
    fl_status (*visit)(struct fl_tar_visitor *self, const fl_tar_member *member, fl_error *error);
} fl_tar_visitor;

/* Sets `inflated_size`, or 0 if the archive is not compressed. */
FL_CHECKED fl_status fl_tar_scan(fl_storage *storage, fl_object file, fl_tar_visitor *visitor,
                                 int64_t *inflated_size, fl_error *error);

uint32_t fl_tar_hash_header(const uint8_t *bytes);
