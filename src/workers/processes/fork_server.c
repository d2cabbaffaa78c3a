#include "workers/processes/fork_server.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/threads/cancel_scope.h"
#include "workers/processes/mailbox.h"

/* How long a server gets to end by itself. */
#define PATIENCE (300 * FL_MILLISECOND)

static void reset(fl_fork_server *server) {
    fl_lock_init(&server->lock);
    fl_condition_init(&server->changed);
    server->socket = -1;
    server->has_keeper = false;
    server->process = 0;
    server->wait_status = FL_NO_WAIT_STATUS;
}

/* Moves a descriptor above the numbers that the server's descriptors get, so that giving one of
 * them its number cannot close another. Returns -1, with errno set, on failure. */
static int move_aside(int descriptor) {
    if (descriptor < 0 || descriptor > FL_SERVER_FILE)
        return descriptor;
    int moved = fcntl(descriptor, F_DUPFD_CLOEXEC, FL_SERVER_FILE + 1);
    close(descriptor);
    return moved;
}

fl_status fl_fork_server_init(fl_fork_server *server, fl_names command, fl_names environment,
                              fl_error *error) {
    reset(server);
    server->file = move_aside(fl_memory_file_create());
    if (server->file < 0)
        return fl_error_from_errno(error, errno, "cannot make a file for the worker processes");
    if (command.count == 0)
        return FL_REFUSE(error, "the worker processes need a program");
    FL_TRY(fl_strings_add_all(&server->command, command, error));
    return fl_strings_add_all(&server->environment, environment, error);
}

/* Returns the strings as a list that ends with NULL, or NULL if memory ran out. */
static char **list_for_exec(const fl_strings *strings) {
    fl_names names = fl_strings_view(strings);
    char **list = (char **)calloc(names.count + 1, sizeof *list);
    for (size_t i = 0; list && i < names.count; i++)
        list[i] = (char *)names.items[i];
    return list;
}

/* Returns 0 or an errno value. */
static int spawn(const fl_fork_server *server, pid_t *process) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int failure = posix_spawn_file_actions_adddup2(&actions, server->server_end, FL_SERVER_SOCKET) |
                  posix_spawn_file_actions_adddup2(&actions, server->file, FL_SERVER_FILE) |
                  posix_spawn_file_actions_addopen(&actions, 0, "/dev/null", O_RDONLY, 0);
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK |
                                              POSIX_SPAWN_SETSIGDEF);
    char **command = list_for_exec(&server->command);
    char **environment = list_for_exec(&server->environment);
    failure = failure || !command || !command[0] || !environment
                  ? ENOMEM
                  : posix_spawn(process, command[0], &actions, &attributes, command, environment);
    free((void *)command);
    free((void *)environment);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

static void *keep(void *argument) {
    fl_fork_server *server = argument;
    pthread_setname_np(pthread_self(), "feedline-keep");
    pid_t process = 0;
    fl_lock_acquire(&server->lock);
    int failure = server->spawn_error = spawn(server, &process);
    server->process = failure ? 0 : process;
    close(server->server_end);
    server->server_end = -1;
    pthread_cond_broadcast(&server->changed);
    fl_lock_release(&server->lock);
    if (failure)
        return NULL;

    /* Until the server is reaped, no other process can take its group's number. */
    siginfo_t ending;
    bool is_ours =
        TEMP_FAILURE_RETRY(waitid(P_PID, (id_t)process, &ending, WEXITED | WNOWAIT)) == 0;
    fl_lock_acquire(&server->lock);
    if (is_ours) {
        kill(-process, SIGKILL);
        waitpid(process, &server->wait_status, 0);
    }
    server->process = 0;
    pthread_cond_broadcast(&server->changed);
    fl_lock_release(&server->lock);
    return NULL;
}

static void await_end(fl_fork_server *server, int64_t deadline) {
    while (server->process && fl_lock_wait(&server->lock, &server->changed, deadline))
        continue;
}

/* Clears up after a server that has ended. */
static void bury(fl_fork_server *server) {
    if (server->has_keeper)
        pthread_join(server->keeper, NULL);
    server->has_keeper = false;
    if (server->socket >= 0)
        close(server->socket);
    server->socket = -1;
}

static fl_status start(fl_fork_server *server, fl_error *error) {
    static const char doing[] = "cannot start the worker processes";
    bury(server);
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return fl_error_from_errno(error, errno, doing);
    server->socket = ends[0];
    if ((server->server_end = move_aside(ends[1])) < 0)
        return fl_error_from_errno(error, errno, doing);
    int failure = pthread_create(&server->keeper, NULL, keep, server);
    if (failure) {
        close(server->server_end);
        server->server_end = -1;
        return fl_error_from_errno(error, failure, doing);
    }
    server->has_keeper = true;
    while (server->server_end >= 0)
        fl_lock_wait(&server->lock, &server->changed, INT64_MAX);
    return server->spawn_error ? fl_error_from_errno(error, server->spawn_error, doing) : FL_OK;
}

