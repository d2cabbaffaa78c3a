/* Lists the members of a tar archive in the ustar, GNU or PAX format. The archive may be gzipped.
 * Scanning a plain archive skips the contents of its members, but a gzipped archive has to be
 * inflated from start to end. */
#pragma once

#include "io/storage.h"

enum { FL_TAR_BLOCK = 512, FL_TAR_SMALL = 24 };

/* One file in an archive. The strings are valid only during the visitor's call. */
typedef struct fl_tar_member {
    const char *name;
    /* Where the contents lie in the inflated archive. The member's header is the block before
     * them. */
    int64_t offset, size;
    uint32_t header_hash; /* fl_tar_hash_header of the member's header */
    /* The contents and a terminator if `size` is at most FL_TAR_SMALL, and otherwise NULL. */
    const char *contents;
    const char *link_name; /* for a hard link, the earlier member it names; otherwise NULL */
} fl_tar_member;

typedef struct fl_tar_visitor {
    fl_status (*visit)(struct fl_tar_visitor *self, const fl_tar_member *member, fl_error *error);
} fl_tar_visitor;

/* Calls the visitor for each regular file and hard link, in order, and stops if the visitor fails.
 * Symbolic links and sparse files are errors. Other entries, such as folders, are skipped. Sets
 * `*inflated_size` to the archive's size once inflated, or to 0 if it is not compressed. */
FL_CHECKED fl_status fl_tar_scan(fl_storage *storage, fl_object file, fl_tar_visitor *visitor,
                                 int64_t *inflated_size, fl_error *error);

/* Hashes a header of FL_TAR_BLOCK bytes, so that a later read can tell if the archive has
 * changed. */
uint32_t fl_tar_hash_header(const uint8_t *bytes);
