/* Feedline: files in, training batches out.
 *
 * A dataset is an immutable description of rows with named columns. Steps say what happens to a
 * column. A loader turns a dataset into batches. An iterator hands over one epoch of those batches.
 *
 * These rules hold for every function, unless its comment says otherwise.
 *  - Failure. A function that can fail returns a status. On failure it fills in `error`, which may
 *    be NULL, and leaves its outputs untouched.
 *  - Ownership. Arguments are borrowed: the library copies or retains whatever must outlive the
 *    call. The caller must release an object that comes back through `out`. Releasing NULL does
 *    nothing.
 *  - Threads. Any object may be used from several threads at once, except a batch being filled.
 *  - Fork. A child process may use or release the objects that it inherits. An inherited loader
 *    starts new threads in the child.
 *  - Options. Initialise a struct of options with its FL_*_OPTIONS macro, so that later releases
 *    can add fields. A struct that was not initialised in this way is refused without being read,
 *    so none of the functions in it is called. */
#ifndef FEEDLINE_H
#define FEEDLINE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define FL_VERSION "0.2.0"

#define FL_API __attribute__((visibility("default")))
#define FL_CHECKED __attribute__((warn_unused_result))

/* Asks Feedline to choose the value of an option. */
#define FL_AUTO (-1)

/* Returns the library's version, which may be newer than this header's. */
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
    /* The number of the dataset's row that is at fault, or -1 if no single row is. */
    int64_t row;
    /* A failing callback may set this, to recognise its own error later. Otherwise it is 0. */
    uint64_t tag;
    /* Names the file, the row and the cause. Paths are not escaped; see fl_printable. */
    char message[2048];
} fl_error;

/* Releases a string or bytes that a function in this header allocated for the caller. */
FL_API void fl_free(void *memory);
/* Returns a copy of a message or a path that is safe to show. Control characters, and bytes that
 * are not UTF-8, are written as \xNN. Returns NULL if memory runs out. */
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
    FL_NESTED = 16, /* lists, structs and maps, which fl_nested_next reads */
} fl_dtype;

/* Returns "float32", "text" and so on, or NULL for a number that is not a dtype. */
FL_API const char *fl_dtype_name(fl_dtype dtype);

#define FL_MAX_DIMS 8
#define FL_UNEVEN (-1)

/* A column's name, and the type of one of its rows. A column of text or bytes has no dimensions if
 * each row is one string, and one dimension if each row is a list of strings. */
typedef struct fl_field {
    const char *name;
    fl_dtype dtype;
    int ndim;
    int64_t shape[FL_MAX_DIMS]; /* FL_UNEVEN where rows differ */
} fl_field;

/* Reference-counted memory, aligned to 64 bytes. It is not reused while anyone has a reference. */
typedef struct fl_buffer fl_buffer;

FL_API fl_buffer *fl_buffer_retain(fl_buffer *buffer);
FL_API void fl_buffer_release(fl_buffer *buffer);

/* A view of numbers in C order, of one string, or of a list of strings. A string is text or bytes,
 * and has no terminator. A list of n strings begins with n + 1 int64 offsets, counted from `data`.
 * String i lies between offsets i and i + 1. */
typedef struct fl_array {
    fl_dtype dtype;
    int ndim;
    int64_t shape[FL_MAX_DIMS];
    void *data;  /* writable; NULL for a missing value */
    size_t size; /* in bytes */
    /* Retain this to keep `data` after releasing the batch. It is ignored in arrays that you
     * pass. */
    fl_buffer *owner;
    /* Says which items are null, or is NULL. It too is ignored in arrays that you pass. */
    const bool *missing;
    /* In bytes. It is NULL in arrays that you receive. Numbers that you pass may have any
     * strides. */
    const int64_t *strides;
} fl_array;

/* A nested value is a row that is not one array: a list of structs, a map, or lists whose lengths
 * differ. Its fl_array has the dtype FL_NESTED and no dimensions. A column of lists of lists has
 * the dtype of its numbers, and only those of its rows that are not rectangular are nested, so
 * check each row's dtype. A callback may return a nested value that it was given. */
typedef enum fl_item_kind {
    FL_ITEM_NULL = 0,
    FL_ITEM_NUMBER = 1,
    FL_ITEM_STRING = 2,  /* text or bytes, without a terminator */
    FL_ITEM_NUMBERS = 3, /* a whole list of `count` numbers */
    FL_ITEM_LIST = 4,    /* `count` values follow */
    FL_ITEM_STRUCT = 5,  /* `count` fields follow, each as a name and then a value */
    FL_ITEM_MAP = 6,     /* `count` entries follow, each as a key and then a value */
} fl_item_kind;

typedef struct fl_item {
    fl_item_kind kind;
    fl_dtype dtype; /* of a number, of numbers or of a string */
    int64_t count;
    const void *data; /* points into the value, and may have any alignment */
    size_t size;      /* in bytes */
} fl_item;

/* Gives the item at `*offset` of a nested value, and moves the offset on. Start from 0. Items come
 * in the order in which JSON would write them. Returns false after the last item. */
FL_API bool fl_nested_next(const fl_array *value, size_t *offset, fl_item *out);
/* Converts one of an item's numbers to `dtype`, and writes it to `out`. Returns false if there is
 * no such number, or if `dtype` cannot hold it. */
FL_API bool fl_item_number(const fl_item *item, int64_t index, fl_dtype dtype, void *out);

