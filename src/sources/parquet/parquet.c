/* Reads the rows of Parquet files. A value usually comes from a decoded segment, which neighbouring
 * rows share. If rows are scattered and the column's values are large, an index gives each value a
 * read of its own instead. */
#include <stdio.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "base/threads/parallel.h"
#include "order/split.h"
#include "sources/parquet/internal.h"

static const fl_parquet_source *parquet_of(const fl_source *source) {
    return (const fl_parquet_source *)source;
}

/* Where one value is stored. */
typedef struct place {
    const fl_parquet_part *part;
    int64_t block;                 /* the part's block number */
    int64_t row;                   /* counted from the start of the part */
    const fl_parquet_entry *entry; /* NULL if the value must come from the whole block */
} place;

static place find_place(const fl_parquet_track *track, int64_t row, bool scattered) {
    int64_t index = fl_find_start(track->first_rows, fl_track_length(track), row);
    place found = {.part = fl_track_part(track, index),
                   .block = track->first_block + index,
                   .row = row - track->first_rows[index]};
    if (scattered && track->indexes) {
        found.entry =
            atomic_load_explicit(&track->indexes[index], memory_order_acquire) + found.row;
        if (found.entry->offset == FL_ENTRY_NEEDS_PAGE)
            found.entry = NULL;
    }
    return found;
}

/* A part that holds only nulls is never read. It may stand for a column that its file does not
 * have. */
static bool is_all_null(const fl_parquet_part *part) {
    return part->leaf.is_typeless && part->leaf.item_level == 0;
}

static bool is_read(const fl_source *source, int column) {
    return !parquet_of(source)->tracks[column].is_partition;
}

static fl_span pieces_of(const fl_source *source, int column) {
    const fl_nested_track *nested = &parquet_of(source)->tracks[column].nested;
    return nested->leaves > 0 ? (fl_span){nested->first_leaf, nested->leaves}
                              : (fl_span){column, 1};
}

static fl_range plan(const fl_source *source, int column, int64_t row, bool scattered) {
    place at = find_place(&parquet_of(source)->tracks[column], row, scattered);
    const fl_parquet_segment *segment = &at.part->segment;
    if (is_all_null(at.part))
        return (fl_range){.object = FL_NO_OBJECT, .block = FL_UNSHARED};
    if (at.entry)
        return (fl_range){.object = at.entry->length > 0 ? at.part->file : FL_NO_OBJECT,
                          .offset = at.entry->offset,
                          .length = at.entry->length,
                          .block = FL_UNSHARED};
    return (fl_range){.object = at.part->file,
                      .offset = segment->offset,
                      .length = segment->length,
                      .block = at.block,
                      .uses = segment->rows,
                      .expanded_size = fl_parquet_decoded_size(&at.part->leaf, segment)};
}

static fl_object object_of(const fl_parquet_source *self, int64_t file) {
    fl_object object = fl_files_object(&self->files, file);
    object.change_check = &self->change_checks[file];
    return object;
}

static fl_object locate(const fl_source *source, int64_t file, char path[PATH_MAX]) {
    return object_of(parquet_of(source), file);
}

/* Finds the last track that starts at or before the block. */
static const fl_parquet_track *track_of_block(const fl_parquet_source *self, int64_t block) {
    int low = 0, high = self->track_count;
    while (high - low > 1) {
        int middle = low + (high - low) / 2;
        if (self->tracks[middle].first_block <= block)
            low = middle;
        else
            high = middle;
    }
    return &self->tracks[low];
}

static fl_status expand_block(const fl_source *source, int64_t block, fl_buffer *bytes,
                              fl_budget *budget, fl_buffer **out, fl_error *error) {
    const fl_parquet_track *track = track_of_block(parquet_of(source), block);
    const fl_parquet_part *part = fl_track_part(track, block - track->first_block);
    fl_status status =
        part->leaf.lists > 0
            ? fl_parquet_decode_nested(&part->leaf, &part->segment, bytes, budget, out, error)
            : fl_parquet_decode(&part->leaf, &part->segment, bytes, budget, NULL, out, error);
    return fl_source_name_column(source, track->column, status, error);
}

static int64_t file_of(const fl_parquet_source *self, int64_t row) {
    return fl_find_start(self->first_rows, fl_files_count(&self->files), row);
}

