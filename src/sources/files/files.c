#include "sources/files/files.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/hash.h"
#include "base/machine.h"
#include "base/numbers.h"
#include "base/threads/cancel_scope.h"
#include "io/find/glob.h"

typedef struct collector {
    fl_files *files;
    const fl_file_format *format;
    int64_t count_before; /* the files that were found before the current path */
} collector;

static bool is_data(const char *name) { return name[0] != '_' && name[0] != '.'; }

/* A folder such as _temporary holds no data, but a partition's key may begin with "_". */
static bool lies_in_data(const char *folder) {
    for (const char *name = folder; name; name = strchr(name, '/') ? strchr(name, '/') + 1 : NULL)
        if (name[0] == '_' && !memchr(name, '=', strcspn(name, "/")))
            return false;
    return true;
}

/* Moves the start of a relative path back over folders such as year=2024. Such folders hold values
 * of the data, even if the user typed them as part of the path. */
static size_t back_over_partitions(const char *path, size_t start) {
    while (start > 0) {
        const char *slash = memrchr(path, '/', start - 1);
        if (!slash || !memchr(slash, '=', (size_t)(path + start - slash)))
            break;
        start = (size_t)(slash + 1 - path);
    }
    return start;
}

static fl_status add_file(fl_files *files, const char *path, size_t relative, const fl_entry *entry,
                          fl_error *error) {
    fl_file file = {.size = entry->size, .version = entry->version, .relative = (int64_t)relative};
    fl_vector_add(&files->details, &file, sizeof file);
    FL_TRY(fl_vector_check(&files->details, error));
    return fl_strings_add(&files->paths, path, error);
}

/* Adds the folder's files that have a usual name or, if `usual` is false, that have
 * no extension. */
static fl_status add_walked(collector *self, const char *root, const fl_walked_folder *folder,
                            bool usual, fl_error *error) {
    const fl_walked_file *files = folder->files.data;
    fl_status status = FL_OK;
    for (size_t i = 0; i < FL_VECTOR_COUNT(&folder->files, fl_walked_file) && status == FL_OK;
         i++) {
        const char *name = fl_walked_name(folder, i);
        if (usual ? !self->format->has_usual_name(name) : strchr(name, '.') || files[i].size == 0)
            continue;
        char *relative = fl_path_join(folder->path, name);
        char *path = relative ? fl_path_join(root, relative) : NULL;
        fl_entry entry = {.size = files[i].size, .version = files[i].version};
        status = path ? add_file(self->files, path, strlen(path) - strlen(relative), &entry, error)
                      : FL_OUT_OF_MEMORY(error);
        free(relative);
        free(path);
    }
    return status;
}

/* True for files that often sit beside data but are clearly something else. Leaving these files out
 * needs no warning. */
static bool is_surely_other(const fl_file_format *format, const char *name) {
    static const char *const extensions[] = {
        "crc",  "csv", "html",   "idx", "index", "ipynb", "jpeg",    "jpg", "json", "jsonl",
        "lock", "log", "md",     "md5", "npy",   "npz",   "parquet", "pdf", "pkl",  "png",
        "py",   "sh",  "sha256", "tar", "tsv",   "xlsx",  "yaml",    "yml", "zip"};
    return fl_has_extension(name, (fl_names){extensions, FL_COUNT(extensions)}) ||
           strncasecmp(name, "README", 6) == 0 || strcasestr(name, "LICEN") ||
           fl_has_extension(name,
                            (fl_names){&format->notes_extension, format->notes_extension != NULL});
}

static void warn_of_passed_over(const collector *self, const char *root,
                                const fl_walked_folder *folders, size_t count) {
    const char *example = NULL;
    long long passed = 0;
    for (const fl_walked_folder *folder = folders; folder < folders + count; folder++) {
        const fl_walked_file *files = folder->files.data;
        for (size_t i = 0;
             lies_in_data(folder->path) && i < FL_VECTOR_COUNT(&folder->files, fl_walked_file);
             i++) {
            const char *name = fl_walked_name(folder, i);
            if (files[i].size > 0 && !self->format->has_usual_name(name) &&
                !is_surely_other(self->format, name))
                example = passed++ == 0 ? name : example;
        }
    }
    if (passed > 0)
        fl_warn("%s: %lld files, such as \"%s\", were left out for not being named as %s are; a "
                "pattern takes files of any name",
                root, passed, example, self->format->plural);
}

static fl_status add_folder(collector *self, const char *root, fl_error *error) {
    fl_vector walked = {0};
    fl_status status =
        fl_walk(self->files->storage, root,
                &(fl_walk_options){.wants_file = is_data, .max_depth = INT_MAX}, &walked, error);
    const fl_walked_folder *folders = walked.data;
    size_t count = status == FL_OK ? FL_VECTOR_COUNT(&walked, fl_walked_folder) : 0;
    int64_t before = fl_files_count(self->files);
    for (int usual = 1; usual >= 0 && fl_files_count(self->files) == before; usual--) {
        for (size_t i = 0; i < count && status == FL_OK; i++)
            if (lies_in_data(folders[i].path))
                status = add_walked(self, root, &folders[i], usual, error);
        if (usual && fl_files_count(self->files) > before)
            warn_of_passed_over(self, root, folders, count);
    }
    fl_walked_free(&walked);
    return status;
}

