/* Feedline: files in, training batches out.
 *
 * A dataset is an immutable description of rows with named columns. Steps say what happens to a
 * column. A loader turns a dataset into batches, which an iterator hands over, an epoch at a time.
 *
 * These rules hold for every function unless it says otherwise.
 *  - Failure. A function that can fail returns a status and fills in `error`, which may be NULL.
 *    It then leaves its outputs untouched.
 *  - Ownership. Arguments are borrowed: what must outlive the call is copied or retained. An object
 *    that comes back through `out` is the caller's to release. Releasing NULL does nothing.
 *  - Threads. Any object may be used from several threads at once, except a batch being filled.
 *  - Fork. A child may use or release what it inherits; a loader starts threads of its own there.
 *  - Options. Start from the struct's FL_*_OPTIONS initialiser, so that it can grow. One that does
 *    not is refused unread, so none of its functions is called.
 */
#ifndef FEEDLINE_H
#define FEEDLINE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define FL_VERSION "0.1.0"

#define FL_API __attribute__((visibility("default")))
#define FL_CHECKED __attribute__((warn_unused_result))

/* Asks Feedline to choose the value of an option. */
#define FL_AUTO (-1)

/* The library's version, which may be newer than this header's. */
FL_API const char *fl_version(void);

/* ---- Errors */

typedef enum fl_status {
    FL_OK = 0,
    FL_END = 1,              /* the epoch is over */
    FL_PENDING = 2,          /* the batch is not ready yet: ask again */
    FL_ERROR_ARGUMENT = 3,   /* a value or a call that cannot be honoured */
    FL_ERROR_COLUMN = 4,     /* no column has that name */
    FL_ERROR_RANGE = 5,      /* no row has that number */
    FL_ERROR_NOT_FOUND = 6,  /* a file or folder is missing */
    FL_ERROR_PERMISSION = 7, /* a file or folder may not be read */
    FL_ERROR_IO = 8,         /* the storage failed */
    FL_ERROR_DATA = 9,       /* a file or a value is damaged, or of a kind that cannot be read */
    FL_ERROR_MEMORY = 10,    /* out of memory or threads, or past the memory limit */
    FL_ERROR_CALLBACK = 11,  /* the caller's own function failed */
    FL_ERROR_CANCELLED = 12,
} fl_status;

typedef struct fl_error {
    fl_status status;
    int64_t row;  /* the dataset's row if the fault lies with that row alone, else -1 */
    uint64_t tag; /* 0, unless a failing callback set it to recognise its own error */
    char
        message[2048]; /* names the file, the row and the cause; paths are as the system has them */
} fl_error;

/* Releases the strings and bytes that functions here allocate for the caller. */
FL_API void fl_free(void *memory);
/* A copy of a message or a path that is safe to show: control characters, and bytes that are not
 * UTF-8, are written as \xNN. NULL if memory ran out. */
FL_API char *fl_printable(const char *text);

/* ---- Values */

typedef enum fl_dtype {
    FL_BOOL = 0,
    FL_UINT8 = 1,
    FL_INT8 = 2,
    FL_UINT16 = 3,
    FL_INT16 = 4,
    FL_UINT32 = 5,
    FL_INT32 = 6,
    FL_UINT64 = 7,
    FL_INT64 = 8,
    FL_FLOAT16 = 9,
    FL_BFLOAT16 = 10,
    FL_FLOAT32 = 11,
    FL_FLOAT64 = 12,
    FL_TEXT = 13,
    FL_BYTES = 14,
    FL_OBJECT = 15, /* bytes that only the caller's language understands */
} fl_dtype;

/* "float32", "text" and so on; NULL for a number that is no dtype. */
FL_API const char *fl_dtype_name(fl_dtype dtype);

#define FL_MAX_DIMS 8
#define FL_UNEVEN (-1)

/* A column's name and the type of one of its rows. Text and bytes have no dimensions, or one if
 * each row is a list of them. */
typedef struct fl_field {
    const char *name;
    fl_dtype dtype;
    int ndim;
    int64_t shape[FL_MAX_DIMS]; /* FL_UNEVEN where rows differ */
} fl_field;

/* Counted, 64-byte aligned memory. It is not reused while anyone holds it. */
typedef struct fl_buffer fl_buffer;

FL_API fl_buffer *fl_buffer_retain(fl_buffer *buffer);
FL_API void fl_buffer_release(fl_buffer *buffer);

