/* Counts the memory that is in use, and keeps released buffers for reuse. */
#include <stdlib.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/memory/internal.h"
#include "base/numbers.h"
#include "base/text.h"
#include "base/threads/lock.h"

/* Buffers of at least this size are mapped, so that freeing them returns memory to the system. */
#define MAPPED_SIZE (256 * FL_KIB)
/* Buffers of at least this size are rounded up only to a page, because rounding up to a size class
 * would waste too much of the budget. */
#define EXACT_SIZE (4 * FL_MIB)

static _Thread_local fl_stash *open_stash;

/* Returns the calling thread's stash for this budget, or NULL. */
static fl_stash *stash_for(const fl_budget *budget) {
    fl_stash *stash = open_stash;
    return stash && stash->budget == budget ? stash : NULL;
}

/* ---- The system's allocator */

static void *system_allocate(void *context, size_t size) {
    if (size < MAPPED_SIZE)
        return aligned_alloc(FL_ALIGNMENT, size);
    void *data = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED)
        return NULL;
    /* Faulting a batch in by small pages takes about as long as filling it. */
    if (size >= EXACT_SIZE)
        madvise(data, size, MADV_HUGEPAGE);
    return data;
}

static void system_release(void *context, void *data, size_t size) {
    if (size < MAPPED_SIZE)
        free(data);
    else
        munmap(data, size);
}

const fl_allocator fl_system_allocator = {.allocate = system_allocate, .release = system_release};

/* ---- Size classes */

static int top_bit(size_t size) { return 63 - __builtin_clzll(size); }

static size_t capacity_for(int64_t size) {
    if (size >= EXACT_SIZE)
        return (size_t)fl_round_up(size, 4 * FL_KIB);
    size = fl_max(size, FL_ALIGNMENT);
    int64_t step = (INT64_C(1) << top_bit((size_t)size)) / FL_CLASSES_PER_DOUBLING;
    return (size_t)fl_round_up(size, fl_max(step, FL_ALIGNMENT));
}

static int class_of(size_t capacity) {
    int top = top_bit(capacity);
    return top * FL_CLASSES_PER_DOUBLING + (int)(capacity >> (top - 2)) % FL_CLASSES_PER_DOUBLING;
}

/* ---- Freeing unused buffers */

static const fl_allocator *allocator_of(const fl_budget *budget) {
    return budget ? budget->allocator : &fl_system_allocator;
}

static void destroy_buffer(fl_buffer *buffer) {
    const fl_allocator *allocator = allocator_of(buffer->budget);
    ASAN_UNPOISON_MEMORY_REGION(buffer->data, buffer->capacity);
    allocator->release(allocator->context, buffer->data, buffer->capacity);
    free(buffer);
}

static void leave_idle(fl_budget *budget, fl_buffer *buffer) {
    fl_list_remove(&buffer->by_size);
    fl_list_remove(&buffer->by_age);
    budget->idle -= fl_cost_of_capacity(buffer->capacity);
}

static void free_idle(fl_budget *budget, fl_buffer *buffer) {
    leave_idle(budget, buffer);
    budget->used -= fl_cost_of_capacity(buffer->capacity);
    destroy_buffer(buffer);
}

static void free_oldest_parked(fl_budget *budget) {
    fl_buffer *first = FL_CONTAINER(fl_list_pop(&budget->parked), fl_buffer, by_age);
    for (fl_buffer *buffer = first, *next; buffer; buffer = next) {
        next = buffer->attached;
        budget->used -= fl_cost_of_capacity(buffer->capacity);
        destroy_buffer(buffer);
        /* Nothing stays parked after the owner has let go, so this reference is not the last. */
        atomic_fetch_sub(&budget->references, 1);
    }
}

/* Frees idle buffers, oldest first, until `wanted` more bytes fit and the idle limit is met. If
 * that is not enough, frees parked stashes too. The caller holds the lock. */
static void make_room(fl_budget *budget, int64_t wanted) {
    while (!fl_list_empty(&budget->oldest_idle) &&
           (budget->used + wanted > budget->limit || budget->idle > budget->idle_limit))
        free_idle(budget, FL_CONTAINER(fl_list_pop(&budget->oldest_idle), fl_buffer, by_age));
    while (!fl_list_empty(&budget->parked) &&
           (budget->used + wanted > budget->limit || budget->idle_limit == 0))
        free_oldest_parked(budget);
}

/* Frees about `capacity` bytes of buffers that have been idle for over a second, to pay for a new
 * buffer of that size. Otherwise the total would creep up to the sum of every size class's peak.
 * Buffers over four times as large are taken to be batches, and are kept. The caller holds the
 * lock. */
