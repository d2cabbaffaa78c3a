/* Completes read_images(metadata=), by joining the table that Hugging Face's image folders carry.
 * As in that library, the result has a row for each of the table's rows, in the table's order. The
 * table's values are copied into the dataset. */
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "base/threads/cancel_scope.h"
#include "base/threads/parallel.h"
#include "column/batch.h"
#include "loader/scan.h"
#include "sources/files/files.h"
#include "sources/list.h"
#include "sources/place.h"
#include "sources/whole_files/whole_files.h"

#define KEY "file_name"

typedef struct join {
    const fl_source *images;
    char root[PATH_MAX]; /* the folder of the images */
    char *path, *folder; /* of the table */
    fl_dataset *table;
    fl_strings listed;                /* the images' paths */
    fl_vector table_rows, image_rows; /* of int64_t; the pairs that match */
    /* The table's other rows, of int64_t, and the paths that they name. */
    fl_vector unlisted_rows;
    fl_strings unlisted_paths;
} join;

/* ---- Opening the table */

static fl_status resolve_under(const join *self, const char *folder, const char *name, char **out,
                               fl_error *error) {
    bool is_absolute = name[0] == '/' || fl_path_is_url(name);
    char *joined = fl_path_join(is_absolute ? "" : folder, name);
    fl_status status = joined ? fl_storage_resolve(self->images->storage, joined, out, error)
                              : FL_OUT_OF_MEMORY(error);
    free(joined);
    return status;
}

static fl_status look_up(const join *self, const char *path, fl_error *error) {
    return fl_storage_stat(self->images->storage, path, &(fl_entry){0}, error);
}

/* A relative path is tried in the folder of the images, and then in the current folder. */
static fl_status find_table(join *self, const char *typed, fl_error *error) {
    FL_TRY(resolve_under(self, self->root, typed, &self->path, error));
    fl_status status = look_up(self, self->path, error);
    if (status == FL_ERROR_NOT_FOUND) {
        free(self->path);
        self->path = NULL;
        FL_TRY(resolve_under(self, "", typed, &self->path, error));
        status = look_up(self, self->path, error);
    }
    if (status == FL_ERROR_NOT_FOUND)
        return FL_FAIL(error, status, "the metadata \"%s\" is not in %s, nor at %s", typed,
                       self->root, self->path);
    if (status != FL_OK) {
        fl_error_prefix(error, "%s", self->path);
        return status;
    }
    const char *slash = memrchr(self->path, '/', fl_path_length(self->path));
    self->folder = strndup(self->path, (size_t)(slash + 1 - self->path));
    return self->folder ? FL_OK : FL_OUT_OF_MEMORY(error);
}

/* A reader may advise one of its options, such as null_values=, which read_images does not have. */
static const char *advise_without_options(const char *message) {
    static const char *const options[] = {
        "columns=", "decimal=", "delimiter=",   "dtypes=",  "encoding=", "escape=",
        "header=",  "names=",   "null_values=", "quoting=", "skip_rows="};
    for (size_t i = 0; i < FL_COUNT(options); i++)
        if (strstr(message, options[i]))
            return ". read_images has no such option, so load the table with another library, and "
                   "pass a Parquet copy as metadata=";
    return "";
}

static bool pass_on_progress(void *context, const char *doing, int64_t done, int64_t total) {
    const fl_monitor *monitor = context;
    return !monitor->progress || monitor->progress(monitor->context, doing, done, total);
}

static void pass_on_warning(void *context, const char *message) {
    const fl_monitor *monitor = context;
    fl_error longer;
    fl_error_set(&longer, FL_ERROR_DATA, "%s%s", message, advise_without_options(message));
    if (monitor->warn)
        monitor->warn(monitor->context, longer.message);
}

static fl_status read_table(join *self, const char *format, fl_monitor monitor, fl_error *error) {
    fl_read_options options = FL_READ_OPTIONS;
    options.storage = self->images->storage;
    options.monitor = (fl_monitor){&monitor, pass_on_progress, pass_on_warning};
    const char *arguments = strcmp(format, "csv") == 0 ? "{\"header\": true}" : NULL;
    fl_status status = fl_read(format, (fl_names){(const char *const *)&self->path, 1}, arguments,
                               &options, &self->table, error);
    if (status != FL_OK && error)
        fl_error_append(error, "%s", advise_without_options(error->message));
    return status;
}

