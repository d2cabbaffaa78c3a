#include "support.h"

#include <ftw.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include <jpeglib.h>

#include "base/text.h"
#include "io/path.h"

fl_error last_error;

static fl_strings scratch_folders, scratch_paths;

void fail_at(const char *file, int line, const char *message) {
    print_error("%s\n", message);
#ifndef FUZZING /* cmocka would exit, and the input would be lost */
    _fail(file, line);
#endif
    abort();
}

void expect_failure(fl_status got, fl_status status, const char *words, const char *file,
                    int line) {
    if (got != status || !strstr(last_error.message, words)) {
        print_error("expected status %d with \"%s\", got %d\n", status, words, got);
        fail_at(file, line, got == FL_OK ? "no error" : last_error.message);
    }
}

fl_random seeded_random(void) {
    const char *given = getenv("FEEDLINE_TEST_SEED");
    unsigned long long seed = given ? strtoull(given, NULL, 10) : 1;
    print_message("FEEDLINE_TEST_SEED=%llu\n", seed);
    return (fl_random){seed};
}

static const char *last_of(const fl_strings *strings) {
    fl_names names = fl_strings_view(strings);
    return names.items[names.count - 1];
}

const char *make_scratch(void) {
    char folder[] = P_tmpdir "/feedline-test-XXXXXX";
    assert_non_null(mkdtemp(folder));
    OK(fl_strings_add(&scratch_folders, folder, &last_error));
    return last_of(&scratch_folders);
}