/* A view of numbers in C order, or of one text or byte string, which has no terminator. A list of n
 * strings begins with n + 1 int64 offsets from `data`, between which they lie. */
typedef struct fl_array {
    fl_dtype dtype;
    int ndim;
    int64_t shape[FL_MAX_DIMS];
    void *data;       /* writable; NULL for a missing value */
    size_t size;      /* in bytes */
    fl_buffer *owner; /* retain it to keep `data` past the batch; ignored in arrays that you pass */
    const bool *missing;    /* NULL, or which of its items are null; likewise ignored */
    const int64_t *strides; /* NULL, but numbers that you pass may have any; in bytes */
} fl_array;

/* ---- Batches */

typedef struct fl_batch fl_batch;

FL_API int64_t fl_batch_rows(const fl_batch *batch);
FL_API int fl_batch_column_count(const fl_batch *batch);
FL_API const char *fl_batch_name(const fl_batch *batch, int column);
/* The column with this name, or -1. */
FL_API int fl_batch_find(const fl_batch *batch, const char *name);
/* A whole column as one array, rows first. False for text, bytes and uneven shapes, and if a row
 * is missing, which in numbers a loader never lets through. */
FL_API bool fl_batch_array(const fl_batch *batch, int column, fl_array *out);
/* One row of any column. False if there is no such column or row. */
FL_API bool fl_batch_value(const fl_batch *batch, int column, int64_t row, fl_array *out);
FL_API void fl_batch_release(fl_batch *batch);

/* A batch without columns, to be filled for fl_dataset_with_columns. */
FL_API FL_CHECKED fl_status fl_batch_create(int64_t rows, fl_batch **out, fl_error *error);
/* These copy a whole column, rows first, or one row of it, into a batch that you created or that a
 * callback was given to fill. */
FL_API FL_CHECKED fl_status fl_batch_set_array(fl_batch *batch, const char *name,
                                               const fl_array *array, fl_error *error);
FL_API FL_CHECKED fl_status fl_batch_set_value(fl_batch *batch, const char *name, int64_t row,
                                               const fl_array *value, fl_error *error);

/* ---- Remote data */

/* How to reach s3:// and http(s):// paths. */
typedef struct fl_storage fl_storage;

typedef struct fl_storage_options {
    size_t struct_size;
    const char *endpoint, *region, *profile; /* NULL: from the AWS environment */
    bool anonymous;
    int64_t retries;    /* of each request */
    double timeout;     /* the seconds for which a request may receive nothing */
    int64_t disk_cache; /* the bytes of what was fetched to keep in the cache folder */
} fl_storage_options;

#define FL_STORAGE_OPTIONS {.struct_size = sizeof(fl_storage_options), .retries = 10, .timeout = 20}

/* `options` may be NULL. Wherever a storage is asked for, NULL stands for one made so. */
FL_API FL_CHECKED fl_status fl_storage_create(const fl_storage_options *options, fl_storage **out,
                                              fl_error *error);
FL_API void fl_storage_release(fl_storage *storage);

/* Names a shell command that finds AWS credentials when the environment and the profile have no
 * keys, as for roles and single sign-on. It is given the profile's name, which may be empty, and
 * prints what a credential_process does, or {} if there are none. NULL removes it. */
FL_API FL_CHECKED fl_status fl_set_credential_helper(const char *command, fl_error *error);

/* ---- Steps */

typedef struct fl_step fl_step;

/* Makes a step from its name in the Python API and its keyword arguments as a JSON object, which
 * may be NULL: fl_step_create("Resize", "{\"size\": 256}", &step, &error). Each of
 * RandomApply's transforms is a list of a name and such an object. */
FL_API FL_CHECKED fl_status fl_step_create(const char *name, const char *arguments, fl_step **out,
                                           fl_error *error);
/* The step Download, with a storage. */
FL_API FL_CHECKED fl_status fl_download_create(fl_storage *storage, fl_step **out, fl_error *error);
FL_API void fl_step_release(fl_step *step);

/* ---- Datasets */

typedef struct fl_dataset fl_dataset;

typedef struct fl_names {
    const char *const *items;
    size_t count;
} fl_names;

/* Follows a long call, on the calling thread. Either function may be NULL. */
typedef struct fl_monitor {
    void *context;
    /* False cancels the call. `total` is 0 if it is unknown, and `doing` is NULL if there is no
     * news. */
    bool (*progress)(void *context, const char *doing, int64_t done, int64_t total);
    void (*warn)(void *context, const char *message);
} fl_monitor;

