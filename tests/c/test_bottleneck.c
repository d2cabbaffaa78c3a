/* The verdict and the advice of a loader's statistics, for times that are made up.
 * tests/python/advice/test_stats.py follows the advice. */
#include <string.h>

#include "base/clock.h"
#include "loader/bottleneck.h"
#include "loader/loader.h"
#include "support.h"

/* A loader that has kept its trainer waiting for three quarters of the time. */
typedef struct slow_run {
    fl_loader *loader;
    fl_plan plan;
    fl_stats stats;
    fl_stats_view view;
} slow_run;

static slow_run run;

static void begin(fl_cause cause) {
    fl_dataset *dataset;
    OK(open_by_name(SAMPLES "images.parquet", &dataset));
    add_image_step(&dataset, "Resize", "{\"size\": [4, 4]}");
    fl_loader_options options = FL_LOADER_OPTIONS;
    options.batch_size = 1;
    options.columns = NAMES("image");
    run =
        (slow_run){.loader = make_loader(dataset, &options),
                   .stats = {.batches = 10, .elapsed = 4 * FL_SECOND, .total_wait = 3 * FL_SECOND}};
    fl_dataset_release(dataset);
    const fl_engine_settings *settings = &run.loader->settings;
    run.plan = *settings->job.plan;
    run.view = (fl_stats_view){.stats = &run.stats,
                               .pacing = &settings->pacing,
                               .plan = &run.plan,
                               .layout = settings->job.layout};
    run.view.engine.blame[cause] = run.stats.total_wait;
}

static int end(void **state) {
    fl_loader_release(run.loader);
    return 0;
}

static void assert_advice(const char *name, const char *words) {
    fl_bottleneck found = fl_bottleneck_find(&run.view);
    assert_string_equal(found.name, name);
    if (!strstr(found.advice, words))
        fail_msg("\"%s\" lacks \"%s\"", found.advice, words);
}

static void decoding_is_told_by_what_is_decoded(void **state) {
    begin(FL_CAUSE_ENGINE_THREADS);
    assert_advice("decode", "more CPUs and threads, or store smaller images.");
    run.stats.totals.counters[FL_FRAMES_DECODED] = 1;
    assert_advice("decode", "smaller frames or more key frames.");
    run.stats.totals.times[FL_STAGE_TRANSFORM] = FL_SECOND;
    assert_advice("decode", "use cheaper steps");
}

static void storage_is_not_blamed_for_blocks_that_are_read_again(void **state) {
    begin(FL_CAUSE_STORAGE);
    assert_advice("storage", "faster or nearer storage, or raise threads");
    run.view.rereads_blocks = true;
    assert_advice("storage", "raise memory_limit or call materialize()");
}

static void a_lack_of_memory_holds_decoding_back(void **state) {
    begin(FL_CAUSE_MEMORY);
    assert_advice("decode", "raise memory_limit or lower batch_size.");
}

static void a_slow_hand_over_outweighs_the_engine(void **state) {
    begin(FL_CAUSE_STORAGE);
    run.stats.total_hand_over = 2 * FL_SECOND;
    assert_advice("hand_over", "each batch has a fixed cost, so raise batch_size.");
    run.stats.totals.times[FL_STAGE_CALLBACK] = 3 * FL_SECOND;
    assert_advice("python", "pass workers");
}

static fl_status never_exchange(fl_workers *workers, fl_exchange *exchange, fl_error *error) {
    return FL_REFUSE(error, "these actors make no batches");
}

static void functions_are_sent_to_workers_and_then_to_more(void **state) {
    begin(FL_CAUSE_STEP_EXECUTOR);
    assert_advice("python",
                  "pass workers, use built-in steps or map_batches, or raise concurrency");

    fl_workers_class class = {.name = "workers"};
    fl_workers workers = {.class = &class, .count = 2, .up = 2};
    run.plan.workers = &workers;
    assert_advice("python",
                  "about 6 more, or 8 in all, to keep up with the trainer; raise workers");
    class.exchange = never_exchange;
    assert_advice("workers", "raise their count");
    workers.count = 3;
    assert_advice("workers", "no room for those that are not up, so add nodes");
    run.plan.workers = NULL;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(decoding_is_told_by_what_is_decoded, end),
        cmocka_unit_test_teardown(storage_is_not_blamed_for_blocks_that_are_read_again, end),
        cmocka_unit_test_teardown(a_lack_of_memory_holds_decoding_back, end),
        cmocka_unit_test_teardown(a_slow_hand_over_outweighs_the_engine, end),
        cmocka_unit_test_teardown(functions_are_sent_to_workers_and_then_to_more, end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
