#include "io/cache/item_log.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/text.h"
#include "base/threads/cancel_scope.h"
#include "base/threads/fork.h"
#include "base/threads/gate.h"
#include "io/local/local.h"

/* A writer that holds a lock for longer than this has probably been stopped. */
#define LONGEST_WAIT (60 * FL_SECOND)

/* An entry of the file `index`. */
typedef struct entry {
    fl_drafted_item found;
    uint64_t checksum;
} entry;

/* An entry with this offset is a reservation. Its `size` is the maker, and its `count` is the maker
 * that it takes the item from, or 0. It has no effect if another maker has taken the item first. */
enum { RESERVATION = -1 };

enum { NEVER_FOUND = 0, LOST = -1 };

/* A reader that races with a replacement may see half of each place. The bytes that it reads then
 * fail their caller's check, which is harmless. */
typedef struct shared_place {
    _Atomic int64_t start;        /* NEVER_FOUND, LOST, or one more than the offset. */
    _Atomic uint32_t size, count; /* Until the item is found, `size` is its latest maker, or 0. */
} shared_place;

struct fl_item_log {
    fl_item_log_name name;
    fl_label folder; /* Its path within the cache folder. */
    fl_item_log_labeller labeller;
    int holder; /* A temporary log keeps its file `about` locked, and this is that file. */
    unsigned generation;

    int64_t items;
    shared_place *places;
    _Atomic int64_t count, next_refresh;

    fl_gate gate; /* It lets one thread in at a time, to change the places and the rest. */
    int64_t entries_read;
    entry last_read;
};

/* ---- Files and locks */

static int open_file(const fl_item_log *log, const char *name, int flags) {
    return fl_cache_open(log->folder.text, name, flags);
}

/* A span of length 0 stands for the whole file. */
static int set_lock(int file, short type, fl_span span) {
    struct flock range = {.l_type = type, .l_start = span.start, .l_len = span.length};
    return fcntl(file, F_OFD_SETLK, &range);
}

/* Returns false only if somebody else has the lock, so a file system without locks is no obstacle.
 */
static bool try_to_lock(int file, fl_span span) {
    return set_lock(file, F_WRLCK, span) == 0 || (errno != EAGAIN && errno != EACCES);
}

/* Closing alone would not release a lock if a child that was forked meanwhile has the file open.
 * Returns false if a write has failed, which NFS may report as late as this. */
static bool unlock_and_close(int file) {
    set_lock(file, F_UNLCK, (fl_span){0});
    return close(file) == 0;
}

static int64_t size_of(int file) {
    struct stat facts;
    return file >= 0 && fstat(file, &facts) == 0 ? facts.st_size : 0;
}

/* ---- Opening and closing */

static void write_about(const fl_item_log *log) {
    fl_vector label = {0};
    log->labeller.write(log->labeller.context, &label);
    fl_cache_write_label(log->folder.text, "about", &label);
    fl_vector_free(&label);
}

static void delete_if_unheld(const char *folder, int about) {
    if (set_lock(about, F_WRLCK, (fl_span){0}) == 0)
        fl_cache_delete(folder);
}

/* Deletes the temporary logs of processes that were killed. A log that is only seconds old is
 * spared, because its process may be about to lock it. */
static void delete_abandoned_logs(void) {
    char path[PATH_MAX];
    DIR *shelf = fl_cache_shelf(FL_ITEM_LOGS, path) ? opendir(path) : NULL;
    for (const struct dirent *found; shelf && (found = readdir(shelf));) {
        if (strncmp(found->d_name, FL_TEMPORARY_LOG, strlen(FL_TEMPORARY_LOG)) != 0)
            continue;
        snprintf(path, sizeof path, "%s/%s", FL_ITEM_LOGS, found->d_name);
        int about = fl_cache_open(path, "about", O_RDWR);
        struct stat facts;
        if (about >= 0 && fstat(about, &facts) == 0 && facts.st_mtime < time(NULL) - 10)
            delete_if_unheld(path, about);
        if (about >= 0)
            unlock_and_close(about);
    }
    if (shelf)
        closedir(shelf);
}

static void note_use(fl_item_log *log) {
    bool holds = log->name.is_temporary;
    int about = open_file(log, "about", holds ? O_RDWR | O_CREAT : O_RDONLY);
    if (about < 0)
        return;
    futimens(about, NULL);
    if (!holds) {
        close(about);
        return;
    }
    log->holder = about;
    set_lock(about, F_RDLCK, (fl_span){0});
    delete_abandoned_logs();
}

