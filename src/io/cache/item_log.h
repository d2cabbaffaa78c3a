/* An item log is a sub-folder of the cache folder that holds some bytes for each of a fixed number
 * of items. Any number of threads, processes and machines add items in any order, and read any item
 * with one pread. The log knows nothing of what the bytes mean, so its callers check them.
 *
 * The folder has five files, however many items there are:
 *  - `data` holds the items, and only grows.
 *  - `index` has an entry for each item that was added. A later entry replaces an earlier one.
 *    It also has an entry for each reservation.
 *  - `loose` holds bytes that items point to, if there are any. It too only grows.
 *  - `claims` is empty. A process locks a range of it to say that it is making those items,
 *    or a byte past the items to say that the reservations with that number still hold.
 *  - `about` is the label that `feedline cache` shows. Its modification time is that of the
 *    last use.
 *
 * A file is opened for each use and locked for each append, which is what NFS needs in order to
 * show one machine's writes to another. Memory holds 16 bytes for each item. */
#pragma once

#include "base/bytes.h"
#include "io/cache/folder.h"
#include "order/split.h"

/* The name of a temporary log's folder begins with this. */
#define FL_TEMPORARY_LOG "temporary-"

typedef struct fl_item_log fl_item_log;

typedef struct fl_item_log_name {
    fl_cache_key key; /* It must change whenever the items or their format do. */
    /* A temporary log is deleted when the last process that has it open closes it. */
    bool is_temporary;
} fl_item_log_name;

/* Where an item's head lies in `data`. The rest of the item, if any, comes just before the head. */
typedef struct fl_item_place {
    int64_t offset;
    uint32_t size;
    uint32_t count; /* A number of the caller's, such as how many rows the item has. */
} fl_item_place;

/* Writes the text of `about`, when the first item is added. */
typedef struct fl_item_log_labeller {
    void (*write)(const void *context, fl_vector *label);
    const void *context;
} fl_item_log_labeller;

/* Returns NULL if memory ran out. */
fl_item_log *fl_item_log_open(fl_item_log_name name, int64_t items, fl_item_log_labeller labeller);
void fl_item_log_close(fl_item_log *log);

/* ---- Finding items */

/* Learns of the items that other processes have added, and notices if the folder was deleted. */
void fl_item_log_refresh(fl_item_log *log);
/* Does the same, unless the last refresh is too recent for another to be worth its time. */
void fl_item_log_refresh_if_due(fl_item_log *log);
/* Returns false if the item is absent, or has been lost. `place` may be NULL. */
bool fl_item_log_find(const fl_item_log *log, int64_t item, fl_item_place *place);
/* Returns whether the item has ever been found, even if it has been lost since. */
bool fl_item_log_has_had(const fl_item_log *log, int64_t item);
/* Returns how many items can be found. */
int64_t fl_item_log_count(const fl_item_log *log);
/* Notes that the bytes at this place have proved to be damaged. */
void fl_item_log_lose(fl_item_log *log, int64_t item, fl_item_place place);
/* Opens `data` for reading. Returns -1 on failure. */
int fl_item_log_open_data(const fl_item_log *log);

/* ---- Adding items */

typedef struct fl_drafted_item {
    int64_t item;
    fl_item_place place; /* Its offset is into the draft's bytes. */
} fl_drafted_item;

/* Items that are waiting to be appended together. A zeroed draft is empty. */
typedef struct fl_item_draft {
    fl_vector bytes;
    fl_vector items; /* Of fl_drafted_item. */
} fl_item_draft;

void fl_item_draft_add_all(fl_item_draft *draft, const fl_item_draft *more);
void fl_item_draft_free(fl_item_draft *draft);
/* Fails with FL_ERROR_IO if the disk is nearly full or cannot be written. */
FL_CHECKED fl_status fl_item_log_append(fl_item_log *log, const fl_item_draft *draft,
                                        fl_error *error);

/* ---- Loose bytes. They let a large item be written piece by piece, before the item itself. */

/* Returns the log's path within the cache folder. */
const char *fl_item_log_folder(const fl_item_log *log);
/* Any process may call this, without opening the log. It fails as fl_item_log_append does. */
FL_CHECKED fl_status fl_item_log_add_loose(const char *folder, fl_bytes bytes, int64_t *offset,
                                           fl_error *error);
/* Opens `loose` for reading. Returns -1 on failure. */
int fl_item_log_open_loose(const fl_item_log *log);

/* ---- Sharing the work. The processes must agree on what the numbers in a claim stand for. */

/* Claims as much of the start of `span` as nobody else has, shortens `span` to that, and returns
 * true. If the start is taken, sets `span` to the other claim and returns false. A claim lasts
 * until it is released or its process ends. Where there are no locks, every claim succeeds. */
bool fl_item_log_claim(const fl_item_log *log, fl_span *span, int *claim);
void fl_item_log_release(int claim);

/* ---- Reserving items. A claim takes a lock for each range, which does not suit scattered items.
 * Any number of items are reserved with one lock and one append. A `maker` is a random number other
 * than 0. Only items that have never been found are reserved or counted. */

/* Reserves the items that no other maker has. If two makers try at once, the earlier in the index
 * succeeds. Returns a claim, and the reservations last as long as that does. */
int fl_item_log_reserve(fl_item_log *log, uint32_t maker, const int64_t *items, int64_t count);
/* Returns how many of the items other makers had reserved at the last refresh, and still have. */
int64_t fl_item_log_count_reserved(const fl_item_log *log, uint32_t maker, const int64_t *items,
                                   int64_t count);
