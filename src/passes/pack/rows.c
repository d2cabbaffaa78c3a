/* Writes the four columns of a pack. Each piece is a segment of its own, even if it continues a
 * document, because the tokens before it are not in this row. */
#include "passes/pack/pack.h"

/* The label that torch's cross-entropy ignores. */
enum { IGNORED_LABEL = -100 };

/* Several packs are begun, and then their tokens are read together. That overlaps the requests to a
 * remote store, and shares the fixed costs of a local read. */
typedef struct writer {
    const fl_pack_source *source;
    fl_source_work *work;
    fl_vector pieces; /* Of fl_piece, for the pack that is being begun. */
    fl_vector wanted; /* Of fl_wanted_tokens, for all the packs that have been begun. */
    fl_vector labels; /* Of label_run: one for each of `wanted`, if the labels are wanted. */
    fl_budget *budget;
} writer;

/* The labels of one piece, which can be finished only after the read. */
typedef struct label_run {
    int64_t *labels;
    const int64_t *tokens; /* NULL if the labels have been read into their place. */
    int64_t length;
} label_run;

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

/* Lists what must be read for a piece, and writes its eos token. `tokens` and `labels` are the
 * piece's places in the pack, or NULL if they are not wanted. */
static void want_piece(writer *self, const fl_piece *piece, int64_t *tokens, int64_t *labels) {
    int64_t eos = self->source->terms.eos, length = piece->tokens.length;
    fl_wanted_tokens wanted = {piece->row, piece->document_length - (eos != FL_AUTO),
                               piece->tokens};
    bool has_own_labels = fl_schema_count(&self->source->plan->outputs) > 1;
    wanted.out[0] = tokens || has_own_labels ? tokens : labels;
    wanted.out[1] = has_own_labels ? labels : NULL;
    if (piece->tokens.start + length > wanted.row_length) {
        wanted.tokens.length--;
        for (int i = 0; i < FL_MOST_PACKED_COLUMNS; i++)
            if (wanted.out[i])
                wanted.out[i][length - 1] = eos;
    }
    fl_vector_add(&self->wanted, &wanted, sizeof wanted);
    label_run run = {labels, has_own_labels ? NULL : tokens, length};
    if (labels)
        fl_vector_add(&self->labels, &run, sizeof run);
}

/* Either pointer may be NULL. */
static void want_tokens(writer *self, int64_t *tokens, int64_t *labels) {
    int64_t offset = 0;
    for (size_t i = 0; i < piece_count(self); i++) {
        want_piece(self, piece_at(self, i), tokens ? tokens + offset : NULL,
                   labels ? labels + offset : NULL);
        offset += piece_at(self, i)->tokens.length;
    }
    if (tokens)
        fill(tokens + offset, self->source->terms.length - offset, self->source->terms.pad);
    if (labels)
        fill(labels + offset, self->source->terms.length - offset, IGNORED_LABEL);
}

/* Writes all that needs no reading of the work's row number `index`. */
static fl_status begin_pack(writer *self, int64_t index, fl_error *error) {
    const fl_source_work *work = self->work;
    int64_t slot = work->slots[index], *rows[FL_PACKED_LABELS + 1] = {0};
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
                                work->rows[index], &self->pieces);
    FL_TRY(fl_vector_check(&self->pieces, error));
    write_segments(self, rows[FL_PACKED_POSITIONS], rows[FL_PACKED_SEGMENTS]);
    if (rows[FL_PACKED_TOKENS] || rows[FL_PACKED_LABELS])
        want_tokens(self, rows[FL_PACKED_TOKENS], rows[FL_PACKED_LABELS]);
    FL_TRY(fl_vector_check(&self->wanted, error));
    return fl_vector_check(&self->labels, error);
}

static fl_status finish_packs(writer *self, fl_error *error) {
    fl_pack_read read = {.plan = self->source->plan,
                         .wanted = self->wanted.data,
                         .count = (int64_t)FL_VECTOR_COUNT(&self->wanted, fl_wanted_tokens),
                         .budget = self->budget};
    fl_status status = fl_pack_input_read(&read, error);
    self->work->bytes_read += read.bytes_read;
    FL_TRY(status);
    const label_run *runs = self->labels.data;
    for (size_t i = 0; i < FL_VECTOR_COUNT(&self->labels, label_run); i++) {
        if (runs[i].tokens)
            memcpy(runs[i].labels, runs[i].tokens, (size_t)runs[i].length * sizeof(int64_t));
        runs[i].labels[0] = IGNORED_LABEL;
    }
    return FL_OK;
}

/* Writes the next packs, until they have `pieces` pieces between them or none is left. */
static fl_status write_packs(writer *self, size_t pieces, fl_error *error) {
    fl_source_work *work = self->work;
    self->wanted.size = self->labels.size = 0;
    int64_t end = work->done;
    while (end < work->count && FL_VECTOR_COUNT(&self->wanted, fl_wanted_tokens) < pieces)
        FL_TRY(begin_pack(self, end++, error));
    FL_TRY(finish_packs(self, error));
    work->done = end;
    return FL_OK;
}

static fl_status write_all(writer *self, size_t pieces_at_once, fl_error *error) {
    while (self->work->done < self->work->count)
        FL_TRY(write_packs(self, pieces_at_once, error));
    return FL_OK;
}

fl_status fl_pack_decode(const fl_source *source, fl_source_work *work, fl_error *error) {
    writer self = {.source = (const fl_pack_source *)source, .work = work};
    fl_status status = write_all(&self, FL_MOST_SLICES, error);
    /* A bad row may be replaced, so the pack that has it must be found, by going one at a time. */
    if (status == FL_ERROR_DATA)
        status = write_all(&self, 1, error);
    else if (status != FL_OK)
        work->done = -1;
    fl_vector_free(&self.pieces);
    fl_vector_free(&self.wanted);
    fl_vector_free(&self.labels);
    return status;
}