static void trade_in_stale(fl_budget *budget, size_t capacity) {
    int64_t stale = fl_now() - FL_SECOND;
    size_t freed = 0;
    for (fl_link *link = budget->oldest_idle.next;
         link != &budget->oldest_idle && freed < capacity;) {
        fl_buffer *buffer = FL_CONTAINER(link, fl_buffer, by_age);
        link = link->next;
        if (buffer->idle_since > stale)
            return;
        if (buffer->capacity <= 4 * capacity) {
            freed += buffer->capacity;
            free_idle(budget, buffer);
        }
    }
}

/* ---- Budgets */

fl_status fl_budget_create(int64_t limit, const fl_allocator *allocator, fl_budget **out,
                           fl_error *error) {
    fl_budget *budget = calloc(1, sizeof *budget);
    if (!budget)
        return FL_OUT_OF_MEMORY(error);
    budget->allocator = allocator;
    budget->generation = fl_process_generation();
    budget->limit = limit;
    fl_brief_mutex_init(&budget->lock);
    fl_list_init(&budget->oldest_idle);
    fl_list_init(&budget->parked);
    for (int i = 0; i < FL_SIZE_CLASSES; i++)
        fl_list_init(&budget->idle_by_class[i]);
    *out = budget;
    return FL_OK;
}

void fl_budget_drop(fl_budget *budget) {
    if (!fl_reference_drop(&budget->references))
        return;
    fl_budget *overflow = budget->overflow;
    pthread_mutex_destroy(&budget->lock);
    free(budget);
    if (overflow)
        fl_budget_drop(overflow);
}

void fl_budget_release(fl_budget *budget) {
    if (!budget)
        return;
    fl_budget_set_idle_limit(budget, 0);
    fl_budget_drop(budget);
}

void fl_budget_set_idle_limit(fl_budget *budget, int64_t bytes) {
    pthread_mutex_lock(&budget->lock);
    budget->idle_limit = bytes;
    make_room(budget, 0);
    pthread_mutex_unlock(&budget->lock);
}

fl_status fl_budget_add_overflow(fl_budget *budget, int64_t limit, fl_error *error) {
    return fl_budget_create(limit, budget->allocator, &budget->overflow, error);
}

void fl_budget_use_overflow(fl_budget *budget, int64_t largest) {
    atomic_store(&budget->largest_in_overflow, budget->overflow ? largest : 0);
}

static int64_t read_locked(fl_budget *budget, const int64_t *field) {
    pthread_mutex_lock(&budget->lock);
    int64_t value = *field;
    pthread_mutex_unlock(&budget->lock);
    return value;
}

int64_t fl_budget_used(fl_budget *budget) { return read_locked(budget, &budget->used); }
int64_t fl_budget_peak(fl_budget *budget) { return read_locked(budget, &budget->peak); }
int64_t fl_budget_handed_over(const fl_budget *budget) { return atomic_load(&budget->handed_over); }

fl_status fl_budget_charge(fl_budget *budget, int64_t bytes, fl_error *error) {
    fl_stash *stash = stash_for(budget);
    if (!budget || (stash && fl_stash_charge(stash, bytes)))
        return FL_OK;
    pthread_mutex_lock(&budget->lock);
    make_room(budget, bytes);
    int64_t needed = budget->used + bytes;
    if (needed <= budget->limit) {
        budget->used = needed;
        budget->peak = fl_max(budget->peak, needed);
    }
    pthread_mutex_unlock(&budget->lock);
    if (needed > budget->limit)
        return FL_FAIL(error, FL_ERROR_MEMORY,
                       "needs at least %s, but memory_limit is %s; raise memory_limit or lower "
                       "batch_size",
                       fl_format_size(needed).text, fl_format_size(budget->limit).text);
    return FL_OK;
}

void fl_budget_refund(fl_budget *budget, int64_t bytes) {
    fl_stash *stash = stash_for(budget);
    if (!budget || (stash && fl_stash_refund(stash, bytes)))
        return;
    pthread_mutex_lock(&budget->lock);
    budget->used -= bytes;
    pthread_mutex_unlock(&budget->lock);
}

/* ---- Creating buffers */

/* Moves a few idle buffers of this class to the stash, if the stash has lacked such a buffer
 * before. The thread then probably needs one for each of many rows. The caller holds the lock. */