/* Brings a value that has just been copied from a file to the column's unit and order of axes. */
static fl_status convert_value(const fl_parquet_track *track, int64_t file, const fl_type *type,
                               fl_column *column, int64_t slot, fl_error *error) {
    const fl_parquet_conversion *conversion =
        (const fl_parquet_conversion *)track->conversions.data + file;
    fl_array value = fl_column_get(column, slot);
    FL_TRY(fl_time_convert(&value, (fl_time_unit)conversion->time_unit, type->time.unit, error));
    return fl_tensor_reorder(column, slot, conversion->axis_order, error);
}

/* Copies the current row's value to a slot of `out`. */
static fl_status copy_value(const fl_parquet_source *self, int column, const fl_source_work *work,
                            fl_buffer *bytes, fl_column *out, int64_t slot, fl_error *error) {
    const fl_parquet_track *track = &self->tracks[column];
    int64_t row = work->rows[work->done];
    if (track->is_partition) {
        fl_array value = fl_column_get(&track->by_file, file_of(self, row));
        return fl_column_set(out, slot, &value, error);
    }
    place at = find_place(track, row, work->scattered);
    if (is_all_null(at.part))
        return fl_column_set_null(out, slot, error);
    if (at.entry)
        return fl_parquet_read_entry(at.entry, bytes, out, slot, error);
    const fl_type *type = fl_schema_type(&self->base.schema, column);
    FL_TRY(
        fl_parquet_copy_row((const fl_parquet_block *)bytes->data, at.row, type, out, slot, error));
    return track->conversions.size > 0 ? convert_value(track, at.part->file, type, out, slot, error)
                                       : FL_OK;
}

static fl_string_map map_of(const fl_source_work *work, int column) {
    return work->string_maps ? work->string_maps[column] : (fl_string_map){0};
}

/* Fills the current row's slot with its value, or with what the column's map makes of that. */
static fl_status fill_slot(const fl_parquet_source *self, int column, const fl_source_work *work,
                           fl_buffer *bytes, fl_error *error) {
    fl_column *out = work->columns[column], cell;
    int64_t slot = work->slots[work->done];
    fl_string_map map = map_of(work, column);
    if (!map.apply)
        return copy_value(self, column, work, bytes, out, slot, error);
    FL_TRY(fl_column_init(&cell, fl_schema_type(&self->base.schema, column), 1, false, out->budget,
                          error));
    fl_status status = copy_value(self, column, work, bytes, &cell, 0, error);
    fl_array string = fl_column_get(&cell, 0);
    if (status == FL_OK)
        map.apply(map.context, &(fl_bytes){string.data, string.size}, 1, fl_column_slot(out, slot));
    fl_column_free(&cell);
    return status;
}

static fl_status copy_tiles(const fl_parquet_track *track, const fl_buffer *bytes,
                            const fl_source_work *work, int column, fl_error *error) {
    const fl_parquet_block *block = (const fl_parquet_block *)bytes->data;
    fl_string_map map = map_of(work, column);
    int64_t first_row = work->rows[0] - find_place(track, work->rows[0], false).row;
    fl_slots slots = {work->slots, work->count};
    for (int64_t first = 0; first < work->count; first += FL_TILE) {
        fl_slots tile = fl_tile_from(slots, first);
        int64_t rows[FL_TILE];
        for (int64_t i = 0; i < tile.count; i++)
            rows[i] = work->rows[first + i] - first_row;
        if (map.apply)
            fl_parquet_map_tile(block, rows, map, work->columns[column], tile);
        else
            FL_TRY(fl_parquet_copy_tile(block, rows, work->columns[column], tile, error));
    }
    return FL_OK;
}

/* True if the column can be copied FL_TILE rows at a time, which is faster than row by row. */
static bool goes_by_tile(const fl_source *source, const fl_source_work *work, int column,
                         const fl_buffer *bytes) {
    return work->in_one_block_set && bytes &&
           parquet_of(source)->tracks[column].nested.leaves == 0 &&
           parquet_of(source)->tracks[column].conversions.size == 0 &&
           fl_parquet_copies_tiles((const fl_parquet_block *)bytes->data,
                                   fl_schema_type(&source->schema, column));
}

