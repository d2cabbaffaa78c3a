/* The calls that open sources. */

#include "base/input_limits.h"
#include "base/json.h"
#include "base/numbers.h"
#include "base/threads/cancel_scope.h"
#include "dataset/dataset.h"
#include "sources/videos/videos.h"
#include "steps/video/clip_step.h"

static fl_status take_options(void *defaults, size_t size, const void *given, fl_error *error) {
    FL_TRY(fl_limits_read(error));
    return fl_options_merge(defaults, size, given, error);
}

static fl_status finish(fl_cancel_scope before, fl_status status, fl_source *source,
                        fl_dataset **out, fl_error *error) {
    fl_cancel_scope_swap(before);
    return status == FL_OK ? fl_dataset_from_source(source, out, error) : status;
}

fl_status fl_read_images(fl_names paths, const fl_image_options *given, fl_dataset **out,
                         fl_error *error) {
    fl_image_options options = FL_IMAGE_OPTIONS;
    FL_TRY(take_options(&options, sizeof options, given, error));
    fl_cancel_scope before = fl_cancel_scope_swap((fl_cancel_scope){.monitor = &options.monitor});
    fl_source *source = NULL;
    fl_status status = fl_images_open(paths, &options, &source, error);
    return finish(before, status, source, out, error);
}

/* The clips are decoded by a step, so that the image steps after it can share its pass. */
static fl_status decode_clips(fl_dataset *files, const fl_clip_rule *rule, fl_dataset **out,
                              fl_error *error) {
    static const char *const reads[] = {"video", "path", FL_PLACE_COLUMN};
    fl_step *step;
    FL_TRY(fl_read_clip_create(rule, files->source->storage, &step, error));
    fl_dataset *clips = NULL;
    fl_status status =
        fl_dataset_apply(files, step, (fl_names){reads, FL_COUNT(reads)}, NULL, &clips, error);
    if (status == FL_OK)
        status = fl_dataset_drop(clips, (fl_names){&reads[2], 1}, out, error);
    fl_dataset_release(clips);
    fl_step_release(step);
    return status;
}

fl_status fl_read_videos(fl_names paths, const fl_video_options *given, fl_dataset **out,
                         fl_error *error) {
    fl_video_options options = FL_VIDEO_OPTIONS;
    FL_TRY(take_options(&options, sizeof options, given, error));
    fl_clip_rule rule = {options.frames, options.frame_step, options.fps, options.clips};
    FL_TRY(fl_clip_rule_check(&rule, error));
    const fl_video_module *module;
    FL_TRY(fl_video_module_load(&module, error));
    fl_cancel_scope before = fl_cancel_scope_swap((fl_cancel_scope){.monitor = &options.monitor});
    fl_source *source = NULL;
    fl_status status = fl_videos_open(paths, &rule, &options, &source, error);
    fl_dataset *files;
    FL_TRY(finish(before, status, source, &files, error));
    status = decode_clips(files, &rule, out, error);
    fl_dataset_release(files);
    return status;
}

fl_status fl_read_parquet(fl_names paths, const fl_parquet_options *given, fl_dataset **out,
                          fl_error *error) {
    fl_parquet_options options = FL_PARQUET_OPTIONS;
    FL_TRY(take_options(&options, sizeof options, given, error));
    fl_cancel_scope before = fl_cancel_scope_swap((fl_cancel_scope){.monitor = &options.monitor});
    fl_source *source = NULL;
    fl_status status = fl_parquet_open(paths, &options, &source, error);
    return finish(before, status, source, out, error);
}

fl_status fl_read_csv(fl_names paths, const fl_csv_options *given, fl_dataset **out,
                      fl_error *error) {
    fl_csv_options options = FL_CSV_OPTIONS;
    FL_TRY(take_options(&options, sizeof options, given, error));
    fl_cancel_scope before = fl_cancel_scope_swap((fl_cancel_scope){.monitor = &options.monitor});
    fl_source *source = NULL;
    fl_status status = fl_csv_open(paths, &options, &source, error);
    return finish(before, status, source, out, error);
}

fl_status fl_from_arrow(struct ArrowArrayStream *stream, const fl_monitor *monitor,
                        fl_dataset **out, fl_error *error) {
    fl_cancel_scope before = fl_cancel_scope_swap((fl_cancel_scope){.monitor = monitor});
    fl_source *source = NULL;
    fl_status status = fl_arrow_open(stream, &source, error);
    return finish(before, status, source, out, error);
}

fl_status fl_from_arrays(const fl_arrays *given, fl_dataset **out, fl_error *error) {
    fl_arrays arrays = FL_ARRAYS_OPTIONS;
    FL_TRY(fl_options_merge(&arrays, sizeof arrays, given, error));
    fl_source *source;
    FL_TRY(fl_arrays_open(&arrays, &source, error));
    return fl_dataset_from_source(source, out, error);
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

fl_status fl_read_tar(fl_names paths, const fl_tar_options *given, fl_dataset **out,
                      fl_error *error) {
    fl_tar_options options = FL_TAR_OPTIONS;
    FL_TRY(take_options(&options, sizeof options, given, error));
    fl_cancel_scope before = fl_cancel_scope_swap((fl_cancel_scope){.monitor = &options.monitor});
    fl_source *source = NULL;
    fl_status status = fl_tar_open(paths, &options, &source, error);
    return finish(before, status, source, out, error);
}
