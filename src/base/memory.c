#include "base/memory.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "base/text.h"
#include "base/threads/fork.h"
#include "base/threads/lock.h"

#ifdef FL_ADDRESS_SANITIZER
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(data, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(data, size) ((void)0)
#endif

enum { CLASSES_PER_DOUBLING = 4, CLASS_COUNT = 64 * CLASSES_PER_DOUBLING };

/* Buffers of at least this size are mapped, so that freeing them returns memory to the system. */
#define MAPPED_SIZE (256 * FL_KIB)
/* Buffers of at least this size are rounded up only to a page, because rounding up to a size class
 * would waste too much of the budget. */
#define EXACT_SIZE (4 * FL_MIB)

struct fl_budget {
    /* These fields seldom change. `idle_by_class` separates them from the cache lines of the fields
     * that change often. */
    const fl_allocator *allocator;
    unsigned generation;
    int64_t limit;
    fl_budget *overflow; /* optional */
    _Atomic int64_t largest_in_overflow;

    fl_link idle_by_class[CLASS_COUNT];
    pthread_mutex_t lock; /* guards `idle_by_class`, and the fields up to `parked` */
    int64_t used;         /* in bytes, including idle and parked buffers */
    int64_t peak;
    int64_t idle, idle_limit;
    fl_link oldest_idle;
    /* The first buffer of each parked stash, linked through `by_age`, with the latest stash last.
     * A stash's other buffers are attached to its first. */
    fl_link parked;

    fl_references references;    /* held by the owner, and by each buffer that is not idle */
    _Atomic int64_t handed_over; /* in bytes, since the budget was created */
};

static _Thread_local fl_stash *open_stash;

/* Returns the calling thread's stash for this budget, or NULL. */
static fl_stash *stash_for(const fl_budget *budget) {
    fl_stash *stash = open_stash;
    return stash && stash->budget == budget ? stash : NULL;
}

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

static int top_bit(size_t size) { return 63 - __builtin_clzll(size); }

static size_t capacity_for(int64_t size) {
    if (size >= EXACT_SIZE)
        return (size_t)fl_round_up(size, 4 * FL_KIB);
    size = fl_max(size, FL_ALIGNMENT);
    int64_t step = (INT64_C(1) << top_bit((size_t)size)) / CLASSES_PER_DOUBLING;
    return (size_t)fl_round_up(size, fl_max(step, FL_ALIGNMENT));
}

static int class_of(size_t capacity) {
    int top = top_bit(capacity);
    return top * CLASSES_PER_DOUBLING + (int)(capacity >> (top - 2)) % CLASSES_PER_DOUBLING;
}

static int64_t cost_of(size_t capacity) { return (int64_t)(capacity + sizeof(fl_buffer)); }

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
    budget->idle -= cost_of(buffer->capacity);
}

static void free_idle(fl_budget *budget, fl_buffer *buffer) {
    leave_idle(budget, buffer);
    budget->used -= cost_of(buffer->capacity);
    destroy_buffer(buffer);
}

