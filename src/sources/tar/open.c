/* Indexes the shards, and works out the rows, the columns and the blocks from the indexes. */
#include <stdlib.h>
#include <strings.h>

#include "base/hash.h"
#include "base/numbers.h"
#include "base/threads/cancel_scope.h"
#include "base/threads/parallel.h"
#include "order/split.h"
#include "sources/tar/internal.h"

/* Reading a block of this size takes much longer than a round trip. A shuffle window holds 64
 * blocks. */
#define BLOCK_SIZE (8 * FL_MIB)

/* More columns than this show that the members' names have dots which do not begin an extension. */
enum { MOST_COLUMNS = 256 };

static bool is_tar(const char *name) {
    static const char *const extensions[] = {"tar", "tgz"};
    size_t length = strlen(name);
    return fl_has_extension(name, (fl_names){extensions, FL_COUNT(extensions)}) ||
           (length > 7 && strcasecmp(name + length - 7, ".tar.gz") == 0);
}

static fl_reader read_index(const fl_tar_source *self, int64_t file) {
    const fl_vector *index = &self->indexes[file];
    return (fl_reader){.at = index->data,
                       .end = (const uint8_t *)index->data + index->size,
                       .failed = !index->data};
}

static int compare_spans(const void *first, const void *second) {
    return (int)fl_clamp(((const fl_span *)first)->start - ((const fl_span *)second)->start, -1, 1);
}

static void add_block(fl_tar_source *self, fl_tar_block block) {
    fl_vector_add(&self->blocks, &block, sizeof block);
    fl_vector_add(&self->block_offsets, &block.offset, sizeof block.offset);
    fl_vector_add(&self->block_uses, &(int64_t){0}, sizeof(int64_t));
}

/* Groups a file's spans into blocks. A span is the bytes of some adjacent members of one sample,
 * starting at the first member's header. */
static void cut_blocks(fl_tar_source *self, int64_t file, fl_span *spans, size_t count) {
    qsort(spans, count, sizeof *spans, compare_spans);
    fl_tar_block block = {.file = file, .offset = spans[0].start};
    for (const fl_span *span = spans; span < spans + count; span++) {
        if (block.length >= BLOCK_SIZE && span->start >= block.offset + block.length) {
            add_block(self, block);
            block = (fl_tar_block){.file = file, .offset = span->start};
        }
        block.length = fl_max(block.length, span->start + span->length - block.offset);
    }
    add_block(self, block);
}

static fl_status add_column(fl_tar_source *self, const fl_shard_member *member, int *column,
                            fl_error *error) {
    fl_schema *schema = &self->base.schema;
    *column = fl_schema_find(schema, member->extension);
    if (*column == FL_KEY_COLUMN)
        return FL_FAIL(error, FL_ERROR_DATA,
                       "a member's extension is \"key\", which names another column");
    if (*column >= 0)
        return FL_OK;
    if ((*column = fl_schema_count(schema)) == MOST_COLUMNS)
        return FL_FAIL(
            error, FL_ERROR_DATA,
            "its members have over %d extensions, such as \"%s\"; a sample's key ends at "
            "the first dot of its name",
            MOST_COLUMNS - 1, member->extension);
    fl_type type = {.dtype = strcmp(member->extension, "txt") == 0 ? FL_TEXT : FL_BYTES};
    if (member->label)
        type = (fl_type){.dtype = FL_INT64, .nullable = true};
    return fl_schema_add(schema, member->extension, &type, error);
}

static fl_status add_members(fl_tar_source *self, int64_t file, fl_reader *in,
                             fl_shard_summary summary, fl_vector *spans, fl_error *error) {
    int64_t size =
        summary.inflated_size ? summary.inflated_size : fl_files_object(&self->files, file).size;
    for (int64_t i = 0; i < summary.members; i++) {
        const uint8_t *start = in->at;
        fl_shard_member member = fl_shard_read_member(in);
        if (in->failed || (i == 0 && !member.key) || member.size > size - member.offset)
            return FL_FAIL(error, FL_ERROR_DATA, "its index is damaged");
        if (member.key)
            fl_vector_add(&self->rows, &(fl_tar_row){.members = start, .file = (int32_t)file},
                          sizeof(fl_tar_row));
        FL_TRY(fl_vector_check(&self->rows, error));
        ((fl_tar_row *)((char *)self->rows.data + self->rows.size))[-1].count++;
        int column;
        FL_TRY(add_column(self, &member, &column, error));
        if (member.label)
            continue;
        fl_column_cost *cost = &self->base.costs[column];
        cost->row_bytes = fl_min(cost->row_bytes + member.size, FL_HUGE_SIZE);
        fl_span span = {member.offset - FL_TAR_BLOCK, FL_TAR_BLOCK + member.size};
        fl_span *last = spans->size > 0 ? (fl_span *)((char *)spans->data + spans->size) - 1 : NULL;
        /* Adjacent members of a sample join one span, so that they end up in the same block. */
        if (!member.key && last && span.start > last->start &&
            span.start - last->start - last->length < 8 * FL_KIB)
            last->length = fl_max(last->length, span.start + span.length - last->start);
        else
            fl_vector_add(spans, &span, sizeof span);
    }
    return fl_vector_check(spans, error);
}

