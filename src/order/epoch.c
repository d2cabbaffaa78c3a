/* Cuts what is left of an epoch into steps.
 *
 * At every step but the last, all ranks take the same number of rows, and the steps depend only on
 * how many rows are left. So a position needs no batch size, and a resumed epoch takes the very
 * steps that it would have taken. */
#include <stdlib.h>

#include "base/hash.h"
#include "base/references.h"
#include "order/order.h"
#include "order/shuffle.h"
#include "order/split.h"

struct fl_epoch {
    fl_references references;
    fl_order order;
    fl_position from; /* with stints, the last is this world's, though it may be empty */
    fl_arrangement arrangement;
    uint64_t key;
    int64_t rows_left; /* over all ranks */
    int64_t steps;
    bool spread; /* the last two steps share their rows, so that the last has one for each rank */
};

static fl_status refuse_tail(const fl_epoch *epoch, fl_error *error) {
    const fl_order *order = &epoch->order;
    return FL_FAIL(
        error, FL_ERROR_ARGUMENT,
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

static fl_status open_stint(fl_position *position, int64_t world_size, fl_error *error) {
    int count = position->stint_count;
    if (count > 0 && position->stints[count - 1].world_size == world_size)
        return FL_OK;
    if (count == FL_MAX_STINTS)
        return FL_FAIL(error, FL_ERROR_ARGUMENT,
                       "the world size has changed %d times in this epoch, which is the limit; "
                       "finish it on %lld ranks or go on to the next with set_epoch",
                       count - 1, (long long)position->stints[count - 1].world_size);
    position->stints[position->stint_count++] = (fl_stint){world_size, 0};
    return FL_OK;
}

static fl_status init_epoch(fl_epoch *epoch, fl_error *error) {
    const fl_order *order = &epoch->order;
    FL_TRY(count_steps(epoch, error));
    int64_t shares = 1;
    if (fl_order_has_stints(order)) {
        FL_TRY(open_stint(&epoch->from, order->world_size, error));
        shares = epoch->from.stints[0].world_size;
    }
    epoch->key = fl_hash(fl_hash_text(order->seed, "steps"), (uint64_t)epoch->from.epoch);
    return fl_arrangement_init(&epoch->arrangement, order, epoch->from.epoch, shares, error);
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
    fl_arrangement_free(&epoch->arrangement);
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

/* The position of a rank's `offset`th row from here. Each world splits evenly what the one before
 * left unread, and that is the back of each of its ranks' ranges; so step back through them. */
static int64_t position_in_stints(const fl_epoch *epoch, int64_t rank, int64_t offset) {
    int64_t unread = epoch->rows_left;
    for (int level = epoch->from.stint_count - 1;; level--) {
        const fl_stint *stint = &epoch->from.stints[level];
        unread += stint->world_size * stint->rows;
        int64_t index = fl_split_part(unread, stint->world_size, rank).start + stint->rows + offset;
        if (level == 0)
            return index;
        int64_t earlier_world = epoch->from.stints[level - 1].world_size;
        rank = fl_split_owner(unread, earlier_world, index);
        offset = index - fl_split_part(unread, earlier_world, rank).start;
    }
}

void fl_epoch_pick(const fl_epoch *epoch, int64_t step, fl_pick *picks) {
    const fl_order *order = &epoch->order;
    /* A rank whose whole batch is padding repeats a row of rank 0, which always has one. */
    int64_t rank = fl_epoch_real_rows(epoch, step) > 0 ? order->rank : 0;
    fl_span slice = rank_slice(epoch, step, rank);
    int64_t before = taken_before(epoch, step);
    for (int64_t i = 0; i < slice.length; i++) {
        int64_t position = fl_order_has_stints(order)
                               ? position_in_stints(epoch, rank, before + i)
                               : epoch->from.rows + before * order->world_size + slice.start + i;
        int64_t row = order->first_row + fl_arrangement_row(&epoch->arrangement, position);
        picks[i] = (fl_pick){row, fl_hash(epoch->key, (uint64_t)row)};
    }
    for (int64_t i = slice.length, rows = fl_epoch_batch_rows(epoch, step); i < rows; i++)
        picks[i] = picks[i - slice.length];
}

fl_pick fl_epoch_substitute(const fl_epoch *epoch, fl_pick bad) {
    fl_random random = {fl_hash_text(bad.key, "substitute")};
    int64_t row = epoch->order.first_row + fl_random_below(&random, epoch->order.rows);
    return (fl_pick){row, fl_random_bits(&random)};
}

void fl_epoch_position(const fl_epoch *epoch, int64_t steps, fl_position *out) {
    if (steps == epoch->steps && steps > 0) {
        *out = (fl_position){.epoch = epoch->from.epoch + 1};
        return;
    }
    int64_t taken = taken_before(epoch, steps);
    *out = epoch->from;
    out->rows += taken * epoch->order.world_size;
    if (out->stint_count > 0) {
        fl_stint *current = &out->stints[out->stint_count - 1];
        current->rows += taken;
        out->stint_count -= current->rows == 0;
    }
}