fl_item_log *fl_item_log_open(fl_item_log_name name, int64_t items, fl_item_log_labeller labeller) {
    fl_item_log *log = malloc(sizeof *log);
    if (!log)
        return NULL;
    *log = (fl_item_log){.name = name,
                         .labeller = labeller,
                         .holder = -1,
                         .generation = fl_process_generation(),
                         .items = items,
                         .places = calloc((size_t)items + 1, sizeof *log->places)};
    if (!log->places) {
        fl_item_log_close(log);
        return NULL;
    }
    snprintf(log->folder.text, sizeof log->folder.text, "%s/%s%016" PRIx64 "%016" PRIx64,
             FL_ITEM_LOGS, name.is_temporary ? FL_TEMPORARY_LOG : "", name.key.halves[0],
             name.key.halves[1]);
    note_use(log);
    return log;
}

void fl_item_log_close(fl_item_log *log) {
    if (!log)
        return;
    /* A forked child has its parent's lock, and not a lock of its own. */
    if (log->holder >= 0 && log->generation == fl_process_generation())
        delete_if_unheld(log->folder.text, log->holder);
    if (log->holder >= 0)
        close(log->holder);
    free(log->places);
    free(log);
}

/* ---- Finding items */

bool fl_item_log_find(const fl_item_log *log, int64_t item, fl_item_place *place) {
    const shared_place *found = &log->places[item];
    int64_t start = found->start;
    if (place)
        *place = (fl_item_place){start - 1, found->size, found->count};
    return start > 0;
}

bool fl_item_log_has_had(const fl_item_log *log, int64_t item) {
    return log->places[item].start != NEVER_FOUND;
}

int64_t fl_item_log_count(const fl_item_log *log) { return log->count; }

void fl_item_log_lose(fl_item_log *log, int64_t item, fl_item_place place) {
    int64_t start = place.offset + 1;
    if (atomic_compare_exchange_strong(&log->places[item].start, &start, LOST))
        log->count--;
}

int fl_item_log_open_data(const fl_item_log *log) { return open_file(log, "data", O_RDONLY); }

static void set_place(fl_item_log *log, fl_drafted_item found) {
    shared_place *place = &log->places[found.item];
    atomic_store_explicit(&place->size, found.place.size, memory_order_relaxed);
    atomic_store_explicit(&place->count, found.place.count, memory_order_relaxed);
    if (atomic_exchange(&place->start, found.place.offset + 1) <= 0)
        log->count++;
}

static void set_maker(fl_item_log *log, fl_drafted_item reserved) {
    shared_place *place = &log->places[reserved.item];
    if (place->start == NEVER_FOUND && place->size == reserved.place.count)
        place->size = reserved.place.size;
}

static uint64_t checksum_of(const fl_item_log *log, const fl_drafted_item *found) {
    return fl_hash_bytes(log->name.key.halves[0], found, sizeof *found);
}

static void lose_all(fl_item_log *log) {
    fl_item_place place;
    for (int64_t item = 0; item < log->items; item++)
        if (fl_item_log_find(log, item, &place))
            fl_item_log_lose(log, item, place);
    log->entries_read = 0;
}

/* Returns whether the index is still the file from which the entries so far were read. */
static bool is_same_index(const fl_item_log *log, int index) {
    entry last;
    int64_t offset = (log->entries_read - 1) * (int64_t)sizeof last;
    return log->entries_read == 0 || (pread(index, &last, sizeof last, offset) == sizeof last &&
                                      memcmp(&last, &log->last_read, sizeof last) == 0);
}

/* Reads the entries up to number `end`. A damaged entry is passed over, and so is an entry for
 * bytes that `data` lacks. */
static void read_entries(fl_item_log *log, int index, int64_t end) {
    int data = fl_item_log_open_data(log);
    int64_t data_size = size_of(data);
    entry entries[1024];
    for (int64_t count = 1; log->entries_read < end && count > 0; log->entries_read += count) {
        size_t size = (size_t)fl_min(end - log->entries_read, FL_COUNT(entries)) * sizeof(entry);
        ssize_t got = pread(index, entries, size, log->entries_read * (int64_t)sizeof(entry));
        count = fl_max(got, 0) / (int64_t)sizeof(entry);
        for (const entry *next = entries; next < entries + count; next++) {
            fl_drafted_item found = next->found;
            log->last_read = *next;
            if (next->checksum != checksum_of(log, &found) || found.item < 0 ||
                found.item >= log->items)
                continue;
            if (found.place.offset == RESERVATION)
                set_maker(log, found);
            else if (found.place.offset >= 0 && found.place.offset <= data_size - found.place.size)
                set_place(log, found);
        }
    }
    if (data >= 0)
        close(data);
}

