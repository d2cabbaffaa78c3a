/* Derives a Parquet source's rows, blocks and costs from its parts, which were either just found or
 * loaded. Also saves and loads the parts. */
#include <stdlib.h>

#include "base/hash.h"
#include "base/numbers.h"
#include "sources/parquet/internal.h"

/* A column is indexed if its average value is at least this large. Such a value is worth a read of
 * its own, and its index entry adds 3% or less. */
#define LARGE_VALUE FL_KIB
/* Columns without an index stay in memory during a global shuffle. If they exceed this size, the
 * source prefers blocks. The size is a constant, because the order must not depend on
 * the machine. */
#define MOST_RESIDENT FL_GIB

/* The number with which a saved track begins. */
enum { PLAIN_TRACK, PARTITION_TRACK, CONVERTED_TRACK, NESTED_TRACK };

static bool is_size(int64_t size) { return size >= 0 && size <= FL_HUGE_SIZE; }

static bool suits_type(const fl_parquet_leaf *leaf, const fl_type *type) {
    bool is_number = fl_dtype_is_number(type->dtype), is_list = leaf->item_level > 0;
    bool suits_strings = (leaf->dtype == (int32_t)type->dtype ||
                          (leaf->dtype == FL_TEXT && type->dtype == FL_BYTES)) &&
                         is_list == (type->ndim > 0);
    return leaf->lists == 0 &&
           (leaf->is_typeless ||
            (is_number ? fl_dtype_is_number((fl_dtype)leaf->dtype) : suits_strings));
}

static bool suits_nested(const fl_parquet_leaf *leaf) {
    return leaf->lists > 0 ? leaf->item_level == leaf->present_level
                           : leaf->is_typeless && leaf->item_level == 0;
}

/* `type` is NULL for a leaf of a nested column. */
static bool is_sound(const fl_parquet_source *self, const fl_parquet_part *part,
                     const fl_type *type) {
    const fl_parquet_segment *segment = &part->segment;
    const fl_parquet_leaf *leaf = &part->leaf;
    bool suits = type ? suits_type(leaf, type) : suits_nested(leaf);
    return suits && part->file >= 0 && part->file < fl_files_count(&self->files) &&
           fl_parquet_leaf_is_sound(leaf) && is_size(segment->offset) && is_size(segment->length) &&
           is_size(segment->unpacked_length) && is_size(segment->values) &&
           is_size(segment->rows) && segment->rows > 0;
}

/* `index` is the column's own track, or that of one of its leaves. */
static fl_status lay_out_track(fl_parquet_source *self, int column, int index, fl_error *error) {
    fl_source *source = &self->base;
    fl_parquet_track *track = &self->tracks[index];
    const fl_type *type = index == column ? fl_schema_type(&source->schema, column) : NULL;
    track->column = column;
    int64_t count = fl_track_length(track), rows = 0, bytes = 0, largest = 0, own = 0;
    track->first_rows = calloc((size_t)count + 1, sizeof *track->first_rows);
    if (!track->first_rows)
        return FL_OUT_OF_MEMORY(error);
    bool can_index = true;
    for (int64_t i = 0; i < count; i++) {
        const fl_parquet_part *part = fl_track_part(track, i);
        if (!is_sound(self, part, type) || rows > source->rows)
            return FL_BAD_PARQUET(error, "the layout of column \"%s\" is damaged",
                                  fl_schema_name(&source->schema, column));
        track->first_rows[i] = rows;
        rows += part->segment.rows;
        int64_t decoded = fl_parquet_decoded_size(&part->leaf, &part->segment);
        bytes = fl_min(bytes + decoded, FL_HUGE_SIZE);
        largest = fl_max(largest, decoded + part->segment.length);
        own = fl_max(own, fl_max(decoded, part->segment.length));
        can_index &= part->leaf.is_typeless || fl_parquet_can_index(&part->leaf, &part->segment);
        source->prefers_blocks |=
            part->segment.compression != FL_UNCOMPRESSED && part->segment.compression != FL_SNAPPY;
    }
    if (rows != source->rows)
        return FL_BAD_PARQUET(error, "the layout of column \"%s\" is damaged",
                              fl_schema_name(&source->schema, column));
    fl_column_cost *cost = &source->costs[index];
    *cost = (fl_column_cost){.row_bytes = bytes / fl_max(rows, 1),
                             .resident_bytes = bytes,
                             .largest_block = fl_min(largest, FL_HUGE_SIZE),
                             .own_block = fl_min(own, FL_HUGE_SIZE)};
    source->bytes = fl_min(source->bytes + bytes, FL_HUGE_SIZE);
    if (!type || !can_index || cost->row_bytes < LARGE_VALUE)
        return FL_OK;
    cost->resident_bytes = 0;
    track->indexes = calloc((size_t)count, sizeof *track->indexes);
    return track->indexes ? FL_OK : FL_OUT_OF_MEMORY(error);
}

