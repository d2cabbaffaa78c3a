#include <snappy-c.h>
#include <stdlib.h>

#include "base/clock.h"
#include "formats/npy/npy.h"
#include "formats/parquet/snappy_seek.h"
#include "formats/yolo/yolo.h"
#include "image/codecs/orientation.h"
#include "io/hub/answers.h"
#include "io/hub/path.h"
#include "io/s3/page.h"
#include "io/s3/profile.h"
#include "jpeg_check.h"
#include "steps/policies/timm_config.h"
#include "support.h"
#include "targets.h"

static fl_random random_for(fl_bytes input) {
    return (fl_random){fl_hash_bytes(0, input.data, input.size)};
}

void seed_jpeg(fuzz_target *add) {
    for (uint64_t seed = 0; seed < 400; seed++) {
        fl_vector bytes = {0};
        encode_any_jpeg(&bytes, 150, seed >= 200, &(fl_random){fl_scramble(seed)});
        add((fl_bytes){bytes.data, bytes.size});
        if (seed % 10 == 0)
            add((fl_bytes){bytes.data, bytes.size - 2}); /* It lacks its end marker. */
        fl_vector_free(&bytes);
    }
}

/* One key-value file serves all inputs, so most meet the index of a file that they were made from.
 */
void fuzz_jpeg(fl_bytes input) {
    static fl_kv *kv;
    static int inputs;
    kv = kv ? kv : fl_kv_create("jpeg", (fl_cache_key){0}, NULL, FL_GIB);
    if (++inputs % 100000 == 0)
        fl_kv_forget(kv);
    fl_random random = random_for(input);
    check_jpeg(input, kv, &random);
    /* check_jpeg skips some kinds of file, but their headers are parsed by Feedline too. */
    fl_image image;
    if (fl_image_open(&image, input.data, input.size, NULL) == FL_OK)
        REQUIRE(image.orientation >= 1 && image.orientation <= 8);
}

/* The input serves both as an EXIF block and as an XMP packet. */
void fuzz_exif(fl_bytes input) {
    int orientation = fl_find_orientation(input, input);
    REQUIRE(orientation >= 1 && orientation <= 8);
}

/* Any part of a stream that libsnappy takes has libsnappy's bytes. */
void fuzz_snappy(fl_bytes input) {
    static uint8_t whole[1 << 17], part[1 << 17];
    fl_random random = random_for(input);
    uint32_t literal = (uint32_t)fl_random_below(&random, 8);
    size_t size = (size_t)fl_random_below(&random, 999);
    fl_snappy_expand_cut(input, literal, part + sizeof part - size, size);
    size = sizeof whole;
    if (snappy_uncompress((const char *)input.data, input.size, (char *)whole, &size) != SNAPPY_OK)
        return;
    fl_snappy_map map = {0};
    REQUIRE(fl_snappy_map_build(&map, input, NULL) == FL_OK);
    for (int i = 0; i < 4 && size > 0; i++) {
        uint32_t start = (uint32_t)fl_random_below(&random, (int64_t)size);
        uint32_t length = 1 + (uint32_t)fl_random_below(&random, (int64_t)(size - start));
        fl_snappy_cut cut = fl_snappy_map_cut(&map, start, length);
        REQUIRE(cut.skip <= start && cut.start + cut.length <= input.size);
        REQUIRE(fl_snappy_expand_cut((fl_bytes){input.data + cut.start, cut.length}, cut.literal,
                                     part, cut.skip + length));
        REQUIRE(memcmp(part + cut.skip, whole + start, length) == 0);
    }
    fl_snappy_map_free(&map);
}

static bool wants_any(void *context, const char *name) { return true; }

static fl_status check_entry(void *context, const fl_entry *entry, fl_error *error) {
    REQUIRE(*entry->name && entry->size >= 0);
    return FL_OK;
}

void fuzz_listing(fl_bytes input) {
    fl_vector token = {0};
    for (int round = 0; round < 2; round++) {
        fl_status status =
            fl_s3_page_read(input, "a/", &(fl_lister){NULL, wants_any, check_entry}, &token, NULL);
        /* A server that sends one page for ever cannot keep the listing going. */
        REQUIRE(round == 0 || status != FL_OK || token.size == 0);
    }
    fl_vector_free(&token);
}

static fl_status check_hub_entry(void *context, const fl_entry *entry, fl_error *error) {
    REQUIRE(!strchr(entry->name, '/') && entry->size <= FL_HUGE_SIZE);
    return check_entry(context, entry, error);
}

static void check_hub_text(const char *text) {
    fl_vector query = {0};
    for (int round = 0; round < 2; round++) {
        fl_status status = fl_hub_link_read(text, &query, NULL);
        /* A server that sends one link for ever cannot keep the listing going. */
        REQUIRE(round == 0 || status != FL_OK || query.size == 0);
    }
    fl_vector_free(&query);
    int64_t wait = fl_hub_rate_limit_read(text, strlen(text) % 2);
    REQUIRE(wait >= 0 && wait <= 601 * FL_SECOND);
    fl_hub_path path;
    if (fl_hub_parse(text, &path, NULL) == FL_OK)
        REQUIRE(*path.revision && !strpbrk(path.repository, "?#%@") && !strstr(path.file, "/../"));
}

