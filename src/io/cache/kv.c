/* The values file holds the values, each followed by a hash of the value and its key. The keys file
 * holds fl_kv_entry records: half of a key, and the offset of its value. Both files only grow, and
 * a writer locks the keys file. If a key has two entries, the later entry counts. */
#include "io/cache/kv.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/numbers.h"
#include "base/text.h"
#include "io/cache/kv_table.h"
#include "io/cache/survey.h"
#include "io/local/local.h"

struct fl_kv {
    const char *shelf;
    fl_cache_key name;
    fl_vector label;

    pthread_mutex_t syncing; /* Guards the five fields up to `keys`. Take it before `lock`. */
    bool is_open, is_writable;
    int64_t keys_read, next_sync;
    int keys;
    atomic_int values;

    pthread_mutex_t lock; /* Guards the table. */
    fl_kv_table table;
};

fl_kv *fl_kv_create(const char *shelf, fl_cache_key name, fl_budget *budget, int64_t memory) {
    fl_kv *kv = malloc(sizeof *kv);
    if (!kv)
        return NULL;
    *kv = (fl_kv){.shelf = shelf,
                  .name = name,
                  .keys = -1,
                  .values = -1,
                  .table = {.budget = budget, .limit = memory}};
    pthread_mutex_init(&kv->syncing, NULL);
    pthread_mutex_init(&kv->lock, NULL);
    return kv;
}

static uint64_t seal(fl_cache_key key, const void *value, size_t size) {
    return fl_hash_bytes(key.halves[1], value, size);
}

bool fl_kv_find(fl_kv *kv, fl_cache_key key, void *value, size_t size) {
    uint64_t found_seal = 0;
    pthread_mutex_lock(&kv->lock);
    fl_kv_entry entry = fl_kv_table_find(&kv->table, key.halves[0]);
    const fl_held_value *held = fl_kv_table_held(&kv->table, entry);
    bool is_read = held && held->size == size + sizeof found_seal;
    if (is_read) {
        memcpy(value, held->bytes, size);
        memcpy(&found_seal, held->bytes + size, sizeof found_seal);
    }
    pthread_mutex_unlock(&kv->lock);
    struct iovec parts[] = {{value, size}, {&found_seal, sizeof found_seal}};
    if (entry.key != 0 && !held)
        is_read = preadv(kv->values, parts, 2, entry.place) == (ssize_t)(size + sizeof found_seal);
    return is_read && found_seal == seal(key, value, size);
}

void fl_kv_add(fl_kv *kv, fl_cache_key key, const void *value, size_t size) {
    uint64_t own_seal = seal(key, value, size);
    pthread_mutex_lock(&kv->lock);
    uint8_t *room = fl_kv_table_hold(&kv->table, key.halves[0], size + sizeof own_seal);
    if (room)
        memcpy((uint8_t *)memcpy(room, value, size) + size, &own_seal, sizeof own_seal);
    pthread_mutex_unlock(&kv->lock);
}

static fl_label file_name(fl_cache_key key, const char *ending) {
    fl_label name;
    snprintf(name.text, sizeof name.text, "%016" PRIx64 ".%s", key.halves[0], ending);
    return name;
}

static int open_file(const fl_kv *kv, const char *ending, bool writes) {
    return fl_cache_open(kv->shelf, file_name(kv->name, ending).text,
                         writes ? O_RDWR | O_CREAT : O_RDONLY);
}

void fl_kv_label(fl_kv *kv, const char *path) { fl_cache_add_label(&kv->label, path); }

bool fl_kv_exists(const char *shelf, fl_cache_key name) {
    char path[PATH_MAX];
    return fl_cache_path(shelf, file_name(name, "keys").text, path) && access(path, F_OK) == 0;
}

static void close_files(fl_kv *kv) {
    if (kv->keys >= 0)
        close(kv->keys);
    if (kv->values >= 0)
        close(kv->values);
    kv->keys = -1;
    kv->values = -1;
}

/* The files are not created until there is something to write. If they cannot be opened for
 * writing, they are opened for reading. */
static void open_files(fl_kv *kv, bool has_unwritten) {
    for (int writes = 1; !kv->is_open && writes >= 0; writes--) {
        int probe = has_unwritten ? -1 : open_file(kv, "keys", false);
        if (!has_unwritten && probe < 0)
            return;
        if (probe >= 0)
            close(probe);
        kv->keys = open_file(kv, "keys", writes);
        kv->values = open_file(kv, "values", writes);
        kv->is_open = kv->keys >= 0 && kv->values >= 0;
        kv->is_writable = kv->is_open && writes;
        if (kv->is_open)
            futimens(kv->keys, NULL); /* This marks the files as in use. */
        else
            close_files(kv);
    }
}

