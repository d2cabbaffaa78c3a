#include "order/buckets/steps.h"

#include <math.h>
#include <stdlib.h>

#include "base/hash.h"
#include "order/buckets/layout.h"

static fl_bucket_terms terms_of(const fl_order *order) {
    return (fl_bucket_terms){.world_size = order->world_size,
                             .batch_size = order->batch_size,
                             .tail = order->tail,
                             .limit = order->bucketing.limit,
                             .least_steps = order->bucketing.least_steps};
}

/* The caller must free the sequence and the rows, even on failure. */
static fl_status sort_epoch(const fl_order *order, int64_t epoch, fl_sequence *sequence,
                            fl_sorted_rows *rows, fl_error *error) {
    fl_shuffling how = {.shuffle = order->shuffle,
                        .seed = order->seed,
                        .epoch = epoch,
                        .lanes = 1,
                        .window = order->window};
    FL_TRY(fl_sequence_init(sequence, order->tree, &how, error));
    return fl_sorted_rows_init(rows, order->bucketing.buckets, sequence, order->rows, error);
}

/* ---- Planning for all epochs */

/* Returns the most rows that any batch can have. A batch starts in one bucket and may run on into
 * later buckets, so the rows of those buckets limit it too. */
static int64_t find_most_rows(const fl_order *order, const fl_bucket_terms *terms) {
    const fl_buckets *buckets = order->bucketing.buckets;
    int64_t most = 1, ids = 0;
    for (const fl_bucket *bucket = buckets->items + buckets->count; bucket-- > buckets->items;) {
        ids += bucket->ids;
        int64_t rows = order->bucketing.rows_repeat ? order->rows : fl_min(ids, order->rows);
        most = fl_max(most, fl_min(fl_bucket_capacity(buckets, terms, bucket->shape), rows));
    }
    return terms->tail == FL_TAIL_PAD && terms->limit.values == 0 ? terms->batch_size : most;
}

static fl_status count_first_epoch(const fl_order *order, const fl_bucket_terms *terms,
                                   int64_t *starts, fl_error *error) {
    const fl_buckets *buckets = order->bucketing.buckets;
    if (!order->bucketing.rows_vary) {
        for (int64_t bucket = 0; bucket < buckets->count; bucket++)
            starts[bucket + 1] = starts[bucket] + buckets->items[bucket].ids;
        return FL_OK;
    }
    fl_sequence sequence = {0};
    fl_sorted_rows rows = {0};
    fl_status status = sort_epoch(order, 0, &sequence, &rows, error);
    if (status == FL_OK)
        fl_sorted_rows_count(&rows, terms, starts);
    free(rows.bucket_at);
    fl_sequence_free(&sequence);
    return status;
}

/* Returns how many extra steps another epoch may need, if it has another sample of the rows. A row
 * uses one part in `capacity` of a batch, and the sum of those parts varies by chance. So does the
 * unused part of each exact bucket's last batch. The margin is over four standard deviations of the
 * difference between two epochs. */
static int64_t margin_for_chance(const fl_buckets *buckets, const fl_bucket_terms *terms,
                                 const int64_t *starts) {
    double sum = 0, squares = 0, largest = 0, rows = (double)starts[buckets->count];
    for (int64_t bucket = 0; bucket < buckets->count; bucket++) {
        double part = 1 / (double)fl_bucket_capacity(buckets, terms, buckets->items[bucket].shape);
        sum += part * (double)(starts[bucket + 1] - starts[bucket]);
        squares += part * part * (double)(starts[bucket + 1] - starts[bucket]);
        largest = fmax(largest, part);
    }
    /* The largest rows may be so rare that this epoch has none. */
    double rarest = largest - sum / rows,
           variance = fmax(squares - sum * sum / rows, 0) + rarest * rarest;
    double last_batches = buckets->are_exact ? fmin((double)buckets->count, rows) : 1;
    double batches = 6 * sqrt(variance) + fmin(last_batches, 3 * sqrt(last_batches));
    return (int64_t)ceil(batches / (double)terms->world_size);
}

