/* A source is where a dataset's rows come from: some files in one format, or data in memory.
 *
 * A source is opened once. After that it is immutable, except for indexes that it builds on demand,
 * and many threads use it at once.
 *
 * A source usually does no I/O for its rows. For each row and column, `plan` names a range of
 * bytes. The engine reads the range, and then `decode` turns the bytes into values.
 *
 * Three terms recur:
 *  - An object is a file, numbered however the source likes.
 *  - A block is a range that several rows share, such as a run of Parquet pages. The engine reads
 *    and expands a block once for all its rows.
 *  - Rows are scattered if they are not asked for together with their neighbours, as in a global
 *    shuffle. A source may then prefer a small read for each row to a shared block.
 *
 * sources/list.h lists the classes of source. */
#pragma once

#include <limits.h>

#include "arguments/arguments.h"
#include "column/column.h"
#include "column/string_map.h"
#include "io/storage.h"
#include "order/split.h"

typedef struct fl_source fl_source;

#define FL_UNSHARED (-1)
#define FL_NO_OBJECT (-1)
#define FL_NO_AFFINITY (-1)

/* The bytes that one column of one row needs. */
typedef struct fl_range {
    int64_t object; /* is passed to `locate`; FL_NO_OBJECT if there is nothing to read */
    int64_t offset, length;
    /* Ranges with the same block number share one read and one call of `expand_block`. A range that
     * belongs to one row alone has FL_UNSHARED. */
    int64_t block;
    int64_t uses;          /* how many ranges in a whole epoch name this block */
    int64_t expanded_size; /* an estimate of the block's size after `expand_block` */
    bool is_sidecar;       /* true if an unshared range is not in the file that `describe` names */
} fl_range;

/* The memory that reading one column takes, in bytes. */
typedef struct fl_column_cost {
    int64_t row_bytes;      /* for an average row */
    int64_t resident_bytes; /* for the blocks that must stay in memory while rows are scattered */
    int64_t largest_block;  /* for the largest block, while it is being expanded */
    /* For the largest block, before or after that. It is 0 if other columns share the blocks. */
    int64_t own_block;
} fl_column_cost;

/* Asks `decode` to write some rows into slots of a batch: rows[i] goes to slots[i]. */
typedef struct fl_source_work {
    bool scattered; /* as it was passed to `plan` */
    /* True if all the rows share all their blocks. `bytes` then has the first row's
     * buffers only. */
    bool in_one_block_set;
    int64_t count;
    const int64_t *rows, *slots;
    /* The planned bytes, row by row. Each row has a buffer for each piece of each wanted column for
     * which `is_read` is true. The buffer is NULL if the range had FL_NO_OBJECT. */
    fl_buffer *const *bytes;
    /* Indexed like the source's schema. An item is NULL if that column is not wanted. */
    fl_column *const *columns;
    /* Optional, and indexed likewise. Where there is a map, the column is dense int64, and gets
     * what the map makes of each string. Only a class with `maps_strings` is given any. */
    const fl_string_map *string_maps;
    /* Only for a source that `is_dealt`. Each row's deal, indexed by slot, or NULL for deal 0. */
    const uint64_t *deals;
    /* Starts at 0. When a row fails, `decode` leaves here the number of rows before that row. */
    int64_t done;
    int64_t bytes_read; /* by a source that reads for itself; see fl_source_class.is_read */
} fl_source_work;

/* Some items of a row that is a list of whole numbers. */
typedef struct fl_row_slice {
    int64_t row;
    fl_span items;
    int64_t *out;
} fl_row_slice;

enum { FL_MOST_SLICES = 64 };

typedef struct fl_slice_work {
    int column;
    const fl_row_slice *slices;
    int64_t count; /* at most FL_MOST_SLICES */
    /* These two are as in an fl_source_work. `done` is -1 if no one slice is at fault. */
    int64_t done, bytes_read;
} fl_slice_work;

/* What `open` is given for every format. */
typedef struct fl_open_context {
    fl_storage *storage; /* borrowed; NULL asks for the default, as in fl_storage_choose */
    /* May be NULL. It is in the thread's cancel scope while `open` runs, so a source reaches it
     * through fl_warn and fl_report_progress. */
    const fl_monitor *monitor;
} fl_open_context;

/* What a column holds, in a source of images and their objects. */
typedef enum fl_role {
    FL_NO_ROLE,
    FL_ROLE_IMAGE,
    FL_ROLE_BOXES,
    FL_ROLE_KEYPOINTS,
    FL_ROLE_MASKS,
    FL_ROLE_LABELS, /* any other entry for each box */
} fl_role;