/* The input is tried as each of the Hub's answers and headers, and as a path. */
void fuzz_hub(fl_bytes input) {
    fl_lister lister = {NULL, wants_any, check_hub_entry};
    fl_status status = fl_hub_page_read(input, "a", 1, &lister, NULL);
    REQUIRE(status == FL_OK || status == FL_ERROR_IO);
    fl_label commit;
    REQUIRE(fl_hub_commit_read(input, &commit, NULL) != FL_OK || strlen(commit.text) == 40);
    char *text = strndup(input.size > 0 ? (const char *)input.data : "", input.size);
    REQUIRE(text);
    check_hub_text(text);
    free(text);
}

static void check_profile(json_t *sections, const char *name) {
    fl_profile profile = {0};
    fl_profile_file file = {"config", sections};
    fl_status status = fl_profile_select(&profile, name, file, file, NULL);
    REQUIRE(status == FL_OK || status == FL_ERROR_ARGUMENT);
    const char *values[] = {fl_profile_get(&profile, "region"),
                            fl_profile_get_s3(&profile, "addressing_style")};
    for (size_t i = 0; i < FL_COUNT(values); i++)
        REQUIRE(!values[i] || (!strchr(" \t\n", *values[i]) && !strchr(values[i], '\r')));
    fl_profile_free(&profile);
}

/* A file means the same with Windows's line ends, and with spaces at the end of each line. */
void fuzz_profile(fl_bytes input) {
    fl_vector respelt = {0};
    for (size_t i = 0; i < input.size; i++) {
        bool ends_line = input.data[i] == '\n' && (i == 0 || input.data[i - 1] != '\r');
        fl_vector_print(&respelt, ends_line ? " \r%c" : "%c", input.data[i]);
    }
    json_t *sections, *same;
    OK(fl_ini_parse(input, &sections, &last_error));
    OK(fl_ini_parse((fl_bytes){respelt.data, respelt.size}, &same, &last_error));
    REQUIRE(json_equal(sections, same));
    check_profile(sections, "default");
    check_profile(sections, "a b");
    json_decref(sections);
    json_decref(same);
    fl_vector_free(&respelt);
}

/* A config that is accepted leaves an operation for each layer to draw. */
void fuzz_timm(fl_bytes input) {
    char *text = strndup(input.size > 0 ? (const char *)input.data : "", input.size);
    REQUIRE(text);
    fl_timm_config config;
    if (fl_timm_config_parse(text, &config, &last_error) == FL_OK) {
        int operations = 0;
        for (int i = 0; i < FL_AUGMENTATIONS; i++)
            operations += config.weights[i] > 0;
        REQUIRE(config.layers >= 0 && operations >= (config.repeats ? 1 : config.layers));
        REQUIRE(config.probability >= 0 && config.probability <= 1);
        REQUIRE(config.magnitude >= 0 && config.deviation >= 0 && config.highest_magnitude > 0);
    }
    free(text);
}

void fuzz_npy(fl_bytes input) {
    fl_npy_header header;
    if (fl_npy_parse(input, (int64_t)input.size, &header, NULL) != FL_OK)
        return;
    REQUIRE(header.ndim <= FL_MAX_DIMS && header.data_offset > 0 && header.data_size >= 0);
    REQUIRE(header.data_offset + header.data_size <= (int64_t)input.size);
}

static void check_yolo_file(const fl_yolo_file *file, const fl_yolo_rules *rules) {
    size_t numbers = 0;
    for (int64_t i = 0; i < fl_yolo_count(file); i++) {
        const fl_yolo_object *object = fl_yolo_object_at(file, i);
        REQUIRE(object->label >= 0 && (rules->classes == 0 || object->label < rules->classes));
        for (int axis = 0; axis < 2; axis++)
            REQUIRE(-1 < object->box[axis] && object->box[axis] <= object->box[axis + 2] &&
                    object->box[axis + 2] < 2);
        REQUIRE(rules->keypoints > 0 ? (int64_t)object->number_count == 3 * rules->keypoints
                                     : object->number_count % 2 == 0);
        REQUIRE(object->first_number == numbers &&
                (object->number_count || !rules->needs_polygons));
        numbers += object->number_count;
    }
    REQUIRE(numbers == FL_VECTOR_COUNT(&file->numbers, double));
}

void fuzz_yolo(fl_bytes input) {
    static const fl_yolo_rules all_rules[] = {{0},
                                              {.classes = 3, .needs_polygons = true},
                                              {.keypoints = 2},
                                              {.keypoints = 1, .keypoint_size = 3}};
    for (size_t i = 0; i < FL_COUNT(all_rules); i++) {
        fl_yolo_file file = {0};
        if (fl_yolo_parse(input, &all_rules[i], &file, &last_error) == FL_OK)
            check_yolo_file(&file, &all_rules[i]);
        else
            REQUIRE(last_error.status == FL_ERROR_DATA);
        fl_yolo_file_free(&file);
    }
    fl_strings lines = {0};
    fl_status status = fl_yolo_parse_list(input, &lines, NULL);
    REQUIRE(status != FL_OK || fl_strings_view(&lines).count <= input.size);
    fl_strings_free(&lines);
}
