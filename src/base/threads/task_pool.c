#include "base/threads/task_pool.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/references.h"

typedef struct member {
    fl_task_pool *pool;
    pthread_t thread;
    pthread_cond_t wake;
    fl_link asleep; /* linked into the pool's `sleepers` until the member is woken */
    bool ended;
} member;

struct fl_task_pool {
    fl_references references; /* held by the owner and by each thread */
    const char *name;
    fl_thread_host host;
    int max_threads;

    pthread_mutex_t lock; /* guards the fields below */
    pthread_cond_t thread_ended;
    fl_link queue;
    fl_link sleepers;
    bool closing;
    int started;
    int64_t next_start; /* after a thread fails to start, the earliest time to try again */
    member members[];
};

static int64_t priority_at(const fl_link *link) {
    return FL_CONTAINER(link, fl_task, link)->priority;
}

/* The search goes from both ends, because an urgent task may meet a long queue of later ones. */
void fl_task_enqueue(fl_link *queue, fl_task *task) {
    fl_link *front = queue->next, *back = queue->previous;
    while (back != queue && priority_at(back) > task->priority) {
        back = priority_at(front) > task->priority ? front->previous : back->previous;
        front = front->next;
    }
    fl_list_insert_after(back, &task->link);
}

static void drop_pool(fl_task_pool *pool) {
    if (!fl_reference_drop(&pool->references))
        return;
    for (int i = 0; i < pool->started; i++)
        pthread_cond_destroy(&pool->members[i].wake);
    pthread_cond_destroy(&pool->thread_ended);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}

static void sleep_until_woken(member *self) {
    fl_task_pool *pool = self->pool;
    /* The last thread to sleep is the first to wake, so a light load stays on a few warm
     * threads. */
    fl_list_insert_after(&pool->sleepers, &self->asleep);
    while (!fl_list_empty(&self->asleep))
        pthread_cond_wait(&self->wake, &pool->lock);
}

static void serve(void *argument) {
    member *self = argument;
    fl_task_pool *pool = self->pool;
    pthread_mutex_lock(&pool->lock);
    while (!pool->closing || !fl_list_empty(&pool->queue)) {
        if (fl_list_empty(&pool->queue)) {
            sleep_until_woken(self);
            continue;
        }
        fl_task *task = FL_CONTAINER(fl_list_pop(&pool->queue), fl_task, link);
        pthread_mutex_unlock(&pool->lock);
        task->run(task);
        pthread_mutex_lock(&pool->lock);
    }
    pthread_mutex_unlock(&pool->lock);
}

static void *thread_main(void *argument) {
    member *self = argument;
    fl_task_pool *pool = self->pool;
    pthread_setname_np(pthread_self(), pool->name);
    if (pool->host)
        pool->host(serve, self);
    else
        serve(self);
    pthread_mutex_lock(&pool->lock);
    self->ended = true;
    pthread_cond_broadcast(&pool->thread_ended);
    pthread_mutex_unlock(&pool->lock);
    drop_pool(pool);
    return NULL;
}

/* Returns 0 or an errno value. The caller holds the lock. */
static int start_thread(fl_task_pool *pool) {
    member *next = &pool->members[pool->started];
    next->pool = pool;
    pthread_cond_init(&next->wake, NULL);
    int failure = pthread_create(&next->thread, NULL, thread_main, next);
    if (failure) {
        pthread_cond_destroy(&next->wake);
        return failure;
    }
    fl_reference_add(&pool->references);
    pool->started++;
    return 0;
}

fl_status fl_task_pool_create(const char *name, int max_threads, fl_thread_host host,
                              fl_task_pool **out, fl_error *error) {
    fl_task_pool *pool = calloc(1, sizeof *pool + (size_t)max_threads * sizeof(member));
    if (!pool)
        return FL_OUT_OF_MEMORY(error);
    pool->name = name;
    pool->host = host;
    pool->max_threads = max_threads;
    pthread_mutex_init(&pool->lock, NULL);
    fl_condition_init(&pool->thread_ended);
    fl_list_init(&pool->queue);
    fl_list_init(&pool->sleepers);

    pthread_mutex_lock(&pool->lock);
    int failure = start_thread(pool);
    pthread_mutex_unlock(&pool->lock);
    if (failure) {
        drop_pool(pool);
        return FL_FAIL(error, FL_ERROR_MEMORY,
                       "cannot start a thread: out of memory, or at the limit on processes");
    }
    *out = pool;
    return FL_OK;
}

static void wake_one(fl_task_pool *pool) {
    pthread_cond_signal(&FL_CONTAINER(fl_list_pop(&pool->sleepers), member, asleep)->wake);
}

void fl_task_pool_submit(fl_task_pool *pool, fl_task *task) {
    pthread_mutex_lock(&pool->lock);
    fl_task_enqueue(&pool->queue, task);
    if (!fl_list_empty(&pool->sleepers))
        wake_one(pool);
    else if (pool->started < pool->max_threads && !pool->closing && fl_now() >= pool->next_start &&
             start_thread(pool) != 0)
        pool->next_start = fl_now() + FL_SECOND; /* the pool still works with fewer threads */
    pthread_mutex_unlock(&pool->lock);
}

void fl_task_pool_close(fl_task_pool *pool, int64_t deadline) {
    if (!pool)
        return;
    pthread_mutex_lock(&pool->lock);
    pool->closing = true;
    while (!fl_list_empty(&pool->sleepers))
        wake_one(pool);
    for (int i = 0; i < pool->started; i++) {
        member *other = &pool->members[i];
        bool waiting = !pthread_equal(other->thread, pthread_self());
        while (waiting && !other->ended)
            waiting = fl_condition_wait(&pool->thread_ended, &pool->lock, deadline);
        if (other->ended)
            pthread_join(other->thread, NULL);
        else
            pthread_detach(other->thread);
    }
    pthread_mutex_unlock(&pool->lock);
    drop_pool(pool);
}