/* Trainers ask for the length once, so every epoch should have the same number of steps. */
static fl_status choose_least_steps(fl_order *order, fl_bucket_terms terms, fl_error *error) {
    const fl_buckets *buckets = order->bucketing.buckets;
    int64_t *starts = calloc((size_t)buckets->count + 1, sizeof *starts);
    if (!starts)
        return FL_OUT_OF_MEMORY(error);
    /* Dropping a few rows never adds a step along one axis, but it can where there are several. */
    bool may_need_more =
        order->bucketing.rows_vary || (!buckets->are_exact && buckets->shapes.ndim > 1 &&
                                       fl_cuts_dropped_rows(buckets, &terms, order->rows) > 0);
    terms.tail = FL_TAIL_SPREAD;
    terms.least_steps = 0;
    fl_cuts cuts = {0};
    fl_status status = count_first_epoch(order, &terms, starts, error);
    if (status == FL_OK)
        status = fl_cuts_init(buckets, &terms, starts, &cuts, error);
    if (status == FL_OK) {
        int64_t margin = may_need_more ? margin_for_chance(buckets, &terms, starts) : 0;
        order->bucketing.least_steps = fl_min(fl_cuts_steps(&cuts) + margin, order->rows);
    }
    fl_cuts_free(&cuts);
    free(starts);
    return status;
}

fl_status fl_bucketing_plan(fl_order *order, fl_error *error) {
    if (order->tree->phases && fl_phase_at(order->tree->phases, order->rows - 1) > 0)
        return FL_REFUSE(error,
                         "bucket_by takes each batch from all over the epoch, so the weights "
                         "of its mix cannot change; make a mix and a loader for each phase");
    fl_bucket_terms terms = terms_of(order);
    order->bucketing.most_rows = find_most_rows(order, &terms);
    order->bucketing.least_steps = 0;
    /* Without a size limit, graded buckets take as many steps as no buckets would, and
     * FL_TAIL_DROP allows no batch to be split. */
    if (terms.limit.values == 0 &&
        (!order->bucketing.buckets->are_exact || terms.tail == FL_TAIL_DROP))
        return FL_OK;
    return choose_least_steps(order, terms, error);
}

/* ---- One epoch's list */

typedef struct bucketed_steps {
    fl_step_list base;
    fl_buckets *buckets;
    int64_t rank;
    fl_sequence sequence;
    fl_step_layout layout;
    /* The steps of the layout that were taken before the list starts. If there are any, the list
     * continues the position's last span. */
    int64_t steps_taken;
    uint32_t *rows_before; /* For each step of the layout, the rows that the earlier ones take. */
} bucketed_steps;

/* An idle rank repeats a busy rank's batch. The repeated rows may be trained on, so the idle ranks
 * spread their choices over the busy ranks. */
static fl_places find_batch(const bucketed_steps *self, int64_t step) {
    const fl_step_layout *layout = &self->layout;
    fl_places own = fl_step_layout_batch(layout, self->steps_taken + step, self->rank);
    if (own.count > 0)
        return own;
    int64_t lender = self->rank % (layout->terms.world_size - layout->cuts.idle_ranks);
    return fl_step_layout_batch(layout, self->steps_taken + step, lender);
}

static fl_batch_size size(const fl_step_list *list, int64_t step) {
    const bucketed_steps *self = (const bucketed_steps *)list;
    const fl_bucket_terms *terms = &self->layout.terms;
    step += self->steps_taken;
    int64_t real_rows = fl_step_layout_batch(&self->layout, step, self->rank).count;
    if (terms->tail == FL_TAIL_PAD && terms->limit.values == 0)
        return (fl_batch_size){terms->batch_size, real_rows};
    /* Rank 0 has the most rows of a step that is dealt to the ranks in turn. */
    if (terms->tail == FL_TAIL_PAD && step < fl_cut_count(&self->layout.cuts.steps))
        return (fl_batch_size){fl_step_layout_batch(&self->layout, step, 0).count, real_rows};
    return (fl_batch_size){fl_max(real_rows, 1), real_rows};
}

