/* The verb mix(), in which datasets take turns by weight. This file settles how many rows each
 * dataset gives in an epoch. The code in order/ chooses which rows those are. */
#include "dataset/mix.h"

#include <math.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "steps/general/tag.h"

#define WIDEST_RATIO 1e15
/* Weights are rounded to this many bits, so that 7:3 and 0.7:0.3 are the same mix. */
enum { WEIGHT_BITS = 40 };

fl_status fl_mix_scale_weights(const double *weights, int64_t count, bool allows_zero, double *out,
                               fl_error *error) {
    double largest = 0;
    for (int64_t i = 0; i < count; i++) {
        if (!(weights[i] > 0 && isfinite(weights[i])) && !(allows_zero && weights[i] == 0))
            return FL_REFUSE(error, "weight %lld must be a positive number%s, not %g%s",
                             (long long)i, allows_zero ? " or 0" : "", weights[i],
                             weights[i] == 0 ? "; leave that dataset out instead" : "");
        largest = fmax(largest, weights[i]);
    }
    if (largest == 0)
        return FL_REFUSE(error, "all the weights are 0");
    for (int64_t i = 0; i < count; i++) {
        if (weights[i] > 0 && largest / weights[i] > WIDEST_RATIO)
            return FL_REFUSE(error, "weight %lld is %g, which is as good as nothing beside %g",
                             (long long)i, weights[i], largest);
        int exponent;
        double fraction = frexp(fabs(weights[i]) / largest, &exponent); /* -0.0 becomes 0. */
        out[i] = ldexp(round(ldexp(fraction, WEIGHT_BITS)), exponent - WEIGHT_BITS);
    }
    return FL_OK;
}

/* Returns the length of an epoch, as the number of rows that a dataset of weight 1 would give. The
 * epoch ends when the first dataset runs out, or else the last, as `stop` says. */
static double duration(const fl_dataset *node) {
    double first = INFINITY, last = 0;
    for (int64_t i = 0; i < node->child_count; i++) {
        double end = (double)node->children[i]->rows / node->weights[i];
        first = fmin(first, end);
        last = fmax(last, end);
    }
    return node->stop == FL_STOP_SHORTEST ? first : last;
}

/* Rounds a dataset's share of the rows. The rounding error is carried to the next dataset in
 * `owed`, so that many small datasets, each rounded up, do not crowd out a large one. */
static int64_t round_share(double rows, double *owed) {
    if (fabs(rows - round(rows)) <= ldexp(rows, 2 - WEIGHT_BITS))
        return (int64_t)round(rows);
    double given = floor(rows + *owed + 0.5);
    *owed += rows - given;
    return (int64_t)given;
}

static fl_status count_rows(fl_dataset *node, fl_error *error) {
    double time = duration(node), owed = 0;
    for (int64_t i = 0; i < node->child_count; i++) {
        int64_t rows = node->counts[i] = node->children[i]->rows;
        if (rows == 0)
            return FL_REFUSE(error, "dataset %lld has no rows to mix", (long long)i);
        if (node->stop == FL_STOP_LONGEST)
            continue;
        int64_t share = round_share(fmin(time * node->weights[i], 2.0 * FL_HUGE_SIZE), &owed);
        node->counts[i] =
            node->stop == FL_STOP_SHORTEST ? fl_clamp(share, 0, rows) : fl_max(share, rows);
    }
    return FL_OK;
}

fl_status fl_mix_node_create(fl_node_kind kind, fl_dataset *const *datasets, size_t count,
                             fl_dataset **out, fl_error *error) {
    if (count == 0 || count > FL_MAX_LEAVES)
        return FL_REFUSE(error, "mix needs from 1 to %d datasets, not %zu", FL_MAX_LEAVES, count);
    fl_dataset *node = fl_node_create(kind, datasets, (int64_t)count);
    if (node)
        node->counts = calloc((size_t)node->child_count, sizeof *node->counts);
    if (!node || !node->counts) {
        fl_dataset_release(node);
        return FL_OUT_OF_MEMORY(error);
    }
    *out = node;
    return FL_OK;
}

fl_status fl_mix_join(fl_dataset *node, fl_error *error) {
    FL_TRY(fl_node_join(node, error));
    if (fl_schema_count(&node->schema) == 1)
        return FL_REFUSE(error, "the datasets have no column in common");
    node->varies = true;
    return FL_OK;
}

