/* What the C tests share. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/hash.h"
#include "base/numbers.h"
#include "base/vector.h"
#include "feedline.h"

/* Where every call in a test leaves its message. */
extern fl_error last_error;

/* cmocka's own assertions return, as far as the analyser knows. */
_Noreturn void fail_at(const char *file, int line, const char *message);

#define OK(call) ((call) == FL_OK ? (void)0 : fail_at(__FILE__, __LINE__, last_error.message))
#define REQUIRE(fact) ((fact) ? (void)0 : fail_at(__FILE__, __LINE__, #fact))
#define FAILS(call, status, words) expect_failure(call, status, words, __FILE__, __LINE__)
#define NAMES(...)                                                                                 \
    ((fl_names){(const char *[]){__VA_ARGS__}, FL_COUNT(((const char *[]){__VA_ARGS__}))})

void expect_failure(fl_status got, fl_status status, const char *words, const char *file, int line);

/* From FEEDLINE_TEST_SEED, or a constant. The seed is printed. */
fl_random seeded_random(void);

/* A new empty folder, and a path in it whose folders exist. Both last until remove_scratch. */
const char *make_scratch(void);
const char *scratch_path(const char *format, ...) FL_PRINTF(1, 2);
int remove_scratch(void **state);

void write_file(const char *path, const void *bytes, size_t size);
void read_file(const char *path, fl_vector *bytes);
/* A picture that depends on `seed`. Sampling is the luma's, as 0x22 for 4:2:0. */
void encode_jpeg(fl_vector *out, int width, int height, int sampling, bool progressive,
                 uint64_t seed);
/* Three class folders with `count` JPEGs of many sizes, in a new scratch folder. */
const char *make_image_folder(int count);

/* With the reader that its name calls for. A video gives all its clips of three frames. */
fl_status open_by_name(const char *path, fl_dataset **out);
/* Replaces the dataset with one that has the step on `image`. */
void add_image_step(fl_dataset **dataset, const char *name, const char *arguments);
/* The training transform, at 32x32. */
fl_dataset *training_images(const char *folder);

fl_loader *make_loader(fl_dataset *dataset, const fl_loader_options *options);
fl_iterator *make_iterator(fl_loader *loader);
/* NULL at the end of the epoch. */
fl_batch *next_batch(fl_iterator *iterator);
fl_array column_of(const fl_batch *batch, const char *name);
uint64_t hash_batch(uint64_t hash, const fl_batch *batch);
/* A hash of every value in the rest of the epoch. */
fl_status try_hash_epoch(fl_loader *loader, uint64_t *hash);
uint64_t hash_epoch(fl_loader *loader);
/* Appends an int64 column of up to `batches` batches. */
void collect(fl_loader *loader, const char *name, int64_t batches, fl_vector *values);
/* Checks that the values are 0 to count - 1, in any order. */
void assert_each_once(const fl_vector *values, int64_t count);
int64_t statistic(fl_loader *loader, const char *name);
void assert_bottleneck(fl_loader *loader, const char *expected);
