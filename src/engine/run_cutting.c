/* Cuts the rows of a round into runs. How they are cut changes only speed. */
#include "base/numbers.h"
#include "engine/reads/claims.h"
#include "engine/run.h"

/* Returns a number that is equal for rows that can be in one run. */
static int64_t place_of(const fl_job *job, int64_t slot) {
    const fl_row *row = &job->rows[slot];
    const fl_plan *plan = job->settings->plan;
    int64_t stage = row->next_operation - FL_AT_SOURCE;
    return (stage * plan->dataset->leaves + row->location.leaf) * plan->most_block_sets +
           (row->next_operation == FL_AT_SOURCE ? row->block_set : 0);
}

/* This is a radix sort, because qsort would cost a mix more than all its other work on a row. */
static void sort_by_place(fl_job *job, int64_t count) {
    enum { DIGIT_BITS = 7, DIGITS = 1 << DIGIT_BITS };
    int64_t *unsorted = job->row_numbers, bits = 1;
    for (int shift = 0; bits >> shift > 0; shift += DIGIT_BITS) {
        int64_t next[DIGITS + 1] = {0};
        for (int64_t i = 0; i < count; i++) {
            unsorted[i] = job->slots[i];
            int64_t place = place_of(job, unsorted[i]);
            bits |= place;
            next[(place >> shift) % DIGITS + 1]++;
        }
        for (int digit = 0; digit < DIGITS; digit++)
            next[digit + 1] += next[digit];
        for (int64_t i = 0; i < count; i++)
            job->slots[next[(place_of(job, unsorted[i]) >> shift) % DIGITS]++] = unsorted[i];
    }
}

/* A substitute is out of order, and a group's state takes memory, so neither case joins a group. */
static int64_t affinity_group_of(const fl_job *job, int64_t slot) {
    const fl_route *route = fl_job_route(job, slot);
    const fl_row *row = &job->rows[slot];
    bool joins = route->has_affinity && row->next_operation == FL_AT_SOURCE &&
                 row->substitutes == 0 && !job->row_by_row;
    return joins ? route->source->class->affinity_group(route->source, row->location.row)
                 : FL_NO_AFFINITY;
}

static bool is_still_light(const fl_job *job, int64_t slot) {
    return fl_job_route(job, slot)->starts_light && job->rows[slot].next_operation == FL_AT_SOURCE;
}

/* Returns true if the run that starts with the row in this slot is a bundle. */
static bool starts_bundle(const fl_job *job, int64_t slot, int64_t group) {
    const fl_route *route = fl_job_route(job, slot);
    return (route->is_heavy || route->shares_inputs) && !is_still_light(job, slot) &&
           !route->has_row_executor && group == FL_NO_AFFINITY;
}

/* Returns the most rows that a run may have if it starts with the row in this slot. */
static int64_t most_rows(const fl_job *job, int64_t slot, int64_t group) {
    const fl_route *route = fl_job_route(job, slot);
    if (job->row_by_row)
        return 1;
    if (starts_bundle(job, slot, group))
        return fl_bundle_rows(&job->settings->row_times[job->rows[slot].location.leaf],
                              job->bundle_limits);
    /* Steps can share their work on an input only while the run stays on that one row. */
    if (route->shares_inputs && !is_still_light(job, slot))
        return 1;
    return route->has_row_executor ? fl_rows_in_call(job->settings->call_size, job->row_count)
                                   : FL_ROWS_IN_LIGHT_RUN;
}

/* Returns how many of these rows a bundle can take without reading too much at once. */
static int64_t rows_within_bytes(const fl_job *job, const int64_t *slots, int64_t count) {
    int64_t rows = 0, bytes = 0;
    while (rows < count &&
           (bytes += fl_row_own_bytes(job, slots[rows])) <= job->bundle_limits.bytes)
        rows++;
    return fl_max(rows, 1);
}

/* Returns the length of the run that starts at item `first` of the `count` in `job->slots`. */
static int64_t run_length(const fl_job *job, int64_t first, int64_t count) {
    const int64_t *slots = job->slots + first;
    int64_t place = place_of(job, slots[0]), group = affinity_group_of(job, slots[0]);
    int64_t length = 1, most = fl_min(most_rows(job, slots[0], group), count - first);
    while (length < most && place_of(job, slots[length]) == place &&
           affinity_group_of(job, slots[length]) == group)
        length++;
    return length > 1 && starts_bundle(job, slots[0], group) ? rows_within_bytes(job, slots, length)
                                                             : length;
}

static fl_run make_run(fl_job *job, int64_t first, int64_t count) {
    int64_t slot = job->slots[first], first_claim = first * job->settings->plan->most_ranges;
    const fl_route *route = fl_job_route(job, slot);
    int next = job->rows[slot].next_operation;
    bool at_source = next == FL_AT_SOURCE;
    int ranges = at_source ? route->ranges : fl_operation_reads(fl_route_operation(route, next));
    bool in_one_block_set = at_source && route->goes_by_block_set;
    return (fl_run){
        .job = job,
        .route = route,
        .next_operation = next,
        .executor = at_source ? FL_ENGINE_THREADS : fl_route_operation(route, next)->executor,
        .count = count,
        .slots = job->slots + first,
        .row_numbers = job->row_numbers + first,
        .ranges = ranges,
        .in_one_block_set = in_one_block_set,
        .claim_count = (in_one_block_set ? 1 : count) * ranges,
        .claims = job->claims + first_claim,
        .bytes = job->bytes + first_claim,
        .affinity_group = affinity_group_of(job, slot),
    };
}

fl_status fl_job_cut_runs(fl_job *job, int64_t count, bool as_one, fl_error *error) {
    const fl_plan *plan = job->settings->plan;
    if (!as_one && (plan->dataset->leaves * plan->most_block_sets > 1 || plan->keeps_rows))
        sort_by_place(job, count);
    /* The size of a bundle can change at any moment, so each length is found only once. */
    int64_t runs = 0, *lengths = job->row_numbers;
    for (int64_t first = 0; first < count; first += lengths[runs++])
        lengths[runs] = as_one ? count : run_length(job, first, count);
    FL_TRY(fl_buffer_create(job->settings->budget, runs * (int64_t)sizeof(fl_run),
                            &job->run_storage, error));
    job->runs = (fl_run *)job->run_storage->data;
    for (int64_t first = 0; first < count; first += lengths[job->run_count++]) {
        fl_run *run = &job->runs[job->run_count];
        *run = make_run(job, first, lengths[job->run_count]);
        run->is_bundle = !as_one && starts_bundle(job, run->slots[0], run->affinity_group);
        fl_run_classify_claims(run);
    }
    return FL_OK;
}