static fl_status combine(fl_dataset *node, const double *weights, fl_stop stop, fl_error *error) {
    if (stop != FL_STOP_SHORTEST && stop != FL_STOP_LONGEST && stop != FL_STOP_REPEAT)
        return FL_REFUSE(error, "%d is not a way for a mix to stop", (int)stop);
    node->stop = stop;
    node->weights = calloc((size_t)node->child_count, sizeof *node->weights);
    if (!node->weights)
        return FL_OUT_OF_MEMORY(error);
    FL_TRY(fl_mix_scale_weights(weights, node->child_count, false, node->weights, error));
    FL_TRY(count_rows(node, error));
    FL_TRY(fl_mix_join(node, error));
    node->repeats |= stop == FL_STOP_REPEAT;
    size_t size = (size_t)node->child_count * sizeof *node->weights;
    node->identity = fl_hash_bytes(fl_hash(node->identity, stop), node->weights, size);
    return FL_OK;
}

fl_status fl_mix_tagged(fl_dataset *const *datasets, const double *weights, size_t count,
                        fl_stop stop, fl_dataset **out, fl_error *error) {
    fl_dataset *node;
    FL_TRY(fl_mix_node_create(FL_NODE_MIX, datasets, count, &node, error));
    return fl_node_publish(node, combine(node, weights, stop, error), out, error);
}

/* Returns true if an earlier mix made this column, even if it has been renamed since. */
static bool is_tag(const fl_dataset *node, const char *name) {
    for (; node->child_count > 0; node = node->children[0]) {
        int64_t written = fl_strings_find(&node->writes, name);
        if (written >= 0 && node->step)
            return node->traits.marks_origin;
        if (written >= 0)
            name = fl_strings_view(&node->reads).items[written];
    }
    return false;
}

/* Refuses to overwrite a user's own column called FL_TAG_COLUMN. If some dataset lacks that column,
 * the mix would have dropped it anyway, so nothing is lost. A nested column is overwritten, because
 * release 0.1.0 left it out and so mixed such datasets. */
static fl_status protect_own_column(fl_dataset *const *datasets, size_t count, fl_error *error) {
    size_t owner = count;
    for (size_t i = count; i-- > 0;) {
        int column = fl_schema_find(&datasets[i]->schema, FL_TAG_COLUMN);
        if (column < 0 || fl_type_is_from_nesting(fl_schema_type(&datasets[i]->schema, column)))
            return FL_OK;
        if (!is_tag(datasets[i], FL_TAG_COLUMN))
            owner = i;
    }
    if (owner < count)
        return FL_REFUSE(error,
                         "mix adds a column \"" FL_TAG_COLUMN "\", but dataset %zu has one of its "
                         "own; rename it or drop it",
                         owner);
    return FL_OK;
}

static fl_status tag(fl_dataset *dataset, int64_t number, fl_dataset **out, fl_error *error) {
    fl_step *step;
    FL_TRY(fl_tag_step_create(number, &step, error));
    fl_status status = fl_dataset_apply(dataset, step, (fl_names){0}, NULL, out, error);
    fl_step_release(step);
    return status;
}

fl_status fl_mix_tag(fl_dataset *const *datasets, size_t count, fl_dataset ***tagged,
                     fl_error *error) {
    FL_TRY(protect_own_column(datasets, count, error));
    *tagged = (fl_dataset **)calloc(count + 1, sizeof(fl_dataset *));
    if (!*tagged)
        return FL_OUT_OF_MEMORY(error);
    for (size_t i = 0; i < count; i++)
        FL_TRY(tag(datasets[i], (int64_t)i, &(*tagged)[i], error));
    return FL_OK;
}

void fl_mix_release_tagged(fl_dataset **tagged, size_t count) {
    for (size_t i = 0; tagged && i < count; i++)
        fl_dataset_release(tagged[i]);
    free((void *)tagged);
}

fl_status fl_mix(fl_dataset *const *datasets, const double *weights, size_t count, fl_stop stop,
                 fl_dataset **out, fl_error *error) {
    fl_dataset **tagged = NULL;
    fl_status status = fl_mix_tag(datasets, count, &tagged, error);
    if (status == FL_OK)
        status = fl_mix_tagged(tagged, weights, count, stop, out, error);
    fl_mix_release_tagged(tagged, count);
    return status;
}
