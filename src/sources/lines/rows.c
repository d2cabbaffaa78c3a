/* Finds the text of rows. A scattered row of a plain file gets a read of its own. Any other row
 * comes from a block that its neighbours share. Either way, a hash shows that the text is the text
 * that was scanned. */
#include <stdio.h>

#include "base/assert.h"
#include "formats/json/tokens.h"
#include "sources/lines/internal.h"

/* A tile's scattered rows should stay in the CPU's cache until they are parsed. */
#define BYTES_IN_TILE (256 * FL_KIB)

typedef struct row_address {
    const fl_line_piece *piece;
    const fl_line_block *block;
    int64_t block_number;
    int64_t in_block, in_piece; /* the row's number within each */
} row_address;

static row_address address_of(const fl_lines_source *self, int64_t row) {
    const int64_t *starts = self->base.block_starts.data;
    int64_t number = fl_find_start(starts, fl_lines_block_count(self), row);
    const fl_placed_block *block = fl_lines_block(self, number);
    const fl_line_piece *piece = fl_lines_piece(self, block->piece);
    return (row_address){piece, &block->stored, number, row - starts[number],
                         row - piece->first_row};
}

static bool is_read_alone(const row_address *at, bool scattered) {
    return scattered && at->block->form == FL_PLAIN_BLOCK;
}

/* A place that a damaged table puts outside its block is emptied, and then fails its check. */
static fl_row_place place_of(const row_address *at) {
    const fl_mapped_index *table = at->piece->row_table;
    FL_ASSERT(table);
    fl_row_place place;
    memcpy(&place, table->bytes.data + (size_t)at->in_piece * sizeof place, sizeof place);
    return (int64_t)place.start + place.size <= at->block->size ? place : (fl_row_place){0};
}

void fl_lines_describe(const fl_source *source, int64_t row, char *text, size_t size) {
    const fl_lines_source *self = fl_lines_of(source);
    row_address at = address_of(self, row);
    const fl_piece_index *index = &at.piece->index;
    bool has_lines = index->framing != FL_JSON_VALUES;
    int64_t number =
        has_lines ? at.piece->first_line + fl_piece_line(index, at.in_piece) : at.in_piece;
    snprintf(text, size, "%s, at its %s %lld", fl_files_object(&self->files, at.piece->file).path,
             has_lines ? "line" : "object", (long long)number + 1);
}

/* ---- Planning */

bool fl_lines_is_read(const fl_source *source, int column) { return true; }

fl_range fl_lines_plan(const fl_source *source, int column, int64_t row, bool scattered) {
    static const fl_range nothing = {.object = FL_NO_OBJECT};
    const fl_lines_source *self = fl_lines_of(source);
    /* The engine holds its lock during this call, so small local rows skip the search below. */
    if (scattered && self->open_files && !source->prefers_blocks)
        return nothing;
    row_address at = address_of(self, row);
    if (is_read_alone(&at, scattered)) {
        fl_row_place place = self->open_files ? (fl_row_place){0} : place_of(&at);
        return place.size == 0 ? nothing
                               : (fl_range){.object = at.piece->file,
                                            .offset = at.block->offset + place.start,
                                            .length = place.size,
                                            .block = FL_UNSHARED};
    }
    if (at.block->form == FL_OVERSIZED_BLOCK)
        return nothing;
    return (fl_range){.object = at.piece->file,
                      .offset = at.block->offset,
                      .length = at.block->length,
                      .block = at.block_number,
                      .uses = at.block->rows,
                      .expanded_size = fl_lines_expanded_size(at.block)};
}

fl_object fl_lines_locate(const fl_source *source, int64_t file, char room[PATH_MAX]) {
    fl_object object = fl_files_object(&fl_lines_of(source)->files, file);
    object.accepts_gzip = true;
    return object;
}

/* ---- Blocks. An expanded block is a span for each row, then the text, and then padding. */

