/* CSV files, preprocessors and Arrow streams, through the public API. */
#include <math.h>
#include <stdlib.h>

#include "column/column.h"
#include "formats/arrow/interface.h"
#include "formats/csv/csv.h"
#include "kernels/kernels.h"
#include "support.h"

static void add_random_field(fl_random *random, fl_vector *text) {
    static const char letters[] = "0012345678901234567899..--,;\n\r \"e\xff";
    int64_t longest = fl_random_below(random, 3) ? 10 : (fl_random_below(random, 8) ? 20 : 130),
            kinds = fl_random_below(random, 4) ? 26 : 34;
    for (int64_t left = fl_random_below(random, longest); left > 0; left--)
        fl_vector_add(text, &letters[fl_random_below(random, kinds)], 1);
    fl_vector_add(text, ";", 1);
}

enum { MOST_FIELDS = 2048 };

typedef struct outcome {
    uint32_t ends[MOST_FIELDS], breaks[MOST_FIELDS], cells[MOST_FIELDS], taken[64], seen[64];
    double values[64];
    uint64_t left, any_long;
} outcome;

/* Returns how many fields were numbers. */
static int64_t run_kernels(const fl_field_kernels *kernels, fl_bytes text, uint8_t point,
                           outcome *out) {
    memset(out, 0, sizeof *out);
    fl_separators found = {out->ends, out->breaks};
    kernels->find_separators(&found, text.data, text.size, ';');
    memset(out->ends + found.count, 0, FL_FIELD_MARGIN * sizeof(uint32_t));
    kernels->parse_decimals(out->cells, text.data, out->ends, found.count, point);
    size_t count = found.count < 64 ? found.count : 64;
    uint32_t limits[64];
    const fl_cell *rows[64];
    int64_t numbers = 0;
    for (size_t i = 0; i < count; i++) {
        limits[i] = out->ends[i] % 16;
        rows[i] = out->taken + i;
        numbers += out->cells[i] != FL_CELL_TEXT;
    }
    out->left = kernels->take_cells(out->taken, out->seen, out->cells, limits, count);
    out->taken[text.size % 64] ^= text.size % 4;
    out->any_long = kernels->expand_decimals(out->values, rows, 0, count);
    return numbers;
}

static void every_tier_finds_the_same_fields(void **state) {
    static const uint8_t margin[FL_FIELD_MARGIN] = "12.3";
    fl_random random = seeded_random();
    fl_field_kernels tiers[] = {fl_field_kernels_plain, fl_field_kernels_for(fl_cpu_tiers()),
                                fl_field_kernels_for(fl_cpu_tiers() & ~(unsigned)FL_TIER_AVX512)};
    int64_t numbers = 0;
    for (int round = 0; round < 3000; round++) {
        fl_vector text = {0};
        fl_vector_add(&text, margin, sizeof margin);
        for (int fields = round % 90; fields > 0; fields--)
            add_random_field(&random, &text);
        size_t size = text.size - sizeof margin;
        fl_vector_add(&text, (uint8_t[FL_FIELD_MARGIN]){";;\n"}, FL_FIELD_MARGIN);
        fl_vector_trim(&text);
        fl_bytes fields = {(const uint8_t *)text.data + sizeof margin, size};
        static outcome outcomes[FL_COUNT(tiers)];
        for (size_t tier = 0; tier < FL_COUNT(tiers); tier++) {
            numbers += run_kernels(&tiers[tier], fields, round % 5 ? '.' : ',', &outcomes[tier]);
            assert_memory_equal(&outcomes[0], &outcomes[tier], sizeof(outcome));
        }
        fl_vector_free(&text);
    }
    assert_true(numbers > 15000);
}

enum { ROWS = 90000 };