/* ---- Batches */

typedef struct fl_batch fl_batch;

FL_API int64_t fl_batch_rows(const fl_batch *batch);
FL_API int fl_batch_column_count(const fl_batch *batch);
FL_API const char *fl_batch_name(const fl_batch *batch, int column);
/* Returns the index of the column with this name, or -1 if there is none. */
FL_API int fl_batch_find(const fl_batch *batch, const char *name);
/* Gives a whole column as one array, whose first dimension is the rows. Returns false for text, for
 * bytes, for rows of uneven shape, and if any row is missing. In a loader's batches, a column of
 * numbers never has a missing row. */
FL_API bool fl_batch_array(const fl_batch *batch, int column, fl_array *out);
/* Gives one row of any column, or one item of a column from "Jagged". Returns false if there is no
 * such column or row. */
FL_API bool fl_batch_value(const fl_batch *batch, int column, int64_t row, fl_array *out);
FL_API void fl_batch_release(fl_batch *batch);

/* Creates a batch without columns, for you to fill and pass to fl_dataset_with_columns. */
FL_API FL_CHECKED fl_status fl_batch_create(int64_t rows, fl_batch **out, fl_error *error);
/* These two copy values into a batch that you created, or that a callback was given to fill.
 * fl_batch_set_array sets a whole column, from an array whose first dimension is the rows.
 * fl_batch_set_value sets one row of a column. */
FL_API FL_CHECKED fl_status fl_batch_set_array(fl_batch *batch, const char *name,
                                               const fl_array *array, fl_error *error);
FL_API FL_CHECKED fl_status fl_batch_set_value(fl_batch *batch, const char *name, int64_t row,
                                               const fl_array *value, fl_error *error);

/* ---- Filesystems of your own */

/* Receives what one call of a filesystem's function finds. It is valid until that call returns. */
typedef struct fl_reply fl_reply;

typedef struct fl_file_info {
    const char *name; /* only in a listing: the name within the folder, without a slash */
    bool is_folder;
    int64_t size; /* a listing may say FL_AUTO, and the library then calls `stat` */
    /* Text that changes when the file does, such as an ETag or a time. It must be the same in a
     * listing as from `stat`, and on every machine. If it is NULL, only the size shows a change. */
    const char *version;
} fl_file_info;

/* These copy what they are given. They return false once the call has been cancelled or has failed.
 * The function should then return soon, and its status is ignored. */
FL_API bool fl_reply_add_info(fl_reply *reply, const fl_file_info *info);
FL_API bool fl_reply_add_bytes(fl_reply *reply, const void *bytes, size_t size);

/* Functions through which the library reads files. They run on threads that do nothing else, so
 * they may block: a cancelled call or a closed loader does not wait for them. A folder's path may
 * end in a slash.
 *
 * On failure a function writes the cause, without the path, to error->message. It returns
 * FL_ERROR_NOT_FOUND for a missing path, and FL_ERROR_IO for a failure that is worth retrying. */
typedef struct fl_filesystem {
    size_t struct_size;
    /* Keeps filesystems apart in the cache folder. Two that may have different files at the same
     * path must have different names. */
    const char *name;
    void *context;
    /* Adds one fl_file_info. */
    fl_status (*stat)(void *context, const char *path, fl_reply *reply, fl_error *error);
    /* Optional. Adds an fl_file_info for each file and folder that lies directly in `folder`. */
    fl_status (*list)(void *context, const char *folder, fl_reply *reply, fl_error *error);
    /* Adds `size` bytes from `offset` on, in any number of pieces. A size of FL_AUTO asks for the
     * whole file. After a range, the library calls `stat` to see whether the file has changed. To
     * save that call, add the fl_file_info of the file that the bytes came from. */
    fl_status (*read)(void *context, const char *path, int64_t offset, int64_t size,
                      fl_reply *reply, fl_error *error);
    /* Optional. Runs each thread that will call the functions. It must call body(argument) once. */
    void (*host_thread)(void (*body)(void *), void *argument);
    /* Optional. Called once, on any thread, when `context` is no longer needed and no call is
     * running. It is called even if the function that was given this filesystem fails. */
    void (*release)(void *context);
    int concurrency; /* how many calls one storage may make at once */
} fl_filesystem;

#define FL_FILESYSTEM_OPTIONS {.struct_size = sizeof(fl_filesystem), .concurrency = 16}

/* Sets the filesystem that serves every scheme that the library does not know, or removes it if
 * `filesystem` is NULL. The struct is not copied. It and its context must outlive every storage
 * that may use them, and its `release` is never called. */
FL_API void fl_set_fallback_filesystem(const fl_filesystem *filesystem);

/* ---- Remote data */

/* A storage holds the settings for reaching s3://, gs://, hf:// and http(s):// paths. */
typedef struct fl_storage fl_storage;

typedef struct fl_storage_options {
    size_t struct_size;
    const char *endpoint, *region, *profile; /* NULL: from the AWS environment */
    bool anonymous;
    int64_t retries;    /* how often a failed request is tried again */
    double timeout;     /* for how many seconds a request may receive nothing */
    int64_t disk_cache; /* how many bytes of fetched data to keep in the cache folder */
    /* The other arguments of Python's Storage as a JSON object, such as {"addressing": "virtual"},
     * or NULL. They are saved with a dataset. */
    const char *arguments;
    /* Optional. Serves all of this storage's paths, whether or not they have a scheme. */
    const fl_filesystem *filesystem;
} fl_storage_options;

