/* Dataset.pack gives a dataset with a source of its own, whose rows are packs. verb.c checks the
 * arguments and prepares the input. layout.c finds the documents' lengths and fits them into packs.
 * rows.c writes a pack's columns, and source.c has the class. order/packs/ has the arithmetic. */
#pragma once

#include "io/cache/folder.h"
#include "order/packs/packing.h"
#include "passes/pack/input.h"

#define FL_LONGEST_PACK (INT64_C(1) << 24)

/* The source's columns, in order. */
enum { FL_PACKED_TOKENS, FL_PACKED_POSITIONS, FL_PACKED_SEGMENTS, FL_PACKED_LABELS };

typedef struct fl_pack_terms {
    int64_t length;
    const fl_packer *packer;
    int64_t eos; /* or FL_AUTO for none */
    int64_t pad;
} fl_pack_terms;

/* Which documents make up which packs. */
typedef struct fl_pack_layout {
    fl_mapped_index stored;
    fl_documents documents;
    const fl_packer *packer;
    fl_packing *packing;
} fl_pack_layout;

typedef struct fl_pack_source {
    fl_source base;
    fl_pack_terms terms;
    /* Its dataset is `base.input`, whose columns are the tokens and perhaps the labels. */
    const fl_plan *plan;
    uint64_t digest; /* of the documents' lengths */
    /* NULL in a loaded source until it warms up. It never changes after that. */
    _Atomic(fl_pack_layout *) layout;
} fl_pack_source;

/* ---- layout.c */

/* Gets the sorted documents from the cache folder, or else measures them. */
FL_CHECKED fl_status fl_pack_layout_create(const fl_pack_source *source, fl_pack_layout **out,
                                           fl_error *error);
/* `layout` may be NULL. */
void fl_pack_layout_destroy(fl_pack_layout *layout);

/* ---- rows.c */

FL_CHECKED fl_status fl_pack_decode(const fl_source *source, fl_source_work *work, fl_error *error);

/* ---- source.c */

/* Checks the terms. `strategy` names the packer, which this sets. */
FL_CHECKED fl_status fl_pack_terms_complete(fl_pack_terms *terms, const char *strategy,
                                            fl_error *error);
/* Refuses an input whose columns cannot be packed. */
FL_CHECKED fl_status fl_pack_check_input(const fl_dataset *input, fl_error *error);
/* The input must pass that check, and its plan must be direct. */
FL_CHECKED fl_status fl_pack_source_create(fl_dataset *input, fl_pack_terms terms, fl_source **out,
                                           fl_error *error);
