/* Joins one column of all the shards into a track, with a type that suits them all. Types differ
 * because pandas writes integers as floats if a value is missing, and any type it likes if all are
 * missing. Libraries also differ in their units of time, and in which lists have a fixed size. */
#include <stdlib.h>

#include "base/threads/cancel_scope.h"
#include "sources/parquet/shards.h"

/* ---- Widening a type */

/* The type that suits the shards so far. */
typedef struct joint_type {
    bool is_set;
    fl_type type;
    fl_common_time time;
    bool has_parquet_unit; /* a shard has a timestamp or a time of day in one of Parquet's units */
    bool has_flat_list, has_permuted_tensor, exceeds_int64;
} joint_type;

static int64_t item_count(const fl_type *type) {
    return fl_shape_bytes(FL_UINT8, type->ndim, type->shape);
}

/* A list of any length suits every fixed size. A tensor keeps its shape beside a flat list, because
 * some writers drop the metadata that has the shape. Each row's length is checked when it is read.
 */
static bool widen_shape(fl_type *type, const fl_type *other) {
    if (type->ndim == other->ndim && memcmp(type->shape, other->shape, sizeof type->shape) == 0)
        return true;
    const fl_type *flat = type->ndim == 1 ? type : other, *shaped = flat == type ? other : type;
    if (flat->ndim != 1 || shaped->ndim == 0)
        return false;
    if (shaped->ndim == 1) {
        bool is_either_uneven = flat->shape[0] == FL_UNEVEN || shaped->shape[0] == FL_UNEVEN;
        type->shape[0] = FL_UNEVEN;
        return is_either_uneven;
    }
    if (flat->shape[0] != FL_UNEVEN && flat->shape[0] != item_count(shaped))
        return false;
    memmove(type->shape, shaped->shape, sizeof type->shape);
    type->ndim = shaped->ndim;
    return true;
}

static bool widen_dtype(fl_type *type, fl_dtype other) {
    if (fl_dtype_is_number(type->dtype) != fl_dtype_is_number(other))
        return false;
    if (type->dtype != other)
        type->dtype = fl_dtype_is_number(other) ? fl_dtype_for_both(type->dtype, other) : FL_BYTES;
    return true;
}

static bool widen_time(joint_type *joint, const fl_parquet_column *column) {
    joint->has_parquet_unit |= column->leaf.time_unit > 0;
    return fl_common_time_add(&joint->time, column->type.time) &&
           !(joint->has_parquet_unit && joint->time.has_plain_numbers);
}

/* Returns false, and changes nothing, if no type suits `column` too. */
static bool widen(joint_type *joint, const fl_parquet_column *column) {
    joint_type next = *joint;
    if (!next.is_set)
        next.type = column->type;
    next.is_set = true;
    next.has_flat_list |= column->type.ndim == 1;
    next.has_permuted_tensor |= fl_is_permuted(column->axis_order);
    if (!widen_shape(&next.type, &column->type) || !widen_dtype(&next.type, column->type.dtype) ||
        !widen_time(&next, column) || (next.has_flat_list && next.has_permuted_tensor))
        return false;
    /* pandas stores hashes as uint64 only in the files where one is too large for int64. */
    next.exceeds_int64 |= column->exceeds_int64;
    if (next.exceeds_int64 && next.type.dtype == FL_INT64)
        next.type.dtype = FL_UINT64;
    next.type.time = next.time.time;
    *joint = next;
    return true;
}

/* ---- Joining */

typedef struct joiner {
    const fl_shards *shards;
    const char *name;
    /* For each file, the column or the all-null struct that stands for it. NULL if there is none.
     */
    fl_shard_column **found;
    bool *is_typeless; /* for each file, true if its own type is ignored and its values are nulls */
    joint_type joint;
} joiner;

fl_shard_column *fl_shard_find_null_struct(const fl_shard *shard, const char *name) {
    size_t lengths[FL_MOST_NESTING];
    for (int i = 0, count = fl_list_outer_lengths(name, lengths); i < count; i++) {
        fl_shard_column *found = fl_shard_find_part(shard, name, lengths[i]);
        if (found && !found->column.has_values && !found->column.refusal && !fl_is_nested(found))
            return found;
    }
    return NULL;
}

static bool has_sibling_field(const fl_shard *shard, const char *name) {
    size_t length = strcspn(name, ".");
    return name[length] == '.' && fl_strings_find_part(&shard->leaves.structs, name, length) >= 0;
}

