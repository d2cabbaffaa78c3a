/* A pool's threads start when they are needed and end when they are idle, and no task is lost. */
#include <unistd.h>

#include "base/threads/lock.h"
#include "support.h"

enum { THREADS = 8 };

static atomic_long living, finished;
static pthread_barrier_t meeting;

static int reset(void **state) {
    living = finished = 0;
    return 0;
}

static void count_thread(void (*body)(void *), void *argument) {
    living++;
    body(argument);
    living--;
}

static fl_task_pool *make_pool(int threads, int64_t idle_time) {
    fl_task_pool *pool;
    OK(fl_task_pool_create("test", threads, count_thread, &pool, &last_error));
    fl_task_pool_set_idle_time(pool, idle_time);
    return pool;
}

static int64_t far_deadline(void) { return fl_now() + 60 * FL_SECOND; }

static void await_value(const atomic_long *counter, long wanted) {
    for (int64_t deadline = far_deadline(); *counter != wanted; usleep(20))
        assert_true(fl_now() < deadline);
}

static void finish(fl_task *task) { finished++; }

static void meet(fl_task *task) {
    pthread_barrier_wait(&meeting);
    finished++;
}

/* The tasks of a round finish only if each has a thread. A short idle time makes threads end just
 * as tasks arrive. */
static void idle_threads_end_and_others_start_in_their_place(void **state) {
    pthread_barrier_init(&meeting, NULL, THREADS);
    fl_task_pool *pool = make_pool(THREADS, 1000);
    fl_task tasks[THREADS];
    for (long round = 1; round <= 60; round++) {
        for (int i = 0; i < THREADS; i++) {
            tasks[i] = (fl_task){.run = meet};
            fl_task_pool_submit(pool, &tasks[i]);
        }
        await_value(&finished, round * THREADS);
        if (round % 10 == 0)
            await_value(&living, 1);
    }
    fl_task_pool_close(pool, far_deadline());
    assert_int_equal(living, 0);
    pthread_barrier_destroy(&meeting);
}

static fl_task *order[3];

static void note_turn(fl_task *task) {
    order[finished] = task;
    finished++;
}

/* The pool's thread is free all along, so it would take the first task if that were queued. */
static void tasks_wait_until_a_brief_lock_is_released(void **state) {
    fl_task_pool *pool = make_pool(1, 0);
    fl_task tasks[] = {{note_turn, 2}, {note_turn, 1}, {note_turn, 0}};
    fl_lock lock;
    fl_lock_init_brief(&lock);
    fl_lock_acquire(&lock);
    for (int i = 0; i < 3; i++) {
        fl_task_pool_submit(pool, &tasks[i]);
        usleep(2000);
    }
    assert_int_equal(finished, 0);
    fl_lock_release(&lock);
    fl_task_pool_close(pool, far_deadline());
    for (int i = 0; i < 3; i++)
        assert_ptr_equal(order[i], &tasks[2 - i]);
    fl_lock_destroy(&lock);
}

static void waiting_on_a_brief_lock_lets_its_tasks_go(void **state) {
    fl_task_pool *pool = make_pool(1, 0);
    fl_lock lock;
    fl_lock_init_brief(&lock);
    pthread_cond_t never;
    fl_condition_init(&never);
    fl_task task = {.run = finish};
    fl_lock_acquire(&lock);
    fl_task_pool_submit(pool, &task);
    fl_lock_wait(&lock, &never, 0);
    await_value(&finished, 1);
    fl_lock_release(&lock);
    fl_task_pool_close(pool, far_deadline());
    pthread_cond_destroy(&never);
    fl_lock_destroy(&lock);
}

static void a_stuck_thread_outlives_its_pool_and_then_ends(void **state) {
    pthread_barrier_init(&meeting, NULL, 2);
    fl_task_pool *pool = make_pool(THREADS, 1000);
    fl_task stuck = {.run = meet}, other = {.run = finish};
    fl_task_pool_submit(pool, &stuck);
    fl_task_pool_submit(pool, &other);
    await_value(&finished, 1);
    fl_task_pool_close(pool, 0);
    await_value(&living, 1);
    pthread_barrier_wait(&meeting);
    await_value(&living, 0);
    assert_int_equal(finished, 2);
    pthread_barrier_destroy(&meeting);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_stuck_thread_outlives_its_pool_and_then_ends, reset),
        cmocka_unit_test_setup(idle_threads_end_and_others_start_in_their_place, reset),
        cmocka_unit_test_setup(tasks_wait_until_a_brief_lock_is_released, reset),
        cmocka_unit_test_setup(waiting_on_a_brief_lock_lets_its_tasks_go, reset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
