/* Injects faults into jobs that read CSV. See jobs.h. */
#include "jobs.h"
#include "sources/csv/csv.h"

/* Scales the numbers, and then applies the step that has this name. */
static fl_status scale_and(const char *name, const char *options, fl_dataset **dataset) {
    fl_preprocessor *made[5] = {0};
    char *saved = NULL;
    fl_dataset *next;
    fl_status status = fl_preprocessor_create("StandardScaler", NULL, &made[0], &last_error);
    if (status == FL_OK)
        status = fl_preprocessor_create(name, options, &made[1], &last_error);
    if (status == FL_OK)
        status = fl_preprocessor_chain((const fl_preprocessor **)made, 2, &made[2], &last_error);
    if (status == FL_OK)
        status = fl_preprocessor_fit(made[2], *dataset, NULL, &made[3], &last_error);
    if (status == FL_OK)
        status = fl_preprocessor_save(made[3], &saved, &last_error);
    if (status == FL_OK)
        status = fl_preprocessor_load(saved, &made[4], &last_error);
    if (status == FL_OK)
        status = fl_preprocessor_transform(made[4], *dataset, &next, &last_error);
    fl_free(saved);
    for (size_t i = 0; i < FL_COUNT(made); i++)
        fl_preprocessor_release(made[i]);
    return replace_dataset(dataset, status, &next);
}

static fl_status preprocess(fl_dataset **dataset) {
    return scale_and("OneHotEncoder", NULL, dataset);
}

/* These batches are gathered from the table's cells. */
static fl_status encode_labels(fl_dataset **dataset) {
    return scale_and("LabelEncoder", "{\"column\": \"kind\"}", dataset);
}

/* The second read finds the parse that the first has shared. */
static fl_status read_again(fl_dataset **dataset) {
    fl_dataset *next;
    return replace_dataset(dataset, open_by_name(SAMPLES "table.csv", &next), &next);
}

static int share_small_files(void **state) {
    fl_csv_least_shared_size = 0;
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        JOB("a preprocessed CSV", "table.csv", preprocess, FL_SHUFFLE_GLOBAL),
        JOB("a labelled CSV", "table.csv", encode_labels, FL_SHUFFLE_GLOBAL),
        JOB("a gzipped CSV", "table.csv.gz", send_elsewhere, FL_SHUFFLE_LOCAL,
            "{\"names\": [\"a\", \"\xff\", \"c\"], \"dtypes\": {\"a\": \"int8\"}, \"decimal\": "
            "\".\"}"),
    };
    const struct CMUnitTest sharing[] = {
        JOB("a shared CSV", "table.csv", read_again, FL_SHUFFLE_NONE),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    return failures + cmocka_run_group_tests(sharing, share_small_files, NULL);
}
