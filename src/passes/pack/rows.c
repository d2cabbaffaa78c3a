/* Writes the four columns of a pack. Each piece is a segment of its own, even if it continues a
 * document, because the tokens before it are not in this row. */
#include "passes/pack/pack.h"

/* The label that torch's cross-entropy ignores. */
enum { IGNORED_LABEL = -100 };

/* What the rows of one call share. */
typedef struct writer {
    const fl_pack_source *source;
    fl_source_work *work;
    fl_vector pieces; /* Of fl_piece, for the current pack. */
    fl_vector wanted; /* Of fl_wanted_tokens. */
    fl_budget *budget;
    fl_buffer *spare; /* Takes the tokens or the labels, if only one of the two is wanted. */
} writer;

static void fill(int64_t *items, int64_t count, int64_t value) {
    for (int64_t i = 0; i < count; i++)
        items[i] = value;
}

static void count_up(int64_t *items, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        items[i] = i;
}

static const fl_piece *piece_at(const writer *self, size_t index) {
    return (const fl_piece *)self->pieces.data + index;
}

static size_t piece_count(const writer *self) { return FL_VECTOR_COUNT(&self->pieces, fl_piece); }

/* Either pointer may be NULL. */
static void write_segments(const writer *self, int64_t *positions, int64_t *segments) {
    int64_t offset = 0;
    for (size_t i = 0; i < piece_count(self); i++) {
        int64_t length = piece_at(self, i)->tokens.length;
        if (positions)
            count_up(positions + offset, length);
        if (segments)
            fill(segments + offset, length, (int64_t)i + 1);
        offset += length;
    }
    if (positions)
        fill(positions + offset, self->source->terms.length - offset, 0);
    if (segments)
        fill(segments + offset, self->source->terms.length - offset, 0);
}

/* Lists what must be read, and writes the eos tokens. Returns the length without padding. */
static int64_t place_pieces(writer *self, int64_t *tokens, int64_t *labels) {
    int64_t eos = self->source->terms.eos, offset = 0;
    self->wanted.size = 0;
    for (size_t i = 0; i < piece_count(self); i++) {
        const fl_piece *piece = piece_at(self, i);
        fl_wanted_tokens wanted = {piece->row, piece->document_length - (eos != FL_AUTO),
                                   piece->tokens, offset};
        offset += piece->tokens.length;
        if (piece->tokens.start + piece->tokens.length > wanted.row_length) {
            wanted.tokens.length--;
            tokens[offset - 1] = labels[offset - 1] = eos;
        }
        fl_vector_add(&self->wanted, &wanted, sizeof wanted);
    }
    return offset;
}

static fl_status write_tokens(writer *self, int64_t *tokens, int64_t *labels, fl_error *error) {
    const fl_pack_terms *terms = &self->source->terms;
    int64_t length = place_pieces(self, tokens, labels);
    FL_TRY(fl_vector_check(&self->wanted, error));
    fl_pack_read read = {.plan = self->source->plan,
                         .wanted = self->wanted.data,
                         .count = (int64_t)piece_count(self),
                         .packs = {tokens, labels},
                         .budget = self->budget};
    fl_status status = fl_pack_input_read(&read, error);
    self->work->bytes_read += read.bytes_read;
    FL_TRY(status);
    if (fl_schema_count(&read.plan->outputs) == 1)
        memcpy(labels, tokens, (size_t)length * sizeof *labels);
    for (int64_t i = 0; i < read.count; i++)
        labels[read.wanted[i].offset] = IGNORED_LABEL;
    fill(tokens + length, terms->length - length, terms->pad);
    fill(labels + length, terms->length - length, IGNORED_LABEL);
    return FL_OK;
}

static fl_status write_pack(writer *self, fl_error *error) {
    const fl_source_work *work = self->work;
    int64_t slot = work->slots[work->done], *rows[FL_PACKED_LABELS + 1] = {0};
    for (size_t i = 0; i < FL_COUNT(rows); i++) {
        if (!work->columns[i])
            continue;
        FL_TRY(fl_column_reserve(work->columns[i], slot, &self->source->terms.length,
                                 (void **)&rows[i], error));
        self->budget = work->columns[i]->budget;
    }
    const fl_pack_layout *layout = self->source->layout;
    self->pieces.size = 0;
    layout->packer->list_pieces(layout->packing, work->deals ? work->deals[slot] : 0,
                                work->rows[work->done], &self->pieces);
    FL_TRY(fl_vector_check(&self->pieces, error));
    write_segments(self, rows[FL_PACKED_POSITIONS], rows[FL_PACKED_SEGMENTS]);

    int64_t *tokens = rows[FL_PACKED_TOKENS], *labels = rows[FL_PACKED_LABELS];
    if (!tokens && !labels)
        return FL_OK;
    if (tokens && labels)
        return write_tokens(self, tokens, labels, error);
    if (!self->spare)
        FL_TRY(fl_buffer_create(self->budget, self->source->terms.length * (int64_t)sizeof *tokens,
                                &self->spare, error));
    int64_t *spare = (int64_t *)self->spare->data;
    return write_tokens(self, tokens ? tokens : spare, labels ? labels : spare, error);
}

fl_status fl_pack_decode(const fl_source *source, fl_source_work *work, fl_error *error) {
    writer self = {.source = (const fl_pack_source *)source, .work = work};
    fl_status status = FL_OK;
    while (status == FL_OK && work->done < work->count) {
        status = write_pack(&self, error);
        work->done += status == FL_OK;
    }
    fl_vector_free(&self.pieces);
    fl_vector_free(&self.wanted);
    fl_buffer_release(self.spare);
    return status;
}
