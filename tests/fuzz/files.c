/* Data files, and the cache folder's indexes of them. */
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/input_limits.h"
#include "formats/coco/coco.h"
#include "formats/lines/scan.h"
#include "formats/parquet/index.h"
#include "formats/parquet/nested/rows.h"
#include "formats/tar/tar.h"
#include "formats/tokens/megatron.h"
#include "formats/tokens/shard.h"
#include "image/outlines/draw.h"
#include "io/cache/folder.h"
#include "support.h"
#include "targets.h"

/* A few bytes may rightly stand for more rows than there is time to read. */
enum { MOST_ROWS = 2000 };

static void read_some(fl_dataset *dataset, fl_shuffle shuffle) {
    fl_loader_options options = FL_LOADER_OPTIONS;
    options.batch_size = 64;
    options.threads = 1;
    options.memory_limit = 64 * FL_MIB;
    options.shuffle = shuffle;
    fl_iterator *iterator = NULL;
    fl_loader *loader = NULL;
    int64_t rows = 0, wanted = fl_dataset_rows(dataset);
    fl_status status = shuffle ? fl_loader_create(dataset, &options, &loader, NULL)
                               : fl_dataset_scan(dataset, 0, wanted, 64, NULL, &iterator, NULL);
    if (loader)
        status = fl_loader_iterate(loader, &iterator, NULL);
    for (fl_batch *batch;
         status == FL_OK && (status = fl_iterator_next(iterator, -1, &batch, NULL)) == FL_OK;) {
        rows += fl_batch_rows(batch);
        hash_batch(0, batch);
        fl_batch_release(batch);
    }
    REQUIRE(status != FL_END || rows == wanted);
    fl_iterator_release(iterator);
    fl_loader_release(loader);
}

/* Whatever opens can be sent to another process, and gives all its rows or an error. This releases
 * the dataset. */
static void read_opened(fl_dataset *opened) {
    fl_dataset *loaded;
    void *bytes;
    size_t size;
    REQUIRE(fl_dataset_save(opened, &bytes, &size, NULL) == FL_OK);
    REQUIRE(fl_dataset_load(bytes, size, NULL, &loaded, NULL) == FL_OK);
    if (fl_dataset_rows(opened) <= MOST_ROWS) {
        read_some(opened, FL_SHUFFLE_NONE);
        read_some(loaded, FL_SHUFFLE_GLOBAL);
    }
    fl_free(bytes);
    fl_dataset_release(opened);
    fl_dataset_release(loaded);
}

static void read_with_arguments(const char *path, const char *arguments) {
    fl_dataset *opened;
    fl_status status = arguments ? fl_read(fl_format_guess(path, 0), NAMES(path), arguments, NULL,
                                           &opened, &last_error)
                                 : open_by_name(path, &opened);
    REQUIRE(status == FL_OK || strstr(last_error.message, path) ||
            strstr(last_error.message, "input.idx"));
    if (status != FL_OK)
        return;
    if (strcmp(path, SAMPLES "images") == 0)
        add_image_step(&opened, "RandomResizedCrop", "{\"size\": 8}");
    read_opened(opened);
}

static void read_file_at(const char *path) { read_with_arguments(path, NULL); }

static const char *save_as(const char *extension, fl_bytes input) {
    static char path[PATH_MAX];
    static const char *folder;
    folder = folder ? folder : make_scratch();
    /* No folder can be made there, so that indexes do not pile up. */
    setenv("FEEDLINE_CACHE_DIR", "/dev/null", 1);
    setenv("FEEDLINE_MAX_PAGE_BYTES", "16MiB", 1);
    OK(fl_limits_read(&last_error));
    snprintf(path, sizeof path, "%s/input.%s", folder, extension);
    write_file(path, input.data, input.size);
    return path;
}

