/* A program that uses only what release 0.1.0 declared. It runs in tests/samples.
 *
 * Each option struct is placed just before an unreadable page. A library that reads past the size
 * that the struct had in the old header therefore crashes.
 */
#include <feedline.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static fl_error error;

static void expect(bool condition, const char *text, int line) {
    if (!condition) {
        fprintf(stderr, "line %d: %s (last error: %s)\n", line, text, error.message);
        exit(EXIT_FAILURE);
    }
}

#define EXPECT(condition) expect(condition, #condition, __LINE__)
#define OK(call) expect((call) == FL_OK, #call, __LINE__)
#define NAME(text) ((fl_names){(const char *[]){text}, 1})
#define GUARDED(options) copy_before_guard_page(&(options), sizeof(options))

static void *copy_before_guard_page(const void *options, size_t size) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    EXPECT(pages != MAP_FAILED && mprotect(pages + page, page, PROT_NONE) == 0);
    return memcpy(pages + page - size, options, size);
}

static fl_array column_of(const fl_batch *batch, const char *name) {
    fl_array array;
    EXPECT(fl_batch_array(batch, fl_batch_find(batch, name), &array));
    return array;
}

static fl_batch *first_rows(fl_dataset *dataset, int64_t count) {
    fl_iterator *iterator = NULL;
    fl_batch *batch = NULL;
    OK(fl_dataset_scan(dataset, 0, count, count, NULL, &iterator, &error));
    OK(fl_iterator_next(iterator, -1, &batch, &error));
    fl_iterator_release(iterator);
    return batch;
}

/* Checks that `column` begins 0, 1, 2, and releases the dataset. */
static void expect_counting(fl_dataset *dataset, int64_t rows, const char *column) {
    EXPECT(fl_dataset_rows(dataset) == rows);
    fl_batch *batch = first_rows(dataset, 3);
    fl_array array = column_of(batch, column);
    EXPECT(array.dtype == FL_INT64 && memcmp(array.data, (int64_t[]){0, 1, 2}, 24) == 0);
    fl_batch_release(batch);
    fl_dataset_release(dataset);
}

static void read_each_format(void) {
    fl_storage_options storage_options = FL_STORAGE_OPTIONS;
    fl_storage *storage = NULL;
    OK(fl_storage_create(GUARDED(storage_options), &storage, &error));
    fl_dataset *dataset = NULL;

    fl_parquet_options parquet = FL_PARQUET_OPTIONS;
    parquet.columns = NAME("id");
    parquet.storage = storage;
    OK(fl_read_parquet(NAME("table.parquet"), GUARDED(parquet), &dataset, &error));
    EXPECT(fl_dataset_column_count(dataset) == 1);
    expect_counting(dataset, 40, "id");

    fl_csv_options csv = FL_CSV_OPTIONS;
    csv.typed_columns = NAME("x");
    csv.dtypes = NAME("float32");
    OK(fl_read_csv(NAME("table.csv.gz"), GUARDED(csv), &dataset, &error));
    EXPECT(fl_dataset_field(dataset, 1).dtype == FL_FLOAT32);
    expect_counting(dataset, 40, "id");

    fl_tar_options tar = FL_TAR_OPTIONS;
    OK(fl_read_tar(NAME("shard.tar"), GUARDED(tar), &dataset, &error));
    expect_counting(dataset, 3, "cls");

    fl_video_options video = FL_VIDEO_OPTIONS;
    video.frames = 1;
    video.clips = FL_CLIPS_ALL;
    OK(fl_read_videos(NAME("clip.mp4"), GUARDED(video), &dataset, &error));
    expect_counting(dataset, 8, "start");

    EXPECT(fl_read_tar(NAME("absent.tar"), NULL, &dataset, &error) == FL_ERROR_NOT_FOUND);
    EXPECT(error.row == -1 && strstr(error.message, "absent.tar"));
    fl_storage_release(storage);
}

static void *allocate(void *allocations, size_t size) {
    atomic_fetch_add((atomic_int *)allocations, 1);
    return aligned_alloc(64, (size + 63) / 64 * 64);
}

static void release(void *allocations, void *data, size_t size) { free(data); }

