/* Cuts what is left of an epoch into steps.
 *
 * At every step but the last, all ranks take the same number of rows, and the steps depend only on
 * how many rows are left. So a position needs no batch size, and a resumed epoch takes the very
 * steps that it would have taken. */
#include <stdlib.h>

#include "base/references.h"
#include "order/order.h"
#include "order/split.h"

struct fl_epoch {
    fl_references references;
    fl_order order;
    fl_position from; /* with world spans, the last is this world's, though it may be empty */
    fl_sequence sequence;
    fl_unread_rows unread_rows;
    int64_t rows_left; /* over all ranks */
    int64_t steps;
    bool spread; /* the last two steps share their rows, so that the last has one for each rank */
};

static fl_status refuse_tail(const fl_epoch *epoch, fl_error *error) {
    const fl_order *order = &epoch->order;
    return FL_REFUSE(
        error,
        "%lld rows%s cannot give each of %lld ranks %lld %s without an empty batch; pass "
        "drop_last=True to leave the last rows out, or pad_last=True to fill the batch",
        (long long)epoch->rows_left, epoch->from.rows > 0 ? " left in the epoch" : "",
        (long long)order->world_size, (long long)epoch->steps,
        epoch->steps == 1 ? "step" : "steps");
}

static fl_status count_steps(fl_epoch *epoch, fl_error *error) {
    const fl_order *order = &epoch->order;
    int64_t per_step = order->world_size * order->batch_size;
    epoch->rows_left = order->rows - epoch->from.rows;
    int64_t tail = epoch->rows_left % per_step;
    epoch->steps = epoch->rows_left / per_step + (tail > 0 && order->tail != FL_TAIL_DROP);
    epoch->spread = order->tail == FL_TAIL_SPREAD && tail > 0 && tail < order->world_size;
    if (epoch->spread && (epoch->steps == 1 || order->batch_size == 1))
        return refuse_tail(epoch, error);
    return FL_OK;
}

fl_status fl_order_steps(const fl_order *order, int64_t *out, fl_error *error) {
    fl_epoch whole = {.order = *order};
    FL_TRY(count_steps(&whole, error));
    *out = whole.steps;
    return FL_OK;
}

static fl_status open_world_span(fl_world_spans *world_spans, int64_t world_size, fl_error *error) {
    int count = world_spans->count;
    if (count > 0 && world_spans->items[count - 1].world_size == world_size)
        return FL_OK;
    if (count == FL_MAX_WORLD_SPANS)
        return FL_REFUSE(error,
                         "the world size has changed %d times in this epoch, which is the limit; "
                         "finish it on %lld ranks or go on to the next with set_epoch",
                         count - 1, (long long)world_spans->items[count - 1].world_size);
    world_spans->items[world_spans->count++] = (fl_world_span){world_size, 0};
    return FL_OK;
}

static fl_status init_epoch(fl_epoch *epoch, fl_error *error) {
    const fl_order *order = &epoch->order;
    FL_TRY(count_steps(epoch, error));
    fl_shuffling how = {order->shuffle, order->seed, epoch->from.epoch, 1, order->window};
    fl_world_spans *world_spans = &epoch->from.world_spans;
    if (fl_order_has_lanes(order)) {
        FL_TRY(open_world_span(world_spans, order->world_size, error));
        how.lanes = world_spans->items[0].world_size;
    }
    FL_TRY(fl_sequence_init(&epoch->sequence, order->tree, &how, error));
    return fl_unread_rows_init(&epoch->unread_rows, &epoch->sequence, world_spans, error);
}

fl_status fl_epoch_create(const fl_order *order, const fl_position *from, fl_epoch **out,
                          fl_error *error) {
    fl_epoch *epoch = calloc(1, sizeof *epoch);
    if (!epoch)
        return FL_OUT_OF_MEMORY(error);
    epoch->order = *order;
    epoch->from = *from;
    fl_status status = init_epoch(epoch, error);
    if (status == FL_OK)
        *out = epoch;
    else
        fl_epoch_release(epoch);
    return status;
}

fl_status fl_epoch_following(const fl_epoch *epoch, fl_epoch **out, fl_error *error) {
    fl_position start = {.epoch = epoch->from.epoch + 1};
    return fl_epoch_create(&epoch->order, &start, out, error);
}

fl_epoch *fl_epoch_retain(fl_epoch *epoch) {
    fl_reference_add(&epoch->references);
    return epoch;
}

void fl_epoch_release(fl_epoch *epoch) {
    if (!epoch || !fl_reference_drop(&epoch->references))
        return;
    fl_sequence_free(&epoch->sequence);
    fl_unread_rows_free(&epoch->unread_rows);
    free(epoch);
}

