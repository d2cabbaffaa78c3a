/* The verbs that choose rows. */
#include <math.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "dataset/dataset.h"
#include "order/sequence.h"

/* Takes `taken`, on failure too. If it is NULL, the node keeps the child's first rows. */
static fl_status create_take(fl_dataset *child, fl_id_list *taken, int64_t count, fl_dataset **out,
                             fl_error *error) {
    fl_dataset *node = fl_node_create(FL_NODE_TAKE, &child, 1);
    if (!node) {
        fl_id_list_destroy(taken);
        return FL_OUT_OF_MEMORY(error);
    }
    node->rows = count;
    node->taken = taken;
    node->varies &= !taken;
    node->scatters |= taken && !taken->is_sorted;
    node->repeats |= taken && !taken->is_increasing;
    node->identity = fl_hash(child->identity, taken ? taken->digest : (uint64_t)count);
    return fl_node_publish(node, fl_schema_add_all(&node->schema, &child->schema, error), out,
                           error);
}

fl_status fl_dataset_take_list(fl_dataset *child, fl_id_list *ids, fl_dataset **out,
                               fl_error *error) {
    return create_take(child, ids, ids->count, out, error);
}

fl_status fl_dataset_take_ids(fl_dataset *child, int64_t *ids, int64_t count, fl_dataset **out,
                              fl_error *error) {
    fl_id_builder builder = {0};
    for (int64_t i = 0; i < count; i++)
        fl_id_builder_add(&builder, ids[i]);
    free(ids);
    fl_id_list *list;
    FL_TRY(fl_id_builder_finish(&builder, FL_OK, &list, error));
    return fl_dataset_take_list(child, list, out, error);
}

static fl_status rows_to_ids(const fl_dataset *dataset, int64_t *rows, int64_t count,
                             fl_error *error) {
    fl_shuffle_tree tree;
    fl_sequence sequence = {0};
    fl_status status = fl_dataset_shuffle_tree(dataset, &tree, error);
    fl_shuffling how = {
        .lanes = 1,
        .window = status == FL_OK ? fl_shuffle_tree_choose_window(&tree, dataset->row_bytes) : 0};
    if (status == FL_OK)
        status = fl_sequence_init(&sequence, &tree, &how, error);
    for (int64_t i = 0; status == FL_OK && i < count; i++) {
        fl_pick pick;
        fl_sequence_pick(&sequence, (fl_position_run){rows[i], 1, &(uint8_t){0}}, &pick);
        rows[i] = pick.id;
    }
    fl_sequence_free(&sequence);
    fl_shuffle_tree_free(&tree);
    return status;
}

/* Takes `rows`, on failure too. */
static fl_status take_rows(fl_dataset *child, int64_t *rows, int64_t count, fl_dataset **out,
                           fl_error *error) {
    fl_status status = child->varies ? rows_to_ids(child, rows, count, error) : FL_OK;
    if (status != FL_OK) {
        free(rows);
        return status;
    }
    return fl_dataset_take_ids(child, rows, count, out, error);
}

fl_status fl_dataset_fix(fl_dataset *dataset, fl_dataset **out, fl_error *error) {
    if (!dataset->varies) {
        *out = fl_dataset_retain(dataset);
        return FL_OK;
    }
    int64_t *rows = calloc((size_t)dataset->rows + 1, sizeof *rows);
    if (!rows)
        return FL_OUT_OF_MEMORY(error);
    for (int64_t row = 0; row < dataset->rows; row++)
        rows[row] = row;
    return take_rows(dataset, rows, dataset->rows, out, error);
}

static fl_status refuse_count(int64_t count, fl_error *error) {
    return FL_REFUSE(error, "a dataset cannot have %lld rows", (long long)count);
}

fl_status fl_dataset_take(fl_dataset *dataset, const int64_t *rows, int64_t count, fl_dataset **out,
                          fl_error *error) {
    if (count < 0)
        return refuse_count(count, error);
    for (int64_t i = 0; i < count; i++)
        if (rows[i] < -dataset->rows || rows[i] >= dataset->rows)
            return FL_FAIL(error, FL_ERROR_RANGE, "there is no row %lld in a dataset of %lld rows",
                           (long long)rows[i], (long long)dataset->rows);
    int64_t *taken = calloc((size_t)count + 1, sizeof *taken);
    if (!taken)
        return FL_OUT_OF_MEMORY(error);
    for (int64_t i = 0; i < count; i++)
        taken[i] = rows[i] < 0 ? rows[i] + dataset->rows : rows[i];
    return take_rows(dataset, taken, count, out, error);
}

fl_status fl_dataset_limit(fl_dataset *dataset, int64_t rows, fl_dataset **out, fl_error *error) {
    if (rows < 0)
        return refuse_count(rows, error);
    if (rows < dataset->rows)
        return create_take(dataset, NULL, rows, out, error);
    *out = fl_dataset_retain(dataset);
    return FL_OK;
}

fl_status fl_dataset_split(fl_dataset *dataset, double fraction, uint64_t seed, fl_dataset *out[2],
                           fl_error *error) {
    if (!(fraction >= 0 && fraction <= 1))
        return FL_REFUSE(error, "fraction must be from 0 to 1, not %g", fraction);
    int64_t *rows = calloc((size_t)dataset->rows + 1, sizeof *rows);
    if (!rows)
        return FL_OUT_OF_MEMORY(error);
    int64_t chosen = llrint(fraction * (double)dataset->rows);
    fl_permutation lottery = fl_permutation_make(dataset->rows, fl_hash_text(seed, "split"));
    int64_t next[2] = {0, chosen};
    for (int64_t row = 0; row < dataset->rows; row++)
        rows[next[fl_permute(&lottery, row) >= chosen]++] = row;

    fl_dataset *first = NULL;
    fl_status status = fl_dataset_take(dataset, rows, chosen, &first, error);
    if (status == FL_OK)
        status = fl_dataset_take(dataset, rows + chosen, dataset->rows - chosen, &out[1], error);
    if (status == FL_OK)
        out[0] = first;
    else
        fl_dataset_release(first);
    free(rows);
    return status;
}
