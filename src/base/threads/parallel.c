#include "base/threads/parallel.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "base/threads/cancel_scope.h"
#include "base/threads/task_pool.h"

typedef struct team {
    const fl_parallel *work;
    atomic_long next, done;
    atomic_bool stop;

    pthread_mutex_t lock; /* guards the fields below */
    pthread_cond_t finished;
    int64_t busy, failed_at;
    fl_error failure;
} team;

typedef struct member {
    fl_task task;
    team *team;
} member;

static void note_failure(team *team, int64_t index, const fl_error *error) {
    pthread_mutex_lock(&team->lock);
    bool is_echo = error->status == FL_ERROR_CANCELLED && atomic_load(&team->stop);
    if (index < team->failed_at && !is_echo) {
        team->failed_at = index;
        team->failure = *error;
    }
    atomic_store(&team->stop, true);
    pthread_mutex_unlock(&team->lock);
}

static void take_pieces(fl_task *task) {
    team *team = FL_CONTAINER(task, member, task)->team;
    const fl_parallel *work = team->work;
    fl_cancel_scope before = fl_cancel_scope_swap((fl_cancel_scope){.stop = &team->stop});
    for (int64_t index;
         !atomic_load(&team->stop) && (index = atomic_fetch_add(&team->next, 1)) < work->count;) {
        fl_error error;
        if (work->run(work->context, index, &error) != FL_OK)
            note_failure(team, index, &error);
        atomic_fetch_add(&team->done, 1);
    }
    fl_cancel_scope_swap(before);
    pthread_mutex_lock(&team->lock);
    if (--team->busy == 0)
        pthread_cond_signal(&team->finished);
    pthread_mutex_unlock(&team->lock);
}

static void await_team(team *team) {
    pthread_mutex_lock(&team->lock);
    while (team->busy > 0) {
        if (fl_condition_wait(&team->finished, &team->lock, fl_now() + 50 * FL_MILLISECOND))
            continue;
        pthread_mutex_unlock(&team->lock);
        const fl_parallel *work = team->work;
        if (!fl_report_progress(work->doing, atomic_load(work->done ? work->done : &team->done),
                                work->done ? work->total : work->count))
            note_failure(team, -1,
                         &(fl_error){.status = FL_ERROR_CANCELLED,
                                     .row = -1,
                                     .message = "the call was cancelled"});
        pthread_mutex_lock(&team->lock);
    }
    pthread_mutex_unlock(&team->lock);
}

fl_status fl_parallel_run(const fl_parallel *work, fl_error *error) {
    if (work->count == 0)
        return FL_OK;
    int64_t size = fl_clamp(work->threads, 1, work->count);
    member *members = calloc((size_t)size, sizeof *members);
    fl_task_pool *pool = NULL;
    fl_status status = members ? fl_task_pool_create("feedline-open", (int)size, NULL, &pool, error)
                               : FL_OUT_OF_MEMORY(error);
    if (status == FL_OK) {
        team team = {.work = work, .busy = size, .failed_at = INT64_MAX};
        pthread_mutex_init(&team.lock, NULL);
        fl_condition_init(&team.finished);
        for (int64_t i = 0; i < size; i++) {
            members[i] = (member){.task = {.run = take_pieces}, .team = &team};
            fl_task_pool_submit(pool, &members[i].task);
        }
        await_team(&team);
        fl_task_pool_close(pool, fl_now() + FL_SECOND);
        pthread_cond_destroy(&team.finished);
        pthread_mutex_destroy(&team.lock);
        if (team.failed_at != INT64_MAX)
            status = fl_error_copy(error, &team.failure);
    }
    free(members);
    return status == FL_OK ? fl_check_wanted(error) : status;
}

typedef struct sharing {
    const fl_shared_work *work;
    int64_t *left;
    atomic_long left_count;
} sharing;

static fl_status try_piece(void *context, int64_t index, fl_error *error) {
    sharing *self = context;
    fl_status status = self->work->run(self->work->context, index, false, error);
    if (status == FL_BUSY)
        self->left[atomic_fetch_add(&self->left_count, 1)] = index;
    return status == FL_BUSY ? FL_OK : status;
}

static fl_status await_piece(void *context, int64_t index, fl_error *error) {
    const sharing *self = context;
    return self->work->run(self->work->context, self->left[index], true, error);
}

fl_status fl_share_work(const fl_shared_work *work, fl_error *error) {
    sharing self = {.work = work, .left = calloc((size_t)work->count + 1, sizeof(int64_t))};
    if (!self.left)
        return FL_OUT_OF_MEMORY(error);
    fl_parallel pass = {.doing = work->doing,
                        .count = work->count,
                        .threads = work->threads,
                        .run = try_piece,
                        .context = &self};
    fl_status status = fl_parallel_run(&pass, error);
    if (status == FL_OK) {
        pass.count = atomic_load(&self.left_count);
        pass.run = await_piece;
        status = fl_parallel_run(&pass, error);
    }
    free(self.left);
    return status;
}
