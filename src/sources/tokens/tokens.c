/* The source of tokens: its arguments, its description, and its saved form. */
#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"
#include "base/input_limits.h"
#include "base/threads/cancel_scope.h"
#include "sources/tokens/internal.h"

static fl_token_source *tokens_of(const fl_source *source) { return (fl_token_source *)source; }

static fl_token_source *create(void) {
    fl_token_source *self = calloc(1, sizeof *self);
    if (self)
        self->base.class = &fl_tokens_class;
    return self;
}

static void destroy(fl_source *source) {
    fl_token_source *self = tokens_of(source);
    fl_open_files_destroy(self->open_files);
    fl_token_rows_destroy(self->rows);
    free(self->shards);
    fl_files_free(&self->files);
}

/* Shards often have equal names and sizes, so the identity covers the start of each too. */
static uint64_t find_identity(const fl_token_source *self) {
    uint64_t hash = fl_hash(fl_files_identity(&self->files), (uint64_t)self->base.rows);
    hash = fl_hash(fl_hash(hash, (uint64_t)self->length), (uint64_t)self->overlap);
    for (const fl_token_shard *shard = self->shards; shard < self->shards + self->shard_count;
         shard++) {
        hash = fl_hash(fl_hash(hash, shard->change_check.sample.hash), shard->layout.dtype);
        hash = fl_hash(hash, (uint64_t)(shard->idx == FL_NO_IDX ? self->eos : FL_NO_EOS));
    }
    return hash;
}

/* Completes a source whose shards, number of rows and blocks are known. */
static fl_status complete(fl_token_source *self, fl_error *error) {
    fl_source *source = &self->base;
    FL_TRY(fl_vector_check(&source->block_starts, error));
    FL_TRY(fl_open_files_create(self->shard_count, &self->open_files, error));
    source->costs = calloc(1, sizeof *source->costs);
    if (!source->costs)
        return FL_OUT_OF_MEMORY(error);
    source->storage = self->files.storage;
    source->files = &self->files;
    source->prefers_blocks = source->is_remote;
    source->identity = find_identity(self);
    int64_t tokens = 0, largest = 0;
    for (int64_t i = 0; i < self->shard_count; i++) {
        const fl_token_layout *layout = &self->shards[i].layout;
        int64_t bytes = layout->count * fl_dtype_size(layout->dtype);
        tokens = fl_min(tokens + layout->count, FL_HUGE_SIZE);
        source->bytes = fl_min(source->bytes + bytes, FL_HUGE_SIZE);
        largest = fl_max(largest, fl_min(bytes, FL_TOKEN_BLOCK_SIZE));
    }
    int64_t rows = fl_max(source->rows, 1);
    *source->costs =
        source->is_remote
            ? (fl_column_cost){.row_bytes = source->bytes / rows, .largest_block = largest}
            : (fl_column_cost){.row_bytes = fl_size_product(tokens / rows, sizeof(int64_t))};
    fl_type type = {FL_INT64, 1, {self->length > 0 ? self->length : FL_UNEVEN}};
    return fl_schema_add(&source->schema, "input_ids", &type, error);
}

/* ---- Opening */

static fl_status read_cutting(fl_token_source *self, fl_arguments *arguments, fl_error *error) {
    bool has_length = fl_argument_is_given(arguments, "length");
    bool has_eos = fl_argument_is_given(arguments, "eos");
    self->eos = FL_NO_EOS;
    FL_TRY(fl_argument_integer(arguments, "length", &self->length, error));
    FL_TRY(fl_argument_integer(arguments, "overlap", &self->overlap, error));
    FL_TRY(fl_argument_integer(arguments, "eos", &self->eos, error));
    if (has_length && (self->length < 1 || self->length > INT32_MAX))
        return FL_REFUSE(error, "length must be from 1 to %d, not %lld", INT32_MAX,
                         (long long)self->length);
    if (!has_length && self->overlap != 0)
        return FL_REFUSE(error, "overlap is for windows, so it needs a length");
    if (has_length && (self->overlap < 0 || self->overlap >= self->length))
        return FL_REFUSE(error, "overlap must be from 0 to %lld, not %lld",
                         (long long)self->length - 1, (long long)self->overlap);
    if (has_eos && has_length)
        return FL_REFUSE(error, "pass length for windows or eos for documents, but not both; "
                                "pack() puts documents into rows of one length");
    if (has_eos && self->eos < 0)
        return FL_REFUSE(error, "eos must be a token's id, not %lld", (long long)self->eos);
    return FL_OK;
}

