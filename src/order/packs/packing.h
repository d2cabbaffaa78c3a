/* A packing says which pieces of which documents make up each pack.
 *
 * It fixes only the lengths of a pack's pieces. A deal, which is a random key, then shuffles the
 * documents among the slots of their length. Each deal therefore gives new packs, but their number
 * stays the same, and any pack of any deal is found directly. Within one deal, every token of every
 * document is in exactly one pack.
 *
 * Saved states depend on all that this folder computes. A packing is immutable. */
#pragma once

#include "order/packs/documents.h"

typedef struct fl_piece {
    int64_t row;             /* The document's row in the dataset. */
    int64_t document_length; /* Any added tokens are counted, here and in `tokens`. */
    fl_span tokens;
} fl_piece;

typedef struct fl_packing fl_packing;

typedef struct fl_packer {
    const char *name;
    bool needs_sequence; /* As `keeps_sequence` in fl_document_terms. */
    /* The documents must outlive the packing. */
    fl_status (*create)(const fl_documents *documents, int64_t length, fl_packing **out,
                        fl_error *error);
    /* Appends an fl_piece to `pieces` for each piece of a pack. */
    void (*list_pieces)(const fl_packing *packing, uint64_t deal, int64_t pack, fl_vector *pieces);
    void (*destroy)(fl_packing *packing);
} fl_packer;

/* A packer makes this the first member of its own struct. */
struct fl_packing {
    const fl_documents *documents;
    int64_t length, packs;
};

/* Cuts no document that fits in a pack, and leaves little padding. */
extern const fl_packer fl_best_fit_packer;
/* Lays the documents end to end, and pads only the last pack. */
extern const fl_packer fl_concat_packer;
