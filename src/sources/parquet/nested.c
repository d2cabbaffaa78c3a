#include "order/split.h"
#include "sources/parquet/internal.h"

static int64_t tree_count(const fl_nested_track *track) {
    return (int64_t)FL_VECTOR_COUNT(&track->trees, fl_parquet_tree);
}

static fl_parquet_tree *tree_at(const fl_nested_track *track, int64_t index) {
    return (fl_parquet_tree *)track->trees.data + index;
}

fl_status fl_nested_track_copy(const fl_source *source, int column, const fl_source_work *work,
                               fl_buffer *const *blocks, fl_nested_scratch *scratch,
                               fl_error *error) {
    const fl_parquet_source *self = (const fl_parquet_source *)source;
    const fl_nested_track *nested = &self->tracks[column].nested;
    int64_t row = work->rows[work->done], slot = work->slots[work->done];
    int64_t file = fl_find_start(self->first_rows, fl_files_count(&self->files), row);
    const fl_parquet_tree *tree =
        tree_at(nested, ((const int64_t *)nested->tree_of_file.data)[file]);
    if (fl_tree_leaves(tree) == 0)
        return fl_column_set_null(work->columns[column], slot, error);
    scratch->cursors.size = 0;
    fl_leaf_cursor *cursors =
        fl_vector_extend(&scratch->cursors, (size_t)fl_tree_leaves(tree) * sizeof *cursors);
    if (!cursors)
        return FL_OUT_OF_MEMORY(error);
    for (int32_t i = 0; i < fl_tree_leaves(tree); i++) {
        const fl_parquet_track *leaf = &self->tracks[nested->first_leaf + i];
        int64_t part = fl_find_start(leaf->first_rows, fl_track_length(leaf), row);
        if (!blocks[i])
            return FL_DAMAGED_DATASET(error);
        cursors[i] = fl_leaf_cursor_at((const fl_parquet_block *)blocks[i]->data,
                                       row - leaf->first_rows[part]);
    }
    return fl_parquet_assemble(tree, fl_schema_type(&source->schema, column), cursors,
                               &scratch->builder, work->columns[column], slot, error);
}

void fl_nested_scratch_free(fl_nested_scratch *scratch) {
    fl_nested_builder_free(&scratch->builder);
    fl_vector_free(&scratch->cursors);
}

void fl_nested_track_save(const fl_nested_track *track, fl_vector *out) {
    fl_write_number(out, track->leaves);
    fl_write_number(out, tree_count(track));
    for (int64_t i = 0; i < tree_count(track); i++)
        fl_tree_save(tree_at(track, i), out);
    fl_write_bytes(out, track->tree_of_file.data, track->tree_of_file.size);
}

fl_status fl_nested_track_load(fl_nested_track *track, int64_t files, fl_reader *in,
                               fl_error *error) {
    track->leaves = (int)fl_read_bounded(in, 1, INT32_MAX);
    for (int64_t left = fl_read_count(in); left > 0 && !in->failed; left--) {
        fl_vector_add(&track->trees, &(fl_parquet_tree){0}, sizeof(fl_parquet_tree));
        FL_TRY(fl_vector_check(&track->trees, error));
        fl_parquet_tree *tree = tree_at(track, tree_count(track) - 1);
        FL_TRY(fl_tree_load(tree, in, error));
        in->failed |= fl_tree_leaves(tree) > track->leaves;
    }
    FL_TRY(fl_read_vector(in, &track->tree_of_file, error));
    const int64_t *indexes = track->tree_of_file.data;
    in->failed |= track->tree_of_file.size != (size_t)files * sizeof *indexes;
    for (int64_t file = 0; file < files && !in->failed; file++)
        in->failed = indexes[file] < 0 || indexes[file] >= tree_count(track);
    return fl_reader_check(in, error);
}

void fl_nested_track_free(fl_nested_track *track) {
    for (int64_t i = 0; i < tree_count(track); i++)
        fl_tree_free(tree_at(track, i));
    fl_vector_free(&track->trees);
    fl_vector_free(&track->tree_of_file);
}
