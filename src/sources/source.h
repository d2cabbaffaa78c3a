/* Where rows come from. A source is opened once, is immutable from then on, and does no I/O for its
 * rows: it says which ranges a row needs, and turns their bytes into columns once they are there.
 */
#pragma once

#include <limits.h>

#include "column/column.h"
#include "io/store.h"

typedef struct fl_source fl_source;

#define FL_UNSHARED (-1)

typedef struct fl_range {
    char path[PATH_MAX];
    int64_t object_size, offset, length;
    /* Rows that give the same number share one read and one `unpack`; or FL_UNSHARED. */
    int64_t block;
} fl_range;

/* Some rows to be written to slots of a batch. */
typedef struct fl_source_work {
    int64_t count;
    const int64_t *rows, *slots;
    fl_buffer *const *bytes;   /* of each row's ranges in turn */
    fl_column *const *columns; /* by the source's schema; NULL where not wanted */
    int64_t done;              /* after a failure, the rows before the one at fault */
} fl_source_work;

typedef struct fl_source_class {
    const char *name;
    /* How many ranges each row needs for these columns. Optional, with `plan`: none. */
    int (*count_ranges)(const fl_source *source, const bool *wanted);
    void (*plan)(const fl_source *source, const bool *wanted, int64_t row, int part, fl_range *out);
    /* Optional. Turns a shared block's bytes into what `decode` is given. */
    fl_status (*unpack)(const fl_source *source, int64_t block, const fl_buffer *bytes,
                        fl_budget *budget, fl_buffer **out, fl_error *error);
    fl_status (*decode)(const fl_source *source, fl_source_work *work, fl_error *error);
    /* Optional. Where a row lies, for a message. */
    void (*describe)(const fl_source *source, int64_t row, char *text, size_t size);
    void (*save)(const fl_source *source, fl_vector *out);
    fl_status (*load)(fl_reader *in, fl_source **out, fl_error *error);
    /* Optional. Frees what the class added to the struct, which may be half built. */
    void (*destroy)(fl_source *source);
} fl_source_class;

/* The first member of each class's own struct. */
struct fl_source {
    const fl_source_class *class;
    const fl_store *store;
    fl_schema schema;
    fl_strings classes;
    int64_t rows;
    /* The same for the same files wherever they lie. Saved states hold it, so it must not change
     * between releases. */
    uint64_t identity;
    int64_t bytes;          /* in storage */
    fl_vector block_starts; /* of int64_t, if rows are cheap only with their neighbours */
};

void fl_source_destroy(fl_source *source);
void fl_source_save(const fl_source *source, fl_vector *out);
FL_CHECKED fl_status fl_source_load(fl_reader *in, fl_source **out, fl_error *error);

extern const fl_source_class fl_images_class, fl_counter_class;

FL_CHECKED fl_status fl_images_open(fl_names paths, const fl_image_options *options,
                                    fl_source **out, fl_error *error);
/* Rows without columns, for a callback to fill. */
FL_CHECKED fl_status fl_counter_open(int64_t rows, fl_source **out, fl_error *error);
