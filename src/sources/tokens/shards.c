/* Finds the shards and the .idx beside each, and reads their headers. */
#include <stdlib.h>

#include "base/hash.h"
#include "base/threads/parallel.h"
#include "formats/tokens/megatron.h"
#include "sources/tokens/internal.h"

/* This much of each shard is read when it is opened. Saved states hold a hash of it. */
enum { SAMPLE_SIZE = 4096 };

/* ---- Finding the shards */

static bool has_usual_name(const char *name) {
    static const char *const extensions[] = {"bin", "npy"};
    return fl_has_extension(name, (fl_names){extensions, FL_COUNT(extensions)});
}

static const fl_file_format format = {.plural = "token files", .has_usual_name = has_usual_name};

static bool ends_with(const char *path, const char *ending) {
    size_t length = fl_path_length(path), size = strlen(ending);
    return length >= size && memcmp(path + length - size, ending, size) == 0;
}

/* Replaces the last `removed` bytes of the file's name. The caller frees the result's data. */
static fl_vector change_ending(const char *path, int removed, const char *ending) {
    int length = (int)fl_path_length(path);
    fl_vector changed = {0};
    fl_vector_print(&changed, "%.*s%s%s", length - removed, path, ending, path + length);
    return changed;
}

static bool is_absent(fl_status status) {
    /* A bucket that cannot be listed answers 403 for a file that it lacks. */
    return status == FL_ERROR_NOT_FOUND || status == FL_ERROR_PERMISSION;
}

static bool is_found(const char *path, fl_storage *storage) {
    fl_files files = {0};
    fl_status status = fl_files_find(&files, (fl_names){&path, 1}, &format, storage, NULL);
    fl_files_free(&files);
    return !is_absent(status);
}

/* An .idx stands for its .bin, which counts once if both are named. With `tries_prefixes`, so does
 * the name without an extension, which is how Megatron names the pair. */
static fl_status respell(fl_names typed, bool tries_prefixes, fl_storage *storage, fl_strings *out,
                         fl_error *error) {
    fl_strings sorted = {0};
    fl_status status = fl_strings_add_all(&sorted, typed, error);
    fl_strings_sort_unique(&sorted);
    for (size_t i = 0; i < typed.count && status == FL_OK; i++) {
        const char *path = typed.items[i];
        bool is_idx = ends_with(path, ".idx");
        bool is_prefix = !is_idx && tries_prefixes && !is_found(path, storage);
        fl_vector shard = change_ending(path, is_idx ? 4 : 0, is_idx || is_prefix ? ".bin" : "");
        status = fl_vector_check(&shard, error);
        if (status == FL_OK &&
            !(is_idx && fl_names_search(fl_strings_view(&sorted), shard.data) >= 0))
            status = fl_strings_add(out, shard.data, error);
        fl_vector_free(&shard);
    }
    fl_strings_free(&sorted);
    return status;
}

static fl_status find_respelt(fl_files *found, fl_names typed, bool tries_prefixes,
                              fl_storage *storage, fl_error *error) {
    fl_strings paths = {0};
    fl_status status = respell(typed, tries_prefixes, storage, &paths, error);
    if (status == FL_OK)
        status = fl_files_find(found, fl_strings_view(&paths), &format, storage, error);
    fl_strings_free(&paths);
    return status;
}

static fl_status find_files(fl_files *found, fl_names typed, fl_storage *storage, fl_error *error) {
    fl_status as_typed = find_respelt(found, typed, false, storage, error);
    if (!is_absent(as_typed))
        return as_typed;
    fl_files_free(found);
    *found = (fl_files){0};
    fl_error second;
    fl_status status = find_respelt(found, typed, true, storage, &second);
    if (status == FL_OK)
        return FL_OK;
    return is_absent(status) ? as_typed : fl_error_copy(error, &second);
}

static fl_status add_file(fl_files *files, const char *path, fl_file file, fl_error *error) {
    fl_vector_add(&files->details, &file, sizeof file);
    FL_TRY(fl_vector_check(&files->details, error));
    return fl_strings_add(&files->paths, path, error);
}

static fl_file details_of(const fl_files *files, int64_t index) {
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): each path has its details
    return ((const fl_file *)files->details.data)[index];
}

/* A pattern may match the .idx files as well as the shards. */
static fl_status find_shards(fl_files *shards, fl_names typed, fl_storage *storage,
                             fl_error *error) {
    FL_TRY(fl_storage_choose(storage, &shards->storage, error));
    fl_files found = {0};
    fl_status status = find_files(&found, typed, shards->storage, error);
    for (int64_t i = 0; status == FL_OK && i < fl_files_count(&found); i++) {
        const char *path = fl_files_object(&found, i).path;
        if (!ends_with(path, ".idx"))
            status = add_file(shards, path, details_of(&found, i), error);
    }
    fl_files_free(&found);
    if (status == FL_OK && fl_files_count(shards) == 0)
        return FL_FAIL(error, FL_ERROR_NOT_FOUND, "%s: it matches only .idx files", typed.items[0]);
    return status;
}

/* ---- Reading the headers */

typedef struct found_idx {
    fl_vector path; /* empty if the shard has no .idx */
    fl_file details;
} found_idx;

typedef struct opening {
    fl_token_source *source;
    const fl_dtype *dtype;
    found_idx *idx_files; /* one for each shard */
} opening;

/* Returns FL_DECLINED if there is no such file, or if the user's dtype can stand in for a file that
 * is not Megatron's. */
