#include "order/fed_batch.h"

#include <stdlib.h>

#include "base/hash.h"
#include "order/buckets/step_list.h"

typedef struct fed_batch {
    fl_step_list base;
    uint64_t key;
    int64_t dataset_rows;
    int64_t count;
    int64_t rows[];
} fed_batch;

static fl_batch_size size(const fl_step_list *list, int64_t step) {
    int64_t count = ((const fed_batch *)list)->count;
    return (fl_batch_size){count, count};
}

/* Ranks often have equal seeds. Their rows differ, and so must their random steps. */
static void pick(const fl_step_list *list, int64_t step, fl_pick *picks) {
    const fed_batch *self = (const fed_batch *)list;
    for (int64_t slot = 0; slot < self->count; slot++) {
        int64_t row = self->rows[slot];
        uint64_t key = fl_hash(fl_hash(self->key, (uint64_t)slot), (uint64_t)row);
        picks[slot] = (fl_pick){.id = row, .key = key};
    }
}

static int64_t spare(const fl_step_list *list, int64_t step, int64_t number) {
    const fed_batch *self = (const fed_batch *)list;
    fl_random random = {fl_hash(~self->key, (uint64_t)number)};
    return fl_random_below(&random, self->dataset_rows);
}

static void destroy(fl_step_list *list) { free(list); }

fl_status fl_fed_batch_create(const fl_order *order, const int64_t *rows, int64_t count,
                              uint64_t key, fl_epoch **out, fl_error *error) {
    if (count < 1 || count > INT32_MAX)
        return FL_REFUSE(error, "a batch cannot have %lld rows", (long long)count);
    for (int64_t slot = 0; slot < count; slot++)
        if (rows[slot] < 0 || rows[slot] >= order->rows)
            return FL_FAIL(error, FL_ERROR_RANGE, "there is no row %lld in a dataset of %lld rows",
                           (long long)rows[slot], (long long)order->rows);
    fed_batch *self = malloc(sizeof *self + (size_t)count * sizeof *rows);
    if (!self)
        return FL_OUT_OF_MEMORY(error);
    *self = (fed_batch){
        .base = {.steps = 1,
                 .is_fed = true,
                 .size = size,
                 .pick = pick,
                 .spare = spare,
                 .destroy = destroy},
        .key = key,
        .dataset_rows = order->rows,
        .count = count,
    };
    memcpy(self->rows, rows, (size_t)count * sizeof *rows);
    return fl_epoch_of_list(order, &self->base, out, error);
}
