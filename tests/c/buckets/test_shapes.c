/* The pass that finds each row's shape, and a loader that uses it. */
#include <stdatomic.h>
#include <stdlib.h>

#include "passes/shapes/measure.h"
#include "support.h"

static int64_t measured_length(const fl_row_shapes *shapes, int64_t row) {
    return *fl_row_shapes_of_code(shapes, fl_row_shapes_code(shapes, row));
}

/* ---- A source of lists, which may know their lengths */

typedef struct list_source {
    fl_source base;
    int64_t lengths; /* How many different ones there are. */
    bool knows_shapes;
} list_source;

static atomic_long rows_decoded;

static int64_t length_of(int64_t row, int64_t lengths) { return row * 7919 % lengths; }

static bool row_shape(const fl_source *source, int column, int64_t row, int64_t *shape) {
    const list_source *self = (const list_source *)source;
    shape[0] = length_of(row, self->lengths);
    return self->knows_shapes;
}

static fl_status decode(const fl_source *source, fl_source_work *work, fl_error *error) {
    for (; work->done < work->count; work->done++, rows_decoded++) {
        int64_t length;
        row_shape(source, 0, work->rows[work->done], &length);
        void *data;
        FL_TRY(fl_column_reserve(work->columns[0], work->slots[work->done], &length, &data, error));
        memset(data, 1, (size_t)length);
    }
    return FL_OK;
}

static void save(const fl_source *source, fl_vector *out) {
    fl_write_number(out, source->rows);
    fl_write_number(out, ((const list_source *)source)->lengths);
}

static bool is_read(const fl_source *source, int column) { return false; }

static fl_dataset *lists(int64_t rows, int64_t lengths, bool knows_shapes) {
    static const fl_source_class class = {.name = "lists",
                                          .is_read = is_read,
                                          .decode = decode,
                                          .row_shape = row_shape,
                                          .save = save};
    list_source *source = malloc(sizeof *source);
    REQUIRE(source);
    *source =
        (list_source){{.class = &class, .rows = rows, .is_heavy = true}, lengths, knows_shapes};
    fl_type type = {.dtype = FL_UINT8, .ndim = 1, .shape = {FL_UNEVEN}};
    OK(fl_schema_add(&source->base.schema, "tokens", &type, &last_error));
    fl_dataset *dataset;
    OK(fl_dataset_from_source(&source->base, &dataset, &last_error));
    return dataset;
}

static int use_empty_cache(void **state) {
    rows_decoded = 0;
    return setenv("FEEDLINE_CACHE_DIR", make_scratch(), 1);
}

static fl_row_shapes measure(fl_dataset *dataset, const char *column) {
    fl_row_shapes shapes;
    OK(fl_measure_shapes(&(fl_measuring){dataset, column, "the test"}, &shapes, &last_error));
    return shapes;
}

static void assert_lengths(fl_dataset *dataset, int64_t lengths, int code_bytes) {
    fl_row_shapes shapes = measure(dataset, "tokens");
    assert_int_equal(shapes.rows, dataset->rows);
    assert_int_equal(shapes.count, lengths);
    assert_int_equal(shapes.code_bytes, code_bytes);
    for (int64_t row = 0; row < shapes.rows; row++)
        REQUIRE(measured_length(&shapes, row) == length_of(row, lengths));
    for (int64_t code = 0; code < lengths; code++)
        REQUIRE(shapes.histogram[code] == dataset->rows / lengths);
    fl_row_shapes_free(&shapes);
}

/* ---- The tests */

static void a_source_that_knows_its_shapes_is_not_read(void **state) {
    const int64_t cases[][2] = {{256, 1}, {257, 2}, {65536, 2}, {65537, 4}};
    for (size_t i = 0; i < FL_COUNT(cases); i++) {
        fl_dataset *dataset = lists(3 * cases[i][0], cases[i][0], true);
        assert_lengths(dataset, cases[i][0], (int)cases[i][1]);
        fl_dataset_release(dataset);
    }
    assert_int_equal(rows_decoded, 0);
}

static void any_other_source_is_read_once(void **state) {
    for (int run = 0; run < 2; run++) {
        fl_dataset *dataset = lists(900, 300, false);
        assert_lengths(dataset, 300, 2);
        assert_int_equal(rows_decoded, 900);
        fl_dataset_release(dataset);
    }
    fl_dataset *changed = lists(900, 100, false);
    assert_lengths(changed, 100, 1);
    fl_dataset_release(changed);
}

