/* The verb mix() with a number of rows. See order/phased/phases.h. */
#include <stdlib.h>

#include "base/numbers.h"
#include "dataset/mix.h"
#include "order/phased/timetable.h"

/* The limit on the number of phases times the number of datasets. */
enum { MOST_WEIGHTS = FL_MAX_LEAVES };

static fl_status check_starts(const fl_phase *phases, size_t count, fl_error *error) {
    if (count == 0 || phases[0].first_row != 0)
        return FL_REFUSE(error, "the first weights must be those from row 0 on");
    for (size_t i = 1; i < count; i++)
        if (phases[i].first_row <= phases[i - 1].first_row)
            return FL_REFUSE(error, "the weights from row %lld come after those from row %lld",
                             (long long)phases[i].first_row, (long long)phases[i - 1].first_row);
    return FL_OK;
}

static fl_status scale_weights(const fl_dataset *node, fl_phase phase, double *out,
                               fl_error *error) {
    FL_TRY(fl_mix_scale_weights(phase.weights, node->child_count, true, out, error));
    for (int64_t i = 0; i < node->child_count; i++)
        if (out[i] > 0 && node->children[i]->rows == 0)
            return FL_REFUSE(error, "dataset %lld has no rows to mix", (long long)i);
    return FL_OK;
}

/* A phase that changes nothing is left out, so that equal schedules have equal phases. */
static fl_status take_phases(fl_dataset *node, const fl_phase *given, size_t count,
                             fl_error *error) {
    fl_phases *phases = node->phases = fl_phases_create((int64_t)count, node->child_count);
    if (!phases)
        return FL_OUT_OF_MEMORY(error);
    for (int64_t i = 0; i < node->child_count; i++)
        phases->identities[i] = node->children[i]->identity;
    phases->count = 0;
    for (size_t i = 0; i < count; i++) {
        double *weights = fl_weights_of_phase(phases, phases->count);
        fl_status status = scale_weights(node, given[i], weights, error);
        if (status != FL_OK && count > 1)
            fl_error_prefix(error, "from row %lld on", (long long)given[i].first_row);
        FL_TRY(status);
        size_t size = (size_t)phases->sources * sizeof *weights;
        if (i == 0 || memcmp(weights - phases->sources, weights, size) != 0)
            phases->starts[phases->count++] = given[i].first_row;
    }
    return FL_OK;
}

/* The counts are those of an unshuffled epoch. Other orders differ from them by rounding. */
static fl_status count_rows(fl_dataset *node, int64_t rows, fl_error *error) {
    fl_timetable *timetable;
    FL_TRY(fl_timetable_create(node->phases, (fl_span){0, rows}, 1, 0, &timetable, error));
    fl_status status = fl_timetable_count(timetable, rows, node->counts, error);
    fl_timetable_destroy(timetable);
    return status;
}

static fl_status combine(fl_dataset *node, const fl_phase *phases, size_t phase_count, int64_t rows,
                         fl_error *error) {
    if (rows < 1 || rows > FL_HUGE_SIZE)
        return FL_REFUSE(error, "a mix cannot have %lld rows", (long long)rows);
    if (phase_count > (size_t)(MOST_WEIGHTS / node->child_count))
        return FL_REFUSE(error,
                         "a mix may have %d weights in all, not %zu for each of %lld datasets",
                         MOST_WEIGHTS, phase_count, (long long)node->child_count);
    FL_TRY(check_starts(phases, phase_count, error));
    FL_TRY(take_phases(node, phases, phase_count, error));
    FL_TRY(count_rows(node, rows, error));
    FL_TRY(fl_mix_join(node, error));
    /* A shuffle changes the counts by a few rows, so they cannot show that no row comes twice. */
    node->repeats = true;
    uint64_t weights = fl_phases_digest(node->phases, rows).weights;
    node->identity = fl_hash(fl_hash(node->identity, (uint64_t)rows), weights);
    return FL_OK;
}

fl_status fl_mix_tagged_in_phases(fl_dataset *const *datasets, size_t count, const fl_phase *phases,
                                  size_t phase_count, int64_t rows, fl_dataset **out,
                                  fl_error *error) {
    fl_dataset *node;
    FL_TRY(fl_mix_node_create(FL_NODE_PHASED_MIX, datasets, count, &node, error));
    return fl_node_publish(node, combine(node, phases, phase_count, rows, error), out, error);
}

fl_status fl_mix_in_phases(fl_dataset *const *datasets, size_t count, const fl_phase *phases,
                           size_t phase_count, int64_t rows, fl_dataset **out, fl_error *error) {
    fl_dataset **tagged = NULL;
    fl_status status = fl_mix_tag(datasets, count, &tagged, error);
    if (status == FL_OK)
        status = fl_mix_tagged_in_phases(tagged, count, phases, phase_count, rows, out, error);
    fl_mix_release_tagged(tagged, count);
    return status;
}

void fl_phased_mix_write(const fl_dataset *node, fl_vector *out) {
    const fl_phases *phases = node->phases;
    fl_write_number(out, node->rows);
    fl_write_number(out, phases->count);
    fl_write_bytes(out, phases->weights,
                   (size_t)(phases->count * phases->sources) * sizeof(double));
    for (int64_t i = 0; i < phases->count; i++)
        fl_write_number(out, phases->starts[i]);
}

fl_status fl_phased_mix_read(fl_reader *in, fl_dataset *const *children, int64_t count,
                             fl_dataset **out, fl_error *error) {
    int64_t rows = fl_read_number(in), phase_count = fl_read_bounded(in, 1, MOST_WEIGHTS);
    size_t size;
    const void *bytes = fl_read_bytes(in, &size);
    if (in->failed || count == 0 || size != (size_t)(phase_count * count) * sizeof(double))
        return FL_DAMAGED_DATASET(error);
    double *weights = malloc(size);
    fl_phase *phases = calloc((size_t)phase_count, sizeof *phases);
    fl_status status = weights && phases ? FL_OK : FL_OUT_OF_MEMORY(error);
    if (status == FL_OK) {
        memcpy(weights, bytes, size);
        for (int64_t i = 0; i < phase_count; i++)
            phases[i] = (fl_phase){fl_read_number(in), weights + i * count};
        status = fl_mix_tagged_in_phases(children, (size_t)count, phases, (size_t)phase_count, rows,
                                         out, error);
    }
    free(weights);
    free(phases);
    return status;
}
