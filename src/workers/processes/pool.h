/* The worker processes of one loader, and whose turn it is to use each of them. */
#pragma once

#include "workers/processes/fork_server.h"
#include "workers/processes/mailbox.h"

typedef struct fl_worker {
    /* ---- These belong to the thread whose turn it is. */

    int socket; /* -1 while there is no process. */
    /* They outlast a process. A thread keeps its mailbox after its turn, to read the results. */
    fl_mailbox mailboxes[FL_MAILBOXES];

    /* ---- The pool's lock guards these. */

    bool is_busy;
    bool is_mailbox_held[FL_MAILBOXES];
} fl_worker;

typedef struct fl_process_pool {
    fl_workers base;
    unsigned generation; /* The process that the workers and the locks belong to; see fork.h. */
    fl_fork_server server;
    fl_lock lock;
    bool stopped; /* From then on, a worker's descriptors are closed whenever it is not in use. */
    fl_link waiting; /* Of fl_turn, in order of arrival. */
    fl_worker workers[];
} fl_process_pool;

/* A thread's hold on a worker and on one of its mailboxes. */
typedef struct fl_turn {
    fl_worker *worker;
    int mailbox;
    fl_link link;
    pthread_cond_t granted;
} fl_turn;

/* Waits for a turn. */
void fl_turn_take(fl_process_pool *pool, fl_turn *turn);
/* These end a turn, in this order. */
void fl_turn_release_worker(fl_process_pool *pool, const fl_turn *turn);
void fl_turn_release_mailbox(fl_process_pool *pool, const fl_turn *turn);

/* Gives the worker a process, unless it has one. */
FL_CHECKED fl_status fl_worker_start(fl_process_pool *pool, fl_worker *worker, fl_error *error);
/* Forgets the worker's process, which has ended. */
void fl_worker_forget_process(fl_worker *worker);

/* The class's `call`, which call.c implements. */
fl_status fl_process_pool_call(fl_workers *workers, const fl_callback *callback,
                               const fl_call *call, int64_t *waiting_time, fl_error *error);
