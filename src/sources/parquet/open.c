/* Opens Parquet files: reads the footers, chooses the columns, and finds for each column one type
 * that suits all the files. */
#include <stdlib.h>

#include "base/numbers.h"
#include "base/threads/cancel_scope.h"
#include "base/threads/parallel.h"
#include "sources/parquet/internal.h"

static bool is_parquet(const char *name) {
    static const char *const extensions[] = {"parquet", "parq", "pq", "pqt"};
    /* pandas users write names such as "a.parquet.gzip", although the compression is inside the
     * file. */
    static const char *const compressions[] = {"br",  "brotli", "gz",  "gzip",
                                               "lz4", "snappy", "zst", "zstd"};
    return fl_has_extension(name, (fl_names){extensions, FL_COUNT(extensions)}) ||
           (strcasestr(name, ".parquet.") &&
            fl_has_extension(name, (fl_names){compressions, FL_COUNT(compressions)}));
}

/* One column, as it was found in one file. */
typedef struct found_column {
    fl_parquet_column column;
    fl_vector segments;
} found_column;

typedef struct opener {
    fl_parquet_source *source;
    fl_strings names, partition_keys;
    const char *label;   /* the column that has classes, or NULL */
    found_column *found; /* indexed by file, and then like `names` */
    size_t first_width;  /* the number of columns in the first file */
    atomic_long wider;   /* a file that has more columns than the first; or 0 */
} opener;

static const fl_parquet_column *column_at(const fl_parquet_footer *footer, int64_t index) {
    return (const fl_parquet_column *)footer->columns.data + index;
}

/* ---- Which columns */

/* A struct's name stands for all its fields. */
static bool is_within(const char *name, const char *wanted) {
    size_t length = strlen(wanted);
    return strncmp(name, wanted, length) == 0 && (name[length] == '\0' || name[length] == '.');
}

static fl_status add_name(opener *self, const char *name, fl_error *error) {
    if (fl_names_find(fl_strings_view(&self->names), name) >= 0)
        return FL_REFUSE(error, "two columns are called \"%s\"", name);
    return fl_strings_add(&self->names, name, error);
}

static fl_status choose_named(opener *self, const fl_parquet_footer *footer, const char *wanted,
                              fl_error *error) {
    fl_names names = fl_strings_view(&footer->names);
    size_t before = fl_strings_view(&self->names).count;
    bool is_exact = fl_names_find(names, wanted) >= 0;
    for (size_t i = 0; i < names.count; i++) {
        if (is_exact ? strcmp(names.items[i], wanted) != 0 : !is_within(names.items[i], wanted))
            continue;
        if (column_at(footer, (int64_t)i)->refusal)
            return FL_REFUSE(error,
                             "column \"%s\" is %s, which read_parquet cannot read; read it with "
                             "pyarrow, flatten it, and use from_arrow",
                             names.items[i], column_at(footer, (int64_t)i)->refusal);
        FL_TRY(add_name(self, names.items[i], error));
    }
    if (fl_strings_view(&self->names).count > before)
        return FL_OK;
    if (fl_names_find(fl_strings_view(&self->partition_keys), wanted) >= 0)
        return add_name(self, wanted, error);
    return FL_NO_SUCH_COLUMN(wanted, names, error);
}

static fl_status choose_all(opener *self, const fl_parquet_footer *footer, fl_error *error) {
    fl_names names = fl_strings_view(&footer->names), keys = fl_strings_view(&self->partition_keys);
    for (size_t i = 0; i < names.count; i++) {
        const char *refusal = column_at(footer, (int64_t)i)->refusal;
        if (!refusal)
            FL_TRY(add_name(self, names.items[i], error));
        else if (i == 0 || strcmp(names.items[i], names.items[i - 1]) != 0)
            fl_warn("column \"%s\" was left out, since it is %s; read it with pyarrow and use "
                    "from_arrow, or name the others in columns=",
                    names.items[i], refusal);
    }
    for (size_t i = 0; i < keys.count; i++)
        if (fl_names_find(names, keys.items[i]) < 0)
            FL_TRY(add_name(self, keys.items[i], error));
    return FL_OK;
}

