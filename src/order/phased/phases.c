#include "order/phased/phases.h"

#include <stdlib.h>

#include "base/hash.h"

fl_phases *fl_phases_create(int64_t count, int64_t sources) {
    fl_phases *phases = malloc(sizeof *phases);
    if (!phases)
        return NULL;
    *phases = (fl_phases){.count = count,
                          .sources = sources,
                          .starts = calloc((size_t)count, sizeof(int64_t)),
                          .weights = calloc((size_t)(count * sources), sizeof(double)),
                          .identities = calloc((size_t)sources, sizeof(uint64_t))};
    if (phases->starts && phases->weights && phases->identities)
        return phases;
    fl_phases_destroy(phases);
    return NULL;
}

void fl_phases_destroy(fl_phases *phases) {
    if (!phases)
        return;
    free(phases->starts);
    free(phases->weights);
    free(phases->identities);
    free(phases);
}

fl_phase_digests fl_phases_digest(const fl_phases *phases, int64_t rows) {
    fl_phase_digests digests = {0};
    for (int64_t phase = 0, last = fl_phase_at(phases, rows - 1); phase <= last; phase++) {
        const double *weights = fl_weights_of_phase(phases, phase);
        digests.weights = fl_hash(digests.weights, (uint64_t)phases->starts[phase]);
        for (int64_t source = 0; source < phases->sources; source++) {
            if (weights[source] == 0)
                continue;
            digests.weights = fl_hash_bytes(fl_hash(digests.weights, (uint64_t)source),
                                            &weights[source], sizeof *weights);
            digests.data = fl_hash(digests.data, phases->identities[source]);
        }
    }
    return digests;
}
