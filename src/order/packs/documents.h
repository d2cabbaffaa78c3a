/* A dataset's documents, sorted by length. This is the only part of a packing whose size grows with
 * the number of documents, so it has a stored form that processes can share.
 *
 * A document's place is its index in the sorted order. Empty documents have no place. Documents of
 * one length form a group. The groups are sorted by the length of their last piece, which is what
 * remains of a document after it has filled as many whole packs as it can. */
#pragma once

#include "column/row_shapes.h"
#include "order/split.h"

#define FL_MOST_DOCUMENTS ((int64_t)UINT32_MAX)
enum { FL_DOCUMENTS_IN_MARK = 16 };

typedef struct fl_document_terms {
    int64_t pack_length;
    int64_t added_tokens; /* These are counted in the length of every document. */
    bool keeps_sequence;  /* The documents' own order is stored too. */
} fl_document_terms;

/* A zeroed fl_documents is safe to free. */
typedef struct fl_documents {
    int64_t count, tokens, groups;
    uint64_t digest; /* A hash of every document's length. Saved states depend on it. */
    int64_t *group_lengths;
    int64_t *group_starts; /* The first place of each group, and then `count`. */

    /* ---- These point into the stored form, and may be at any alignment. */

    const uint8_t *rows; /* Of uint32_t: the dataset's row at each place. */
    /* These exist only with `keeps_sequence`. `sequence` has each document's place, as uint32_t, in
     * the dataset's order. A mark is an int64_t that counts the tokens before a document. There is
     * one for every FL_DOCUMENTS_IN_MARK documents. */
    const uint8_t *sequence, *marks;
} fl_documents;

/* Writes the stored form. It takes 4 bytes for each document, or 8.5 with `keeps_sequence`.
 * `shapes` may have at most FL_MOST_DOCUMENTS rows. */
FL_CHECKED fl_status fl_documents_write(const fl_row_shapes *shapes, fl_document_terms terms,
                                        fl_vector *out, fl_error *error);
/* `stored` must outlive the documents. The caller must free them even after a failure. */
FL_CHECKED fl_status fl_documents_open(fl_documents *documents, fl_bytes stored, fl_error *error);
void fl_documents_free(fl_documents *documents);

static inline int64_t fl_documents_group_at(const fl_documents *documents, int64_t place) {
    return fl_find_start(documents->group_starts, documents->groups, place);
}

/* Returns the places of a group's documents. */
static inline fl_span fl_documents_in_group(const fl_documents *documents, int64_t group) {
    const int64_t *start = documents->group_starts + group;
    return (fl_span){start[0], start[1] - start[0]};
}

int64_t fl_documents_row(const fl_documents *documents, int64_t place);
/* Returns the place of document number `number`, not counting empty documents. */
int64_t fl_documents_place(const fl_documents *documents, int64_t number);
int64_t fl_documents_tokens_before_mark(const fl_documents *documents, int64_t mark);

/* Shuffles the places in `among`, and returns the one that then comes at `index`. Deal 0 shuffles
 * nothing. */
int64_t fl_documents_deal(fl_span among, int64_t index, uint64_t deal);