/* If several columns have class names, the column called "label" wins, or else the first. */
static fl_status choose_classes(opener *self, const fl_parquet_footer *footer, fl_error *error) {
    fl_names names = fl_strings_view(&self->names);
    fl_strings *classes = &self->source->base.classes;
    for (int64_t i = fl_names_find(names, "label") < 0 ? 0 : -1;
         i < (int64_t)names.count && !self->label; i++) {
        const char *name = i < 0 ? "label" : names.items[i];
        FL_TRY(fl_parquet_classes(footer, name, classes, error));
        self->label = fl_strings_view(classes).count > 0 ? name : NULL;
    }
    return FL_OK;
}

static fl_status choose_columns(opener *self, const fl_parquet_footer *footer, fl_names wanted,
                                fl_error *error) {
    for (size_t i = 0; i < wanted.count; i++)
        FL_TRY(choose_named(self, footer, wanted.items[i], error));
    if (!wanted.items)
        FL_TRY(choose_all(self, footer, error));
    fl_names names = fl_strings_view(&self->names);
    if (names.count == 0)
        return FL_REFUSE(error, "there is no column to read");
    fl_parquet_source *source = self->source;
    source->tracks = calloc(names.count, sizeof *source->tracks);
    self->found = calloc((size_t)fl_files_count(&source->files), names.count * sizeof *self->found);
    if (!source->tracks || !self->found)
        return FL_OUT_OF_MEMORY(error);
    source->track_count = (int)names.count;
    for (size_t i = 0; i < names.count; i++)
        source->tracks[i].is_partition =
            fl_names_find(fl_strings_view(&footer->names), names.items[i]) < 0;
    return choose_classes(self, footer, error);
}

/* ---- Each file */

typedef struct split_job {
    const fl_files *files;
    int64_t file;
    const fl_parquet_leaf *leaf;
    const fl_parquet_segment *chunk;
} split_job;

static fl_status split_chunk(void *context, fl_vector *segments, fl_error *error) {
    const split_job *job = context;
    return fl_parquet_split(job->files->storage, fl_files_object(job->files, job->file), job->leaf,
                            job->chunk, segments, error);
}

/* Appends a column chunk's segments. A large chunk is split, and the cache folder keeps
 * the result. */
static fl_status add_chunk(split_job job, uint64_t footer_hash, bool patient, fl_vector *segments,
                           fl_error *error) {
    if (job.chunk->rows == 0)
        return FL_OK;
    if (!fl_parquet_is_large(job.leaf, job.chunk)) {
        fl_vector_add(segments, job.chunk, sizeof *job.chunk);
        return fl_vector_check(segments, error);
    }
    uint64_t facts[] = {footer_hash, (uint64_t)job.chunk->offset};
    fl_cache_key key = fl_files_key(job.files, job.file, "Parquet segments 1");
    fl_index_recipe recipe = {
        .key = fl_cache_key_add(key, facts, sizeof facts), .build = split_chunk, .context = &job};
    fl_vector found = {0};
    FL_TRY(fl_index_obtain(&recipe, patient, &found, error));
    fl_vector_add(segments, found.data, found.size);
    fl_vector_free(&found);
    return fl_vector_check(segments, error);
}

static fl_status check_classes(const opener *self, const fl_parquet_footer *footer,
                               fl_error *error) {
    fl_strings own = {0};
    fl_status status = self->label ? fl_parquet_classes(footer, self->label, &own, error) : FL_OK;
    fl_names these = fl_strings_view(&own), first = fl_strings_view(&self->source->base.classes);
    for (size_t i = 0; status == FL_OK && i < these.count; i++)
        if (these.count != first.count || strcmp(these.items[i], first.items[i]) != 0)
            status = FL_BAD_PARQUET(error, "its class names differ from the first file's");
    fl_strings_free(&own);
    return status;
}

