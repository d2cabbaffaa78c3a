#include "order/buckets/cuts.h"

#include <stdlib.h>

#include "order/split.h"

typedef struct cutter {
    const fl_buckets *buckets;
    const fl_bucket_terms *terms;
    const int64_t *starts;
    int64_t rows, ranks;
    int64_t least_steps; /* As in the terms, but no more than the rows can fill. */
    fl_cuts *cuts;
} cutter;

int64_t fl_bucket_capacity(const fl_buckets *buckets, const fl_bucket_terms *terms,
                           const int64_t *shape) {
    const fl_size_limit *limit = &terms->limit;
    if (limit->values == 0)
        return terms->batch_size;
    int64_t padded[FL_MAX_DIMS];
    for (int axis = 0; axis < FL_MAX_DIMS; axis++)
        padded[axis] = fl_round_up(shape[axis], limit->axes >> axis & 1 ? limit->multiple : 1);
    return fl_clamp(limit->values / fl_buckets_size(buckets, padded), 1, terms->batch_size);
}

/* With a size limit, batches differ in rows anyway, so a short one is kept. */
static bool needs_full_batches(const fl_bucket_terms *terms) {
    return terms->tail == FL_TAIL_DROP && terms->limit.values == 0;
}

/* These rows come off the end of the epoch's sequence, which is shuffled. The end of the line would
 * be the smallest rows in every epoch. */
int64_t fl_cuts_dropped_rows(const fl_buckets *buckets, const fl_bucket_terms *terms,
                             int64_t rows) {
    if (!needs_full_batches(terms))
        return terms->tail == FL_TAIL_DROP ? rows % terms->world_size : 0;
    return buckets->are_exact ? 0 : rows % (terms->world_size * terms->batch_size);
}

static void add_cut(fl_vector *cuts, int64_t start, int64_t rows) {
    fl_vector_add(cuts, &(fl_cut){.start = (uint32_t)start, .rows = (uint32_t)rows},
                  sizeof(fl_cut));
}

/* ---- Graded buckets */

static int64_t rows_in_full_step(const cutter *self, const int64_t *shape) {
    return self->ranks * fl_bucket_capacity(self->buckets, self->terms, shape);
}

/* Returns the most rows that a step can take from `start`, which is a place in this bucket. */
static int64_t longest_step(const cutter *self, int64_t bucket, int64_t start) {
    fl_bucket covered = self->buckets->items[bucket];
    int64_t rows = rows_in_full_step(self, covered.shape);
    while (++bucket < self->buckets->count && start + rows > self->starts[bucket]) {
        if (self->starts[bucket] == self->starts[bucket + 1])
            continue;
        fl_buckets_enclose(self->buckets, covered.shape, self->buckets->items[bucket].shape);
        rows = rows_in_full_step(self, covered.shape);
        if (start + rows <= self->starts[bucket])
            return (self->starts[bucket] - start) / self->ranks * self->ranks;
    }
    return fl_min(rows, self->rows - start);
}

/* Splits up to `most` steps in two. It chooses the last steps in the line, because their batches
 * have the most rows. */
static void halve_steps(cutter *self, int64_t most) {
    fl_vector *steps = &self->cuts->steps, halved = {0};
    const fl_cut *items = steps->data;
    int64_t count = fl_cut_count(steps), first = count;
    while (first > 0 && most > 0)
        most -= items[--first].rows >= 2 * self->ranks;
    for (int64_t i = 0; i < count; i++) {
        int64_t half = i < first ? 0 : items[i].rows / self->ranks / 2 * self->ranks;
        if (half > 0)
            add_cut(&halved, items[i].start, half);
        add_cut(&halved, items[i].start + half, items[i].rows - half);
    }
    fl_vector_free(steps);
    *steps = halved;
}

/* Gives the last step a row for each rank, which it takes from the steps before it. A step with one
 * row for each rank is within any limit, and so is the front part of a step. */
static void fill_last_step(cutter *self) {
    fl_cut *items = self->cuts->steps.data;
    for (int64_t i = fl_cut_count(&self->cuts->steps) - 1, end = self->rows; i >= 0; i--) {
        items[i].start = (uint32_t)fl_min(items[i].start, end - self->ranks);
        items[i].rows = (uint32_t)(end - items[i].start);
        end = items[i].start;
    }
}

static void cut_graded(cutter *self) {
    fl_vector *steps = &self->cuts->steps;
    int64_t rows = 0;
    for (int64_t start = 0, bucket = 0; start < self->rows; start += rows) {
        while (self->starts[bucket + 1] <= start)
            bucket++;
        rows = longest_step(self, bucket, start);
        add_cut(steps, start, rows);
    }
    while (!steps->failed && fl_cut_count(steps) < self->least_steps)
        halve_steps(self, self->least_steps - fl_cut_count(steps));
    if (steps->failed || rows == 0 || rows >= self->ranks)
        return;
    if (self->terms->tail != FL_TAIL_PAD && fl_cut_count(steps) * self->ranks <= self->rows)
        fill_last_step(self);
    else
        self->cuts->idle_ranks = self->ranks - rows;
}

