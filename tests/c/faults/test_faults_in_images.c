/* Injects faults into jobs that read images or video. See jobs.h. */
#include "jobs.h"

static fl_status add_step(fl_dataset **dataset, const char *column, const char *name,
                          const char *arguments) {
    fl_step *step;
    FL_TRY(fl_step_create(name, arguments, &step, &last_error));
    fl_dataset *next;
    fl_status status = fl_dataset_transform(*dataset, column, step, NULL, &next, &last_error);
    fl_step_release(step);
    return replace_dataset(dataset, status, &next);
}

static fl_status augment(fl_dataset **dataset) {
    FL_TRY(add_step(dataset, "image", "RandomResizedCrop", "{\"size\": 8}"));
    FL_TRY(add_step(dataset, "image", "RandAugment", NULL));
    return add_step(dataset, "image", "Normalize", "{\"mean\": 0.5, \"std\": 0.25}");
}

static fl_status augment_as_timm(fl_dataset **dataset) {
    FL_TRY(add_step(dataset, "image", "Resize",
                    "{\"size\": [8, 8], \"interpolation\": [\"lanczos\", \"bicubic\"]}"));
    FL_TRY(add_step(dataset, "image", "TimmAugment", "{\"config\": \"rand-n4-p1-t3aw\"}"));
    return add_step(dataset, "image", "TimmMixup", "{\"cutmix_alpha\": 1, \"mode\": \"elem\"}");
}

/* The choice is made but not applied, because the loader would try a random step on some rows. */
static fl_status resize_to_buckets(fl_dataset **dataset) {
    static const char arguments[] =
        "{\"transforms\": [[[\"RandomShortestSize\", {\"min_size\": 8}]], []], \"p\": [2, 1]}";
    fl_step *choice;
    FL_TRY(fl_step_create("RandomChoice", arguments, &choice, &last_error));
    fl_step_release(choice);
    return add_step(dataset, "image", "ResizeToBucket", "{\"area\": 64, \"multiple\": 2}");
}

static fl_status download_and_cache(fl_dataset **dataset) {
    fl_dataset *next;
    FL_TRY(add_step(dataset, "path", "Download", NULL));
    return replace_dataset(dataset, fl_dataset_cache(*dataset, 0, NULL, &next, &last_error), &next);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        JOB("augmented images", "images", augment, FL_SHUFFLE_GLOBAL),
        JOB("timm's recipe", "images", augment_as_timm, FL_SHUFFLE_GLOBAL),
        JOB("TIFF, GIF and PGM", "rasters/*", augment, FL_SHUFFLE_NONE),
        JOB("buckets from headers", "images/a/1.jpg", resize_to_buckets, FL_SHUFFLE_GLOBAL, NULL,
            "image"),
        JOB("cached downloads", "images/*/*.jpg", download_and_cache, FL_SHUFFLE_NONE),
        JOB("fed rows", "images", send_elsewhere, .is_fed = true),
        JOB("clips", "clip.mp4", send_elsewhere, FL_SHUFFLE_NONE,
            "{\"frames\": 3, \"clips\": \"all\"}"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
