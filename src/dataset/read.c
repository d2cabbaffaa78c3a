/* The calls that open files. */
#include "base/interrupt.h"
#include "dataset/dataset.h"

static fl_status finish(fl_watch before, fl_status status, fl_source *source, fl_dataset **out,
                        fl_error *error) {
    fl_watch_swap(before);
    return status == FL_OK ? fl_dataset_from_source(source, out, error) : status;
}

fl_status fl_read_images(fl_names paths, const fl_image_options *given, fl_dataset **out,
                         fl_error *error) {
    fl_image_options options = FL_IMAGE_OPTIONS;
    FL_TRY(fl_options_merge(&options, sizeof options, given, error));
    fl_watch before = fl_watch_swap((fl_watch){.monitor = &options.monitor});
    fl_source *source = NULL;
    fl_status status = fl_images_open(paths, &options, &source, error);
    return finish(before, status, source, out, error);
}

fl_status fl_read_parquet(fl_names paths, const fl_parquet_options *given, fl_dataset **out,
                          fl_error *error) {
    fl_parquet_options options = FL_PARQUET_OPTIONS;
    FL_TRY(fl_options_merge(&options, sizeof options, given, error));
    fl_watch before = fl_watch_swap((fl_watch){.monitor = &options.monitor});
    fl_source *source = NULL;
    fl_status status = fl_parquet_open(paths, &options, &source, error);
    return finish(before, status, source, out, error);
}

fl_status fl_read_tar(fl_names paths, const fl_tar_options *given, fl_dataset **out,
                      fl_error *error) {
    fl_tar_options options = FL_TAR_OPTIONS;
    FL_TRY(fl_options_merge(&options, sizeof options, given, error));
    fl_watch before = fl_watch_swap((fl_watch){.monitor = &options.monitor});
    fl_source *source = NULL;
    fl_status status = fl_tar_open(paths, &options, &source, error);
    return finish(before, status, source, out, error);
}
