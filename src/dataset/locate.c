/* From a dataset's rows to its sources' rows and blocks. */
#include "dataset/dataset.h"
#include "order/split.h"

/* Among sources with blocks, one without is cut into blocks of this many rows. */
enum { ROWS_IN_MADE_UP_BLOCK = 64 };

fl_location fl_dataset_locate(const fl_dataset *dataset, int64_t row, int64_t levels) {
    fl_location at = {0, row};
    for (const fl_dataset *node = dataset; levels > 0 && node->child_count > 0; levels--) {
        int64_t child = 0;
        if (node->taken) {
            at.row = node->taken[at.row];
        } else if (node->first_row) {
            child = fl_find_start(node->first_row, node->child_count, at.row);
            at.row -= node->first_row[child];
            at.leaf += node->first_leaf[child];
        }
        node = node->children[child];
    }
    return at;
}

static bool has_blocks(const fl_dataset *node) {
    for (int64_t i = 0; i < node->child_count; i++)
        if (has_blocks(node->children[i]))
            return true;
    return node->source && node->source->block_starts.size > 0;
}

static void add_start(fl_vector *starts, int64_t row) { fl_vector_add(starts, &row, sizeof row); }

static void add_blocks(const fl_dataset *node, int64_t offset, fl_vector *starts);

/* A block is each stretch of taken rows that lie in one of the child's blocks. */
static void add_taken_blocks(const fl_dataset *node, int64_t offset, fl_vector *starts) {
    fl_vector below = {0};
    add_blocks(node->children[0], 0, &below);
    starts->failed |= below.failed;
    const int64_t *below_starts = below.data;
    int64_t count = below.failed ? 0 : (int64_t)FL_VECTOR_COUNT(&below, int64_t);
    for (int64_t i = 0; !node->taken && i < count && below_starts[i] < node->rows; i++)
        add_start(starts, offset + below_starts[i]);
    for (int64_t row = 0, previous = -1; node->taken && count > 0 && row < node->rows; row++) {
        int64_t block = fl_find_start(below_starts, count, node->taken[row]);
        if (block != previous)
            add_start(starts, offset + row);
        previous = block;
    }
    fl_vector_free(&below);
}

static void add_blocks(const fl_dataset *node, int64_t offset, fl_vector *starts) {
    if (node->kind == FL_NODE_TAKE) {
        add_taken_blocks(node, offset, starts);
    } else if (!node->source) {
        for (int64_t i = 0; i < node->child_count; i++)
            add_blocks(node->children[i], offset + (node->first_row ? node->first_row[i] : 0),
                       starts);
    } else if (node->source->block_starts.size > 0) {
        const fl_vector *own = &node->source->block_starts;
        for (size_t i = 0; i < FL_VECTOR_COUNT(own, int64_t); i++)
            add_start(starts, offset + ((const int64_t *)own->data)[i]);
    } else {
        for (int64_t row = 0; row < node->rows; row += ROWS_IN_MADE_UP_BLOCK)
            add_start(starts, offset + row);
    }
}

fl_status fl_dataset_blocks(const fl_dataset *dataset, fl_vector *starts, fl_error *error) {
    if (!has_blocks(dataset))
        return FL_OK;
    add_blocks(dataset, 0, starts);
    add_start(starts, dataset->rows);
    return fl_vector_check(starts, error);
}
