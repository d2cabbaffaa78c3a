#include "io/cache/cached_reads.h"

#include "base/input_limits.h"

/* Files that earlier releases cached are found only as long as this key stays the same. */
static fl_cache_key key_of(fl_store *store, fl_object object, int64_t offset, size_t size) {
    int64_t facts[] = {object.size, object.version, offset, (int64_t)size};
    fl_cache_key key = fl_cache_key_add_path((fl_cache_key){0}, object.path);
    if (store->class->hash_server && !object.version) {
        uint64_t server = store->class->hash_server(store);
        key = fl_cache_key_add(key, &server, sizeof server);
    }
    return fl_cache_key_add(key, facts, sizeof facts);
}

fl_status fl_cached_read(fl_disk_cache *cache, fl_store *store, fl_object object, int64_t offset,
                         void *data, size_t size, fl_error *error) {
    fl_cache_key key = key_of(store, object, offset, size);
    if (fl_disk_cache_read(cache, key, data, size))
        return FL_OK;
    FL_TRY(store->class->read(store, object, offset, data, size, error));
    fl_disk_cache_write(cache, key, data, size);
    return FL_OK;
}

fl_status fl_cached_read_whole(fl_disk_cache *cache, fl_store *store, const char *path,
                               fl_budget *budget, fl_buffer **out, fl_error *error) {
    fl_cache_key key = key_of(store, (fl_object){.path = path, .size = FL_UNKNOWN_SIZE}, 0, 0);
    int64_t size = fl_disk_cache_size(cache, key);
    if (size >= 0) {
        FL_TRY(fl_limit_check(FL_LIMIT_DOWNLOAD, size, "its size", error));
        fl_buffer *kept;
        FL_TRY(fl_buffer_create(budget, size, &kept, error));
        if (fl_disk_cache_read(cache, key, kept->data, kept->size)) {
            *out = kept;
            return FL_OK;
        }
        fl_buffer_release(kept);
    }
    FL_TRY(store->class->read_whole(store, path, budget, out, error));
    fl_disk_cache_write(cache, key, (*out)->data, (*out)->size);
    return FL_OK;
}
