/* Opens Parquet files: reads every file's footer into a shard, and then has the shards joined into
 * the source's columns. */
#include <stdlib.h>

#include "base/numbers.h"
#include "base/threads/parallel.h"
#include "sources/parquet/shards.h"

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

typedef struct opener {
    fl_parquet_source *source;
    fl_shards shards;
    const char *label; /* the column that has classes, or NULL */
} opener;

/* ---- Classes */

/* Unless there are classes already, takes them from the first of these columns that has any. */
static fl_status try_classes(opener *self, fl_names names, fl_error *error) {
    return self->label ? FL_OK
                       : fl_parquet_classes(&self->shards.first, names, &self->label,
                                            &self->source->base.classes, error);
}

/* If several columns have class names, the column called "label" wins, or else the first. */
static fl_status choose_classes(opener *self, fl_error *error) {
    static const char *const label = "label";
    fl_names wanted = self->shards.wanted;
    if (!wanted.items || fl_names_find(wanted, label) >= 0)
        FL_TRY(try_classes(self, (fl_names){&label, 1}, error));
    if (wanted.items)
        return try_classes(self, wanted, error);
    FL_TRY(try_classes(self, fl_strings_view(&self->shards.first.names), error));
    return try_classes(self, fl_strings_view(&self->shards.partition_keys), error);
}

static fl_status check_classes(const opener *self, const fl_parquet_footer *footer,
                               fl_error *error) {
    fl_strings own = {0};
    fl_status status = self->label ? fl_parquet_classes(footer, (fl_names){&self->label, 1},
                                                        &(const char *){NULL}, &own, error)
                                   : FL_OK;
    fl_names these = fl_strings_view(&own), first = fl_strings_view(&self->source->base.classes);
    for (size_t i = 0; status == FL_OK && i < these.count; i++)
        if (these.count != first.count || strcmp(these.items[i], first.items[i]) != 0)
            status = FL_BAD_PARQUET(error, "its class names differ from the first file's");
    fl_strings_free(&own);
    return status;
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
    fl_index_recipe recipe = {.key = fl_cache_key_add(key, facts, sizeof facts),
                              .build = split_chunk,
                              .context = &job,
                              .path = fl_files_object(job.files, job.file).path};
    fl_vector found = {0};
    FL_TRY(fl_index_obtain(&recipe, patient, &found, error));
    fl_vector_add(segments, found.data, found.size);
    fl_vector_free(&found);
    return fl_vector_check(segments, error);
}

/* A file whose shard is being filled. */
typedef struct filler {
    const opener *opener;
    int64_t file;
    const fl_parquet_footer *footer;
    bool patient;
} filler;

static const fl_parquet_column *leaf_at(const filler *self, size_t leaf) {
    return (const fl_parquet_column *)self->footer->columns.data + leaf;
}

/* Appends one of the footer's leaves, with its segments, to a vector of fl_shard_column. */
static fl_status add_leaf(const filler *self, size_t leaf, fl_vector *columns, fl_error *error) {
    const fl_parquet_footer *footer = self->footer;
    fl_shard_column *found = fl_vector_extend(columns, sizeof *found);
    if (!found)
        return FL_OUT_OF_MEMORY(error);
    *found = (fl_shard_column){.column = *leaf_at(self, leaf)};
    fl_parquet_leaf stored =
        found->column.is_only_nested ? fl_parquet_nested_leaf(&found->column) : found->column.leaf;
    const fl_parquet_segment *chunks = footer->chunks.data;
    size_t count = found->column.refusal ? 0 : FL_VECTOR_COUNT(&footer->chunks, fl_parquet_segment);
    for (size_t i = leaf; i < count; i += fl_strings_view(&footer->names).count)
        FL_TRY(add_chunk((split_job){.files = &self->opener->source->files,
                                     .file = self->file,
                                     .leaf = &stored,
                                     .chunk = &chunks[i]},
                         footer->sample.hash, self->patient, &found->segments, error));
    return FL_OK;
}

static fl_status add_nested(const filler *self, const fl_parquet_nested *nested, fl_vector *columns,
                            fl_error *error) {
    fl_shard_column *found = fl_vector_extend(columns, sizeof *found);
    if (!found)
        return FL_OUT_OF_MEMORY(error);
    *found = (fl_shard_column){.column.type = nested->type};
    FL_TRY(fl_tree_copy(&found->tree, &nested->tree, error));
    fl_parquet_column *sum = &found->column;
    for (int32_t i = 0; i < fl_tree_leaves(&nested->tree); i++) {
        size_t leaf = (size_t)(nested->first_leaf + i);
        const fl_parquet_column *own = leaf_at(self, leaf);
        FL_TRY(add_leaf(self, leaf, &found->leaves, error));
        sum->has_values |= own->has_values;
        sum->has_nulls |= own->has_nulls;
        sum->exceeds_int64 |= own->exceeds_int64;
        sum->refusal = own->refusal ? own->refusal : sum->refusal;
    }
    return FL_OK;
}

/* Adds the columns that may be needed. A nested column comes before the first of its leaves. */
static fl_status add_columns(const filler *self, fl_shard *shard, fl_error *error) {
    const fl_shards *shards = &self->opener->shards;
    fl_names leaves = fl_strings_view(&self->footer->names),
             names = fl_strings_view(&self->footer->nested_names);
    const fl_parquet_nested *nested = self->footer->nested.data;
    for (size_t leaf = 0, next = 0; leaf < leaves.count; leaf++) {
        for (; next < names.count && nested[next].first_leaf == (int64_t)leaf; next++) {
            if ((nested[next].may_be_tensor && !nested[next].tree.tensor.is_tensor) ||
                !fl_shards_want(shards, names.items[next]))
                continue;
            FL_TRY(add_nested(self, &nested[next], &shard->columns, error));
            FL_TRY(fl_dotted_names_add(&shard->leaves, names.items[next], error));
        }
        if (leaf_at(self, leaf)->is_only_nested || !fl_shards_may_need(shards, leaves.items[leaf]))
            continue;
        FL_TRY(add_leaf(self, leaf, &shard->columns, error));
        FL_TRY(fl_dotted_names_add(&shard->leaves, leaves.items[leaf], error));
    }
    return FL_OK;
}

