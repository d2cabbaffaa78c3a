/* Cuts the rows of a round into runs. How they are cut changes only speed. */
#include "base/numbers.h"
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

/* Returns the most rows that a run may have if it starts with the row in this slot. */
static int64_t most_rows(const fl_job *job, int64_t slot, int64_t group) {
    const fl_route *route = fl_job_route(job, slot);
    bool is_still_light = route->starts_light && job->rows[slot].next_operation == FL_AT_SOURCE;
    /* Steps can share their work on an input only while the run stays on that one row. */
    if (job->row_by_row || (route->shares_inputs && !is_still_light))
        return 1;
    if (route->has_row_executor)
        return fl_rows_in_call(job->settings->call_size, job->row_count);
    return route->is_heavy && !is_still_light && group == FL_NO_AFFINITY ? 1 : FL_ROWS_IN_LIGHT_RUN;
}

/* Returns the length of the run that starts at item `first` of the `count` in `job->slots`. */
static int64_t run_length(const fl_job *job, int64_t first, int64_t count) {
    const int64_t *slots = job->slots + first;
    int64_t place = place_of(job, slots[0]), group = affinity_group_of(job, slots[0]);
    int64_t length = 1, most = fl_min(most_rows(job, slots[0], group), count - first);
    while (length < most && place_of(job, slots[length]) == place &&
           affinity_group_of(job, slots[length]) == group)
        length++;
    return length;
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
    int64_t runs = 0;
    for (int64_t first = 0; first < count; runs++)
        first += as_one ? count : run_length(job, first, count);
    FL_TRY(fl_buffer_create(job->settings->budget, runs * (int64_t)sizeof(fl_run),
                            &job->run_storage, error));
    job->runs = (fl_run *)job->run_storage->data;
    for (int64_t first = 0; first < count; first += job->runs[job->run_count++].count)
        job->runs[job->run_count] =
            make_run(job, first, as_one ? count : run_length(job, first, count));
    return FL_OK;
}
