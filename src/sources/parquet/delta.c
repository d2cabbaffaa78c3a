/* Notices files that lie inside a Delta table. Such a table keeps the files that it has replaced,
 * and only its log, which is not read, says which rows are current. The log is a folder at the
 * table's root, so each folder above the files is searched for it. */
#include <stdio.h>
#include <stdlib.h>

#include "base/threads/cancel_scope.h"
#include "base/threads/parallel.h"
#include "sources/parquet/internal.h"
#include "table/tally.h"

typedef struct search {
    const fl_files *files;
    fl_tally folders; /* the folders to search, each with its final slash */
    bool *has_log;    /* for each of `folders` */
} search;

/* A web server cannot be listed, so the search would have to guess at URLs. That is done only for a
 * file that is named as Delta's writers name theirs, and whose URL is not signed. */
static bool is_worth_searching(const char *path) {
    return fl_path_has_trait(path, FL_STORE_CAN_LIST) ||
           (path[fl_path_length(path)] == '\0' && strncmp(fl_path_name(path), "part-", 5) == 0);
}

/* Adds each folder above a file. Folders such as year=2024 are seldom a table's root, and there may
 * be thousands, so they are added only if `with_partitions` is true. */
static fl_status add_ancestors(search *self, const char *path, bool with_partitions,
                               fl_error *error) {
    const char *scheme = strstr(path, "://"), *name = path[0] == '/' || !scheme ? path : scheme + 3;
    const char *listable = fl_storage_listable_part(self->files->storage, path);
    for (const char *slash; (slash = strchr(name, '/')); name = slash + 1) {
        /* The segments that name a repository or an archive are not folders. */
        if (listable && slash + 1 < listable)
            continue;
        fl_bytes folder = {(const uint8_t *)path, (size_t)(slash + 1 - path)};
        if (with_partitions || !memchr(name, '=', (size_t)(slash - name)))
            FL_TRY(fl_tally_add(&self->folders, folder, 1, error));
    }
    return FL_OK;
}

static fl_status add_file(search *self, int64_t file, fl_error *error) {
    const char *path = fl_files_object(self->files, file).path;
    size_t folder_length = (size_t)(fl_path_name(path) - path);
    bool is_new =
        file == 0 || strncmp(path, fl_files_object(self->files, file - 1).path, folder_length) != 0;
    if (!is_new || !is_worth_searching(path))
        return FL_OK;
    if (path[0] != '/')
        return add_ancestors(self, path, file == 0, error);
    /* A local folder's path may lead into a table through a link, or out of it through "..". */
    char folder[PATH_MAX], real[PATH_MAX + 1];
    snprintf(folder, sizeof folder, "%.*s", (int)folder_length, path);
    if (!realpath(folder, real))
        return FL_OK;
    memcpy(real + strlen(real), "/", 2);
    return add_ancestors(self, real, true, error);
}

static bool exists(const search *self, const char *folder, const char *name) {
    char *path = fl_path_join(folder, name);
    bool found = path && fl_storage_stat(self->files->storage, path, &(fl_entry){0}, NULL) == FL_OK;
    free(path);
    return found;
}

/* A folder that may not be read counts as having no log. A log that cannot be listed has its first
 * entry or, once old entries have been cleaned up, a checkpoint. */
static fl_status look_for_log(void *context, int64_t index, fl_error *error) {
    const search *self = context;
    fl_bytes key = fl_tally_key(&self->folders, index);
    char *folder = strndup((const char *)key.data, key.size);
    if (!folder)
        return FL_OUT_OF_MEMORY(error);
    self->has_log[index] = fl_path_has_trait(folder, FL_STORE_CAN_LIST)
                               ? exists(self, folder, "_delta_log/")
                               : exists(self, folder, "_delta_log/00000000000000000000.json") ||
                                     exists(self, folder, "_delta_log/_last_checkpoint");
    free(folder);
    return FL_OK;
}

static fl_status search_and_warn(search *self, fl_error *error) {
    for (int64_t file = 0; file < fl_files_count(self->files); file++)
        FL_TRY(add_file(self, file, error));
    int64_t count = fl_tally_size(&self->folders);
    if (count == 0)
        return FL_OK;
    self->has_log = calloc((size_t)count, sizeof *self->has_log);
    if (!self->has_log)
        return FL_OUT_OF_MEMORY(error);
    fl_parallel looking = {.doing = "Listing",
                           .count = count,
                           .threads = fl_opening_threads(fl_files_are_remote(self->files)),
                           .run = look_for_log,
                           .context = self};
    FL_TRY(fl_parallel_run(&looking, error));
    const bool *found = memchr(self->has_log, true, (size_t)count);
    if (found) {
        fl_bytes root = fl_tally_key(&self->folders, found - self->has_log);
        fl_warn("%.*s is a Delta table, whose log is not read, so rows that it has deleted or "
                "replaced may come back; read it with a Delta library, and then use from_arrow or "
                "write plain Parquet files to another folder",
                (int)root.size, (const char *)root.data);
    }
    return FL_OK;
}

fl_status fl_warn_of_delta_table(const fl_files *files, fl_error *error) {
    search self = {.files = files};
    fl_status status = search_and_warn(&self, error);
    fl_tally_free(&self.folders);
    free(self.has_log);
    return status;
}
