/* An epoch joins a batching, which gives the positions in each batch, to a sequence, which gives
 * the row at each position. An epoch with buckets has a step list in place of both. */
#include <stdlib.h>

#include "base/hash.h"
#include "base/references.h"
#include "order/batching.h"
#include "order/buckets/steps.h"
#include "order/phased/streams.h"

struct fl_epoch {
    fl_references references;
    fl_order order;
    /* If the order has lanes, the last world span is this world's. It may have no rows yet. */
    fl_position from;
    fl_position *previous_end; /* Optional. Where the epoch before ended, if `from` is the start. */
    fl_sequence sequence;
    fl_unread_rows unread_rows;
    fl_batching *batching;

    fl_step_list *list;
    /* A list takes long to make, so a loader and its engine share the next epoch. */
    _Atomic(fl_epoch *) following;
};

fl_status fl_order_steps(const fl_order *order, int64_t *out, fl_error *error) {
    fl_batching *batching;
    FL_TRY(fl_fixed_batching_create(order, 0, &batching, error));
    *out = batching->steps;
    free(batching);
    return FL_OK;
}

fl_windowing fl_order_windowing(const fl_order *order, const fl_position *position) {
    const fl_shuffle_tree *revised =
        fl_shuffle_has_lanes(order->shuffle) ? order->tree->revised : NULL;
    if (!revised || (position && position->keeps_original_tree))
        return (fl_windowing){order->tree, order->window};
    return (fl_windowing){revised,
                          order->revised_window > 0 ? order->revised_window : revised->window};
}

static fl_status open_world_span(fl_world_spans *world_spans, int64_t world_size, fl_error *error) {
    int count = world_spans->count;
    if (count > 0 && world_spans->items[count - 1].world_size == world_size &&
        world_spans->items[count - 1].longer_lanes == 0)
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
    if (epoch->from.is_end) {
        epoch->previous_end = malloc(sizeof *epoch->previous_end);
        if (!epoch->previous_end)
            return FL_OUT_OF_MEMORY(error);
        *epoch->previous_end = epoch->from;
        epoch->from = (fl_position){.epoch = epoch->previous_end->epoch + 1};
    }
    if (order->bucketing.buckets)
        return fl_bucketed_steps_create(order, &epoch->from, &epoch->list, error);
    FL_TRY(fl_fixed_batching_create(order, epoch->from.rows, &epoch->batching, error));
    fl_windowing windowing = fl_order_windowing(order, &epoch->from);
    fl_shuffling how = {.shuffle = order->shuffle,
                        .seed = order->seed,
                        .epoch = epoch->from.epoch,
                        .lanes = 1,
                        .window = windowing.window};
    fl_world_spans *world_spans = &epoch->from.world_spans;
    if (fl_order_has_lanes(order)) {
        FL_TRY(open_world_span(world_spans, order->world_size, error));
        how.lanes = world_spans->items[0].world_size;
    }
    FL_TRY(fl_sequence_init(&epoch->sequence, windowing.tree, &how, error));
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

fl_status fl_epoch_of_list(const fl_order *order, fl_step_list *list, fl_epoch **out,
                           fl_error *error) {
    fl_epoch *epoch = calloc(1, sizeof *epoch);
    if (!epoch) {
        list->destroy(list);
        return FL_OUT_OF_MEMORY(error);
    }
    epoch->order = *order;
    epoch->list = list;
    *out = epoch;
    return FL_OK;
}

static fl_position end_of(const fl_epoch *epoch);

fl_status fl_epoch_following(fl_epoch *epoch, fl_epoch **out, fl_error *error) {
    fl_position start = end_of(epoch);
    if (!epoch->list)
        return fl_epoch_create(&epoch->order, &start, out, error);
    if (!epoch->following) {
        if (epoch->list->is_fed)
            return FL_PENDING;
        fl_epoch *made, *none = NULL;
        FL_TRY(fl_epoch_create(&epoch->order, &start, &made, error));
        if (!atomic_compare_exchange_strong(&epoch->following, &none, made))
            fl_epoch_release(made);
    }
    *out = fl_epoch_retain(epoch->following);
    return FL_OK;
}

void fl_epoch_append(fl_epoch *epoch, fl_epoch *next) { epoch->following = fl_epoch_retain(next); }

fl_epoch *fl_epoch_retain(fl_epoch *epoch) {
    fl_reference_add(&epoch->references);
    return epoch;
}

void fl_epoch_release(fl_epoch *epoch) {
    if (!epoch || !fl_reference_drop(&epoch->references))
        return;
    fl_sequence_free(&epoch->sequence);
    fl_unread_rows_free(&epoch->unread_rows);
    free(epoch->batching);
    free(epoch->previous_end);
    if (epoch->list)
        epoch->list->destroy(epoch->list);
    fl_epoch_release(epoch->following);
    free(epoch);
}

const fl_order *fl_epoch_order(const fl_epoch *epoch) { return &epoch->order; }

int64_t fl_epoch_number(const fl_epoch *epoch) { return epoch->from.epoch; }
const fl_step_list *fl_epoch_list(const fl_epoch *epoch) { return epoch->list; }

int64_t fl_epoch_steps(const fl_epoch *epoch) {
    return epoch->list ? epoch->list->steps : epoch->batching->steps;
}

int64_t fl_epoch_repeated_rows(const fl_epoch *epoch) {
    return epoch->list ? epoch->list->repeated_rows : epoch->batching->repeated_rows;
}

static int64_t taken_before(const fl_epoch *epoch, int64_t step) {
    return epoch->batching->taken_before(epoch->batching, step);
}

static fl_span rank_slice(const fl_epoch *epoch, int64_t step, int64_t rank) {
    return epoch->batching->rank_rows(epoch->batching, step, rank);
}

int64_t fl_epoch_real_rows(const fl_epoch *epoch, int64_t step) {
    if (epoch->list)
        return epoch->list->size(epoch->list, step).real_rows;
    return rank_slice(epoch, step, epoch->order.rank).length;
}

int64_t fl_epoch_batch_rows(const fl_epoch *epoch, int64_t step) {
    if (epoch->list)
        return epoch->list->size(epoch->list, step).rows;
    return epoch->batching->padded_rows(epoch->batching, fl_epoch_real_rows(epoch, step));
}

/* Picks the `wanted` part of a rank's rows in a step, which may be at most FL_LONGEST_POSITION_RUN
 * long. Returns how many of those rows exist. */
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
    if (epoch->list)
        return 0;
    return pick_position_run(epoch, step, epoch->order.rank,
                             (fl_span){0, fl_min(most, FL_LONGEST_POSITION_RUN)}, picks);
}