/* Several pieces long. `x` is n / 4, or missing in every tenth row. */
static fl_dataset *read_table(int64_t memory) {
    fl_vector text = {0};
    fl_vector_print(&text, "n,kind,x\r\n");
    for (int n = 0; n < ROWS; n++) {
        fl_vector_print(&text, "%d,\"kind,\n\"\"%d\"\"\",", n, n % 3);
        fl_vector_print(&text, n % 10 == 9 ? "\r\n" : "%d.%02d\r\n", n / 4, n % 4 * 25);
    }
    make_scratch();
    const char *path = scratch_path("table.csv");
    write_file(path, text.data, text.size);
    fl_vector_free(&text);
    fl_csv_options options = FL_CSV_OPTIONS;
    options.memory = memory;
    fl_dataset *dataset;
    OK(fl_read_csv(NAMES(path), &options, &dataset, &last_error));
    return dataset;
}

static fl_preprocessor *fit_chain(fl_dataset *dataset) {
    static const char *const steps[][2] = {
        {"LabelEncoder", "{\"column\": \"kind\"}"},
        {"SimpleImputer", "{\"columns\": [\"x\"], \"strategy\": \"constant\", \"fill_value\": 0}"},
        {"MinMaxScaler", "{\"columns\": [\"x\"]}"},
        {"Concatenator", "{\"exclude\": [\"n\"], \"into\": \"all\"}"}};
    fl_preprocessor *parts[FL_COUNT(steps)], *chain, *fitted;
    for (size_t i = 0; i < FL_COUNT(steps); i++)
        OK(fl_preprocessor_create(steps[i][0], steps[i][1], &parts[i], &last_error));
    OK(fl_preprocessor_chain((const fl_preprocessor *const *)parts, FL_COUNT(steps), &chain,
                             &last_error));
    OK(fl_preprocessor_fit(chain, dataset, NULL, &fitted, &last_error));
    for (size_t i = 0; i < FL_COUNT(steps); i++)
        fl_preprocessor_release(parts[i]);
    fl_preprocessor_release(chain);
    return fitted;
}

static void check_rows(const fl_batch *batch) {
    const int64_t *n = column_of(batch, "n").data;
    const float *all = column_of(batch, "all").data;
    for (int64_t row = 0; row < fl_batch_rows(batch); row++) {
        assert_int_equal(all[2 * row], n[row] % 3);
        assert_true(fabs(all[2 * row + 1] - (n[row] % 10 == 9 ? 0 : (double)n[row] / (ROWS - 2))) <
                    1e-7);
    }
}

static void a_table_is_the_same_in_memory_spilled_and_saved(void **state) {
    uint64_t hashes[2];
    for (int spills = 0; spills < 2; spills++) {
        fl_dataset *table = read_table(spills ? FL_MIB : FL_AUTO), *ready, *loaded;
        fl_preprocessor *fitted = fit_chain(table);
        OK(fl_preprocessor_transform(fitted, table, &ready, &last_error));
        void *bytes;
        size_t size;
        OK(fl_dataset_save(ready, &bytes, &size, &last_error));
        OK(fl_dataset_load(bytes, size, NULL, &loaded, &last_error));
        fl_loader_options options = FL_LOADER_OPTIONS;
        options.batch_size = 999;
        options.shuffle = FL_SHUFFLE_AUTO;
        options.memory_limit = spills ? 2800 * FL_KIB : FL_AUTO;
        fl_loader *loader = make_loader(spills ? loaded : ready, &options);
        hashes[spills] = hash_epoch(loader);
        fl_iterator *iterator = make_iterator(loader);
        for (fl_batch *batch; (batch = next_batch(iterator)); fl_batch_release(batch))
            check_rows(batch);
        fl_iterator_release(iterator);
        fl_loader_release(loader);
        fl_free(bytes);
        fl_preprocessor_release(fitted);
        fl_dataset_release(loaded);
        fl_dataset_release(ready);
        fl_dataset_release(table);
        remove_scratch(NULL);
    }
    assert_int_equal(hashes[0], hashes[1]);
}