typedef struct fl_read_options {
    size_t struct_size;
    fl_monitor monitor;
    fl_storage *storage;
} fl_read_options;

#define FL_READ_OPTIONS {.struct_size = sizeof(fl_read_options)}

/* Reads files of any format, as the Python function read_FORMAT does:
 *
 *     fl_read("csv", paths, "{\"delimiter\": \";\"}", NULL, &dataset, &error);
 *
 * `paths` are files, folders and glob patterns. `arguments` holds that function's keyword
 * arguments, apart from storage, as a JSON object. Write a size as a number of bytes, and a dtype
 * as its name. Strings may contain bytes that are not UTF-8; write those bytes unescaped. An
 * unknown format or argument is an FL_ERROR_ARGUMENT. `arguments` and `options` may be NULL. */
FL_API FL_CHECKED fl_status fl_read(const char *format, fl_names paths, const char *arguments,
                                    const fl_read_options *options, fl_dataset **out,
                                    fl_error *error);

/* Lists the formats that fl_read knows, such as "images" and "csv". Count `index` up from 0 until
 * the result is NULL. A format's index may differ between releases. The string is never freed. */
FL_API const char *fl_format_name(int index);

/* Lists, in the same way, the formats that are worth trying for a path, likeliest first. It looks
 * only at the path's name. A known extension gives one format. Any other path, such as a folder,
 * gives several: try the next format while fl_read returns FL_ERROR_NOT_FOUND. */
FL_API const char *fl_format_guess(const char *path, int index);

typedef struct fl_image_options {
    size_t struct_size;
    fl_names classes; /* in label order; none: the folders' names, sorted */
    fl_monitor monitor;
    fl_storage *storage;
} fl_image_options;

#define FL_IMAGE_OPTIONS {.struct_size = sizeof(fl_image_options)}

/* Lists folders, files and glob patterns. The columns are image (encoded bytes), label (int64;
 * absent without class folders) and path. `options` may be NULL. */
FL_API FL_CHECKED fl_status fl_read_images(fl_names paths, const fl_image_options *options,
                                           fl_dataset **out, fl_error *error);

typedef enum fl_clips {
    FL_CLIPS_RANDOM = 0, /* one of each video, anew in each epoch */
    FL_CLIPS_CENTER = 1,
    FL_CLIPS_ALL = 2, /* a row for each of those that follow one another */
} fl_clips;

typedef struct fl_video_options {
    size_t struct_size;
    int64_t frames, frame_step;
    double fps; /* 0: the video's own frames */
    fl_clips clips;
    fl_names classes;
    fl_monitor monitor;
    fl_storage *storage;
} fl_video_options;

#define FL_VIDEO_OPTIONS {.struct_size = sizeof(fl_video_options), .frame_step = 1}

/* Lists videos as fl_read_images does images. The columns are video (uint8; frames, 3, height,
 * width), label, path and start (the number of the clip's first frame). It needs FFmpeg. */
FL_API FL_CHECKED fl_status fl_read_videos(fl_names paths, const fl_video_options *options,
                                           fl_dataset **out, fl_error *error);

typedef struct fl_parquet_options {
    size_t struct_size;
    fl_names columns; /* items == NULL: all that can be read */
    fl_monitor monitor;
    fl_storage *storage;
} fl_parquet_options;

#define FL_PARQUET_OPTIONS {.struct_size = sizeof(fl_parquet_options)}

/* A struct's fields are named like image.bytes, and folders such as year=2024 become columns. */
FL_API FL_CHECKED fl_status fl_read_parquet(fl_names paths, const fl_parquet_options *options,
                                            fl_dataset **out, fl_error *error);

typedef struct fl_tar_options {
    size_t struct_size;
    fl_monitor monitor;
    fl_storage *storage;
} fl_tar_options;

#define FL_TAR_OPTIONS {.struct_size = sizeof(fl_tar_options)}

/* WebDataset shards. The columns are key, and one for each extension: cls as int64, txt as text and
 * the rest as bytes. */
FL_API FL_CHECKED fl_status fl_read_tar(fl_names paths, const fl_tar_options *options,
                                        fl_dataset **out, fl_error *error);