/* Returns a column's buffers, and moves `bytes` on to the next column's. */
static fl_buffer *const *take_buffers(const fl_source *source, int column,
                                      fl_buffer *const **bytes) {
    static fl_buffer *const none = NULL;
    if (!is_read(source, column))
        return &none;
    fl_buffer *const *own = *bytes;
    *bytes += pieces_of(source, column).length;
    return own;
}

/* Copies the current row's values, except in the columns that are copied by tile. */
static fl_status copy_row(const fl_source *source, const fl_source_work *work,
                          fl_buffer *const **bytes, fl_nested_scratch *scratch, fl_error *error) {
    const fl_parquet_source *self = parquet_of(source);
    for (int column = 0; column < fl_schema_count(&source->schema); column++) {
        fl_buffer *const *own = work->columns[column] ? take_buffers(source, column, bytes) : NULL;
        if (!own || goes_by_tile(source, work, column, *own))
            continue;
        fl_status status = self->tracks[column].nested.leaves > 0
                               ? fl_nested_track_copy(source, column, work, own, scratch, error)
                               : fill_slot(self, column, work, *own, error);
        FL_TRY(fl_source_name_column(source, column, status, error));
    }
    return FL_OK;
}

static fl_status copy_rows(const fl_source *source, fl_source_work *work,
                           fl_nested_scratch *scratch, fl_error *error) {
    for (fl_buffer *const *bytes = work->bytes; work->done < work->count; work->done++) {
        bytes = work->in_one_block_set ? work->bytes : bytes;
        FL_TRY(copy_row(source, work, &bytes, scratch, error));
    }
    return FL_OK;
}

static fl_status decode(const fl_source *source, fl_source_work *work, fl_error *error) {
    const fl_parquet_source *self = parquet_of(source);
    bool any_left = !work->in_one_block_set;
    fl_buffer *const *bytes = work->bytes;
    for (int column = 0; work->in_one_block_set && column < fl_schema_count(&source->schema);
         column++) {
        const fl_buffer *own = work->columns[column] ? *take_buffers(source, column, &bytes) : NULL;
        if (work->columns[column] && goes_by_tile(source, work, column, own))
            FL_TRY(copy_tiles(&self->tracks[column], own, work, column, error));
        else
            any_left |= work->columns[column] != NULL;
    }
    fl_nested_scratch scratch = {0};
    fl_status status = any_left ? copy_rows(source, work, &scratch, error) : FL_OK;
    fl_nested_scratch_free(&scratch);
    return status;
}

static void describe(const fl_source *source, int64_t row, char *text, size_t size) {
    const fl_parquet_source *self = parquet_of(source);
    int64_t file = file_of(self, row);
    snprintf(text, size, "%s, at its row %lld", fl_files_object(&self->files, file).path,
             (long long)(row - self->first_rows[file]));
}

/* ---- Indexes */

typedef struct indexing {
    const fl_parquet_source *source;
    int column;
    int64_t memory;
    const fl_parquet_part *part;
} indexing;

static fl_status build_index(void *context, fl_vector *entries, fl_error *error) {
    const indexing *self = context;
    const fl_files *files = &self->source->files;
    const fl_parquet_segment *segment = &self->part->segment;
    int64_t needed = segment->length + fl_parquet_decoded_size(&self->part->leaf, segment);
    if (needed > self->memory)
        return FL_REFUSE(
            error,
            "indexing it takes %s, but memory_limit is %s; raise that, or run `feedline "
            "index` first",
            fl_format_size(needed).text, fl_format_size(self->memory).text);
    if (self->part->leaf.is_typeless) {
        for (int64_t row = 0; row < segment->rows; row++)
            fl_vector_add(entries, &(fl_parquet_entry){.offset = FL_ENTRY_IS_NULL},
                          sizeof(fl_parquet_entry));
        return FL_OK;
    }
    fl_buffer *stored;
    FL_TRY(fl_storage_read_buffer(files->storage, object_of(self->source, self->part->file),
                                  segment->offset, segment->length, &stored, error));
    fl_status status = fl_parquet_index(&self->part->leaf, segment, stored, entries, error);
    fl_buffer_release(stored);
    /* A damaged segment does not fail the indexing. Its rows become bad rows when they are read. */
    for (int64_t row = 0; status == FL_ERROR_DATA && row < segment->rows; row++)
        fl_vector_add(entries, &(fl_parquet_entry){.offset = FL_ENTRY_NEEDS_PAGE},
                      sizeof(fl_parquet_entry));
    return status == FL_ERROR_DATA ? FL_OK : status;
}

