/* On the wire, a sent batch is its size, the ids of its spares, and an id and a key for each row.
 */
#include "loader/remote/sent_batch.h"

#include <stdlib.h>

typedef struct sent_batch {
    fl_step_list base;
    fl_batch_size size;
    int64_t spares[FL_SPARES];
    fl_pick picks[];
} sent_batch;

void fl_sent_batch_write(fl_wire *wire, const fl_job *job) {
    const fl_step_list *list = fl_epoch_list(job->epoch);
    fl_wire_put_number(wire, job->row_count);
    fl_wire_put_number(wire, fl_epoch_real_rows(job->epoch, job->step));
    bool needs_spares = job->settings->replace_bad_rows;
    for (int64_t number = 0; number < FL_SPARES; number++)
        fl_wire_put_number(wire, needs_spares ? list->spare(list, job->step, number) : 0);
    for (int64_t slot = 0; slot < job->row_count; slot++) {
        fl_wire_put_number(wire, job->rows[slot].id);
        fl_wire_put_number(wire, (int64_t)job->keys[slot]);
        fl_wire_put_number(wire, (int64_t)job->deals[slot]);
    }
}

static fl_batch_size size(const fl_step_list *list, int64_t step) {
    return ((const sent_batch *)list)->size;
}

static void pick(const fl_step_list *list, int64_t step, fl_pick *picks) {
    const sent_batch *self = (const sent_batch *)list;
    memcpy(picks, self->picks, (size_t)self->size.rows * sizeof *picks);
}

static int64_t spare(const fl_step_list *list, int64_t step, int64_t number) {
    return ((const sent_batch *)list)->spares[number];
}

static void destroy(fl_step_list *list) { free(list); }

static int64_t read_below(fl_reader *in, int64_t end) {
    int64_t number = fl_wire_get_number(in);
    in->failed |= number < 0 || number >= end;
    return in->failed ? 0 : number;
}

fl_status fl_sent_batch_read(fl_reader *in, const fl_order *order, int64_t ids, fl_epoch **out,
                             fl_error *error) {
    int64_t rows = read_below(in, order->batch_size + 1);
    in->failed |= rows == 0 || rows > in->end - in->at;
    FL_TRY(fl_wire_check(in, error));
    sent_batch *self = malloc(sizeof *self + (size_t)rows * sizeof(fl_pick));
    if (!self)
        return FL_OUT_OF_MEMORY(error);
    self->base =
        (fl_step_list){.steps = 1, .size = size, .pick = pick, .spare = spare, .destroy = destroy};
    self->size = (fl_batch_size){rows, read_below(in, rows + 1)};
    for (int64_t number = 0; number < FL_SPARES; number++)
        self->spares[number] = read_below(in, ids);
    for (int64_t slot = 0; slot < rows; slot++) {
        self->picks[slot].id = read_below(in, ids);
        self->picks[slot].key = (uint64_t)fl_wire_get_number(in);
        self->picks[slot].deal = (uint64_t)fl_wire_get_number(in);
    }
    fl_status status = fl_wire_check(in, error);
    if (status == FL_OK)
        return fl_epoch_of_list(order, &self->base, out, error);
    free(self);
    return status;
}
