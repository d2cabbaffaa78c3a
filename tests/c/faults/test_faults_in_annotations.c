/* Injects faults into a job whose boxes, labels and masks follow their images. See jobs.h. */
#include "jobs.h"

/* Gives each image two boxes, and makes a grey copy of it its mask. */
static fl_status add_annotations(fl_dataset **dataset) {
    static float corners[2][4] = {{1, 1, 12, 12}, {0, 0, 0, 0}};
    fl_array boxes = {FL_FLOAT32, 2, {2, 4}, corners, sizeof corners};
    fl_batch *values;
    FL_TRY(fl_batch_create(fl_dataset_rows(*dataset), &values, &last_error));
    fl_status status = FL_OK;
    for (int64_t i = 0; status == FL_OK && i < 2 * fl_batch_rows(values); i++)
        status = fl_batch_set_value(values, i % 2 ? "labels" : "boxes", i / 2, &boxes, &last_error);
    fl_dataset *next;
    if (status == FL_OK)
        status = fl_dataset_with_columns(*dataset, values, &next, &last_error);
    fl_batch_release(values);
    FL_TRY(replace_dataset(dataset, status, &next));
    fl_step *grey;
    FL_TRY(fl_step_create("DecodeImage", "{\"mode\": \"L\"}", &grey, &last_error));
    status = fl_dataset_transform(*dataset, "image", grey, "mask", &next, &last_error);
    fl_step_release(grey);
    return replace_dataset(dataset, status, &next);
}

static fl_status follow_annotations(fl_dataset **dataset) {
    static const char *const recipe[][2] = {{"Resize", "{\"size\": 16}"},
                                            {"RandomIoUCrop", NULL},
                                            {"RandomRotation", "{\"degrees\": 9}"},
                                            {"SanitizeBoundingBoxes", NULL}};
    enum { STEPS = sizeof recipe / sizeof *recipe };
    FL_TRY(add_annotations(dataset));
    fl_step *steps[STEPS] = {0};
    fl_status status = FL_OK;
    for (size_t i = 0; status == FL_OK && i < STEPS; i++)
        status = fl_step_create(recipe[i][0], recipe[i][1], &steps[i], &last_error);
    fl_dataset *next;
    if (status == FL_OK)
        status = fl_dataset_transform_annotated(
            *dataset, "image", steps, STEPS,
            "{\"boxes\": \"boxes\", \"labels\": [\"labels\"], \"mask\": \"mask\", "
            "\"mask_dtype\": \"int16\"}",
            &next, &last_error);
    for (size_t i = 0; i < STEPS; i++)
        fl_step_release(steps[i]);
    FL_TRY(replace_dataset(dataset, status, &next));
    return send_elsewhere(dataset);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        JOB("annotations", "images/a/*.png", follow_annotations, FL_SHUFFLE_NONE),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
