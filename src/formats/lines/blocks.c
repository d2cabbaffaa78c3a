#include "formats/lines/blocks.h"

/* Blocks are small, because a window shuffle holds 64 of them. Compressed blocks are larger, since
 * the cache folder keeps a gzip window for each. */
#define PLAIN_BLOCK_SIZE (INT64_C(1) << FL_PLAIN_BLOCK_BITS)
#define COMPRESSED_BLOCK_SIZE (2 * FL_MIB)
/* Rows that lie further than this from a restart are copied. */
#define MOST_TEXT_AFTER_RESTART (16 * FL_MIB)
/* A copied block reads only these first bytes of its file, to learn if the file has changed. */
enum { MAGIC_SIZE = 4 };

static fl_bytes bytes_of(const fl_vector *vector) { return (fl_bytes){vector->data, vector->size}; }

/* ---- Cutting */

static fl_status hand_over(fl_block_cutter *self, int64_t number, fl_error *error) {
    FL_TRY(fl_vector_check(&self->supplement, error));
    fl_bytes bytes = bytes_of(&self->supplement);
    self->supplement.size = 0;
    return self->sink.take(self->sink.context, number, self->block.form == FL_COPIED_BLOCK, bytes,
                           error);
}

static fl_status close_block(fl_block_cutter *self, fl_error *error) {
    if (self->block.rows == 0)
        return FL_OK;
    if (self->block.form == FL_COPIED_BLOCK) {
        FL_TRY(fl_vector_check(&self->copy, error));
        FL_TRY(fl_compress_zstd(bytes_of(&self->copy), &self->supplement, error));
        self->copy.size = 0;
    }
    if (fl_block_has_supplement(&self->block))
        FL_TRY(hand_over(self, self->count, error));
    fl_line_block_write(&self->block, &self->written);
    self->count++;
    self->block = (fl_line_block){0};
    return fl_vector_check(&self->written, error);
}

static bool is_far_from_restart(const fl_block_cutter *self, const fl_found_row *row) {
    return row->start - self->restart.position >= MOST_TEXT_AFTER_RESTART;
}

static fl_status open_block(fl_block_cutter *self, const fl_found_row *row, fl_error *error) {
    const fl_restart *restart = &self->restart;
    self->start = row->start;
    self->has_new_restart = false;
    if (!row->text.data)
        self->block = (fl_line_block){.form = FL_OVERSIZED_BLOCK};
    else if (self->compression == FL_UNCOMPRESSED)
        self->block = (fl_line_block){.form = FL_PLAIN_BLOCK, .offset = row->start};
    else if (is_far_from_restart(self, row))
        self->block = (fl_line_block){.form = FL_COPIED_BLOCK, .length = MAGIC_SIZE};
    else
        self->block =
            (fl_line_block){.form = restart->offset == 0 ? FL_MEMBER_BLOCK : restart->form,
                            .bits = restart->gzip.bits,
                            .offset = restart->offset,
                            .skip = row->start - restart->position};
    if (self->block.form != FL_RESUMED_BLOCK)
        return FL_OK;
    return fl_compress_zstd((fl_bytes){restart->gzip.window, FL_GZIP_WINDOW}, &self->supplement,
                            error);
}

static bool needs_new_block(const fl_block_cutter *self, const fl_found_row *row) {
    if (self->block.rows == 0 || self->has_new_restart || !row->text.data)
        return true;
    switch (self->block.form) {
    case FL_PLAIN_BLOCK: return row->start - self->start >= PLAIN_BLOCK_SIZE;
    case FL_COPIED_BLOCK: return row->start - self->start >= COMPRESSED_BLOCK_SIZE;
    case FL_OVERSIZED_BLOCK: return true;
    default: return is_far_from_restart(self, row);
    }
}

static void reach(fl_block_cutter *self, int64_t position) {
    if (!self->has_upcoming || self->upcoming.position > position)
        return;
    self->restart = self->upcoming;
    self->has_upcoming = false;
    self->has_new_restart = true;
}

