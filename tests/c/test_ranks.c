/* Loaders as the ranks of a job: finding them, and mixing and resampling across them. */
#include <math.h>
#include <stdlib.h>

#include "doubles.h"
#include "support.h"

static test_store store;

static int start_clean(void **state) {
    static const char *const names[] = {"RANK",      "WORLD_SIZE",  "LOCAL_WORLD_SIZE",
                                        "TF_CONFIG", "MASTER_ADDR", "SLURM_STEP_TASKS_PER_NODE"};
    for (size_t i = 0; i < FL_COUNT(names); i++)
        unsetenv(names[i]);
    test_store_init(&store);
    return 0;
}

static fl_loader *hundred_rows(void) {
    fl_dataset *dataset = test_dataset(&store, (test_rows){.count = 100});
    fl_loader_options options = id_options(5, FL_SHUFFLE_LOCAL);
    fl_loader *loader = make_loader(dataset, &options);
    fl_dataset_release(dataset);
    return loader;
}

static void assert_ranks(fl_loader *loader, const fl_ranks *framework, fl_ranks expected) {
    fl_ranks found;
    OK(fl_loader_detect_ranks(loader, framework, &found, &last_error));
    assert_memory_equal(&found, &expected, offsetof(fl_ranks, origin));
    assert_string_equal(found.origin, expected.origin);
}

static void tf_config_names_the_chief_and_the_workers(void **state) {
#define CONFIG(type, index)                                                                        \
    "{\"cluster\": {\"worker\": [\"a:2\", \"ab:1\", \"a:3\"], \"chief\": [\"a:1\"], \"ps\": "      \
    "[\"a:9\"]}, \"task\": {\"type\": \"" type "\", \"index\": " #index "}}"
    static const struct {
        const char *config;
        fl_ranks ranks;
    } cases[] = {
        {CONFIG("chief", 0), {0, 4, 3, "TF_CONFIG"}},
        {CONFIG("worker", 1), {2, 4, 1, "TF_CONFIG"}},
        {CONFIG("worker", "2"), {3, 4, 3, "TF_CONFIG"}},
        {CONFIG("evaluator", 0), {0, 1, 1, ""}},
        {"{}", {0, 1, 1, ""}},
    };
    for (size_t i = 0; i < FL_COUNT(cases); i++) {
        setenv("TF_CONFIG", cases[i].config, 1);
        fl_loader *loader = hundred_rows();
        assert_ranks(loader, NULL, cases[i].ranks);
        fl_loader_release(loader);
    }
    fl_loader *loader = hundred_rows();
    fl_ranks found;
    setenv("TF_CONFIG", CONFIG("worker", 3), 1);
    FAILS(fl_loader_detect_ranks(loader, NULL, &found, &last_error), FL_ERROR_ARGUMENT,
          "TF_CONFIG says that this is rank 4 of 4");
    setenv("TF_CONFIG", "{'cluster': 1}", 1);
    FAILS(fl_loader_detect_ranks(loader, NULL, &found, &last_error), FL_ERROR_ARGUMENT,
          "TF_CONFIG is not JSON");
    fl_loader_release(loader);
}

static void a_machine_is_divided_among_its_ranks(void **state) {
    fl_loader *loader = hundred_rows();
    int64_t alone = statistic(loader, "memory_limit_bytes");
    fl_ranks framework = {1, 10, FL_AUTO, "test"};
    assert_ranks(loader, &framework, (fl_ranks){1, 10, 1, "test"});
    setenv("SLURM_STEP_TASKS_PER_NODE", "5(x2)", 1);
    assert_ranks(loader, NULL, (fl_ranks){1, 10, 5, "test"});
    setenv("MASTER_ADDR", "localhost", 1);
    assert_ranks(loader, NULL, (fl_ranks){1, 10, 10, "test"});
    setenv("LOCAL_WORLD_SIZE", "2", 1);
    assert_ranks(loader, NULL, (fl_ranks){1, 10, 2, "test"});
    assert_int_equal(statistic(loader, "memory_limit_bytes"), alone / 2);
    fl_loader_release(loader);
}