static void free_columns(fl_vector *columns) {
    for (size_t i = 0; i < FL_VECTOR_COUNT(columns, fl_shard_column); i++) {
        fl_shard_column *column = (fl_shard_column *)columns->data + i;
        fl_vector_free(&column->segments);
        fl_tree_free(&column->tree);
        free_columns(&column->leaves);
    }
    fl_vector_free(columns);
}

static void clear_shard(fl_shard *shard) {
    free_columns(&shard->columns);
    fl_dotted_names_free(&shard->leaves);
    *shard = (fl_shard){0};
}

/* This may run twice for a file, if another process was splitting one of its chunks. */
static fl_status fill_shard(const opener *self, int64_t file, const fl_parquet_footer *footer,
                            bool patient, fl_error *error) {
    ((fl_parquet_file *)self->source->summaries.data)[file] =
        (fl_parquet_file){.rows = footer->rows, .footer = footer->sample};
    FL_TRY(check_classes(self, footer, error));
    clear_shard(&self->shards.items[file]);
    self->shards.items[file].rows = footer->rows;
    self->shards.items[file].is_from_pandas = footer->pandas != NULL;
    return add_columns(&(filler){self, file, footer, patient}, &self->shards.items[file], error);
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
    if (status == FL_OK)
        status = fill_shard(self, file, &footer, patient, error);
    fl_parquet_footer_free(&footer);
    return fl_files_blame(&self->source->files, file, status, error);
}

/* ---- All the files together */

static fl_status read_shards(opener *self, fl_error *error) {
    fl_parquet_source *source = self->source;
    const fl_files *files = &source->files;
    FL_TRY(fl_files_blame(files, 0, read_footer(self, 0, &self->shards.first, error), error));
    FL_TRY(choose_classes(self, error));
    int64_t count = fl_files_count(files);
    self->shards.items = calloc((size_t)count, sizeof *self->shards.items);
    if (!self->shards.items ||
        !fl_vector_extend(&source->summaries, (size_t)count * sizeof(fl_parquet_file)))
        return FL_OUT_OF_MEMORY(error);
    self->shards.count = count;
    fl_shared_work opening = {.doing = "Opening",
                              .count = count,
                              .threads = fl_opening_threads(fl_files_are_remote(files)),
                              .run = open_file,
                              .context = self};
    return fl_share_work(&opening, error);
}

static fl_status add_tracks(opener *self, fl_error *error) {
    fl_parquet_source *source = self->source;
    fl_names names = fl_strings_view(&self->shards.chosen);
    for (size_t i = 0; i < names.count; i++)
        FL_TRY(fl_parquet_add_track(source, &(fl_parquet_track *){NULL}, error));
    for (size_t i = 0; i < names.count; i++) {
        fl_type type = {0};
        if (fl_shards_is_partition(&self->shards, names.items[i]))
            source->tracks[i].is_partition = true;
        else if (fl_shards_is_nested(&self->shards, names.items[i]))
            FL_TRY(
                fl_shards_join_nested(&self->shards, names.items[i], source, (int)i, &type, error));
        else
            FL_TRY(fl_shards_join(&self->shards, names.items[i], &source->tracks[i], &type, error));
        FL_TRY(fl_schema_add(&source->base.schema, names.items[i], &type, error));
    }
    return FL_OK;
}

static fl_status open_all(opener *self, fl_names paths, fl_storage *storage, fl_error *error) {
    static const fl_file_format format = {.plural = "Parquet files", .has_usual_name = is_parquet};
    fl_files *files = &self->source->files;
    FL_TRY(fl_files_find(files, paths, &format, storage, error));
    FL_TRY(fl_warn_of_delta_table(files, error));
    FL_TRY(fl_partition_keys(files, &self->shards.partition_keys, error));
    for (size_t i = 0; i < self->shards.wanted.count; i++)
        FL_TRY(
            fl_dotted_names_add(&self->shards.wanted_names, self->shards.wanted.items[i], error));
    FL_TRY(read_shards(self, error));
    FL_TRY(fl_shards_choose_columns(&self->shards, error));
    FL_TRY(add_tracks(self, error));
    fl_shards_warn_of_unused(&self->shards);
    return FL_OK;
}

fl_status fl_parquet_open(fl_names paths, const fl_parquet_options *options, fl_source **out,
                          fl_error *error) {
    fl_parquet_source *source = calloc(1, sizeof *source);
    if (!source)
        return FL_OUT_OF_MEMORY(error);
    source->base.class = &fl_parquet_class;
    opener self = {.source = source,
                   .shards = {.files = &source->files, .wanted = options->columns}};
    fl_status status = open_all(&self, paths, options->storage, error);
    for (int64_t file = 0; file < self.shards.count; file++)
        clear_shard(&self.shards.items[file]);
    free(self.shards.items);
    fl_parquet_footer_free(&self.shards.first);
    fl_strings_free(&self.shards.partition_keys);
    fl_strings_free(&self.shards.chosen);
    fl_dotted_names_free(&self.shards.wanted_names);
    return fl_parquet_publish(source, status, out, error);
}