typedef struct fl_csv_options {
    size_t struct_size;
    fl_names columns;     /* items == NULL: all */
    fl_names names;       /* of the files' columns, in place of a header's; items == NULL: none */
    fl_names null_values; /* items == NULL: the usual spellings of missing */
    /* Columns and their types: a number's, "text", "date" or "timestamp". The rest are guessed. */
    fl_names typed_columns, dtypes;
    const char *delimiter, *decimal, *encoding; /* NULL: guessed */
    const char *escape; /* of a quote inside quotes: a quote or a backslash; NULL: guessed */
    int64_t header;     /* 1, 0 or FL_AUTO */
    int64_t skip_rows;  /* lines above the header, or FL_AUTO */
    bool quoting;       /* false: quotes are ordinary characters */
    int64_t memory;     /* for the parsed rows, beyond which they go to the cache folder */
    fl_monitor monitor;
    fl_storage *storage;
} fl_csv_options;

#define FL_CSV_OPTIONS                                                                             \
    {.struct_size = sizeof(fl_csv_options),                                                        \
     .header = FL_AUTO,                                                                            \
     .skip_rows = FL_AUTO,                                                                         \
     .quoting = true,                                                                              \
     .memory = FL_AUTO}

/* Parses delimited text, plain or compressed with gzip or zstd, now and whole. */
FL_API FL_CHECKED fl_status fl_read_csv(fl_names paths, const fl_csv_options *options,
                                        fl_dataset **out, fl_error *error);

struct ArrowArrayStream;

/* Takes the record batches of a stream of Arrow's C interface, and keeps them without a copy. The
 * stream stays the caller's to release. `monitor` may be NULL. */
FL_API FL_CHECKED fl_status fl_from_arrow(struct ArrowArrayStream *stream,
                                          const fl_monitor *monitor, fl_dataset **out,
                                          fl_error *error);

/* Numbers, rows first. The strides are in bytes, and may be anything. */
typedef struct fl_strided_array {
    const char *name;
    fl_dtype dtype;
    int ndim;
    int64_t shape[FL_MAX_DIMS], strides[FL_MAX_DIMS];
    const void *data;
} fl_strided_array;

typedef struct fl_arrays {
    size_t struct_size;
    const fl_strided_array *items;
    size_t count;
    uint64_t tag; /* by which an fl_relinker is asked for them */
    void *context;
    /* Optional. Called once, on any thread, when their data is no longer read: also if the call
     * that was given them fails. */
    void (*release)(void *context);
} fl_arrays;

#define FL_ARRAYS_OPTIONS {.struct_size = sizeof(fl_arrays)}

/* A column for each array, which is read where it lies. */
FL_API FL_CHECKED fl_status fl_from_arrays(const fl_arrays *arrays, fl_dataset **out,
                                           fl_error *error);

FL_API fl_dataset *fl_dataset_retain(fl_dataset *dataset);
FL_API void fl_dataset_release(fl_dataset *dataset);
FL_API int64_t fl_dataset_rows(const fl_dataset *dataset);
FL_API int fl_dataset_column_count(const fl_dataset *dataset);
/* The strings in these two last as long as the dataset. Past the last column the name is NULL. */
FL_API fl_field fl_dataset_field(const fl_dataset *dataset, int column);
FL_API fl_names fl_dataset_classes(const fl_dataset *dataset);
/* How a CSV dataset's files are read, as a JSON list of {path, encoding, delimiter, decimal,
 * header, skip_rows, escape}. For any other it is empty. */
FL_API FL_CHECKED fl_status fl_dataset_csv_dialects(const fl_dataset *dataset, char **json,
                                                    fl_error *error);

/* Applies a step to a column. The result replaces it, or is called `into` if that is not NULL.
 * Image steps that follow one another run as one pass. A column "image.bytes" answers to "image".
 */
FL_API FL_CHECKED fl_status fl_dataset_transform(fl_dataset *dataset, const char *column,
                                                 fl_step *step, const char *into, fl_dataset **out,
                                                 fl_error *error);
/* Applies image steps to a column, and moves the pixels of `mask` in the same way, with nearest
 * sampling. Where the image gets a border, the mask gets `fill`. */
FL_API FL_CHECKED fl_status fl_dataset_transform_with_mask(fl_dataset *dataset, const char *column,
                                                           const char *mask, fl_step *const *steps,
                                                           size_t count, int64_t fill,
                                                           fl_dataset **out, fl_error *error);
/* Adds or replaces columns with copies of those in `values`, which has a row for each row. */
FL_API FL_CHECKED fl_status fl_dataset_with_columns(fl_dataset *dataset, const fl_batch *values,
                                                    fl_dataset **out, fl_error *error);
FL_API FL_CHECKED fl_status fl_dataset_select(fl_dataset *dataset, fl_names columns,
                                              fl_dataset **out, fl_error *error);
