#include "io/find/walk.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/threads/cancel_scope.h"
#include "io/find/pattern.h"

enum { LISTING_THREADS = 32 };

/* A walk is reference-counted, because a cancelled walk returns without waiting for a listing that
 * hangs. That listing still uses the walk when it ends. */
typedef struct walk {
    fl_references references; /* Held by the caller and by each unfinished visit. */
    fl_storage *storage;
    char *root, *pattern;
    fl_walk_options options;
    atomic_long files;
    atomic_bool stopped; /* Set while holding the lock, but read without it. */

    pthread_mutex_t lock; /* Guards the fields below. */
    pthread_cond_t finished;
    fl_task_pool *pool;
    fl_link visits;
    int64_t unfinished;
    fl_error failure;
} walk;

/* The task of listing one folder, and its result. */
typedef struct visit {
    fl_task task;
    fl_link link;
    walk *walk;
    const struct visit *parent;
    uint64_t identity;
    int depth;
    fl_walked_folder folder;
    fl_label broken_link; /* The name of a broken link in the folder, if there is any. */
} visit;

bool fl_is_system_file(const char *name) {
    return strncmp(name, "._", 2) == 0 || strcmp(name, ".DS_Store") == 0 ||
           strcmp(name, "Thumbs.db") == 0;
}

static bool is_system_folder(const char *name) {
    return name[0] == '.' || strcmp(name, "__MACOSX") == 0 || strcmp(name, "@eaDir") == 0 ||
           strcmp(name, "lost+found") == 0;
}

static void free_folder(fl_walked_folder *folder) {
    free(folder->path);
    fl_vector_free(&folder->names);
    fl_vector_free(&folder->files);
}

void fl_walked_free(fl_vector *folders) {
    for (size_t i = 0; i < FL_VECTOR_COUNT(folders, fl_walked_folder); i++)
        free_folder((fl_walked_folder *)folders->data + i);
    fl_vector_free(folders);
}

static void drop_walk(walk *walk) {
    if (!fl_reference_drop(&walk->references))
        return;
    while (!fl_list_empty(&walk->visits)) {
        visit *done = FL_CONTAINER(fl_list_pop(&walk->visits), visit, link);
        free_folder(&done->folder);
        free(done);
    }
    pthread_cond_destroy(&walk->finished);
    pthread_mutex_destroy(&walk->lock);
    fl_storage_release(walk->storage);
    free(walk->root);
    free(walk->pattern);
    free(walk);
}

static void run_visit(fl_task *task);

static fl_status start_visit(walk *walk, const visit *parent, const fl_entry *entry,
                             fl_error *error) {
    visit *next = calloc(1, sizeof *next);
    char *path = parent ? fl_path_join(parent->folder.path, entry->name) : strdup("");
    if (!next || !path) {
        free(next);
        free(path);
        return FL_OUT_OF_MEMORY(error);
    }
    *next = (visit){.task.run = run_visit,
                    .walk = walk,
                    .parent = parent,
                    .identity = entry->identity,
                    .depth = parent ? parent->depth + 1 : 0,
                    .folder.path = path};
    pthread_mutex_lock(&walk->lock);
    fl_list_append(&walk->visits, &next->link);
    if (!atomic_load(&walk->stopped)) {
        walk->unfinished++;
        fl_reference_add(&walk->references);
        fl_task_pool_submit(walk->pool, &next->task);
    }
    pthread_mutex_unlock(&walk->lock);
    return FL_OK;
}

static bool wants_file(void *context, const char *name) {
    const visit *self = context;
    return !fl_is_system_file(name) && self->walk->options.wants_file(name);
}

static fl_status add_entry(void *context, const fl_entry *entry, fl_error *error) {
    visit *self = context;
    walk *walk = self->walk;
    if (atomic_load_explicit(&walk->stopped, memory_order_relaxed))
        return FL_FAIL(error, FL_ERROR_CANCELLED, "the listing was cancelled");
    if (entry->is_lost_folder) {
        snprintf(self->broken_link.text, sizeof self->broken_link.text, "%s", entry->name);
        return FL_OK;
    }
    if (!entry->is_folder) {
        fl_walked_file file = {self->folder.names.size, entry->size, entry->version};
        fl_vector_add(&self->folder.files, &file, sizeof file);
        fl_vector_add(&self->folder.names, entry->name, strlen(entry->name) + 1);
        atomic_fetch_add_explicit(&walk->files, 1, memory_order_relaxed);
        FL_TRY(fl_vector_check(&self->folder.files, error));
        return fl_vector_check(&self->folder.names, error);
    }
    if (is_system_folder(entry->name) || self->depth >= walk->options.max_depth ||
        (walk->pattern && !fl_pattern_allows(walk->pattern, self->depth, entry->name)))
        return FL_OK;
    for (const visit *ancestor = self; ancestor; ancestor = ancestor->parent)
        if (ancestor->identity == entry->identity)
            return FL_OK;
    return start_visit(walk, self, entry, error);
}

static int compare_files(const void *a, const void *b, void *names) {
    return strcmp((char *)names + ((const fl_walked_file *)a)->name,
                  (char *)names + ((const fl_walked_file *)b)->name);
}

static fl_status list_folder(visit *self, fl_error *error) {
    const walk *walk = self->walk;
    fl_walked_folder *folder = &self->folder;
    char *path = fl_path_join(walk->root, folder->path);
    if (!path)
        return FL_OUT_OF_MEMORY(error);
    fl_lister lister = {.context = self, .wants_file = wants_file, .add = add_entry};
    fl_status status = fl_storage_list(walk->storage, path, &lister, error);
    if (status != FL_OK)
        fl_error_prefix(error, "%s", path);
    else if (folder->files.size > 0)
        qsort_r(folder->files.data, FL_VECTOR_COUNT(&folder->files, fl_walked_file),
                sizeof(fl_walked_file), compare_files, folder->names.data);
    free(path);
    return status;
}