int64_t fl_epoch_number(const fl_epoch *epoch) { return epoch->from.epoch; }
int64_t fl_epoch_steps(const fl_epoch *epoch) { return epoch->steps; }

/* The rows that each rank takes before a step. */
static int64_t taken_before(const fl_epoch *epoch, int64_t step) {
    int64_t batch_size = epoch->order.batch_size;
    return step * batch_size - (epoch->spread && step == epoch->steps - 1 ? batch_size / 2 : 0);
}

/* The rows in a step, over all ranks. */
static int64_t step_rows(const fl_epoch *epoch, int64_t step) {
    int64_t world_size = epoch->order.world_size;
    if (step < epoch->steps - 1 || epoch->order.tail == FL_TAIL_DROP)
        return world_size * (taken_before(epoch, step + 1) - taken_before(epoch, step));
    return epoch->rows_left - world_size * taken_before(epoch, step);
}

static fl_span rank_slice(const fl_epoch *epoch, int64_t step, int64_t rank) {
    return fl_split_part(step_rows(epoch, step), epoch->order.world_size, rank);
}

int64_t fl_epoch_real_rows(const fl_epoch *epoch, int64_t step) {
    return rank_slice(epoch, step, epoch->order.rank).length;
}

int64_t fl_epoch_batch_rows(const fl_epoch *epoch, int64_t step) {
    return epoch->order.tail == FL_TAIL_PAD ? epoch->order.batch_size
                                            : fl_epoch_real_rows(epoch, step);
}

/* Up to FL_LONGEST_POSITION_RUN of a rank's rows in a step. Returns how many. */
static int64_t pick_position_run(const fl_epoch *epoch, int64_t step, int64_t rank, fl_span wanted,
                                 fl_pick *picks) {
    const fl_order *order = &epoch->order;
    const fl_world_spans *world_spans = &epoch->from.world_spans;
    fl_span slice = rank_slice(epoch, step, rank);
    int64_t first = wanted.start;
    uint8_t slots[FL_LONGEST_POSITION_RUN];
    for (int slot = 0; slot < FL_LONGEST_POSITION_RUN; slot++)
        slots[slot] = (uint8_t)slot;
    fl_position_run positions = {0, fl_min(slice.length - first, wanted.length), slots};
    int64_t before = taken_before(epoch, step);
    if (fl_order_has_lanes(order)) {
        before += world_spans->items[world_spans->count - 1].rows + first;
        positions.position = order->first_row + before * order->world_size + rank;
        fl_world_spans_pick(world_spans, &epoch->unread_rows, &epoch->sequence, positions, picks);
    } else {
        positions.position =
            order->first_row + epoch->from.rows + before * order->world_size + slice.start + first;
        fl_sequence_pick(&epoch->sequence, positions, picks);
    }
    return positions.count;
}

int64_t fl_epoch_sample(const fl_epoch *epoch, int64_t step, int64_t most, fl_pick *picks) {
    return pick_position_run(epoch, step, epoch->order.rank,
                             (fl_span){0, fl_min(most, FL_LONGEST_POSITION_RUN)}, picks);
}

void fl_epoch_pick(const fl_epoch *epoch, int64_t step, fl_pick *picks) {
    /* A rank whose whole batch is padding repeats a row of rank 0, which always has one. */
    int64_t rank = fl_epoch_real_rows(epoch, step) > 0 ? epoch->order.rank : 0;
    fl_span slice = rank_slice(epoch, step, rank);
    for (int64_t first = 0; first < slice.length; first += FL_LONGEST_POSITION_RUN)
        pick_position_run(epoch, step, rank, (fl_span){first, FL_LONGEST_POSITION_RUN},
                          picks + first);
    for (int64_t i = slice.length, rows = fl_epoch_batch_rows(epoch, step); i < rows; i++)
        picks[i] = picks[i - slice.length];
}

fl_pick fl_epoch_substitute(const fl_epoch *epoch, fl_pick bad) {
    return fl_sequence_substitute(&epoch->sequence, bad);
}

void fl_epoch_position(const fl_epoch *epoch, int64_t steps, fl_position *out) {
    if (steps == epoch->steps && steps > 0) {
        *out = (fl_position){.epoch = epoch->from.epoch + 1};
        return;
    }
    int64_t taken = taken_before(epoch, steps);
    *out = epoch->from;
    out->rows += taken * epoch->order.world_size;
    if (out->world_spans.count > 0) {
        fl_world_span *current = &out->world_spans.items[out->world_spans.count - 1];
        current->rows += taken;
        out->world_spans.count -= current->rows == 0;
    }
}
