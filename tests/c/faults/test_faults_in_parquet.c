/* Injects faults into jobs that read Parquet. See jobs.h. */
#include "jobs.h"

/* Adds a column of text, and hashes it beside the file's own text and lists. */
static fl_status hash_columns(fl_dataset **dataset) {
    fl_batch *words;
    FL_TRY(fl_batch_create(fl_dataset_rows(*dataset), &words, &last_error));
    fl_status status = FL_OK;
    for (int64_t row = 0; status == FL_OK && row < fl_batch_rows(words); row++)
        status = fl_batch_set_value(
            words, "word", row,
            &(fl_array){FL_TEXT, .data = (char[]){"abc"}, .size = (size_t)row % 4}, &last_error);
    fl_dataset *next;
    if (status == FL_OK)
        status = fl_dataset_with_columns(*dataset, words, &next, &last_error);
    fl_batch_release(words);
    FL_TRY(replace_dataset(dataset, status, &next));
    fl_preprocessor *encoder;
    FL_TRY(fl_preprocessor_create("HashEncoder",
                                  "{\"buckets\": 99, \"columns\": [\"kind\", \"list\", \"word\"]}",
                                  &encoder, &last_error));
    status = fl_preprocessor_transform(encoder, *dataset, &next, &last_error);
    fl_preprocessor_release(encoder);
    FL_TRY(replace_dataset(dataset, status, &next));
    return send_elsewhere(dataset);
}

static fl_status balance(fl_dataset **dataset) {
    fl_dataset *next;
    FL_TRY(replace_dataset(
        dataset, fl_dataset_balance(*dataset, "kind", FL_AUTO, NULL, &next, &last_error), &next));
    return send_elsewhere(dataset);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        JOB("indexed Parquet", "images.parquet", send_elsewhere, FL_SHUFFLE_GLOBAL),
        JOB("a hashed table", "table.parquet", hash_columns, FL_SHUFFLE_WINDOW),
        JOB("a Parquet table", "table.parquet", balance, FL_SHUFFLE_WINDOW),
        JOB("nested Parquet", "nested.parquet", send_elsewhere, FL_SHUFFLE_GLOBAL),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
