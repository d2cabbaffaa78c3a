/* A mailbox is memory that a loader shares with one worker process. It holds a call, and then that
 * call's results. The two processes take turns with it, so it needs no lock.
 *
 * The memory is an anonymous file. It therefore takes no room in /dev/shm, which is small in a
 * container, and it vanishes with the last process that has it. A mailbox grows, and never shrinks.
 *
 * A call is the callback's context, the number of rows, the call's key, the rows' numbers, the
 * rows' keys, the number of input columns, and a name, a length and a column for each of those.
 *
 * The results are a series of records. Each is a row's index, a column's name and a value. Two
 * other numbers can stand in place of the index; see below. */
#pragma once

#include "workers/workers.h"

/* FL_RECORD_COLUMN is followed by a name and an array for all the rows. FL_RECORD_FAILURE is
 * followed by an error, and is the last record. */
enum { FL_RECORD_COLUMN = -1, FL_RECORD_FAILURE = -2 };

/* Each worker has two, so that it can start on a call while its last results are being read. */
enum { FL_MAILBOXES = FL_WORKER_DESCRIPTORS - 1 };

/* The loader sends a worker the index of a mailbox, as an int32. The worker answers with this. Any
 * other answer comes from the fork server, and is the wait status of a worker that has ended. */
enum { FL_CALL_IS_ANSWERED = -1 };

/* The start of the shared memory. */
typedef struct fl_mailbox_header {
    int64_t capacity;        /* The size of the file. */
    _Atomic(int64_t) size;   /* The bytes that follow. It counts only whole records. */
    atomic_bool has_results; /* The worker has read the call, and those bytes are its results. */
    int64_t running_time;    /* The nanoseconds that the worker took over the call. */
} fl_mailbox_header;

typedef struct fl_mailbox {
    int descriptor;
    fl_mailbox_header *header; /* NULL until the mailbox is opened. */
    int64_t mapped;
} fl_mailbox;

/* Returns the descriptor of a new, empty file in memory, or -1 with errno set. */
int fl_memory_file_create(void);

FL_CHECKED fl_status fl_mailbox_create(fl_mailbox *mailbox, fl_error *error);
/* Opens a mailbox that another process created, and takes over its descriptor. */
FL_CHECKED fl_status fl_mailbox_open(fl_mailbox *mailbox, int descriptor, fl_error *error);
/* Closing a zeroed mailbox does nothing. */
void fl_mailbox_close(fl_mailbox *mailbox);

/* Appends what `write` puts on a wire. It is called twice, as column/wire.h explains. */
FL_CHECKED fl_status fl_mailbox_append(fl_mailbox *mailbox,
                                       void (*write)(fl_wire *wire, const void *subject),
                                       const void *subject, fl_error *error);
/* Empties the mailbox, and says what it will hold next. */
void fl_mailbox_clear(fl_mailbox *mailbox, bool for_results);
/* Gives a reader of the contents, which is valid until the mailbox is next appended to. */
FL_CHECKED fl_status fl_mailbox_read(fl_mailbox *mailbox, fl_reader *in, fl_error *error);

/* These send and receive one number on a worker's socket. They return false if it has closed. */
bool fl_send_notice(int socket, int32_t number);
bool fl_receive_notice(int socket, int32_t *number);
