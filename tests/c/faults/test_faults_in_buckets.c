/* Injects faults into jobs that have buckets. See jobs.h. */
#include "jobs.h"

int main(void) {
    const struct CMUnitTest tests[] = {
        JOB("padded buckets of one value", "lines.text.gz", mix_with_itself, FL_SHUFFLE_GLOBAL,
            "{}", "text"),
        JOB("buckets of like lengths", "tokens.idx", send_elsewhere, FL_SHUFFLE_GLOBAL, "{}",
            "input_ids", &(fl_collation){"input_ids", "Padded", "{\"mask\": \"real\"}"}),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
