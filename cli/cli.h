/* The feedline command. It uses nothing but the public API. */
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

typedef struct settings {
    bool json;
    const char *transform; /* "train" or "eval" */
    const char *output;
    const char *format, *column; /* NULL: guessed */
    fl_csv_options csv;
    int64_t size, batch_size, threads, count, seed;
    double seconds;
} settings;

/* Each prints its result. One that finds bad data has printed that too, and returns FL_END. */
typedef fl_status command_function(fl_dataset *dataset, const settings *given, fl_error *error);

command_function run_inspect, run_bench, run_check, run_preview, run_index;

/* ---- open.c */

extern const fl_monitor terminal_monitor;

fl_status open_dataset(fl_names paths, const settings *given, fl_dataset **out, fl_error *error);
/* With one value in each row. */
bool has_column(const fl_dataset *dataset, const char *name, fl_dtype dtype);
/* Replaces `dataset` with its images as `image`, and its `path` and `label` if it has any. */
fl_status keep_images(fl_dataset **dataset, const char *column, fl_error *error);

/* ---- pipeline.c */

/* Replaces `dataset` with one that has this step on its images. */
fl_status add_step(fl_dataset **dataset, const char *name, const char *arguments, fl_error *error);
/* The dataset with the crops and flips of given->transform, and then one more step. */
fl_status add_transform(fl_dataset *dataset, const settings *given, const char *last_step,
                        const char *last_arguments, fl_dataset **out, fl_error *error);
/* The next batch, with the loader's warnings shown on the way. */
fl_status next_batch(fl_loader *loader, fl_iterator *iterator, fl_batch **out, fl_error *error);
/* A copy of a row's path, or NULL. */
char *copy_path(const fl_batch *batch, int64_t row);

/* ---- output.c */

/* File names can hold anything: control characters and bytes that are not UTF-8 become \xNN. */
void print_text(FILE *stream, const char *text);
json_t *json_text(const char *text);
/* Prints and releases the value. */
fl_status print_json(json_t *value, fl_error *error);
void print_message(const char *kind, const char *message);

/* A line on standard error, if that is a terminal. Without a total it is a count. */
void show_progress(const char *doing, double done, double total);
void clear_progress(void);
double now_in_seconds(void);

fl_status fail(fl_error *error, fl_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
