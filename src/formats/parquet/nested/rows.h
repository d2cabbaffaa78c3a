/* Reads the rows of a nested column. Each leaf is decoded to a block that keeps its levels, and a
 * row is then assembled from one block of each leaf. */
#pragma once

#include "column/nested.h"
#include "formats/parquet/block.h"

typedef struct fl_parquet_levels {
    const uint8_t *repetition, *definition;
    const int64_t *starts; /* each row's first level, and then the end */
    /* The lengths that the lists inside the first rows share, or 0 where those differ. An empty row
     * takes them, so that a row with no boxes has the shape (0, 4). */
    int64_t usual_shape[FL_MAX_DIMS];
} fl_parquet_levels;

/* Returns the leaf in the form in which a nested column reads it. */
fl_parquet_leaf fl_parquet_nested_leaf(const fl_parquet_column *column);
/* Like fl_parquet_decode, for such a leaf. The block has `levels`, and has no place for nulls among
 * its values. */
FL_CHECKED fl_status fl_parquet_decode_nested(const fl_parquet_leaf *leaf,
                                              const fl_parquet_segment *segment, fl_buffer *stored,
                                              fl_budget *budget, fl_buffer **out, fl_error *error);

/* What is left of a row in one leaf. */
typedef struct fl_leaf_cursor {
    const fl_parquet_block *block;
    int64_t level, end, value;
} fl_leaf_cursor;

static inline fl_leaf_cursor fl_leaf_cursor_at(const fl_parquet_block *block, int64_t row) {
    const int64_t *starts = block->levels->starts;
    return (fl_leaf_cursor){block, starts[row], starts[row + 1], block->starts[row]};
}

/* Writes a row to a slot. There must be a cursor for each of the tree's leaves, and the call uses
 * them up. `type` is the column's type in the source. */
FL_CHECKED fl_status fl_parquet_assemble(const fl_parquet_tree *tree, const fl_type *type,
                                         fl_leaf_cursor *cursors, fl_nested_builder *builder,
                                         fl_column *column, int64_t slot, fl_error *error);