void fl_item_log_refresh(fl_item_log *log) {
    fl_gate_enter(&log->gate, 1);
    int64_t start = fl_now();
    int index = open_file(log, "index", O_RDONLY);
    /* Running out of descriptors, for one, says nothing about the items. */
    if ((index >= 0 || errno == ENOENT) && !is_same_index(log, index))
        lose_all(log);
    int64_t end = size_of(index) / (int64_t)sizeof(entry), looked = fl_now();
    if (end > log->entries_read)
        read_entries(log, index, end);
    if (index >= 0)
        close(index);
    log->next_refresh = fl_now() + fl_min(50 * (looked - start), FL_SECOND);
    fl_gate_leave(&log->gate);
}

void fl_item_log_refresh_if_due(fl_item_log *log) {
    if (fl_now() >= log->next_refresh)
        fl_item_log_refresh(log);
}

/* ---- Adding items */

void fl_item_draft_add_all(fl_item_draft *draft, const fl_item_draft *more) {
    const fl_drafted_item *items = more->items.data;
    for (size_t i = 0; i < FL_VECTOR_COUNT(&more->items, fl_drafted_item); i++) {
        fl_drafted_item moved = items[i];
        moved.place.offset += (int64_t)draft->bytes.size;
        fl_vector_add(&draft->items, &moved, sizeof moved);
    }
    fl_vector_add(&draft->bytes, more->bytes.data, more->bytes.size);
    draft->bytes.failed |= more->bytes.failed || more->items.failed;
}

void fl_item_draft_free(fl_item_draft *draft) {
    fl_vector_free(&draft->bytes);
    fl_vector_free(&draft->items);
}

static fl_status refuse_write(int code, fl_error *error) {
    fl_error_from_errno(error, code, "the cache folder cannot be written");
    if (error)
        error->status = FL_ERROR_IO;
    return FL_ERROR_IO;
}

/* The file on which a wait last ran out. Its holder is not waited for a second time. */
static _Atomic uint64_t stuck_file;

static fl_status lock_to_append(int file, fl_error *error) {
    struct stat facts;
    if (fstat(file, &facts) != 0)
        return refuse_write(errno, error);
    uint64_t identity = fl_hash(facts.st_dev, facts.st_ino);
    for (int64_t deadline = fl_now() + LONGEST_WAIT; !try_to_lock(file, (fl_span){0});) {
        if (stuck_file == identity || fl_now() >= deadline) {
            stuck_file = identity;
            return refuse_write(EBUSY, error);
        }
        FL_TRY(fl_sleep(FL_MILLISECOND, error));
    }
    atomic_compare_exchange_strong(&stuck_file, &identity, 0);
    return FL_OK;
}

/* Writes at the file's end, rounded down to `unit`, so a killed writer's half entry is replaced. */
static fl_status append_locked(int file, const fl_vector *bytes, int64_t unit, int64_t *offset,
                               fl_error *error) {
    FL_TRY(lock_to_append(file, error));
    if (!fl_cache_has_room(file))
        return FL_FAIL(error, FL_ERROR_IO, "the cache folder's disk is nearly full");
    *offset = size_of(file) / unit * unit;
    if (fl_local_write(file, *offset, bytes->data, bytes->size))
        return FL_OK;
    int code = errno;
    return refuse_write(ftruncate(file, *offset) == 0 ? code : errno, error);
}

static fl_status append(const char *folder, const char *name, const fl_vector *bytes, int64_t unit,
                        int64_t *offset, fl_error *error) {
    FL_TRY(fl_vector_check(bytes, error));
    int file = fl_cache_open(folder, name, O_RDWR | O_CREAT);
    if (file < 0)
        return refuse_write(errno, error);
    fl_status status = append_locked(file, bytes, unit, offset, error);
    return unlock_and_close(file) || status != FL_OK ? status : refuse_write(errno, error);
}

/* Each of `items` is an fl_drafted_item, and `offset` is added to the offset of each. */
static fl_status add_entries(fl_item_log *log, const fl_vector *items, int64_t offset,
                             fl_error *error) {
    size_t count = FL_VECTOR_COUNT(items, fl_drafted_item);
    fl_vector index = {0};
    entry *entries = fl_vector_extend(&index, count * sizeof *entries);
    for (size_t i = 0; entries && i < count; i++) {
        entries[i].found = ((const fl_drafted_item *)items->data)[i];
        entries[i].found.place.offset += offset;
        entries[i].checksum = checksum_of(log, &entries[i].found);
    }
    fl_status status = append(log->folder.text, "index", &index, sizeof *entries, &offset, error);
    fl_vector_free(&index);
    if (status == FL_OK)
        fl_item_log_refresh(log);
    return status;
}