static fl_status check_short_shards(const fl_token_source *self, fl_error *error) {
    int64_t count = 0, example = 0;
    for (int64_t i = 0; i < self->shard_count; i++)
        if (self->shards[i].layout.count < self->length && count++ == 0)
            example = i;
    const char *path = fl_files_object(&self->files, example).path;
    long long tokens = self->shards[example].layout.count, length = self->length;
    if (count == self->shard_count)
        return FL_REFUSE(error, "%s: it has %lld tokens, and no file has the %lld of one window",
                         path, tokens, length);
    if (count > 0)
        fl_warn("%lld files, such as %s, give no rows, because they have fewer than %lld tokens",
                (long long)count, path, length);
    return FL_OK;
}

static fl_status fill(fl_token_source *self, fl_names paths, fl_arguments *arguments,
                      fl_storage *storage, fl_error *error) {
    FL_TRY(read_cutting(self, arguments, error));
    bool has_dtype = fl_argument_is_given(arguments, "dtype");
    fl_dtype dtype = FL_UINT16;
    FL_TRY(fl_argument_dtype(arguments, false, &dtype, error));
    if (!fl_is_token_dtype(dtype))
        return FL_REFUSE(error, "dtype must be an integer type, not %s", fl_dtype_name(dtype));
    FL_TRY(fl_arguments_refuse_unknown(arguments, error));

    FL_TRY(fl_token_shards_open(self, paths, storage, has_dtype ? &dtype : NULL, error));
    FL_TRY(check_short_shards(self, error));
    self->base.is_remote = fl_files_are_remote(&self->files);
    fl_token_rows *rows;
    FL_TRY(fl_token_rows_create(self, &rows, error));
    self->rows = rows;
    self->base.rows = rows->count;
    if (rows->count > 0)
        fl_vector_add(&self->base.block_starts, rows->block_starts.data, rows->block_starts.size);
    return complete(self, error);
}

static fl_status open_tokens(fl_names paths, fl_arguments *arguments,
                             const fl_open_context *context, fl_source **out, fl_error *error) {
    fl_token_source *self = create();
    if (!self)
        return FL_OUT_OF_MEMORY(error);
    return fl_source_publish(&self->base, fill(self, paths, arguments, context->storage, error),
                             out);
}

/* ---- Saving. The indexes of documents are not saved, so a loaded source gets them again. */

static int64_t block_size(const fl_source *source, size_t block) {
    const int64_t *starts = source->block_starts.data;
    bool is_last = block + 1 == FL_VECTOR_COUNT(&source->block_starts, int64_t);
    return (is_last ? source->rows : starts[block + 1]) - starts[block];
}

static void save(const fl_source *source, fl_vector *out) {
    const fl_token_source *self = tokens_of(source);
    fl_files_save(&self->files, out);
    int64_t numbers[] = {self->length, self->overlap, self->eos, self->shard_count};
    fl_vector_add(out, numbers, sizeof numbers);
    for (const fl_token_shard *shard = self->shards; shard < self->shards + self->shard_count;
         shard++) {
        const fl_token_layout *layout = &shard->layout;
        const fl_file_sample *sample = &shard->change_check.sample;
        int64_t facts[] = {
            layout->dtype, layout->is_big_endian, layout->offset, layout->count,
            shard->idx,    shard->documents,      sample->size,   (int64_t)sample->hash};
        fl_vector_add(out, facts, sizeof facts);
    }
    fl_write_number(out, source->rows);
    for (size_t block = 0; block < FL_VECTOR_COUNT(&source->block_starts, int64_t); block++)
        fl_write_small(out, block_size(source, block));
}

