/* Chooses a Parquet source's columns. They are the columns that the user names, or else the first
 * file's. A writer that meets only nulls cannot know that a column is a struct, so the fields of
 * such a column are taken from a later file. */
#include "base/threads/cancel_scope.h"
#include "sources/parquet/shards.h"

fl_shard_column *fl_shard_find_part(const fl_shard *shard, const char *name, size_t length) {
    int64_t index =
        shard->columns.data ? fl_strings_find_part(&shard->leaves.names, name, length) : -1;
    return index < 0 ? NULL : fl_shard_column_at(shard, (size_t)index);
}

fl_shard_column *fl_shard_find(const fl_shard *shard, const char *name) {
    return fl_shard_find_part(shard, name, strlen(name));
}

bool fl_shards_want(const fl_shards *shards, const char *name) {
    const fl_strings *wanted = &shards->wanted_names.names;
    if (!shards->wanted.items || fl_strings_find(wanted, name) >= 0)
        return true;
    size_t lengths[FL_MOST_NESTING];
    for (int i = 0, count = fl_list_outer_lengths(name, lengths); i < count; i++)
        if (fl_strings_find_part(wanted, name, lengths[i]) >= 0)
            return true;
    return false;
}

bool fl_shards_may_need(const fl_shards *shards, const char *leaf) {
    return fl_shards_want(shards, leaf) ||
           fl_strings_find(&shards->wanted_names.structs, leaf) >= 0;
}

bool fl_shards_is_partition(const fl_shards *shards, const char *name) {
    return fl_strings_find(&shards->partition_keys, name) >= 0 &&
           fl_strings_find(&shards->first.names, name) < 0;
}

/* ---- pandas' index
 *
 * pandas stores its index as a column unless the index is a range. Whether a file has that column
 * therefore depends on how the file's rows were picked. */

static bool is_unnamed_index(const char *name) {
    return strncmp(name, "__index_level_", strlen("__index_level_")) == 0 ||
           strcmp(name, "__null_dask_index__") == 0;
}

/* Returns the first file that has rows and that lacks a column like `model`, or -1. */
static int64_t find_file_without(const fl_shards *shards, const char *name, const fl_type *model) {
    for (int64_t file = 0; file < shards->count; file++) {
        const fl_shard_column *found = fl_shard_find(&shards->items[file], name);
        bool is_alike =
            found && found->column.type.time.kind == model->time.kind &&
            fl_dtype_is_number(found->column.type.dtype) == fl_dtype_is_number(model->dtype);
        if (shards->items[file].rows > 0 && (!found || (found->column.has_values && !is_alike)))
            return file;
    }
    return -1;
}

static void leave_out(const fl_shards *shards, const char *name) {
    for (int64_t file = 0; file < shards->count; file++) {
        fl_shard_column *found = fl_shard_find(&shards->items[file], name);
        if (found)
            found->is_used = true;
    }
}

/* Leaves out a column of the index unless all the files have it. Returns true if it did so. */
static bool leave_out_index(const fl_shards *shards, const char *name, const fl_shard_column *own) {
    int64_t file = find_file_without(shards, name, &own->column.type);
    if (file < 0)
        return false;
    leave_out(shards, name);
    if (!is_unnamed_index(name))
        fl_warn("column \"%s\" was left out, since it is a pandas index that %s does not store "
                "alike; to keep it, call reset_index() before writing the files",
                name, fl_files_object(shards->files, file).path);
    return true;
}

/* ---- Adding columns */

static fl_status add_name(fl_shards *shards, const char *name, fl_error *error) {
    if (fl_strings_find(&shards->chosen, name) >= 0)
        return fl_files_blame(shards->files, 0,
                              FL_REFUSE(error, "two columns are called \"%s\"", name), error);
    return fl_strings_add(&shards->chosen, name, error);
}

static fl_status refuse_or_leave_out(const fl_shards *shards, int64_t file, const char *name,
                                     const char *refusal, fl_error *error) {
    if (shards->wanted.items)
        return fl_files_blame(
            shards->files, file,
            FL_REFUSE(error, "column \"%s\" is %s, so it cannot be read; leave it out of columns=",
                      name, refusal),
            error);
    leave_out(shards, name);
    fl_warn("column \"%s\" was left out, since it is %s; to silence this, name the others in "
            "columns=",
            name, refusal);
    return FL_OK;
}

static bool has_fields_of(const fl_shard *shard, const char *outer) {
    return fl_strings_find(&shard->leaves.structs, outer) >= 0;
}

static fl_status add_fields(fl_shards *shards, int64_t file, const char *outer, fl_error *error);

/* `later` is the first file in which the column is nested. */
static fl_status add_nested(fl_shards *shards, int64_t file, int64_t later, const char *name,
                            fl_error *error) {
    int64_t unlike = fl_shards_find_unlike_nested(shards, name);
    FL_TRY(unlike < 0 ? add_name(shards, name, error)
                      : refuse_or_leave_out(shards, unlike, name,
                                            "nested in some files but not in others", error));
    return has_fields_of(&shards->items[file], name) ? FL_OK
                                                     : add_fields(shards, later, name, error);
}

/* Adds a column that `file` has. If the column has no values there, a later file may show it to be
 * a struct, nested, or of a type that cannot be read. */
