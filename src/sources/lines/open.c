/* Indexes the files, and works out the rows and the blocks from the indexes. */
#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"
#include "base/input_limits.h"
#include "base/machine.h"
#include "base/threads/cancel_scope.h"
#include "base/threads/parallel.h"
#include "sources/lines/internal.h"

/* With more rows than this, the row tables take over 1 GiB, and shuffle=True chooses a window. */
#define MOST_ROWS_FOR_GLOBAL_SHUFFLE (FL_GIB / (int64_t)sizeof(fl_row_place))
/* Rows that are larger on average are worth a trip to a reader thread. */
#define LARGEST_SMALL_ROW (16 * FL_KIB)

bool fl_has_text_extension(const char *name, fl_names extensions) {
    static const char *const compressions[] = {"gz", "gzip", "zst", "zstd"};
    if (!fl_has_extension(name, (fl_names){compressions, FL_COUNT(compressions)}))
        return fl_has_extension(name, extensions);
    char stem[PATH_MAX];
    snprintf(stem, sizeof stem, "%.*s", (int)(strrchr(name, '.') - name), name);
    return fl_has_extension(stem, extensions);
}

/* ---- Laying out */

static bool read_index(fl_line_piece *piece) {
    fl_reader in = fl_reader_of(&piece->written);
    piece->index = fl_piece_index_read(&in);
    return !in.failed;
}

static fl_status refuse_index(const fl_lines_source *self, const fl_line_piece *piece,
                              fl_error *error) {
    return fl_files_blame(&self->files, piece->file,
                          FL_FAIL(error, FL_ERROR_DATA, "its index is damaged"), error);
}

static bool is_sound(const fl_line_block *block, fl_compression compression, int64_t file_size) {
    if (block->form == FL_OVERSIZED_BLOCK)
        return block->rows == 1;
    if (block->offset + block->length > file_size)
        return false;
    if (block->form == FL_PLAIN_BLOCK)
        return compression == FL_UNCOMPRESSED && block->length == block->size;
    return block->form == FL_RESUMED_BLOCK ? compression == FL_GZIP
                                           : compression != FL_UNCOMPRESSED;
}

static fl_status add_blocks(fl_lines_source *self, int64_t number, fl_error *error) {
    fl_source *source = &self->base;
    fl_line_piece *piece = fl_lines_piece(self, number);
    piece->first_row = source->rows;
    piece->first_block = fl_lines_block_count(self);
    fl_reader in = fl_reader_of_bytes(piece->index.blocks);
    for (int64_t i = 0; i < piece->index.block_count; i++) {
        fl_placed_block block = {.stored = fl_line_block_read(&in), .piece = number};
        if (in.failed || !is_sound(&block.stored, piece->index.compression,
                                   fl_files_object(&self->files, piece->file).size))
            return refuse_index(self, piece, error);
        fl_vector_add(&self->blocks, &block, sizeof block);
        fl_vector_add(&source->block_starts, &source->rows, sizeof source->rows);
        source->rows += block.stored.rows;
        source->bytes += block.stored.size;
        source->identity = fl_hash(source->identity, block.stored.hash);
    }
    if (source->rows != piece->first_row + piece->index.rows || source->bytes > FL_HUGE_SIZE)
        return refuse_index(self, piece, error);
    FL_TRY(fl_vector_check(&self->blocks, error));
    return fl_vector_check(&source->block_starts, error);
}

static fl_status lay_out(fl_lines_source *self, fl_error *error) {
    fl_source *source = &self->base;
    source->storage = self->files.storage;
    source->files = &self->files;
    source->identity = fl_files_identity(&self->files);
    source->prefers_blocks = source->is_remote = fl_files_are_remote(&self->files);
    for (int64_t i = 0, line = 0; i < fl_lines_piece_count(self); i++) {
        fl_line_piece *piece = fl_lines_piece(self, i);
        if (!read_index(piece))
            return refuse_index(self, piece, error);
        piece->first_line = piece->number == 0 ? 0 : line;
        line = fl_min(piece->first_line + piece->index.lines, FL_HUGE_SIZE);
        source->prefers_blocks |= piece->index.compression != FL_UNCOMPRESSED;
        FL_TRY(add_blocks(self, i, error));
    }
    source->prefers_blocks |= source->rows > MOST_ROWS_FOR_GLOBAL_SHUFFLE;
    if (source->is_remote || source->bytes / fl_max(source->rows, 1) > LARGEST_SMALL_ROW)
        return FL_OK;
    return fl_open_files_create(fl_files_count(&self->files), &self->open_files, error);
}

fl_status fl_lines_set_costs(fl_lines_source *self, fl_error *error) {
    int columns = fl_schema_count(&self->base.schema);
    if (!(self->base.costs = calloc((size_t)columns, sizeof *self->base.costs)))
        return FL_OUT_OF_MEMORY(error);
    fl_column_cost cost = {0};
    for (int64_t i = 0; i < fl_lines_block_count(self); i++) {
        const fl_line_block *block = &fl_lines_block(self, i)->stored;
        int64_t size = fl_lines_expanded_size(block);
        cost.largest_block = fl_max(cost.largest_block, block->length + size);
        if (block->form != FL_PLAIN_BLOCK && block->form != FL_OVERSIZED_BLOCK)
            cost.resident_bytes += size;
    }
    for (int column = 0; column < columns; column++)
        self->base.costs[column] = cost;
    return FL_OK;
}

/* ---- Scanning */

static fl_status obtain_index(void *context, int64_t number, bool patient, fl_error *error) {
    fl_lines_source *self = context;
    fl_line_piece *piece = fl_lines_piece(self, number);
    if (piece->written.data)
        return FL_OK;
    FL_TRY(fl_lines_obtain_index(self, piece, patient, &piece->written, error));
    return read_index(piece) ? FL_OK : refuse_index(self, piece, error);
}

