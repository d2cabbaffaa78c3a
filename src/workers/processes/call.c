/* Makes one call in a worker process, and makes it again if the worker dies. */
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include "base/numbers.h"
#include "base/threads/cancel_scope.h"
#include "column/batch.h"
#include "workers/processes/pool.h"

/* A row is to blame once this many workers in succession have died on it. Workers that die before
 * they have read a call get more tries, since they may have been killed long before. */
enum { DEATHS_TO_BLAME_ROW = 3, DEATHS_TO_GIVE_UP = 5 };

typedef struct attempt {
    fl_process_pool *pool;
    const fl_callback *callback;
    const fl_call *call;
    int64_t fatal_row; /* The index of the row at which a worker last died. */
    int deaths_at_row;
    int failed_starts; /* The workers in succession that died before they had read the call. */
    int wait_status;   /* How the last worker to die ended, or FL_NO_WAIT_STATUS. */
} attempt;

static void write_call(fl_wire *wire, const void *subject) {
    const attempt *self = subject;
    const fl_call *call = self->call;
    size_t size = (size_t)call->input->rows * sizeof(int64_t);
    fl_wire_put_number(wire, (int64_t)(uintptr_t)self->callback->context);
    fl_wire_put_number(wire, call->input->rows);
    fl_wire_put_number(wire, (int64_t)call->key);
    fl_wire_put(wire, call->rows, size);
    fl_wire_put(wire, call->keys, size);
    fl_wire_put_number(wire, fl_batch_column_count(call->input));
    for (int i = 0; i < fl_batch_column_count(call->input); i++) {
        fl_wire_put_text(wire, fl_batch_name(call->input, i));
        fl_wire_put_number(wire, fl_batch_column(call->input, i)->rows);
        fl_wire_put_column(wire, fl_batch_column(call->input, i));
    }
}

/* Copies the results to `output`, which may be NULL. Sets `rows_done` to the number of rows that
 * have any result. Fails as the callback would have failed in this process. */
static fl_status read_results(fl_mailbox *mailbox, fl_batch *output, int64_t *rows_done,
                              fl_error *error) {
    fl_reader in;
    *rows_done = 0;
    FL_TRY(fl_mailbox_read(mailbox, &in, error));
    while (in.at < in.end) {
        int64_t row = fl_wire_get_number(&in);
        if (row == FL_RECORD_FAILURE)
            return fl_wire_get_error(&in, error);
        const char *name = fl_wire_get_text(&in);
        fl_array value = fl_wire_get_value(&in);
        FL_TRY(fl_wire_check(&in, error));
        *rows_done = fl_max(*rows_done, row + 1);
        if (!output)
            continue;
        fl_status status = row == FL_RECORD_COLUMN
                               ? fl_batch_set_array(output, name, &value, error)
                               : fl_batch_set_value(output, name, row, &value, error);
        if (status != FL_OK) {
            error->row = row;
            return status;
        }
    }
    return FL_OK;
}

static fl_label describe_ending(int wait_status) {
    fl_label label = {"for an unknown reason"};
    if (wait_status == FL_NO_WAIT_STATUS)
        return label;
    if (!WIFSIGNALED(wait_status))
        snprintf(label.text, sizeof label.text, "with exit status %d", WEXITSTATUS(wait_status));
    else
        snprintf(label.text, sizeof label.text, "by signal %d (%s)%s", WTERMSIG(wait_status),
                 strsignal(WTERMSIG(wait_status)),
                 WTERMSIG(wait_status) == SIGKILL ? ", which may mean that memory ran out" : "");
    return label;
}

/* Returns FL_BUSY if the call should be made again. */
static fl_status handle_death(attempt *self, fl_mailbox *mailbox, fl_error *error) {
    bool had_started = atomic_load(&mailbox->header->has_results);
    int64_t rows_done;
    if (had_started) {
        /* A failure among the results will come again in the next try. */
        read_results(mailbox, NULL, &rows_done, error);
        int64_t row = fl_min(rows_done, self->call->input->rows - 1);
        self->deaths_at_row = row == self->fatal_row ? self->deaths_at_row + 1 : 1;
        self->fatal_row = row;
    }
    self->failed_starts = had_started ? 0 : self->failed_starts + 1;
    FL_TRY(fl_check_wanted(error));
    if (self->deaths_at_row < DEATHS_TO_BLAME_ROW && self->failed_starts < DEATHS_TO_GIVE_UP)
        return FL_BUSY;

    if (self->wait_status == FL_NO_WAIT_STATUS)
        self->wait_status = fl_fork_server_wait_status(&self->pool->server);
    fl_label ending = describe_ending(self->wait_status);
    if (!had_started)
        return FL_FAIL(error, FL_ERROR_CALLBACK,
                       "the worker processes end as soon as they start, %s; standard error may "
                       "say more, and workers=0 runs the function in this process",
                       ending.text);
    FL_TRY(read_results(mailbox, self->call->output, &rows_done, error));
    fl_error_set(error, FL_ERROR_CALLBACK, "it ended %d worker processes, the last of them %s",
                 self->deaths_at_row, ending.text);
    error->row = self->fatal_row;
    return FL_ERROR_CALLBACK;
}

/* Sends the call, and waits. Sets `is_answered` to false if the worker ends instead. */
static fl_status send_call(attempt *self, const fl_turn *turn, bool *is_answered, fl_error *error) {
    fl_worker *worker = turn->worker;
    fl_mailbox *mailbox = &worker->mailboxes[turn->mailbox];
    FL_TRY(fl_check_wanted(error));
    FL_TRY(fl_worker_start(self->pool, worker, error));
    fl_mailbox_clear(mailbox, false);
    FL_TRY(fl_mailbox_append(mailbox, write_call, self, error));
    /* If this fails, the worker's wait status may still be there to read. */
    fl_send_notice(worker->socket, turn->mailbox);
    int32_t notice;
    bool has_notice = fl_receive_notice(worker->socket, &notice);
    *is_answered = has_notice && notice == FL_CALL_IS_ANSWERED;
    if (!*is_answered) {
        self->wait_status = has_notice ? notice : FL_NO_WAIT_STATUS;
        fl_worker_forget_process(worker);
    }
    return FL_OK;
}

fl_status fl_process_pool_call(fl_workers *workers, const fl_callback *callback,
                               const fl_call *call, int64_t *waiting_time, fl_error *error) {
    attempt self = {.pool = (fl_process_pool *)workers, .callback = callback, .call = call};
    int64_t start = fl_now();
    fl_turn turn;
    fl_turn_take(self.pool, &turn);
    fl_mailbox *mailbox = &turn.worker->mailboxes[turn.mailbox];
    fl_status status = FL_BUSY;
    while (status == FL_BUSY) {
        bool is_answered;
        status = send_call(&self, &turn, &is_answered, error);
        if (status == FL_OK && !is_answered)
            status = handle_death(&self, mailbox, error);
    }
    fl_turn_release_worker(self.pool, &turn);
    *waiting_time += fl_now() - start - (status == FL_OK ? mailbox->header->running_time : 0);
    int64_t rows_done;
    if (status == FL_OK)
        status = read_results(mailbox, call->output, &rows_done, error);
    fl_turn_release_mailbox(self.pool, &turn);
    return status;
}
