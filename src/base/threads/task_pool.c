#include "base/threads/task_pool.h"

#include <errno.h>
#include <semaphore.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/references.h"
#include "base/threads/lock.h"

/* A thread that waits for a task. It lies on that thread's stack. */
typedef struct sleeper {
    fl_link link;
    sem_t alarm;
    bool is_called; /* It has left the pool's list, and its alarm is about to be posted. */
} sleeper;

struct fl_task_pool {
    fl_references references; /* held by the owner, each thread, and any starter of a thread */
    const char *name;
    fl_thread_host host;
    int max_threads;

    pthread_mutex_t lock; /* guards the fields below */
    fl_link queue;
    int64_t queued;
    fl_link sleepers;
    int starting, serving; /* the threads that have yet to take tasks, and those that do */
    int waking;            /* the sleepers that have been called, and have yet to wake */
    bool closing;
    int64_t idle_time;  /* how long a spare thread sleeps before it ends, or 0 for no limit */
    int64_t next_start; /* after a thread fails to start, the earliest time to try again */

    int alive; /* This also counts the threads that have stopped serving, and have yet to end. */
    pthread_cond_t thread_ended;
    /* Each thread that ends joins the one that ended before it, so only the last is left over. */
    pthread_t last_ended;
    bool has_last_ended;
};

static _Thread_local const fl_task_pool *own_pool;
/* The tasks that this thread has deferred. `next` is NULL while it is not deferring. */
static _Thread_local fl_link deferred;

static fl_task *task_of(const fl_link *link) { return FL_CONTAINER(link, fl_task, link); }

/* The search goes from both ends, because an urgent task may meet a long queue of later ones. */
void fl_task_enqueue(fl_link *queue, fl_task *task) {
    fl_link *front = queue->next, *back = queue->previous;
    while (back != queue && task_of(back)->priority > task->priority) {
        back = task_of(front)->priority > task->priority ? front->previous : back->previous;
        front = front->next;
    }
    fl_list_insert_after(back, &task->link);
}

static void drop_pool(fl_task_pool *pool) {
    if (!fl_reference_drop(&pool->references))
        return;
    if (pool->has_last_ended)
        pthread_detach(pool->last_ended);
    pthread_cond_destroy(&pool->thread_ended);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}

/* ---- A thread's life */

/* A `time` of 0 is no limit. Returns false if the time ran out. The limit goes by the wall clock,
 * whose changes can therefore make an idle thread end early or late. */
static bool await_alarm(sem_t *alarm, int64_t time) {
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec += (until.tv_nsec + time) / FL_SECOND;
    until.tv_nsec = (until.tv_nsec + time) % FL_SECOND;
    while ((time > 0 ? sem_timedwait(alarm, &until) : sem_wait(alarm)) != 0)
        if (errno != EINTR)
            return false;
    return true;
}

/* Releases the lock while it sleeps. Returns false if the idle time passed without a call. */
static bool sleep_until_called(fl_task_pool *pool) {
    sleeper self = {0};
    sem_init(&self.alarm, 0, 0);
    /* The last thread to sleep is the first to wake, so a light load stays on a few warm threads,
     * and the others can end. */
    fl_list_insert_after(&pool->sleepers, &self.link);
    int64_t time = pool->serving > 1 ? pool->idle_time : 0;
    pthread_mutex_unlock(&pool->lock);
    bool is_posted = await_alarm(&self.alarm, time);
    pthread_mutex_lock(&pool->lock);
    if (!self.is_called) {
        fl_list_remove(&self.link);
    } else if (!is_posted) {
        /* The call came just as the time ran out, and the caller is still using `self`. */
        pthread_mutex_unlock(&pool->lock);
        await_alarm(&self.alarm, 0);
        pthread_mutex_lock(&pool->lock);
    }
    pool->waking -= self.is_called;
    sem_destroy(&self.alarm);
    return self.is_called;
}

/* Takes the next task, or returns NULL if the thread should end. The pool's last thread ends only
 * when the pool closes. */
static fl_task *await_task(fl_task_pool *pool) {
    for (bool is_needed = true; pool->queued == 0; is_needed = sleep_until_called(pool))
        if (pool->closing || (!is_needed && pool->serving > 1))
            return NULL;
    pool->queued--;
    return task_of(fl_list_pop(&pool->queue));
}

static void serve(void *argument) {
    fl_task_pool *pool = argument;
    pthread_mutex_lock(&pool->lock);
    pool->starting--;
    pool->serving++;
    for (fl_task *task; (task = await_task(pool));) {
        pthread_mutex_unlock(&pool->lock);
        task->run(task);
        pthread_mutex_lock(&pool->lock);
    }
    pool->serving--;
    pthread_mutex_unlock(&pool->lock);
}

static void *thread_main(void *argument) {
    fl_task_pool *pool = argument;
    own_pool = pool;
    pthread_setname_np(pthread_self(), pool->name);
    if (pool->host)
        pool->host(serve, pool);
    else
        serve(pool);
    pthread_mutex_lock(&pool->lock);
    pthread_t before = pool->last_ended;
    bool has_before = pool->has_last_ended;
    pool->last_ended = pthread_self();
    pool->has_last_ended = true;
    pool->alive--;
    pthread_cond_broadcast(&pool->thread_ended);
    pthread_mutex_unlock(&pool->lock);
    if (has_before)
        pthread_join(before, NULL);
    drop_pool(pool);
    return NULL;
}

