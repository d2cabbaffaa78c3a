#include <stdlib.h>

#include "dataset/dataset.h"

static fl_status line_up(fl_dataset *node, int64_t *counts, fl_error *error) {
    for (int64_t i = 0; i < node->child_count; i++) {
        counts[i] = node->children[i]->rows;
        node->varies |= node->children[i]->varies;
    }
    FL_TRY(fl_node_join(node, counts, error));
    /* A part that varies must shuffle itself, so a shuffle of the whole is a mix by size. */
    return node->varies
               ? fl_schedule_create(counts, NULL, node->child_count, &node->schedule, error)
               : FL_OK;
}

fl_status fl_concat(fl_dataset *const *datasets, size_t count, fl_dataset **out, fl_error *error) {
    if (count == 0)
        return FL_FAIL(error, FL_ERROR_ARGUMENT, "concat needs at least one dataset");
    fl_dataset *node = fl_node_create(FL_NODE_CONCAT, datasets, (int64_t)count);
    if (!node)
        return FL_OUT_OF_MEMORY(error);
    int64_t *counts = calloc(count, sizeof *counts);
    fl_status status = counts ? line_up(node, counts, error) : FL_OUT_OF_MEMORY(error);
    free(counts);
    return fl_node_publish(node, status, out, error);
}
