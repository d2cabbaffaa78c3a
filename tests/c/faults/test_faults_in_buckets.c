/* Injects faults into jobs that have buckets. See jobs.h. */
#include "jobs.h"

int main(void) {
    const struct CMUnitTest tests[] = {
        JOB("buckets of one value", "lines.text.gz", mix_with_itself, FL_SHUFFLE_GLOBAL, "{}",
            "text"),
        JOB("buckets of like lengths", "tokens.idx", send_elsewhere, FL_SHUFFLE_GLOBAL, "{}",
            "input_ids"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