static fl_status open_table(join *self, const fl_monitor *monitor, fl_error *error) {
    const char *format = fl_format_guess(self->path, 0);
    if (strcmp(format, "csv") != 0 && strcmp(format, "json") != 0 && strcmp(format, "parquet") != 0)
        return FL_REFUSE(error, "metadata must be a .csv, .jsonl or .parquet file, not %s",
                         self->path);
    FL_TRY(read_table(self, format, monitor ? *monitor : (fl_monitor){0}, error));
    int column;
    fl_status status = fl_schema_require(&self->table->schema, KEY, &column, error);
    if (status != FL_OK) {
        fl_error_prefix(error, "%s", self->path);
        return status;
    }
    const fl_type *type = fl_schema_type(&self->table->schema, column);
    if (type->dtype != FL_TEXT || type->ndim != 0)
        return FL_FAIL(error, FL_ERROR_DATA, "%s: its column \"" KEY "\" is %s, not text",
                       self->path, fl_type_label(type).text);
    return FL_OK;
}

/* ---- Matching */

static fl_status blame_row(const join *self, int64_t row, fl_status status, fl_error *error) {
    char place[PATH_MAX];
    const fl_source *source = self->table->source;
    source->class->describe(source, row, place, sizeof place);
    fl_error_prefix(error, "%s", place);
    return status;
}

static fl_status find_under(const join *self, const char *folder, const char *name, int64_t *image,
                            fl_error *error) {
    char *path;
    FL_TRY(resolve_under(self, folder, name, &path, error));
    *image = fl_strings_find(&self->listed, path);
    free(path);
    return FL_OK;
}

/* A name is relative to the table's folder or, failing that, to the folder of the images. */
static fl_status match_name(join *self, int64_t row, char *name, fl_error *error) {
    int64_t image;
    FL_TRY(find_under(self, self->folder, name, &image, error));
    for (char *slash = name; image < 0 && (slash = strchr(slash, '\\'));)
        *slash = '/';
    if (image < 0)
        FL_TRY(find_under(self, self->folder, name, &image, error));
    if (image < 0)
        FL_TRY(find_under(self, self->root, name, &image, error));
    if (image >= 0) {
        fl_vector_add(&self->table_rows, &row, sizeof row);
        fl_vector_add(&self->image_rows, &image, sizeof image);
        return FL_OK;
    }
    char *path;
    FL_TRY(resolve_under(self, self->folder, name, &path, error));
    fl_vector_add(&self->unlisted_rows, &row, sizeof row);
    fl_status status = fl_strings_add(&self->unlisted_paths, path, error);
    free(path);
    return status;
}

static fl_status match_batch(void *context, int64_t first_row, const fl_batch *batch,
                             fl_slots slots, fl_error *error) {
    join *self = context;
    fl_array value;
    for (int64_t slot = 0; fl_batch_value(batch, 0, slot, &value); slot++) {
        if (!value.data || value.size == 0)
            return blame_row(self, first_row + slot,
                             FL_FAIL(error, FL_ERROR_DATA, "it has no " KEY), error);
        char *name = strndup(value.data, value.size);
        fl_status status =
            name ? match_name(self, first_row + slot, name, error) : FL_OUT_OF_MEMORY(error);
        free(name);
        FL_TRY(status);
    }
    bool failed = self->table_rows.failed || self->image_rows.failed || self->unlisted_rows.failed;
    return failed ? FL_OUT_OF_MEMORY(error) : FL_OK;
}

/* The user's paths may have chosen only some of the images, but every named file must exist. */
static fl_status check_unlisted(void *context, int64_t index, fl_error *error) {
    const join *self = context;
    const char *path = fl_strings_view(&self->unlisted_paths).items[index];
    fl_status status = look_up(self, path, error);
    if (status == FL_OK)
        return FL_OK;
    if (status == FL_ERROR_NOT_FOUND)
        fl_error_set(error, status, "there is no such file; restore it, or remove the row");
    fl_error_prefix(error, "%s", path);
    return blame_row(self, ((const int64_t *)self->unlisted_rows.data)[index], status, error);
}

static fl_status warn_of_unmatched(const join *self, fl_error *error) {
    fl_names unlisted = fl_strings_view(&self->unlisted_paths);
    if (unlisted.count > 0)
        fl_warn("%s: %zu rows were left out, since their files, such as %s, are not among the "
                "images that were asked for",
                self->path, unlisted.count, unlisted.items[0]);
    fl_names listed = fl_strings_view(&self->listed);
    bool *is_named = calloc(listed.count, sizeof *is_named);
    if (!is_named)
        return FL_OUT_OF_MEMORY(error);
    size_t unnamed = listed.count;
    for (size_t i = 0; i < FL_VECTOR_COUNT(&self->image_rows, int64_t); i++) {
        bool *flag = &is_named[((const int64_t *)self->image_rows.data)[i]];
        unnamed -= !*flag;
        *flag = true;
    }
    if (unnamed > 0)
        fl_warn("%s: %zu images, such as %s, were left out for having no row there", self->path,
                unnamed, listed.items[(bool *)memchr(is_named, false, listed.count) - is_named]);
    free(is_named);
    return FL_OK;
}

