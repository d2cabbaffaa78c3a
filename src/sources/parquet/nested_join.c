/* Joins a nested column of all the shards. Release 0.1.0 left such columns out, so nothing here may
 * refuse files that it read. The type is that of an array if the files agree on one, and is
 * otherwise FL_NESTED, which suits anything. */
#include <stdlib.h>

#include "base/hash.h"
#include "base/threads/cancel_scope.h"
#include "sources/parquet/shards.h"

bool fl_shards_is_nested(const fl_shards *shards, const char *name) {
    bool is_first = true;
    for (int64_t file = 0; file < shards->count; file++) {
        const fl_shard_column *found = fl_shard_find(&shards->items[file], name);
        if (found && fl_is_nested(found) && (is_first || shards->items[file].rows > 0))
            return true;
        is_first &= !found || !found->column.has_values;
    }
    return false;
}

int64_t fl_shards_find_unlike_nested(const fl_shards *shards, const char *name) {
    for (int64_t file = 0; file < shards->count; file++) {
        const fl_shard_column *found = fl_shard_find(&shards->items[file], name);
        if (found && shards->items[file].rows > 0 &&
            (found->column.refusal ||
             (!fl_is_nested(found) && found->column.lists == 0 && found->column.has_values)))
            return file;
    }
    return -1;
}

/* The column as one file has it. */
typedef struct member {
    const fl_shard_column *column; /* NULL if its rows are null */
    fl_parquet_tree tree;
} member;

/* The unit that the leaves at one path of field names are brought to. */
typedef struct path_time {
    uint64_t path;
    fl_common_time common;
} path_time;

typedef struct joiner {
    const fl_shards *shards;
    const char *name;
    member *members; /* one for each file */
    fl_vector times; /* of path_time */
} joiner;

static const fl_shard_column *leaf_of(const member *self, int32_t leaf) {
    return fl_is_nested(self->column) ? (const fl_shard_column *)self->column->leaves.data + leaf
                                      : self->column;
}

/* ---- Trees */

/* A file may have a single list where others have more. Its writer may have seen only empty lists,
 * or only tensors of one shape. */
static fl_status plant_list(const fl_parquet_column *column, fl_parquet_tree *tree,
                            fl_error *error) {
    const fl_parquet_leaf *leaf = &column->leaf;
    fl_parquet_node list = {FL_PARQUET_LIST, .size = 2, .leaves = 1, .repetition = 1};
    list.present_level = leaf->item_level - 1;
    list.item_level = leaf->item_level;
    fl_tree_add(tree, list, fl_bytes_of(""));
    fl_tree_add(tree,
                (fl_parquet_node){.size = 1, .leaves = 1, .present_level = leaf->present_level},
                fl_bytes_of(""));
    const fl_type *type = &column->type;
    if (fl_type_is_fixed(type) && type->ndim > 1) {
        tree->tensor = (fl_parquet_tensor){true, column->axis_order, type->ndim};
        for (int i = 0; i < type->ndim; i++)
            tree->tensor
                .shape[fl_is_permuted(column->axis_order) ? column->axis_order.axes[i] : i] =
                type->shape[i];
    }
    return fl_tree_check(tree, error);
}

static fl_status find_members(joiner *self, fl_error *error) {
    const fl_shards *shards = self->shards;
    int64_t lacking = -1;
    for (int64_t file = 0; file < shards->count; file++) {
        const fl_shard *shard = &shards->items[file];
        fl_shard_column *found = fl_shard_find(shard, self->name);
        found = found ? found : fl_shard_find_null_struct(shard, self->name);
        if (!found) {
            lacking = lacking < 0 && shard->rows > 0 ? file : lacking;
            continue;
        }
        found->is_used = true;
        if (found->column.refusal || (!fl_is_nested(found) && found->column.lists == 0))
            continue;
        member *own = &self->members[file];
        own->column = found;
        FL_TRY(fl_is_nested(found) ? fl_tree_copy(&own->tree, &found->tree, error)
                                   : plant_list(&found->column, &own->tree, error));
    }
    if (lacking >= 0)
        fl_warn("%s has no column \"%s\", so that column is null in its rows",
                fl_files_object(shards->files, lacking).path, self->name);
    return FL_OK;
}

/* ---- Units of time */

