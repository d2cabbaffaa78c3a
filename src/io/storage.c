/* Creates, saves and loads a storage, and sends each blocking call to the path's store. */
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "base/threads/cancel_scope.h"
#include "feedline_front.h"
#include "io/cache/cached_reads.h"
#include "io/filesystem/filesystem.h"
#include "io/internal.h"
#include "io/web/web.h"

/* ---- Creating and saving */

#define NO_ARGUMENTS "{}"

/* The flags of a saved storage. Release 0.1.0 had only the first. */
enum { IS_ANONYMOUS = 1, HAS_ARGUMENTS = 2, HAS_FILESYSTEM = 4 };

static fl_status copy_options(fl_storage_options *copy, const fl_storage_options *given,
                              fl_error *error) {
    *copy = *given;
    copy->endpoint = strdup(given->endpoint ? given->endpoint : "");
    copy->region = strdup(given->region ? given->region : "");
    copy->profile = strdup(given->profile ? given->profile : "");
    copy->arguments = strdup(given->arguments ? given->arguments : NO_ARGUMENTS);
    bool copied = copy->endpoint && copy->region && copy->profile && copy->arguments;
    return copied ? FL_OK : FL_OUT_OF_MEMORY(error);
}

static fl_status open_arguments(fl_storage *storage, fl_error *error) {
    fl_status status =
        fl_arguments_open_raw(&storage->arguments, storage->options.arguments, "Storage", error);
    /* The usual message would quote the arguments, which may hold secrets. */
    if (status == FL_ERROR_ARGUMENT)
        return FL_REFUSE(error,
                         "a storage's arguments must be a JSON object, with no NUL in its text");
    return status;
}

static fl_status start_stores(fl_storage *storage, fl_error *error) {
    FL_TRY(open_arguments(storage, error));
    for (int i = 0; i < FL_STORE_CLASS_COUNT; i++) {
        const fl_store_class *class = fl_store_classes[i];
        fl_store *store = storage->stores[i] = calloc(1, class->size);
        if (!store)
            return FL_OUT_OF_MEMORY(error);
        *store = (fl_store){.class = class, .options = &storage->options};
        if (class->init)
            FL_TRY(class->init(store, error));
        if (class->configure)
            FL_TRY(class->configure(store, &storage->arguments, error));
    }
    return fl_arguments_refuse_unknown(&storage->arguments, error);
}

static fl_status set_up(fl_storage *storage, const fl_storage_options *options, fl_error *error) {
    FL_TRY(copy_options(&storage->options, options, error));
    FL_TRY(start_stores(storage, error));
    FL_TRY(fl_web_store_withhold_secrets(storage->stores[FL_STORE_INDEX_web],
                                         (char **)&storage->options.arguments, error));
    if (options->retries < 0 || options->disk_cache < 0)
        return FL_REFUSE(error, "retries and disk_cache cannot be negative");
    if (!(options->timeout > 0 && options->timeout <= 86400))
        return FL_REFUSE(error, "timeout must be over 0 and at most 86400 seconds, not %g",
                         options->timeout);
    fl_disk_cache_init(&storage->cache, fl_min(options->disk_cache, FL_HUGE_SIZE));
    return FL_OK;
}

static fl_status mount_filesystem(fl_storage *storage, fl_error *error) {
    storage->mounted = storage->stores[FL_STORE_INDEX_filesystem];
    FL_TRY(fl_filesystem_store_adopt(storage->mounted, storage->options.filesystem, error));
    storage->options.filesystem = fl_filesystem_store_own(storage->mounted);
    return FL_OK;
}

fl_status fl_storage_create(const fl_storage_options *given, fl_storage **out, fl_error *error) {
    fl_storage_options options = FL_STORAGE_OPTIONS;
    FL_TRY(fl_options_merge(&options, sizeof options, given, error));
    fl_storage *storage = calloc(1, sizeof *storage);
    fl_status status = storage ? set_up(storage, &options, error) : FL_OUT_OF_MEMORY(error);
    if (status != FL_OK)
        fl_filesystem_discard(options.filesystem);
    else if (options.filesystem)
        status = mount_filesystem(storage, error);
    if (status == FL_OK)
        *out = storage;
    else
        fl_storage_release(storage);
    return status;
}

fl_storage *fl_storage_retain(fl_storage *storage) {
    fl_reference_add(&storage->references);
    return storage;
}

static void destroy_store(fl_store *store) {
    if (store && store->class->destroy)
        store->class->destroy(store);
    free(store);
}

void fl_storage_release(fl_storage *storage) {
    if (!storage || !fl_reference_drop(&storage->references))
        return;
    if (storage->original) {
        destroy_store(storage->stores[FL_STORE_INDEX_web]);
        destroy_store(storage->stores[FL_STORE_INDEX_filesystem]);
        fl_storage_release(storage->original);
        free(storage);
        return;
    }
    for (int i = 0; i < FL_STORE_CLASS_COUNT; i++)
        destroy_store(storage->stores[i]);
    fl_arguments_free(&storage->arguments);
    free((char *)storage->options.arguments);
    free((char *)storage->options.endpoint);
    free((char *)storage->options.region);
    free((char *)storage->options.profile);
    free(storage);
}

fl_status fl_storage_choose(fl_storage *given, fl_storage **out, fl_error *error) {
    if (!given)
        return fl_storage_create(NULL, out, error);
    *out = fl_storage_retain(given);
    return FL_OK;
}

