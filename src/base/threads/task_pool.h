/* Threads that run tasks, the most urgent first. They start as they are needed, up to a limit, and
 * sleep when there is nothing to do. */
#pragma once

#include "base/error.h"
#include "base/list.h"

typedef struct fl_task {
    void (*run)(struct fl_task *task); /* may free or resubmit the task */
    int64_t priority;                  /* lowest first; equals in the order of arrival */
    fl_link link;
} fl_task;

typedef struct fl_task_pool fl_task_pool;
typedef void (*fl_thread_host)(void (*body)(void *), void *argument);

/* Starts the first thread, so that submitting cannot fail. `host` may be NULL. */
FL_CHECKED fl_status fl_task_pool_create(const char *name, int max_threads, fl_thread_host host,
                                         fl_task_pool **out, fl_error *error);
void fl_task_pool_submit(fl_task_pool *pool, fl_task *task);
/* The threads finish the queue and end. Any that is still busy at the deadline is left to do so
 * alone, as is the caller if it is one of them. */
void fl_task_pool_close(fl_task_pool *pool, int64_t deadline);

/* Adds a task to a list that is sorted by priority. */
void fl_task_enqueue(fl_link *queue, fl_task *task);
