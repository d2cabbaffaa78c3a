#include "io/filesystem/filesystem.h"

#include <stdlib.h>

#include "base/hash.h"
#include "base/numbers.h"
#include "base/threads/parallel.h"
#include "io/filesystem/calls.h"
#include "io/filesystem/chain.h"
#include "io/retry.h"
#include "io/schemes.h"

enum { FEW_RETRIES = 2, SIZING_THREADS = 8 };

typedef struct filesystem_store {
    fl_store base;
    fl_mount *own;                /* NULL unless the storage was given a filesystem. */
    _Atomic(fl_mount *) fallback; /* Made at first use. */
    /* Set only in a store for links, which uses the original's mounts. */
    struct filesystem_store *original;
} filesystem_store;

/* ---- Choosing the filesystem */

static _Atomic(const fl_filesystem *) fallback_filesystem;

void fl_set_fallback_filesystem(const fl_filesystem *filesystem) {
    atomic_store(&fallback_filesystem, filesystem);
}

bool fl_has_fallback_filesystem(void) { return atomic_load(&fallback_filesystem) != NULL; }

void fl_filesystem_discard(const fl_filesystem *given) {
    fl_filesystem filesystem = FL_FILESYSTEM_OPTIONS;
    if (fl_options_merge(&filesystem, sizeof filesystem, given, NULL) == FL_OK &&
        filesystem.release)
        filesystem.release(filesystem.context);
}

fl_status fl_filesystem_store_adopt(fl_store *store, const fl_filesystem *given, fl_error *error) {
    return fl_mount_create(given, &((filesystem_store *)store)->own, error);
}

static filesystem_store *owner_of_mounts(const fl_store *store) {
    filesystem_store *self = (filesystem_store *)store;
    return self->original ? self->original : self;
}

const fl_filesystem *fl_filesystem_store_own(const fl_store *store) {
    const fl_mount *own = owner_of_mounts(store)->own;
    return own ? fl_mount_filesystem(own) : NULL;
}

fl_status fl_filesystem_store_for_links(fl_store *original, fl_store **out, fl_error *error) {
    filesystem_store *self = calloc(1, sizeof *self);
    if (!self)
        return FL_OUT_OF_MEMORY(error);
    self->base = (fl_store){.class = original->class, .options = original->options};
    self->original = owner_of_mounts(original);
    *out = &self->base;
    return FL_OK;
}

static void destroy(fl_store *store) {
    fl_mount_close(((filesystem_store *)store)->own);
    fl_mount_close(atomic_load(&((filesystem_store *)store)->fallback));
}

/* Each storage has threads of its own, so calls that are stuck hold up no other storage. */
static fl_status find_mount(fl_store *store, const char *path, fl_mount **out, fl_error *error) {
    filesystem_store *self = owner_of_mounts(store);
    *out = self->own ? self->own : atomic_load(&self->fallback);
    if (*out)
        return FL_OK;
    const fl_filesystem *given = atomic_load(&fallback_filesystem);
    if (!given)
        return fl_refuse_scheme(path, error);
    fl_filesystem shared = FL_FILESYSTEM_OPTIONS;
    FL_TRY(fl_options_merge(&shared, sizeof shared, given, error));
    shared.release = NULL;
    fl_mount *made;
    FL_TRY(fl_mount_create(&shared, &made, error));
    if (atomic_compare_exchange_strong(&self->fallback, out, made))
        *out = made;
    else
        fl_mount_close(made);
    return FL_OK;
}

static uint64_t hash_server(fl_store *store) {
    const fl_filesystem *own = fl_filesystem_store_own(store);
    return own ? fl_hash_text(0, own->name) : 0;
}

/* ---- Requests */

typedef struct request {
    fl_store *store;
    fl_object object;
    fl_mount_call call;
} request;