/* The caller holds the lock. Only the first failure is reported. */
static void stop_walk(walk *walk, const fl_error *failure) {
    if (!atomic_exchange(&walk->stopped, true))
        walk->failure = *failure;
}

static void run_visit(fl_task *task) {
    visit *self = FL_CONTAINER(task, visit, task);
    walk *walk = self->walk;
    fl_error error;
    fl_cancel_scope before = fl_cancel_scope_swap((fl_cancel_scope){.stop = &walk->stopped});
    bool failed = !atomic_load(&walk->stopped) && list_folder(self, &error) != FL_OK;
    fl_cancel_scope_swap(before);
    pthread_mutex_lock(&walk->lock);
    if (failed)
        stop_walk(walk, &error);
    if (--walk->unfinished == 0 || failed)
        pthread_cond_signal(&walk->finished);
    pthread_mutex_unlock(&walk->lock);
    drop_walk(walk);
}

static fl_status await_visits(walk *walk, fl_error *error) {
    pthread_mutex_lock(&walk->lock);
    while (walk->unfinished > 0 && !atomic_load(&walk->stopped)) {
        if (fl_condition_wait(&walk->finished, &walk->lock, fl_now() + 50 * FL_MILLISECOND))
            continue;
        pthread_mutex_unlock(&walk->lock);
        bool wanted = fl_report_progress("Listing", atomic_load(&walk->files), 0);
        pthread_mutex_lock(&walk->lock);
        if (!wanted)
            stop_walk(walk, &(fl_error){.status = FL_ERROR_CANCELLED,
                                        .row = -1,
                                        .message = "the listing was cancelled"});
    }
    fl_status status = atomic_load(&walk->stopped) ? fl_error_copy(error, &walk->failure) : FL_OK;
    pthread_mutex_unlock(&walk->lock);
    return status;
}

/* This is torchvision's order: first by the top folder's name, and then by the whole path. So "a/z"
 * comes before "a-b", but "a/b-c" comes before "a/b/c". */
static int compare_folders(const void *first, const void *second) {
    const char *a = ((const fl_walked_folder *)first)->path;
    const char *b = ((const fl_walked_folder *)second)->path;
    size_t a_top = strcspn(a, "/"), b_top = strcspn(b, "/");
    int order = memcmp(a, b, a_top < b_top ? a_top : b_top);
    if (order == 0 && a_top != b_top)
        order = a_top < b_top ? -1 : 1;
    return order != 0 ? order : strcmp(a, b);
}

static fl_status collect_folders(walk *walk, fl_vector *folders, fl_error *error) {
    for (fl_link *link = walk->visits.next; link != &walk->visits; link = link->next) {
        visit *done = FL_CONTAINER(link, visit, link);
        fl_walked_folder *folder = &done->folder;
        if (*done->broken_link.text)
            fl_warn(
                "%s: the link \"%s%s%s\" leads nowhere, so anything that it should hold is missing",
                walk->root, folder->path, *folder->path ? "/" : "", done->broken_link.text);
        fl_vector_add(folders, folder, sizeof *folder);
        FL_TRY(fl_vector_check(folders, error));
        *folder = (fl_walked_folder){0};
    }
    qsort(folders->data, FL_VECTOR_COUNT(folders, fl_walked_folder), sizeof(fl_walked_folder),
          compare_folders);
    return FL_OK;
}

/* The final slash spares a remote store from first asking whether the root is a file. */
static fl_status stat_root(const walk *walk, fl_entry *out, fl_error *error) {
    char *folder;
    if (asprintf(&folder, "%s%s", walk->root, *fl_path_name(walk->root) ? "/" : "") < 0)
        return FL_OUT_OF_MEMORY(error);
    fl_status status = fl_storage_stat(walk->storage, folder, out, error);
    free(folder);
    return status;
}

static fl_status run_walk(walk *walk, fl_vector *folders, fl_error *error) {
    if (!walk->root || (walk->options.pattern && !walk->pattern))
        return FL_OUT_OF_MEMORY(error);
    fl_entry top;
    fl_status status = stat_root(walk, &top, error);
    if (status != FL_OK) {
        fl_error_prefix(error, "%s", walk->root);
        return status;
    }
    FL_TRY(fl_task_pool_create("feedline-list", LISTING_THREADS, NULL, &walk->pool, error));
    FL_TRY(start_visit(walk, NULL, &top, error));
    FL_TRY(await_visits(walk, error));
    return collect_folders(walk, folders, error);
}

fl_status fl_walk(fl_storage *storage, const char *root, const fl_walk_options *options,
                  fl_vector *folders, fl_error *error) {
    walk *walk = calloc(1, sizeof *walk);
    if (!walk)
        return FL_OUT_OF_MEMORY(error);
    walk->storage = fl_storage_retain(storage);
    walk->root = strdup(root);
    walk->pattern = options->pattern ? strdup(options->pattern) : NULL;
    walk->options = *options;
    pthread_mutex_init(&walk->lock, NULL);
    fl_condition_init(&walk->finished);
    fl_list_init(&walk->visits);

    fl_status status = run_walk(walk, folders, error);
    fl_task_pool_close(walk->pool, fl_now() + 500 * FL_MILLISECOND);
    drop_walk(walk);
    return status;
}