static void load_shard(fl_token_source *self, int64_t number, fl_reader *in) {
    fl_token_shard *shard = &self->shards[number];
    fl_token_layout *layout = &shard->layout;
    int64_t size = fl_files_object(&self->files, number).size;
    layout->dtype = (fl_dtype)fl_read_bounded(in, FL_UINT8, FL_INT64);
    layout->is_big_endian = fl_read_bounded(in, 0, 1);
    layout->offset = fl_read_bounded(in, 0, size);
    layout->count = fl_read_bounded(in, 0, (size - layout->offset) / fl_dtype_size(layout->dtype));
    shard->idx = fl_read_bounded(in, FL_NO_IDX, fl_files_count(&self->files) - 1);
    shard->documents = fl_read_bounded(
        in, 0, shard->idx == FL_NO_IDX ? 0 : fl_files_object(&self->files, shard->idx).size);
    shard->change_check.sample.size = fl_read_bounded(in, 0, size);
    shard->change_check.sample.hash = (uint64_t)fl_read_number(in);
}

static fl_status fill_from_saved(fl_token_source *self, fl_reader *in, fl_error *error) {
    fl_source *source = &self->base;
    FL_TRY(fl_files_load(&self->files, in, error));
    source->is_remote = fl_files_are_remote(&self->files);
    self->length = fl_read_bounded(in, 0, INT32_MAX);
    self->overlap = fl_read_bounded(in, 0, fl_max(self->length - 1, 0));
    self->eos = fl_read_bounded(in, FL_NO_EOS, INT64_MAX);
    self->shard_count = fl_read_bounded(in, 1, fl_files_count(&self->files));
    self->shards = calloc((size_t)self->shard_count, sizeof *self->shards);
    if (!self->shards)
        return FL_OUT_OF_MEMORY(error);
    for (int64_t i = 0; i < self->shard_count; i++)
        load_shard(self, i, in);
    source->rows = fl_read_bounded(in, 0, FL_HUGE_SIZE);
    for (int64_t row = 0, size; row < source->rows && !in->failed; row += size) {
        fl_vector_add(&source->block_starts, &row, sizeof row);
        size = fl_read_small(in, source->rows - row);
    }
    FL_TRY(fl_reader_check(in, error));
    return complete(self, error);
}

static fl_status load(fl_reader *in, fl_source **out, fl_error *error) {
    fl_token_source *self = create();
    if (!self)
        return FL_OUT_OF_MEMORY(error);
    return fl_source_publish(&self->base, fill_from_saved(self, in, error), out);
}

static fl_status warm_up(const fl_source *source, fl_error *error) {
    fl_token_source *self = tokens_of(source);
    if (self->rows || source->rows == 0)
        return FL_OK;
    fl_token_rows *rows, *none = NULL;
    FL_TRY(fl_token_rows_create(self, &rows, error));
    const fl_vector *found = &rows->block_starts, *saved = &source->block_starts;
    bool is_same = rows->count == source->rows && found->size == saved->size &&
                   memcmp(found->data, saved->data, saved->size) == 0;
    if (!is_same || !atomic_compare_exchange_strong(&self->rows, &none, rows))
        fl_token_rows_destroy(rows);
    if (is_same)
        return FL_OK;
    return FL_FAIL(error, FL_ERROR_IO, "%s%s has changed since the dataset was made; read it again",
                   fl_files_object(&self->files, 0).path,
                   fl_files_count(&self->files) > 1 ? ", or a file after it," : "");
}

/* ---- Reading */

static bool is_read(const fl_source *source, int column) { return source->is_remote; }

static fl_object locate(const fl_source *source, int64_t shard, char room[PATH_MAX]) {
    return fl_token_shard_object(tokens_of(source), shard);
}

static bool row_shape(const fl_source *source, int column, int64_t row, int64_t *shape) {
    *shape = fl_token_row_place(tokens_of(source), row).tokens.length;
    return true;
}

static void describe(const fl_source *source, int64_t row, char *text, size_t size) {
    const fl_token_source *self = tokens_of(source);
    fl_token_place place = self->rows ? fl_token_row_place(self, row) : (fl_token_place){0};
    snprintf(text, size, "%s, at token %lld", fl_files_object(&self->files, place.shard).path,
             (long long)place.tokens.start);
}

const fl_source_class fl_tokens_class = {
    .name = "tokens",
    .open = open_tokens,
    .extensions = (const char *const[]){".bin", ".idx", ".npy", NULL},
    .guess_order = 9,
    .warm_up = warm_up,
    .is_read = is_read,
    .plan = fl_token_plan,
    .locate = locate,
    .decode = fl_token_decode,
    .read_slices = fl_token_read_slices,
    .row_shape = row_shape,
    .describe = describe,
    .save = save,
    .load = load,
    .destroy = destroy,
};
