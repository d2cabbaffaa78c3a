/* Best-fit decreasing, worked out on the histogram of lengths.
 *
 * A document that is longer than a pack first gives as many whole packs as it can. The last pieces
 * of all the documents are then placed from longest to shortest, each in the fullest pack that has
 * room for it. Packs with the same contents so far are handled together, as one pattern, so time
 * and memory depend on the number of distinct lengths and not on the number of documents. */
#include <stdlib.h>

#include "order/packs/packing.h"
#include "order/permutation.h"

/* The pattern of packs that hold nothing yet. It has no parent, and is the bottom of every stack.
 */
enum { EMPTY_PATTERN = 0 };

/* Some packs of a parent pattern, to each of which `repeats` pieces of one length were added. */
typedef struct pattern {
    int64_t parent, first_in_parent;
    int64_t packs, extended; /* The first `extended` of its packs have gone on to other patterns. */
    int64_t room;            /* The tokens that each pack still lacks. */
    int64_t piece_length, repeats;
    fl_span places;     /* The places of all the documents whose last piece has this length. */
    int64_t first_slot; /* Each of those documents fills a slot. This is the pattern's first. */
    int64_t next;       /* The pattern below it in a stack, while the packing is being made. */
} pattern;

typedef struct best_fit {
    fl_packing base;
    fl_vector patterns;
    /* The packs that whole pieces fill are numbered first, group by group. The others follow,
     * pattern by pattern. */
    int64_t *first_whole_packs, *first_packs;
    /* Maps a row's number to a pack's. This spreads long and short documents evenly, so that any
     * range of rows is a fair sample. */
    fl_permutation numbering;
} best_fit;

static pattern *pattern_at(const best_fit *self, int64_t index) {
    return (pattern *)self->patterns.data + index;
}

static int64_t pattern_count(const best_fit *self) {
    return (int64_t)FL_VECTOR_COUNT(&self->patterns, pattern);
}

/* ---- Making the patterns */

typedef struct fitter {
    best_fit *packing;
    /* A stack of the patterns that have room for the current length, with the fullest on top. The
     * empty pattern is at the bottom, and never runs out of packs. */
    int64_t open;
    int64_t *waiting; /* For each smaller amount of room, a stack of the patterns that have it. */
} fitter;

static void push(const best_fit *self, int64_t *stack, int64_t index) {
    pattern_at(self, index)->next = *stack;
    *stack = index;
}

static int64_t pop(const best_fit *self, int64_t *stack) {
    int64_t index = *stack;
    *stack = pattern_at(self, index)->next;
    return index;
}

/* Gives slots to the pieces of one length. */
static fl_status fit_pieces(fitter *self, int64_t length, fl_span places, fl_error *error) {
    best_fit *packing = self->packing;
    for (int64_t slot = 0; slot < places.length;) {
        pattern *fullest = pattern_at(packing, self->open);
        int64_t left = places.length - slot, repeats = fl_min(fullest->room / length, left);
        pattern extended = {
            .parent = self->open,
            .first_in_parent = fullest->extended,
            .packs = fl_min(fullest->packs - fullest->extended, left / repeats),
            .room = fullest->room - repeats * length,
            .piece_length = length,
            .repeats = repeats,
            .places = places,
            .first_slot = slot,
        };
        slot += extended.packs * repeats;
        fullest->extended += extended.packs;
        if (fullest->extended == fullest->packs)
            pop(packing, &self->open);
        fl_vector_add(&packing->patterns, &extended, sizeof extended);
        FL_TRY(fl_vector_check(&packing->patterns, error));
        push(packing, extended.room >= length ? &self->open : &self->waiting[extended.room],
             pattern_count(packing) - 1);
    }
    return FL_OK;
}

static fl_status fit_all(fitter *self, fl_error *error) {
    best_fit *packing = self->packing;
    const fl_documents *documents = packing->base.documents;
    int64_t pack_length = packing->base.length, end = documents->groups;
    for (int64_t length = pack_length - 1; length > 0; length--) {
        while (self->waiting[length] != EMPTY_PATTERN)
            push(packing, &self->open, pop(packing, &self->waiting[length]));
        int64_t first = end;
        while (first > 0 && documents->group_lengths[first - 1] % pack_length == length)
            first--;
        const int64_t *starts = documents->group_starts;
        FL_TRY(
            fit_pieces(self, length, (fl_span){starts[first], starts[end] - starts[first]}, error));
        end = first;
    }
    return FL_OK;
}

