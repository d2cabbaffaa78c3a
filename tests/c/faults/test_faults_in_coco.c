/* Injects faults into jobs that read COCO's annotations. See jobs.h. */
#include "jobs.h"

#define EVERYTHING                                                                                 \
    "{\"annotations\": \"" SAMPLES                                                                 \
    "coco.json\", \"keypoints\": true, \"masks\": true, \"crowds\": true}"

static fl_status draw_after_geometry(fl_dataset **dataset) {
    fl_step *step;
    FL_TRY(fl_step_create("Resize", "{\"size\": 30}", &step, &last_error));
    fl_dataset *next;
    fl_status status = fl_dataset_transform_annotated(
        *dataset, "image", &step, 1, "{\"mask\": [\"masks\"], \"mask_dtype\": \"int16\"}", &next,
        &last_error);
    fl_step_release(step);
    FL_TRY(replace_dataset(dataset, status, &next));
    return replace_dataset(dataset, fl_dataset_select(*dataset, NAMES("masks"), &next, &last_error),
                           &next);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        JOB("every kind of annotation", "images", send_elsewhere, FL_SHUFFLE_GLOBAL, EVERYTHING,
            .format = "coco"),
        JOB("moved outlines", "images", draw_after_geometry, FL_SHUFFLE_NONE, EVERYTHING,
            .format = "coco"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