static void stock_up(fl_budget *budget, fl_stash *stash, int class) {
    enum { BUFFERS_AT_ONCE = 8 };
    uint64_t bit = class < 64 ? UINT64_C(1) << class : 0;
    fl_link *list = &budget->idle_by_class[class];
    for (int i = 1; (stash->lacked & bit) && i < BUFFERS_AT_ONCE && !fl_list_empty(list); i++) {
        fl_buffer *buffer = FL_CONTAINER(list->previous, fl_buffer, by_size);
        if (!fl_stash_put(stash, buffer))
            break;
        leave_idle(budget, buffer);
        atomic_store_explicit(&buffer->handed_over, false, memory_order_relaxed);
        fl_reference_add(&budget->references);
    }
    stash->lacked |= bit;
}

/* Takes an idle buffer that holds `capacity` bytes and is less than twice as large, or returns
 * NULL. Within a size class the most recently used is preferred, as the likeliest to be in the
 * CPU's cache. Also says whether the budget keeps idle buffers at all. */
static fl_buffer *reuse_buffer(fl_budget *budget, size_t capacity, bool *reuses) {
    fl_buffer *found = NULL;
    int first = class_of(capacity);
    fl_stash *stash = stash_for(budget);
    pthread_mutex_lock(&budget->lock);
    for (int i = first; i < first + FL_CLASSES_PER_DOUBLING && !found; i++) {
        fl_link *list = &budget->idle_by_class[i];
        for (fl_link *link = list->previous; link != list && !found; link = link->previous) {
            fl_buffer *buffer = FL_CONTAINER(link, fl_buffer, by_size);
            if (buffer->capacity >= capacity)
                found = buffer;
        }
    }
    if (found)
        leave_idle(budget, found);
    else
        trade_in_stale(budget, capacity);
    if (found && stash)
        stock_up(budget, stash, class_of(found->capacity));
    *reuses = budget->idle_limit > 0;
    pthread_mutex_unlock(&budget->lock);
    return found;
}

static fl_status allocate_buffer(fl_budget *budget, size_t capacity, fl_buffer **out,
                                 fl_error *error) {
    FL_TRY(fl_budget_charge(budget, fl_cost_of_capacity(capacity), error));
    const fl_allocator *allocator = allocator_of(budget);
    fl_buffer *buffer = calloc(1, sizeof *buffer);
    if (buffer)
        buffer->data = allocator->allocate(allocator->context, capacity);
    if (!buffer || !buffer->data) {
        free(buffer);
        fl_budget_refund(budget, fl_cost_of_capacity(capacity));
        return FL_FAIL(error, FL_ERROR_MEMORY, "out of memory: cannot allocate %s",
                       fl_format_size((int64_t)capacity).text);
    }
    buffer->capacity = capacity;
    buffer->budget = budget;
    *out = buffer;
    return FL_OK;
}

/* Takes an idle buffer from the budget, or else allocates one. */
static fl_status obtain_buffer(fl_budget *budget, int64_t size, size_t capacity, fl_buffer **out,
                               fl_error *error) {
    bool reuses = true;
    *out = budget ? reuse_buffer(budget, capacity, &reuses) : NULL;
    /* Size classes only help reuse, and they can add a quarter to a batch that would just fit. */
    if (!reuses && size < EXACT_SIZE)
        capacity = (size_t)fl_round_up(fl_max(size, 1), FL_ALIGNMENT);
    if (!*out)
        FL_TRY(allocate_buffer(budget, capacity, out, error));
    if (budget)
        fl_reference_add(&budget->references);
    return FL_OK;
}

static fl_status create_buffer(fl_budget *budget, int64_t size, fl_buffer **out, fl_error *error) {
    size_t capacity = capacity_for(fl_min(size, FL_HUGE_SIZE));
    fl_stash *stash = stash_for(budget);
    fl_buffer *buffer = stash ? fl_stash_take(stash, capacity) : NULL;
    if (!buffer)
        FL_TRY(obtain_buffer(budget, size, capacity, &buffer, error));
    buffer->size = (size_t)size;
    atomic_store_explicit(&buffer->references, 0, memory_order_relaxed);
    atomic_store_explicit(&buffer->handed_over, false, memory_order_relaxed);
    ASAN_POISON_MEMORY_REGION(buffer->data, buffer->capacity);
    ASAN_UNPOISON_MEMORY_REGION(buffer->data, buffer->size);
    *out = buffer;
    return FL_OK;
}

