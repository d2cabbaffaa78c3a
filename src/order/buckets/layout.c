#include "order/buckets/layout.h"

#include <stdlib.h>

#include "base/hash.h"

/* ---- Sorting rows into buckets */

fl_status fl_sorted_rows_init(fl_sorted_rows *out, const fl_buckets *buckets,
                              const fl_sequence *sequence, int64_t count, fl_error *error) {
    uint32_t *bucket_at = calloc((size_t)count, sizeof *bucket_at);
    if (!bucket_at)
        return FL_OUT_OF_MEMORY(error);
    for (int64_t first = 0; first < count; first += FL_LONGEST_POSITION_RUN) {
        uint8_t slots[FL_LONGEST_POSITION_RUN];
        for (int slot = 0; slot < FL_LONGEST_POSITION_RUN; slot++)
            slots[slot] = (uint8_t)slot;
        fl_pick picks[FL_LONGEST_POSITION_RUN];
        int64_t length = fl_min(count - first, FL_LONGEST_POSITION_RUN);
        fl_sequence_pick(sequence, (fl_position_run){first, length, slots}, picks);
        for (int64_t i = 0; i < length; i++)
            bucket_at[first + i] = fl_buckets_find(buckets, picks[i].id);
    }
    *out = (fl_sorted_rows){
        .buckets = buckets,
        .count = count,
        .unread = count,
        .bucket_at = bucket_at,
        .key = sequence->shuffle == FL_SHUFFLE_NONE ? 0 : fl_hash_text(sequence->key, "buckets")};
    return FL_OK;
}

int64_t fl_sorted_rows_count(const fl_sorted_rows *rows, const fl_bucket_terms *terms,
                             int64_t *starts) {
    int64_t buckets = rows->buckets->count, end = 0;
    memset(starts, 0, (size_t)(buckets + 1) * sizeof *starts);
    int64_t kept = rows->unread - fl_cuts_dropped_rows(rows->buckets, terms, rows->unread);
    for (; kept > 0; end++) {
        if (rows->bucket_at[end] == FL_ALREADY_READ)
            continue;
        starts[rows->bucket_at[end] + 1]++;
        kept--;
    }
    for (int64_t bucket = 0; bucket < buckets; bucket++)
        starts[bucket + 1] += starts[bucket];
    return end;
}

/* A counting sort. Each start serves as its bucket's next free place, and is then put back. */
static void put_in_line(fl_step_layout *layout, const fl_sorted_rows *rows) {
    int64_t *starts = layout->starts, end = fl_sorted_rows_count(rows, &layout->terms, starts);
    for (int64_t position = 0; position < end; position++)
        if (rows->bucket_at[position] != FL_ALREADY_READ)
            layout->positions[starts[rows->bucket_at[position]]++] = (uint32_t)position;
    memmove(starts + 1, starts, (size_t)rows->buckets->count * sizeof *starts);
    starts[0] = 0;
}

/* ---- Putting the steps in order */

/* A cut's time is the position of one of its rows, so no two cuts have the same time. */
static void set_times(const fl_step_layout *layout, fl_vector *cuts, uint64_t key) {
    fl_cut *items = cuts->data;
    for (int64_t i = 0; i < fl_cut_count(cuts); i++) {
        int64_t row = key ? (int64_t)(fl_hash(key, items[i].start) % items[i].rows) : 0;
        items[i].time = layout->positions[items[i].start + row];
    }
}

static int compare_times(const void *first, const void *second) {
    uint32_t a = ((const fl_cut *)first)->time, b = ((const fl_cut *)second)->time;
    return (a > b) - (a < b);
}

static int compare_starts(const void *first, const void *second) {
    uint32_t a = ((const fl_cut *)first)->start, b = ((const fl_cut *)second)->start;
    return (a > b) - (a < b);
}

/* Sorts groups of `width` cuts, each by its first. */
static void sort_groups(fl_vector *cuts, int64_t groups, int64_t width,
                        int (*compare)(const void *, const void *)) {
    if (groups > 0)
        qsort(cuts->data, (size_t)groups, (size_t)width * sizeof(fl_cut), compare);
}

