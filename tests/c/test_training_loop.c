/* What a framework's training loop asks of a loader: the rest of the epoch, and a batch's ids. */
#include "doubles.h"
#include "feedline_front.h"
#include "support.h"

static test_store store;

static fl_loader *open_rows(test_rows rows, const fl_loader_options *options) {
    test_store_init(&store);
    fl_dataset *dataset = test_dataset(&store, rows);
    fl_loader *loader = make_loader(dataset, options);
    fl_dataset_release(dataset);
    return loader;
}

static void assert_state(fl_loader *loader, const char *expected) {
    char *json;
    OK(fl_loader_state(loader, FL_AUTO, &json, &last_error));
    assert_string_equal(json, expected);
    fl_free(json);
}

static void a_state_ahead_is_the_state_after_those_batches(void **state) {
    enum { BATCHES = 6 };
    fl_loader_options options = id_options(4, FL_SHUFFLE_GLOBAL);
    fl_loader *loader = open_rows((test_rows){.count = 21}, &options);
    char *ahead[BATCHES + 2];
    for (int count = 0; count < BATCHES + 2; count++)
        OK(fl_loader_state_ahead(loader, count, &ahead[count], &last_error));
    assert_string_equal(ahead[BATCHES + 1], ahead[BATCHES]);
    assert_state(loader, ahead[0]);

    fl_iterator *iterator = make_iterator(loader);
    for (int count = 1; count <= BATCHES; count++) {
        fl_batch_release(next_batch(iterator));
        assert_state(loader, ahead[count]);
    }
    fl_iterator_release(iterator);

    /* The state after the last batch is the start of the next epoch. */
    for (int count = 0; count <= BATCHES; count++) {
        OK(fl_loader_restore(loader, ahead[count], &last_error));
        assert_int_equal(fl_loader_batches_left(loader), BATCHES - count % BATCHES);
    }
    for (int count = 0; count < BATCHES + 2; count++)
        fl_free(ahead[count]);
    fl_loader_release(loader);
}

/* Returns how many of the batch's rows are valid. */
static int64_t check_ids(fl_loader *loader, const fl_batch *batch) {
    fl_array column = column_of(batch, "id");
    const int64_t *values = column.data;
    const bool *valid = column_of(batch, "valid").data;
    int64_t *ids, count, valid_rows = 0;
    OK(fl_loader_latest_ids(loader, &ids, &count, &last_error));
    assert_int_equal(count, column.shape[0]);
    for (int64_t slot = 0; slot < count; slot++) {
        assert_int_equal(ids[slot], valid[slot] ? values[slot] : -1);
        valid_rows += valid[slot];
    }
    fl_free(ids);
    return valid_rows;
}

static void padding_and_replacements_have_no_id(void **state) {
    fl_loader_options options = id_options(4, FL_SHUFFLE_GLOBAL);
    options.columns = NAMES("id", "valid");
    options.pad_last = options.replace_bad_rows = true;
    options.max_errors = 21;
    fl_loader *loader = open_rows((test_rows){.count = 21, .bad_every = 8}, &options);
    int64_t *ids, count, valid_rows = 0;
    FAILS(fl_loader_latest_ids(loader, &ids, &count, &last_error), FL_ERROR_ARGUMENT,
          "has handed over no batch");

    fl_iterator *iterator = make_iterator(loader);
    for (fl_batch *batch; (batch = next_batch(iterator)); fl_batch_release(batch))
        valid_rows += check_ids(loader, batch);
    assert_int_equal(valid_rows, 18); /* Rows 0, 8 and 16 are bad. */
    fl_iterator_release(iterator);
    fl_loader_release(loader);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_state_ahead_is_the_state_after_those_batches),
        cmocka_unit_test(padding_and_replacements_have_no_id),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