fl_status fl_buffer_create(fl_budget *budget, int64_t size, fl_buffer **out, fl_error *error) {
    int64_t largest = budget ? atomic_load(&budget->largest_in_overflow) : 0;
    if (largest > 0 && size <= largest && create_buffer(budget->overflow, size, out, NULL) == FL_OK)
        return FL_OK;
    return create_buffer(budget, size, out, error);
}

/* ---- Taking buffers back */

/* Stops counting a buffer as being in use. Returns true if the budget keeps it as an idle buffer,
 * and otherwise the caller must destroy it. The caller holds the lock. */
static bool keep_idle(fl_budget *budget, fl_buffer *buffer) {
    int64_t cost = fl_cost_of_capacity(buffer->capacity);
    if (!atomic_load(&buffer->handed_over))
        budget->used -= cost;
    if (cost > budget->idle_limit || budget->used - budget->idle + cost > budget->limit)
        return false;
    fl_list_append(&budget->idle_by_class[class_of(buffer->capacity)], &buffer->by_size);
    fl_list_append(&budget->oldest_idle, &buffer->by_age);
    budget->used += cost;
    budget->idle += cost;
    make_room(budget, 0);
    budget->peak = fl_max(budget->peak, budget->used);
    return true;
}

/* Returns unused buffers, and the bytes of some refunds, to their budget. Overwrites `buffers`. */
static void give_back(fl_budget *budget, fl_buffer **buffers, int count, int64_t refund) {
    int64_t now = fl_now();
    /* This also brings each buffer's links into the CPU's cache before the lock is taken. */
    for (int i = 0; i < count; i++)
        buffers[i]->idle_since = now;
    int unwanted = 0;
    pthread_mutex_lock(&budget->lock);
    budget->used -= refund;
    for (int i = 0; i < count; i++)
        if (!keep_idle(budget, buffers[i]))
            buffers[unwanted++] = buffers[i];
    pthread_mutex_unlock(&budget->lock);
    for (int i = 0; i < unwanted; i++)
        destroy_buffer(buffers[i]);
}

void fl_buffer_return_to_budget(fl_buffer *buffer) {
    fl_budget *budget = buffer->budget;
    if (!fl_buffer_has_live_budget(buffer)) {
        destroy_buffer(buffer);
        return;
    }
    ASAN_POISON_MEMORY_REGION(buffer->data, buffer->capacity);
    fl_stash *stash = stash_for(budget);
    if (stash && !atomic_load(&buffer->handed_over) && fl_stash_put(stash, buffer))
        return;
    give_back(budget, &buffer, 1, 0);
    fl_budget_drop(budget);
}

void fl_buffers_return_to_budget(fl_buffer **buffers, int count) {
    fl_budget *budget = buffers[0]->budget;
    give_back(budget, buffers, count, 0);
    atomic_fetch_sub(&budget->references, count - 1);
    fl_budget_drop(budget);
}

/* ---- Opening and closing stashes */

void fl_budget_open_stash(fl_budget *budget, int64_t room, fl_stash *stash) {
    stash->outer = open_stash;
    stash->budget = budget;
    stash->size = stash->room = room;
    stash->credit = 0;
    stash->lacked = 0;
    stash->count = 0;
    open_stash = stash;
}

void fl_budget_close_stash(fl_stash *stash) {
    open_stash = stash->outer;
    if (stash->count == 0 && stash->credit == 0)
        return;
    give_back(stash->budget, stash->buffers, stash->count, stash->credit);
    /* The owner still has its reference, so these are not the last. */
    atomic_fetch_sub(&stash->budget->references, stash->count);
}

void fl_budget_park_stash(fl_stash *stash) {
    fl_budget *budget = stash->budget;
    fl_buffer *first = fl_stash_take_latest(stash);
    fl_budget_close_stash(stash);
    if (!first)
        return;
    pthread_mutex_lock(&budget->lock);
    fl_list_append(&budget->parked, &first->by_age);
    make_room(budget, 0);
    pthread_mutex_unlock(&budget->lock);
}

void fl_budget_resume_stash(fl_budget *budget, int64_t room, fl_stash *stash) {
    fl_budget_open_stash(budget, room, stash);
    fl_buffer *first = NULL;
    pthread_mutex_lock(&budget->lock);
    if (!fl_list_empty(&budget->parked)) {
        first = FL_CONTAINER(budget->parked.previous, fl_buffer, by_age);
        fl_list_remove(&first->by_age);
    }
    pthread_mutex_unlock(&budget->lock);
    for (fl_buffer *buffer = first, *next; buffer; buffer = next) {
        next = buffer->attached;
        buffer->attached = NULL;
        fl_buffer_return_to_budget(buffer);
    }
}