fl_status fl_item_log_append(fl_item_log *log, const fl_item_draft *draft, fl_error *error) {
    FL_TRY(fl_vector_check(&draft->items, error));
    if (draft->items.size == 0)
        return FL_OK;
    int64_t offset;
    FL_TRY(append(log->folder.text, "data", &draft->bytes, 1, &offset, error));
    if (offset == 0)
        write_about(log);
    return add_entries(log, &draft->items, offset, error);
}

/* ---- Loose bytes */

const char *fl_item_log_folder(const fl_item_log *log) { return log->folder.text; }

fl_status fl_item_log_add_loose(const char *folder, fl_bytes bytes, int64_t *offset,
                                fl_error *error) {
    return append(folder, "loose", &(fl_vector){(void *)bytes.data, bytes.size}, 1, offset, error);
}

int fl_item_log_open_loose(const fl_item_log *log) { return open_file(log, "loose", O_RDONLY); }

/* ---- Sharing the work */

bool fl_item_log_claim(const fl_item_log *log, fl_span *span, int *claim) {
    *claim = open_file(log, "claims", O_RDWR | O_CREAT);
    while (*claim >= 0 && !try_to_lock(*claim, *span)) {
        struct flock other = {.l_type = F_WRLCK, .l_start = span->start, .l_len = span->length};
        if (fcntl(*claim, F_OFD_GETLK, &other) != 0)
            return true;
        if (other.l_type == F_UNLCK)
            continue;
        if (other.l_start > span->start) {
            span->length = other.l_start - span->start;
            continue;
        }
        if (other.l_len > 0)
            *span = (fl_span){other.l_start, other.l_len};
        close(*claim);
        return false;
    }
    return true;
}

void fl_item_log_release(int claim) {
    if (claim >= 0)
        unlock_and_close(claim);
}

/* ---- Reserving items */

static fl_span byte_of(const fl_item_log *log, uint32_t maker) {
    return (fl_span){log->items + maker, 1};
}

/* Neighbouring items mostly have one maker, so the last answer is remembered. */
typedef struct maker_check {
    int claims; /* The descriptor of the file `claims`. */
    uint32_t maker;
    bool is_at_work;
} maker_check;

static bool is_at_work(const fl_item_log *log, maker_check *last, uint32_t maker) {
    if (maker != 0 && maker != last->maker) {
        struct flock byte = {.l_type = F_WRLCK, .l_start = byte_of(log, maker).start, .l_len = 1};
        last->is_at_work = fcntl(last->claims, F_OFD_GETLK, &byte) == 0 && byte.l_type != F_UNLCK;
        last->maker = maker;
    }
    return maker != 0 && last->is_at_work;
}

int fl_item_log_reserve(fl_item_log *log, uint32_t maker, const int64_t *items, int64_t count) {
    maker_check check = {.claims = open_file(log, "claims", O_RDWR | O_CREAT)};
    if (check.claims < 0 || set_lock(check.claims, F_RDLCK, byte_of(log, maker)) != 0)
        return check.claims;
    fl_vector wanted = {0};
    for (const int64_t *item = items; item < items + count; item++) {
        uint32_t other = log->places[*item].size;
        fl_drafted_item reserved = {*item, {RESERVATION, maker, other}};
        if (!fl_item_log_has_had(log, *item) && other != maker && !is_at_work(log, &check, other))
            fl_vector_add(&wanted, &reserved, sizeof reserved);
    }
    /* A failure means only that others may make the same items. */
    if (wanted.size > 0)
        add_entries(log, &wanted, 0, NULL);
    fl_vector_free(&wanted);
    return check.claims;
}

int64_t fl_item_log_count_reserved(const fl_item_log *log, uint32_t maker, const int64_t *items,
                                   int64_t count) {
    maker_check check = {.claims = -1};
    int64_t reserved = 0;
    for (const int64_t *item = items; item < items + count; item++) {
        uint32_t other = log->places[*item].size;
        if (other == 0 || other == maker || fl_item_log_has_had(log, *item))
            continue;
        if (check.claims < 0)
            check.claims = open_file(log, "claims", O_RDONLY);
        reserved += is_at_work(log, &check, other);
    }
    if (check.claims >= 0)
        close(check.claims);
    return reserved;
}
