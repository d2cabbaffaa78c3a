#include <stdlib.h>

#include "dataset/dataset.h"

fl_status fl_concat(fl_dataset *const *datasets, size_t count, fl_dataset **out, fl_error *error) {
    if (count == 0)
        return FL_REFUSE(error, "concat needs at least one dataset");
    fl_dataset *node = fl_node_create(FL_NODE_CONCAT, datasets, (int64_t)count);
    if (!node)
        return FL_OUT_OF_MEMORY(error);
    node->counts = calloc(count, sizeof *node->counts);
    for (size_t i = 0; node->counts && i < count; i++) {
        node->counts[i] = datasets[i]->rows;
        node->varies |= datasets[i]->varies;
    }
    return fl_node_publish(node, node->counts ? fl_node_join(node, error) : FL_OUT_OF_MEMORY(error),
                           out, error);
}