/* ---- Starting and waking threads */

/* Starts one thread. The lock is released meanwhile, so the caller must hold a reference to the
 * pool. Returns false on failure. */
static bool start_thread(fl_task_pool *pool) {
    pool->starting++;
    pool->alive++;
    fl_reference_add(&pool->references);
    pthread_mutex_unlock(&pool->lock);
    pthread_t thread;
    bool has_started = pthread_create(&thread, NULL, thread_main, pool) == 0;
    pthread_mutex_lock(&pool->lock);
    if (has_started)
        return true;
    fl_reference_drop(&pool->references);
    pool->starting--;
    pool->alive--;
    pool->next_start = fl_now() + FL_SECOND; /* the pool still works with fewer threads */
    pthread_cond_broadcast(&pool->thread_ended);
    return false;
}

static bool wants_new_thread(const fl_task_pool *pool) {
    return pool->queued > pool->waking + pool->starting &&
           pool->starting + pool->serving < pool->max_threads && !pool->closing &&
           fl_now() >= pool->next_start;
}

/* Moves a sleeper to `called`, a list for post_alarms. */
static void call_sleeper(fl_task_pool *pool, fl_link *called) {
    fl_link *link = fl_list_pop(&pool->sleepers);
    FL_CONTAINER(link, sleeper, link)->is_called = true;
    fl_list_append(called, link);
    pool->waking++;
}

/* This makes system calls, so the lock should be free. It does not touch the pool. */
static void post_alarms(fl_link *called) {
    while (!fl_list_empty(called))
        sem_post(&FL_CONTAINER(fl_list_pop(called), sleeper, link)->alarm);
}

static void queue_task(fl_task_pool *pool, fl_task *task) {
    fl_task_enqueue(&pool->queue, task);
    pool->queued++;
}

/* Releases the lock, and finds threads for the queued tasks. Those tasks may lead to the pool being
 * closed as soon as the lock is free. */
static void unlock_and_summon(fl_task_pool *pool) {
    fl_link called;
    fl_list_init(&called);
    /* Sleepers are woken even while a new thread is starting, because that start may fail. */
    while (pool->queued > pool->waking && !fl_list_empty(&pool->sleepers))
        call_sleeper(pool, &called);
    bool grows = wants_new_thread(pool);
    if (grows)
        fl_reference_add(&pool->references);
    pthread_mutex_unlock(&pool->lock);
    post_alarms(&called);
    if (!grows)
        return;
    pthread_mutex_lock(&pool->lock);
    while (wants_new_thread(pool))
        start_thread(pool);
    pthread_mutex_unlock(&pool->lock);
    drop_pool(pool);
}

/* ---- The owner's calls */

fl_status fl_task_pool_create(const char *name, int max_threads, fl_thread_host host,
                              fl_task_pool **out, fl_error *error) {
    fl_task_pool *pool = calloc(1, sizeof *pool);
    if (!pool)
        return FL_OUT_OF_MEMORY(error);
    pool->name = name;
    pool->host = host;
    pool->max_threads = max_threads;
    fl_brief_mutex_init(&pool->lock);
    fl_condition_init(&pool->thread_ended);
    fl_list_init(&pool->queue);
    fl_list_init(&pool->sleepers);

    pthread_mutex_lock(&pool->lock);
    bool has_started = start_thread(pool);
    pthread_mutex_unlock(&pool->lock);
    if (!has_started) {
        drop_pool(pool);
        return FL_FAIL(error, FL_ERROR_MEMORY,
                       "cannot start a thread: out of memory, or at the limit on processes");
    }
    *out = pool;
    return FL_OK;
}

void fl_task_pool_set_idle_time(fl_task_pool *pool, int64_t nanoseconds) {
    pthread_mutex_lock(&pool->lock);
    pool->idle_time = nanoseconds;
    pthread_mutex_unlock(&pool->lock);
}

void fl_task_pool_submit(fl_task_pool *pool, fl_task *task) {
    task->pool = pool;
    if (deferred.next) {
        fl_list_append(&deferred, &task->link);
        return;
    }
    pthread_mutex_lock(&pool->lock);
    queue_task(pool, task);
    unlock_and_summon(pool);
}

void fl_tasks_defer(void) {
    if (!deferred.next)
        fl_list_init(&deferred);
}

void fl_tasks_submit_deferred(void) {
    while (deferred.next && !fl_list_empty(&deferred)) {
        fl_task_pool *pool = task_of(deferred.next)->pool;
        pthread_mutex_lock(&pool->lock);
        while (!fl_list_empty(&deferred) && task_of(deferred.next)->pool == pool)
            queue_task(pool, task_of(fl_list_pop(&deferred)));
        unlock_and_summon(pool);
    }
    deferred.next = NULL;
}

void fl_task_pool_close(fl_task_pool *pool, int64_t deadline) {
    if (!pool)
        return;
    fl_link called;
    fl_list_init(&called);
    pthread_mutex_lock(&pool->lock);
    pool->closing = true;
    while (!fl_list_empty(&pool->sleepers))
        call_sleeper(pool, &called);
    post_alarms(&called);
    while (pool->alive > (own_pool == pool) &&
           fl_condition_wait(&pool->thread_ended, &pool->lock, deadline))
        continue;
    if (pool->has_last_ended)
        pthread_join(pool->last_ended, NULL);
    pool->has_last_ended = false;
    pthread_mutex_unlock(&pool->lock);
    drop_pool(pool);
}
