/* Where rows come from. A source is opened once, is immutable from then on but for indexes, and
 * does no I/O for its rows: it says which ranges a row needs, and turns their bytes into columns
 * once they are there.
 */
#pragma once

#include <limits.h>

#include "column/column.h"
#include "io/storage.h"

typedef struct fl_source fl_source;

#define FL_UNSHARED (-1)
#define FL_NO_OBJECT (-1)
#define FL_NO_AFFINITY (-1)

typedef struct fl_range {
    int64_t object; /* for `locate`; or FL_NO_OBJECT, if there is nothing to read */
    int64_t offset, length;
    /* Rows that give the same number share one read and one `expand_block`; or FL_UNSHARED. */
    int64_t block;
    int64_t uses;          /* how many of a whole epoch's ranges are this block */
    int64_t expanded_size; /* about */
} fl_range;

/* What reading a column takes. */
typedef struct fl_column_cost {
    int64_t row_bytes;
    int64_t resident_bytes; /* of the blocks that scattered rows still need */
    int64_t largest_block;  /* while it is being unpacked */
} fl_column_cost;

/* Some rows to be written to slots of a batch. */
typedef struct fl_source_work {
    bool scattered;
    bool in_one_block_set; /* then `bytes` has only the first row's */
    int64_t count;
    const int64_t *rows, *slots;
    fl_buffer *const *bytes;   /* for each row, of each wanted column that is read */
    fl_column *const *columns; /* by the source's schema; NULL where not wanted */
    int64_t done;              /* after a failure, the rows before the one at fault */
} fl_source_work;

typedef struct fl_source_class {
    const char *name;
    bool is_table; /* its rows are values, which a loader may transform once and keep */
    /* Optional. Comes before a loader asks for rows, and heeds the thread's watch. */
    fl_status (*warm_up)(const fl_source *source, fl_error *error);
    /* Whether a column needs a range for each row. Optional, with `plan` and `locate`: none does.
     */
    bool (*is_read)(const fl_source *source, int column);
    /* `scattered` says that rows do not come with their neighbours. */
    fl_range (*plan)(const fl_source *source, int column, int64_t row, bool scattered);
    /* The path may be written to `room`. */
    fl_object (*locate)(const fl_source *source, int64_t object, char room[PATH_MAX]);
    /* Optional. The same number for rows that are cheaper one after the other, on one thread, as
     * engine/affinity.h describes; or FL_NO_AFFINITY. */
    int64_t (*affinity_group)(const fl_source *source, int64_t row);
    /* Optional. Comes before a column's scattered rows are planned, and heeds the thread's watch.
     */
    fl_status (*prepare)(const fl_source *source, int column, int64_t threads, int64_t memory,
                         fl_error *error);
    /* Optional. Turns a shared block's bytes into what `decode` is given. */
    fl_status (*expand_block)(const fl_source *source, int64_t block, fl_buffer *bytes,
                              fl_budget *budget, fl_buffer **out, fl_error *error);
    fl_status (*decode)(const fl_source *source, fl_source_work *work, fl_error *error);
    /* Optional. Where a row lies, for a message. */
    void (*describe)(const fl_source *source, int64_t row, char *text, size_t size);
    /* Optional. How each file is read, as fl_dataset_csv_dialects gives it; NULL if memory ran out.
     */
    struct json_t *(*explain)(const fl_source *source);
    void (*save)(const fl_source *source, fl_vector *out);
    fl_status (*load)(fl_reader *in, fl_source **out, fl_error *error);
    /* Optional. Frees what the class added to the struct, which may be half built. */
    void (*destroy)(fl_source *source);
} fl_source_class;

/* The first member of each class's own struct. */
struct fl_source {
    const fl_source_class *class;
    fl_storage *storage; /* the class's own */
    fl_schema schema;
    fl_strings classes;
    int64_t rows;
    /* The same for the same files wherever they lie. Saved states hold it, so it must not change
     * between releases. */
    uint64_t identity;
    int64_t bytes; /* once read */
    bool is_remote;
    fl_vector block_starts; /* of int64_t, if rows are cheaper with their neighbours */
    bool prefers_blocks;    /* so much so that a global shuffle is slow */
    fl_vector
        block_set_starts;  /* likewise; optional. A block set's rows have all the same blocks */
    fl_column_cost *costs; /* by the schema, if there are blocks; optional */
};

void fl_source_destroy(fl_source *source);
/* Hands a source that was being built to `out` if all went well, and destroys it if not. */
FL_CHECKED fl_status fl_source_publish(fl_source *source, fl_status status, fl_source **out);
/* Puts the column's name before a failure's message. */
fl_status fl_source_name_column(const fl_source *source, int64_t column, fl_status status,
                                fl_error *error);
void fl_source_save(const fl_source *source, fl_vector *out);
FL_CHECKED fl_status fl_source_load(fl_reader *in, fl_source **out, fl_error *error);

extern const fl_source_class fl_arrays_class, fl_arrow_class, fl_counter_class, fl_csv_class,
    fl_images_class, fl_memory_class, fl_parquet_class, fl_tar_class, fl_videos_class;

FL_CHECKED fl_status fl_images_open(fl_names paths, const fl_image_options *options,
                                    fl_source **out, fl_error *error);
FL_CHECKED fl_status fl_parquet_open(fl_names paths, const fl_parquet_options *options,
                                     fl_source **out, fl_error *error);
FL_CHECKED fl_status fl_tar_open(fl_names paths, const fl_tar_options *options, fl_source **out,
                                 fl_error *error);
FL_CHECKED fl_status fl_csv_open(fl_names paths, const fl_csv_options *options, fl_source **out,
                                 fl_error *error);
/* From here on it answers for given->release, even on failure. */
FL_CHECKED fl_status fl_arrays_open(const fl_arrays *given, fl_source **out, fl_error *error);
/* It reads the stream to its end, and leaves it to the caller to release. */
FL_CHECKED fl_status fl_arrow_open(struct ArrowArrayStream *stream, fl_source **out,
                                   fl_error *error);
/* For a source that reads nothing: its rows by value, which load as an fl_memory_class. */
void fl_memory_save(const fl_source *source, fl_vector *out);
void fl_memory_write_rows(const fl_source *source, int64_t first, int64_t count, fl_vector *out);
/* Rows without columns, for a callback to fill. */
FL_CHECKED fl_status fl_counter_open(int64_t rows, fl_source **out, fl_error *error);