#define FL_STORAGE_OPTIONS {.struct_size = sizeof(fl_storage_options), .retries = 10, .timeout = 20}

/* `options` may be NULL, for the defaults. Wherever this header asks for a storage, NULL stands for
 * a storage with the defaults. */
FL_API FL_CHECKED fl_status fl_storage_create(const fl_storage_options *options, fl_storage **out,
                                              fl_error *error);
FL_API void fl_storage_release(fl_storage *storage);

/* Sets a shell command that finds AWS credentials when neither the environment nor the profile has
 * keys, as with roles and single sign-on. The command is given the profile's name, which may be
 * empty. It must print what an AWS credential_process prints, or {} if there are no credentials.
 * Pass NULL to remove the command. */
FL_API FL_CHECKED fl_status fl_set_credential_helper(const char *command, fl_error *error);

/* Sets a shell command that gets an access token for gs:// paths. Without one, their requests are
 * anonymous. The command must print a JSON object with "access_token", and may add "expires_in" in
 * seconds and the "project" to bill for requester_pays. It prints {} if there are no credentials,
 * or {"error": "the reason"}. Pass NULL to remove the command. */
FL_API FL_CHECKED fl_status fl_set_google_token_helper(const char *command, fl_error *error);

/* ---- Steps */

typedef struct fl_step fl_step;

/* Makes a step from its name in the Python API and its keyword arguments as a JSON object, which
 * may be NULL: fl_step_create("Resize", "{\"size\": 256}", &step, &error). Each of
 * RandomApply's transforms is a list of a name and such an object. Each of RandomChoice's is a list
 * of those lists. */
FL_API FL_CHECKED fl_status fl_step_create(const char *name, const char *arguments, fl_step **out,
                                           fl_error *error);
/* Makes a Download step that reads through `storage`. */
FL_API FL_CHECKED fl_status fl_download_create(fl_storage *storage, fl_step **out, fl_error *error);
/* The same, with the other arguments of Python's Download as a JSON object, which may be NULL:
 * {"root": "https://example.org/images", "unreachable": "bad_row"}. */
FL_API FL_CHECKED fl_status fl_download_create_with(fl_storage *storage, const char *arguments,
                                                    fl_step **out, fl_error *error);
FL_API void fl_step_release(fl_step *step);

/* ---- Datasets */

typedef struct fl_dataset fl_dataset;

typedef struct fl_names {
    const char *const *items;
    size_t count;
} fl_names;

/* Receives the progress and the warnings of a long call. Its functions are called on the thread
 * that made that call. Either function may be NULL. */
typedef struct fl_monitor {
    void *context;
    /* Return false to cancel the call. `total` is 0 if it is unknown. `doing` is NULL if there is
     * no progress to report, and the library only asks whether to go on. */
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
    fl_names classes; /* in label order; if empty, the folders' names, sorted */
    fl_monitor monitor;
    fl_storage *storage;
} fl_image_options;

#define FL_IMAGE_OPTIONS {.struct_size = sizeof(fl_image_options)}

/* Lists the images in folders, files and glob patterns. The columns are image (encoded bytes),
 * label (int64) and path. There is no label without class folders. `options` may be NULL. */
FL_API FL_CHECKED fl_status fl_read_images(fl_names paths, const fl_image_options *options,
                                           fl_dataset **out, fl_error *error);

typedef enum fl_clips {
    FL_CLIPS_RANDOM = 0, /* one clip from each video, drawn again in each epoch */
    FL_CLIPS_CENTER = 1,
    FL_CLIPS_ALL = 2, /* each video is cut into consecutive clips, with a row for each */
} fl_clips;

typedef struct fl_video_options {
    size_t struct_size;
    int64_t frames, frame_step;
    double fps; /* 0: each video's own frame rate */
    fl_clips clips;
    fl_names classes;
    fl_monitor monitor;
    fl_storage *storage;
} fl_video_options;

#define FL_VIDEO_OPTIONS {.struct_size = sizeof(fl_video_options), .frame_step = 1}

/* Lists videos in the way that fl_read_images lists images. The columns are video, label, path and
 * start. A video is uint8 with the shape (frames, 3, height, width), and start is the number of the
 * clip's first frame. FFmpeg must be installed. */
FL_API FL_CHECKED fl_status fl_read_videos(fl_names paths, const fl_video_options *options,
                                           fl_dataset **out, fl_error *error);

typedef struct fl_parquet_options {
    size_t struct_size;
    fl_names columns; /* items == NULL: every column that can be read */
    fl_monitor monitor;
    fl_storage *storage;
} fl_parquet_options;

#define FL_PARQUET_OPTIONS {.struct_size = sizeof(fl_parquet_options)}

/* Reads Parquet files. Each field of a struct becomes a column with a name like image.bytes.
 * Folders with names like year=2024 become columns too. */
FL_API FL_CHECKED fl_status fl_read_parquet(fl_names paths, const fl_parquet_options *options,
                                            fl_dataset **out, fl_error *error);

typedef struct fl_tar_options {
    size_t struct_size;
    fl_monitor monitor;
    fl_storage *storage;
} fl_tar_options;

#define FL_TAR_OPTIONS {.struct_size = sizeof(fl_tar_options)}

/* Reads WebDataset shards. There is a column called key, and a column for each file extension. The
 * column cls is int64, txt is text, and the others are bytes. */