static fl_common_time *time_at(joiner *self, uint64_t path) {
    path_time *known = self->times.data;
    for (size_t i = 0; i < FL_VECTOR_COUNT(&self->times, path_time); i++)
        if (known[i].path == path)
            return &known[i].common;
    path_time *added = fl_vector_extend(&self->times, sizeof *added);
    if (added)
        *added = (path_time){.path = path};
    return added ? &added->common : NULL;
}

/* Gives each leaf of times the finest unit that its path has had so far. */
static void share_units(joiner *self, const member *own, fl_parquet_node *node, uint64_t path) {
    int place = 0;
    for (fl_parquet_node *child = node + 1; child < node + node->size; child += child->size) {
        fl_bytes name = node->shape == FL_PARQUET_STRUCT ? fl_tree_name(&own->tree, child)
                                                         : fl_bytes_of(place++ ? "value" : "");
        share_units(self, own, child, fl_hash_bytes(path, name.data, name.size));
    }
    fl_time time = leaf_of(own, node->first_leaf)->column.type.time;
    if (node->shape != FL_PARQUET_LEAF || time.kind == FL_NOT_TIME)
        return;
    fl_common_time *common = time_at(self, path);
    node->stored_unit = node->unit = (int32_t)time.unit;
    if (common && fl_common_time_add(common, time))
        node->unit = (int32_t)common->time.unit;
}

/* The first pass finds the finest units, and the second gives them to the earlier files too. */
static fl_status share_all_units(joiner *self, fl_error *error) {
    for (int pass = 0; pass < 2; pass++)
        for (int64_t file = 0; file < self->shards->count; file++) {
            const member *own = &self->members[file];
            if (own->column)
                share_units(self, own, fl_tree_node(&own->tree, 0), 0);
        }
    return fl_vector_check(&self->times, error);
}

/* ---- The type */

static fl_type type_of(const member *own) {
    fl_type type = own->column->column.type;
    if (!fl_dtype_is_number(type.dtype))
        return (fl_type){.dtype = FL_NESTED};
    const fl_parquet_node *leaf = fl_tree_node(&own->tree, 0);
    while (leaf->shape != FL_PARQUET_LEAF)
        leaf++;
    type.time = leaf_of(own, 0)->column.type.time;
    type.time.unit = (fl_time_unit)leaf->unit;
    type.dtype = leaf->unit == leaf->stored_unit ? type.dtype : FL_INT64;
    return type;
}

static fl_type widen(fl_type type, const fl_type *other) {
    if (type.dtype == FL_NESTED || other->dtype == FL_NESTED || type.ndim != other->ndim)
        return (fl_type){.dtype = FL_NESTED};
    type.dtype = fl_dtype_for_both(type.dtype, other->dtype);
    if (type.time.kind != other->time.kind)
        type.time = (fl_time){0};
    for (int i = 0; i < type.ndim; i++)
        if (type.shape[i] != other->shape[i])
            type.shape[i] = FL_UNEVEN;
    return type;
}

static uint32_t hash_times(const member *own) {
    uint32_t hash = 0;
    for (int32_t i = 0; i < fl_tree_size(&own->tree); i++) {
        const fl_parquet_node *node = fl_tree_node(&own->tree, i);
        fl_time_kind kind = leaf_of(own, node->first_leaf)->column.type.time.kind;
        if (node->shape == FL_PARQUET_LEAF)
            hash = fl_inner_times_add(hash, (fl_time){kind, (fl_time_unit)node->unit});
    }
    return hash;
}

/* If the files have different fields of times, the result depends on all of those fields. */
static uint32_t find_inner_times(const joiner *self) {
    uint32_t all = 0, latest = 0;
    for (int64_t file = 0; file < self->shards->count; file++) {
        uint32_t hash = hash_times(&self->members[file]);
        if (hash == 0 || hash == latest)
            continue;
        all = all == 0 ? hash : (uint32_t)fl_hash(all, hash) | 1;
        latest = hash;
    }
    return all;
}

