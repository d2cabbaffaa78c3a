/* A pool of threads that run tasks in order of priority. Threads start on demand, up to a limit,
 * and sleep while the queue is empty. A pool can let its spare threads end once they are idle.
 *
 * The caller embeds each fl_task in an object of its own, so the queue never allocates. One lock
 * guards the queue, and threads are woken and started outside it. Queueing a task takes a step for
 * each queued task that is less urgent. */
#pragma once

#include "base/error.h"
#include "base/list.h"

typedef struct fl_task_pool fl_task_pool;

typedef struct fl_task {
    void (*run)(struct fl_task *task); /* may free or resubmit the task */
    int64_t priority;                  /* the lowest runs first; ties run in order of arrival */
    fl_link link;
    fl_task_pool *pool; /* is set when the task is submitted */
} fl_task;

/* Wraps the whole life of a thread, for example to attach the thread to an interpreter. A host must
 * call body(argument) once. */
typedef void (*fl_thread_host)(void (*body)(void *), void *argument);

/* Creates a pool and starts its first thread, so that submitting a task cannot fail. `name` names
 * the threads, and must outlive the pool. `host` may be NULL. */
FL_CHECKED fl_status fl_task_pool_create(const char *name, int max_threads, fl_thread_host host,
                                         fl_task_pool **out, fl_error *error);
/* From now on, a thread ends after it has slept for this long. One thread always stays. */
void fl_task_pool_set_idle_time(fl_task_pool *pool, int64_t nanoseconds);
/* Queues a task, which must stay valid until it runs. Any thread may call this. */
void fl_task_pool_submit(fl_task_pool *pool, fl_task *task);
/* Lets the threads finish the queue, waits for them to end, and releases the pool. A thread that is
 * still busy at `deadline` (a time as fl_now gives it) is detached and finishes by itself. The
 * calling thread is detached too, if it belongs to the pool. `pool` may be NULL. */
void fl_task_pool_close(fl_task_pool *pool, int64_t deadline);

/* After fl_tasks_defer, the tasks that this thread submits are held back until it calls
 * fl_tasks_submit_deferred. The holder of a busy lock thus wakes no threads. The calls do not nest:
 * fl_tasks_submit_deferred always queues every deferred task. */
void fl_tasks_defer(void);
void fl_tasks_submit_deferred(void);

/* Inserts a task into a list that is sorted by priority, after any tasks of equal priority. */
void fl_task_enqueue(fl_link *queue, fl_task *task);