FL_API FL_CHECKED fl_status fl_read_tar(fl_names paths, const fl_tar_options *options,
                                        fl_dataset **out, fl_error *error);

typedef struct fl_csv_options {
    size_t struct_size;
    fl_names columns;     /* items == NULL: every column */
    fl_names names;       /* replaces the names in the header; items == NULL: keep those */
    fl_names null_values; /* items == NULL: the usual spellings of a missing value */
    /* Column typed_columns[i] has the type dtypes[i], which is the name of a numeric dtype, "text",
     * "date" or "timestamp". The types of the other columns are guessed. */
    fl_names typed_columns, dtypes;
    const char *delimiter, *decimal, *encoding; /* NULL: guessed */
    /* What escapes a quote inside quotes: another quote or a backslash. If NULL, it is guessed. */
    const char *escape;
    int64_t header;    /* 1, 0 or FL_AUTO */
    int64_t skip_rows; /* lines above the header, or FL_AUTO */
    bool quoting;      /* false: quotes are ordinary characters */
    int64_t memory;    /* bytes of parsed rows to keep; the rest go to the cache folder */
    fl_monitor monitor;
    fl_storage *storage;
} fl_csv_options;

#define FL_CSV_OPTIONS                                                                             \
    {.struct_size = sizeof(fl_csv_options),                                                        \
     .header = FL_AUTO,                                                                            \
     .skip_rows = FL_AUTO,                                                                         \
     .quoting = true,                                                                              \
     .memory = FL_AUTO}

/* Reads delimited text, plain or compressed with gzip or zstd. This call parses all of it. */
FL_API FL_CHECKED fl_status fl_read_csv(fl_names paths, const fl_csv_options *options,
                                        fl_dataset **out, fl_error *error);

struct ArrowArrayStream;

/* Takes the record batches from a stream of Arrow's C interface, and keeps them without copying.
 * The caller must still release the stream. `monitor` may be NULL. */
FL_API FL_CHECKED fl_status fl_from_arrow(struct ArrowArrayStream *stream,
                                          const fl_monitor *monitor, fl_dataset **out,
                                          fl_error *error);

/* An array of numbers whose first dimension is the rows. It may have any strides, in bytes. */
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
    uint64_t tag; /* an fl_relinker is asked for the arrays by this number */
    void *context;
    /* Optional. Called once, on any thread, when the arrays' data will not be read again. It is
     * called even if the function that was given the arrays fails. */
    void (*release)(void *context);
    /* Optional. For each array, NULL or the NumPy name of the times that its int64 values count,
     * such as "datetime64[ms]". fl_concat and fl_mix convert between units. INT64_MIN is then a
     * null. */
    const char *const *times;
} fl_arrays;

#define FL_ARRAYS_OPTIONS {.struct_size = sizeof(fl_arrays)}

/* Makes a dataset with a column for each array. The arrays are read in place, and not copied. */
FL_API FL_CHECKED fl_status fl_from_arrays(const fl_arrays *arrays, fl_dataset **out,
                                           fl_error *error);

FL_API fl_dataset *fl_dataset_retain(fl_dataset *dataset);
FL_API void fl_dataset_release(fl_dataset *dataset);
FL_API int64_t fl_dataset_rows(const fl_dataset *dataset);
FL_API int fl_dataset_column_count(const fl_dataset *dataset);
/* The strings that these two return last as long as the dataset. A field's name is NULL past the
 * last column. */
FL_API fl_field fl_dataset_field(const fl_dataset *dataset, int column);
FL_API fl_names fl_dataset_classes(const fl_dataset *dataset);
/* Says how a CSV dataset's files are read, as a JSON list of {path, encoding, delimiter, decimal,
 * header, skip_rows, escape}. For any other dataset the list is empty. */
FL_API FL_CHECKED fl_status fl_dataset_csv_dialects(const fl_dataset *dataset, char **json,
                                                    fl_error *error);

/* Completes a step's arguments from sample rows of a column. Call it before fl_dataset_transform
 * for a step that learns the type of its result from the files, as DecodeNpy does without `dtype`
 * and `shape`. Any other step is given back as it is, and nothing is read. The caller releases
 * `out`. `monitor` may be NULL. */
FL_API FL_CHECKED fl_status fl_step_settle(fl_step *step, fl_dataset *dataset, const char *column,
                                           const fl_monitor *monitor, fl_step **out,
                                           fl_error *error);
/* Applies a step to a column. The result is called `into`, or replaces the column if `into` is
 * NULL. Consecutive image steps run as one pass. If the dataset has no column "image", that name
 * finds the column "image.bytes", and likewise for other names. */
FL_API FL_CHECKED fl_status fl_dataset_transform(fl_dataset *dataset, const char *column,
                                                 fl_step *step, const char *into, fl_dataset **out,
                                                 fl_error *error);
/* Applies image steps to a column, and takes its annotations through the same crops, flips,
 * resizes, pads and warps. `arguments` is a JSON object with the keyword arguments of Python's
 * transform(), such as {"boxes": "boxes", "labels": ["labels", "iscrowd"], "mask": "masks"}. */
FL_API FL_CHECKED fl_status fl_dataset_transform_annotated(fl_dataset *dataset, const char *column,
                                                           fl_step *const *steps, size_t count,
                                                           const char *arguments, fl_dataset **out,
                                                           fl_error *error);
