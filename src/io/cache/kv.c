/* One file has the values, each followed by a hash of itself and its key. The other has half of
 * each key, and where its value lies. Both only grow, under a lock on the second, and of two
 * entries for a key the later counts. */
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
#include "io/cache/kv_table.h"
#include "io/local/local.h"

struct fl_pack {
    const char *shelf;
    fl_cache_key name;

    pthread_mutex_t syncing; /* guards the next four, and comes before `lock` */
    bool is_open, is_writable;
    int64_t keys_read, next_sync;
    int keys;
    atomic_int values;

    pthread_mutex_t lock; /* guards the table */
    fl_pack_table table;
};

fl_pack *fl_pack_create(const char *shelf, fl_cache_key name, fl_budget *budget, int64_t memory) {
    fl_pack *pack = malloc(sizeof *pack);
    if (!pack)
        return NULL;
    *pack = (fl_pack){shelf, name, .keys = -1, .values = -1,
                      .table = {.budget = budget, .limit = memory}};
    pthread_mutex_init(&pack->syncing, NULL);
    pthread_mutex_init(&pack->lock, NULL);
    return pack;
}

static uint64_t seal(fl_cache_key key, const void *value, size_t size) {
    return fl_hash_bytes(key.halves[1], value, size);
}

bool fl_pack_find(fl_pack *pack, fl_cache_key key, void *value, size_t size) {
    uint64_t found_seal = 0;
    pthread_mutex_lock(&pack->lock);
    fl_pack_entry entry = fl_pack_table_find(&pack->table, key.halves[0]);
    const fl_held_value *held = fl_pack_table_held(&pack->table, entry);
    bool is_read = held && held->size == size + sizeof found_seal;
    if (is_read) {
        memcpy(value, held->bytes, size);
        memcpy(&found_seal, held->bytes + size, sizeof found_seal);
    }
    pthread_mutex_unlock(&pack->lock);
    struct iovec parts[] = {{value, size}, {&found_seal, sizeof found_seal}};
    if (entry.key != 0 && !held)
        is_read =
            preadv(pack->values, parts, 2, entry.place) == (ssize_t)(size + sizeof found_seal);
    return is_read && found_seal == seal(key, value, size);
}

void fl_pack_add(fl_pack *pack, fl_cache_key key, const void *value, size_t size) {
    uint64_t own_seal = seal(key, value, size);
    pthread_mutex_lock(&pack->lock);
    uint8_t *room = fl_pack_table_hold(&pack->table, key.halves[0], size + sizeof own_seal);
    if (room)
        memcpy((uint8_t *)memcpy(room, value, size) + size, &own_seal, sizeof own_seal);
    pthread_mutex_unlock(&pack->lock);
}

static int open_file(const fl_pack *pack, const char *ending, bool writes) {
    char name[64];
    snprintf(name, sizeof name, "%016" PRIx64 ".%s", pack->name.halves[0], ending);
    return fl_cache_open(pack->shelf, name, writes ? O_RDWR | O_CREAT : O_RDONLY);
}

static void close_files(fl_pack *pack) {
    if (pack->keys >= 0)
        close(pack->keys);
    if (pack->values >= 0)
        close(pack->values);
    pack->keys = -1;
    pack->values = -1;
}

/* They are not made until there is something to write. */
static void open_files(fl_pack *pack, bool has_news) {
    for (int writes = 1; !pack->is_open && writes >= 0; writes--) {
        int probe = has_news ? -1 : open_file(pack, "keys", false);
        if (!has_news && probe < 0)
            return;
        if (probe >= 0)
            close(probe);
        pack->keys = open_file(pack, "keys", writes);
        pack->values = open_file(pack, "values", writes);
        pack->is_open = pack->keys >= 0 && pack->values >= 0;
        pack->is_writable = pack->is_open && writes;
        if (!pack->is_open)
            close_files(pack);
    }
}

static void read_keys(fl_pack *pack) {
    fl_pack_entry entries[1024];
    for (bool has_room = true; has_room;) {
        ssize_t size = pread(pack->keys, entries, sizeof entries, pack->keys_read);
        size_t count = size < 0 ? 0 : (size_t)size / sizeof *entries;
        if (count == 0)
            return;
        pthread_mutex_lock(&pack->lock);
        for (size_t i = 0; i < count && has_room; i++) {
            has_room = entries[i].place < 0 || fl_pack_table_set(&pack->table, entries[i]);
            pack->keys_read += has_room ? (int64_t)sizeof *entries : 0;
        }
        pthread_mutex_unlock(&pack->lock);
        /* It could not tell what is there already, and would write that again. */
        pack->is_writable &= has_room;
    }
}

static bool write_at(int file, const fl_vector *bytes, int64_t offset) {
    return !bytes->failed && fl_local_write(file, offset, bytes->data, bytes->size);
}

/* The values leave memory when their entries are read back. */
static void write_held(fl_pack *pack) {
    struct stat facts;
    if (fstat(pack->values, &facts) != 0)
        return;
    fl_vector values = {0}, entries = {0};
    pthread_mutex_lock(&pack->lock);
    fl_pack_table_export(&pack->table, facts.st_size, &values, &entries);
    pthread_mutex_unlock(&pack->lock);
    if (entries.size > 0)
        pack->is_writable = fl_cache_has_room(pack->values) &&
                            write_at(pack->values, &values, facts.st_size) &&
                            write_at(pack->keys, &entries, pack->keys_read);
    fl_vector_free(&values);
    fl_vector_free(&entries);
}

static bool has_news(fl_pack *pack) {
    pthread_mutex_lock(&pack->lock);
    bool any = pack->table.held_count > 0;
    pthread_mutex_unlock(&pack->lock);
    return any;
}

/* False if another process is writing. A file system that has no locks lets everyone through. */
static bool try_to_sync(fl_pack *pack) {
    bool writes = has_news(pack);
    open_files(pack, writes);
    if (!pack->is_open)
        return true;
    writes &= pack->is_writable;
    bool is_turn = !writes || flock(pack->keys, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
    read_keys(pack);
    if (writes && is_turn && pack->is_writable) {
        write_held(pack);
        read_keys(pack);
    }
    if (writes && is_turn)
        flock(pack->keys, LOCK_UN);
    return is_turn;
}

void fl_pack_sync(fl_pack *pack) {
    if (pthread_mutex_trylock(&pack->syncing) != 0)
        return;
    int64_t start = fl_now();
    if (start >= pack->next_sync) {
        try_to_sync(pack);
        int64_t taken = fl_now() - start;
        pack->next_sync = taken > 20 * FL_MILLISECOND ? start + 20 * taken : 0;
    }
    pthread_mutex_unlock(&pack->syncing);
}

void fl_pack_forget(fl_pack *pack) {
    pthread_mutex_lock(&pack->syncing);
    pthread_mutex_lock(&pack->lock);
    fl_pack_table_clear(&pack->table);
    pack->keys_read = 0;
    pthread_mutex_unlock(&pack->lock);
    pthread_mutex_unlock(&pack->syncing);
}

void fl_pack_destroy(fl_pack *pack) {
    if (!pack)
        return;
    for (int tries = 0; tries < 20 && has_news(pack) && !try_to_sync(pack); tries++)
        usleep(5000);
    close_files(pack);
    fl_pack_table_clear(&pack->table);
    pthread_mutex_destroy(&pack->syncing);
    pthread_mutex_destroy(&pack->lock);
    free(pack);
}
