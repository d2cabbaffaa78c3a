/* Reads the rows of WebDataset shards. If rows are scattered and the shard is not compressed, each
 * member gets a read of its own. Otherwise a member comes from a block that its
 * neighbours share. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "formats/common/compression.h"
#include "sources/tar/internal.h"

static const fl_tar_source *tar_of(const fl_source *source) {
    return (const fl_tar_source *)source;
}

static const fl_tar_row *row_at(const fl_source *source, int64_t row) {
    return (const fl_tar_row *)tar_of(source)->rows.data + row;
}

static const fl_tar_block *block_at(const fl_source *source, int64_t block) {
    return (const fl_tar_block *)tar_of(source)->blocks.data + block;
}

/* Returns the row's member for a column, or a zeroed struct if the row has no such member. For the
 * key column, returns the row's first member. */
static fl_shard_member find_member(const fl_source *source, int64_t row, int column) {
    const fl_tar_row *sample = row_at(source, row);
    const fl_vector *index = &tar_of(source)->indexes[sample->file];
    fl_reader in = {.at = sample->members, .end = (const uint8_t *)index->data + index->size};
    for (int i = 0; i < sample->count; i++) {
        fl_shard_member member = fl_shard_read_member(&in);
        if (column == FL_KEY_COLUMN ||
            strcmp(member.extension, fl_schema_name(&source->schema, column)) == 0)
            return member;
    }
    return (fl_shard_member){0};
}

/* Keys and labels need no read, because the index holds them. */
static bool is_read(const fl_source *source, int column) {
    return column != FL_KEY_COLUMN && fl_schema_type(&source->schema, column)->dtype != FL_INT64;
}

/* The range includes the member's header, so that `decode` can check that the shard
 * is unchanged. */
static fl_range range_of(const fl_source *source, int64_t row, const fl_shard_member *member,
                         bool scattered) {
    int64_t file = row_at(source, row)->file;
    if (!member->extension)
        return (fl_range){.object = FL_NO_OBJECT};
    int64_t number = fl_tar_find_block(tar_of(source), file, member->offset);
    const fl_tar_block *block = block_at(source, number);
    if (scattered && block->inflated_size == 0)
        return (fl_range){.object = file,
                          .offset = member->offset - FL_TAR_BLOCK,
                          .length = FL_TAR_BLOCK + member->size,
                          .block = FL_UNSHARED};
    return (fl_range){.object = file,
                      .offset = block->offset,
                      .length = block->length,
                      .block = number,
                      .uses = ((const int64_t *)tar_of(source)->block_uses.data)[number],
                      .expanded_size = block->inflated_size};
}

static fl_range plan(const fl_source *source, int column, int64_t row, bool scattered) {
    fl_shard_member member = find_member(source, row, column);
    return range_of(source, row, &member, scattered);
}

static bool locate_value(const fl_source *source, int column, int64_t row, fl_range *out) {
    fl_shard_member member = find_member(source, row, column);
    *out = range_of(source, row, &member, true);
    out->offset = member.offset;
    out->length = member.size;
    return out->object == FL_NO_OBJECT || out->block == FL_UNSHARED;
}

static fl_object locate(const fl_source *source, int64_t file, char path[PATH_MAX]) {
    fl_object shard = fl_files_object(&tar_of(source)->files, file);
    shard.accepts_gzip = true;
    return shard;
}

static fl_status expand_block(const fl_source *source, int64_t block, fl_buffer *bytes,
                              fl_budget *budget, fl_buffer **out, fl_error *error) {
    if (block_at(source, block)->inflated_size == 0) {
        *out = fl_buffer_retain(bytes);
        return FL_OK;
    }
    fl_buffer *inflated;
    FL_TRY(fl_buffer_create(budget, block_at(source, block)->inflated_size, &inflated, error));
    fl_status status = fl_decompress(FL_GZIP, (fl_bytes){bytes->data, bytes->size}, inflated->data,
                                     inflated->size, error);
    if (status == FL_OK)
        *out = inflated;
    else
        fl_buffer_release(inflated);
    return status;
}

