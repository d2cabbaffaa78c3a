/* Decodes a leaf of a nested column. block.c decodes the values, and this file keeps the levels. */
#include "base/numbers.h"
#include "formats/parquet/nested/rows.h"

/* An empty row takes its inner lengths from the block's first rows that have values. This many are
 * compared. */
enum { ROWS_COMPARED = 64 };

fl_parquet_leaf fl_parquet_nested_leaf(const fl_parquet_column *column) {
    fl_parquet_leaf leaf = column->leaf;
    leaf.lists = (int16_t)column->lists;
    leaf.item_level = leaf.present_level;
    return leaf;
}

typedef struct level_keeper {
    fl_page_watcher base;
    uint8_t *repetition, *definition; /* where the next page's levels go */
} level_keeper;

/* The decoder has already checked that the page fits in the segment. */
static fl_status keep_levels(fl_page_watcher *watcher, const fl_page *page, fl_error *error) {
    level_keeper *self = (level_keeper *)watcher;
    if (!page->repetition)
        return FL_OK;
    size_t count = (size_t)page->level_count;
    self->repetition = (uint8_t *)memcpy(self->repetition, page->repetition, count) + count;
    self->definition = (uint8_t *)memcpy(self->definition, page->definition, count) + count;
    return FL_OK;
}

/* Updates `usual` with the lengths of the lists inside one row. An axis of `usual` is FL_UNEVEN
 * until a list has been seen there, and becomes 0 once two lists differ. */
static void compare_lengths(const uint8_t *repetition, int64_t count, int lists, int64_t *usual) {
    int64_t lengths[FL_MAX_DIMS] = {0};
    for (int64_t i = 1; i <= count; i++) {
        /* A level of n ends every list that lies deeper than the nth, and adds an item to that. */
        int level = i < count ? repetition[i] : 0;
        for (int axis = lists - 1; axis >= level - 1 && axis >= 0; axis--)
            lengths[axis]++;
        for (int axis = level; axis < lists; axis++) {
            usual[axis] =
                usual[axis] == FL_UNEVEN || usual[axis] == lengths[axis] ? lengths[axis] : 0;
            lengths[axis] = 0;
        }
    }
}

static void find_usual_shape(const fl_parquet_block *block, int64_t rows,
                             fl_parquet_levels *levels) {
    int lists = block->leaf.lists;
    for (int axis = 0; axis < FL_MAX_DIMS; axis++)
        levels->usual_shape[axis] = FL_UNEVEN;
    for (int64_t row = 0, left = ROWS_COMPARED; lists < FL_MAX_DIMS && row < rows && left > 0;
         row++) {
        if (block->starts[row + 1] == block->starts[row])
            continue;
        int64_t first = levels->starts[row];
        compare_lengths(levels->repetition + first, levels->starts[row + 1] - first, lists,
                        levels->usual_shape);
        left--;
    }
}

fl_status fl_parquet_decode_nested(const fl_parquet_leaf *leaf, const fl_parquet_segment *segment,
                                   fl_buffer *stored, fl_budget *budget, fl_buffer **out,
                                   fl_error *error) {
    fl_buffer *memory;
    FL_TRY(fl_buffer_create(budget,
                            (int64_t)sizeof(fl_parquet_levels) + fl_parquet_levels_size(segment),
                            &memory, error));
    fl_parquet_levels *levels = (fl_parquet_levels *)memory->data;
    int64_t *starts = (int64_t *)(levels + 1);
    uint8_t *repetition = (uint8_t *)(starts + segment->rows + 1);
    level_keeper keeper = {{keep_levels}, repetition, repetition + segment->values};
    *levels = (fl_parquet_levels){keeper.repetition, keeper.definition, starts};
    fl_status status = fl_parquet_decode(leaf, segment, stored, budget, &keeper.base, out, error);
    if (status != FL_OK) {
        fl_buffer_release(memory);
        return status;
    }
    for (int64_t i = 0, row = 0; i < segment->values; i++) {
        starts[row] = i;
        row += repetition[i] == 0;
    }
    starts[segment->rows] = segment->values;
    fl_parquet_block *block = (fl_parquet_block *)(*out)->data;
    find_usual_shape(block, segment->rows, levels);
    block->levels = levels;
    fl_buffer_attach(*out, memory);
    return FL_OK;
}
