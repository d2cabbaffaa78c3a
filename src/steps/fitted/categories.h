/* What the three encoders share. A column's categories are numbered in sorted order, and the
 * infrequent ones all have the number after those. */
#pragma once

#include "steps/fitted/fitted.h"

/* The first member of each encoder's own struct. */
typedef struct fl_encoder {
    fl_fitted base;
    double min_frequency; /* a count, or below 1 a share of the rows */
} fl_encoder;

/* A column's state. */
typedef struct fl_categories {
    fl_tally keys; /* the frequent ones first */
    int64_t frequent;
    bool are_text;
} fl_categories;

enum { FL_UNSEEN_CATEGORY = -1, FL_NULL_CATEGORY = -2 };

/* The category of the row in hand. A fraction or a boolean is refused if the categories are text:
 * it has lost the spelling that they go by. */
FL_CHECKED fl_status fl_categories_find(const fl_column_work *work, int64_t *out, fl_error *error);
static inline bool fl_categories_have_infrequent(const fl_categories *categories) {
    return fl_tally_size(&categories->keys) > categories->frequent;
}
/* Says which value the row in hand has, that it was not seen in fitting, and `advice`. */
fl_status fl_categories_refuse(const fl_column_work *work, const char *advice, fl_error *error);

FL_CHECKED fl_status fl_encoder_configure(fl_encoder *encoder, fl_arguments *arguments,
                                          fl_error *error);
const char *fl_encoder_objection(const fl_fitted *step, const fl_type *type);
bool fl_encoder_suits(const fl_fitted *step, const fl_type *type);
unsigned fl_encoder_needs(const fl_fitted *step);
fl_status fl_encoder_learn(const fl_fitted *step, const fl_type *type, fl_summary *summary,
                           json_t *entry, fl_error *error);
fl_status fl_encoder_recall(fl_fitted *step, const json_t *entry, void *state, fl_error *error);
void fl_encoder_forget(void *state);

/* The part of a class that the encoders of features have in common. */
#define FL_ENCODER_FUNCTIONS                                                                       \
    .state_size = sizeof(fl_categories), .objection = fl_encoder_objection,                        \
    .suits = fl_encoder_suits, .needs = fl_encoder_needs, .learn = fl_encoder_learn,               \
    .recall = fl_encoder_recall, .forget = fl_encoder_forget