static bool is_starting(const fl_fork_server *server) {
    return server->has_keeper && server->server_end >= 0;
}

/* Returns 0 or an errno value. */
static int send_descriptors(int socket, const int descriptors[FL_WORKER_DESCRIPTORS]) {
    enum { SIZE = FL_WORKER_DESCRIPTORS * sizeof(int) };
    union {
        struct cmsghdr header;
        char room[CMSG_SPACE(SIZE)];
    } control;
    memset(&control, 0, sizeof control);
    control.header = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(SIZE), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(control.room + CMSG_LEN(0), descriptors, SIZE);
    struct msghdr message = {.msg_iov = &(struct iovec){.iov_base = "w", .iov_len = 1},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    return sendmsg(socket, &message, MSG_NOSIGNAL | MSG_DONTWAIT) < 0 ? errno : 0;
}

/* Returns FL_BUSY if the server is starting, or has yet to read earlier requests. */
static fl_status try_to_ask(fl_fork_server *server, const int descriptors[FL_WORKER_DESCRIPTORS],
                            fl_error *error) {
    if (server->stopped)
        return FL_FAIL(error, FL_ERROR_CANCELLED, "the workers have been stopped");
    if (is_starting(server))
        return FL_BUSY;
    if (!server->process)
        FL_TRY(start(server, error));
    /* Another thread may have stopped the server while it was starting. */
    if (server->socket < 0)
        return FL_BUSY;
    int failure = send_descriptors(server->socket, descriptors);
    if (failure == EAGAIN || failure == ETOOMANYREFS)
        return FL_BUSY;
    /* If the server has just died, the caller sees a worker that ended before it began. */
    if (failure == EPIPE || failure == ECONNRESET)
        await_end(server, fl_now() + PATIENCE);
    else if (failure)
        return fl_error_from_errno(error, failure, "cannot ask for a worker process");
    return FL_OK;
}

fl_status fl_fork_server_ask(fl_fork_server *server, const int descriptors[FL_WORKER_DESCRIPTORS],
                             fl_error *error) {
    for (;;) {
        fl_lock_acquire(&server->lock);
        fl_status status = try_to_ask(server, descriptors, error);
        fl_lock_release(&server->lock);
        if (status != FL_BUSY)
            return status;
        FL_TRY(fl_sleep(5 * FL_MILLISECOND, error));
    }
}

int fl_fork_server_wait_status(fl_fork_server *server) {
    fl_lock_acquire(&server->lock);
    await_end(server, fl_now() + PATIENCE);
    int status = server->wait_status;
    fl_lock_release(&server->lock);
    return status;
}

void fl_fork_server_stop(fl_fork_server *server) {
    fl_lock_acquire(&server->lock);
    server->stopped = true;
    while (is_starting(server))
        fl_lock_wait(&server->lock, &server->changed, INT64_MAX);
    /* A server that ends by itself reaps its workers, which a container's first process may not. */
    if (server->process)
        shutdown(server->socket, SHUT_RDWR);
    await_end(server, fl_now() + PATIENCE);
    if (server->process)
        kill(-server->process, SIGKILL);
    await_end(server, INT64_MAX);
    bury(server);
    if (server->file >= 0)
        close(server->file);
    server->file = -1;
    fl_lock_release(&server->lock);
}

void fl_fork_server_disown(fl_fork_server *server) {
    if (server->socket >= 0)
        close(server->socket);
    reset(server);
}

void fl_fork_server_free(fl_fork_server *server) {
    fl_strings_free(&server->command);
    fl_strings_free(&server->environment);
    pthread_cond_destroy(&server->changed);
    fl_lock_destroy(&server->lock);
}

/* ---- In the server's own process */

static void kill_group(int signal_number) { kill(0, SIGKILL); }

void fl_server_follow_loader(void) {
    sigaction(SIGHUP, &(struct sigaction){.sa_handler = kill_group}, NULL);
    prctl(PR_SET_PDEATHSIG, SIGHUP);
    /* The process that made the socket may have ended before the line above. */
    struct ucred loader;
    socklen_t size = sizeof loader;
    if (getsockopt(FL_SERVER_SOCKET, SOL_SOCKET, SO_PEERCRED, &loader, &size) == 0 &&
        getppid() != loader.pid)
        kill_group(SIGHUP);
}
