/* Injects faults into a job that reads COCO's annotations. See jobs.h. */
#include "jobs.h"

#define EVERYTHING "\"keypoints\": true, \"masks\": true, \"crowds\": true"

int main(void) {
    const struct CMUnitTest tests[] = {
        JOB("every kind of annotation", "images", send_elsewhere, FL_SHUFFLE_GLOBAL,
            "{\"annotations\": \"" SAMPLES "coco.json\", " EVERYTHING "}", .format = "coco"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
