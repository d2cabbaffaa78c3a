#include "loader/read_estimate.h"

#include <math.h>

typedef struct estimator {
    const fl_plan *plan;
    const fl_order *order;
    int64_t window;
    fl_read_estimate sum;
} estimator;

/* Cached rows are read only once. Scattered rows are read one by one if an index allows that.
 * Otherwise their blocks are meant to stay in memory, unless the shuffle has a window. */
static bool reads_blocks_in_each_epoch(const fl_route *route, fl_shuffle shuffle) {
    if (route->row_bytes == 0 || route->keeps_rows)
        return false;
    return !route->scattered || (route->goes_by_block_set && fl_shuffle_has_lanes(shuffle));
}

static void add_leaf(estimator *self, const fl_shuffle_tree *leaf) {
    const fl_leaf_storage *storage = &leaf->storage;
    double row_bytes = 0;
    bool reads_blocks = false;
    for (int64_t i = 0; i < storage->sources; i++) {
        const fl_route *route = fl_plan_route(self->plan, storage->first_source + i);
        row_bytes = fmax(row_bytes, (double)route->row_bytes);
        reads_blocks |= reads_blocks_in_each_epoch(route, self->order->shuffle);
    }
    double rows = leaf->share * (double)self->order->rows, unshared = 1 - storage->shared_reads;
    self->sum.useful += rows * row_bytes;
    self->sum.stored += (double)storage->rows * unshared * row_bytes;
    if (!reads_blocks) {
        self->sum.read += rows * row_bytes;
        return;
    }
    double passes = rows / (double)leaf->whole_rows;
    if (fl_shuffle_tree_window(leaf, self->window) >= leaf->whole_rows)
        passes = fmin(passes, 1);
    bool is_shuffled = self->order->shuffle != FL_SHUFFLE_NONE;
    double rows_in_pass = is_shuffled ? (double)storage->rows : storage->rows_read_unshuffled;
    self->sum.read += passes * rows_in_pass * unshared * row_bytes;
    self->sum.has_choice |= storage->is_choice;
}

static void add_leaves(estimator *self, const fl_shuffle_tree *tree) {
    for (int64_t i = 0; i < tree->portions.sources; i++)
        add_leaves(self, &tree->parts[i]);
    if (fl_shuffle_tree_blocks(tree) > 0)
        add_leaf(self, tree);
}

fl_read_estimate fl_loader_estimate_reads(const fl_plan *plan, const fl_order *order) {
    fl_windowing windowing = fl_order_windowing(order, NULL);
    estimator self = {.plan = plan, .order = order, .window = windowing.window};
    add_leaves(&self, windowing.tree);
    return self.sum;
}
