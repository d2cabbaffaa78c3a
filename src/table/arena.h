/* Room for bytes that are written once and kept: in memory up to a limit, and in the cache folder
 * beyond it. Any thread may call these. */
#pragma once

#include "base/bytes.h"
#include "base/memory.h"

typedef struct fl_arena fl_arena;

/* An address or, if it is odd, twice an offset in the cache folder's file, plus one. Never 0. */
typedef uintptr_t fl_spot;

/* With FL_AUTO, all such arenas share a quarter of this process's part of the memory. */
FL_CHECKED fl_status fl_arena_create(int64_t memory_limit, fl_arena **out, fl_error *error);
void fl_arena_destroy(fl_arena *arena);

/* Stores the parts end to end. FL_DECLINED if a forked child has no memory left for them: the file
 * is its parent's to write. */
FL_CHECKED fl_status fl_arena_store(fl_arena *arena, const fl_bytes *parts, int count, fl_spot *out,
                                    fl_error *error);
FL_CHECKED fl_status fl_arena_read(const fl_arena *arena, fl_spot spot, int64_t offset, void *out,
                                   size_t size, fl_error *error);

/* NULL unless it is in memory, where it is aligned for any number. */
static inline const uint8_t *fl_spot_address(fl_spot spot) {
    return spot & 1 ? NULL : (const uint8_t *)spot; // NOLINT(performance-no-int-to-ptr)
}
