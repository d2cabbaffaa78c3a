#include "engine/reads/claims.h"

#include "base/numbers.h"

/* A whole object that a step has named counts as this many bytes, since its size is not known. */
#define USUAL_OBJECT_SIZE (256 * FL_KIB)

fl_range fl_route_range(const fl_route *route, int64_t row, int part) {
    return route->source->class->plan(route->source, route->read_columns[part], row,
                                      route->scattered);
}

fl_range fl_claim_range(const fl_run *run, int64_t claim) {
    int64_t row = run->job->rows[run->slots[claim / run->ranges]].location.row;
    return fl_route_range(run->route, row, (int)(claim % run->ranges));
}

static int64_t add_own_bytes(int64_t bytes, const fl_range *range) {
    bool is_own = range->object != FL_NO_OBJECT && range->block == FL_UNSHARED;
    return is_own ? fl_min(bytes + fl_min(range->length, FL_HUGE_SIZE), FL_HUGE_SIZE) : bytes;
}

void fl_run_classify_claims(fl_run *run) {
    for (int64_t i = 0; i < run->claim_count; i++) {
        fl_range range = run->next_operation == FL_AT_SOURCE
                             ? fl_claim_range(run, i)
                             : (fl_range){.length = USUAL_OBJECT_SIZE, .block = FL_UNSHARED};
        int64_t block = range.object == FL_NO_OBJECT ? FL_NOTHING_TO_READ : range.block;
        run->claims[i] = (fl_claim){.run = run, .block = block};
        run->bytes[i] = NULL;
        run->block_claims += block >= 0;
        run->own_claims += block == FL_UNSHARED;
        run->own_bytes = add_own_bytes(run->own_bytes, &range);
    }
}

int64_t fl_row_own_bytes(const fl_job *job, int64_t slot) {
    const fl_route *route = fl_job_route(job, slot);
    const fl_row *row = &job->rows[slot];
    if (row->next_operation != FL_AT_SOURCE)
        return fl_operation_reads(fl_route_operation(route, row->next_operation))
                   ? USUAL_OBJECT_SIZE
                   : 0;
    int64_t bytes = 0;
    for (int part = 0; part < route->ranges; part++) {
        fl_range range = fl_route_range(route, row->location.row, part);
        bytes = add_own_bytes(bytes, &range);
    }
    return bytes;
}

void fl_claim_fail(fl_run *run, int64_t claim, const fl_error *cause) {
    int64_t end = run->in_one_block_set ? run->count : claim / run->ranges + 1;
    for (int64_t row = claim / run->ranges; row < end; row++)
        fl_run_fail(run, row, true, cause);
}