static void extend_block(fl_block_cutter *self, const fl_found_row *row) {
    fl_line_block *block = &self->block;
    uint32_t check = row->text.data ? fl_hash_row(row->text, &block->hash) : 0;
    block->rows++;
    block->size = row->text.data ? row->end - self->start : 1;
    if (self->compression == FL_UNCOMPRESSED) {
        fl_row_place place = {.size = (uint32_t)row->text.size,
                              .start = (uint32_t)(row->start - self->start) &
                                       ((1U << FL_PLAIN_BLOCK_BITS) - 1),
                              .check = check & ((1U << FL_ROW_CHECK_BITS) - 1)};
        fl_vector_add(&self->supplement, &place, sizeof place);
        block->length = block->size;
    } else if (block->form == FL_COPIED_BLOCK) {
        /* Reading removes one CRLF, so a row that itself ends in a CR keeps it. */
        fl_vector_add(&self->copy, row->text.data, row->text.size);
        fl_vector_add(&self->copy, "\r\n", 2);
        block->size = (int64_t)self->copy.size;
    } else if (row->text.data) {
        block->length = row->stored_end - block->offset;
    }
}

fl_status fl_cutter_add_row(fl_block_cutter *cutter, const fl_found_row *row, fl_error *error) {
    reach(cutter, row->start);
    if (needs_new_block(cutter, row)) {
        FL_TRY(close_block(cutter, error));
        FL_TRY(open_block(cutter, row, error));
    }
    extend_block(cutter, row);
    return FL_OK;
}

void fl_cutter_offer_restart(fl_block_cutter *cutter, fl_inflater *inflater, int64_t offset,
                             int64_t position, int64_t next_row) {
    fl_restart *upcoming = &cutter->upcoming;
    if (position - upcoming->position < COMPRESSED_BLOCK_SIZE)
        return;
    reach(cutter, next_row);
    bool is_gzip = cutter->compression == FL_GZIP;
    if (is_gzip)
        fl_inflater_save_gzip(inflater, &upcoming->gzip);
    upcoming->form = is_gzip ? FL_RESUMED_BLOCK : FL_MEMBER_BLOCK;
    upcoming->offset = offset - (upcoming->gzip.bits > 0);
    upcoming->position = position;
    cutter->has_upcoming = true;
}

fl_status fl_cutter_finish(fl_block_cutter *cutter, fl_error *error) {
    FL_TRY(close_block(cutter, error));
    bool has_table = cutter->compression == FL_UNCOMPRESSED && cutter->count > 0;
    return has_table ? hand_over(cutter, FL_ROW_TABLE, error) : FL_OK;
}

void fl_cutter_free(fl_block_cutter *cutter) {
    fl_vector_free(&cutter->written);
    fl_vector_free(&cutter->supplement);
    fl_vector_free(&cutter->copy);
}

/* ---- Expanding */

static fl_status inflate_exactly(fl_inflater *inflater, fl_bytes *stored, uint8_t *out, size_t size,
                                 fl_error *error) {
    size_t got = size;
    FL_TRY(fl_inflate(inflater, stored, out, &got, error));
    return got == size ? FL_OK : FL_FAIL(error, FL_ERROR_DATA, "the compressed data is damaged");
}

static fl_status inflate_block(fl_inflater *inflater, const fl_line_block *block, fl_bytes stored,
                               fl_bytes supplement, uint8_t *out, fl_error *error) {
    if (block->form == FL_RESUMED_BLOCK) {
        fl_gzip_restart restart = {.bits = block->bits};
        FL_TRY(fl_decompress(FL_ZSTD, supplement, restart.window, FL_GZIP_WINDOW, error));
        FL_TRY(fl_inflater_resume_gzip(inflater, &restart, &stored, error));
    }
    for (int64_t left = block->skip; left > 0; left -= block->size)
        FL_TRY(inflate_exactly(inflater, &stored, out, (size_t)fl_min(left, block->size), error));
    return inflate_exactly(inflater, &stored, out, (size_t)block->size, error);
}

fl_status fl_block_text(const fl_line_block *block, fl_compression compression, fl_bytes stored,
                        fl_bytes supplement, uint8_t *out, fl_error *error) {
    if (block->form == FL_PLAIN_BLOCK) {
        memcpy(out, stored.data, (size_t)block->size);
        return FL_OK;
    }
    if (block->form == FL_COPIED_BLOCK)
        return fl_decompress(FL_ZSTD, supplement, out, (size_t)block->size, error);
    fl_inflater *inflater = fl_inflater_create(compression);
    if (!inflater)
        return FL_OUT_OF_MEMORY(error);
    fl_status status = inflate_block(inflater, block, stored, supplement, out, error);
    fl_inflater_destroy(inflater);
    return status;
}