static bool decodes(fl_storage *storage, fl_object file, const fl_parquet_leaf *leaf,
                    const fl_parquet_segment *chunk) {
    fl_buffer *stored = NULL, *block = NULL;
    if (chunk->values > 100000 ||
        fl_storage_read_buffer(storage, file, chunk->offset, chunk->length, &stored, NULL) != FL_OK)
        return false;
    fl_vector found = {0};
    bool is_sound =
        (fl_parquet_can_index(leaf, chunk) ? fl_parquet_index(leaf, chunk, stored, &found, NULL)
         : leaf->lists > 0
             ? fl_parquet_decode_nested(leaf, chunk, stored, NULL, &block, NULL)
             : fl_parquet_decode(leaf, chunk, stored, NULL, NULL, &block, NULL)) == FL_OK;
    is_sound &= fl_parquet_split(storage, file, leaf, chunk, &found, NULL) == FL_OK;
    fl_buffer_release(block);
    fl_vector_free(&found);
    fl_buffer_release(stored);
    return is_sound;
}

/* A dataset's threads take far longer than the parsing, so most damaged files are spared them. */
void fuzz_parquet(fl_bytes input) {
    fl_object file = {save_as("parquet", input), (int64_t)input.size};
    fl_storage *storage;
    OK(fl_storage_choose(NULL, &storage, &last_error));
    fl_parquet_footer footer = {0};
    bool opens = fl_parquet_footer_read(&footer, storage, file, NULL) == FL_OK, is_sound = opens;
    for (size_t i = 0; opens && i < FL_VECTOR_COUNT(&footer.chunks, fl_parquet_segment); i++) {
        const fl_parquet_column *column = (const fl_parquet_column *)footer.columns.data +
                                          i % FL_VECTOR_COUNT(&footer.columns, fl_parquet_column);
        const fl_parquet_segment *chunk = (const fl_parquet_segment *)footer.chunks.data + i;
        fl_parquet_leaf leaf =
            column->is_only_nested ? fl_parquet_nested_leaf(column) : column->leaf;
        if (!column->refusal && chunk->rows > 0)
            is_sound &= decodes(storage, file, &leaf, chunk);
    }
    fl_parquet_footer_free(&footer);
    fl_storage_release(storage);
    if (fl_hash_bytes(0, input.data, input.size) % (is_sound ? 3 : 30) == 0)
        read_file_at(file.path);
}

void fuzz_csv(fl_bytes input) { read_file_at(save_as("csv", input)); }

/* Headers are given right checksums, or hardly any change would get past them. */
void fuzz_tar(fl_bytes input) {
    enum { CHECKSUM = 148, MAGIC = 257 };
    fl_vector bytes = {0};
    fl_vector_add(&bytes, input.data, input.size);
    for (size_t at = 0; at + FL_TAR_BLOCK <= bytes.size; at += FL_TAR_BLOCK) {
        uint8_t *header = (uint8_t *)bytes.data + at;
        if (memcmp(header + MAGIC, "ust", 3) != 0)
            continue;
        unsigned sum = 0;
        memset(header + CHECKSUM, ' ', 8);
        for (int i = 0; i < FL_TAR_BLOCK; i++)
            sum += header[i];
        snprintf((char *)header + CHECKSUM, 8, "%06o", sum & 0777777);
    }
    read_file_at(save_as("tar", (fl_bytes){bytes.data, bytes.size}));
    fl_vector_free(&bytes);
}

/* The first byte gives the size of a .bin, and the rest is its .idx. If that byte is 0, the rest is
 * a shard that has no .idx. */
void fuzz_tokens(fl_bytes input) {
    static const uint8_t zeros[UINT8_MAX];
    static const char *const arguments[] = {"{\"eos\": 1}", "{\"length\": 3, \"overlap\": 1}"};
    const uint8_t *size = fl_bytes_take(&input, 1);
    if (!size)
        return;
    fl_status header =
        *size > 0 ? fl_megatron_parse(input, (int64_t)input.size, &(fl_megatron_index){0}, NULL)
                  : fl_token_header_parse(input, (int64_t)input.size, &(fl_token_layout){0}, NULL);
    /* A dataset's threads take far longer than the parsing, as they do for Parquet. */
    if (fl_hash_bytes(0, input.data, input.size) % (header == FL_OK ? 3 : 300) != 0)
        return;
    if (*size > 0)
        save_as("idx", input);
    const char *path = *size > 0 ? save_as("bin", (fl_bytes){zeros, *size}) : save_as("npy", input);
    for (size_t i = 0; i < FL_COUNT(arguments); i++)
        read_with_arguments(path, arguments[i]);
}