typedef struct span {
    uint32_t start, size;
} span;

int64_t fl_lines_expanded_size(const fl_line_block *block) {
    return block->rows * (int64_t)sizeof(span) + block->size + FL_JSON_PADDING;
}

static uint8_t *text_of(const fl_buffer *expanded, const fl_line_block *block) {
    return expanded->data + (size_t)block->rows * sizeof(span);
}

static fl_status find_spans(fl_framing framing, const fl_line_block *block, fl_buffer *expanded,
                            fl_error *error) {
    uint8_t *text = text_of(expanded, block);
    memset(text + block->size, 0, FL_JSON_PADDING);
    fl_bytes rest = {text, (size_t)block->size};
    uint64_t hash = 0;
    for (int64_t i = 0; i < block->rows; i++) {
        fl_bytes row = fl_take_row(framing, &rest);
        if (!row.data)
            return FL_FILE_HAS_CHANGED(error);
        fl_hash_row(row, &hash);
        ((span *)expanded->data)[i] = (span){(uint32_t)(row.data - text), (uint32_t)row.size};
    }
    return hash == block->hash ? FL_OK : FL_FILE_HAS_CHANGED(error);
}

fl_status fl_lines_expand_block(const fl_source *source, int64_t number, fl_buffer *bytes,
                                fl_budget *budget, fl_buffer **out, fl_error *error) {
    fl_lines_source *self = fl_lines_of(source);
    const fl_line_block *block = &fl_lines_block(self, number)->stored;
    const fl_piece_index *index = &fl_lines_piece(self, fl_lines_block(self, number)->piece)->index;
    fl_buffer *expanded;
    FL_TRY(fl_buffer_create(budget, fl_lines_expanded_size(block), &expanded, error));
    fl_vector supplement = {0};
    fl_status status = fl_block_has_supplement(block)
                           ? fl_lines_supplement(self, number, &supplement, error)
                           : FL_OK;
    if (status == FL_OK)
        status = fl_block_text(block, index->compression, (fl_bytes){bytes->data, bytes->size},
                               (fl_bytes){supplement.data, supplement.size},
                               text_of(expanded, block), error);
    fl_vector_free(&supplement);
    if (status == FL_OK)
        status = find_spans(index->framing, block, expanded, error);
    if (status == FL_OK)
        *out = expanded;
    else
        fl_buffer_release(expanded);
    return status;
}

/* ---- Tiles */

typedef struct tile_row {
    row_address at;
    fl_row_place place; /* zeroed unless the row is read alone */
    fl_small_read read;
    bool is_pending; /* the read has yet to be made */
} tile_row;

typedef struct tile {
    const fl_lines_source *source;
    fl_source_work *work;
    fl_read_series series;
    int64_t count;
    tile_row rows[FL_ROWS_IN_TILE];
    fl_bytes texts[FL_ROWS_IN_TILE];
} tile;

/* Returns the span of a row that is in a block, or NULL for any other row. */
static const span *span_of(const tile *self, int64_t index) {
    const fl_buffer *bytes = self->work->bytes[self->work->done + index];
    const row_address *at = &self->rows[index].at;
    return bytes && !is_read_alone(at, self->work->scattered)
               ? (const span *)bytes->data + at->in_block
               : NULL;
}

/* Chooses the tile's rows, and returns the size of those that are read alone. */
static int64_t choose_rows(tile *self) {
    const fl_source_work *work = self->work;
    int64_t most = fl_min(work->count - work->done, FL_ROWS_IN_TILE), size = 0;
    for (int64_t i = 0; i < most; i++)
        self->rows[i].at = address_of(self->source, work->rows[work->done + i]);
    /* The look-ups miss the CPU's cache. A separate loop lets those misses overlap. */
    for (int64_t i = 0; i < most; i++) {
        tile_row *row = &self->rows[i];
        row->place =
            is_read_alone(&row->at, work->scattered) ? place_of(&row->at) : (fl_row_place){0};
        __builtin_prefetch(span_of(self, i));
    }
    for (self->count = 0; self->count < most && size < BYTES_IN_TILE; self->count++)
        size += self->rows[self->count].place.size;
    return size;
}

