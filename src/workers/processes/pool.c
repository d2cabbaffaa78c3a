#include "workers/processes/pool.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/threads/fork.h"

/* ---- Turns */

/* The first free worker is chosen, so a light load starts only a few processes. */
static bool find_place(fl_process_pool *pool, fl_turn *turn) {
    for (fl_worker *worker = pool->workers; worker < pool->workers + pool->base.count; worker++) {
        for (int i = 0; !worker->is_busy && i < FL_MAILBOXES; i++) {
            if (worker->is_mailbox_held[i])
                continue;
            worker->is_busy = worker->is_mailbox_held[i] = true;
            turn->worker = worker;
            turn->mailbox = i;
            return true;
        }
    }
    return false;
}

static void grant_turns(fl_process_pool *pool) {
    FL_ASSERT(fl_lock_is_held(&pool->lock));
    while (!fl_list_empty(&pool->waiting) &&
           find_place(pool, FL_CONTAINER(pool->waiting.next, fl_turn, link)))
        pthread_cond_signal(&FL_CONTAINER(fl_list_pop(&pool->waiting), fl_turn, link)->granted);
}

void fl_turn_take(fl_process_pool *pool, fl_turn *turn) {
    turn->worker = NULL;
    fl_condition_init(&turn->granted);
    fl_lock_acquire(&pool->lock);
    fl_list_append(&pool->waiting, &turn->link);
    grant_turns(pool);
    while (!turn->worker)
        fl_lock_wait(&pool->lock, &turn->granted, INT64_MAX);
    fl_lock_release(&pool->lock);
    pthread_cond_destroy(&turn->granted);
}

static void close_worker(fl_worker *worker) {
    fl_worker_forget_process(worker);
    for (int i = 0; i < FL_MAILBOXES; i++)
        fl_mailbox_close(&worker->mailboxes[i]);
}

static void close_unless_in_use(fl_worker *worker) {
    for (int i = 0; i < FL_MAILBOXES; i++)
        if (worker->is_mailbox_held[i])
            return;
    close_worker(worker);
}

static void release(fl_process_pool *pool, fl_worker *worker, bool *held) {
    fl_lock_acquire(&pool->lock);
    *held = false;
    if (pool->stopped)
        close_unless_in_use(worker);
    grant_turns(pool);
    fl_lock_release(&pool->lock);
}

void fl_turn_release_worker(fl_process_pool *pool, const fl_turn *turn) {
    release(pool, turn->worker, &turn->worker->is_busy);
}

void fl_turn_release_mailbox(fl_process_pool *pool, const fl_turn *turn) {
    release(pool, turn->worker, &turn->worker->is_mailbox_held[turn->mailbox]);
}

/* ---- Workers */

fl_status fl_worker_start(fl_process_pool *pool, fl_worker *worker, fl_error *error) {
    if (worker->socket >= 0)
        return FL_OK;
    int descriptors[FL_WORKER_DESCRIPTORS], ends[2];
    for (int i = 0; i < FL_MAILBOXES; i++) {
        /* The descriptor of an open mailbox never changes, so it can be read while another thread
         * reads the results there. */
        if (worker->mailboxes[i].descriptor < 0)
            FL_TRY(fl_mailbox_create(&worker->mailboxes[i], error));
        descriptors[1 + i] = worker->mailboxes[i].descriptor;
    }
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return fl_error_from_errno(error, errno, "cannot connect to a worker process");
    descriptors[0] = ends[1];
    fl_status status = fl_fork_server_ask(&pool->server, descriptors, error);
    close(ends[1]);
    if (status == FL_OK)
        worker->socket = ends[0];
    else
        close(ends[0]);
    return status;
}

void fl_worker_forget_process(fl_worker *worker) {
    if (worker->socket >= 0)
        close(worker->socket);
    worker->socket = -1;
}

/* ---- The pool */

static void reset(fl_process_pool *pool) {
    pool->generation = fl_process_generation();
    fl_lock_init(&pool->lock);
    fl_list_init(&pool->waiting);
    for (fl_worker *worker = pool->workers; worker < pool->workers + pool->base.count; worker++) {
        *worker = (fl_worker){.socket = -1};
        for (int i = 0; i < FL_MAILBOXES; i++)
            worker->mailboxes[i].descriptor = -1;
    }
}

/* A forked child leaves its parent's workers alone, and starts its own. */
static void follow_fork(fl_workers *workers) {
    fl_process_pool *pool = (fl_process_pool *)workers;
    if (pool->generation == fl_process_generation())
        return;
    for (int i = 0; i < pool->base.count; i++)
        close_worker(&pool->workers[i]);
    fl_fork_server_disown(&pool->server);
    reset(pool);
}

static void stop(fl_workers *workers) {
    follow_fork(workers);
    fl_process_pool *pool = (fl_process_pool *)workers;
    fl_fork_server_stop(&pool->server);
    fl_lock_acquire(&pool->lock);
    pool->stopped = true;
    for (int i = 0; i < pool->base.count; i++)
        close_unless_in_use(&pool->workers[i]);
    fl_lock_release(&pool->lock);
}

static void destroy(fl_workers *workers) {
    fl_process_pool *pool = (fl_process_pool *)workers;
    fl_fork_server_free(&pool->server);
    fl_lock_destroy(&pool->lock);
}

static const fl_workers_class process_class = {
    .name = "worker processes",
    .prepare = follow_fork,
    .call = fl_process_pool_call,
    .stop = stop,
    .destroy = destroy,
};

fl_status fl_processes_create(int64_t count, fl_names command, fl_names environment, int *file,
                              fl_workers **out, fl_error *error) {
    FL_TRY(fl_workers_check_count(count, error));
    fl_process_pool *pool = calloc(1, sizeof *pool + (size_t)count * sizeof(fl_worker));
    if (!pool)
        return FL_OUT_OF_MEMORY(error);
    pool->base.class = &process_class;
    pool->base.count = (int)count;
    pool->base.threads = FL_MAILBOXES * (int)count;
    atomic_init(&pool->base.up, (int)count);
    reset(pool);
    fl_status status = fl_fork_server_init(&pool->server, command, environment, error);
    if (status != FL_OK) {
        fl_workers_release(&pool->base);
        return status;
    }
    *file = pool->server.file;
    *out = &pool->base;
    return FL_OK;
}