FL_API FL_CHECKED fl_status fl_dataset_drop(fl_dataset *dataset, fl_names columns, fl_dataset **out,
                                            fl_error *error);
FL_API FL_CHECKED fl_status fl_dataset_rename(fl_dataset *dataset, fl_names from, fl_names to,
                                              fl_dataset **out, fl_error *error);
/* These rows, in this order. They may repeat, and negative ones count from the end. */
FL_API FL_CHECKED fl_status fl_dataset_take(fl_dataset *dataset, const int64_t *rows, int64_t count,
                                            fl_dataset **out, fl_error *error);
FL_API FL_CHECKED fl_status fl_dataset_limit(fl_dataset *dataset, int64_t rows, fl_dataset **out,
                                             fl_error *error);
/* A random `fraction` of the rows in out[0] and the rest in out[1], each in the dataset's order. */
FL_API FL_CHECKED fl_status fl_dataset_split(fl_dataset *dataset, double fraction, uint64_t seed,
                                             fl_dataset *out[2], fl_error *error);
/* Keeps each row once a loader has made it: in memory up to `memory` bytes, which may be FL_AUTO,
 * and then in the cache folder. Random steps before it depend on the row alone. `monitor` may be
 * NULL. */
FL_API FL_CHECKED fl_status fl_dataset_cache(fl_dataset *dataset, int64_t memory,
                                             const fl_monitor *monitor, fl_dataset **out,
                                             fl_error *error);
/* One after the other, with the columns that all of them have. */
FL_API FL_CHECKED fl_status fl_concat(fl_dataset *const *datasets, size_t count, fl_dataset **out,
                                      fl_error *error);

/* ---- Datasets whose rows change from epoch to epoch
 *
 * Steps, limit, concat and mix keep them changing. Take, split and resample choose among the rows
 * that fl_dataset_scan gives. In errors and callbacks, a row's number is the one that it had before
 * resampling, counted through the mixed datasets one after the other. */

typedef enum fl_stop {
    FL_STOP_SHORTEST = 0, /* when a dataset runs out */
    FL_STOP_LONGEST = 1,  /* when all have; those that are left keep their proportions */
    FL_STOP_REPEAT = 2,   /* when all have been seen once; the others start again */
} fl_stop;

/* The datasets take turns row by row, with shares by weight, and each is shuffled by itself. The
 * columns are those that all of them have, and `source` (int64). */
FL_API FL_CHECKED fl_status fl_mix(fl_dataset *const *datasets, const double *weights, size_t count,
                                   fl_stop stop, fl_dataset **out, fl_error *error);
/* Draws `rows` rows (FL_AUTO: as many as there are) in each epoch, by a weight for each row. */
FL_API FL_CHECKED fl_status fl_dataset_resample(fl_dataset *dataset, const double *weights,
                                                int64_t count, int64_t rows, fl_dataset **out,
                                                fl_error *error);
/* The same, with weights that make a column's values equally likely. It reads that column now.
 * `monitor` may be NULL. */
FL_API FL_CHECKED fl_status fl_dataset_balance(fl_dataset *dataset, const char *column,
                                               int64_t rows, const fl_monitor *monitor,
                                               fl_dataset **out, fl_error *error);

/* ---- Preprocessors: steps that learn from a table, as scikit-learn's do. They are immutable. */

typedef struct fl_preprocessor fl_preprocessor;

/* From its name in the Python API and its keyword arguments, as for fl_step_create. */
FL_API FL_CHECKED fl_status fl_preprocessor_create(const char *name, const char *options,
                                                   fl_preprocessor **out, fl_error *error);
/* All their steps, one after the other. */
FL_API FL_CHECKED fl_status fl_preprocessor_chain(const fl_preprocessor *const *parts, size_t count,
                                                  fl_preprocessor **out, fl_error *error);
/* One step of a chain. */
FL_API FL_CHECKED fl_status fl_preprocessor_step(const fl_preprocessor *preprocessor, size_t index,
                                                 fl_preprocessor **out, fl_error *error);
FL_API void fl_preprocessor_release(fl_preprocessor *preprocessor);

/* Makes a fitted one, in as few passes over the dataset as the steps allow. `monitor` may be NULL.
 */
FL_API FL_CHECKED fl_status fl_preprocessor_fit(const fl_preprocessor *preprocessor,
                                                fl_dataset *dataset, const fl_monitor *monitor,
                                                fl_preprocessor **out, fl_error *error);