/* ---- COCO */

static void draw_outlines(const fl_coco_index *index, int orientation) {
    enum { WIDTH = 23, HEIGHT = 20 }; /* as in the seeds */
    fl_sheet sheet = {WIDTH, HEIGHT, orientation}, size = fl_sheet_upright(sheet);
    for (int64_t i = 0; i < index->summary.objects; i++) {
        fl_coco_object object = fl_coco_object_at(index, i);
        fl_bytes outline = fl_coco_outline(index, &object);
        if (fl_outline_check(outline, sheet, NULL) != FL_OK)
            continue;
        uint8_t pixels[WIDTH * HEIGHT];
        fl_outline_draw(outline, sheet,
                        &(fl_mask_plane){pixels, size.width, size.height, size.width});
        for (size_t pixel = 0; pixel < sizeof pixels; pixel++)
            REQUIRE(pixels[pixel] <= 1);
    }
}

static void read_coco(const char *path) {
    char arguments[PATH_MAX + 100];
    snprintf(arguments, sizeof arguments,
             "{\"annotations\": \"%s\", \"keypoints\": true, \"masks\": true, \"crowds\": true}",
             path);
    fl_dataset *opened;
    if (fl_read("coco", NAMES(SAMPLES "images"), arguments, NULL, &opened, NULL) == FL_OK)
        read_opened(opened);
}

void fuzz_coco(fl_bytes input) {
    fl_object file = {save_as("json", input), (int64_t)input.size};
    uint64_t choice = fl_hash_bytes(0, input.data, input.size);
    fl_storage *storage;
    OK(fl_storage_choose(NULL, &storage, &last_error));
    fl_vector bytes = {0};
    fl_coco_contents everything = {.keypoints = true, .masks = true, .crowds = true};
    if (fl_coco_index_build(storage, file, everything, &bytes, NULL) == FL_OK) {
        fl_coco_index index;
        REQUIRE(fl_coco_index_open(&index, (fl_bytes){bytes.data, bytes.size}));
        draw_outlines(&index, (int)(choice % 8) + 1);
        if (choice % 5 == 0)
            read_coco(file.path);
    }
    fl_vector_free(&bytes);
    fl_storage_release(storage);
}

/* ---- Lines. A scan's blocks must give back exactly the rows that it has seen. */

static fl_status drop_supplement(void *context, int64_t number, bool is_copy, fl_bytes bytes,
                                 fl_error *error) {
    return FL_OK;
}

static void check_block(const fl_piece_index *index, const fl_line_block *block, fl_bytes file) {
    REQUIRE(block->offset + block->length <= (int64_t)file.size);
    if (block->form != FL_PLAIN_BLOCK && block->form != FL_MEMBER_BLOCK)
        return;
    uint8_t *text = malloc((size_t)block->size);
    fl_bytes stored = {file.data + block->offset, (size_t)block->length};
    OK(fl_block_text(block, index->compression, stored, (fl_bytes){0}, text, &last_error));
    fl_bytes rest = {text, (size_t)block->size};
    uint64_t hash = 0;
    for (int64_t row = 0; row < block->rows; row++)
        fl_hash_row(fl_take_row(index->framing, &rest), &hash);
    REQUIRE(hash == block->hash && rest.size == 0);
    free(text);
}

/* Returns the file's path if the scan accepts it, and otherwise NULL. */
static const char *scan_lines(fl_bytes input, bool is_json) {
    fl_piece_scan scan = {.file = {save_as(is_json ? "jsonl" : "text", input), (int64_t)input.size},
                          .rules = {is_json, .most_row_bytes = 300, .most_levels = 8},
                          .sink = {drop_supplement}};
    OK(fl_storage_choose(NULL, &scan.storage, &last_error));
    fl_vector written = {0};
    bool is_accepted = fl_scan_piece(&scan, &written, NULL) == FL_OK;
    fl_reader in = fl_reader_of(&written);
    fl_piece_index index = fl_piece_index_read(&in);
    REQUIRE(in.failed != is_accepted);
    fl_reader blocks = fl_reader_of_bytes(index.blocks);
    for (int64_t i = 0; i < index.block_count; i++) {
        fl_line_block block = fl_line_block_read(&blocks);
        REQUIRE(!blocks.failed);
        check_block(&index, &block, input);
    }
    fl_vector_free(&written);
    fl_storage_release(scan.storage);
    return is_accepted ? scan.file.path : NULL;
}