static void ranks_that_are_given_share_their_machine_too(void **state) {
    setenv("SLURM_STEP_TASKS_PER_NODE", "4", 1);
    fl_dataset *dataset = test_dataset(&store, (test_rows){.count = 100});
    fl_loader_options options = id_options(5, FL_SHUFFLE_NONE);
    options.rank = 1;
    options.world_size = 8;
    fl_loader *loader = make_loader(dataset, &options);
    assert_ranks(loader, NULL, (fl_ranks){1, 8, 4, "the arguments"});
    fl_loader_release(loader);
    fl_dataset_release(dataset);
}

static void a_job_that_starts_after_its_loader_is_followed(void **state) {
    fl_vector ids = {0}, peeked = {0};
    fl_loader *first = hundred_rows();
    collect(first, "id", 3, &ids);
    char *saved;
    OK(fl_loader_state(first, FL_AUTO, &saved, &last_error));
    fl_loader_release(first);
    for (int rank = 0; rank < 2; rank++) {
        start_clean(NULL);
        fl_loader *loader = hundred_rows();
        OK(fl_loader_restore(loader, saved, &last_error));
        collect(loader, "id", rank, &peeked);
        setenv("WORLD_SIZE", "2", 1);
        uint64_t hash;
        FAILS(try_hash_epoch(loader, &hash), FL_ERROR_ARGUMENT, "RANK is not set");
        setenv("RANK", rank ? "1" : "0", 1);
        collect(loader, "id", INT64_MAX, &ids);
        assert_int_equal(fl_loader_batches(loader), 10);
        unsetenv("RANK");
        OK(try_hash_epoch(loader, &hash));
        assert_ranks(loader, NULL, (fl_ranks){rank, 2, 1, "RANK and WORLD_SIZE"});
        fl_loader_release(loader);
    }
    assert_each_once(&ids, 100);
    fl_free(saved);
    fl_vector_free(&ids);
    fl_vector_free(&peeked);
}

static void run_rank(fl_dataset *dataset, fl_shuffle shuffle, int64_t rank, int64_t epoch,
                     fl_vector *ids) {
    fl_loader_options options = id_options(64, shuffle);
    options.rank = rank;
    options.world_size = 4;
    fl_loader *loader = one_epoch(dataset, &options, &fl_system_allocator);
    OK(fl_loader_set_epoch(loader, epoch, &last_error));
    collect(loader, "id", INT64_MAX, ids);
    fl_loader_release(loader);
}

enum { BLOCK = 50, SMALL = 4000, LARGE = 16000 };

static fl_dataset *mix_of_blocks(fl_stop stop) {
    fl_dataset *parts[] = {
        test_dataset(&store, (test_rows){.count = SMALL, .block_rows = BLOCK}),
        test_dataset(&store, (test_rows){.first = SMALL, .count = LARGE, .block_rows = BLOCK}),
    };
    fl_dataset *mix;
    OK(fl_mix(parts, (double[]){1, 1}, 2, stop, &mix, &last_error));
    fl_dataset_release(parts[0]);
    fl_dataset_release(parts[1]);
    return mix;
}

static void the_ranks_of_a_mix_read_only_their_own_blocks(void **state) {
    fl_dataset *mix = mix_of_blocks(FL_STOP_LONGEST);
    fl_vector ids = {0};
    for (int rank = 0; rank < 4; rank++)
        run_rank(mix, FL_SHUFFLE_AUTO, rank, 0, &ids);
    assert_each_once(&ids, SMALL + LARGE);
    assert_int_equal(atomic_load(&store.reads), (SMALL + LARGE) / BLOCK);
    fl_vector_free(&ids);
    fl_dataset_release(mix);
}

