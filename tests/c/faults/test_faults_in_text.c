/* Injects faults into jobs that read text, JSON or tokens. See jobs.h. */
#include "jobs.h"

int main(void) {
    const struct CMUnitTest tests[] = {
        JOB("documents of an .idx", "tokens.idx", send_elsewhere, FL_SHUFFLE_GLOBAL, "{}"),
        JOB("documents that end in eos", "tokens.npy", send_elsewhere, FL_SHUFFLE_WINDOW,
            "{\"eos\": 0}"),
        JOB("JSON Lines", "rows.jsonl", send_elsewhere, FL_SHUFFLE_GLOBAL,
            "{\"dtypes\": {\"id\": \"text\", \"chat.score\": \"float32\"}}"),
        JOB("gzipped text", "lines.text.gz", send_elsewhere, FL_SHUFFLE_WINDOW, "{}"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