static fl_status find_columns(const opener *self, int64_t file, const fl_parquet_footer *footer,
                              bool patient, fl_error *error) {
    const fl_parquet_source *source = self->source;
    ((fl_parquet_file *)source->summaries.data)[file] =
        (fl_parquet_file){.rows = footer->rows, .footer = footer->sample};
    FL_TRY(check_classes(self, footer, error));
    fl_names leaves = fl_strings_view(&footer->names);
    for (int track = 0; track < source->track_count; track++) {
        const char *name = fl_strings_view(&self->names).items[track];
        bool is_in_place = (size_t)track < leaves.count && strcmp(leaves.items[track], name) == 0;
        int64_t leaf = is_in_place ? track : fl_names_find(leaves, name);
        found_column *found = &self->found[file * source->track_count + track];
        if (source->tracks[track].is_partition)
            continue;
        if (leaf < 0 || column_at(footer, leaf)->refusal)
            return FL_BAD_PARQUET(error,
                                  "it has no column \"%s\" like the first file's; name "
                                  "those that all have in columns=",
                                  name);
        found->column = *column_at(footer, leaf);
        found->segments.size = 0;
        const fl_parquet_segment *chunks = footer->chunks.data;
        for (size_t i = (size_t)leaf; i < FL_VECTOR_COUNT(&footer->chunks, fl_parquet_segment);
             i += leaves.count)
            FL_TRY(add_chunk((split_job){.files = &source->files,
                                         .file = file,
                                         .leaf = &found->column.leaf,
                                         .chunk = &chunks[i]},
                             footer->sample.hash, patient, &found->segments, error));
    }
    return FL_OK;
}

static fl_status read_footer(const opener *self, int64_t file, fl_parquet_footer *footer,
                             fl_error *error) {
    const fl_files *files = &self->source->files;
    return fl_parquet_footer_read(footer, files->storage, fl_files_object(files, file), error);
}

static fl_status open_file(void *context, int64_t file, bool patient, fl_error *error) {
    opener *self = context;
    fl_parquet_footer footer = {0};
    fl_status status = read_footer(self, file, &footer, error);
    if (fl_strings_view(&footer.names).count > self->first_width)
        atomic_store(&self->wider, file);
    if (status == FL_OK)
        status = find_columns(self, file, &footer, patient, error);
    fl_parquet_footer_free(&footer);
    return fl_files_blame(&self->source->files, file, status, error);
}

/* ---- All the files together */

/* Widens a column's type to suit `other` too. Returns false if no type suits both. Types differ
 * because pandas writes integers as floats if a value is missing, and writes no type if all are
 * missing. */
static bool widen(fl_parquet_column *column, const fl_parquet_column *other) {
    if (column->leaf.is_typeless && (column->type.ndim == 0 || other->type.ndim > 0))
        *column = *other;
    if (other->leaf.is_typeless && (other->type.ndim == 0 || column->type.ndim > 0))
        return true;
    fl_dtype ours = column->type.dtype, theirs = other->type.dtype;
    if (column->type.ndim != other->type.ndim || column->leaf.time_unit != other->leaf.time_unit ||
        memcmp(column->type.shape, other->type.shape, sizeof other->type.shape) != 0)
        return false;
    column->type.dtype = fl_dtype_for_both(ours, theirs);
    return ours == theirs || (fl_dtype_is_number(ours) && fl_dtype_is_number(theirs));
}