/* The same for one mask alone, which is moved with nearest sampling. Where the image gets a border,
 * the mask gets `fill`. */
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
/* Keeps the given rows, in the given order. Rows may repeat. A negative row counts from the end. */
FL_API FL_CHECKED fl_status fl_dataset_take(fl_dataset *dataset, const int64_t *rows, int64_t count,
                                            fl_dataset **out, fl_error *error);
FL_API FL_CHECKED fl_status fl_dataset_limit(fl_dataset *dataset, int64_t rows, fl_dataset **out,
                                             fl_error *error);
/* Puts a random `fraction` of the rows in out[0], and the rest in out[1]. Both keep the dataset's
 * order. */
FL_API FL_CHECKED fl_status fl_dataset_split(fl_dataset *dataset, double fraction, uint64_t seed,
                                             fl_dataset *out[2], fl_error *error);
/* Keeps each row after a loader has made it for the first time. Up to `memory` bytes, which may be
 * FL_AUTO, are kept in memory, and the rest in the cache folder. A random step that comes before
 * the cache depends only on the row, and not on the seed or the epoch. `monitor` may be NULL. */
FL_API FL_CHECKED fl_status fl_dataset_cache(fl_dataset *dataset, int64_t memory,
                                             const fl_monitor *monitor, fl_dataset **out,
                                             fl_error *error);
/* Joins datasets end to end. The result has the columns that all of them have. */
FL_API FL_CHECKED fl_status fl_concat(fl_dataset *const *datasets, size_t count, fl_dataset **out,
                                      fl_error *error);

/* ---- Datasets whose rows change from epoch to epoch
 *
 * The rows go on changing after a step, a limit, a concat or a mix. Take, split and resample
 * instead choose among the fixed rows that fl_dataset_scan gives.
 *
 * Errors and callbacks call a row by the number that it had before resampling. In a mix, the rows
 * are numbered as if the mixed datasets were joined end to end. */

typedef enum fl_stop {
    FL_STOP_SHORTEST = 0, /* stop when any dataset runs out */
    FL_STOP_LONGEST = 1,  /* stop when all have run out; those left keep their proportions */
    FL_STOP_REPEAT = 2,   /* stop when all have been seen once; shorter ones start again */
} fl_stop;

/* Interleaves datasets row by row, giving each a share by its weight. Each dataset is shuffled
 * separately. The result has the columns that all of them have, and `source` (int64), which is the
 * index of the row's dataset. */
FL_API FL_CHECKED fl_status fl_mix(fl_dataset *const *datasets, const double *weights, size_t count,
                                   fl_stop stop, fl_dataset **out, fl_error *error);

/* A part of a mix in which the weights do not change. */
typedef struct fl_phase {
    int64_t first_row;
    const double *weights; /* one for each dataset; some may be 0 */
} fl_phase;

/* Like fl_mix, but makes one long epoch of `rows` rows. Each dataset gives all its rows before any
 * comes again. The phases' first rows must rise from 0. A loader's state loads into any such mix
 * that agrees with its own on the rows that have been handed over. */
FL_API FL_CHECKED fl_status fl_mix_in_phases(fl_dataset *const *datasets, size_t count,
                                             const fl_phase *phases, size_t phase_count,
                                             int64_t rows, fl_dataset **out, fl_error *error);
/* Draws `rows` rows in each epoch, or with FL_AUTO as many as the dataset has. `weights` has
 * `count` items, one for each row of the dataset. */
FL_API FL_CHECKED fl_status fl_dataset_resample(fl_dataset *dataset, const double *weights,
                                                int64_t count, int64_t rows, fl_dataset **out,
                                                fl_error *error);
/* Like fl_dataset_resample, with weights that make every value of a column equally likely. This
 * call reads that column. `monitor` may be NULL. */
FL_API FL_CHECKED fl_status fl_dataset_balance(fl_dataset *dataset, const char *column,
                                               int64_t rows, const fl_monitor *monitor,
                                               fl_dataset **out, fl_error *error);

/* ---- Packing */

typedef struct fl_pack_options {
    size_t struct_size;
    fl_monitor monitor;
    /* "best_fit" (or NULL) cuts no document that fits in a row. "concat" wastes no room. */
    const char *strategy;
    int64_t eos; /* is appended to each document, unless it is FL_AUTO */
    int64_t pad;
    const char *labels_from; /* a column with a label for each token, or NULL for the tokens */
} fl_pack_options;

#define FL_PACK_OPTIONS {.struct_size = sizeof(fl_pack_options), .eos = FL_AUTO}

/* Packs a column of lists of whole numbers into rows of `length` tokens. The result has that
 * column, `position_ids`, `segment_ids` and `labels`, all int64. A shuffle makes new packs in each
 * epoch. This call measures the documents, unless the cache folder has their lengths. `options` may
 * be NULL. */
FL_API FL_CHECKED fl_status fl_dataset_pack(fl_dataset *dataset, const char *column, int64_t length,
                                            const fl_pack_options *options, fl_dataset **out,
                                            fl_error *error);

/* ---- Preprocessors: steps that learn from a table, as scikit-learn's do. They are immutable. */

typedef struct fl_preprocessor fl_preprocessor;

/* Makes a preprocessor from its Python name and its keyword arguments, as fl_step_create does. */
FL_API FL_CHECKED fl_status fl_preprocessor_create(const char *name, const char *options,
                                                   fl_preprocessor **out, fl_error *error);
