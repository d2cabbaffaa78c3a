/* A claim is one row's need for one range. A run's claims are listed row by row.
 *
 * A claim on a block goes to the fetcher (fetcher.h), which shares the block between runs. Any
 * other range is one of the run's own reads (own_reads.h). Nothing here needs the engine's lock. */
#pragma once

#include "engine/run.h"

/* Notes what each claim of a new run is for, and sets `block_claims`, `own_claims` and `own_bytes`.
 * Admitting the run, under the engine's lock, then has no need to ask the source. */
void fl_run_classify_claims(fl_run *run);
/* Returns the bytes of the own reads that the row in a slot needs for its next step. */
int64_t fl_row_own_bytes(const fl_job *job, int64_t slot);

fl_range fl_route_range(const fl_route *route, int64_t row, int part);
/* The run must be at its source. */
fl_range fl_claim_range(const fl_run *run, int64_t claim);
/* Fails the rows that need the claim. */
void fl_claim_fail(fl_run *run, int64_t claim, const fl_error *cause);

static inline bool fl_claim_is_own(const fl_claim *claim) {
    return !claim->fetch && claim->block == FL_UNSHARED;
}