const char *scratch_path(const char *format, ...) {
    char path[1024];
    int root = snprintf(path, sizeof path, "%s/", last_of(&scratch_folders));
    va_list values;
    va_start(values, format);
    vsnprintf(path + root, sizeof path - (size_t)root, format, values);
    va_end(values);
    for (char *slash = path + root; (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = '\0';
        mkdir(path, 0777);
    }
    OK(fl_strings_add(&scratch_paths, path, &last_error));
    return last_of(&scratch_paths);
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *walk) {
    return remove(path);
}

int remove_scratch(void **state) {
    fl_names folders = fl_strings_view(&scratch_folders);
    for (size_t i = 0; i < folders.count; i++)
        nftw(folders.items[i], remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    fl_strings_free(&scratch_folders);
    fl_strings_free(&scratch_paths);
    return 0;
}

static FILE *open_file(const char *path, const char *mode) {
    FILE *file = fopen(path, mode);
    if (!file)
        fail_at(__FILE__, __LINE__, path);
    return file;
}

void write_file(const char *path, const void *bytes, size_t size) {
    FILE *file = open_file(path, "wb");
    assert_int_equal(fwrite(bytes, 1, size, file), size);
    fclose(file);
}

void read_file(const char *path, fl_vector *bytes) {
    FILE *file = open_file(path, "rb");
    for (char piece[4096]; !feof(file) && !ferror(file);)
        fl_vector_add(bytes, piece, fread(piece, 1, sizeof piece, file));
    fclose(file);
}

void encode_jpeg(fl_vector *out, int width, int height, int sampling, bool progressive,
                 uint64_t seed) {
    struct jpeg_error_mgr errors;
    struct jpeg_compress_struct jpeg = {.err = jpeg_std_error(&errors)};
    jpeg_create_compress(&jpeg);
    unsigned char *bytes = NULL;
    unsigned long size = 0;
    jpeg_mem_dest(&jpeg, &bytes, &size);
    jpeg.image_width = (JDIMENSION)width;
    jpeg.image_height = (JDIMENSION)height;
    jpeg.input_components = 3;
    jpeg.in_color_space = JCS_RGB;
    jpeg_set_defaults(&jpeg);
    jpeg.comp_info[0].h_samp_factor = sampling >> 4;
    jpeg.comp_info[0].v_samp_factor = sampling & 15;
    if (progressive)
        jpeg_simple_progression(&jpeg);
    jpeg_start_compress(&jpeg, TRUE);
    fl_random random = {seed};
    JSAMPROW row = test_malloc((size_t)width * 3);
    for (int y = 0; y < height; y++) {
        for (int i = 0; i < width * 3; i++)
            row[i] = (JSAMPLE)(i * (i % 3) + 2 * y + fl_random_below(&random, 64));
        jpeg_write_scanlines(&jpeg, &row, 1);
    }
    test_free(row);
    jpeg_finish_compress(&jpeg);
    jpeg_destroy_compress(&jpeg);
    fl_vector_add(out, bytes, size);
    free(bytes);
}

const char *make_image_folder(int count) {
    const char *folder = make_scratch();
    for (int i = 0; i < count; i++) {
        fl_vector bytes = {0};
        encode_jpeg(&bytes, 40 + i * 7 % 120, 40 + i * 13 % 90, i % 2 ? 0x22 : 0x11, i % 5 == 0,
                    (uint64_t)i);
        write_file(scratch_path("class%d/%03d.jpg", i * 3 / count, i), bytes.data, bytes.size);
        fl_vector_free(&bytes);
    }
    return folder;
}

fl_status open_by_name(const char *path, fl_dataset **out) {
    const char *name = fl_path_name(path);
    if (strstr(name, ".parquet"))
        return fl_read_parquet(NAMES(path), NULL, out, &last_error);
    if (strstr(name, ".csv"))
        return fl_read_csv(NAMES(path), NULL, out, &last_error);
    if (strstr(name, ".jsonl"))
        return fl_read("json", NAMES(path), NULL, NULL, out, &last_error);
    if (strstr(name, ".tar") || strstr(name, ".tgz"))
        return fl_read_tar(NAMES(path), NULL, out, &last_error);
    fl_video_options clips = {sizeof clips, 3, 1, .clips = FL_CLIPS_ALL};
    return strstr(name, ".mp4") ? fl_read_videos(NAMES(path), &clips, out, &last_error)
                                : fl_read_images(NAMES(path), NULL, out, &last_error);
}

void add_image_step(fl_dataset **dataset, const char *name, const char *arguments) {
    fl_step *step;
    fl_dataset *before = *dataset;
    OK(fl_step_create(name, arguments, &step, &last_error));
    OK(fl_dataset_transform(before, "image", step, NULL, dataset, &last_error));
    fl_step_release(step);
    fl_dataset_release(before);
}

fl_dataset *training_images(const char *folder) {
    fl_dataset *dataset;
    OK(fl_read_images(NAMES(folder), NULL, &dataset, &last_error));
    add_image_step(&dataset, "RandomResizedCrop", "{\"size\": 32}");
    add_image_step(&dataset, "RandomHorizontalFlip", NULL);
    add_image_step(&dataset, "Normalize", "{\"mean\": [0.4, 0.5, 0.6], \"std\": 0.25}");
    return dataset;
}

fl_loader *make_loader(fl_dataset *dataset, const fl_loader_options *options) {
    fl_loader *loader;
    OK(fl_loader_create(dataset, options, &loader, &last_error));
    return loader;
}

fl_iterator *make_iterator(fl_loader *loader) {
    fl_iterator *iterator;
    OK(fl_loader_iterate(loader, &iterator, &last_error));
    return iterator;
}

fl_batch *next_batch(fl_iterator *iterator) {
    fl_batch *batch = NULL;
    fl_status status = fl_iterator_next(iterator, -1, &batch, &last_error);
    OK(status == FL_END ? FL_OK : status);
    return batch;
}

fl_array column_of(const fl_batch *batch, const char *name) {
    fl_array array;
    if (!batch || !fl_batch_array(batch, fl_batch_find(batch, name), &array))
        fail_at(__FILE__, __LINE__, name);
    return array;
}

uint64_t hash_batch(uint64_t hash, const fl_batch *batch) {
    fl_array value;
    for (int column = 0; column < fl_batch_column_count(batch); column++)
        for (int64_t row = 0; fl_batch_value(batch, column, row, &value); row++)
            hash = fl_hash_bytes(hash, value.data, value.size);
    return hash;
}

fl_status try_hash_epoch(fl_loader *loader, uint64_t *hash) {
    fl_iterator *iterator;
    FL_TRY(fl_loader_iterate(loader, &iterator, &last_error));
    *hash = 0;
    fl_status status;
    for (fl_batch *batch;
         (status = fl_iterator_next(iterator, -1, &batch, &last_error)) == FL_OK;) {
        *hash = hash_batch(*hash, batch);
        fl_batch_release(batch);
    }
    fl_iterator_release(iterator);
    return status == FL_END ? FL_OK : status;
}

uint64_t hash_epoch(fl_loader *loader) {
    uint64_t hash;
    OK(try_hash_epoch(loader, &hash));
    return hash;
}

void collect(fl_loader *loader, const char *name, int64_t batches, fl_vector *values) {
    fl_iterator *iterator = make_iterator(loader);
    for (fl_batch *batch; batches-- > 0 && (batch = next_batch(iterator));) {
        fl_array array = column_of(batch, name);
        fl_vector_add(values, array.data, array.size);
        fl_batch_release(batch);
    }
    fl_iterator_release(iterator);
}

void assert_each_once(const fl_vector *values, int64_t count) {
    assert_int_equal(FL_VECTOR_COUNT(values, int64_t), count);
    bool *seen = test_calloc((size_t)count + 1, sizeof *seen);
    for (int64_t i = 0; i < count; i++) {
        int64_t value = ((const int64_t *)values->data)[i];
        assert_true(value >= 0 && value < count && !seen[value]);
        seen[value] = true;
    }
    test_free(seen);
}

static json_t *statistics(fl_loader *loader) {
    char *text;
    OK(fl_loader_stats(loader, &text, NULL, &last_error));
    json_t *all = json_loads(text, 0, NULL);
    fl_free(text);
    return all;
}

int64_t statistic(fl_loader *loader, const char *name) {
    json_t *all = statistics(loader);
    assert_true(json_is_integer(json_object_get(all, name)));
    int64_t value = json_integer_value(json_object_get(all, name));
    json_decref(all);
    return value;
}

void assert_bottleneck(fl_loader *loader, const char *expected) {
    json_t *all = statistics(loader);
    assert_string_equal(json_string_value(json_object_get(all, "bottleneck")), expected);
    json_decref(all);
}