/* Ray writes a struct of `data` and `shape` only in the files whose tensors differ in shape. */
static bool has_fixed_tensor_around(const fl_shard *shard, const char *name) {
    const char *dot = strrchr(name, '.');
    const fl_shard_column *outer =
        dot ? fl_shard_find_part(shard, name, (size_t)(dot - name)) : NULL;
    return outer && outer->column.type.ndim > 0 && fl_type_is_fixed(&outer->column.type);
}

/* pandas stores no column for an index of evenly spaced integers, even if the index has a name. */
static const char *advise_on_index(const fl_shard *shard, const char *name) {
    return shard->is_from_pandas && fl_strings_find(&shard->leaves.names, name) < 0
               ? "; if it was a pandas index, call reset_index() before writing the file"
               : "";
}

/* A file may lack a column that the user has named, or a field of a struct. Any other missing
 * column is more likely to mean that the file belongs to another dataset. */
static fl_status find_in_shards(joiner *self, fl_error *error) {
    const fl_shards *shards = self->shards;
    int64_t lacking = -1;
    for (int64_t file = 0; file < shards->count; file++) {
        fl_shard *shard = &shards->items[file];
        fl_shard_column *own = fl_shard_find(shard, self->name);
        fl_shard_column *found = self->found[file] =
            own ? own : fl_shard_find_null_struct(shard, self->name);
        self->is_typeless[file] = !own || own->column.leaf.is_typeless;
        if (found && !found->column.refusal && !fl_is_nested(found))
            found->is_used = true;
        else if (shard->rows == 0)
            self->found[file] = NULL;
        else if (!found && (shards->wanted.items || has_sibling_field(shard, self->name) ||
                            has_fixed_tensor_around(shard, self->name)))
            lacking = lacking < 0 ? file : lacking;
        else
            return fl_files_blame(shards->files, file,
                                  FL_BAD_PARQUET(error,
                                                 "it has no column \"%s\" like the first file's; "
                                                 "name the columns to read in columns=%s",
                                                 self->name, advise_on_index(shard, self->name)),
                                  error);
    }
    if (lacking >= 0)
        fl_warn("%s has no column \"%s\", so that column is null in its rows%s",
                fl_files_object(shards->files, lacking).path, self->name,
                advise_on_index(&shards->items[lacking], self->name));
    return FL_OK;
}

static fl_status refuse_type(const joiner *self, int64_t file, fl_error *error) {
    const fl_parquet_column *column = &self->found[file]->column;
    joint_type joint = self->joint;
    bool is_time = fl_dtype_is_number(column->type.dtype) && fl_dtype_is_number(joint.type.dtype) &&
                   !widen_time(&joint, column);
    fl_label here = is_time ? fl_time_label(column->type.time) : fl_type_label(&column->type);
    fl_label others = is_time ? fl_time_label(self->joint.type.time) : fl_type_label(&joint.type);
    return fl_files_blame(self->shards->files, file,
                          FL_BAD_PARQUET(error, "column \"%s\" is %s here but %s%s in other files",
                                         self->name, here.text, others.text,
                                         is_time ? fl_common_time_remark(&self->joint.time) : ""),
                          error);
}

/* The files that have values settle the type first. A file without values widens that type if it
 * can, and is otherwise read as nulls. */
static fl_status find_type(joiner *self, fl_error *error) {
    int64_t count = self->shards->count;
    for (int64_t file = 0; file < count; file++)
        if (self->found[file] && self->found[file]->column.has_values &&
            !widen(&self->joint, &self->found[file]->column))
            return refuse_type(self, file, error);
    for (int64_t file = 0; file < count; file++) {
        if (!self->found[file] || self->is_typeless[file] || self->found[file]->column.has_values)
            continue;
        const fl_parquet_column *column = &self->found[file]->column;
        bool would_lose_text = self->joint.type.dtype == FL_TEXT && column->type.dtype != FL_TEXT;
        self->is_typeless[file] = would_lose_text || !widen(&self->joint, column);
    }
    for (int64_t file = 0; file < count; file++) {
        if (!self->found[file] || !self->is_typeless[file])
            continue;
        const fl_type *own = &self->found[file]->column.type;
        /* Empty lists are not nulls, so they suit only a column of lists. */
        bool needs_lists = own->ndim > 0 && self->joint.type.ndim == 0;
        if (!self->joint.is_set && self->joint.type.ndim == 0)
            self->joint.type = *own;
        else if (needs_lists && self->shards->items[file].rows > 0)
            return refuse_type(self, file, error);
    }
    return FL_OK;
}