static fl_pick pick_at(const bucketed_steps *self, int64_t place) {
    fl_pick pick;
    fl_position_run position = {self->layout.positions[place], 1, &(uint8_t){0}};
    fl_sequence_pick(&self->sequence, position, &pick);
    return pick;
}

static void pick(const fl_step_list *list, int64_t step, fl_pick *picks) {
    const bucketed_steps *self = (const bucketed_steps *)list;
    fl_places batch = find_batch(self, step);
    for (int64_t i = 0, rows = size(list, step).rows; i < rows; i++)
        picks[i] = i < batch.count ? pick_at(self, batch.first + i * batch.stride)
                                   : picks[i - batch.count];
}

/* The first FL_LIKE_SPARES spares come from the buckets of the batch's own rows, so a batch that
 * uses them stays within its size limit. */
static int64_t spare(const fl_step_list *list, int64_t step, int64_t number) {
    const bucketed_steps *self = (const bucketed_steps *)list;
    const int64_t *starts = self->layout.starts;
    fl_places batch = find_batch(self, step);
    int64_t first = 0, last = self->buckets->count - 1;
    if (number < FL_LIKE_SPARES) {
        first = fl_find_start(starts, self->buckets->count, batch.first);
        last = fl_find_start(starts, self->buckets->count,
                             batch.first + (batch.count - 1) * batch.stride);
    }
    fl_random random = {
        fl_hash(fl_hash(self->sequence.key, (uint64_t)batch.first), (uint64_t)number)};
    return pick_at(self, starts[first] + fl_random_below(&random, starts[last + 1] - starts[first]))
        .id;
}

static void advance(const fl_step_list *list, int64_t steps, fl_position *position) {
    const bucketed_steps *self = (const bucketed_steps *)list;
    if (steps == 0)
        return;
    const uint32_t *rows_before = self->rows_before + self->steps_taken;
    position->rows += rows_before[steps] - rows_before[0];
    fl_bucket_spans *spans = &position->bucket_spans;
    spans->count += self->steps_taken == 0;
    spans->items[spans->count - 1] =
        (fl_bucket_span){self->layout.terms, self->steps_taken + steps};
}

static void destroy(fl_step_list *list) {
    bucketed_steps *self = (bucketed_steps *)list;
    fl_buckets_release(self->buckets);
    fl_sequence_free(&self->sequence);
    fl_step_layout_free(&self->layout);
    free(self->rows_before);
    free(self);
}

/* ---- Making the list */

static fl_status check_whole_epoch(const fl_cuts *cuts, const fl_bucket_terms *terms, int64_t rows,
                                   fl_error *error) {
    int64_t steps = fl_cuts_steps(cuts);
    if (steps == 0)
        return FL_REFUSE(error,
                         "drop_last=True would drop all %lld rows, since their buckets cannot give "
                         "every rank a full batch; lower batch_size or pass pad_last=True instead",
                         (long long)rows);
    if (cuts->idle_ranks > 0 && terms->tail == FL_TAIL_SPREAD)
        return fl_refuse_empty_batch(rows, terms->world_size, steps, error);
    return FL_OK;
}

static fl_status count_whole_epoch(bucketed_steps *self, const fl_sorted_rows *rows,
                                   const fl_bucket_terms *terms, fl_error *error) {
    int64_t *starts = calloc((size_t)self->buckets->count + 1, sizeof *starts);
    if (!starts)
        return FL_OUT_OF_MEMORY(error);
    fl_sorted_rows_count(rows, terms, starts);
    fl_cuts cuts = {0};
    fl_status status = fl_cuts_init(self->buckets, terms, starts, &cuts, error);
    if (status == FL_OK)
        status = check_whole_epoch(&cuts, terms, rows->count, error);
    self->base.steps_in_whole_epoch = fl_cuts_steps(&cuts);
    fl_cuts_free(&cuts);
    free(starts);
    return status;
}

static fl_status skip_span(const fl_bucket_span *span, fl_sorted_rows *rows, fl_error *error) {
    fl_step_layout layout = {0};
    fl_status status = fl_step_layout_init(&layout, rows, &span->terms, error);
    if (status == FL_OK && span->steps >= fl_cuts_steps(&layout.cuts))
        status = FL_DAMAGED_POSITION(error);
    if (status == FL_OK)
        fl_step_layout_mark(&layout, span->steps, rows);
    fl_step_layout_free(&layout);
    return status;
}