/* The columns that a fitted one reads. The strings last as long as it does. */
FL_API fl_names fl_preprocessor_columns(const fl_preprocessor *preprocessor);
FL_API FL_CHECKED fl_status fl_preprocessor_transform(const fl_preprocessor *preprocessor,
                                                      fl_dataset *dataset, fl_dataset **out,
                                                      fl_error *error);
/* Transforms one batch, on the calling thread. A column may be absent, as a request's label is,
 * unless a Concatenator needs it. Numbers that no step changes share their memory with `batch`. */
FL_API FL_CHECKED fl_status fl_preprocessor_transform_batch(const fl_preprocessor *preprocessor,
                                                            const fl_batch *batch, fl_batch **out,
                                                            fl_error *error);
/* As JSON, which every later release reads. */
FL_API FL_CHECKED fl_status fl_preprocessor_save(const fl_preprocessor *preprocessor, char **json,
                                                 fl_error *error);
FL_API FL_CHECKED fl_status fl_preprocessor_load(const char *json, fl_preprocessor **out,
                                                 fl_error *error);

/* ---- Your own functions in a pipeline */

typedef struct fl_call {
    const fl_batch *input;
    fl_batch *output;     /* to be filled, with the same columns in every call */
    const int64_t *rows;  /* each row's number in the dataset that the function was added to */
    const uint64_t *keys; /* each row's random seed, new in every epoch */
    uint64_t key;         /* a seed for the call as a whole, if it is per batch */
} fl_call;

typedef struct fl_callback {
    size_t struct_size;
    const char *name; /* for messages and the fingerprint */
    void *context;
    /* Fills call->output. On failure it writes error->message; to blame one row, which a loader can
     * then replace, it fills the rows before it and sets error->row to its index in the call.
     * It is first tried on a few rows, on the calling thread, to learn its columns. */
    fl_status (*run)(void *context, const fl_call *call, fl_error *error);
    /* Optional. Wraps the life of each thread that calls `run`; must call body(argument) once. */
    void (*host_thread)(void (*body)(void *), void *argument);
    /* Optional. Polled while those first rows are read; true cancels the call. */
    bool (*interrupted)(void *context);
    /* Optional. Called once, on any thread, when `context` is no longer needed: also if the call
     * that was given this callback fails. */
    void (*release)(void *context);
    fl_names columns; /* what `run` reads; items == NULL: every column */
    fl_names uneven;  /* results whose shape varies, should the first rows not show it */
    int concurrency;  /* the threads that may be in `run` at once, over all loaders */
    bool per_batch;   /* true: one call sees a whole batch; false: any few rows */
} fl_callback;

#define FL_CALLBACK_OPTIONS {.struct_size = sizeof(fl_callback), .concurrency = 1}

/* Merges the callback's columns into the dataset's. */
FL_API FL_CHECKED fl_status fl_dataset_map(fl_dataset *dataset, const fl_callback *callback,
                                           fl_dataset **out, fl_error *error);
/* A dataset whose rows the callback makes from their numbers. */
FL_API FL_CHECKED fl_status fl_from_callback(int64_t rows, const fl_callback *callback,
                                             fl_dataset **out, fl_error *error);

/* ---- Sending a dataset to another process */

/* The bytes hold the listing and the pipeline, not the contents of files, arrays or caches. */
FL_API FL_CHECKED fl_status fl_dataset_save(const fl_dataset *dataset, void **bytes, size_t *size,
                                            fl_error *error);

/* Finds in this process what a saved dataset only names. Either function may be NULL, and returns
 * false if it does not know what it is asked for. */
typedef struct fl_relinker {
    size_t struct_size;
    void *context;
    /* Given the context that a callback had, as a number, sets its `context`, `run`, `host_thread`
     * and `release`. */
    bool (*callback)(void *context, uint64_t saved_context, fl_callback *callback);
    bool (*arrays)(void *context, uint64_t tag, fl_arrays *arrays);
} fl_relinker;

#define FL_RELINKER_OPTIONS {.struct_size = sizeof(fl_relinker)}

/* `relinker` may be NULL. */
FL_API FL_CHECKED fl_status fl_dataset_load(const void *bytes, size_t size,
                                            const fl_relinker *relinker, fl_dataset **out,
                                            fl_error *error);

/* ---- Loaders */

typedef struct fl_loader fl_loader;
typedef struct fl_iterator fl_iterator;

