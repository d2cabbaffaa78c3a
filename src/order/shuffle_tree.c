#include "order/shuffle_tree.h"

#include <stdlib.h>

#include "base/numbers.h"

enum { MOST_BLOCKS_IN_WINDOW = 64 };

/* A constant, because the order must not depend on the machine's memory. */
#define WINDOW_BYTES FL_GIB

void fl_outline_free(fl_outline *outline) {
    for (int64_t i = 0; i < outline->portions.sources; i++)
        fl_outline_free(&outline->parts[i]);
    free(outline->parts);
    free(outline->counts);
    fl_vector_free(&outline->block_starts);
}

int64_t fl_outline_count(const fl_outline *outline) {
    while (outline->parts)
        outline = &outline->parts[outline->portions.sources - 1];
    return outline->number + 1;
}

const fl_outline *fl_outline_find(const fl_outline *outline, int64_t id) {
    while (outline->parts) {
        const fl_outline *part = &outline->parts[outline->portions.sources - 1];
        while (part->first_id > id)
            part--;
        outline = part;
    }
    return outline;
}

static int64_t rows_in_block(const fl_outline *tip) {
    return fl_divide_up(tip->whole_rows, fl_outline_blocks(tip));
}

int64_t fl_outline_window(const fl_outline *tip, int64_t window) {
    if (tip->share == 1)
        return fl_max(window, 1);
    int64_t blocks = (int64_t)((double)window * tip->share) / rows_in_block(tip);
    return fl_max(blocks, 1) * rows_in_block(tip);
}

static void add_counts(const fl_outline *outline, int64_t window, int64_t ranks,
                       fl_block_counts *counts) {
    for (int64_t i = 0; i < outline->portions.sources; i++)
        add_counts(&outline->parts[i], window, ranks, counts);
    int64_t blocks = fl_outline_blocks(outline);
    if (blocks == 0)
        return;
    int64_t held = fl_min(fl_outline_window(outline, window) / rows_in_block(outline),
                          fl_divide_up(blocks, ranks));
    counts->blocks += blocks;
    counts->rows_in_one_of_each += rows_in_block(outline);
    counts->blocks_in_window += held;
    counts->rows_in_window += held * rows_in_block(outline);
}

fl_block_counts fl_outline_count_blocks(const fl_outline *outline, int64_t window, int64_t ranks) {
    fl_block_counts counts = {0};
    add_counts(outline, window, ranks, &counts);
    return counts;
}

int64_t fl_outline_choose_window(const fl_outline *outline, int64_t row_bytes) {
    int64_t block_rows = fl_outline_count_blocks(outline, 0, 1).rows_in_one_of_each;
    if (block_rows == 0)
        return 0;
    int64_t block_bytes = fl_max(fl_size_product(block_rows, row_bytes), 1);
    return fl_size_product(fl_clamp(WINDOW_BYTES / block_bytes, 1, MOST_BLOCKS_IN_WINDOW),
                           block_rows);
}