static void free_oldest_parked(fl_budget *budget) {
    fl_buffer *first = FL_CONTAINER(fl_list_pop(&budget->parked), fl_buffer, by_age);
    for (fl_buffer *buffer = first, *next; buffer; buffer = next) {
        next = buffer->attached;
        budget->used -= cost_of(buffer->capacity);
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
    for (int i = 0; i < CLASS_COUNT; i++)
        fl_list_init(&budget->idle_by_class[i]);
    *out = budget;
    return FL_OK;
}

static void drop_budget(fl_budget *budget) {
    if (!fl_reference_drop(&budget->references))
        return;
    fl_budget *overflow = budget->overflow;
    pthread_mutex_destroy(&budget->lock);
    free(budget);
    if (overflow)
        drop_budget(overflow);
}

void fl_budget_release(fl_budget *budget) {
    if (!budget)
        return;
    fl_budget_set_idle_limit(budget, 0);
    drop_budget(budget);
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

/* A thread that lacks a small buffer of the same size twice probably needs one for each of many
 * rows. This then moves a few to its stash. The caller holds the lock. */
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
    for (int i = first; i < first + CLASSES_PER_DOUBLING && !found; i++) {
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
    FL_TRY(fl_budget_charge(budget, cost_of(capacity), error));
    const fl_allocator *allocator = allocator_of(budget);
    fl_buffer *buffer = calloc(1, sizeof *buffer);
    if (buffer)
        buffer->data = allocator->allocate(allocator->context, capacity);
    if (!buffer || !buffer->data) {
        free(buffer);
        fl_budget_refund(budget, cost_of(capacity));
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

fl_status fl_output_allocator_create(const fl_allocator *allocator, fl_output_allocator **out,
                                     fl_error *error) {
    fl_output_allocator *output_allocator = calloc(1, sizeof *output_allocator);
    if (!output_allocator && allocator->destroy)
        allocator->destroy(allocator->context);
    if (!output_allocator)
        return FL_OUT_OF_MEMORY(error);
    output_allocator->allocator = *allocator;
    output_allocator->generation = fl_process_generation();
    *out = output_allocator;
    return FL_OK;
}

/* Returns false in a forked child. The child must not call the allocator, whose locks may be held
 * by threads that exist only in the parent. */
static bool is_from_this_process(const fl_output_allocator *output_allocator) {
    return output_allocator->generation == fl_process_generation();
}

void fl_output_allocator_release(fl_output_allocator *output_allocator) {
    if (!output_allocator || !fl_reference_drop(&output_allocator->references))
        return;
    if (output_allocator->allocator.destroy && is_from_this_process(output_allocator))
        output_allocator->allocator.destroy(output_allocator->allocator.context);
    free(output_allocator);
}

fl_status fl_buffer_create_output(fl_budget *budget, fl_output_allocator *output_allocator,
                                  int64_t size, fl_buffer **out, fl_error *error) {
    fl_buffer *buffer = output_allocator && is_from_this_process(output_allocator) && size > 0
                            ? calloc(1, sizeof *buffer)
                            : NULL;
    if (!buffer)
        return fl_buffer_create(budget, size, out, error);
    fl_status status = fl_budget_charge(budget, cost_of((size_t)size), error);
    uint8_t *data = status == FL_OK ? output_allocator->allocator.allocate(
                                          output_allocator->allocator.context, (size_t)size)
                                    : NULL;
    if (!data) {
        free(buffer);
        FL_TRY(status);
        fl_budget_refund(budget, cost_of((size_t)size));
        return fl_buffer_create(budget, size, out, error);
    }
    *buffer = (fl_buffer){.data = data,
                          .size = (size_t)size,
                          .capacity = (size_t)size,
                          .budget = budget,
                          .output_allocator = output_allocator};
    fl_reference_add(&budget->references);
    fl_reference_add(&output_allocator->references);
    *out = buffer;
    return FL_OK;
}

static void return_to_output_allocator(fl_buffer *buffer) {
    fl_output_allocator *output_allocator = buffer->output_allocator;
    if (is_from_this_process(output_allocator)) {
        output_allocator->allocator.release(output_allocator->allocator.context, buffer->data,
                                            buffer->capacity);
        fl_buffer_hand_over(buffer);
        drop_budget(buffer->budget);
    }
    fl_output_allocator_release(output_allocator);
    free(buffer);
}

void fl_buffer_attach(fl_buffer *buffer, fl_buffer *other) {
    other->attached = buffer->attached;
    buffer->attached = other;
}

int64_t fl_buffer_total_cost(const fl_buffer *buffer) {
    int64_t cost = 0;
    for (; buffer; buffer = buffer->attached)
        cost += cost_of(buffer->capacity);
    return cost;
}

void fl_buffer_hand_over(fl_buffer *buffer) {
    if (!buffer || !buffer->budget || atomic_exchange(&buffer->handed_over, true))
        return;
    fl_budget_refund(buffer->budget, cost_of(buffer->capacity));
    atomic_fetch_add(&buffer->budget->handed_over, cost_of(buffer->capacity));
}

void fl_buffer_hand_over_all(fl_buffer *buffer) {
    for (; buffer; buffer = buffer->attached)
        fl_buffer_hand_over(buffer);
}

fl_buffer *fl_buffer_retain(fl_buffer *buffer) {
    if (buffer)
        fl_reference_add(&buffer->references);
    return buffer;
}

/* Stops counting a buffer as being in use. Returns true if the budget keeps it as an idle buffer,
 * and otherwise the caller must destroy it. The caller holds the lock. */
static bool keep_idle(fl_budget *budget, fl_buffer *buffer) {
    int64_t cost = cost_of(buffer->capacity);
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

static bool has_live_budget(const fl_buffer *buffer) {
    return buffer->budget && buffer->budget->generation == fl_process_generation();
}

static void retire(fl_buffer *buffer) {
    fl_budget *budget = buffer->budget;
    if (!has_live_budget(buffer)) {
        destroy_buffer(buffer);
        return;
    }
    ASAN_POISON_MEMORY_REGION(buffer->data, buffer->capacity);
    fl_stash *stash = stash_for(budget);
    if (stash && !atomic_load(&buffer->handed_over) && fl_stash_put(stash, buffer))
        return;
    give_back(budget, &buffer, 1, 0);
    drop_budget(budget);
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
        retire(buffer);
    }
}

/* Disposes of a buffer that has no references left, and releases whatever is attached to it. */
static void dispose(fl_buffer *buffer) {
    do {
        fl_buffer *next = buffer->attached;
        buffer->attached = NULL;
        (buffer->output_allocator ? return_to_output_allocator : retire)(buffer);
        buffer = next;
    } while (buffer && fl_reference_drop(&buffer->references));
}

void fl_buffer_release(fl_buffer *buffer) {
    if (buffer && fl_reference_drop(&buffer->references))
        dispose(buffer);
}

void fl_buffers_release(fl_buffer **buffers, int count) {
    int unused = 0;
    for (int i = 0; i < count; i++) {
        fl_buffer *buffer = buffers[i];
        if (!buffer || !fl_reference_drop(&buffer->references))
            continue;
        bool joins = has_live_budget(buffer) && !buffer->attached && !buffer->output_allocator &&
                     (unused == 0 || buffer->budget == buffers[0]->budget);
        if (!joins) {
            dispose(buffer);
            continue;
        }
        ASAN_POISON_MEMORY_REGION(buffer->data, buffer->capacity);
        buffers[unused++] = buffer;
    }
    if (unused == 0)
        return;
    fl_budget *budget = buffers[0]->budget;
    give_back(budget, buffers, unused, 0);
    atomic_fetch_sub(&budget->references, unused - 1);
    drop_budget(budget);
}
