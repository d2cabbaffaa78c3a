/* Workers that make whole batches. The front's transport finds them and carries the messages, and
 * loader/remote/ writes and reads those messages. */
#include <stdlib.h>

#include "base/threads/fork.h"
#include "workers/workers.h"

typedef struct actors {
    fl_workers base;
    fl_transport transport;
    unsigned generation; /* The process that the transport belongs to; see fork.h. */
    atomic_bool stopped;
} actors;

static fl_status exchange(fl_workers *workers, fl_exchange *exchange, fl_error *error) {
    const actors *self = (actors *)workers;
    if (self->generation != fl_process_generation())
        return FL_REFUSE(error, "actors cannot be used after a fork, because Ray does not survive "
                                "one; read in the parent process, or make a loader without actors");
    fl_error_set(error, FL_ERROR_CANCELLED, "the workers have been stopped");
    if (atomic_load(&self->stopped))
        return error->status;
    exchange->workers = workers;
    fl_status status =
        self->transport.exchange(self->transport.context, exchange, exchange->number,
                                 exchange->request.data, exchange->request.size, error);
    return error->status = status;
}

static void stop(fl_workers *workers) {
    actors *self = (actors *)workers;
    if (self->generation == fl_process_generation() && !atomic_exchange(&self->stopped, true) &&
        self->transport.stop)
        self->transport.stop(self->transport.context);
}

static const fl_workers_class actors_class = {.name = "actors", .exchange = exchange, .stop = stop};

fl_status fl_actors_create(int64_t count, const fl_transport *transport, fl_workers **out,
                           fl_error *error) {
    FL_TRY(fl_workers_check_count(count, error));
    actors *self = calloc(1, sizeof *self);
    if (!self)
        return FL_OUT_OF_MEMORY(error);
    self->base.class = &actors_class;
    self->base.count = (int)count;
    /* Each actor has one request in hand and one waiting. Two more are being written or read. */
    self->base.threads = 2 * (int)count + 2;
    self->base.host = transport->host_thread;
    self->transport = *transport;
    self->generation = fl_process_generation();
    *out = &self->base;
    return FL_OK;
}

void fl_exchange_report_actors(fl_exchange *exchange, int64_t up) {
    atomic_store(&exchange->workers->up, (int)up);
}

bool fl_exchange_is_wanted(const fl_exchange *exchange) {
    return !atomic_load(exchange->cancelled);
}

fl_status fl_exchange_finish(fl_exchange *exchange, const void *reply, size_t size,
                             fl_error *error) {
    fl_reader in = {.at = reply, .end = (const uint8_t *)reply + size};
    return exchange->read_reply(exchange, &in, error);
}