/* The batches of a step are neighbours in the line, so that no rank has far more work than another.
 * If there are more batches than the steps need, those that come last in the sequence are dropped.
 */
static void order_leftovers(fl_step_layout *layout, bool has_shapes) {
    fl_cuts *cuts = &layout->cuts;
    int64_t ranks = layout->terms.world_size, count = fl_cut_count(&cuts->leftovers);
    sort_groups(&cuts->leftovers, count, 1, compare_times);
    count = fl_min(count, cuts->leftover_steps * ranks);
    if (!has_shapes)
        return;
    sort_groups(&cuts->leftovers, count, 1, compare_starts);
    sort_groups(&cuts->leftovers, count / ranks, ranks, compare_times);
}

fl_status fl_step_layout_init(fl_step_layout *out, const fl_sorted_rows *rows,
                              const fl_bucket_terms *terms, fl_error *error) {
    const fl_buckets *buckets = rows->buckets;
    out->terms = *terms;
    out->starts = calloc((size_t)buckets->count + 1, sizeof *out->starts);
    out->positions = calloc((size_t)rows->unread + 1, sizeof *out->positions);
    if (!out->starts || !out->positions)
        return FL_OUT_OF_MEMORY(error);
    put_in_line(out, rows);
    fl_cuts *cuts = &out->cuts;
    FL_TRY(fl_cuts_init(buckets, terms, out->starts, cuts, error));
    set_times(out, &cuts->steps, rows->key);
    set_times(out, &cuts->leftovers, rows->key);
    /* The end of a line of graded buckets is the step that may be short, so it stays last. */
    sort_groups(&cuts->steps, fl_cut_count(&cuts->steps) - !buckets->are_exact, 1, compare_times);
    order_leftovers(out, buckets->shapes.ndim > 0);
    return FL_OK;
}

void fl_step_layout_free(fl_step_layout *layout) {
    free(layout->starts);
    free(layout->positions);
    fl_cuts_free(&layout->cuts);
}

/* ---- Looking up batches */

fl_places fl_step_layout_batch(const fl_step_layout *layout, int64_t step, int64_t rank) {
    const fl_cuts *cuts = &layout->cuts;
    int64_t ranks = layout->terms.world_size, leftover_step = step - fl_cut_count(&cuts->steps);
    if (leftover_step < 0) {
        fl_cut cut = ((const fl_cut *)cuts->steps.data)[step];
        return (fl_places){cut.start + rank, fl_split_part(cut.rows, ranks, rank).length, ranks};
    }
    int64_t batch = leftover_step * ranks + rank;
    if (batch >= fl_cut_count(&cuts->leftovers))
        return (fl_places){0};
    fl_cut cut = ((const fl_cut *)cuts->leftovers.data)[batch];
    return (fl_places){cut.start, cut.rows, 1};
}

int64_t fl_step_layout_rows(const fl_step_layout *layout, int64_t step) {
    const fl_cuts *cuts = &layout->cuts;
    if (step < fl_cut_count(&cuts->steps))
        return ((const fl_cut *)cuts->steps.data)[step].rows;
    int64_t rows = 0;
    for (int64_t rank = 0, more = 1; rank < layout->terms.world_size && more > 0; rank++)
        rows += more = fl_step_layout_batch(layout, step, rank).count;
    return rows;
}

void fl_step_layout_mark(const fl_step_layout *layout, int64_t steps, fl_sorted_rows *rows) {
    for (int64_t step = 0; step < steps; step++) {
        for (int64_t rank = 0; rank < layout->terms.world_size; rank++) {
            fl_places batch = fl_step_layout_batch(layout, step, rank);
            for (int64_t i = 0; i < batch.count; i++)
                rows->bucket_at[layout->positions[batch.first + i * batch.stride]] =
                    FL_ALREADY_READ;
            rows->unread -= batch.count;
        }
    }
}