static fl_status start_stores_for_links(fl_storage *storage, fl_error *error) {
    enum { WEB = FL_STORE_INDEX_web, FILESYSTEM = FL_STORE_INDEX_filesystem };
    fl_store **stores = storage->stores, **originals = storage->original->stores;
    for (int i = 0; i < FL_STORE_CLASS_COUNT; i++)
        stores[i] = i == WEB || i == FILESYSTEM ? NULL : originals[i];
    FL_TRY(fl_web_store_for_links(originals[WEB], &stores[WEB], error));
    FL_TRY(fl_filesystem_store_for_links(originals[FILESYSTEM], &stores[FILESYSTEM], error));
    if (storage->options.filesystem)
        storage->mounted = stores[FILESYSTEM];
    return FL_OK;
}

fl_status fl_storage_for_links(fl_storage *original, fl_storage **out, fl_error *error) {
    fl_storage *storage = malloc(sizeof *storage);
    if (!storage)
        return FL_OUT_OF_MEMORY(error);
    *storage = (fl_storage){.options = original->options,
                            .cache = {original->cache.cap, original->cache.made_at},
                            .original = fl_storage_retain(original),
                            .mounted = original->mounted};
    fl_status status = start_stores_for_links(storage, error);
    if (status == FL_OK)
        *out = storage;
    else
        fl_storage_release(storage);
    return status;
}

const char *fl_storage_arguments(const fl_storage *storage) { return storage->options.arguments; }

void fl_storage_save(const fl_storage *storage, fl_vector *out) {
    const fl_storage_options *options = &storage->options;
    fl_write_text(out, options->endpoint);
    fl_write_text(out, options->region);
    fl_write_text(out, options->profile);
    bool has_arguments = strcmp(options->arguments, NO_ARGUMENTS) != 0;
    fl_write_number(out, (options->anonymous ? IS_ANONYMOUS : 0) |
                             (has_arguments ? HAS_ARGUMENTS : 0) |
                             (options->filesystem ? HAS_FILESYSTEM : 0));
    fl_write_number(out, options->retries);
    fl_write_number(out, (int64_t)(options->timeout * FL_SECOND));
    fl_write_number(out, storage->cache.cap);
    if (has_arguments)
        fl_write_text(out, options->arguments);
    if (options->filesystem)
        fl_write_number(out, (int64_t)(uintptr_t)options->filesystem->context);
}

static fl_status relink_filesystem(fl_reader *in, fl_filesystem *filesystem, fl_error *error) {
    uint64_t context = (uint64_t)fl_read_number(in);
    FL_TRY(fl_reader_check(in, error));
    if (!in->relinker.filesystem ||
        !in->relinker.filesystem(in->relinker.context, context, filesystem))
        return FL_REFUSE(error, "the saved dataset has a filesystem that the relinker lacks");
    return FL_OK;
}

fl_status fl_storage_load(fl_reader *in, fl_storage **out, fl_error *error) {
    fl_storage_options options = FL_STORAGE_OPTIONS;
    options.endpoint = fl_read_text(in);
    options.region = fl_read_text(in);
    options.profile = fl_read_text(in);
    int64_t flags = fl_read_bounded(in, 0, IS_ANONYMOUS | HAS_ARGUMENTS | HAS_FILESYSTEM);
    options.anonymous = flags & IS_ANONYMOUS;
    options.retries = fl_read_number(in);
    options.timeout = (double)fl_read_number(in) / FL_SECOND;
    options.disk_cache = fl_read_number(in);
    options.arguments = flags & HAS_ARGUMENTS ? fl_read_text(in) : NULL;
    FL_TRY(fl_reader_check(in, error));
    fl_filesystem filesystem = FL_FILESYSTEM_OPTIONS;
    if (flags & HAS_FILESYSTEM) {
        FL_TRY(relink_filesystem(in, &filesystem, error));
        options.filesystem = &filesystem;
    }
    return fl_storage_create(&options, out, error);
}

/* ---- Routing */

fl_status fl_storage_pin(fl_storage *storage, char **path, fl_strings *pins, fl_error *error) {
    fl_store *store = fl_storage_route(storage, *path);
    return store->class->pin ? store->class->pin(store, path, pins, error) : FL_OK;
}

fl_status fl_storage_stat(fl_storage *storage, const char *path, fl_entry *out, fl_error *error) {
    fl_store *store = fl_storage_route(storage, path);
    return store->class->stat(store, path, out, error);
}

fl_status fl_storage_list(fl_storage *storage, const char *folder, const fl_lister *lister,
                          fl_error *error) {
    fl_store *store = fl_storage_route(storage, folder);
    return store->class->list(store, folder, lister, error);
}

static bool is_cached(const fl_storage *storage, const fl_store *store) {
    return store->class->uses_disk_cache && storage->cache.cap > 0;
}

fl_status fl_storage_read(fl_storage *storage, fl_object object, int64_t offset, void *data,
                          size_t size, fl_error *error) {
    fl_store *store = fl_storage_route(storage, object.path);
    return is_cached(storage, store) && size > 0
               ? fl_cached_read(&storage->cache, store, object, offset, data, size, error)
               : store->class->read(store, object, offset, data, size, error);
}

fl_status fl_storage_read_buffer(fl_storage *storage, fl_object object, int64_t offset,
                                 int64_t size, fl_buffer **out, fl_error *error) {
    FL_TRY(fl_check_wanted(error));
    fl_buffer *bytes;
    FL_TRY(fl_buffer_create(NULL, size, &bytes, error));
    fl_status status = fl_storage_read(storage, object, offset, bytes->data, bytes->size, error);
    if (status == FL_OK)
        *out = bytes;
    else
        fl_buffer_release(bytes);
    return status;
}

fl_status fl_storage_read_whole(fl_storage *storage, const char *path, fl_budget *budget,
                                fl_buffer **out, fl_error *error) {
    fl_store *store = fl_storage_route(storage, path);
    return is_cached(storage, store)
               ? fl_cached_read_whole(&storage->cache, store, path, budget, out, error)
               : store->class->read_whole(store, path, budget, out, error);
}