/* Sets a row's text. A row that is read alone goes in `room`. */
static void start_row(tile *self, int64_t index, uint8_t *room) {
    enum { CACHE_LINE = 64, MOST_PREFETCHED = 1024 };
    tile_row *row = &self->rows[index];
    const fl_buffer *bytes = self->work->bytes[self->work->done + index];
    const span *found = span_of(self, index);
    row->is_pending = false;
    self->texts[index] = (fl_bytes){room, row->place.size};
    if (found) {
        const uint8_t *text = text_of(bytes, row->at.block) + found->start;
        self->texts[index] = (fl_bytes){text, found->size};
        for (int64_t at = 0; at < fl_min(found->size + CACHE_LINE, MOST_PREFETCHED);
             at += CACHE_LINE)
            __builtin_prefetch(text + at, 0, 2);
    } else if (bytes) {
        memcpy(room, bytes->data, bytes->size);
    } else if (row->place.size > 0) {
        int64_t file = row->at.piece->file;
        row->read =
            (fl_small_read){file, fl_files_object(&self->source->files, file),
                            row->at.block->offset + row->place.start, room, row->place.size};
        row->is_pending = !fl_read_series_try(&self->series, &row->read);
        self->work->bytes_read += row->place.size;
    }
}

static fl_status finish_row(tile *self, int64_t index, fl_error *error) {
    const tile_row *row = &self->rows[index];
    if (row->at.block->form == FL_OVERSIZED_BLOCK)
        return FL_FAIL(error, FL_ERROR_DATA,
                       "its size is over the limit of %s (FEEDLINE_MAX_ROW_BYTES)",
                       fl_format_size(self->source->rules.most_row_bytes).text);
    if (row->is_pending)
        FL_TRY(fl_read_series_wait(&self->series, &row->read, error));
    bool has_changed = is_read_alone(&row->at, self->work->scattered) &&
                       fl_hash_row(self->texts[index], NULL) != row->place.check;
    return has_changed ? FL_FILE_HAS_CHANGED(error) : FL_OK;
}

static fl_budget *budget_of(const fl_source *source, const fl_source_work *work) {
    for (int column = 0; column < fl_schema_count(&source->schema); column++)
        if (work->columns[column])
            return work->columns[column]->budget;
    return NULL;
}

/* The rows before one that cannot be read are decoded first, because one of them may be bad too. */
static fl_status decode_tile(tile *self, fl_budget *budget, fl_tile_decoder *decode, void *context,
                             fl_error *error) {
    int64_t size = choose_rows(self), sound = 0;
    fl_buffer *room;
    FL_TRY(fl_buffer_create(budget, size + FL_JSON_PADDING, &room, error));
    memset(room->data + size, 0, FL_JSON_PADDING);
    for (int64_t i = 0, used = 0; i < self->count; used += self->rows[i++].place.size)
        start_row(self, i, room->data + used);
    fl_error unread;
    while (sound < self->count && finish_row(self, sound, &unread) == FL_OK)
        sound++;
    fl_status status = sound > 0 ? decode(context, self->work, self->texts, sound, error) : FL_OK;
    fl_buffer_release(room);
    return status == FL_OK && sound < self->count ? fl_error_copy(error, &unread) : status;
}

fl_status fl_lines_decode(const fl_source *source, fl_source_work *work, fl_tile_decoder *decode,
                          void *context, fl_error *error) {
    fl_budget *budget = budget_of(source, work);
    tile self;
    self.source = fl_lines_of(source);
    self.work = work;
    self.series = (fl_read_series){self.source->open_files};
    while (work->done < work->count)
        FL_TRY(decode_tile(&self, budget, decode, context, error));
    return FL_OK;
}
