/* Injects faults into jobs that read tar shards. See jobs.h. */
#include "jobs.h"

static fl_status copy_labels(void *context, const fl_call *call, fl_error *error) {
    fl_array labels;
    REQUIRE(fl_batch_array(call->input, 0, &labels));
    return fl_batch_set_array(call->output, "copy", &labels, error);
}

static fl_status map_and_mix(fl_dataset **dataset) {
    fl_callback callback = FL_CALLBACK_OPTIONS;
    callback.run = copy_labels;
    callback.columns = NAMES("cls");
    fl_dataset *next;
    FL_TRY(
        replace_dataset(dataset, fl_dataset_map(*dataset, &callback, &next, &last_error), &next));
    return mix_with_itself(dataset);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        JOB("a mapped and mixed shard", "shard.tar", map_and_mix, FL_SHUFFLE_GLOBAL),
        JOB("a gzipped shard", "shard.tgz", send_elsewhere, FL_SHUFFLE_WINDOW),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