typedef enum fl_shuffle {
    FL_SHUFFLE_NONE = 0,
    FL_SHUFFLE_AUTO = 1,   /* global where random access is cheap, else window */
    FL_SHUFFLE_GLOBAL = 2, /* one permutation of all rows */
    FL_SHUFFLE_WINDOW = 3, /* blocks, then rows within a window of blocks */
    FL_SHUFFLE_LOCAL = 4,  /* each rank keeps its rows from epoch to epoch */
} fl_shuffle;

/* Its functions are called on any thread. */
typedef struct fl_allocator {
    void *context;
    void *(*allocate)(void *context, size_t size); /* aligned to 64 bytes; or NULL */
    void (*release)(void *context, void *data, size_t size);
    /* Optional. Called once, after the last of those: also if the loader cannot be created. */
    void (*destroy)(void *context);
} fl_allocator;

typedef struct fl_loader_options {
    size_t struct_size;
    int64_t batch_size; /* per rank */
    fl_names columns;   /* items == NULL: every column */
    fl_shuffle shuffle;
    uint64_t seed;
    bool drop_last;
    bool pad_last;          /* fill the last batch with repeats; adds the column `valid` */
    bool shard;             /* false: this rank reads every row */
    bool replace_bad_rows;  /* adds the column `valid` */
    int64_t rank;           /* FL_AUTO: detected */
    int64_t world_size;     /* FL_AUTO: detected */
    int64_t threads;        /* FL_AUTO: this rank's share of the CPUs */
    int64_t prefetch;       /* batches ahead; FL_AUTO: enough to keep the threads busy */
    int64_t memory_limit;   /* bytes; FL_AUTO: a quarter of this rank's share */
    int64_t max_errors;     /* rows that this rank may replace in an epoch; FL_AUTO: ... */
    double max_error_share; /* ... this share of its rows, rounded up */
    fl_monitor monitor;     /* follows fl_loader_create alone */
    /* Optional, as for pinned memory. It is asked for each column of numbers that has a fixed
     * shape; where it has nothing to give, ordinary memory is used. */
    fl_allocator allocator;
    /* Leaves a last Normalize or Cast of uint8 pixels undone; see fl_loader_scaling. */
    bool defer_scaling;
} fl_loader_options;

#define FL_LOADER_OPTIONS                                                                          \
    {.struct_size = sizeof(fl_loader_options),                                                     \
     .shard = true,                                                                                \
     .rank = FL_AUTO,                                                                              \
     .world_size = FL_AUTO,                                                                        \
     .threads = FL_AUTO,                                                                           \
     .prefetch = FL_AUTO,                                                                          \
     .memory_limit = FL_AUTO,                                                                      \
     .max_errors = FL_AUTO,                                                                        \
     .max_error_share = 0.01}

/* Reads "512MB", "1.5 GiB" or "4096" as a number of bytes. */
FL_API FL_CHECKED fl_status fl_parse_size(const char *text, int64_t *bytes, fl_error *error);

/* Checks the options, plans the work, and indexes the files or packs a table's rows if the shuffle
 * needs that. Its threads start with the first batch. */
FL_API FL_CHECKED fl_status fl_loader_create(fl_dataset *dataset, const fl_loader_options *options,
                                             fl_loader **out, fl_error *error);
/* Stops the threads and frees the memory; state and statistics can still be read. A thread that is
 * stuck in a read or a callback is left to end by itself, after half a second. */
FL_API void fl_loader_close(fl_loader *loader);
/* Closes the loader, once its iterators are released too. Batches stay valid. */
FL_API void fl_loader_release(fl_loader *loader);

typedef struct fl_ranks {
    int64_t rank, world_size;
    int64_t on_machine; /* the ranks that share this one's CPUs and memory; FL_AUTO if unknown */
    char origin[40];    /* who says so */
} fl_ranks;

/* A loader looks for its ranks when it is created and when an iteration begins: in its options,
 * then in what a framework has said, then in RANK and WORLD_SIZE, then in TF_CONFIG. This looks
 * now. `framework`, if not NULL, is what one says from here on. If the ranks have changed, the
 * loader goes back to where its iteration began, and shares out what is left. */
FL_API FL_CHECKED fl_status fl_loader_detect_ranks(fl_loader *loader, const fl_ranks *framework,
                                                   fl_ranks *out, fl_error *error);

/* The columns of the loader's batches, in order, with `valid` if the options add it. A field's name
 * lasts as long as the loader, and is NULL past the last column. */