/* ---- Exact buckets */

/* How one bucket is divided. */
typedef struct portion {
    int64_t capacity, full_steps;
    int64_t leftover_rows, leftover_batches;
} portion;

/* The portions, and their sums. */
typedef struct division {
    portion *portions, *end;
    int64_t full_steps, leftover_rows, leftover_batches;
} division;

static void divide(const cutter *self, division *all) {
    for (int64_t bucket = 0; bucket < self->buckets->count; bucket++) {
        int64_t rows = self->starts[bucket + 1] - self->starts[bucket];
        int64_t capacity =
            fl_bucket_capacity(self->buckets, self->terms, self->buckets->items[bucket].shape);
        int64_t left = rows % (self->ranks * capacity);
        if (needs_full_batches(self->terms))
            left -= left % capacity;
        portion *own = &all->portions[bucket];
        *own = (portion){capacity, rows / (self->ranks * capacity), left,
                         fl_divide_up(left, capacity)};
        all->full_steps += own->full_steps;
        all->leftover_rows += own->leftover_rows;
        all->leftover_batches += own->leftover_batches;
    }
}

/* Adds full steps to the leftovers, so that those can be split into more batches. It takes at least
 * `wanted` steps if it can, and goes on until there is a row for every batch. */
static void break_full_steps(cutter *self, division *all, int64_t wanted) {
    int64_t *steps = &self->cuts->leftover_steps;
    for (int64_t before = -1; before != all->full_steps;) {
        before = all->full_steps;
        for (portion *own = all->portions; own < all->end; own++) {
            if (wanted <= 0 && all->leftover_rows >= *steps * self->ranks)
                return;
            if (own->full_steps == 0 || own->capacity == 1)
                continue;
            own->full_steps--;
            own->leftover_rows += self->ranks * own->capacity;
            own->leftover_batches += self->ranks;
            all->full_steps--;
            all->leftover_rows += self->ranks * own->capacity;
            all->leftover_batches += self->ranks;
            ++*steps;
            wanted--;
        }
    }
}

/* Makes a batch for each rank at each leftover step. Large batches are split before small ones. */
static void split_leftovers(cutter *self, division *all) {
    int64_t missing = self->cuts->leftover_steps * self->ranks - all->leftover_batches;
    for (int64_t most_rows = self->terms->batch_size; missing > 0 && most_rows > 1;) {
        most_rows = most_rows * 3 / 4;
        for (portion *own = all->portions; own < all->end; own++) {
            int64_t batches = fl_divide_up(own->leftover_rows, most_rows);
            int64_t more = fl_clamp(batches - own->leftover_batches, 0, missing);
            own->leftover_batches += more;
            missing -= more;
        }
    }
    self->cuts->idle_ranks = missing;
}

static void list_portion(cutter *self, const portion *own, int64_t start) {
    int64_t rows_in_step = self->ranks * own->capacity;
    for (int64_t step = 0; step < own->full_steps; step++, start += rows_in_step)
        add_cut(&self->cuts->steps, start, rows_in_step);
    for (int64_t batch = 0; batch < own->leftover_batches; batch++) {
        fl_span part = fl_split_part(own->leftover_rows, own->leftover_batches, batch);
        add_cut(&self->cuts->leftovers, start + part.start, part.length);
    }
}

static fl_status cut_exact(cutter *self, fl_error *error) {
    division all = {.portions = calloc((size_t)self->buckets->count, sizeof(portion))};
    if (!all.portions)
        return FL_OUT_OF_MEMORY(error);
    all.end = all.portions + self->buckets->count;
    divide(self, &all);
    if (needs_full_batches(self->terms)) {
        self->cuts->leftover_steps = all.leftover_batches / self->ranks;
    } else {
        int64_t needed = fl_divide_up(all.leftover_batches, self->ranks);
        int64_t extra = fl_max(self->least_steps - all.full_steps - needed, 0);
        self->cuts->leftover_steps = needed + extra;
        break_full_steps(self, &all, extra);
        split_leftovers(self, &all);
    }
    for (int64_t bucket = 0; bucket < self->buckets->count; bucket++)
        list_portion(self, &all.portions[bucket], self->starts[bucket]);
    free(all.portions);
    return FL_OK;
}

fl_status fl_cuts_init(const fl_buckets *buckets, const fl_bucket_terms *terms,
                       const int64_t *starts, fl_cuts *out, fl_error *error) {
    int64_t rows = starts[buckets->count];
    cutter self = {.buckets = buckets,
                   .terms = terms,
                   .starts = starts,
                   .rows = rows,
                   .ranks = terms->world_size,
                   .least_steps = fl_min(terms->least_steps, rows / terms->world_size),
                   .cuts = out};
    if (buckets->are_exact)
        FL_TRY(cut_exact(&self, error));
    else
        cut_graded(&self);
    FL_TRY(fl_vector_check(&out->steps, error));
    return fl_vector_check(&out->leftovers, error);
}

void fl_cuts_free(fl_cuts *cuts) {
    fl_vector_free(&cuts->steps);
    fl_vector_free(&cuts->leftovers);
    *cuts = (fl_cuts){0};
}
