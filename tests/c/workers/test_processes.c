/* Worker processes, with this program as its own fork server. */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "feedline_front.h"
#include "support.h"

enum { ROWS = 200, DEADLY_ROW = 77, FAILING_ROW = 99 };

static bool is_worker;

/* The context says whether any rows go wrong. Later rows are larger, so that mailboxes grow. */
static fl_status make_rows(void *has_bad_rows, const fl_call *call, fl_error *error) {
    static const uint8_t zeros[ROWS * 1000];
    for (int64_t i = 0; i < fl_batch_rows(call->input); i++) {
        int64_t row = call->rows[i];
        if (has_bad_rows && row == DEADLY_ROW && is_worker)
            raise(SIGKILL);
        if (has_bad_rows && (row == FAILING_ROW || row == DEADLY_ROW)) {
            snprintf(error->message, sizeof error->message, "not this one");
            error->row = i;
            error->tag = fl_attachment_keep("why", 3);
            return FL_ERROR_CALLBACK;
        }
        fl_array key = {.dtype = FL_UINT64, .data = (void *)&call->keys[i], .size = 8};
        fl_array blob = {.dtype = FL_BYTES, .data = (void *)zeros, .size = (size_t)row * 1000};
        FL_TRY(fl_batch_set_value(call->output, "key", i, &key, error));
        FL_TRY(fl_batch_set_value(call->output, "blob", i, &blob, error));
    }
    return FL_OK;
}

static bool receive_descriptors(int descriptors[FL_WORKER_DESCRIPTORS]) {
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(FL_WORKER_DESCRIPTORS * sizeof(int))];
    struct msghdr message = {.msg_iov = &(struct iovec){.iov_base = &(char){0}, .iov_len = 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    if (recvmsg(FL_SERVER_SOCKET, &message, 0) <= 0)
        return false;
    memcpy(descriptors, control + CMSG_LEN(0), FL_WORKER_DESCRIPTORS * sizeof(int));
    return true;
}

/* Forks a worker, and reports its end. */
static _Noreturn void watch_worker(const int descriptors[FL_WORKER_DESCRIPTORS]) {
    pid_t watcher = getpid(), worker = fork();
    if (worker == 0) {
        is_worker = true;
        fl_worker_serve(descriptors, watcher, make_rows);
        _exit(0);
    }
    int32_t status;
    waitpid(worker, &status, 0);
    send(descriptors[0], &status, sizeof status, MSG_NOSIGNAL);
    _exit(0);
}

static _Noreturn void be_fork_server(void) {
    fl_server_follow_loader();
    int descriptors[FL_WORKER_DESCRIPTORS];
    while (receive_descriptors(descriptors)) {
        if (fork() == 0)
            watch_worker(descriptors);
        for (int i = 0; i < FL_WORKER_DESCRIPTORS; i++)
            close(descriptors[i]);
    }
    _exit(0);
}

static fl_loader *open_loader(bool has_bad_rows, bool replaces, const char *program) {
    fl_callback callback = FL_CALLBACK_OPTIONS;
    callback.run = make_rows;
    callback.context = has_bad_rows ? &is_worker : NULL;
    fl_dataset *dataset;
    OK(fl_from_callback(ROWS, &callback, &dataset, &last_error));
    fl_front_options front = {0};
    if (program)
        OK(fl_processes_create(3, NAMES(program, "serve"), (fl_names){0}, &(int){0}, &front.workers,
                               &last_error));
    fl_loader_options options = FL_LOADER_OPTIONS;
    options.batch_size = 16;
    options.replace_bad_rows = replaces;
    fl_loader *loader;
    OK(fl_loader_create_for_front(dataset, &options, &front, &loader, &last_error));
    fl_workers_release(front.workers);
    fl_dataset_release(dataset);
    return loader;
}

static void workers_give_what_threads_give(void **state) {
    for (int has_bad_rows = 0; has_bad_rows <= 1; has_bad_rows++) {
        fl_loader *here = open_loader(has_bad_rows, true, NULL);
        fl_loader *there = open_loader(has_bad_rows, true, "/proc/self/exe");
        for (int epoch = 0; epoch < 2; epoch++)
            assert_int_equal(hash_epoch(there), hash_epoch(here));
        assert_int_equal(statistic(there, "rows_replaced"), 4 * has_bad_rows);
        fl_loader_release(here);
        fl_loader_release(there);
    }
}

static void a_row_that_kills_workers_is_named(void **state) {
    fl_loader *loader = open_loader(true, false, "/proc/self/exe");
    FAILS(try_hash_epoch(loader, &(uint64_t){0}), FL_ERROR_CALLBACK, "by signal 9");
    assert_int_equal(last_error.row, DEADLY_ROW);
    fl_loader_release(loader);
}

static void a_server_that_fails_is_no_rows_fault(void **state) {
    const char *programs[] = {"/bin/false", "/no/such/program"};
    const char *words[] = {"exit status 1", "cannot start the worker processes"};
    const fl_status statuses[] = {FL_ERROR_CALLBACK, FL_ERROR_NOT_FOUND};
    for (size_t i = 0; i < FL_COUNT(programs); i++) {
        fl_loader *loader = open_loader(false, true, programs[i]);
        FAILS(try_hash_epoch(loader, &(uint64_t){0}), statuses[i], words[i]);
        assert_int_equal(last_error.row, -1);
        fl_loader_release(loader);
    }
}

static void an_attachment_is_taken_once_unless_it_is_pushed_out(void **state) {
    size_t size;
    fl_free(fl_attachment_take(fl_attachment_keep("claimed", 7), &size));
    uint64_t first = fl_attachment_keep("first", 5), old = 0, new = 0;
    for (int i = 0; i < 1024; i++)
        old = fl_attachment_keep("old", 3);
    for (int i = 0; i < 1024; i++)
        new = fl_attachment_keep("newer", 5);
    assert_null(fl_attachment_take(old, &size));
    char *survivor = fl_attachment_take(first, &size);
    assert_memory_equal(survivor, "first", 5);
    fl_free(survivor);
    char *bytes = fl_attachment_take(new, &size);
    assert_int_equal(size, 5);
    assert_memory_equal(bytes, "newer", 5);
    fl_free(bytes);
    assert_null(fl_attachment_take(new, &size));
}

int main(int count, char **arguments) {
    if (count > 1 && strcmp(arguments[1], "serve") == 0)
        be_fork_server();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(workers_give_what_threads_give),
        cmocka_unit_test(a_row_that_kills_workers_is_named),
        cmocka_unit_test(a_server_that_fails_is_no_rows_fault),
        cmocka_unit_test(an_attachment_is_taken_once_unless_it_is_pushed_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