static fl_status add_found(void *context, const char *path, const fl_entry *entry,
                           fl_error *error) {
    collector *self = context;
    if (entry->name && !lies_in_data(entry->name))
        return FL_OK;
    fl_files *files = self->files;
    int64_t first = fl_files_count(files);
    size_t name = (size_t)((const char *)memrchr(path, '/', fl_path_length(path)) + 1 - path);
    FL_TRY(entry->is_folder ? add_folder(self, path, error)
                            : add_file(files, path, name, entry, error));
    for (int64_t i = first; i < fl_files_count(files); i++) {
        fl_file *file = (fl_file *)files->details.data + i;
        if (entry->name)
            file->relative = entry->name - path;
        file->relative =
            (int64_t)back_over_partitions(fl_files_object(files, i).path, (size_t)file->relative);
    }
    return FL_OK;
}

static fl_status check_found(void *context, const char *typed, fl_error *error) {
    collector *self = context;
    if (fl_files_count(self->files) == self->count_before)
        return FL_FAIL(error, FL_ERROR_NOT_FOUND, "%s: there are no %s in it", typed,
                       self->format->plural);
    self->count_before = fl_files_count(self->files);
    return FL_OK;
}

fl_status fl_files_find(fl_files *files, fl_names paths, const fl_file_format *format,
                        fl_storage *storage, fl_error *error) {
    FL_TRY(fl_storage_choose(storage, &files->storage, error));
    collector self = {.files = files, .format = format};
    fl_finder finder = {.storage = files->storage,
                        .plural = format->plural,
                        .wants_file = is_data,
                        .add = add_found,
                        .check = check_found,
                        .context = &self};
    return fl_find(&finder, paths, error);
}

void fl_files_free(fl_files *files) {
    fl_storage_release(files->storage);
    fl_strings_free(&files->paths);
    fl_vector_free(&files->details);
}

void fl_files_save(const fl_files *files, fl_vector *out) {
    fl_storage_save(files->storage, out);
    fl_write_names(out, fl_strings_view(&files->paths));
    fl_write_bytes(out, files->details.data, files->details.size);
}

static const fl_file *file_at(const fl_files *files, int64_t index) {
    return (const fl_file *)files->details.data + index;
}

fl_status fl_files_load(fl_files *files, fl_reader *in, fl_error *error) {
    FL_TRY(fl_storage_load(in, &files->storage, error));
    FL_TRY(fl_read_names(in, &files->paths, error));
    FL_TRY(fl_read_vector(in, &files->details, error));
    int64_t count = fl_files_count(files);
    in->failed |= count == 0 || files->details.size != (size_t)count * sizeof(fl_file);
    for (int64_t i = 0; i < count && !in->failed; i++)
        in->failed =
            file_at(files, i)->size < 0 || file_at(files, i)->size > FL_HUGE_SIZE ||
            (uint64_t)file_at(files, i)->relative > fl_path_length(fl_files_object(files, i).path);
    return fl_reader_check(in, error);
}

fl_object fl_files_object(const fl_files *files, int64_t index) {
    const fl_file *file = file_at(files, index);
    return (fl_object){.path = fl_strings_view(&files->paths).items[index],
                       .size = file->size,
                       .version = (uint32_t)file->version};
}

const char *fl_files_relative(const fl_files *files, int64_t index) {
    return fl_files_object(files, index).path + file_at(files, index)->relative;
}

fl_status fl_files_blame(const fl_files *files, int64_t index, fl_status status, fl_error *error) {
    if (status != FL_OK && status != FL_BUSY)
        fl_error_prefix(error, "%s", fl_files_object(files, index).path);
    return status;
}

bool fl_files_are_remote(const fl_files *files) {
    for (int64_t i = 0; i < fl_files_count(files); i++)
        if (fl_path_has_trait(fl_files_object(files, i).path, FL_STORE_HIGH_LATENCY))
            return true;
    return false;
}

uint64_t fl_files_identity(const fl_files *files) {
    uint64_t hash = 0;
    for (int64_t i = 0; i < fl_files_count(files); i++) {
        fl_object file = fl_files_object(files, i);
        size_t length = fl_path_length(file.path) - (size_t)file_at(files, i)->relative;
        hash =
            fl_hash(fl_hash_bytes(hash, fl_files_relative(files, i), length), (uint64_t)file.size);
    }
    return hash;
}

fl_cache_key fl_files_key(const fl_files *files, int64_t index, const char *purpose) {
    fl_object file = fl_files_object(files, index);
    int64_t facts[] = {file.size, file.version};
    fl_cache_key key = fl_cache_key_add((fl_cache_key){0}, purpose, strlen(purpose));
    key = fl_cache_key_add_path(key, file.path);
    return fl_cache_key_add(key, facts, sizeof facts);
}

int64_t fl_opening_threads(bool is_remote) {
    return is_remote ? 32 : fl_clamp(2 * fl_machine_cpus(1), 4, 32);
}