static fl_status attempt_call(void *context, fl_retry_advice *advice, fl_error *error) {
    request *self = context;
    const char *path = self->object.path;
    fl_mount *mount;
    FL_TRY(find_mount(self->store, path, &mount, error));
    size_t prefix = strlen(FL_BARE_PATH_PREFIX);
    bool is_bare =
        fl_filesystem_store_own(self->store) && strncmp(path, FL_BARE_PATH_PREFIX, prefix) == 0;
    self->call.path = is_bare ? path + prefix : path;
    fl_status status = fl_mount_run(mount, &self->call, error);
    advice->worth_retrying = status == FL_ERROR_IO;
    return status;
}

/* The one entry that a stat or a read replied with. */
static fl_status described_file(const fl_mount_call *call, fl_entry *out, fl_error *error) {
    if (FL_VECTOR_COUNT(&call->entries, fl_entry) != 1)
        return FL_FAIL(error, FL_ERROR_CALLBACK, "its filesystem must describe it exactly once");
    *out = *(const fl_entry *)call->entries.data;
    if (out->size == FL_UNKNOWN_SIZE)
        return FL_FAIL(error, FL_ERROR_DATA, "its filesystem does not say how large it is");
    return FL_OK;
}

static fl_status stat_path(fl_store *store, const char *path, fl_entry *out, fl_error *error) {
    request self = {.store = store, .object.path = path, .call.function = FL_MOUNT_STAT};
    fl_status status = fl_retry(store, path, attempt_call, &self, error);
    if (status == FL_OK)
        status = described_file(&self.call, out, error);
    fl_mount_call_free(&self.call);
    return status;
}

/* ---- Listing */

typedef struct sizing {
    fl_store *store;
    const char *folder;
    fl_entry *entries;
} sizing;

/* A file that has gone is listed as empty, so that it fails when read and is not left out. */
static fl_status size_entry(void *context, int64_t index, fl_error *error) {
    const sizing *self = context;
    fl_entry *entry = &self->entries[index], found = {0};
    if (entry->size != FL_UNKNOWN_SIZE)
        return FL_OK;
    char *path = fl_path_join(self->folder, entry->name);
    fl_status status = path ? stat_path(self->store, path, &found, error) : FL_OUT_OF_MEMORY(error);
    free(path);
    if (status != FL_OK && status != FL_ERROR_NOT_FOUND) {
        fl_error_prefix(error, "%s", entry->name);
        return status;
    }
    found.name = entry->name;
    *entry = found;
    return FL_OK;
}

/* Names the call's entries, and moves those that the lister wants to the front. Returns how many of
 * those there are. */
static int64_t keep_wanted(fl_mount_call *call, const fl_lister *lister, bool *lacks_sizes) {
    fl_entry *entries = call->entries.data;
    const char *name = call->names.data;
    int64_t kept = 0;
    for (size_t i = 0; i < FL_VECTOR_COUNT(&call->entries, fl_entry); i++) {
        entries[i].name = name;
        if (entries[i].is_folder || lister->wants_file(lister->context, name)) {
            *lacks_sizes |= entries[i].size == FL_UNKNOWN_SIZE;
            entries[kept++] = entries[i];
        }
        name += strlen(name) + 1;
    }
    return kept;
}

static fl_status pass_on_entries(request *self, const fl_lister *lister, fl_error *error) {
    bool lacks_sizes = false;
    int64_t count = keep_wanted(&self->call, lister, &lacks_sizes);
    sizing listed = {self->store, self->object.path, self->call.entries.data};
    fl_parallel asking = {.doing = "Listing",
                          .count = count,
                          .threads = SIZING_THREADS,
                          .run = size_entry,
                          .context = &listed};
    if (lacks_sizes)
        FL_TRY(fl_parallel_run(&asking, error));
    for (int64_t i = 0; i < count; i++)
        FL_TRY(lister->add(lister->context, &listed.entries[i], error));
    return FL_OK;
}

