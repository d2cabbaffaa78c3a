/* The documents' lengths, in their own order, form a ring of slots. A deal shuffles the documents
 * among the slots of their length, and also chooses the slot at which the first pack begins. */
#include <stdlib.h>

#include "base/hash.h"
#include "order/packs/packing.h"

static fl_status create(const fl_documents *documents, int64_t length, fl_packing **out,
                        fl_error *error) {
    fl_packing *self = malloc(sizeof *self);
    if (!self)
        return FL_OUT_OF_MEMORY(error);
    *self = (fl_packing){documents, length, fl_divide_up(documents->tokens, length)};
    *out = self;
    return FL_OK;
}

static int64_t length_of_slot(const fl_documents *documents, int64_t slot) {
    int64_t group = fl_documents_group_at(documents, fl_documents_place(documents, slot));
    return documents->group_lengths[group];
}

static int64_t tokens_before(const fl_documents *documents, int64_t slot) {
    int64_t tokens = fl_documents_tokens_before_mark(documents, slot / FL_DOCUMENTS_IN_MARK);
    for (int64_t i = slot - slot % FL_DOCUMENTS_IN_MARK; i < slot; i++)
        tokens += length_of_slot(documents, i);
    return tokens;
}

/* Returns the last mark at or before a token of the ring. */
static int64_t find_mark(const fl_documents *documents, int64_t token) {
    int64_t first = 0;
    for (int64_t count = fl_divide_up(documents->count, FL_DOCUMENTS_IN_MARK); count > 1;) {
        int64_t half = count / 2;
        first += fl_documents_tokens_before_mark(documents, first + half) <= token ? half : 0;
        count -= half;
    }
    return first;
}

static void list_pieces(const fl_packing *self, uint64_t deal, int64_t pack, fl_vector *pieces) {
    const fl_documents *documents = self->documents;
    int64_t first_slot = deal == 0 ? 0 : fl_random_below(&(fl_random){deal}, documents->count);
    int64_t start =
        (tokens_before(documents, first_slot) + pack * self->length) % documents->tokens;
    int64_t mark = find_mark(documents, start), slot = mark * FL_DOCUMENTS_IN_MARK;
    int64_t to_skip = start - fl_documents_tokens_before_mark(documents, mark);
    int64_t wanted = fl_min(self->length, documents->tokens - pack * self->length);
    for (; wanted > 0; slot = slot + 1 < documents->count ? slot + 1 : 0) {
        int64_t place = fl_documents_place(documents, slot);
        int64_t group = fl_documents_group_at(documents, place);
        int64_t length = documents->group_lengths[group];
        if (to_skip >= length) {
            to_skip -= length;
            continue;
        }
        fl_span alike = fl_documents_in_group(documents, group);
        place = fl_documents_deal(alike, place - alike.start, deal);
        fl_piece piece = {fl_documents_row(documents, place),
                          length,
                          {to_skip, fl_min(length - to_skip, wanted)}};
        fl_vector_add(pieces, &piece, sizeof piece);
        wanted -= piece.tokens.length;
        to_skip = 0;
    }
}

static void destroy(fl_packing *self) { free(self); }

const fl_packer fl_concat_packer = {
    .name = "concat",
    .needs_sequence = true,
    .create = create,
    .list_pieces = list_pieces,
    .destroy = destroy,
};