static fl_status add_column(fl_shards *shards, int64_t file, const char *name, fl_error *error) {
    for (int64_t later = file; later < shards->count; later++) {
        const fl_shard_column *found = fl_shard_find(&shards->items[later], name);
        if (found && found->column.refusal)
            return refuse_or_leave_out(shards, later, name, found->column.refusal, error);
        if (found && fl_is_nested(found))
            return add_nested(shards, file, later, name, error);
        if (found && found->column.has_values)
            break;
        if (!found && has_fields_of(&shards->items[later], name) &&
            !has_fields_of(&shards->items[file], name))
            return add_fields(shards, later, name, error);
    }
    return add_name(shards, name, error);
}

/* columns= may name a field as well as the struct or the list of structs around it. */
static bool is_added_elsewhere(const fl_shards *shards, const fl_shard *shard, const char *field) {
    return shards->wanted.items && fl_strings_find(&shard->leaves.repeated, field) < 0 &&
           (fl_strings_find(&shards->wanted_names.names, field) >= 0 ||
            fl_strings_find(&shards->chosen, field) >= 0);
}

/* Adds the fields that `file` has in the struct `outer`. */
static fl_status add_fields(fl_shards *shards, int64_t file, const char *outer, fl_error *error) {
    const fl_shard *shard = &shards->items[file];
    fl_names names = fl_strings_view(&shard->leaves.names);
    fl_name_span fields = fl_dotted_names_fields(&shard->leaves, outer, strlen(outer));
    for (size_t i = fields.first; i < fields.end; i++)
        if (fl_is_within(names.items[i], outer) &&
            !is_added_elsewhere(shards, shard, names.items[i]))
            FL_TRY(add_column(shards, file, names.items[i], error));
    return FL_OK;
}

static fl_status choose_named(fl_shards *shards, const char *name, fl_error *error) {
    if (fl_shards_is_partition(shards, name) && !has_fields_of(&shards->items[0], name))
        return add_name(shards, name, error);
    for (int64_t file = 0; file < shards->count; file++) {
        const fl_shard *shard = &shards->items[file];
        /* A file may have two columns of one name. add_name then refuses the second. */
        if (fl_strings_find(&shard->leaves.repeated, name) >= 0)
            FL_TRY(add_column(shards, file, name, error));
        const fl_shard_column *found = fl_shard_find(shard, name);
        if (found)
            FL_TRY(add_column(shards, file, name, error));
        if (has_fields_of(shard, name) && (!found || fl_is_nested(found)))
            return add_fields(shards, file, name, error);
        if (found)
            return FL_OK;
    }
    return fl_files_blame(shards->files, 0,
                          FL_NO_SUCH_COLUMN(name, fl_strings_view(&shards->first.names), error),
                          error);
}

static fl_status choose_all(fl_shards *shards, const fl_strings *index, fl_error *error) {
    /* pandas writes an empty frame as a file without columns. */
    int64_t file = 0;
    while (file + 1 < shards->count && shards->items[file].columns.size == 0)
        file++;
    const fl_shard *shard = &shards->items[file];
    fl_names names = fl_strings_view(&shard->leaves.names),
             keys = fl_strings_view(&shards->partition_keys);
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        bool is_index = is_unnamed_index(name) || fl_strings_find(index, name) >= 0;
        if (is_index && leave_out_index(shards, name, fl_shard_column_at(shard, i)))
            continue;
        FL_TRY(add_column(shards, file, name, error));
    }
    for (size_t i = 0; i < keys.count; i++)
        if (fl_strings_find(&shard->leaves.names, keys.items[i]) < 0)
            FL_TRY(add_name(shards, keys.items[i], error));
    return FL_OK;
}

fl_status fl_shards_choose_columns(fl_shards *shards, fl_error *error) {
    for (size_t i = 0; i < shards->wanted.count; i++)
        FL_TRY(choose_named(shards, shards->wanted.items[i], error));
    if (!shards->wanted.items) {
        fl_strings index = {0};
        fl_status status = fl_parquet_index_columns(&shards->first, &index, error);
        if (status == FL_OK)
            status = choose_all(shards, &index, error);
        fl_strings_free(&index);
        FL_TRY(status);
    }
    if (fl_strings_view(&shards->chosen).count == 0)
        return fl_files_blame(shards->files, 0, FL_REFUSE(error, "there is no column to read"),
                              error);
    return FL_OK;
}

void fl_shards_warn_of_unused(const fl_shards *shards) {
    for (int64_t file = 1; !shards->wanted.items && file < shards->count; file++) {
        fl_names names = fl_strings_view(&shards->items[file].leaves.names);
        for (size_t i = 0; i < names.count; i++) {
            const fl_shard_column *found = fl_shard_column_at(&shards->items[file], i);
            if (found->is_used || !found->column.has_values || is_unnamed_index(names.items[i]) ||
                fl_shards_is_partition(shards, names.items[i]) ||
                fl_strings_find(&shards->first.names, names.items[i]) >= 0)
                continue;
            fl_warn("%s has columns that the first file lacks, such as \"%s\", which were left "
                    "out; name those to read in columns=",
                    fl_files_object(shards->files, file).path, names.items[i]);
            return;
        }
    }
}