static fl_status open_idx(const opening *self, int64_t number, fl_megatron_index *out,
                          fl_error *error) {
    const fl_files *files = &self->source->files;
    found_idx *found = &self->idx_files[number];
    const char *path = found->path.data;
    fl_entry entry;
    fl_status status = fl_storage_stat(files->storage, path, &entry, error);
    if (is_absent(status) || (status == FL_OK && entry.is_folder))
        return FL_DECLINED;
    FL_TRY(status);
    found->details = (fl_file){entry.size, entry.version, details_of(files, number).relative};
    fl_megatron_file file = {files->storage,
                             {path, entry.size, entry.version},
                             .data_size = fl_files_object(files, number).size};
    status = fl_megatron_open(&file, error);
    *out = file.index;
    if (status == FL_DECLINED && !self->dtype)
        return FL_FAIL(error, FL_ERROR_DATA,
                       "it is not in Megatron's format; pass dtype to read the .bin without it");
    return status;
}

/* Returns FL_DECLINED if no .idx describes the shard. */
static fl_status describe_by_idx(const opening *self, int64_t number, fl_error *error) {
    fl_object file = fl_files_object(&self->source->files, number);
    fl_vector *path = &self->idx_files[number].path;
    if (!ends_with(file.path, ".bin"))
        return FL_DECLINED;
    *path = change_ending(file.path, 4, ".idx");
    FL_TRY(fl_vector_check(path, error));
    fl_megatron_index index;
    fl_status status = open_idx(self, number, &index, error);
    if (status == FL_DECLINED)
        fl_vector_free(path);
    else if (status != FL_OK)
        fl_error_prefix(error, "%s", fl_path_name(path->data));
    FL_TRY(status);
    fl_token_shard *shard = &self->source->shards[number];
    shard->documents = index.documents;
    return fl_token_layout_of_bare(index.dtype, file.size, &shard->layout, error);
}

static fl_status describe_bare(const opening *self, fl_object file, fl_token_layout *out,
                               fl_error *error) {
    static const char *const packed[] = {".gz", ".zst", ".zip", ".npz", ".pt"};
    for (size_t i = 0; i < FL_COUNT(packed); i++)
        if (ends_with(file.path, packed[i]))
            return FL_FAIL(error, FL_ERROR_DATA,
                           "tokens cannot be read from a %s file; unpack it, or save its array "
                           "with np.save",
                           packed[i]);
    if (!self->dtype)
        return FL_REFUSE(error, "it has neither a header nor an .idx beside it, so pass the dtype "
                                "of its tokens, such as \"uint16\"");
    return fl_token_layout_of_bare(*self->dtype, file.size, out, error);
}

static fl_status describe_shard(const opening *self, int64_t number, fl_error *error) {
    fl_object file = fl_files_object(&self->source->files, number);
    fl_token_shard *shard = &self->source->shards[number];
    uint8_t sample[SAMPLE_SIZE];
    fl_bytes start = {sample, (size_t)fl_min(file.size, SAMPLE_SIZE)};
    if (start.size > 0)
        FL_TRY(fl_storage_read(self->source->files.storage, file, 0, sample, start.size, error));
    shard->change_check.sample =
        (fl_file_sample){0, (int64_t)start.size, fl_hash_bytes(0, sample, start.size)};
    fl_status status = fl_token_header_parse(start, file.size, &shard->layout, error);
    if (status == FL_DECLINED)
        status = describe_by_idx(self, number, error);
    if (status == FL_DECLINED)
        status = describe_bare(self, file, &shard->layout, error);
    if (status == FL_OK && self->dtype && *self->dtype != shard->layout.dtype)
        return FL_REFUSE(error,
                         "its tokens are stored as %s, not %s; leave out dtype, which is for files "
                         "that do not say",
                         fl_dtype_name(shard->layout.dtype), fl_dtype_name(*self->dtype));
    return status;
}

static fl_status open_shard(void *context, int64_t number, fl_error *error) {
    const opening *self = context;
    return fl_files_blame(&self->source->files, number, describe_shard(self, number, error), error);
}

static fl_status read_headers(opening *self, fl_error *error) {
    fl_token_source *source = self->source;
    FL_TRY(fl_parallel_run(
        &(fl_parallel){.doing = "Opening",
                       .count = source->shard_count,
                       .threads = fl_opening_threads(fl_files_are_remote(&source->files)),
                       .run = open_shard,
                       .context = self},
        error));
    for (int64_t i = 0; i < source->shard_count; i++) {
        const found_idx *found = &self->idx_files[i];
        source->shards[i].idx = found->path.data ? fl_files_count(&source->files) : FL_NO_IDX;
        if (found->path.data)
            FL_TRY(add_file(&source->files, found->path.data, found->details, error));
    }
    return FL_OK;
}

fl_status fl_token_shards_open(fl_token_source *self, fl_names paths, fl_storage *storage,
                               const fl_dtype *dtype, fl_error *error) {
    FL_TRY(find_shards(&self->files, paths, storage, error));
    self->shard_count = fl_files_count(&self->files);
    self->shards = calloc((size_t)self->shard_count, sizeof *self->shards);
    opening work = {self, dtype, calloc((size_t)self->shard_count, sizeof(found_idx))};
    fl_status status =
        self->shards && work.idx_files ? read_headers(&work, error) : FL_OUT_OF_MEMORY(error);
    for (int64_t i = 0; work.idx_files && i < self->shard_count; i++)
        fl_vector_free(&work.idx_files[i].path);
    free(work.idx_files);
    return status;
}

fl_object fl_token_shard_object(const fl_token_source *self, int64_t shard) {
    fl_object object = fl_files_object(&self->files, shard);
    object.change_check = &self->shards[shard].change_check;
    return object;
}