static void read_keys(fl_kv *kv) {
    fl_kv_entry entries[1024];
    for (bool has_room = true; has_room;) {
        ssize_t size = pread(kv->keys, entries, sizeof entries, kv->keys_read);
        size_t count = size < 0 ? 0 : (size_t)size / sizeof *entries;
        if (count == 0)
            return;
        pthread_mutex_lock(&kv->lock);
        for (size_t i = 0; i < count && has_room; i++) {
            has_room = entries[i].place < 0 || fl_kv_table_set(&kv->table, entries[i]);
            kv->keys_read += has_room ? (int64_t)sizeof *entries : 0;
        }
        pthread_mutex_unlock(&kv->lock);
        /* A full table does not know every key in the file, so writing could add duplicates. */
        kv->is_writable &= has_room;
    }
}

static bool write_at(int file, const fl_vector *bytes, int64_t offset) {
    return !bytes->failed && fl_local_write(file, offset, bytes->data, bytes->size);
}

/* Gathers the held values, and the entries that they will have once they are written at `offset`.
 * Only the thread that syncs frees a held value, so the copying needs no lock. */
static void export_held(fl_kv *kv, int64_t offset, fl_vector *values, fl_vector *entries) {
    fl_vector list = {0};
    pthread_mutex_lock(&kv->lock);
    fl_kv_table_list_held(&kv->table, &list);
    pthread_mutex_unlock(&kv->lock);
    for (size_t i = 0; i < FL_VECTOR_COUNT(&list, fl_held_value *); i++) {
        const fl_held_value *value = ((const fl_held_value *const *)list.data)[i];
        fl_kv_entry entry = {value->key, offset + (int64_t)values->size};
        fl_vector_add(entries, &entry, sizeof entry);
        fl_vector_add(values, value->bytes, value->size);
    }
    fl_vector_free(&list);
}

/* Appends the held values to the files. They leave memory when read_keys sees their entries. */
static void write_held(fl_kv *kv) {
    struct stat facts;
    if (fstat(kv->values, &facts) != 0)
        return;
    fl_vector values = {0}, entries = {0};
    export_held(kv, facts.st_size, &values, &entries);
    if (entries.size > 0 && facts.st_size == 0) {
        fl_cache_write_label(kv->shelf, file_name(kv->name, "about").text, &kv->label);
        fl_cache_evict_old_indexes();
    }
    if (entries.size > 0)
        kv->is_writable = fl_cache_has_room(kv->values) &&
                          write_at(kv->values, &values, facts.st_size) &&
                          write_at(kv->keys, &entries, kv->keys_read);
    fl_vector_free(&values);
    fl_vector_free(&entries);
}

static bool has_unwritten(fl_kv *kv) {
    pthread_mutex_lock(&kv->lock);
    bool any = kv->table.held_count > 0;
    pthread_mutex_unlock(&kv->lock);
    return any;
}

/* Returns false if another process is writing. On a file system that has no locks, every process
 * writes without waiting. */
static bool try_to_sync(fl_kv *kv) {
    bool writes = has_unwritten(kv);
    open_files(kv, writes);
    if (!kv->is_open)
        return true;
    writes &= kv->is_writable;
    bool is_turn = !writes || flock(kv->keys, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
    read_keys(kv);
    if (writes && is_turn && kv->is_writable) {
        write_held(kv);
        read_keys(kv);
    }
    if (writes && is_turn)
        flock(kv->keys, LOCK_UN);
    return is_turn;
}

void fl_kv_sync(fl_kv *kv) {
    if (pthread_mutex_trylock(&kv->syncing) != 0)
        return;
    int64_t start = fl_now();
    if (start >= kv->next_sync) {
        try_to_sync(kv);
        int64_t taken = fl_now() - start;
        kv->next_sync = taken > 20 * FL_MILLISECOND ? start + 20 * taken : 0;
    }
    pthread_mutex_unlock(&kv->syncing);
}

void fl_kv_forget(fl_kv *kv) {
    pthread_mutex_lock(&kv->syncing);
    pthread_mutex_lock(&kv->lock);
    fl_kv_table_clear(&kv->table);
    kv->keys_read = 0;
    pthread_mutex_unlock(&kv->lock);
    pthread_mutex_unlock(&kv->syncing);
}

void fl_kv_destroy(fl_kv *kv) {
    if (!kv)
        return;
    for (int tries = 0; tries < 20 && has_unwritten(kv) && !try_to_sync(kv); tries++)
        usleep(5000);
    close_files(kv);
    fl_vector_free(&kv->label);
    fl_kv_table_clear(&kv->table);
    pthread_mutex_destroy(&kv->syncing);
    pthread_mutex_destroy(&kv->lock);
    free(kv);
}
