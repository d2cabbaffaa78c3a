#include "table/arena.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/machine.h"
#include "base/numbers.h"
#include "base/threads/fork.h"
#include "io/cache/spill.h"

/* Values are placed in shared slabs. Slabs grow until they are large enough to use huge pages. */
#define SMALLEST_SLAB (64 * FL_KIB)
#define LARGEST_SLAB (32 * FL_MIB)

struct fl_arena {
    int64_t memory_limit, limit_of_all;
    unsigned generation;

    pthread_mutex_t lock;         /* guards the fields below */
    fl_buffer *first_slab, *slab; /* every later slab is attached to the first */
    int64_t slab_used, memory;
    int spill; /* the spill file; opened before any spot in it is handed out */
    int64_t spilled;
};

static atomic_long memory_of_all_arenas;

fl_status fl_arena_create(int64_t memory_limit, fl_arena **out, fl_error *error) {
    fl_arena *arena = calloc(1, sizeof *arena);
    if (!arena)
        return FL_OUT_OF_MEMORY(error);
    arena->memory_limit = memory_limit;
    arena->limit_of_all = fl_machine_memory() / 4 / fl_machine_sharers();
    arena->generation = fl_process_generation();
    arena->spill = FL_NO_SPILL;
    pthread_mutex_init(&arena->lock, NULL);
    *out = arena;
    return FL_OK;
}

void fl_arena_destroy(fl_arena *arena) {
    if (!arena)
        return;
    atomic_fetch_sub(&memory_of_all_arenas, arena->memory);
    fl_buffer_release(arena->first_slab);
    fl_spill_close(arena->spill);
    pthread_mutex_destroy(&arena->lock);
    free(arena);
}

static int64_t room_in(const fl_arena *arena) {
    return arena->memory_limit == FL_AUTO ? arena->limit_of_all - atomic_load(&memory_of_all_arenas)
                                          : arena->memory_limit - arena->memory;
}

/* The default limit has been divided among the ranks, so each rank counts only its part. */
int64_t fl_arena_reserve_shared(fl_arena *arena, int64_t size) {
    int64_t sharers = arena->memory_limit == FL_AUTO ? fl_machine_sharers() : 1;
    size = fl_clamp(room_in(arena) * sharers, 0, size);
    arena->memory += size / sharers;
    atomic_fetch_add(&memory_of_all_arenas, size / sharers);
    return size;
}

static bool add_slab(fl_arena *arena, int64_t least) {
    /* Round up to a multiple of this value's size, so that large values of one size leave no
     * gap. */
    int64_t size = fl_round_up(fl_clamp(4 * arena->memory, SMALLEST_SLAB, LARGEST_SLAB), least);
    size = fl_min(size, room_in(arena));
    fl_buffer *slab;
    if (size < least || fl_buffer_create(NULL, size, &slab, NULL) != FL_OK)
        return false;
    if (arena->first_slab)
        fl_buffer_attach(arena->first_slab, slab);
    else
        arena->first_slab = slab;
    arena->slab = slab;
    arena->slab_used = 0;
    arena->memory += size;
    atomic_fetch_add(&memory_of_all_arenas, size);
    return true;
}

static fl_status find_room(fl_arena *arena, int64_t size, fl_spot *out, fl_error *error) {
    if ((arena->slab && arena->slab_used + size <= (int64_t)arena->slab->size) ||
        add_slab(arena, size)) {
        *out = (fl_spot)(arena->slab->data + arena->slab_used);
        arena->slab_used += size;
        return FL_OK;
    }
    if (arena->generation != fl_process_generation())
        return FL_DECLINED;
    *out = fl_spot_at_offset(arena->spilled);
    arena->spilled += size;
    return arena->spill == FL_NO_SPILL ? fl_spill_open(&arena->spill, error) : FL_OK;
}

fl_status fl_arena_store(fl_arena *arena, const fl_bytes *parts, int count, fl_spot *out,
                         fl_error *error) {
    size_t size = 1;
    for (int i = 0; i < count; i++)
        size += parts[i].size;
    fl_spot spot = 0;
    /* A forked child may have inherited the lock in its held state, and must not wait for it. */
    if (arena->generation == fl_process_generation())
        pthread_mutex_lock(&arena->lock);
    else if (pthread_mutex_trylock(&arena->lock) != 0)
        return FL_DECLINED;
    fl_status status = find_room(arena, fl_round_up((int64_t)size, sizeof(int64_t)), &spot, error);
    pthread_mutex_unlock(&arena->lock);
    FL_TRY(status);
    uint8_t *address = (uint8_t *)fl_spot_address(spot);
    for (size_t i = 0, at = 0; i < (size_t)count; at += parts[i++].size) {
        if (address && parts[i].size > 0)
            memcpy(address + at, parts[i].data, parts[i].size);
        else if (!address)
            FL_TRY(fl_spill_write(arena->spill, fl_spot_offset(spot) + (int64_t)at, parts[i].data,
                                  parts[i].size, error));
    }
    *out = spot;
    return FL_OK;
}

fl_status fl_arena_read(const fl_arena *arena, fl_spot spot, int64_t offset, void *out, size_t size,
                        fl_error *error) {
    const uint8_t *address = fl_spot_address(spot);
    if (!address)
        return fl_spill_read(arena->spill, fl_spot_offset(spot) + offset, out, size, error);
    memcpy(out, address + offset, size);
    return FL_OK;
}