static bool continues(const fl_bucket_terms *span, const fl_bucket_terms *terms) {
    return span->world_size == terms->world_size && span->batch_size == terms->batch_size &&
           span->tail == terms->tail &&
           memcmp(&span->limit, &terms->limit, sizeof terms->limit) == 0;
}

/* Lays out the span that the list belongs to. If the terms have not changed, the list continues the
 * position's last span. Otherwise it starts a new span. */
static fl_status lay_out(bucketed_steps *self, const fl_bucket_spans *spans, fl_bucket_terms terms,
                         fl_sorted_rows *rows, fl_error *error) {
    int finished = spans->count;
    if (finished > 0 && continues(&spans->items[finished - 1].terms, &terms)) {
        finished--;
        terms = spans->items[finished].terms;
        self->steps_taken = spans->items[finished].steps;
    } else if (finished == FL_MAX_WORLD_SPANS) {
        const fl_bucket_terms *last = &spans->items[finished - 1].terms;
        return FL_REFUSE(error,
                         "the world size or the batch size has changed %d times in this epoch, "
                         "which is the limit; finish it on %lld ranks with batch_size=%lld, or go "
                         "on to the next with set_epoch",
                         finished - 1, (long long)last->world_size, (long long)last->batch_size);
    } else if (finished > 0) {
        terms.least_steps = 0;
    }
    for (int span = 0; span < finished; span++)
        FL_TRY(skip_span(&spans->items[span], rows, error));
    return fl_step_layout_init(&self->layout, rows, &terms, error);
}

/* `rows_taken` is how many rows the position says that the layout's earlier steps took. */
static fl_status count_steps(bucketed_steps *self, int64_t rows_taken, fl_error *error) {
    const fl_step_layout *layout = &self->layout;
    int64_t steps = fl_cuts_steps(&layout->cuts);
    self->rows_before = calloc((size_t)steps + 1, sizeof *self->rows_before);
    if (!self->rows_before)
        return FL_OUT_OF_MEMORY(error);
    for (int64_t step = 0; step < steps; step++)
        self->rows_before[step + 1] =
            self->rows_before[step] + (uint32_t)fl_step_layout_rows(layout, step);
    if (self->steps_taken >= fl_max(steps, 1) || self->rows_before[self->steps_taken] != rows_taken)
        return FL_DAMAGED_POSITION(error);
    self->base.steps = steps - self->steps_taken;
    self->base.repeated_rows = layout->terms.tail == FL_TAIL_SPREAD ? layout->cuts.idle_ranks : 0;
    return FL_OK;
}

static fl_status build(bucketed_steps *self, const fl_order *order, const fl_position *from,
                       fl_sorted_rows *rows, fl_error *error) {
    fl_bucket_terms terms = terms_of(order);
    FL_TRY(sort_epoch(order, from->epoch, &self->sequence, rows, error));
    FL_TRY(count_whole_epoch(self, rows, &terms, error));
    FL_TRY(lay_out(self, &from->bucket_spans, terms, rows, error));
    return count_steps(self, from->rows - (rows->count - rows->unread), error);
}

fl_status fl_bucketed_steps_create(const fl_order *order, const fl_position *from,
                                   fl_step_list **out, fl_error *error) {
    bucketed_steps *self = calloc(1, sizeof *self);
    if (!self)
        return FL_OUT_OF_MEMORY(error);
    self->base = (fl_step_list){
        .size = size, .pick = pick, .spare = spare, .advance = advance, .destroy = destroy};
    self->buckets = fl_buckets_retain(order->bucketing.buckets);
    self->rank = order->rank;
    fl_sorted_rows rows = {0};
    fl_status status = build(self, order, from, &rows, error);
    free(rows.bucket_at);
    if (status == FL_OK)
        *out = &self->base;
    else
        destroy(&self->base);
    return status;
}