static fl_status make_patterns(best_fit *self, fl_error *error) {
    pattern empty = {.packs = INT64_MAX, .room = self->base.length};
    fl_vector_add(&self->patterns, &empty, sizeof empty);
    FL_TRY(fl_vector_check(&self->patterns, error));
    fitter fitter = {self, EMPTY_PATTERN, calloc((size_t)self->base.length, sizeof(int64_t))};
    fl_status status = fitter.waiting ? fit_all(&fitter, error) : FL_OUT_OF_MEMORY(error);
    free(fitter.waiting);
    pattern_at(self, EMPTY_PATTERN)->packs = pattern_at(self, EMPTY_PATTERN)->extended;
    return status;
}

static fl_status number_packs(best_fit *self, fl_error *error) {
    const fl_documents *documents = self->base.documents;
    self->first_whole_packs = calloc((size_t)documents->groups + 1, sizeof(int64_t));
    self->first_packs = calloc((size_t)pattern_count(self), sizeof(int64_t));
    if (!self->first_whole_packs || !self->first_packs)
        return FL_OUT_OF_MEMORY(error);
    int64_t packs = 0;
    for (int64_t group = 0; group < documents->groups; group++) {
        self->first_whole_packs[group] = packs;
        packs += fl_documents_in_group(documents, group).length *
                 (documents->group_lengths[group] / self->base.length);
    }
    for (int64_t i = 0; i < pattern_count(self); i++) {
        self->first_packs[i] = packs;
        packs += pattern_at(self, i)->packs - pattern_at(self, i)->extended;
    }
    self->base.packs = packs;
    self->numbering = fl_permutation_make(packs, 0);
    return FL_OK;
}

static void destroy(fl_packing *packing) {
    best_fit *self = (best_fit *)packing;
    fl_vector_free(&self->patterns);
    free(self->first_whole_packs);
    free(self->first_packs);
    free(self);
}

static fl_status create(const fl_documents *documents, int64_t length, fl_packing **out,
                        fl_error *error) {
    best_fit *self = calloc(1, sizeof *self);
    if (!self)
        return FL_OUT_OF_MEMORY(error);
    self->base = (fl_packing){.documents = documents, .length = length};
    fl_status status = make_patterns(self, error);
    if (status == FL_OK)
        status = number_packs(self, error);
    if (status == FL_OK)
        *out = &self->base;
    else
        destroy(&self->base);
    return status;
}

/* ---- Finding a pack */

static fl_piece find_whole_piece(const best_fit *self, int64_t pack) {
    const fl_documents *documents = self->base.documents;
    int64_t group = fl_find_start(self->first_whole_packs, documents->groups, pack);
    int64_t length = documents->group_lengths[group], pieces = length / self->base.length;
    int64_t index = pack - self->first_whole_packs[group];
    return (fl_piece){fl_documents_row(documents, documents->group_starts[group] + index / pieces),
                      length,
                      {index % pieces * self->base.length, self->base.length}};
}

static fl_piece find_last_piece(const fl_documents *documents, const pattern *added, int64_t slot,
                                uint64_t deal) {
    int64_t place = fl_documents_deal(added->places, slot, deal);
    int64_t length = documents->group_lengths[fl_documents_group_at(documents, place)];
    return (fl_piece){fl_documents_row(documents, place),
                      length,
                      {length - added->piece_length, added->piece_length}};
}

static void list_pieces(const fl_packing *packing, uint64_t deal, int64_t pack, fl_vector *pieces) {
    const best_fit *self = (const best_fit *)packing;
    pack = fl_permute(&self->numbering, pack);
    if (pack < self->first_packs[0]) {
        fl_piece whole = find_whole_piece(self, pack);
        fl_vector_add(pieces, &whole, sizeof whole);
        return;
    }
    int64_t index = fl_find_start(self->first_packs, pattern_count(self), pack);
    int64_t in_pattern = pack - self->first_packs[index] + pattern_at(self, index)->extended;
    while (index != EMPTY_PATTERN) {
        const pattern *added = pattern_at(self, index);
        for (int64_t i = 0; i < added->repeats; i++) {
            int64_t slot = added->first_slot + in_pattern * added->repeats + i;
            fl_piece piece = find_last_piece(packing->documents, added, slot, deal);
            fl_vector_add(pieces, &piece, sizeof piece);
        }
        in_pattern += added->first_in_parent;
        index = added->parent;
    }
}

const fl_packer fl_best_fit_packer = {
    .name = "best_fit",
    .create = create,
    .list_pieces = list_pieces,
    .destroy = destroy,
};