/* The files that have values settle the type. A shape stays fixed only if no file shows a null. */
static fl_type find_type(const joiner *self) {
    fl_type type = {.dtype = FL_NESTED};
    bool has_values = false, has_nulls = false, exceeds_int64 = false;
    for (int64_t file = 0; file < self->shards->count; file++) {
        const member *own = &self->members[file];
        const fl_parquet_column *column = own->column ? &own->column->column : NULL;
        has_nulls |= self->shards->items[file].rows > 0 && (!column || column->has_nulls);
        /* A file without values gives the type only until a file with values is found. */
        if (!column || (!column->has_values && (has_values || !fl_is_nested(own->column))))
            continue;
        fl_type other = type_of(own);
        type = has_values ? widen(type, &other) : other;
        has_values |= column->has_values;
        exceeds_int64 |= column->exceeds_int64;
    }
    if (type.dtype == FL_NESTED)
        return (fl_type){.dtype = FL_NESTED, .inner_times = find_inner_times(self)};
    if (exceeds_int64 && type.dtype == FL_INT64)
        type.dtype = FL_UINT64;
    if (has_nulls && fl_type_is_fixed(&type))
        type.shape[0] = FL_UNEVEN;
    type.nullable = fl_type_is_fixed(&type);
    type.may_be_nested = true;
    return type;
}

/* ---- The tracks */

static fl_status add_leaf_track(const joiner *self, int32_t leaf, fl_parquet_source *source,
                                fl_error *error) {
    fl_parquet_track *track;
    FL_TRY(fl_parquet_add_track(source, &track, error));
    for (int64_t file = 0; file < self->shards->count; file++) {
        const member *own = &self->members[file];
        if (leaf >= fl_tree_leaves(&own->tree)) {
            fl_add_absent_part(&track->parts, file, self->shards->items[file].rows);
            continue;
        }
        const fl_shard_column *stored = leaf_of(own, leaf);
        fl_add_parts(&track->parts, file, fl_parquet_nested_leaf(&stored->column),
                     &stored->segments);
    }
    return fl_vector_check(&track->parts, error);
}

/* Moves the members' trees to the track. */
static fl_status keep_trees(const joiner *self, fl_nested_track *track, fl_error *error) {
    int64_t latest = -1;
    for (member *own = self->members; own < self->members + self->shards->count; own++) {
        if (latest < 0 ||
            !fl_trees_are_equal(&own->tree, (fl_parquet_tree *)track->trees.data + latest)) {
            fl_vector_add(&track->trees, &own->tree, sizeof own->tree);
            FL_TRY(fl_vector_check(&track->trees, error));
            own->tree = (fl_parquet_tree){0};
            latest++;
        }
        fl_vector_add(&track->tree_of_file, &latest, sizeof latest);
    }
    return fl_vector_check(&track->tree_of_file, error);
}

static fl_status join(joiner *self, fl_parquet_source *source, int column, fl_type *type,
                      fl_error *error) {
    int64_t unlike = fl_shards_find_unlike_nested(self->shards, self->name);
    if (unlike >= 0)
        return fl_files_blame(
            self->shards->files, unlike,
            FL_BAD_PARQUET(error, "column \"%s\" is not a list here, but is nested in other files",
                           self->name),
            error);
    FL_TRY(find_members(self, error));
    FL_TRY(share_all_units(self, error));
    *type = find_type(self);
    int first_leaf = source->track_count, leaves = 1;
    for (int64_t file = 0; file < self->shards->count; file++)
        leaves = (int)fl_max(leaves, fl_tree_leaves(&self->members[file].tree));
    for (int leaf = 0; leaf < leaves; leaf++)
        FL_TRY(add_leaf_track(self, leaf, source, error));
    fl_nested_track *track = &source->tracks[column].nested;
    *track = (fl_nested_track){.first_leaf = first_leaf, .leaves = leaves};
    return keep_trees(self, track, error);
}

fl_status fl_shards_join_nested(const fl_shards *shards, const char *name,
                                fl_parquet_source *source, int column, fl_type *type,
                                fl_error *error) {
    joiner self = {
        .shards = shards, .name = name, .members = calloc((size_t)shards->count, sizeof(member))};
    if (!self.members)
        return FL_OUT_OF_MEMORY(error);
    fl_status status = join(&self, source, column, type, error);
    for (int64_t file = 0; file < shards->count; file++)
        fl_tree_free(&self.members[file].tree);
    free(self.members);
    fl_vector_free(&self.times);
    return status;
}
