/* Injects faults into jobs that make wide pixels. See jobs.h. */
#include "jobs.h"

static fl_status add_settled_step(fl_dataset **dataset, const char *name, const char *arguments) {
    fl_step *step, *settled = NULL;
    FL_TRY(fl_step_create(name, arguments, &step, &last_error));
    fl_dataset *next;
    fl_status status = fl_step_settle(step, *dataset, "image", NULL, &settled, &last_error);
    if (status == FL_OK)
        status = fl_dataset_transform(*dataset, "image", settled, NULL, &next, &last_error);
    fl_step_release(settled);
    fl_step_release(step);
    return replace_dataset(dataset, status, &next);
}

static fl_status decode_raw(fl_dataset **dataset) {
    FL_TRY(add_settled_step(dataset, "DecodeImage", "{\"mode\": \"raw\", \"dtype\": \"uint16\"}"));
    FL_TRY(add_settled_step(dataset, "Resize", "{\"size\": 8}"));
    return add_settled_step(dataset, "Pad", "{\"padding\": 1, \"fill\": [1, 2, 999]}");
}

static fl_status decode_npy(fl_dataset **dataset) {
    FL_TRY(add_settled_step(dataset, "DecodeNpy", "{\"dtype\": \"float32\", \"shape\": [4, 3]}"));
    return add_settled_step(dataset, "Normalize", "{\"mean\": 1, \"std\": 2}");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        JOB("raw samples", "images/a/0.jpg", decode_raw, FL_SHUFFLE_NONE),
        JOB("an .npy image", "depths.npy", decode_npy, FL_SHUFFLE_NONE),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