static fl_status copy_label(const char *text, fl_column *column, int64_t slot, fl_error *error) {
    char *end;
    errno = 0;
    int64_t label = strtoll(text, &end, 10);
    if (end == text || errno != 0 || end[strspn(end, " \t\r\n")] != '\0')
        return FL_FAIL(error, FL_ERROR_DATA,
                       "its ." FL_LABEL_EXTENSION " file does not hold one whole number");
    return fl_column_set(column, slot, &(fl_array){.dtype = FL_INT64, .data = &label}, error);
}

static fl_status copy_member(const fl_source *source, int column, const fl_source_work *work,
                             fl_buffer *bytes, fl_error *error) {
    int64_t row = work->rows[work->done], slot = work->slots[work->done];
    fl_column *to = work->columns[column];
    fl_shard_member member = find_member(source, row, column);
    if (!member.extension)
        return fl_column_set_null(to, slot, error);
    if (column == FL_KEY_COLUMN)
        return fl_column_set(
            to, slot,
            &(fl_array){.dtype = FL_TEXT, .data = (void *)member.key, .size = strlen(member.key)},
            error);
    if (!bytes)
        return copy_label(member.label, to, slot, error);
    fl_range range = range_of(source, row, &member, work->scattered);
    fl_array value = {.dtype = to->type.dtype,
                      .data = bytes->data + (member.offset - range.offset),
                      .size = (size_t)member.size};
    if (fl_tar_hash_header((uint8_t *)value.data - FL_TAR_BLOCK) != member.header_hash)
        return FL_FAIL(error, FL_ERROR_DATA, "the shard has changed since it was indexed");
    /* A value in a shared block is copied, so that the batch does not keep the whole
     * block alive. */
    if (range.block != FL_UNSHARED)
        return fl_column_set(to, slot, &value, error);
    fl_column_share(to, slot, bytes, value.data, value.size);
    return FL_OK;
}

static fl_status decode(const fl_source *source, fl_source_work *work, fl_error *error) {
    for (fl_buffer *const *bytes = work->bytes; work->done < work->count; work->done++)
        for (int column = 0; column < fl_schema_count(&source->schema); column++)
            if (work->columns[column])
                FL_TRY(copy_member(source, column, work, is_read(source, column) ? *bytes++ : NULL,
                                   error));
    return FL_OK;
}

static void describe(const fl_source *source, int64_t row, char *text, size_t size) {
    snprintf(text, size, "%s, at sample %s",
             fl_files_object(&tar_of(source)->files, row_at(source, row)->file).path,
             find_member(source, row, FL_KEY_COLUMN).key);
}

static fl_status open_tar(fl_names paths, fl_arguments *arguments, const fl_open_context *context,
                          fl_source **out, fl_error *error) {
    fl_tar_options options = FL_TAR_OPTIONS;
    options.storage = context->storage;
    FL_TRY(fl_arguments_refuse_unknown(arguments, error));
    return fl_tar_open(paths, &options, out, error);
}

static void destroy(fl_source *source) {
    fl_tar_source *self = (fl_tar_source *)source;
    for (int64_t file = 0; self->indexes && file < fl_files_count(&self->files); file++)
        fl_vector_free(&self->indexes[file]);
    free(self->indexes);
    free(self->first_blocks);
    fl_vector_free(&self->rows);
    fl_vector_free(&self->blocks);
    fl_vector_free(&self->block_offsets);
    fl_vector_free(&self->block_uses);
    fl_files_free(&self->files);
}

const fl_source_class fl_tar_class = {
    .name = "tar",
    .open = open_tar,
    .extensions = (const char *const[]){".tar", ".tar.gz", ".tgz", NULL},
    .guess_order = 3,
    .is_read = is_read,
    .plan = plan,
    .locate = locate,
    .expand_block = expand_block,
    .decode = decode,
    .locate_value = locate_value,
    .describe = describe,
    .save = fl_tar_save,
    .load = fl_tar_load,
    .destroy = destroy,
};