/* Makes a preprocessor that has all the steps of `parts`, in order. */
FL_API FL_CHECKED fl_status fl_preprocessor_chain(const fl_preprocessor *const *parts, size_t count,
                                                  fl_preprocessor **out, fl_error *error);
/* Makes a preprocessor from one step of a chain. */
FL_API FL_CHECKED fl_status fl_preprocessor_step(const fl_preprocessor *preprocessor, size_t index,
                                                 fl_preprocessor **out, fl_error *error);
FL_API void fl_preprocessor_release(fl_preprocessor *preprocessor);

/* Makes a fitted copy of a preprocessor, in as few passes over the dataset as its steps allow.
 * `monitor` may be NULL. */
FL_API FL_CHECKED fl_status fl_preprocessor_fit(const fl_preprocessor *preprocessor,
                                                fl_dataset *dataset, const fl_monitor *monitor,
                                                fl_preprocessor **out, fl_error *error);
/* Returns the columns that a fitted preprocessor reads. The strings last as long as it does. */
FL_API fl_names fl_preprocessor_columns(const fl_preprocessor *preprocessor);
FL_API FL_CHECKED fl_status fl_preprocessor_transform(const fl_preprocessor *preprocessor,
                                                      fl_dataset *dataset, fl_dataset **out,
                                                      fl_error *error);
/* Transforms one batch, on the calling thread. A column may be absent, as the label is when serving
 * a request, unless a Concatenator needs it. A column of numbers that no step changes shares its
 * memory with `batch`. */
FL_API FL_CHECKED fl_status fl_preprocessor_transform_batch(const fl_preprocessor *preprocessor,
                                                            const fl_batch *batch, fl_batch **out,
                                                            fl_error *error);
/* Writes a preprocessor as JSON, which every later release can read. */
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
    uint64_t key;         /* a seed for the whole call, if the callback is per_batch */
} fl_call;

typedef struct fl_callback {
    size_t struct_size;
    const char *name; /* for messages and the fingerprint */
    void *context;
    /* Fills call->output. On failure it writes error->message. It may blame one row, which a loader
     * can then replace: it fills the rows before that row, and sets error->row to the row's index
     * in the call. When the callback is added to a dataset, `run` is tried on a few sample rows, on
     * the calling thread, to learn its columns. */
    fl_status (*run)(void *context, const fl_call *call, fl_error *error);
    /* Optional. Runs each thread that will call `run`. It must call body(argument) exactly once. */
    void (*host_thread)(void (*body)(void *), void *argument);
    /* Optional. Polled while the sample rows are read. Return true to cancel adding the
     * callback. */
    bool (*interrupted)(void *context);
    /* Optional. Called once, on any thread, when `context` is no longer needed. It is called even
     * if the function that was given this callback fails. */
    void (*release)(void *context);
    fl_names columns; /* what `run` reads; items == NULL: every column */
    fl_names uneven;  /* results whose shape varies, in case the sample rows do not show it */
    int concurrency;  /* how many threads may be in `run` at once, over all loaders */
    bool per_batch;   /* true: one call sees a whole batch; false: any few rows */
} fl_callback;

#define FL_CALLBACK_OPTIONS {.struct_size = sizeof(fl_callback), .concurrency = 1}

/* Merges the callback's columns into the dataset's. */
FL_API FL_CHECKED fl_status fl_dataset_map(fl_dataset *dataset, const fl_callback *callback,
                                           fl_dataset **out, fl_error *error);
/* Makes a dataset of `rows` rows. The callback makes each row from its number. */
FL_API FL_CHECKED fl_status fl_from_callback(int64_t rows, const fl_callback *callback,
                                             fl_dataset **out, fl_error *error);

/* ---- Sending a dataset to another process */

/* Writes a dataset as bytes. They hold the list of files and the pipeline. They do not hold the
 * contents of files, arrays or caches. */
FL_API FL_CHECKED fl_status fl_dataset_save(const fl_dataset *dataset, void **bytes, size_t *size,
                                            fl_error *error);

/* A saved dataset holds only references to its callbacks, arrays and filesystems. A relinker finds
 * them in the process that loads it. Any function may be NULL. A function returns false if it does
 * not know what it is asked for. */
typedef struct fl_relinker {
    size_t struct_size;
    void *context;
    /* `saved_context` is the `context` that the callback had when it was saved, as a number. Sets
     * the callback's `context`, `run`, `host_thread` and `release`. */
    bool (*callback)(void *context, uint64_t saved_context, fl_callback *callback);
    bool (*arrays)(void *context, uint64_t tag, fl_arrays *arrays);
    /* Is asked as `callback` is, for each storage that had a filesystem. Sets all of `filesystem`,
     * whose name must stay the same. */
    bool (*filesystem)(void *context, uint64_t saved_context, fl_filesystem *filesystem);
    /* Is asked only for the table of Python's from_huggingface. Returns a stream of the table, or
     * NULL. The caller releases the stream after loading. The function may replace the tag. */
    struct ArrowArrayStream *(*arrow)(void *context, uint64_t *tag);
} fl_relinker;

#define FL_RELINKER_OPTIONS {.struct_size = sizeof(fl_relinker)}

/* `relinker` may be NULL. */
FL_API FL_CHECKED fl_status fl_dataset_load(const void *bytes, size_t size,
                                            const fl_relinker *relinker, fl_dataset **out,
                                            fl_error *error);

/* ---- The cache folder */

