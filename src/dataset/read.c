/* The public calls that make a dataset from a source. */

#include "base/input_limits.h"
#include "base/json.h"
#include "base/numbers.h"
#include "base/threads/cancel_scope.h"
#include "dataset/dataset.h"
#include "feedline_front.h"
#include "sources/csv/csv.h"
#include "sources/list.h"
#include "sources/memory/memory.h"
#include "sources/parquet/parquet.h"
#include "sources/tar/tar.h"
#include "sources/videos/videos.h"
#include "sources/whole_files/whole_files.h"

/* ---- Any format */

static fl_source_finisher *find_finisher(const fl_source_class *class) {
#define NO_ENTRY(class)
#define ENTRY(class, function) {&(class), function},
    static const struct {
        const fl_source_class *class;
        fl_source_finisher *finisher;
    } entries[] = {FL_SOURCE_LIST(NO_ENTRY, ENTRY)};
    for (size_t i = 0; i < FL_COUNT(entries); i++)
        if (entries[i].class == class)
            return entries[i].finisher;
    return NULL;
}

/* Makes the user's dataset from a source that was just opened. Takes ownership of the source, even
 * on failure. */
static fl_status make_dataset(fl_source *source, fl_dataset **out, fl_error *error) {
    fl_source_finisher *finisher = find_finisher(source->class);
    if (!finisher)
        return fl_dataset_from_source(source, out, error);
    fl_dataset *rows;
    FL_TRY(fl_dataset_from_source(source, &rows, error));
    fl_status status = finisher(rows, out, error);
    fl_dataset_release(rows);
    return status;
}

/* Reads the limits on input from the environment, and lays the caller's options over `defaults`. */
static fl_status take_options(void *defaults, size_t size, const void *given, fl_error *error) {
    FL_TRY(fl_limits_read(error));
    return fl_options_merge(defaults, size, given, error);
}

fl_status fl_read(const char *format, fl_names paths, const char *arguments,
                  const fl_read_options *given, fl_dataset **out, fl_error *error) {
    fl_read_options options = FL_READ_OPTIONS;
    FL_TRY(take_options(&options, sizeof options, given, error));
    const fl_source_class *class;
    FL_TRY(fl_format_find(format, &class, error));
    fl_open_context context = {.storage = options.storage, .monitor = &options.monitor};
    fl_source *source;
    FL_TRY(fl_source_open(class, paths, arguments, &context, &source, error));
    fl_cancel_scope before = fl_cancel_scope_swap((fl_cancel_scope){.monitor = &options.monitor});
    fl_status status = make_dataset(source, out, error);
    fl_cancel_scope_swap(before);
    return status;
}

fl_status fl_dataset_csv_dialects(const fl_dataset *dataset, char **json, fl_error *error) {
    while (dataset->child_count == 1)
        dataset = dataset->children[0];
    const fl_source *source = dataset->source;
    json_t *files =
        source && source->class->explain ? source->class->explain(source) : json_array();
    char *text = fl_json_write(files, 0);
    json_decref(files);
    if (!text)
        return FL_OUT_OF_MEMORY(error);
    *json = text;
    return FL_OK;
}

/* ---- The calls that take a struct in place of JSON. A new format needs no such call. */

/* Puts the monitor in the thread's cancel scope. Returns the scope for end_opening to restore. */
static fl_cancel_scope begin_opening(const fl_monitor *monitor) {
    return fl_cancel_scope_swap((fl_cancel_scope){.monitor = monitor});
}

static fl_status end_opening(fl_cancel_scope before, fl_status status, fl_source *source,
                             fl_dataset **out, fl_error *error) {
    fl_cancel_scope_swap(before);
    return status == FL_OK ? make_dataset(source, out, error) : status;
}

fl_status fl_read_images(fl_names paths, const fl_image_options *given, fl_dataset **out,
                         fl_error *error) {
    fl_image_options options = FL_IMAGE_OPTIONS;
    FL_TRY(take_options(&options, sizeof options, given, error));
    fl_cancel_scope before = begin_opening(&options.monitor);
    fl_source *source = NULL;
    fl_status status = fl_images_open(paths, &options, &source, error);
    return end_opening(before, status, source, out, error);
}

fl_status fl_read_videos(fl_names paths, const fl_video_options *given, fl_dataset **out,
                         fl_error *error) {
    fl_video_options options = FL_VIDEO_OPTIONS;
    FL_TRY(take_options(&options, sizeof options, given, error));
    fl_cancel_scope before = begin_opening(&options.monitor);
    fl_source *source = NULL;
    fl_status status = fl_videos_open(paths, &options, &source, error);
    return end_opening(before, status, source, out, error);
}

fl_status fl_read_parquet(fl_names paths, const fl_parquet_options *given, fl_dataset **out,
                          fl_error *error) {
    fl_parquet_options options = FL_PARQUET_OPTIONS;
    FL_TRY(take_options(&options, sizeof options, given, error));
    fl_cancel_scope before = begin_opening(&options.monitor);
    fl_source *source = NULL;
    fl_status status = fl_parquet_open(paths, &options, &source, error);
    return end_opening(before, status, source, out, error);
}

fl_status fl_read_csv(fl_names paths, const fl_csv_options *given, fl_dataset **out,
                      fl_error *error) {
    fl_csv_options options = FL_CSV_OPTIONS;
    FL_TRY(take_options(&options, sizeof options, given, error));
    fl_cancel_scope before = begin_opening(&options.monitor);
    fl_source *source = NULL;
    fl_status status = fl_csv_open(paths, &options, &source, error);
    return end_opening(before, status, source, out, error);
}

fl_status fl_read_tar(fl_names paths, const fl_tar_options *given, fl_dataset **out,
                      fl_error *error) {
    fl_tar_options options = FL_TAR_OPTIONS;
    FL_TRY(take_options(&options, sizeof options, given, error));
    fl_cancel_scope before = begin_opening(&options.monitor);
    fl_source *source = NULL;
    fl_status status = fl_tar_open(paths, &options, &source, error);
    return end_opening(before, status, source, out, error);
}

fl_status fl_from_arrow(struct ArrowArrayStream *stream, const fl_monitor *monitor,
                        fl_dataset **out, fl_error *error) {
    FL_TRY(fl_limits_read(error));
    fl_cancel_scope before = begin_opening(monitor);
    fl_source *source = NULL;
    fl_status status = fl_arrow_open(stream, &source, error);
    return end_opening(before, status, source, out, error);
}

fl_status fl_from_linked_arrow(struct ArrowArrayStream *stream, uint64_t tag, fl_names classes,
                               const fl_monitor *monitor, fl_dataset **out, fl_error *error) {
    fl_cancel_scope before = begin_opening(monitor);
    fl_source *source = NULL;
    fl_status status = fl_linked_arrow_open(stream, tag, classes, &source, error);
    return end_opening(before, status, source, out, error);
}

fl_status fl_from_arrays(const fl_arrays *given, fl_dataset **out, fl_error *error) {
    fl_arrays arrays = FL_ARRAYS_OPTIONS;
    FL_TRY(fl_options_merge(&arrays, sizeof arrays, given, error));
    fl_source *source;
    FL_TRY(fl_arrays_open(&arrays, &source, error));
    return make_dataset(source, out, error);
}