static fl_status lay_out_files(fl_parquet_source *self, fl_error *error) {
    fl_source *source = &self->base;
    int64_t count = fl_files_count(&self->files);
    self->first_rows = calloc((size_t)count, sizeof *self->first_rows);
    self->change_checks = calloc((size_t)count, sizeof *self->change_checks);
    if (!self->first_rows || !self->change_checks)
        return FL_OUT_OF_MEMORY(error);
    const fl_parquet_file *files = self->summaries.data;
    for (int64_t i = 0; i < count; i++) {
        self->first_rows[i] = source->rows;
        self->change_checks[i] = (fl_change_check){
            .sample = files[i].footer, .version = fl_files_object(&self->files, i).version};
        if (!is_size(files[i].rows) || !is_size(source->rows += files[i].rows))
            return FL_BAD_PARQUET(error, "the files claim too many rows");
    }
    source->identity = fl_hash_bytes(fl_files_identity(&self->files), files, self->summaries.size);
    source->storage = self->files.storage;
    source->files = &self->files;
    source->prefers_blocks = source->is_remote = fl_files_are_remote(&self->files);
    return FL_OK;
}

static int compare_rows(const void *first, const void *second) {
    int64_t a = *(const int64_t *)first, b = *(const int64_t *)second;
    return (a > b) - (a < b);
}

/* A block set begins at each row where a part of any column begins. */
static fl_status find_block_sets(fl_parquet_source *self, fl_error *error) {
    fl_vector *list = &self->base.block_set_starts;
    for (const fl_parquet_track *track = self->tracks; track < self->tracks + self->track_count;
         track++)
        fl_vector_add(list, track->first_rows, (size_t)fl_track_length(track) * sizeof(int64_t));
    FL_TRY(fl_vector_check(list, error));
    int64_t *starts = list->data;
    size_t count = FL_VECTOR_COUNT(list, int64_t), kept = 0;
    qsort(starts, count, sizeof *starts, compare_rows);
    for (size_t i = 0; i < count; i++)
        if (kept == 0 || starts[i] != starts[kept - 1])
            starts[kept++] = starts[i];
    list->size = kept * sizeof *starts;
    fl_vector_trim(list);
    return FL_OK;
}

/* A nested column costs what its leaves do. */
static fl_status lay_out_column(fl_parquet_source *self, int column, fl_error *error) {
    fl_source *source = &self->base;
    fl_parquet_track *track = &self->tracks[column];
    if (track->is_partition) {
        FL_TRY(fl_partition_values(&self->files, fl_schema_name(&source->schema, column),
                                   &track->by_file, error));
        *fl_schema_type(&source->schema, column) = track->by_file.type;
        return FL_OK;
    }
    if (track->nested.leaves == 0)
        return lay_out_track(self, column, column, error);
    fl_column_cost *sum = &source->costs[column];
    for (int i = track->nested.first_leaf; i < track->nested.first_leaf + track->nested.leaves;
         i++) {
        FL_TRY(lay_out_track(self, column, i, error));
        sum->row_bytes = fl_min(sum->row_bytes + source->costs[i].row_bytes, FL_HUGE_SIZE);
        sum->resident_bytes =
            fl_min(sum->resident_bytes + source->costs[i].resident_bytes, FL_HUGE_SIZE);
    }
    return FL_OK;
}

/* A shuffle follows the parts of the track with the most bytes. The leaves of nested columns count
 * only if there is no other column to read. Release 0.1.0 left nested columns out, and the order in
 * its saved states must stay the same. */
static const fl_parquet_track *find_leading_track(const fl_parquet_source *self) {
    const fl_column_cost *costs = self->base.costs;
    int columns = fl_schema_count(&self->base.schema), largest = 0;
    for (int i = 0; i < self->track_count; i++) {
        bool has_parts = fl_track_length(&self->tracks[largest]) > 0;
        if (i == columns && has_parts)
            break;
        if (fl_track_length(&self->tracks[i]) > 0 &&
            (!has_parts || costs[i].row_bytes > costs[largest].row_bytes))
            largest = i;
    }
    return &self->tracks[largest];
}

static fl_status lay_out(fl_parquet_source *self, fl_error *error) {
    fl_source *source = &self->base;
    FL_TRY(lay_out_files(self, error));
    source->costs = calloc((size_t)self->track_count, sizeof *source->costs);
    if (!source->costs)
        return FL_OUT_OF_MEMORY(error);
    int64_t blocks = 0, resident = 0;
    for (int i = 0; i < self->track_count; i++) {
        self->tracks[i].first_block = blocks;
        blocks += fl_track_length(&self->tracks[i]);
    }
    for (int column = 0; column < fl_schema_count(&source->schema); column++) {
        FL_TRY(lay_out_column(self, column, error));
        resident = fl_min(resident + source->costs[column].resident_bytes, FL_HUGE_SIZE);
    }
    source->prefers_blocks |= resident > MOST_RESIDENT;
    const fl_parquet_track *leader = find_leading_track(self);
    fl_vector_add(&source->block_starts, leader->first_rows,
                  (size_t)fl_track_length(leader) * sizeof(int64_t));
    FL_TRY(fl_vector_check(&source->block_starts, error));
    return find_block_sets(self, error);
}