void fl_add_absent_part(fl_vector *parts, int64_t file, int64_t rows) {
    static const fl_parquet_leaf absent = {.physical = FL_PHYSICAL_INT32,
                                           .dtype = FL_INT32,
                                           .scale = -1,
                                           .is_typeless = true,
                                           .present_level = 1};
    fl_parquet_part part = {
        .segment = {.rows = rows, .values = rows}, .leaf = absent, .file = file};
    fl_vector_add(parts, &part, rows > 0 ? sizeof part : 0);
}

void fl_add_parts(fl_vector *parts, int64_t file, fl_parquet_leaf leaf, const fl_vector *segments) {
    for (size_t i = 0; i < FL_VECTOR_COUNT(segments, fl_parquet_segment); i++) {
        fl_parquet_part part = {((const fl_parquet_segment *)segments->data)[i], leaf, file};
        fl_vector_add(parts, &part, sizeof part);
    }
}

/* Returns true if the file's parts may hold a null. */
static bool add_parts(const joiner *self, int64_t file, fl_vector *parts) {
    const fl_shard_column *found = self->found[file];
    int64_t rows = self->shards->items[file].rows;
    if (!found) {
        fl_add_absent_part(parts, file, rows);
        return rows > 0;
    }
    fl_parquet_leaf leaf = found->column.leaf;
    leaf.is_typeless = self->is_typeless[file];
    fl_add_parts(parts, file, leaf, &found->segments);
    return leaf.present_level > (leaf.item_level > 0);
}

static fl_status add_conversions(const joiner *self, fl_vector *conversions, fl_error *error) {
    const joint_type *joint = &self->joint;
    if (!joint->time.has_several_units && !joint->has_permuted_tensor)
        return FL_OK;
    bool has_warned = false;
    for (int64_t file = 0; file < self->shards->count; file++) {
        fl_parquet_conversion conversion = {.time_unit = joint->type.time.unit};
        if (self->found[file] && !self->is_typeless[file]) {
            const fl_parquet_column *column = &self->found[file]->column;
            conversion.axis_order = column->axis_order;
            if (column->type.time.kind != FL_NOT_TIME)
                conversion.time_unit = column->type.time.unit;
        }
        has_warned =
            has_warned || fl_warn_of_axis_order(self->name, &joint->type, conversion.axis_order);
        fl_vector_add(conversions, &conversion, sizeof conversion);
    }
    return fl_vector_check(conversions, error);
}

static void warn_of_plain_numbers(const joiner *self) {
    fl_time time = self->joint.type.time;
    for (int64_t file = 0; time.kind != FL_NOT_TIME && file < self->shards->count; file++) {
        const fl_shard_column *found = self->found[file];
        if (found && found->column.has_values && found->column.type.time.kind == FL_NOT_TIME) {
            fl_warn("%s: column \"%s\" has no unit here, and was taken to be %s, as in other files",
                    fl_files_object(self->shards->files, file).path, self->name,
                    fl_time_label(time).text);
            return;
        }
    }
}

static fl_status join(joiner *self, fl_parquet_track *track, fl_type *type, fl_error *error) {
    FL_TRY(find_in_shards(self, error));
    FL_TRY(find_type(self, error));
    warn_of_plain_numbers(self);
    bool nullable = false;
    for (int64_t file = 0; file < self->shards->count; file++)
        nullable |= add_parts(self, file, &track->parts);
    *type = self->joint.type;
    type->nullable = nullable && !(fl_dtype_is_float(type->dtype) && type->ndim == 0);
    FL_TRY(fl_vector_check(&track->parts, error));
    return add_conversions(self, &track->conversions, error);
}

fl_status fl_shards_join(const fl_shards *shards, const char *name, fl_parquet_track *track,
                         fl_type *type, fl_error *error) {
    joiner self = {.shards = shards,
                   .name = name,
                   .found =
                       (fl_shard_column **)calloc((size_t)shards->count, sizeof(fl_shard_column *)),
                   .is_typeless = calloc((size_t)shards->count, sizeof(bool))};
    fl_status status =
        self.found && self.is_typeless ? join(&self, track, type, error) : FL_OUT_OF_MEMORY(error);
    free((void *)self.found);
    free(self.is_typeless);
    return status;
}
