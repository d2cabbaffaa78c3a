#include "io/s3/program.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "base/threads/cancel_scope.h"

#define LONGEST_OUTPUT FL_MIB

/* Returns 0, or an errno on failure. */
static int start(const char *command, int output, pid_t *child) {
    posix_spawn_file_actions_t actions;
    int failure = posix_spawn_file_actions_init(&actions);
    if (failure)
        return failure;
    failure = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    if (!failure)
        failure = posix_spawn(child, "/bin/sh", &actions, NULL,
                              (char *[]){"sh", "-c", (char *)command, NULL}, environ);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

static fl_status gather(int pipe, int64_t deadline, fl_vector *output, fl_error *error) {
    while (fl_now() < deadline && output->size < LONGEST_OUTPUT) {
        FL_TRY(fl_check_wanted(error));
        if (poll(&(struct pollfd){pipe, POLLIN}, 1, 50) <= 0)
            continue;
        char bytes[4096];
        ssize_t size = read(pipe, bytes, sizeof bytes);
        if (size == 0)
            return fl_vector_check(output, error);
        if (size < 0 && errno != EINTR)
            return fl_error_from_errno(error, errno, "cannot read its output");
        fl_vector_add(output, bytes, (size_t)fl_max(size, 0));
    }
    return FL_FAIL(error, FL_ERROR_IO, "it did not finish");
}

fl_status fl_program_run(const char *command, int64_t nanoseconds, fl_vector *output,
                         fl_error *error) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return fl_error_from_errno(error, errno, "cannot start it");
    pid_t child = 0;
    int failure = start(command, ends[1], &child);
    close(ends[1]);
    fl_status status = failure ? fl_error_from_errno(error, failure, "cannot start it")
                               : gather(ends[0], fl_now() + nanoseconds, output, error);
    close(ends[0]);
    if (!failure && status != FL_OK)
        kill(child, SIGKILL);
    while (!failure && waitpid(child, NULL, 0) < 0 && errno == EINTR)
        continue;
    return status;
}