static fl_status join_track(const opener *self, int track, fl_type *type, fl_error *error) {
    fl_parquet_source *source = self->source;
    fl_parquet_column joined = {.leaf.is_typeless = true};
    bool nullable = false;
    for (int64_t file = 0; file < fl_files_count(&source->files); file++) {
        const found_column *found = &self->found[file * source->track_count + track];
        fl_label before = fl_type_label(&joined.type);
        if (!widen(&joined, &found->column))
            return fl_files_blame(
                &self->source->files, file,
                FL_BAD_PARQUET(error, "column \"%s\" is %s here but %s in the files before%s",
                               fl_strings_view(&self->names).items[track],
                               fl_type_label(&found->column.type).text, before.text,
                               joined.leaf.time_unit != found->column.leaf.time_unit
                                   ? ", or counts time in other units"
                                   : ""),
                error);
        nullable |= found->column.leaf.present_level > (found->column.leaf.item_level > 0);
        const fl_parquet_segment *segments = found->segments.data;
        for (size_t i = 0; i < FL_VECTOR_COUNT(&found->segments, fl_parquet_segment); i++)
            fl_vector_add(&source->tracks[track].parts,
                          &(fl_parquet_part){
                              .segment = segments[i], .leaf = found->column.leaf, .file = file},
                          sizeof(fl_parquet_part));
    }
    *type = joined.type;
    type->nullable = nullable && !(fl_dtype_is_float(type->dtype) && type->ndim == 0);
    return fl_vector_check(&source->tracks[track].parts, error);
}

static fl_status open_all(opener *self, fl_names paths, const fl_parquet_options *options,
                          fl_error *error) {
    static const fl_file_format format = {.plural = "Parquet files", .has_usual_name = is_parquet};
    fl_parquet_source *source = self->source;
    FL_TRY(fl_files_find(&source->files, paths, &format, options->storage, error));
    FL_TRY(fl_partition_keys(&source->files, &self->partition_keys, error));
    fl_parquet_footer first = {0};
    fl_status status = read_footer(self, 0, &first, error);
    if (status == FL_OK)
        status = choose_columns(self, &first, options->columns, error);
    self->first_width = fl_strings_view(&first.names).count;
    fl_parquet_footer_free(&first);
    FL_TRY(fl_files_blame(&self->source->files, 0, status, error));

    int64_t count = fl_files_count(&source->files);
    for (int64_t file = 0; file < count; file++)
        fl_vector_add(&source->summaries, &(fl_parquet_file){0}, sizeof(fl_parquet_file));
    FL_TRY(fl_vector_check(&source->summaries, error));
    fl_shared_work opening = {.doing = "Opening",
                              .count = count,
                              .threads = fl_opening_threads(fl_files_are_remote(&source->files)),
                              .run = open_file,
                              .context = self};
    FL_TRY(fl_share_work(&opening, error));
    if (atomic_load(&self->wider) > 0 && !options->columns.items)
        fl_warn("%s has columns that the first file lacks, which were left out; name those to read "
                "in columns=",
                fl_files_object(&source->files, atomic_load(&self->wider)).path);
    for (int track = 0; track < source->track_count; track++) {
        fl_type type = {0};
        if (!source->tracks[track].is_partition)
            FL_TRY(join_track(self, track, &type, error));
        FL_TRY(fl_schema_add(&source->base.schema, fl_strings_view(&self->names).items[track],
                             &type, error));
    }
    return FL_OK;
}

fl_status fl_parquet_open(fl_names paths, const fl_parquet_options *options, fl_source **out,
                          fl_error *error) {
    fl_parquet_source *source = calloc(1, sizeof *source);
    if (!source)
        return FL_OUT_OF_MEMORY(error);
    source->base.class = &fl_parquet_class;
    opener self = {.source = source};
    fl_status status = open_all(&self, paths, options, error);
    for (int64_t i = 0; i < fl_files_count(&source->files) * source->track_count; i++)
        fl_vector_free(&self.found[i].segments);
    free(self.found);
    fl_strings_free(&self.names);
    fl_strings_free(&self.partition_keys);
    return fl_parquet_publish(source, status, out, error);
}
