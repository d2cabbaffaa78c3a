#include "io/cache/ranges.h"

#include <fcntl.h>
#include <fts.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/numbers.h"

/* This file on the shelf holds the number of bytes in use. Writers lock it while they write. */
#define LEDGER "used"
#define SWEEP_INTERVAL (30 * FL_SECOND)

void fl_disk_cache_init(fl_disk_cache *cache, int64_t cap) {
    cache->cap = cap;
    /* The kernel takes files' modification times from this clock. */
    clock_gettime(CLOCK_REALTIME_COARSE, &cache->made_at);
}

int64_t fl_disk_cache_size(const fl_disk_cache *cache, fl_cache_key key) {
    return cache->cap > 0 ? fl_cache_size(FL_FETCHED, key) : -1;
}

bool fl_disk_cache_read(const fl_disk_cache *cache, fl_cache_key key, void *data, size_t size) {
    return cache->cap > 0 && fl_cache_read(FL_FETCHED, key, data, size);
}

/* The space that data takes on disk, with the hash at the file's end, in whole blocks. */
static int64_t room_for(int64_t size) { return fl_round_up(size + 64, 4 * FL_KIB); }

static int64_t nanoseconds(struct timespec time) { return time.tv_sec * FL_SECOND + time.tv_nsec; }

/* Deletes files that have not been used since the storage was created, until `used` has fallen to
 * `wanted` bytes. Returns a fresh count of the bytes in use. */
static int64_t sweep(const fl_disk_cache *cache, int64_t used, int64_t wanted) {
    char shelf[PATH_MAX];
    FTS *tree =
        fl_cache_shelf(FL_FETCHED, shelf)
            ? fts_open((char *[]){shelf, NULL}, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL)
            : NULL;
    if (!tree)
        return used;
    int64_t kept = 0;
    for (const FTSENT *file; (file = fts_read(tree));) {
        if (file->fts_info != FTS_F || file->fts_level != 2)
            continue;
        int64_t room = room_for(file->fts_statp->st_size);
        bool is_old = nanoseconds(file->fts_statp->st_mtim) < nanoseconds(cache->made_at);
        if (used > wanted && is_old && unlink(file->fts_accpath) == 0)
            used -= room;
        else
            kept += room;
    }
    fts_close(tree);
    return kept;
}

/* The caller holds the ledger's lock until the file exists, so that no sweep can miss the file. */
static void write_if_it_fits(fl_disk_cache *cache, int ledger, fl_cache_key key, const void *data,
                             size_t size) {
    int64_t used, room = room_for((int64_t)size);
    if (pread(ledger, &used, sizeof used, 0) != sizeof used || used < 0 || used > FL_HUGE_SIZE)
        used = sweep(cache, 0, 0);
    if (used + room > cache->cap && fl_now() >= atomic_load(&cache->next_sweep)) {
        int64_t before = used, start = fl_now();
        used = sweep(cache, used, cache->cap - fl_max(cache->cap / 4, room));
        /* All writers wait during a sweep, so sweeps that free nothing get 1/500 of the time. */
        if (used >= before)
            atomic_store(&cache->next_sweep,
                         start + fl_max(SWEEP_INTERVAL, 500 * (fl_now() - start)));
    }
    if (used + room <= cache->cap && fl_cache_size(FL_FETCHED, key) != (int64_t)size &&
        fl_cache_write(FL_FETCHED, key, data, size))
        used += room;
    if (pwrite(ledger, &used, sizeof used, 0) != sizeof used)
        atomic_store(&cache->next_sweep, 0);
}

void fl_disk_cache_write(fl_disk_cache *cache, fl_cache_key key, const void *data, size_t size) {
    int ledger = room_for((int64_t)size) <= cache->cap
                     ? fl_cache_open(FL_FETCHED, LEDGER, O_RDWR | O_CREAT)
                     : -1;
    if (ledger < 0)
        return;
    flock(ledger, LOCK_EX);
    write_if_it_fits(cache, ledger, key, data, size);
    flock(ledger, LOCK_UN);
    close(ledger);
}