void fuzz_json(fl_bytes input) {
    static const char *const arguments[] = {
        "{}", "{\"dtypes\": {\"id\": \"int8\", \"ids\": \"text\", \"chat\": \"text\"}}",
        "{\"columns\": [\"chat.role\", \"boxes\"], \"dtypes\": {\"boxes\": \"float32\"}}"};
    const char *path = scan_lines(input, true);
    uint64_t choice = fl_hash_bytes(0, input.data, input.size) % (2 * FL_COUNT(arguments));
    if (path && choice < FL_COUNT(arguments))
        read_with_arguments(path, arguments[choice]);
}

void fuzz_text(fl_bytes input) {
    const char *path = scan_lines(input, false);
    if (path && fl_hash_bytes(0, input.data, input.size) % 4 == 0)
        read_with_arguments(path, "{}");
}

typedef struct index_file {
    const char *data_path;
    char cache[64], path[PATH_MAX];
    bool is_sealed;
    fl_cache_key key;
    fl_vector sound; /* without its seal */
} index_file;

enum { SEAL_SIZE = 32, KEY_IN_SEAL = 8 };

static index_file index_files[16];
static size_t index_count;

static void build_indexes(const char *data_path) {
    const char *cache = make_scratch();
    setenv("FEEDLINE_CACHE_DIR", cache, 1);
    read_file_at(data_path);
    glob_t found;
    REQUIRE(glob(scratch_path("{indexes/*,jpeg}/*"), GLOB_BRACE, NULL, &found) == 0);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        index_file *file = &index_files[index_count++];
        *file = (index_file){data_path, .is_sealed = strstr(found.gl_pathv[i], "/indexes/")};
        snprintf(file->cache, sizeof file->cache, "%s", cache);
        snprintf(file->path, sizeof file->path, "%s", found.gl_pathv[i]);
        read_file(file->path, &file->sound);
        file->sound.size -= file->is_sealed ? SEAL_SIZE : 0;
        if (file->is_sealed)
            memcpy(&file->key, (char *)file->sound.data + file->sound.size + KEY_IN_SEAL,
                   sizeof file->key);
    }
    globfree(&found);
}

static void find_indexes(void) {
    static const char *const paths[] = {SAMPLES "shard.tar",  SAMPLES "shard.tgz",
                                        SAMPLES "rows.jsonl", SAMPLES "images.parquet",
                                        SAMPLES "clip.mp4",   SAMPLES "images"};
    for (size_t i = 0, is_first = index_count == 0; is_first && i < FL_COUNT(paths); i++)
        build_indexes(paths[i]);
}

void seed_index(fuzz_target *add) {
    find_indexes();
    for (size_t i = 0; i < index_count; i++) {
        fl_vector seed = {0};
        fl_vector_add(&seed, &(uint8_t){(uint8_t)i}, 1);
        fl_vector_add(&seed, index_files[i].sound.data, index_files[i].sound.size);
        add((fl_bytes){seed.data, seed.size});
        fl_vector_free(&seed);
    }
}

static void put_index(const index_file *file, const void *bytes, size_t size) {
    if (file->is_sealed)
        REQUIRE(fl_cache_write("indexes", file->key, bytes, size));
    else
        write_file(file->path, bytes, size);
}

/* The first byte chooses an index, and the rest takes its place. It gets a right seal, as one that
 * was written wrongly would have. */
void fuzz_index(fl_bytes input) {
    find_indexes();
    const uint8_t *choice = fl_bytes_take(&input, 1);
    if (!choice)
        return;
    const index_file *file = &index_files[*choice % index_count];
    setenv("FEEDLINE_CACHE_DIR", file->cache, 1);
    put_index(file, input.data, input.size);
    read_file_at(file->data_path);
    put_index(file, file->sound.data, file->sound.size);
}