/* Returns the rank whose rows fill this rank's batch. If the whole batch is padding, that is
 * another rank. Rank 0 always has a row. Repeated rows are trained on, so they come from different
 * ranks. */
static int64_t lending_rank(const fl_epoch *epoch, int64_t step) {
    const fl_order *order = &epoch->order;
    if (fl_epoch_real_rows(epoch, step) > 0)
        return order->rank;
    int64_t repeated = fl_epoch_repeated_rows(epoch);
    return repeated > 0 ? order->rank % (order->world_size - repeated) : 0;
}

void fl_epoch_pick(const fl_epoch *epoch, int64_t step, fl_pick *picks) {
    if (epoch->list) {
        epoch->list->pick(epoch->list, step, picks);
        return;
    }
    int64_t rank = lending_rank(epoch, step);
    fl_span slice = rank_slice(epoch, step, rank);
    for (int64_t first = 0; first < slice.length; first += FL_LONGEST_POSITION_RUN)
        pick_position_run(epoch, step, rank, (fl_span){first, FL_LONGEST_POSITION_RUN},
                          picks + first);
    for (int64_t i = slice.length, rows = fl_epoch_batch_rows(epoch, step); i < rows; i++)
        picks[i] = picks[i - slice.length];
}

fl_substitute fl_epoch_substitute(const fl_epoch *epoch, int64_t step, fl_pick bad, int tries) {
    enum { TRIES_WITH_LIKE_SPARES = 80 };
    if (!epoch->list)
        return fl_sequence_substitute(&epoch->sequence, bad);
    fl_random random = {fl_hash_text(bad.key, "substitute")};
    int64_t spare = tries < TRIES_WITH_LIKE_SPARES
                        ? fl_random_below(&random, FL_LIKE_SPARES)
                        : FL_LIKE_SPARES + fl_random_below(&random, FL_SPARES - FL_LIKE_SPARES);
    return (fl_substitute){
        .pick = {epoch->list->spare(epoch->list, step, spare), fl_random_bits(&random)},
        .is_fair_sample = true};
}

/* Returns the rows that all ranks together take in the first `steps` steps. */
static int64_t rows_in_steps(const fl_epoch *epoch, int64_t steps) {
    if (steps == 0)
        return 0;
    int64_t world_size = epoch->order.world_size;
    fl_span last = rank_slice(epoch, steps - 1, world_size - 1);
    return taken_before(epoch, steps - 1) * world_size + last.start + last.length;
}

static fl_position position_after(const fl_epoch *epoch, int64_t steps) {
    fl_position position = epoch->from;
    int64_t rows = rows_in_steps(epoch, steps);
    position.rows += rows;
    if (position.world_spans.count > 0) {
        fl_world_span *current = &position.world_spans.items[position.world_spans.count - 1];
        current->rows += rows / current->world_size;
        current->longer_lanes = rows % current->world_size;
        position.world_spans.count -= fl_world_span_rows(*current) == 0;
    }
    return position;
}

static fl_position end_of(const fl_epoch *epoch) {
    if (!fl_order_can_be_lengthened(&epoch->order))
        return (fl_position){.epoch = epoch->from.epoch + 1};
    fl_position end = position_after(epoch, fl_epoch_steps(epoch));
    end.is_end = true;
    return end;
}

void fl_epoch_position(const fl_epoch *epoch, int64_t steps, fl_position *out) {
    if (steps == fl_epoch_steps(epoch) && steps > 0) {
        *out = end_of(epoch);
    } else if (epoch->list) {
        *out = epoch->from;
        epoch->list->advance(epoch->list, steps, out);
    } else {
        *out =
            steps == 0 && epoch->previous_end ? *epoch->previous_end : position_after(epoch, steps);
    }
}

fl_status fl_epoch_count_sources(const fl_epoch *epoch, int64_t steps, int64_t *given,
                                 fl_error *error) {
    int64_t rows = epoch->from.rows + rows_in_steps(epoch, steps);
    const fl_streams *streams = epoch->unread_rows.streams;
    return streams ? fl_streams_count(streams, rows, given, error)
                   : fl_timetable_count(epoch->sequence.items[0].timetable, rows, given, error);
}
