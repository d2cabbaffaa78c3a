/* An arena stores bytes that are written once and kept until the arena is destroyed. The bytes stay
 * in memory up to a limit, and beyond it they spill to a file in the cache folder.
 *
 * Any thread may store or read. Storing takes a lock only to reserve the space, and reading takes
 * none. An arena's memory counts against no loader's budget. */
#pragma once

#include "base/bytes.h"
#include "base/memory.h"

typedef struct fl_arena fl_arena;

/* Identifies stored bytes. An even spot is their address in memory. An odd spot is twice their
 * offset in the spill file, plus one. A spot is never 0. */
typedef uintptr_t fl_spot;

/* Creates an arena that keeps up to `memory_limit` bytes in memory. All the arenas with a limit of
 * FL_AUTO share a quarter of this process's part of the machine's memory. */
FL_CHECKED fl_status fl_arena_create(int64_t memory_limit, fl_arena **out, fl_error *error);
void fl_arena_destroy(fl_arena *arena);

/* Copies `count` parts into the arena, end to end. A forked child must not write its parent's spill
 * file, so there the call returns FL_DECLINED if the parts do not fit in memory. It also does so in
 * a child if the arena's lock is held. */
FL_CHECKED fl_status fl_arena_store(fl_arena *arena, const fl_bytes *parts, int count, fl_spot *out,
                                    fl_error *error);
/* Copies `size` bytes, starting `offset` bytes after `spot`, from memory or from the spill file. */
FL_CHECKED fl_status fl_arena_read(const fl_arena *arena, fl_spot spot, int64_t offset, void *out,
                                   size_t size, fl_error *error);

/* Counts memory that the machine's ranks all share, such as a mapped file, against the arena's
 * limit. Returns how much of `size` the limit allows. No other thread may be using the arena. */
int64_t fl_arena_reserve_shared(fl_arena *arena, int64_t size);

static inline fl_spot fl_spot_at_offset(int64_t offset) { return 2 * (fl_spot)offset + 1; }
static inline int64_t fl_spot_offset(fl_spot spot) { return (int64_t)(spot / 2); }

/* Returns a spot's address, which is aligned to 8 bytes, or NULL if the bytes were spilled. */
static inline const uint8_t *fl_spot_address(fl_spot spot) {
    return spot & 1 ? NULL : (const uint8_t *)spot; // NOLINT(performance-no-int-to-ptr)
}
