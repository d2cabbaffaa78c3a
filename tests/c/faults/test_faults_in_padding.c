/* Injects faults into a job whose batch is written by a round of its own. See jobs.h. */
#include "jobs.h"

static fl_status normalise(fl_dataset **dataset) {
    static const char *const steps[][2] = {{"Resize", "{\"size\": 40}"},
                                           {"Normalize", "{\"mean\": 0.5, \"std\": 0.25}"}};
    for (size_t i = 0; i < FL_COUNT(steps); i++) {
        fl_step *step;
        FL_TRY(fl_step_create(steps[i][0], steps[i][1], &step, &last_error));
        fl_dataset *next;
        fl_status status = fl_dataset_transform(*dataset, "image", step, NULL, &next, &last_error);
        fl_step_release(step);
        FL_TRY(replace_dataset(dataset, status, &next));
    }
    return FL_OK;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        JOB("large padded images", "images/a/[01].jpg", normalise, FL_SHUFFLE_NONE, NULL, NULL,
            &(fl_collation){"image", "Padded", "{\"multiple\": 296}"}),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
