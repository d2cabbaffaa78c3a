/* fl_read, which opens any format from JSON arguments, and the calls that list the formats. */
#include <string.h>

#include "support.h"

static fl_status try_read(const char *format, const char *path, const char *arguments) {
    fl_dataset *dataset = NULL;
    fl_status status = fl_read(format, NAMES(path), arguments, NULL, &dataset, &last_error);
    assert_int_equal(dataset != NULL, status == FL_OK);
    fl_dataset_release(dataset);
    return status;
}

/* A saved dataset holds every option that matters, so equal bytes mean equal datasets. This
 * releases `expected`. */
static void assert_reads_as(const char *format, const char *path, const char *arguments,
                            fl_dataset *expected) {
    fl_dataset *got;
    OK(fl_read(format, NAMES(path), arguments, NULL, &got, &last_error));
    fl_dataset *both[] = {got, expected};
    void *bytes[2];
    size_t sizes[2];
    for (int i = 0; i < 2; i++) {
        OK(fl_dataset_save(both[i], &bytes[i], &sizes[i], &last_error));
        fl_dataset_release(both[i]);
    }
    assert_int_equal(sizes[0], sizes[1]);
    assert_memory_equal(bytes[0], bytes[1], sizes[0]);
    fl_free(bytes[0]);
    fl_free(bytes[1]);
}

static void each_format_reads_as_its_own_call_does(void **state) {
    fl_dataset *expected;
    const char *path = SAMPLES "shard.tar";
    OK(fl_read_tar(NAMES(path), NULL, &expected, &last_error));
    assert_reads_as("tar", path, NULL, expected);

    path = SAMPLES "table.parquet";
    fl_parquet_options parquet = FL_PARQUET_OPTIONS;
    parquet.columns = NAMES("kind");
    OK(fl_read_parquet(NAMES(path), &parquet, &expected, &last_error));
    assert_reads_as("parquet", path, "{\"columns\": [\"kind\"]}", expected);

    path = SAMPLES "clip.mp4";
    fl_video_options video = FL_VIDEO_OPTIONS;
    video.frames = 2;
    video.frame_step = 3;
    video.fps = 12.5;
    video.clips = FL_CLIPS_ALL;
    OK(fl_read_videos(NAMES(path), &video, &expected, &last_error));
    assert_reads_as("videos", path,
                    "{\"frames\": 2, \"frame_step\": 3, \"fps\": 12.5, \"clips\": \"all\"}",
                    expected);
}

static void every_csv_argument_reaches_its_option(void **state) {
    make_scratch();
    const char *path = scratch_path("table"), *text = "title\nx;y;z\n1,5;2;\"\xe9\n?;3;4\n";
    write_file(path, text, strlen(text));
    fl_csv_options csv = FL_CSV_OPTIONS;
    csv.columns = NAMES("c", "a");
    csv.names = NAMES("a", "b", "c");
    csv.null_values = NAMES("?");
    csv.typed_columns = NAMES("a", "c");
    csv.dtypes = NAMES("float32", "text");
    csv.delimiter = ";";
    csv.decimal = ",";
    csv.encoding = "latin1";
    csv.escape = "\\";
    csv.header = 1;
    csv.skip_rows = 1;
    csv.quoting = false;
    csv.memory = INT64_MAX;
    fl_dataset *expected;
    OK(fl_read_csv(NAMES(path), &csv, &expected, &last_error));
    assert_reads_as("csv", path,
                    "{\"columns\": [\"c\", \"a\"], \"names\": [\"a\", \"b\", \"c\"],"
                    " \"null_values\": [\"?\"], \"dtypes\": {\"a\": \"float32\", \"c\": \"text\"},"
                    " \"delimiter\": \";\", \"decimal\": \",\", \"encoding\": \"latin1\","
                    " \"escape\": \"\\\\\", \"header\": true, \"skip_rows\": 1,"
                    " \"quoting\": false, \"memory\": 9223372036854775807}",
                    expected);
}

/* Each name is made of the pieces that could confuse the escaping of bytes that are not UTF-8. */
static void names_may_hold_any_bytes(void **state) {
    static const struct {
        const char *json, *bytes;
    } pieces[] = {{"\xff", "\xff"}, {"\xc3", "\xc3"},
                  {"\xa9", "\xa9"}, {"\\u00e9", "\xc3\xa9"},
                  {"\\\\", "\\"},   {"u0001", "u0001"},
                  {"ff", "ff"},     {"\\u0001", "\x01"},
                  {"\\\"", "\""},   {"\xed\xb3\xbf", "\xed\xb3\xbf"}};
    fl_random random = seeded_random();
    for (int trial = 0; trial < 200; trial++) {
        fl_vector written = {0}, name = {0}, json = {0};
        for (int64_t left = 1 + fl_random_below(&random, 6); left > 0; left--) {
            int64_t piece = fl_random_below(&random, FL_COUNT(pieces));
            fl_vector_print(&written, "%s", pieces[piece].json);
            fl_vector_print(&name, "%s", pieces[piece].bytes);
        }
        fl_vector_print(&json,
                        "{\"names\": [\"%s\", \"x\", \"y\"], \"dtypes\": {\"%s\": \"int8\"}}",
                        (char *)written.data, (char *)written.data);
        fl_dataset *dataset;
        OK(fl_read("csv", NAMES(SAMPLES "table.csv"), json.data, NULL, &dataset, &last_error));
        assert_string_equal(fl_dataset_field(dataset, 0).name, name.data);
        assert_int_equal(fl_dataset_field(dataset, 0).dtype, FL_INT8);
        fl_dataset_release(dataset);
        fl_vector_free(&written);
        fl_vector_free(&name);
        fl_vector_free(&json);
    }
}