static void ids_are_followed_through_a_take_and_a_mix(void **state) {
    for (int knows = 0; knows < 2; knows++) {
        fl_dataset *whole = lists(50, 11, true), *parts[2] = {NULL, lists(20, 5, knows)}, *mixed;
        OK(fl_dataset_take(whole, (int64_t[]){40, 3}, 2, &parts[0], &last_error));
        OK(fl_mix(parts, (double[]){1, 1}, 2, FL_STOP_SHORTEST, &mixed, &last_error));
        fl_row_shapes shapes = measure(mixed, "tokens");
        assert_int_equal(shapes.rows, 22);
        assert_int_equal(measured_length(&shapes, 0), length_of(40, 11));
        assert_int_equal(measured_length(&shapes, 1), length_of(3, 11));
        for (int64_t row = 0; row < 20; row++)
            assert_int_equal(measured_length(&shapes, 2 + row), length_of(row, 5));
        assert_int_equal(rows_decoded, 22);
        fl_row_shapes_free(&shapes);
        fl_dataset_release(mixed);
        fl_dataset_release(parts[0]);
        fl_dataset_release(parts[1]);
        fl_dataset_release(whole);
    }
}

static void single_values_have_a_code_each(void **state) {
    fl_dataset *images = training_images(make_image_folder(12));
    fl_row_shapes labels = measure(images, "label"), pixels = measure(images, "image");
    assert_int_equal(labels.count, 3);
    assert_int_equal(pixels.count, 1);
    assert_memory_equal(pixels.shapes, ((int64_t[]){3, 32, 32}), 3 * sizeof(int64_t));
    fl_row_shapes_free(&labels);
    fl_row_shapes_free(&pixels);
    fl_dataset_release(images);
}

/* With so little memory, the larger files are read one at a time. */
static void headers_give_the_shapes_that_decoding_does(void **state) {
    fl_dataset *images;
    OK(open_by_name(make_image_folder(24), &images));
    add_image_step(&images, "Resize", "{\"size\": 20}");
    fl_measuring request = {images, "image", "the test", .memory_limit = 64 * FL_KIB};
    fl_row_shapes shapes;
    OK(fl_measure_shapes(&request, &shapes, &last_error));
    REQUIRE(shapes.rows == 24 && shapes.count > 8);
    fl_loader_options options = FL_LOADER_OPTIONS;
    options.batch_size = 24;
    fl_loader *loader = make_loader(images, &options);
    fl_iterator *iterator = make_iterator(loader);
    fl_batch *batch = next_batch(iterator);
    for (int64_t row = 0; row < shapes.rows; row++) {
        fl_array image;
        REQUIRE(fl_batch_value(batch, 0, row, &image));
        assert_memory_equal(fl_row_shapes_of_code(&shapes, fl_row_shapes_code(&shapes, row)),
                            image.shape, 3 * sizeof(int64_t));
    }
    fl_batch_release(batch);
    fl_iterator_release(iterator);
    fl_loader_release(loader);
    fl_row_shapes_free(&shapes);
    fl_dataset_release(images);
}

/* The engine's threads begin each epoch while the loader is still in the one before. */
static void a_loader_has_one_length_in_each_batch(void **state) {
    fl_dataset *dataset = lists(120, 5, false);
    fl_loader_options options = FL_LOADER_OPTIONS;
    options.batch_size = 8;
    options.shuffle = FL_SHUFFLE_AUTO;
    options.bucket_by = "tokens";
    options.max_size = 16;
    fl_loader *loader = make_loader(dataset, &options);
    /* The 24 rows of each length from 0 to 4 come 8, 8, 8, 5 and 4 at a time. */
    assert_int_equal(fl_loader_batches(loader), 3 + 3 + 3 + 5 + 6);
    for (int epoch = 0; epoch < 10; epoch++) {
        fl_iterator *iterator = make_iterator(loader);
        int64_t rows = 0;
        for (fl_batch *batch; (batch = next_batch(iterator)); fl_batch_release(batch)) {
            fl_array first, row;
            REQUIRE(fl_batch_value(batch, 0, 0, &first));
            for (int64_t slot = 0; fl_batch_value(batch, 0, slot, &row); slot++, rows++)
                assert_int_equal(row.shape[0], first.shape[0]);
        }
        assert_int_equal(rows, 120);
        fl_iterator_release(iterator);
    }
    fl_loader_release(loader);
    fl_dataset_release(dataset);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_source_that_knows_its_shapes_is_not_read, use_empty_cache),
        cmocka_unit_test_setup(any_other_source_is_read_once, use_empty_cache),
        cmocka_unit_test_setup(ids_are_followed_through_a_take_and_a_mix, use_empty_cache),
        cmocka_unit_test_setup(single_values_have_a_code_each, use_empty_cache),
        cmocka_unit_test_setup(headers_give_the_shapes_that_decoding_does, use_empty_cache),
        cmocka_unit_test_setup(a_loader_has_one_length_in_each_batch, use_empty_cache),
    };
    return cmocka_run_group_tests(tests, NULL, remove_scratch);
}