typedef struct fl_column_role {
    const char *name;
    fl_role role;
} fl_column_role;

struct fl_table;
struct fl_workers;

typedef struct fl_source_class {
    /* Saved datasets hold the name, so it must never change. It also names the format
     * in fl_read. */
    const char *name;
    /* True if the rows are plain values, which a loader may transform once and then keep. */
    bool is_table;
    /* True if `decode` applies the `string_maps` of its work. */
    bool maps_strings;
    /* Optional, for a source of an image and its objects. A NULL name ends the list. Coordinates
     * refer to the image after its EXIF orientation. */
    const fl_column_role *roles;

    /* ---- Opening files. A source of data in memory has none of these. */

    /* Finds the files, and fills in a new source. It should read its arguments and call
     * fl_arguments_refuse_unknown first, so that a misspelt argument is refused before slow work.
     * It returns FL_ERROR_NOT_FOUND if a path holds no files of this format. */
    fl_status (*open)(fl_names paths, fl_arguments *arguments, const fl_open_context *context,
                      fl_source **out, fl_error *error);
    /* Optional. The endings, such as ".tar.gz", for which fl_format_guess chooses this format. NULL
     * ends the list. Which files count inside a folder is up to `open`. */
    const char *const *extensions;
    /* For a path without a known extension, fl_format_guess offers the formats whose guess_order is
     * over 0, lowest first. Leave it at 0 if the format needs arguments, or accepts any file. */
    int guess_order;

    /* ---- Reading rows */

    /* Optional. Does slow work that a loaded source has put off. It is called before a loader asks
     * for rows, and must heed the thread's cancel scope. */
    fl_status (*warm_up)(const fl_source *source, fl_error *error);
    /* Optional, for a source whose rows are computed. Makes those that are missing, before a loader
     * asks for `rows` rows in each epoch. `workers` are the loader's worker processes, or NULL. */
    fl_status (*make_rows)(const fl_source *source, int64_t rows, struct fl_workers *workers,
                           fl_error *error);
    /* Returns true if the column needs a range of bytes for each row. A source that reads nothing
     * leaves out `is_read`, `plan` and `locate`. For tiny rows of local files, a source may return
     * false and read them in `decode`, with io/local/open_files.h. */
    bool (*is_read)(const fl_source *source, int column);
    /* Optional, if some column is stored in several pieces and so needs several ranges for a row.
     * Returns the numbers of a column's pieces. `plan`, `prepare` and `costs` then take a piece's
     * number in place of the column's. A column in one piece has its own number. */
    fl_span (*pieces)(const fl_source *source, int column);
    /* True if one range holds all of a row's columns. Only the first wanted column is then planned,
     * and `decode` gets one buffer for each row, or for each of that column's pieces. */
    bool columns_share_range;
    fl_range (*plan)(const fl_source *source, int column, int64_t row, bool scattered);
    /* Describes a range's object. The object's path may be built in `room`. */
    fl_object (*locate)(const fl_source *source, int64_t object, char room[PATH_MAX]);
    /* Optional. Returns the same number for rows that are cheaper to make in order on one thread,
     * as engine/affinity.h describes. Returns FL_NO_AFFINITY for any other row. */
    int64_t (*affinity_group)(const fl_source *source, int64_t row);
    /* Optional. Builds what `plan` needs for scattered rows of the column, such as an index. It is
     * called before such rows are planned, and must heed the thread's cancel scope. */
    fl_status (*prepare)(const fl_source *source, int column, int64_t threads, int64_t memory,
                         fl_error *error);
    /* Optional. Turns a block's stored bytes into the buffer that `decode` receives, for example by
     * decompressing them. */
    fl_status (*expand_block)(const fl_source *source, int64_t block, fl_buffer *bytes,
                              fl_budget *budget, fl_buffer **out, fl_error *error);
    fl_status (*decode)(const fl_source *source, fl_source_work *work, fl_error *error);
    /* Optional, for a source whose `decode` only reads a table of cells, with a cell for each
     * column of the schema. Gives that table, from which the caller may then read these rows at
     * once. */
    fl_status (*lend_table)(const fl_source *source, const int64_t *rows, int64_t count,
                            const struct fl_table **out, fl_error *error);
    /* Optional. Writes the shape of a row in a column of arrays, if the source knows it without
     * reading the row, and otherwise returns false. Buckets and packing then need no pass over the
     * rows. It is called for every row, after `warm_up`. */
    bool (*row_shape)(const fl_source *source, int column, int64_t row, int64_t *shape);
    /* Optional, for a source with `describe`. Gives the range that holds exactly a row's value in a
     * column of bytes, or FL_NO_OBJECT for a null. Returns false if the value is not stored as it
     * is. Buckets can then read the header of an image without the rest. */
    bool (*locate_value)(const fl_source *source, int column, int64_t row, fl_range *out);
    /* Optional, for a source with `row_shape`. Reads parts of rows now, without the engine. Packing
     * then reads a long row only once, although it cuts the row into many pieces. */
    fl_status (*read_slices)(const fl_source *source, fl_slice_work *work, fl_error *error);

    /* ---- Reporting */

    /* Optional. Writes where a row is stored, such as its file and line, for an error message. */
    void (*describe)(const fl_source *source, int64_t row, char *text, size_t size);
    /* Optional. Returns the JSON for fl_dataset_csv_dialects, which says how each file is read.
     * Returns NULL if memory ran out. */
    struct json_t *(*explain)(const fl_source *source);

    /* ---- Saving and freeing */

    /* Writes all that `load` needs to make the same source in another process. */
    void (*save)(const fl_source *source, fl_vector *out);
    /* The input may be damaged, so every number in it must be checked. */
    fl_status (*load)(fl_reader *in, fl_source **out, fl_error *error);
    /* Optional. Frees what the class's own struct adds to fl_source. The source may be
     * half built. */
    void (*destroy)(fl_source *source);
} fl_source_class;