FL_API int fl_loader_column_count(fl_loader *loader);
FL_API fl_field fl_loader_field(fl_loader *loader, int column);
/* The most bytes that one batch will ask of the options' allocator for a column. It is 0 for a
 * column that is never allocated there. It can change when the ranks do. */
FL_API int64_t fl_loader_column_bytes(fl_loader *loader, int column);

/* False unless the column's scaling has been deferred. Its rows are then uint8, and level v of
 * channel c stands for table[c][v]. The channels are along `axis` of a row; if the table has one,
 * it serves all. It lasts as long as the loader. */
FL_API bool fl_loader_scaling(fl_loader *loader, const char *column, int *axis, fl_array *table);

/* Batches in a whole epoch, the same on every rank. */
FL_API int64_t fl_loader_batches(fl_loader *loader);
FL_API int64_t fl_loader_epoch(fl_loader *loader);
/* A hash of data, pipeline and order, equal on ranks that agree. */
FL_API uint64_t fl_loader_fingerprint(fl_loader *loader);
/* Goes to the start of an epoch. Naming the current one keeps a loaded position. */
FL_API FL_CHECKED fl_status fl_loader_set_epoch(fl_loader *loader, int64_t epoch, fl_error *error);

/* The position, as JSON, after `consumed` batches of the latest iteration; with FL_AUTO, after all
 * that were handed over. */
FL_API FL_CHECKED fl_status fl_loader_state(fl_loader *loader, int64_t consumed, char **json,
                                            fl_error *error);
/* The next iteration starts at that position. World size and batch size may have changed. */
FL_API FL_CHECKED fl_status fl_loader_restore(fl_loader *loader, const char *json, fl_error *error);
/* Like fl_loader_restore, for a loader that replaces another over the same data. If the state is at
 * the start of an epoch, this loader may have a different shuffle and seed, and it keeps them. */
FL_API FL_CHECKED fl_status fl_loader_take_over(fl_loader *loader, const char *json,
                                                fl_error *error);

/* Reads from a state its epoch, and how many of that epoch's rows all ranks together have had. */
FL_API FL_CHECKED fl_status fl_state_position(const char *json, int64_t *epoch, int64_t *rows,
                                              fl_error *error);
/* Gives a copy of a state that is at the start of an epoch instead. Release it with fl_free. */
FL_API FL_CHECKED fl_status fl_state_at_epoch(const char *json, int64_t epoch, char **out,
                                              fl_error *error);

/* Statistics as JSON, and the same for people to read. `report` may be NULL. */
FL_API FL_CHECKED fl_status fl_loader_stats(fl_loader *loader, char **json, char **report,
                                            fl_error *error);
/* Takes a warning into warning->message. False if there is none. Poll it after creating a
 * loader and after each fl_iterator_next. */
FL_API bool fl_loader_next_warning(fl_loader *loader, fl_error *warning);

/* An iterator over the rest of the current epoch. It begins at its first fl_iterator_next, which
 * ends any earlier iteration. Once its last batch is handed over, the loader is in the next epoch;
 * if it is abandoned before that, the next iterator starts where this one did. */
FL_API FL_CHECKED fl_status fl_loader_iterate(fl_loader *loader, fl_iterator **out,
                                              fl_error *error);

/* One pass over `count` rows from `first`, in order, with the random steps of seed 0 and epoch 0.
 * After an error that names a row, the iterator goes on with the next batch. `monitor` follows this
 * call alone, and may be NULL. */
FL_API FL_CHECKED fl_status fl_dataset_scan(fl_dataset *dataset, int64_t first, int64_t count,
                                            int64_t batch_size, const fl_monitor *monitor,
                                            fl_iterator **out, fl_error *error);

/* FL_OK with a batch, FL_END after the last, or FL_PENDING once `timeout_ms` have passed. With a
 * negative timeout it waits as long as it takes. An error leaves the loader at the failed batch. */
FL_API FL_CHECKED fl_status fl_iterator_next(fl_iterator *iterator, int timeout_ms, fl_batch **out,
                                             fl_error *error);
/* The arrays of the batch that follows `ahead` others, which may be in the next epoch, so that a
 * copy of them can begin. It has no other columns, and is not handed over: it may never come, and
 * must not be changed. FL_PENDING if it is not ready. */
FL_API FL_CHECKED fl_status fl_iterator_peek(fl_iterator *iterator, int ahead, fl_batch **out,
                                             fl_error *error);
/* Cancels the work in flight if the iteration is unfinished. */
FL_API void fl_iterator_release(fl_iterator *iterator);

#ifdef __cplusplus
}
#endif

#endif