static fl_status match(join *self, fl_error *error) {
    for (int64_t row = 0; row < self->images->rows; row++) {
        char path[PATH_MAX];
        self->images->class->describe(self->images, row, path, sizeof path);
        FL_TRY(fl_strings_add(&self->listed, path, error));
    }
    fl_scan scan = {.dataset = self->table,
                    .columns = {(const char *const[]){KEY}, 1},
                    .doing = "Joining",
                    .see = match_batch,
                    .context = self};
    if (self->table->rows > 0)
        FL_TRY(fl_scan_run(&scan, error));
    fl_parallel checks = {.doing = "Checking files",
                          .count = (int64_t)fl_strings_view(&self->unlisted_paths).count,
                          .threads = fl_opening_threads(self->images->is_remote),
                          .run = check_unlisted,
                          .context = self};
    FL_TRY(fl_parallel_run(&checks, error));
    if (self->table_rows.size == 0)
        return FL_FAIL(error, FL_ERROR_DATA, "%s: it names none of the images in %s", self->path,
                       self->root);
    return warn_of_unmatched(self, error);
}

/* ---- Adding the table's columns */

static fl_status list_columns(const join *self, fl_strings *out, fl_error *error) {
    for (int i = 0; i < fl_schema_count(&self->table->schema); i++) {
        const char *name = fl_schema_name(&self->table->schema, i);
        if (strcmp(name, "image") == 0 || strcmp(name, "path") == 0)
            fl_warn(
                "%s: its column \"%s\" was left out, since the images have a column of that name",
                self->path, name);
        else if (strcmp(name, KEY) != 0)
            FL_TRY(fl_strings_add(out, name, error));
    }
    return FL_OK;
}

static fl_status read_as_one_batch(fl_dataset *dataset, fl_batch **out, fl_error *error) {
    enum { POLL_MS = 50 };
    fl_iterator *iterator;
    FL_TRY(fl_dataset_scan(dataset, 0, dataset->rows, dataset->rows, NULL, &iterator, error));
    fl_status status = FL_PENDING;
    while (status == FL_PENDING && (status = fl_check_wanted(error)) == FL_OK)
        status = fl_iterator_next(iterator, POLL_MS, out, error);
    fl_iterator_release(iterator);
    return status;
}

static fl_status add_columns(const join *self, fl_dataset *images, fl_names names, fl_dataset **out,
                             fl_error *error) {
    if (names.count == 0) {
        *out = fl_dataset_retain(images);
        return FL_OK;
    }
    fl_dataset *columns = NULL, *rows = NULL;
    fl_batch *values = NULL;
    fl_status status = fl_dataset_select(self->table, names, &columns, error);
    if (status == FL_OK)
        status = fl_dataset_take(columns, self->table_rows.data, images->rows, &rows, error);
    if (status == FL_OK)
        status = read_as_one_batch(rows, &values, error);
    if (status == FL_OK)
        status = fl_dataset_with_columns(images, values, out, error);
    fl_batch_release(values);
    fl_dataset_release(rows);
    fl_dataset_release(columns);
    return status;
}

static fl_status build(const join *self, fl_dataset **out, fl_error *error) {
    bool keeps_labels = fl_schema_find(&self->table->schema, "label") < 0;
    fl_source *source;
    fl_dataset *images;
    FL_TRY(fl_images_choose(self->images, self->image_rows.data,
                            (int64_t)FL_VECTOR_COUNT(&self->image_rows, int64_t), keeps_labels,
                            &source, error));
    FL_TRY(fl_dataset_from_source(source, &images, error));
    fl_strings names = {0};
    fl_status status = list_columns(self, &names, error);
    if (status == FL_OK)
        status = add_columns(self, images, fl_strings_view(&names), out, error);
    fl_strings_free(&names);
    fl_dataset_release(images);
    return status;
}

static fl_status run(join *self, const char *metadata, fl_dataset **out, fl_error *error) {
    /* Opening a file replaces the thread's scope, so the monitor has to be passed along. */
    fl_cancel_scope scope = fl_cancel_scope_swap((fl_cancel_scope){0});
    fl_cancel_scope_swap(scope);
    fl_source_place(self->images, self->root);
    FL_TRY(find_table(self, metadata, error));
    FL_TRY(open_table(self, scope.monitor, error));
    FL_TRY(match(self, error));
    return build(self, out, error);
}

fl_status fl_dataset_join_metadata(fl_dataset *rows, fl_dataset **out, fl_error *error) {
    const char *metadata = fl_images_metadata(rows->source);
    if (!metadata) {
        *out = fl_dataset_retain(rows);
        return FL_OK;
    }
    join self = {.images = rows->source};
    fl_status status = run(&self, metadata, out, error);
    free(self.path);
    free(self.folder);
    fl_dataset_release(self.table);
    fl_strings_free(&self.listed);
    fl_strings_free(&self.unlisted_paths);
    fl_vector_free(&self.table_rows);
    fl_vector_free(&self.image_rows);
    fl_vector_free(&self.unlisted_rows);
    return status;
}