/* The fields before `clear` narrow the choice. By default everything is chosen. */
typedef struct fl_cache_survey_options {
    size_t struct_size;
    fl_names datasets;  /* Only what is kept for the datasets at or under these paths. */
    const char *key;    /* Only the rows that are kept under this key. */
    double unused_days; /* Only what nothing has used for this long. */
    bool clear;         /* Deletes what is chosen, which is safe even while it is in use. */
} fl_cache_survey_options;

#define FL_CACHE_SURVEY_OPTIONS {.struct_size = sizeof(fl_cache_survey_options)}

/* Gives a JSON object with the `folder` and its chosen `entries`. An entry has a `kind`, a
 * `dataset` and a `key` that may be null, its `bytes`, and `last_used` in Unix time. Release it
 * with fl_free. */
FL_API FL_CHECKED fl_status fl_cache_survey(const fl_cache_survey_options *options, char **json,
                                            fl_error *error);

/* ---- Loaders */

typedef struct fl_loader fl_loader;
typedef struct fl_iterator fl_iterator;

typedef enum fl_shuffle {
    FL_SHUFFLE_NONE = 0,
    FL_SHUFFLE_AUTO = 1,   /* global where random access is cheap, else window */
    FL_SHUFFLE_GLOBAL = 2, /* one permutation of all rows */
    FL_SHUFFLE_WINDOW = 3, /* shuffles blocks, then the rows within a window of blocks */
    FL_SHUFFLE_LOCAL = 4,  /* each rank keeps its rows from epoch to epoch */
} fl_shuffle;

/* Your own memory for a loader's batches. These functions may be called on any thread. */
typedef struct fl_allocator {
    void *context;
    void *(*allocate)(void *context, size_t size); /* aligned to 64 bytes; NULL if it has none */
    void (*release)(void *context, void *data, size_t size);
    /* Optional. Called once, after the last call of `allocate` or `release`. It is called even if
     * the loader cannot be created. */
    void (*destroy)(void *context);
} fl_allocator;

/* Has the rows of an uneven column of numbers made into one array, ahead of the trainer.
 *
 * "Padded" pads them to one shape. With the argument "mask", it adds a column of that name.
 * "Jagged" joins them along their first axis, and adds a column NAME.offsets. The first dimension
 * of those two arrays is not the rows: row n is the values from offset n up to offset n + 1. */
typedef struct fl_collation {
    const char *column;
    const char *collator;
    const char *arguments; /* Python's keyword arguments, as a JSON object; may be NULL */
} fl_collation;

typedef struct fl_loader_options {
    size_t struct_size;
    int64_t batch_size; /* per rank */
    fl_names columns;   /* items == NULL: every column */
    fl_shuffle shuffle;
    uint64_t seed;
    bool drop_last;
    bool pad_last;         /* fill the last batch with repeats; adds the column `valid` */
    bool shard;            /* false: this rank reads every row */
    bool replace_bad_rows; /* adds the column `valid` */
    int64_t rank;          /* FL_AUTO: detected */
    int64_t world_size;    /* FL_AUTO: detected */
    int64_t threads;       /* FL_AUTO: this rank's share of the CPUs */
    int64_t prefetch;      /* batches ahead; FL_AUTO: enough to keep the threads busy */
    int64_t memory_limit;  /* bytes; FL_AUTO: a quarter of this rank's share */
    /* How many rows this rank may replace in an epoch. With FL_AUTO, the limit is the fraction
     * `max_error_share` of this rank's rows, rounded up. */
    int64_t max_errors;
    double max_error_share;
    fl_monitor monitor; /* used only during fl_loader_create */
    /* Optional; one use is pinned memory. It is asked for each column that is one array. When it
     * returns NULL, ordinary memory is used. */
    fl_allocator allocator;
    /* If a column of uint8 pixels ends with Normalize or Cast, leaves that step for the caller to
     * do. See fl_loader_scaling. */
    bool defer_scaling;
    /* `columns` may name the masks and the offsets that these add. */
    const fl_collation *collate;
    size_t collate_count;
    /* Optional. The rows of a batch have one value in this column or, if they are arrays, like
     * shapes. fl_loader_create makes a pass over the column, and keeps what it finds in the cache
     * folder. If callbacks make the column, it does that only under `bucket_key`, which must change
     * whenever they do. */
    const char *bucket_by, *bucket_key;
    /* The most values of that column in a batch whose rows are padded to one shape. `batch_size` is
     * then the most rows. FL_AUTO: no limit. */
    int64_t max_size;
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
     .max_error_share = 0.01,                                                                      \
     .max_size = FL_AUTO}

/* Reads "512MB", "1.5 GiB" or "4096" as a number of bytes. */
FL_API FL_CHECKED fl_status fl_parse_size(const char *text, int64_t *bytes, fl_error *error);

/* Checks the options and plans the work. If the shuffle needs it, this call also indexes the files
 * or materialises a table's rows. The loader's threads start when the first batch is asked for. */
FL_API FL_CHECKED fl_status fl_loader_create(fl_dataset *dataset, const fl_loader_options *options,
                                             fl_loader **out, fl_error *error);
/* Stops the loader's threads and frees its memory. Its state and statistics can still be read. This
 * waits half a second for a thread that is stuck in a read or a callback, and then leaves that
 * thread to end by itself. */
FL_API void fl_loader_close(fl_loader *loader);
/* Releases the loader. It is closed once its iterators are released too. Batches stay valid. */
FL_API void fl_loader_release(fl_loader *loader);