static void a_local_shuffle_of_a_mix_keeps_a_rank_on_its_rows(void **state) {
    for (fl_stop stop = FL_STOP_LONGEST; stop <= FL_STOP_REPEAT; stop++) {
        fl_dataset *mix = mix_of_blocks(stop);
        fl_vector ids[2] = {{0}};
        static char owned[2][SMALL + LARGE];
        memset(owned, 0, sizeof owned);
        for (int epoch = 0; epoch < 2; epoch++) {
            run_rank(mix, FL_SHUFFLE_LOCAL, 1, epoch, &ids[epoch]);
            for (size_t i = 0; i < FL_VECTOR_COUNT(&ids[epoch], int64_t); i++)
                owned[epoch][((const int64_t *)ids[epoch].data)[i]]++;
        }
        assert_memory_equal(owned[0], owned[1], sizeof owned[0]);
        assert_memory_not_equal(ids[0].data, ids[1].data, ids[0].size);
        fl_vector_free(&ids[0]);
        fl_vector_free(&ids[1]);
        fl_dataset_release(mix);
    }
}

static void resampled_blocks_are_read_about_once(void **state) {
    static double weights[LARGE];
    static int times[LARGE];
    for (int row = 0; row < LARGE; row++)
        weights[row] = row < LARGE / 2 ? row % 2 : 0;
    fl_dataset *blocks = test_dataset(&store, (test_rows){.count = LARGE, .block_rows = BLOCK});
    fl_dataset *drawn;
    OK(fl_dataset_resample(blocks, weights, LARGE, 10000, &drawn, &last_error));
    fl_vector ids = {0};
    for (int rank = 0; rank < 4; rank++)
        run_rank(drawn, FL_SHUFFLE_AUTO, rank, 0, &ids);
    for (size_t i = 0; i < FL_VECTOR_COUNT(&ids, int64_t); i++)
        times[((const int64_t *)ids.data)[i]]++;
    for (int row = 0; row < LARGE; row++)
        assert_true(fabs(times[row] - 2.5 * weights[row]) <= 2 * weights[row]);
    assert_in_range(atomic_load(&store.reads), LARGE / 2 / BLOCK, LARGE / 2 / BLOCK + 4);
    fl_vector_free(&ids);
    fl_dataset_release(drawn);
    fl_dataset_release(blocks);
}

static void balancing_evens_out_a_column(void **state) {
    fl_dataset *mix = mix_of_blocks(FL_STOP_LONGEST), *balanced;
    FAILS(fl_dataset_balance(mix, "label", FL_AUTO, NULL, &balanced, &last_error), FL_ERROR_COLUMN,
          "label");
    OK(fl_dataset_balance(mix, "source", 2000, NULL, &balanced, &last_error));
    fl_loader_options options = id_options(500, FL_SHUFFLE_NONE);
    fl_loader *loader = make_loader(balanced, &options);
    fl_vector ids = {0};
    collect(loader, "id", INT64_MAX, &ids);
    int small = 0;
    for (size_t i = 0; i < FL_VECTOR_COUNT(&ids, int64_t); i++)
        small += ((const int64_t *)ids.data)[i] < SMALL;
    assert_int_equal(FL_VECTOR_COUNT(&ids, int64_t), 2000);
    assert_in_range(small, 940, 1060);
    fl_vector_free(&ids);
    fl_loader_release(loader);
    fl_dataset_release(balanced);
    fl_dataset_release(mix);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(tf_config_names_the_chief_and_the_workers, start_clean),
        cmocka_unit_test_setup(a_machine_is_divided_among_its_ranks, start_clean),
        cmocka_unit_test_setup(ranks_that_are_given_share_their_machine_too, start_clean),
        cmocka_unit_test_setup(a_job_that_starts_after_its_loader_is_followed, start_clean),
        cmocka_unit_test_setup(the_ranks_of_a_mix_read_only_their_own_blocks, start_clean),
        cmocka_unit_test_setup(a_local_shuffle_of_a_mix_keeps_a_rank_on_its_rows, start_clean),
        cmocka_unit_test_setup(resampled_blocks_are_read_about_once, start_clean),
        cmocka_unit_test_setup(balancing_evens_out_a_column, start_clean),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
