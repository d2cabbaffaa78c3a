/* Runs the front's fork server, and asks it for workers. The server is started when a worker is
 * first wanted, and again if it has died. Any thread may call these functions.
 *
 * The server leads a process group. That keeps the terminal's Ctrl-C from the workers, and lets one
 * signal end them all, together with any programs that they started. */
#pragma once

#include <sys/types.h>

#include "base/threads/lock.h"
#include "workers/workers.h"

enum { FL_NO_WAIT_STATUS = -1 };

typedef struct fl_fork_server {
    fl_strings command, environment;
    int file; /* What the server finds at FL_SERVER_FILE. Stopping closes it. */

    fl_lock lock;           /* It guards the rest. */
    pthread_cond_t changed; /* It is signalled when the server starts or ends. */
    bool stopped;
    int socket; /* -1 unless a server has been started. */
    /* The keeper is a thread that starts the server and waits for it. The kernel ends the server
     * when that thread ends, so no thread with a shorter life may start it. */
    pthread_t keeper;
    bool has_keeper;
    int server_end;  /* The server's end of the socket, while the keeper starts the server. */
    pid_t process;   /* 0 unless the server is running. */
    int spawn_error; /* An errno value, if the keeper could not start the server. */
    int wait_status; /* How the last server ended, or FL_NO_WAIT_STATUS. */
} fl_fork_server;

/* `server` must be zeroed. It must be stopped and freed even after a failure. */
FL_CHECKED fl_status fl_fork_server_init(fl_fork_server *server, fl_names command,
                                         fl_names environment, fl_error *error);
/* Asks for a worker that has copies of these descriptors, and does not wait for it. */
FL_CHECKED fl_status fl_fork_server_ask(fl_fork_server *server,
                                        const int descriptors[FL_WORKER_DESCRIPTORS],
                                        fl_error *error);
/* Returns how the last server ended, or FL_NO_WAIT_STATUS. It gives a dying server time to end. */
int fl_fork_server_wait_status(fl_fork_server *server);
/* Ends the server and its workers, for good. */
void fl_fork_server_stop(fl_fork_server *server);
/* In a forked child, forgets the parent's server. */
void fl_fork_server_disown(fl_fork_server *server);
/* The server must have been stopped. */
void fl_fork_server_free(fl_fork_server *server);
