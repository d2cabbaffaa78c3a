/* Workers are other processes that do some of a loader's work. There are two kinds. Worker
 * processes run the dataset's callbacks, and leave the rest to the engine. Actors make whole
 * batches. Either way, a thread of the engine waits while a worker is busy, and the workers deal
 * with their own losses. feedline_front.h describes what the front must supply. */
#pragma once

#include "base/references.h"
#include "base/threads/task_pool.h"
#include "column/wire.h"
#include "feedline_front.h"

enum { FL_MAX_WORKERS = 1024 };

/* One request for a batch, and what to do with the reply. */
struct fl_exchange {
    fl_workers *workers;
    int64_t number;
    fl_bytes request;
    const atomic_bool *cancelled;
    fl_status (*read_reply)(fl_exchange *exchange, fl_reader *reply, fl_error *error);
};

/* A class has either `call` or `exchange`. Any number of threads may be in those at once. */
typedef struct fl_workers_class {
    const char *name; /* A plural for messages, such as "worker processes". */
    /* Optional. Is called before an engine uses the workers, perhaps in a forked child. */
    void (*prepare)(fl_workers *workers);
    /* Does what `callback->run` would do in this process. Adds to `waiting_time` the nanoseconds
     * for which no worker was at work on the call. */
    fl_status (*call)(fl_workers *workers, const fl_callback *callback, const fl_call *call,
                      int64_t *waiting_time, fl_error *error);
    fl_status (*exchange)(fl_workers *workers, fl_exchange *exchange, fl_error *error);
    /* It may be called more than once. */
    void (*stop)(fl_workers *workers);
    /* Optional. Frees what the class added to the struct, after `stop`. */
    void (*destroy)(fl_workers *workers);
} fl_workers_class;

/* The first member of each class's own struct, which is allocated with calloc. */
struct fl_workers {
    const fl_workers_class *class;
    fl_references references;
    int count;
    atomic_int up;       /* How many of them can take work at present. */
    int threads;         /* How many of the engine's threads it takes to keep them all busy. */
    fl_thread_host host; /* Optional. Wraps the life of each of those threads. */
};

FL_CHECKED fl_status fl_workers_check_count(int64_t count, fl_error *error);
/* `workers` may be NULL. */
fl_workers *fl_workers_retain(fl_workers *workers);

/* Returns whether there are workers, and they make whole batches. */
static inline bool fl_workers_make_batches(const fl_workers *workers) {
    return workers && workers->class->exchange;
}

/* ---- Errors on the wire */

/* An error, with the attachment that it had in this process. */
typedef struct fl_outgoing_error {
    const fl_error *error;
    void *attachment; /* The caller frees it. */
    size_t attachment_size;
} fl_outgoing_error;

fl_outgoing_error fl_outgoing_error_of(const fl_error *error);
void fl_wire_put_error(fl_wire *wire, const fl_outgoing_error *outgoing);
/* Sets `error` to the next error, and returns its status. */
fl_status fl_wire_get_error(fl_reader *in, fl_error *error);