static fl_status obtain_indexes(fl_lines_source *self, fl_error *error) {
    FL_TRY(fl_vector_check(&self->pieces, error));
    bool is_remote = fl_files_are_remote(&self->files);
    fl_shared_work work = {.doing = "Indexing",
                           .count = fl_lines_piece_count(self),
                           .threads = fl_max(fl_opening_threads(is_remote), fl_machine_cpus(1)),
                           .run = obtain_index,
                           .context = self};
    return fl_share_work(&work, error);
}

static int compare_pieces(const void *first, const void *second) {
    const fl_line_piece *a = first, *b = second;
    return (int)fl_clamp(a->file != b->file ? a->file - b->file : a->number - b->number, -1, 1);
}

static void add_piece(fl_lines_source *self, int64_t file, int64_t number) {
    fl_vector_add(&self->pieces, &(fl_line_piece){.file = file, .number = number},
                  sizeof(fl_line_piece));
}

/* Each file's first piece says how many more the file has. */
static fl_status scan_files(fl_lines_source *self, fl_error *error) {
    int64_t files = fl_files_count(&self->files);
    for (int64_t file = 0; file < files; file++)
        add_piece(self, file, 0);
    FL_TRY(obtain_indexes(self, error));
    for (int64_t file = 0; file < files; file++) {
        int64_t count = fl_piece_count(fl_files_object(&self->files, file).size,
                                       &fl_lines_piece(self, file)->index);
        for (int64_t number = 1; number < count; number++)
            add_piece(self, file, number);
    }
    if (self->pieces.failed || fl_lines_piece_count(self) > files)
        FL_TRY(obtain_indexes(self, error));
    qsort(self->pieces.data, (size_t)fl_lines_piece_count(self), sizeof(fl_line_piece),
          compare_pieces);
    return FL_OK;
}

static void warn_of_copies(const fl_lines_source *self) {
    int64_t bytes = 0, file = 0;
    for (int64_t i = fl_lines_block_count(self) - 1; i >= 0; i--) {
        const fl_placed_block *block = fl_lines_block(self, i);
        if (block->stored.form != FL_COPIED_BLOCK)
            continue;
        bytes += block->stored.size;
        file = fl_lines_piece(self, block->piece)->file;
    }
    if (bytes > FL_GIB)
        fl_warn("%s of text, starting in %s, is in zstd frames too long to read in parts, so the "
                "cache folder keeps a compressed copy; to read it in place, compress it with pzstd "
                "or gzip",
                fl_format_size(bytes).text, fl_files_object(&self->files, file).path);
}

fl_status fl_lines_open(fl_lines_source *self, fl_names paths, const fl_file_format *format,
                        fl_storage *storage, fl_error *error) {
    self->rules.most_row_bytes = fl_min(fl_limit_value(FL_LIMIT_ROW), INT32_MAX);
    self->rules.most_levels = fl_limit_value(FL_LIMIT_NESTING);
    FL_TRY(fl_files_find(&self->files, paths, format, storage, error));
    FL_TRY(scan_files(self, error));
    FL_TRY(lay_out(self, error));
    warn_of_copies(self);
    return FL_OK;
}

/* ---- Saving and freeing */

void fl_lines_save(const fl_source *source, fl_vector *out) {
    const fl_lines_source *self = fl_lines_of(source);
    fl_files_save(&self->files, out);
    fl_write_number(out, self->rules.most_row_bytes);
    fl_write_number(out, self->rules.most_levels);
    fl_write_number(out, fl_lines_piece_count(self));
    for (int64_t i = 0; i < fl_lines_piece_count(self); i++) {
        const fl_line_piece *piece = fl_lines_piece(self, i);
        fl_write_small(out, piece->file);
        fl_write_small(out, piece->number);
        fl_write_bytes(out, piece->written.data, piece->written.size);
    }
}

static fl_status load_piece(fl_lines_source *self, fl_reader *in, fl_error *error) {
    int64_t file = fl_read_small(in, fl_files_count(&self->files) - 1);
    int64_t most = fl_piece_count(fl_files_object(&self->files, file).size, &(fl_piece_index){0});
    add_piece(self, file, fl_read_small(in, most - 1));
    FL_TRY(fl_vector_check(&self->pieces, error));
    return fl_read_vector(in, &fl_lines_piece(self, fl_lines_piece_count(self) - 1)->written,
                          error);
}

fl_status fl_lines_load(fl_lines_source *self, fl_reader *in, fl_error *error) {
    FL_TRY(fl_files_load(&self->files, in, error));
    self->rules.most_row_bytes = fl_read_bounded(in, 1, INT32_MAX);
    self->rules.most_levels = fl_read_bounded(in, 1, FL_MOST_NESTING);
    for (int64_t left = fl_read_count(in); left > 0; left--)
        FL_TRY(load_piece(self, in, error));
    FL_TRY(fl_reader_check(in, error));
    self->may_lack_indexes = true;
    return lay_out(self, error);
}

void fl_lines_destroy(fl_source *source) {
    fl_lines_source *self = fl_lines_of(source);
    for (int64_t i = 0; i < fl_lines_piece_count(self); i++) {
        fl_mapped_index *table = fl_lines_piece(self, i)->row_table;
        if (table)
            fl_mapped_index_free(table);
        free(table);
        fl_vector_free(&fl_lines_piece(self, i)->written);
    }
    for (int64_t i = 0; i < fl_lines_block_count(self); i++)
        fl_vector_free(&fl_lines_block(self, i)->window);
    fl_vector_free(&self->pieces);
    fl_vector_free(&self->blocks);
    fl_open_files_destroy(self->open_files);
    fl_files_free(&self->files);
}
