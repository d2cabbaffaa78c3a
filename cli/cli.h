/* What the files of the feedline command share. The command uses only the library's public API. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "feedline.h"

enum { EXIT_BAD_DATA = 1, EXIT_TROUBLE = 2 };

#define TRY(call)                                                                                  \
    do {                                                                                           \
        fl_status tried_ = (call);                                                                 \
        if (tried_ != FL_OK)                                                                       \
            return tried_;                                                                         \
    } while (0)

/* The options that apply only to CSV files. NULL and FL_AUTO leave a value to be guessed. */
typedef struct csv_settings {
    const char *delimiter, *decimal, *encoding;
    int64_t header, skip_rows;
} csv_settings;

/* The options that apply only to tokens. NULL and FL_AUTO mean that a value was not given. */
typedef struct token_settings {
    const char *dtype;
    int64_t length, overlap, eos;
} token_settings;

/* What a subcommand does with annotations, which decides how many of them are read. */
typedef enum annotation_use { USES_BOXES, DRAWS_SHAPES, CHECKS_EVERYTHING } annotation_use;

/* The options that apply only to COCO and YOLO. */
typedef struct annotation_settings {
    const char *path;
    int64_t keypoints; /* in each line of YOLO's, or FL_AUTO */
    annotation_use use;
} annotation_settings;

/* The values of the command line's options. */
typedef struct settings {
    bool json;
    const char *transform; /* "train", "eval" or "letterbox"; NULL leaves it to the format */
    const char *output;
    const char *format, *column; /* NULL leaves the value to be guessed */
    csv_settings csv;
    token_settings tokens;
    annotation_settings annotations;
    int64_t size, batch_size, threads, count, seed;
    double seconds;
    bool clear;
    const char *key;
    int64_t unused_days;
    bool checks_arrays; /* Each file is one .npy array. Only `check` reads files in that way. */
} settings;

/* Runs one subcommand, and prints its result. A subcommand that has found and printed bad data
 * returns FL_END. */
typedef fl_status command_function(fl_dataset *dataset, const settings *given, fl_error *error);

command_function run_inspect, run_bench, run_check, run_preview, run_index;

/* Runs a subcommand that opens no dataset. `paths` may be empty. */
typedef fl_status plain_command_function(fl_names paths, const settings *given, fl_error *error);

plain_command_function run_cache;

/* ---- open.c */

/* Shows progress and warnings on standard error. */
extern const fl_monitor terminal_monitor;

/* Lists the formats that --format accepts, in the way that fl_format_name does. */
const char *offered_format(int index);
/* Returns true if every path ends in .npy, and no option says that the files hold tokens. */
bool names_arrays(fl_names paths, const settings *given);
/* Without --format, the format is guessed from the first path. Either way, `format` is set. */
fl_status open_dataset(fl_names paths, settings *given, fl_dataset **out, fl_error *error);
/* Returns true if the rows are JSON or text, and --column has not named any images in them. */
bool reads_plain_rows(const settings *given);
/* Returns true if the rows are images with boxes. */
bool reads_annotations(const settings *given);
/* Returns true if the dataset has this column, with a single value of this dtype in each row. */
bool has_column(const fl_dataset *dataset, const char *name, fl_dtype dtype);
/* Replaces `dataset` with a dataset that has the column `image`, and also `path` and `label` if
 * there are such values. `column` names the images, or their paths or URLs. If `column` is NULL, it
 * is guessed. */
fl_status keep_images(fl_dataset **dataset, const char *column, fl_error *error);

/* ---- pipeline.c */

/* Replaces `dataset` with a dataset that applies this step to the column `image`. */
fl_status add_step(fl_dataset **dataset, const char *name, const char *arguments, fl_error *error);
/* Makes a dataset that applies the steps of given->transform, and then `last_step`. Any annotations
 * follow the image. */
fl_status add_transform(fl_dataset *dataset, const settings *given, const char *last_step,
                        const char *last_arguments, fl_dataset **out, fl_error *error);
/* Waits for the next batch, and prints the loader's warnings meanwhile. */
fl_status next_batch(fl_loader *loader, fl_iterator *iterator, fl_batch **out, fl_error *error);
/* Returns a row's value in a column, or a zeroed array if there is no such column. */
fl_array value_of(const fl_batch *batch, const char *column, int64_t row);
/* Returns a copy of a row's path, which the caller frees; or NULL if the row has no path. */
char *copy_path(const fl_batch *batch, int64_t row);

/* ---- draw.c */

typedef struct colour {
    uint8_t levels[3]; /* red, green and blue */
} colour;

colour colour_of_class(int64_t label);
/* Draws on the row's `image`, which must be square and RGB, with its channels last. */
void draw_annotations(const fl_batch *batch, int64_t row);

/* ---- output.c */

/* Prints text that may hold any bytes, as a file's name may. Control characters, and bytes that are
 * not UTF-8, are written as \xNN. */
void print_text(FILE *stream, const char *text);
/* Makes a JSON string. Text that is not UTF-8 is escaped first, as print_text would escape it. */
json_t *json_text(const char *text);
/* Makes a JSON list of a box's four numbers. */
json_t *json_box(const float box[4]);
/* Prints the value, and releases it. */
fl_status print_json(json_t *value, fl_error *error);
/* Prints "feedline: KIND: MESSAGE" on standard error. */
void print_message(const char *kind, const char *message);

/* Draws a progress bar on standard error, if that is a terminal. If `total` is 0, shows a count of
 * files instead. */
void show_progress(const char *doing, double done, double total);
void clear_progress(void);
double now_in_seconds(void);

/* Fills in `error`, and returns `status`. */
fl_status fail(fl_error *error, fl_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
