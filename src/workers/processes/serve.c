/* The life of a worker process: it reads a call, runs it, and writes the results. */
#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "column/batch.h"
#include "workers/processes/mailbox.h"

typedef fl_status callback_function(void *context, const fl_call *call, fl_error *error);

typedef struct record {
    int64_t row;
    const char *name;
    const fl_array *value;
} record;

static void write_record(fl_wire *wire, const void *subject) {
    const record *result = subject;
    fl_wire_put_number(wire, result->row);
    fl_wire_put_text(wire, result->name);
    fl_wire_put_value(wire, result->value);
}

static fl_status post_result(void *mailbox, const char *name, int64_t row, const fl_array *value,
                             fl_error *error) {
    record result = {.row = row < 0 ? FL_RECORD_COLUMN : row, .name = name, .value = value};
    return fl_mailbox_append(mailbox, write_record, &result, error);
}

static void write_failure(fl_wire *wire, const void *failure) {
    fl_wire_put_number(wire, FL_RECORD_FAILURE);
    fl_wire_put_error(wire, failure);
}

static fl_status read_inputs(fl_reader *in, fl_batch *input, fl_error *error) {
    input->kind = FL_BATCH_FINISHED;
    for (int64_t left = fl_wire_get_number(in); left > 0; left--) {
        const char *name = fl_wire_get_text(in);
        int64_t rows = fl_wire_get_number(in);
        fl_column column = {0};
        fl_status status = fl_wire_get_column(in, rows, NULL, &column, error);
        if (status != FL_OK) {
            fl_column_free(&column);
            return status;
        }
        FL_TRY(fl_batch_adopt(input, name, &column, error));
    }
    return fl_wire_check(in, error);
}

/* The results overwrite the call, so everything in the call is copied first. */
static fl_status run_call(fl_mailbox *mailbox, callback_function *run, fl_error *error) {
    fl_reader in;
    FL_TRY(fl_mailbox_read(mailbox, &in, error));
    void *context = (void *)(uintptr_t)fl_wire_get_number(&in); // NOLINT(performance-no-int-to-ptr)
    int64_t rows = fl_wire_get_number(&in);
    uint64_t key = (uint64_t)fl_wire_get_number(&in);
    size_t size = 2 * (size_t)rows * sizeof(int64_t);
    const void *numbers_and_keys = fl_wire_get(&in, size);
    FL_TRY(fl_wire_check(&in, error));

    fl_vector copy = {0};
    fl_vector_add(&copy, numbers_and_keys, size);
    fl_batch *input = NULL;
    fl_status status = fl_vector_check(&copy, error);
    if (status == FL_OK)
        status = fl_batch_create(rows, &input, error);
    if (status == FL_OK)
        status = read_inputs(&in, input, error);
    if (status == FL_OK) {
        fl_mailbox_clear(mailbox, true);
        fl_batch output = {.kind = FL_BATCH_FORWARDED,
                           .rows = rows,
                           .forwarding = {.context = mailbox, .set = post_result}};
        fl_call call = {.input = input,
                        .output = &output,
                        .rows = copy.data,
                        .keys = (const uint64_t *)copy.data + rows,
                        .key = key};
        fl_error_set(error, FL_ERROR_CALLBACK, "it failed without a message");
        status = run(context, &call, error);
    }
    fl_batch_release(input);
    fl_vector_free(&copy);
    return status;
}

/* Returns false if not even the failure can be reported. */
static bool answer(fl_mailbox *mailbox, callback_function *run) {
    fl_error error, trouble;
    int64_t start = fl_now();
    fl_status status = run_call(mailbox, run, &error);
    mailbox->header->running_time = fl_now() - start;
    if (status == FL_OK)
        return true;
    if (!atomic_load(&mailbox->header->has_results))
        fl_mailbox_clear(mailbox, true);
    error.status = status < FL_ERROR_ARGUMENT ? FL_ERROR_CALLBACK : status;
    fl_outgoing_error failure = fl_outgoing_error_of(&error);
    status = fl_mailbox_append(mailbox, write_failure, &failure, &trouble);
    free(failure.attachment);
    return status == FL_OK;
}

void fl_worker_serve(const int descriptors[FL_WORKER_DESCRIPTORS], int64_t server,
                     callback_function *run) {
    sigaction(SIGHUP, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != server)
        return;
    /* Left alone, malloc returns each row's large arrays to the kernel, and the next row faults
     * their pages in again. */
    mallopt(M_MMAP_THRESHOLD, (int)(32 * FL_MIB));
    mallopt(M_TRIM_THRESHOLD, (int)(64 * FL_MIB));

    fl_mailbox mailboxes[FL_MAILBOXES] = {0};
    fl_error error;
    bool goes_on = true;
    for (int i = 0; i < FL_MAILBOXES; i++)
        goes_on &= fl_mailbox_open(&mailboxes[i], descriptors[1 + i], &error) == FL_OK;
    int32_t index;
    while (goes_on && fl_receive_notice(descriptors[0], &index))
        goes_on = index >= 0 && index < FL_MAILBOXES && answer(&mailboxes[index], run) &&
                  fl_send_notice(descriptors[0], FL_CALL_IS_ANSWERED);
    for (int i = 0; i < FL_MAILBOXES; i++)
        fl_mailbox_close(&mailboxes[i]);
}
