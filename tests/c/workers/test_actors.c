/* Loaders that delegate their batches, to batch servers in this process. */
#include <pthread.h>
#include <string.h>

#include "feedline_front.h"
#include "support.h"

enum { SERVERS = 2 };

typedef struct cluster {
    fl_batch_server *servers[SERVERS];
    pthread_mutex_t locks[SERVERS];
    size_t reply_cut; /* The bytes that every reply loses from its end. */
    bool has_other_version;
} cluster;

static fl_status exchange(void *context, fl_exchange *exchange, int64_t number, const void *request,
                          size_t size, fl_error *error) {
    cluster *self = context;
    fl_vector sent = {0};
    fl_vector_add(&sent, request, size);
    char *version = memmem(sent.data, size, FL_VERSION, strlen(FL_VERSION));
    if (version && self->has_other_version)
        *version = '9';
    fl_array reply;
    pthread_mutex_lock(&self->locks[number % SERVERS]);
    fl_status status =
        fl_batch_server_answer(self->servers[number % SERVERS], sent.data, size, &reply, error);
    pthread_mutex_unlock(&self->locks[number % SERVERS]);
    fl_vector_free(&sent);
    FL_TRY(status);
    size_t cut = self->reply_cut < reply.size ? self->reply_cut : reply.size;
    status = fl_exchange_finish(exchange, reply.data, reply.size - cut, error);
    fl_buffer_release(reply.owner);
    return status;
}

/* Each server has a copy of the dataset that has been saved and loaded. */
static void open_cluster(cluster *self, const fl_dataset *dataset) {
    *self = (cluster){0};
    void *saved;
    size_t size;
    OK(fl_dataset_save(dataset, &saved, &size, &last_error));
    for (int i = 0; i < SERVERS; i++) {
        fl_dataset *copy;
        OK(fl_dataset_load(saved, size, NULL, &copy, &last_error));
        OK(fl_batch_server_create(copy, 1, NULL, &self->servers[i], &last_error));
        fl_dataset_release(copy);
        pthread_mutex_init(&self->locks[i], NULL);
    }
    fl_free(saved);
}

static void close_cluster(cluster *self) {
    for (int i = 0; i < SERVERS; i++) {
        pthread_mutex_lock(&self->locks[i]);
        fl_batch_server_release(self->servers[i]);
        pthread_mutex_unlock(&self->locks[i]);
    }
}

static fl_loader *delegating_loader(cluster *self, fl_dataset *dataset,
                                    const fl_loader_options *options) {
    fl_front_options front = {0};
    fl_transport transport = {.context = self, .exchange = exchange};
    OK(fl_actors_create(SERVERS, &transport, &front.workers, &last_error));
    fl_loader *loader;
    OK(fl_loader_create_for_front(dataset, options, &front, &loader, &last_error));
    fl_workers_release(front.workers);
    return loader;
}

static fl_loader_options random_options(fl_random *random) {
    fl_loader_options options = FL_LOADER_OPTIONS;
    options.batch_size = 1 + fl_random_below(random, 3);
    options.shuffle = (fl_shuffle)fl_random_below(random, FL_SHUFFLE_LOCAL + 1);
    options.seed = fl_random_bits(random);
    options.world_size = 1 + fl_random_below(random, 2);
    options.rank = fl_random_below(random, options.world_size);
    options.pad_last = true;
    options.replace_bad_rows = fl_random_below(random, 2);
    options.defer_scaling = fl_random_below(random, 2);
    options.max_errors = 1000;
    return options;
}

/* The two loaders must give equal batches, or fail with equal messages. */
static void compare_loaders(fl_dataset *dataset) {
    cluster servers;
    open_cluster(&servers, dataset);
    fl_random random = seeded_random();
    for (int trial = 0; trial < 12; trial++) {
        fl_loader_options options = random_options(&random);
        fl_loader *here = make_loader(dataset, &options);
        fl_loader *there = delegating_loader(&servers, dataset, &options);
        for (int epoch = 0; epoch < 2; epoch++) {
            uint64_t expected = 0, got = 0;
            fl_status status = try_hash_epoch(here, &expected);
            fl_error failure = last_error;
            assert_int_equal(try_hash_epoch(there, &got), status);
            if (status == FL_OK)
                assert_int_equal(got, expected);
            else
                assert_string_equal(last_error.message, failure.message);
        }
        assert_int_equal(statistic(there, "rows_replaced"), statistic(here, "rows_replaced"));
        fl_loader_release(here);
        fl_loader_release(there);
    }
    close_cluster(&servers);
    fl_dataset_release(dataset);
}

static void images_are_the_same_even_with_a_bad_file(void **state) {
    const char *folder = make_image_folder(12);
    write_file(scratch_path("class0/bad.jpg"), "not an image", 12);
    compare_loaders(training_images(folder));
}

static void rows_from_blocks_are_the_same(void **state) {
    fl_dataset *table, *photos;
    OK(open_by_name(SAMPLES "table.parquet", &table));
    compare_loaders(table);
    OK(open_by_name(SAMPLES "images.parquet", &photos));
    add_image_step(&photos, "RandomResizedCrop", "{\"size\": 8}");
    add_image_step(&photos, "Cast", "{\"dtype\": \"float16\"}");
    compare_loaders(photos);
}

static void a_reply_that_is_cut_short_is_refused(void **state) {
    fl_dataset *dataset = training_images(make_image_folder(2));
    cluster servers;
    open_cluster(&servers, dataset);
    fl_loader_options options = FL_LOADER_OPTIONS;
    options.batch_size = 2;
    options.prefetch = 1;
    for (servers.reply_cut = 1; servers.reply_cut < 20000; servers.reply_cut += servers.reply_cut) {
        fl_loader *loader = delegating_loader(&servers, dataset, &options);
        FAILS(try_hash_epoch(loader, &(uint64_t){0}), FL_ERROR_IO, "is damaged");
        fl_loader_release(loader);
    }
    close_cluster(&servers);
    fl_dataset_release(dataset);
}

static void every_node_needs_the_same_version(void **state) {
    fl_dataset *dataset = training_images(make_image_folder(2));
    fl_loader_options options = FL_LOADER_OPTIONS;
    options.batch_size = 2;
    cluster mixed, alike;
    open_cluster(&mixed, dataset);
    open_cluster(&alike, dataset);
    mixed.has_other_version = true;
    fl_loader *loader = delegating_loader(&mixed, dataset, &options);
    FAILS(try_hash_epoch(loader, &(uint64_t){0}), FL_ERROR_ARGUMENT, "install one version");
    fl_loader_release(loader);
    loader = delegating_loader(&alike, dataset, &options);
    hash_epoch(loader);
    fl_loader_release(loader);
    close_cluster(&mixed);
    close_cluster(&alike);
    fl_dataset_release(dataset);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(images_are_the_same_even_with_a_bad_file, remove_scratch),
        cmocka_unit_test(rows_from_blocks_are_the_same),
        cmocka_unit_test_teardown(a_reply_that_is_cut_short_is_refused, remove_scratch),
        cmocka_unit_test_teardown(every_node_needs_the_same_version, remove_scratch),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