static fl_status list_folder(fl_store *store, const char *folder, const fl_lister *lister,
                             fl_error *error) {
    request self = {.store = store, .object.path = folder, .call.function = FL_MOUNT_LIST};
    fl_status status = fl_retry(store, folder, attempt_call, &self, error);
    if (status == FL_OK)
        status = pass_on_entries(&self, lister, error);
    fl_mount_call_free(&self.call);
    return status;
}

/* ---- Reading */

/* The file is examined after the read, so a change during the read is noticed too. */
static fl_status check_unchanged(const request *self, fl_error *error) {
    fl_entry now;
    FL_TRY(self->call.entries.size > 0 ? described_file(&self->call, &now, error)
                                       : stat_path(self->store, self->object.path, &now, error));
    if (now.size != self->object.size ||
        (self->object.version && now.version != self->object.version))
        return FL_FAIL(error, FL_ERROR_DATA, "the object has been replaced since it was listed");
    return FL_OK;
}

static fl_status attempt_range(void *context, fl_retry_advice *advice, fl_error *error) {
    request *self = context;
    FL_TRY(attempt_call(self, advice, error));
    FL_TRY(check_unchanged(self, error));
    if (self->call.received == self->call.size)
        return FL_OK;
    *advice = (fl_retry_advice){.worth_retrying = true, .most_retries = FEW_RETRIES};
    return FL_FAIL(error, FL_ERROR_IO, "its filesystem gave %lld bytes for a range of %lld",
                   (long long)self->call.received, (long long)self->call.size);
}

static fl_status read_range(fl_store *store, fl_object object, int64_t offset, void *data,
                            size_t size, fl_error *error) {
    if (size == 0)
        return FL_OK;
    request self = {
        .store = store,
        .object = object,
        .call = {
            .function = FL_MOUNT_READ, .offset = offset, .size = (int64_t)size, .range = data}};
    fl_status status = fl_retry(store, object.path, attempt_range, &self, error);
    fl_mount_call_free(&self.call);
    return status;
}

static bool may_be_dead_link(const request *self) {
    return ((const filesystem_store *)self->store)->original &&
           !fl_server_has_answered(self->store, self->object.path);
}

static fl_status attempt_whole(void *context, fl_retry_advice *advice, fl_error *error) {
    if (may_be_dead_link(context))
        advice->most_retries = FEW_RETRIES;
    return attempt_call(context, advice, error);
}

static fl_status read_whole(fl_store *store, const char *path, fl_budget *budget, fl_buffer **out,
                            fl_error *error) {
    request self = {.store = store,
                    .object.path = path,
                    .call = {.function = FL_MOUNT_READ, .size = FL_UNKNOWN_SIZE}};
    fl_status status = fl_retry(store, path, attempt_whole, &self, error);
    if (status == FL_OK)
        status = fl_buffer_create(budget, self.call.received, out, error);
    if (status == FL_OK && self.call.received > 0)
        memcpy((*out)->data, self.call.whole.data, self.call.whole.size);
    if (status == FL_ERROR_IO && may_be_dead_link(&self)) {
        status = FL_UNREACHABLE;
        if (error)
            error->status = status;
    }
    fl_mount_call_free(&self.call);
    return status;
}

static const char *within_archive(const char *path) {
    const char *member = fl_chain_member(path);
    return member ? member : path;
}

const fl_store_class fl_filesystem_store_class = {
    .takes_other_schemes = true,
    .traits = FL_STORE_CAN_LIST | FL_STORE_HIGH_LATENCY | FL_STORE_HAS_VERSIONS,
    .size = sizeof(filesystem_store),
    .destroy = destroy,
    .within_root = within_archive,
    .stat = stat_path,
    .list = list_folder,
    .read = read_range,
    .read_whole = read_whole,
    .part_size = 8 * FL_MIB,
    .uses_disk_cache = true,
    .hash_server = hash_server,
};
