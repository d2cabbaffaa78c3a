/* A phased mix has a given number of rows, and weights that change at given rows. It goes through
 * each of its sources in passes, as often as the weights ask.
 *
 * Its order at any position depends only on the phases that have begun by then. Nothing depends on
 * the length of the mix, on later phases, or on sources that have had no weight so far. That is
 * what lets a saved state go on in a longer or a changed mix. */
#pragma once

#include "order/split.h"

typedef struct fl_phases {
    int64_t count, sources;
    int64_t *starts; /* the first row of each phase, rising from 0 */
    /* `sources` weights for each phase, of which the largest is 1. Neighbouring phases differ. */
    double *weights;
    uint64_t *identities; /* of each source's rows */
} fl_phases;

/* Returns zeroed phases, or NULL if memory runs out. */
fl_phases *fl_phases_create(int64_t count, int64_t sources);
void fl_phases_destroy(fl_phases *phases);

static inline double *fl_weights_of_phase(const fl_phases *phases, int64_t phase) {
    return phases->weights + phase * phases->sources;
}

/* Returns the phase that a row lies in. */
static inline int64_t fl_phase_at(const fl_phases *phases, int64_t row) {
    return fl_find_start(phases->starts, phases->count, row);
}

/* Hashes of all that decides the first rows of a mix. Saved states hold them. */
typedef struct fl_phase_digests {
    uint64_t weights, data;
} fl_phase_digests;

/* Returns the digests of the first `rows` rows. There must be at least one. */
fl_phase_digests fl_phases_digest(const fl_phases *phases, int64_t rows);
