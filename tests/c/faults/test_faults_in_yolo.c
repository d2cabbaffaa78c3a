/* Injects faults into a job that reads YOLO's label files. See jobs.h. */
#include "jobs.h"

int main(void) {
    const struct CMUnitTest tests[] = {
        JOB("polygons and a background", "images/b", send_elsewhere, FL_SHUFFLE_GLOBAL,
            "{\"annotations\": \"" SAMPLES "yolo\", \"masks\": true}", .format = "yolo"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