/* The first epoch comes from the cells, and the threads fill the row store during the second. */
static void gathered_rows_stay_whole_while_they_are_materialised(void **state) {
    fl_dataset *table = read_table(FL_AUTO), *joined, *ready;
    fl_preprocessor *join;
    OK(fl_preprocessor_create("Concatenator", "{\"columns\": [\"x\"], \"into\": \"all\"}", &join,
                              &last_error));
    OK(fl_preprocessor_transform(join, table, &joined, &last_error));
    OK(fl_dataset_select(joined, NAMES("n", "all"), &ready, &last_error));
    fl_loader_options options = FL_LOADER_OPTIONS;
    options.batch_size = 999;
    options.shuffle = FL_SHUFFLE_GLOBAL;
    options.threads = 4;
    fl_loader *loader = make_loader(ready, &options);
    for (int epoch = 0; epoch < 3; epoch++) {
        fl_iterator *iterator = make_iterator(loader);
        for (fl_batch *batch; (batch = next_batch(iterator)); fl_batch_release(batch)) {
            const int64_t *n = column_of(batch, "n").data;
            const float *x = column_of(batch, "all").data;
            for (int64_t row = 0; row < fl_batch_rows(batch); row++)
                assert_true(n[row] % 10 == 9 ? isnan(x[row]) : x[row] == (float)n[row] / 4);
        }
        fl_iterator_release(iterator);
    }
    fl_loader_release(loader);
    fl_preprocessor_release(join);
    fl_dataset_release(ready);
    fl_dataset_release(joined);
    fl_dataset_release(table);
}

static void a_saved_preprocessor_serves_a_batch(void **state) {
    fl_dataset *table = read_table(FL_AUTO);
    fl_preprocessor *fitted = fit_chain(table), *loaded, *first;
    char *json;
    OK(fl_preprocessor_save(fitted, &json, &last_error));
    OK(fl_preprocessor_load(json, &loaded, &last_error));
    OK(fl_preprocessor_step(loaded, 0, &first, &last_error));
    assert_string_equal(fl_preprocessor_columns(first).items[0], "kind");
    fl_iterator *iterator;
    OK(fl_dataset_scan(table, 5, 300, 300, NULL, &iterator, &last_error));
    fl_batch *raw = next_batch(iterator), *served;
    OK(fl_preprocessor_transform_batch(loaded, raw, &served, &last_error));
    assert_int_equal(fl_batch_rows(served), 300);
    check_rows(served);
    fl_free(json);
    OK(fl_dataset_csv_dialects(table, &json, &last_error));
    assert_non_null(strstr(json, "\"header\": true"));
    fl_free(json);
    fl_batch_release(served);
    fl_batch_release(raw);
    fl_iterator_release(iterator);
    fl_preprocessor_release(first);
    fl_preprocessor_release(loaded);
    fl_preprocessor_release(fitted);
    fl_dataset_release(table);
}

/* Whatever it is given, it reads all of it or says what is wrong. */
static void damaged_text_is_survived(void **state) {
    static const char sound[] =
        "Title\n\nid;\"na\"\"me\";x;\r\n1;\"a\nb\";1.234,5;\r\n2;\xc3\xa9;-0,25;\r\n3;;1e9;";
    static const char troubles[] = "\"\n\r;,. 0\xff\t";
    fl_random random = seeded_random();
    make_scratch();
    const char *path = scratch_path("damaged.csv");
    int read = 0;
    for (int round = 0; round < 600; round++) {
        char text[sizeof sound];
        memcpy(text, sound, sizeof text);
        for (int left = round % 6; left > 0; left--)
            text[fl_random_below(&random, sizeof text)] =
                troubles[fl_random_below(&random, sizeof troubles)];
        write_file(path, text, sizeof text - 1 - (size_t)(round % 7 ? 0 : round % 50));
        fl_dataset *dataset;
        if (fl_read_csv(NAMES(path), NULL, &dataset, &last_error) != FL_OK) {
            assert_non_null(strstr(last_error.message, "damaged.csv: "));
            continue;
        }
        fl_iterator *iterator;
        OK(fl_dataset_scan(dataset, 0, fl_dataset_rows(dataset), 16, NULL, &iterator, &last_error));
        fl_batch *batch = next_batch(iterator);
        read += batch && fl_batch_rows(batch) == 3;
        fl_batch_release(batch);
        fl_iterator_release(iterator);
        fl_dataset_release(dataset);
    }
    assert_true(read >= 80);
}