static fl_status obtain_index(void *context, int64_t index, bool patient, fl_error *error) {
    indexing self = *(const indexing *)context;
    const fl_parquet_track *track = &self.source->tracks[self.column];
    if (atomic_load(&track->indexes[index]))
        return FL_OK;
    const fl_parquet_part *part = self.part = fl_track_part(track, index);
    const fl_parquet_file *file = (const fl_parquet_file *)self.source->summaries.data + part->file;
    fl_cache_key key = fl_files_key(&self.source->files, part->file, "Parquet entries 1");
    key = fl_cache_key_add(fl_cache_key_add(key, file, sizeof *file), &part->segment,
                           sizeof part->segment);
    fl_vector entries = {0};
    fl_index_recipe recipe = {.key = key,
                              .build = build_index,
                              .context = &self,
                              .path = fl_files_object(&self.source->files, part->file).path};
    fl_status status = fl_index_obtain(&recipe, patient, &entries, error);
    if (status == FL_OK && entries.size != (size_t)part->segment.rows * sizeof(fl_parquet_entry))
        status = FL_BAD_PARQUET(error, "its index in the cache folder is for other data");
    fl_parquet_entry *none = NULL;
    if (status != FL_OK ||
        !atomic_compare_exchange_strong(&track->indexes[index], &none, entries.data))
        fl_vector_free(&entries);
    if (status != FL_OK && status != FL_BUSY)
        fl_error_prefix(error, "%s", fl_files_object(&self.source->files, part->file).path);
    return status;
}

static fl_status prepare(const fl_source *source, int column, int64_t threads, int64_t memory,
                         fl_error *error) {
    indexing self = {.source = parquet_of(source), .column = column, .memory = memory};
    const fl_parquet_track *track = &self.source->tracks[column];
    if (!track->indexes)
        return FL_OK;
    fl_shared_work work = {.doing = "Indexing",
                           .count = fl_track_length(track),
                           .threads = threads,
                           .run = obtain_index,
                           .context = &self};
    return fl_share_work(&work, error);
}

/* ---- The class */

static fl_status open_parquet(fl_names paths, fl_arguments *arguments,
                              const fl_open_context *context, fl_source **out, fl_error *error) {
    fl_parquet_options options = FL_PARQUET_OPTIONS;
    options.storage = context->storage;
    FL_TRY(fl_argument_list(arguments, "columns", &options.columns, error));
    FL_TRY(fl_arguments_refuse_unknown(arguments, error));
    return fl_parquet_open(paths, &options, out, error);
}

static void destroy(fl_source *source) {
    fl_parquet_source *self = (fl_parquet_source *)source;
    for (int column = 0; column < self->track_count; column++) {
        fl_parquet_track *track = &self->tracks[column];
        for (int64_t i = 0; track->indexes && i < fl_track_length(track); i++)
            free(atomic_load(&track->indexes[i]));
        free((void *)track->indexes);
        free(track->first_rows);
        fl_column_free(&track->by_file);
        fl_vector_free(&track->parts);
        fl_vector_free(&track->conversions);
        fl_nested_track_free(&track->nested);
    }
    free(self->tracks);
    free(self->first_rows);
    free(self->change_checks);
    fl_vector_free(&self->summaries);
    fl_files_free(&self->files);
}

const fl_source_class fl_parquet_class = {
    .name = "parquet",
    .is_table = true,
    .maps_strings = true,
    .open = open_parquet,
    .extensions = (const char *const[]){".parquet", ".parq", ".pq", NULL},
    .guess_order = 2,
    .is_read = is_read,
    .pieces = pieces_of,
    .plan = plan,
    .locate = locate,
    .prepare = prepare,
    .expand_block = expand_block,
    .decode = decode,
    .describe = describe,
    .save = fl_parquet_save,
    .load = fl_parquet_load,
    .destroy = destroy,
};