/* The first member of each class's own struct, which is allocated with calloc. */
struct fl_source {
    const fl_source_class *class;
    fl_storage *storage; /* reads the planned ranges; borrowed from the class's own struct */
    /* Optional, and borrowed likewise. The source's files, if they are those of a listing. */
    const struct fl_listing *listing;
    /* Optional, and borrowed likewise. A second file for each row of `listing`. */
    const struct fl_listing *sidecars;
    /* Optional, and borrowed likewise. The other files that the source has yet to read. */
    const struct fl_files *files;
    /* Optional, and borrowed likewise. The dataset that the source makes its rows from. */
    fl_dataset *input;
    fl_schema schema;
    fl_strings classes; /* the names of the labels, if there are any */
    int64_t rows;
    /* A hash that is the same for the same files, wherever they are stored. Saved states hold it,
     * so it must not change between releases. */
    uint64_t identity;
    int64_t bytes; /* the size of all the rows once they have been read */
    bool is_remote;
    /* Its rows are made anew for each deal, which is a key that a shuffled pass gives all its rows.
     * The rows of one deal together hold all the data once. */
    bool is_dealt;
    bool is_heavy; /* a row is worth a task of its own, even if it needs no range */
    /* Optional; of int64_t. The first row of each run of rows that are cheaper to read together. A
     * window shuffle keeps these runs together. */
    fl_vector block_starts;
    /* True if scattered rows cost so much more that a global shuffle is slow. */
    bool prefers_blocks;
    /* Optional; of int64_t. The first row of each block set. A block set is a run of rows that
     * share all their blocks, in every column. */
    fl_vector block_set_starts;
    fl_column_cost *costs; /* optional, for a source with blocks; indexed like the schema */
};

/* Finds the class that opens a format. The error for an unknown name lists the formats. */
FL_CHECKED fl_status fl_format_find(const char *name, const fl_source_class **out, fl_error *error);
/* Calls the class's `open`, with the arguments in `json`, which may be NULL. */
FL_CHECKED fl_status fl_source_open(const fl_source_class *class, fl_names paths, const char *json,
                                    const fl_open_context *context, fl_source **out,
                                    fl_error *error);
void fl_source_destroy(fl_source *source);
/* Ends the building of a source. If `status` is FL_OK, hands the source to `out`. Otherwise
 * destroys the source. Returns `status`. */
FL_CHECKED fl_status fl_source_publish(fl_source *source, fl_status status, fl_source **out);
/* If `status` is a failure, puts the column's name before the message. Returns `status`. */
fl_status fl_source_name_column(const fl_source *source, int64_t column, fl_status status,
                                fl_error *error);
/* The `locate_value` of a source whose `plan` names exactly the bytes of each value. */
bool fl_locate_planned_value(const fl_source *source, int column, int64_t row, fl_range *out);
/* Writes the class's name, and then whatever the class saves. */
void fl_source_save(const fl_source *source, fl_vector *out);
FL_CHECKED fl_status fl_source_load(fl_reader *in, fl_source **out, fl_error *error);