fl_status fl_parquet_publish(fl_parquet_source *self, fl_status status, fl_source **out,
                             fl_error *error) {
    return fl_source_publish(&self->base, status == FL_OK ? lay_out(self, error) : status, out);
}

fl_status fl_parquet_add_track(fl_parquet_source *self, fl_parquet_track **out, fl_error *error) {
    if (self->track_count == self->track_capacity) {
        int64_t capacity = 2 * (int64_t)self->track_capacity + 1;
        fl_parquet_track *tracks =
            capacity > INT_MAX ? NULL : realloc(self->tracks, (size_t)capacity * sizeof *tracks);
        if (!tracks)
            return FL_OUT_OF_MEMORY(error);
        self->tracks = tracks;
        self->track_capacity = (int)capacity;
    }
    *out = &self->tracks[self->track_count++];
    **out = (fl_parquet_track){0};
    return FL_OK;
}

void fl_parquet_save(const fl_source *source, fl_vector *out) {
    const fl_parquet_source *self = (const fl_parquet_source *)source;
    fl_files_save(&self->files, out);
    fl_write_bytes(out, self->summaries.data, self->summaries.size);
    fl_write_names(out, fl_strings_view(&source->classes));
    fl_schema_write(&source->schema, out);
    for (const fl_parquet_track *track = self->tracks; track < self->tracks + self->track_count;
         track++) {
        if (track->nested.leaves > 0) {
            fl_write_number(out, NESTED_TRACK);
            fl_nested_track_save(&track->nested, out);
            continue;
        }
        int kind = track->conversions.size > 0 ? CONVERTED_TRACK : PLAIN_TRACK;
        fl_write_number(out, track->is_partition ? PARTITION_TRACK : kind);
        fl_write_bytes(out, track->parts.data, track->parts.size);
        if (kind == CONVERTED_TRACK)
            fl_write_bytes(out, track->conversions.data, track->conversions.size);
    }
}

static fl_status load_track(fl_parquet_source *self, int column, fl_reader *in, fl_error *error) {
    fl_parquet_track *track;
    FL_TRY(fl_parquet_add_track(self, &track, error));
    bool is_leaf = column >= fl_schema_count(&self->base.schema);
    int64_t kind = fl_read_bounded(in, PLAIN_TRACK, is_leaf ? PLAIN_TRACK : NESTED_TRACK);
    if (kind == NESTED_TRACK)
        return fl_nested_track_load(&track->nested, fl_files_count(&self->files), in, error);
    track->is_partition = kind == PARTITION_TRACK;
    FL_TRY(fl_read_vector(in, &track->parts, error));
    in->failed |= track->is_partition && track->parts.size > 0;
    if (kind != CONVERTED_TRACK)
        return FL_OK;
    FL_TRY(fl_read_vector(in, &track->conversions, error));
    const fl_type *type = fl_schema_type(&self->base.schema, column);
    const fl_parquet_conversion *conversions = track->conversions.data;
    size_t count = (size_t)fl_files_count(&self->files);
    in->failed |=
        track->conversions.size != count * sizeof *conversions || !fl_dtype_is_number(type->dtype);
    for (size_t i = 0; i < count && !in->failed; i++)
        in->failed = (uint64_t)conversions[i].time_unit > type->time.unit ||
                     !fl_axis_order_is_sound(conversions[i].axis_order, type->ndim);
    return FL_OK;
}

static fl_status load_parts(fl_parquet_source *self, fl_reader *in, fl_error *error) {
    FL_TRY(fl_files_load(&self->files, in, error));
    FL_TRY(fl_read_vector(in, &self->summaries, error));
    FL_TRY(fl_read_names(in, &self->base.classes, error));
    FL_TRY(fl_schema_read(in, &self->base.schema, error));
    int count = fl_schema_count(&self->base.schema);
    if (count == 0 ||
        self->summaries.size != (size_t)fl_files_count(&self->files) * sizeof(fl_parquet_file))
        return FL_DAMAGED_DATASET(error);
    for (int index = 0; index < count && !in->failed; index++) {
        FL_TRY(load_track(self, index, in, error));
        fl_nested_track *nested = &self->tracks[index].nested;
        nested->first_leaf = count;
        in->failed |= __builtin_add_overflow(count, nested->leaves, &count);
    }
    return fl_reader_check(in, error);
}

fl_status fl_parquet_load(fl_reader *in, fl_source **out, fl_error *error) {
    fl_parquet_source *self = calloc(1, sizeof *self);
    if (!self)
        return FL_OUT_OF_MEMORY(error);
    self->base.class = &fl_parquet_class;
    return fl_parquet_publish(self, load_parts(self, in, error), out, error);
}