/* The path does not exist, which shows that the arguments are checked before any file is opened. */
static void mistakes_are_named_before_files_are_opened(void **state) {
    static const char *const mistakes[][3] = {
        {"xml", NULL, "there is no format \"xml\"; the formats are: images "},
        {"counter", NULL, "there is no format \"counter\""},
        {NULL, NULL, "there is no format"},
        {"tar", "", "must be a JSON object"},
        {"tar", "[]", "must be a JSON object"},
        {"csv", "{\"escape\": \"\\\xff\"}", "must be a JSON object"},
        {"csv", "{\"escape\": \"\\", "must be a JSON object"},
        {"csv", "{\"escape\": \"\\u0000\"}", "must be a JSON object"},
        {"csv", "{\"columns\": []}", "names and columns cannot be empty"},
        {"csv", "{\"columns\": [\"a\", 1]}", "columns must be a list of names, not [\"a\", 1]"},
        {"csv", "{\"dtypes\": {\"a\": 1}}", "dtypes must be an object whose values are strings"},
        {"csv", "{\"dtypes\": []}", "dtypes must be an object whose values are strings"},
        {"csv", "{\"delimiter\": 9}", "delimiter must be a string, not 9"},
        {"csv", "{\"header\": 1}", "header must be true or false, not 1"},
        {"csv", "{\"skip_rows\": 1.5}", "skip_rows must be a whole number, not 1.5"},
        {"videos", NULL, "frames must be from 1 to"},
        {"videos", "{\"frames\": 1, \"fps\": \"inf\"}", "at most 100000, not inf"},
        {"videos", "{\"frames\": 1, \"fps\": \"30\"}", "fps must be a number, not \"30\""},
        {"videos", "{\"frames\": 1, \"clips\": \"some\"}", "clips must be one of \"random\""},
    };
    for (size_t i = 0; i < FL_COUNT(mistakes); i++)
        FAILS(try_read(mistakes[i][0], SAMPLES "absent", mistakes[i][1]), FL_ERROR_ARGUMENT,
              mistakes[i][2]);
    for (int i = 0; fl_format_name(i); i++)
        FAILS(try_read(fl_format_name(i), SAMPLES "absent", "{\"colour\": 1}"), FL_ERROR_ARGUMENT,
              "has no argument \"colour\"");
    FAILS(try_read("csv", SAMPLES "absent", "{\"header\": null}"), FL_ERROR_NOT_FOUND, "absent");
}

static void count_warning(void *count, const char *message) { ++*(int *)count; }

static void the_monitor_hears_warnings(void **state) {
    make_scratch();
    write_file(scratch_path("a.jpg"), "", 0);
    write_file(scratch_path("b.heic"), "", 0);
    int warnings = 0;
    fl_read_options options = FL_READ_OPTIONS;
    options.monitor = (fl_monitor){.context = &warnings, .warn = count_warning};
    fl_dataset *dataset;
    OK(fl_read("images", NAMES(scratch_path(".")), NULL, &options, &dataset, &last_error));
    assert_int_equal(warnings, 1);
    fl_dataset_release(dataset);
    options.struct_size = 0;
    FAILS(fl_read("images", NAMES(scratch_path(".")), NULL, &options, &dataset, &last_error),
          FL_ERROR_ARGUMENT, "FL_*_OPTIONS");
}

static void a_format_is_guessed_from_the_longest_extension(void **state) {
    static const char *const guesses[][2] = {
        {"a.PARQUET", "parquet"}, {"a.tar.gz", "tar"},        {"a.csv.gz", "csv"},
        {"a.txt", "csv"},         {"s3://b/a.mp4", "videos"}, {"https://host/a.tar?a.csv", "tar"},
        {"a.tar?a.csv", "csv"},   {"folder/*.pq", "parquet"}};
    for (size_t i = 0; i < FL_COUNT(guesses); i++) {
        assert_string_equal(fl_format_guess(guesses[i][0], 0), guesses[i][1]);
        assert_null(fl_format_guess(guesses[i][0], 1));
    }
    static const char *const for_a_folder[] = {"images", "parquet", "tar", "csv"};
    for (int i = 0; i < (int)FL_COUNT(for_a_folder); i++)
        assert_string_equal(fl_format_guess("data", i), for_a_folder[i]);
    assert_null(fl_format_guess("", 1000));
    assert_null(fl_format_guess("data", -1));
    assert_null(fl_format_name(-1));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_format_reads_as_its_own_call_does),
        cmocka_unit_test_teardown(every_csv_argument_reaches_its_option, remove_scratch),
        cmocka_unit_test(names_may_hold_any_bytes),
        cmocka_unit_test(mistakes_are_named_before_files_are_opened),
        cmocka_unit_test_teardown(the_monitor_hears_warnings, remove_scratch),
        cmocka_unit_test(a_format_is_guessed_from_the_longest_extension),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
