/* Batches of one size. The steps depend only on how many rows are left. A saved position therefore
 * needs no batch size, and a resumed epoch takes the very steps that it would have taken. */
#include <stdlib.h>

#include "order/batching.h"

typedef struct fixed_batching {
    fl_batching base;
    int64_t rows; /* The rows that are left, over all ranks. */
    int64_t batch_size, world_size;
    fl_tail tail;
    /* The last step would have fewer rows than there are ranks, so the step before it gives up half
     * of its rows. */
    bool evens_last_steps;
} fixed_batching;

static int64_t taken_before(const fl_batching *batching, int64_t step) {
    const fixed_batching *self = (const fixed_batching *)batching;
    bool follows_half_step = self->evens_last_steps && step == batching->steps - 1;
    return step * self->batch_size - (follows_half_step ? self->batch_size / 2 : 0);
}

static fl_span rank_rows(const fl_batching *batching, int64_t step, int64_t rank) {
    const fixed_batching *self = (const fixed_batching *)batching;
    bool takes_rest = step >= batching->steps - 1 && self->tail != FL_TAIL_DROP;
    int64_t start = self->world_size * taken_before(batching, step);
    int64_t end = takes_rest ? self->rows : self->world_size * taken_before(batching, step + 1);
    return fl_split_part(end - start, self->world_size, rank);
}

static int64_t padded_rows(const fl_batching *batching, int64_t real_rows) {
    const fixed_batching *self = (const fixed_batching *)batching;
    return self->tail == FL_TAIL_PAD ? self->batch_size : fl_max(real_rows, 1);
}

fl_status fl_fixed_batching_create(const fl_order *order, int64_t rows_done, fl_batching **out,
                                   fl_error *error) {
    int64_t rows = order->rows - rows_done, per_step = order->world_size * order->batch_size;
    int64_t tail = rows % per_step;
    int64_t steps = rows / per_step + (tail > 0 && order->tail != FL_TAIL_DROP);
    bool is_short = order->tail == FL_TAIL_SPREAD && tail > 0 && tail < order->world_size;
    bool repeats_rows = is_short && (steps == 1 || order->batch_size == 1);
    if (repeats_rows && rows_done == 0)
        return fl_refuse_empty_batch(rows, order->world_size, steps, error);
    fixed_batching *self = malloc(sizeof *self);
    if (!self)
        return FL_OUT_OF_MEMORY(error);
    *self = (fixed_batching){
        .base = {.steps = steps,
                 .repeated_rows = repeats_rows ? order->world_size - tail : 0,
                 .taken_before = taken_before,
                 .rank_rows = rank_rows,
                 .padded_rows = padded_rows},
        .rows = rows,
        .batch_size = order->batch_size,
        .world_size = order->world_size,
        .tail = order->tail,
        .evens_last_steps = is_short && !repeats_rows,
    };
    *out = &self->base;
    return FL_OK;
}

int64_t fl_order_most_rows(const fl_order *order) {
    if (order->bucketing.buckets)
        return order->bucketing.most_rows;
    return order->tail == FL_TAIL_PAD
               ? order->batch_size
               : fl_clamp(fl_divide_up(order->rows, order->world_size), 1, order->batch_size);
}