/* Sets the loader's last options: an allocator, and a Normalize that is left to the caller. */
static void load_images(void) {
    fl_image_options images = FL_IMAGE_OPTIONS;
    images.classes = (fl_names){(const char *[]){"b", "a"}, 2};
    fl_dataset *files = NULL, *cropped = NULL, *normalized = NULL;
    fl_step *crop = NULL, *normalize = NULL;
    OK(fl_read_images(NAME("images"), GUARDED(images), &files, &error));
    OK(fl_step_create("RandomResizedCrop", "{\"size\": [6, 8]}", &crop, &error));
    OK(fl_step_create("Normalize", "{\"mean\": [0.5], \"std\": [0.25]}", &normalize, &error));
    OK(fl_dataset_transform(files, "image", crop, NULL, &cropped, &error));
    OK(fl_dataset_transform(cropped, "image", normalize, NULL, &normalized, &error));

    static atomic_int allocations;
    fl_loader_options options = FL_LOADER_OPTIONS;
    options.batch_size = 5;
    options.allocator = (fl_allocator){&allocations, allocate, release, NULL};
    options.defer_scaling = true;
    fl_loader *loader = NULL;
    fl_iterator *iterator = NULL;
    fl_batch *batch = NULL;
    OK(fl_loader_create(normalized, GUARDED(options), &loader, &error));
    OK(fl_loader_iterate(loader, &iterator, &error));
    OK(fl_iterator_next(iterator, -1, &batch, &error));

    fl_array pixels = column_of(batch, "image"), table;
    EXPECT(pixels.dtype == FL_UINT8 && memcmp(pixels.shape, (int64_t[]){5, 3, 6, 8}, 32) == 0);
    int64_t label_sum = 0;
    for (int row = 0; row < 5; row++)
        label_sum += ((const int64_t *)column_of(batch, "label").data)[row];
    EXPECT(label_sum == 3 && allocations > 0); /* The folder "a" has three images. */
    int axis;
    EXPECT(fl_loader_scaling(loader, "image", &axis, &table) && axis == 0);
    EXPECT(((const float *)table.data)[0] == -2 && ((const float *)table.data)[255] == 2);
    fl_batch_release(batch);
    fl_iterator_release(iterator);
    fl_loader_release(loader);
}

static fl_status square(void *context, const fl_call *call, fl_error *failure) {
    const int64_t *ids = column_of(call->input, "id").data;
    for (int64_t row = 0; row < fl_batch_rows(call->input); row++) {
        int64_t result = ids[row] * ids[row];
        fl_array value = {.dtype = FL_INT64, .data = &result, .size = sizeof result};
        EXPECT(call->rows[row] == ids[row]);
        fl_status status = fl_batch_set_value(call->output, "square", row, &value, failure);
        /* Releasing a loader cancels the batches that it was making ahead. */
        if (status == FL_ERROR_CANCELLED)
            return status;
        OK(status);
    }
    return FL_OK;
}

enum { ROWS = 10 };

static fl_dataset *ids_and_squares(void) {
    static const int64_t ids[ROWS] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9};
    fl_arrays arrays = FL_ARRAYS_OPTIONS;
    arrays.items = &(fl_strided_array){"id", FL_INT64, 1, {ROWS}, {sizeof *ids}, ids};
    arrays.count = 1;
    fl_callback callback = FL_CALLBACK_OPTIONS;
    callback.name = "square";
    callback.run = square;
    callback.concurrency = 2;
    fl_dataset *numbers = NULL, *mapped = NULL;
    OK(fl_from_arrays(GUARDED(arrays), &numbers, &error));
    OK(fl_dataset_map(numbers, GUARDED(callback), &mapped, &error));
    fl_dataset_release(numbers);
    return mapped;
}

/* Takes each batch from a new loader, which resumes from the state of the loader before. */
static void shuffle_pad_and_resume(void) {
    fl_dataset *dataset = ids_and_squares();
    fl_loader_options options = FL_LOADER_OPTIONS;
    options.batch_size = 4;
    options.shuffle = FL_SHUFFLE_GLOBAL;
    options.seed = 7;
    options.pad_last = true;
    char *state = NULL, order[16] = "";
    for (int step = 0, seen = 0; step < 3; step++) {
        fl_loader *loader = NULL;
        fl_iterator *iterator = NULL;
        fl_batch *batch = NULL;
        OK(fl_loader_create(dataset, GUARDED(options), &loader, &error));
        if (state)
            OK(fl_loader_restore(loader, state, &error));
        fl_free(state);
        OK(fl_loader_iterate(loader, &iterator, &error));
        OK(fl_iterator_next(iterator, -1, &batch, &error));
        const int64_t *ids = column_of(batch, "id").data;
        for (int row = 0; row < 4; row++) {
            EXPECT(((const int64_t *)column_of(batch, "square").data)[row] == ids[row] * ids[row]);
            bool valid = ((const bool *)column_of(batch, "valid").data)[row];
            order[seen++] = valid ? (char)('0' + ids[row]) : '-';
        }
        OK(fl_loader_state(loader, FL_AUTO, &state, &error));
        EXPECT(fl_loader_batches(loader) == 3 && fl_loader_epoch(loader) == (step == 2));
        fl_batch_release(batch);
        fl_iterator_release(iterator);
        fl_loader_release(loader);
    }
    expect(strcmp(order, "6498027351--") == 0, order, __LINE__);
    fl_free(state);
    fl_dataset_release(dataset);
}

int main(void) {
    read_each_format();
    load_images();
    shuffle_pad_and_resume();
    puts("every check passed");
    return EXIT_SUCCESS;
}