typedef struct fl_ranks {
    int64_t rank, world_size;
    int64_t on_machine; /* how many ranks share this machine; FL_AUTO if unknown */
    char origin[40];    /* where these numbers came from, for messages */
} fl_ranks;

/* Looks for the loader's ranks now. A loader also does that when it is created, and when an
 * iteration begins. It looks in its options, then at what a framework has reported, then in RANK
 * and WORLD_SIZE, then in TF_CONFIG. If `framework` is not NULL, the loader remembers it as the
 * framework's report. If the ranks have changed, the loader goes back to where its iteration began,
 * and shares the rest of the epoch among the new ranks. */
FL_API FL_CHECKED fl_status fl_loader_detect_ranks(fl_loader *loader, const fl_ranks *framework,
                                                   fl_ranks *out, fl_error *error);

/* The columns of the loader's batches, in order, with `valid` if the options add it. A field's name
 * lasts as long as the loader, and is NULL past the last column. */
FL_API int fl_loader_column_count(fl_loader *loader);
FL_API fl_field fl_loader_field(fl_loader *loader, int column);
/* The most bytes that one batch will ask of the options' allocator for a column. It is 0 for a
 * column whose size depends on its rows. It can change when the ranks do. */
FL_API int64_t fl_loader_column_bytes(fl_loader *loader, int column);

/* Returns true if the option defer_scaling has left this column unscaled. Its rows are then uint8,
 * and the value v in channel c stands for table[c][v]. The channels lie along `axis` of a row. A
 * table with only one channel applies to every channel. The table lasts as long as the loader. */
FL_API bool fl_loader_scaling(fl_loader *loader, const char *column, int *axis, fl_array *table);

/* Returns the number of batches in a whole epoch, which is the same on every rank. */
FL_API int64_t fl_loader_batches(fl_loader *loader);
FL_API int64_t fl_loader_epoch(fl_loader *loader);
/* Returns a hash of the data, the pipeline and the order. Ranks that agree have equal hashes. */
FL_API uint64_t fl_loader_fingerprint(fl_loader *loader);
/* Goes to the start of an epoch. Naming the current epoch keeps a position that was restored. In a
 * mix that is counted in rows, naming any epoch does so, until the next batch is handed over. */
FL_API FL_CHECKED fl_status fl_loader_set_epoch(fl_loader *loader, int64_t epoch, fl_error *error);

/* Writes the loader's position as JSON. It is the position after `consumed` batches of the latest
 * iteration, or with FL_AUTO after every batch that has been handed over. */
FL_API FL_CHECKED fl_status fl_loader_state(fl_loader *loader, int64_t consumed, char **json,
                                            fl_error *error);
/* Makes the next iteration start at a position that fl_loader_state wrote. The world size and the
 * batch size may have changed since then. */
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

/* Writes the statistics as JSON, and as a report for people to read. `report` may be NULL. */
FL_API FL_CHECKED fl_status fl_loader_stats(fl_loader *loader, char **json, char **report,
                                            fl_error *error);
/* Moves the next warning into warning->message, or returns false if there is none. Poll it after
 * creating a loader and after each fl_iterator_next. */
FL_API bool fl_loader_next_warning(fl_loader *loader, fl_error *warning);

/* Makes an iterator over the rest of the current epoch. The iteration begins at the first
 * fl_iterator_next, which ends any earlier iteration. Once the last batch has been handed over, the
 * loader is in the next epoch. If the iterator is abandoned before then, the next iterator starts
 * where this one started. */
FL_API FL_CHECKED fl_status fl_loader_iterate(fl_loader *loader, fl_iterator **out,
                                              fl_error *error);

/* Makes an iterator over `count` rows from row `first`, in order. Random steps behave as for seed 0
 * and epoch 0. After an error that names a row, the iterator goes on with the next batch. `monitor`
 * is used only during this call, and may be NULL. */
FL_API FL_CHECKED fl_status fl_dataset_scan(fl_dataset *dataset, int64_t first, int64_t count,
                                            int64_t batch_size, const fl_monitor *monitor,
                                            fl_iterator **out, fl_error *error);

/* Returns FL_OK with a batch, FL_END after the last batch, or FL_PENDING once `timeout_ms` have
 * passed. A negative timeout never expires. After an error the loader stays at the failed batch.
 * Threads may share an iterator, and each batch then goes to one of them. */
FL_API FL_CHECKED fl_status fl_iterator_next(fl_iterator *iterator, int timeout_ms, fl_batch **out,
                                             fl_error *error);
/* Like fl_loader_next_warning, but gives only a warning about a row's value, such as a 16-bit image
 * that has turned black. It is meant for scans, whose loader the caller does not have. */
FL_API bool fl_iterator_next_warning(fl_iterator *iterator, fl_error *warning);
/* Looks at a future batch, so that you can start to copy it. `ahead` is the number of batches that
 * come before it, and it may belong to the next epoch. The result has only the columns that are
 * whole arrays, and you must not change them. Peeking does not hand the batch over, and it may
 * never be handed over. Returns FL_PENDING if the batch is not ready. */
FL_API FL_CHECKED fl_status fl_iterator_peek(fl_iterator *iterator, int ahead, fl_batch **out,
                                             fl_error *error);
/* Cancels the work in flight if the iteration is unfinished. */
FL_API void fl_iterator_release(fl_iterator *iterator);

#ifdef __cplusplus
}
#endif

#endif
