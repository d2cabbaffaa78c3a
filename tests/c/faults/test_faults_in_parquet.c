/* Injects faults into jobs that read Parquet. See jobs.h. */
#include "jobs.h"

static fl_status balance(fl_dataset **dataset) {
    fl_dataset *next;
    FL_TRY(replace_dataset(
        dataset, fl_dataset_balance(*dataset, "kind", FL_AUTO, NULL, &next, &last_error), &next));
    return send_elsewhere(dataset);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        JOB("indexed Parquet", "images.parquet", send_elsewhere, FL_SHUFFLE_GLOBAL),
        JOB("a Parquet table", "table.parquet", balance, FL_SHUFFLE_WINDOW),
        JOB("nested Parquet", "nested.parquet", send_elsewhere, FL_SHUFFLE_GLOBAL),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