/* ---- A stream of one batch: the int32 column n, sliced, with a null */

static int batches_alive;

static void release_schema(struct ArrowSchema *schema) { schema->release = NULL; }
static void release_stream(struct ArrowArrayStream *stream) { stream->release = NULL; }

static void release_batch(struct ArrowArray *batch) {
    batch->release = NULL;
    batches_alive--;
}

static int give_schema(struct ArrowArrayStream *stream, struct ArrowSchema *out) {
    static struct ArrowSchema field = {"i", "n"}, *fields[] = {&field};
    *out =
        (struct ArrowSchema){"+s", .n_children = 1, .children = fields, .release = release_schema};
    return 0;
}

static int give_batch(struct ArrowArrayStream *stream, struct ArrowArray *out) {
    static const void *none[1], *buffers[] = {"\x0b", "\5\0\0\0\6\0\0\0\7\0\0\0\10\0\0\0"};
    static struct ArrowArray column = {3, 1, 1, 2, 0, buffers}, *columns[] = {&column};
    *out = (struct ArrowArray){3, 0, 0, 1, 1, none, columns};
    out->release = batches_alive == 0 ? release_batch : NULL;
    batches_alive = 1;
    return 0;
}

static void an_arrow_stream_is_kept_and_released(void **state) {
    struct ArrowArrayStream stream = {give_schema, give_batch, .release = release_stream};
    fl_dataset *borrowed, *copied;
    OK(fl_from_arrow(&stream, NULL, &borrowed, &last_error));
    void *bytes;
    size_t size;
    OK(fl_dataset_save(borrowed, &bytes, &size, &last_error));
    assert_int_equal(batches_alive, 1);
    fl_dataset_release(borrowed);
    assert_int_equal(batches_alive, 0);
    OK(fl_dataset_load(bytes, size, NULL, &copied, &last_error));
    fl_iterator *iterator;
    OK(fl_dataset_scan(copied, 0, 3, 3, NULL, &iterator, &last_error));
    fl_batch *batch = next_batch(iterator);
    fl_array value;
    for (int64_t row = 0; row < 3; row++) {
        assert_true(fl_batch_value(batch, 0, row, &value));
        assert_int_equal(value.data ? *(int32_t *)value.data : 0, row == 1 ? 0 : 6 + row);
    }
    fl_batch_release(batch);
    fl_iterator_release(iterator);
    fl_dataset_release(copied);
    fl_free(bytes);
}

static void a_copied_value_replaces_a_null(void **state) {
    fl_column from, to;
    OK(fl_column_init(&from, &(fl_type){.dtype = FL_INT64}, 1, true, NULL, &last_error));
    OK(fl_column_init(&to, &(fl_type){.dtype = FL_INT64, .nullable = true}, 1, true, NULL,
                      &last_error));
    *(int64_t *)fl_column_slot(&from, 0) = 7;
    OK(fl_column_set_null(&to, 0, &last_error));
    OK(fl_column_copy_row(&to, 0, &from, 0, &last_error));
    assert_false(fl_column_lacks_number(&to, 0));
    assert_int_equal(*(int64_t *)fl_column_slot(&to, 0), 7);
    fl_column_free(&from);
    fl_column_free(&to);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_tier_finds_the_same_fields),
        cmocka_unit_test(a_table_is_the_same_in_memory_spilled_and_saved),
        cmocka_unit_test_teardown(gathered_rows_stay_whole_while_they_are_materialised,
                                  remove_scratch),
        cmocka_unit_test_teardown(a_saved_preprocessor_serves_a_batch, remove_scratch),
        cmocka_unit_test_teardown(damaged_text_is_survived, remove_scratch),
        cmocka_unit_test(an_arrow_stream_is_kept_and_released),
        cmocka_unit_test(a_copied_value_replaces_a_null),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