static fl_status add_shard(fl_tar_source *self, int64_t file, int64_t *left_out, fl_error *error) {
    fl_reader in = read_index(self, file);
    fl_shard_summary summary = fl_shard_read_summary(&in);
    fl_vector spans = {0};
    fl_status status = add_members(self, file, &in, summary, &spans, error);
    fl_object object = fl_files_object(&self->files, file);
    if (status == FL_OK && spans.size > 0 && summary.inflated_size > 0)
        add_block(self, (fl_tar_block){.file = file,
                                       .length = object.size,
                                       .inflated_size = summary.inflated_size});
    else if (status == FL_OK && spans.size > 0)
        cut_blocks(self, file, spans.data, FL_VECTOR_COUNT(&spans, fl_span));
    fl_vector_free(&spans);
    self->first_blocks[file + 1] = (int64_t)FL_VECTOR_COUNT(&self->blocks, fl_tar_block);
    self->base.prefers_blocks |= summary.inflated_size > 0;
    self->base.identity =
        fl_hash_bytes(self->base.identity, self->indexes[file].data, self->indexes[file].size);
    if (status != FL_OK)
        fl_error_prefix(error, "%s", object.path);
    else if (summary.left_out > 0 && *left_out == 0)
        fl_warn(
            "%s: %lld members without an extension were left out, as they are in any other shard",
            object.path, (long long)summary.left_out);
    *left_out += summary.left_out;
    return status;
}

int64_t fl_tar_find_block(const fl_tar_source *self, int64_t file, int64_t offset) {
    int64_t first = self->first_blocks[file];
    return first + fl_find_start((const int64_t *)self->block_offsets.data + first,
                                 self->first_blocks[file + 1] - first, offset - FL_TAR_BLOCK);
}

/* Counts each block's uses, and sets the source's block_starts. A row is such a start if all its
 * bytes are in later blocks than any previous row began in. */
static void count_uses(fl_tar_source *self) {
    const fl_tar_row *rows = self->rows.data;
    for (int64_t row = 0, reached = -1; row < self->base.rows; row++) {
        fl_reader in = read_index(self, rows[row].file);
        in.at = rows[row].members;
        int64_t earliest = INT64_MAX;
        for (int i = 0; i < rows[row].count; i++) {
            fl_shard_member member = fl_shard_read_member(&in);
            if (member.label)
                continue;
            int64_t block = fl_tar_find_block(self, rows[row].file, member.offset);
            ((int64_t *)self->block_uses.data)[block]++;
            earliest = fl_min(earliest, block);
        }
        if (row == 0 || (earliest != INT64_MAX && earliest > reached))
            fl_vector_add(&self->base.block_starts, &row, sizeof row);
        reached = earliest == INT64_MAX ? reached : fl_max(reached, earliest);
    }
}

static void sum_costs(fl_tar_source *self) {
    fl_source *source = &self->base;
    int64_t largest = 0, compressed = 0;
    for (size_t i = 0; i < FL_VECTOR_COUNT(&self->blocks, fl_tar_block); i++) {
        const fl_tar_block *block = (const fl_tar_block *)self->blocks.data + i;
        largest = fl_max(largest, block->length + block->inflated_size);
        compressed = fl_min(compressed + block->inflated_size, FL_HUGE_SIZE);
        source->bytes =
            fl_min(source->bytes + fl_max(block->length, block->inflated_size), FL_HUGE_SIZE);
    }
    for (fl_column_cost *cost = source->costs; cost < source->costs + MOST_COLUMNS; cost++)
        *cost = (fl_column_cost){.row_bytes = cost->row_bytes / fl_max(source->rows, 1),
                                 .resident_bytes = compressed,
                                 .largest_block = largest};
}

static fl_status lay_out(fl_tar_source *self, fl_error *error) {
    fl_source *source = &self->base;
    int64_t count = fl_files_count(&self->files);
    self->first_blocks = calloc((size_t)count + 1, sizeof *self->first_blocks);
    source->costs = calloc(MOST_COLUMNS, sizeof *source->costs);
    if (!self->first_blocks || !source->costs)
        return FL_OUT_OF_MEMORY(error);
    source->storage = self->files.storage;
    source->files = &self->files;
    source->identity = fl_files_identity(&self->files);
    source->prefers_blocks = source->is_remote = fl_files_are_remote(&self->files);
    FL_TRY(fl_schema_add(&source->schema, "key", &(fl_type){.dtype = FL_TEXT}, error));
    for (int64_t file = 0, left_out = 0; file < count; file++)
        FL_TRY(add_shard(self, file, &left_out, error));
    if (self->blocks.failed || self->block_offsets.failed || self->block_uses.failed)
        return FL_OUT_OF_MEMORY(error);
    fl_vector_trim(&self->rows);
    source->rows = (int64_t)FL_VECTOR_COUNT(&self->rows, fl_tar_row);
    count_uses(self);
    sum_costs(self);
    return fl_vector_check(&source->block_starts, error);
}

typedef struct shard {
    fl_tar_source *source;
    int64_t file;
} shard;

static fl_status build_index(void *context, fl_vector *index, fl_error *error) {
    const shard *self = context;
    const fl_files *files = &self->source->files;
    return fl_shard_index_build(files->storage, fl_files_object(files, self->file), index, error);
}

static fl_status obtain_index(void *context, int64_t file, bool patient, fl_error *error) {
    fl_tar_source *self = context;
    fl_index_recipe recipe = {.key = fl_files_key(&self->files, file, "tar members 1"),
                              .build = build_index,
                              .context = &(shard){self, file},
                              .path = fl_files_object(&self->files, file).path};
    fl_status status = fl_index_obtain(&recipe, patient, &self->indexes[file], error);
    if (status != FL_OK && status != FL_BUSY)
        fl_error_prefix(error, "%s", fl_files_object(&self->files, file).path);
    return status;
}

/* Gets the shards' indexes and completes the source. The indexes come from a saved dataset if `in`
 * is not NULL, and otherwise from the cache folder or the shards themselves. */
static fl_status fill(fl_tar_source *self, fl_reader *in, fl_error *error) {
    int64_t count = fl_files_count(&self->files);
    self->indexes = calloc((size_t)count, sizeof *self->indexes);
    if (!self->indexes)
        return FL_OUT_OF_MEMORY(error);
    for (int64_t file = 0; in && file < count; file++)
        FL_TRY(fl_read_vector(in, &self->indexes[file], error));
    if (!in) {
        fl_shared_work work = {.doing = "Indexing",
                               .count = count,
                               .threads = fl_opening_threads(fl_files_are_remote(&self->files)),
                               .run = obtain_index,
                               .context = self};
        FL_TRY(fl_share_work(&work, error));
    }
    return lay_out(self, error);
}

static fl_tar_source *create(void) {
    fl_tar_source *self = calloc(1, sizeof *self);
    if (self)
        self->base.class = &fl_tar_class;
    return self;
}

fl_status fl_tar_open(fl_names paths, const fl_tar_options *options, fl_source **out,
                      fl_error *error) {
    static const fl_file_format format = {.plural = "tar files", .has_usual_name = is_tar};
    fl_tar_source *self = create();
    if (!self)
        return FL_OUT_OF_MEMORY(error);
    fl_status status = fl_files_find(&self->files, paths, &format, options->storage, error);
    return fl_source_publish(&self->base, status == FL_OK ? fill(self, NULL, error) : status, out);
}

fl_status fl_tar_load(fl_reader *in, fl_source **out, fl_error *error) {
    fl_tar_source *self = create();
    if (!self)
        return FL_OUT_OF_MEMORY(error);
    fl_status status = fl_files_load(&self->files, in, error);
    return fl_source_publish(&self->base, status == FL_OK ? fill(self, in, error) : status, out);
}

void fl_tar_save(const fl_source *source, fl_vector *out) {
    const fl_tar_source *self = (const fl_tar_source *)source;
    fl_files_save(&self->files, out);
    for (int64_t file = 0; file < fl_files_count(&self->files); file++)
        fl_write_bytes(out, self->indexes[file].data, self->indexes[file].size);
}
