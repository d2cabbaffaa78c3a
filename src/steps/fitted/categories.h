/* What OneHotEncoder, OrdinalEncoder and LabelEncoder share. A column's frequent categories are
 * numbered in sorted order. All its infrequent categories share the next number. */
#pragma once

#include "steps/fitted/fitted.h"

/* The first member of each encoder's own struct. */
typedef struct fl_encoder {
    fl_fitted base;
    double min_frequency; /* a count of rows, or if below 1, a fraction of the rows */
} fl_encoder;

/* What an encoder has learnt about one column. */
typedef struct fl_categories {
    fl_tally keys; /* every category, starting with the frequent ones */
    int64_t frequent;
    bool are_text;
} fl_categories;

enum { FL_UNSEEN_CATEGORY = -1, FL_NULL_CATEGORY = -2 };

/* Gives the category number of the value in hand, whose key is `key`, or one of the two values
 * above. If the categories are text, an unknown float or boolean is refused, because parsing it has
 * lost its spelling. */
FL_CHECKED fl_status fl_categories_find(const fl_column_work *work, fl_bytes key, int64_t *out,
                                        fl_error *error);
static inline bool fl_categories_have_infrequent(const fl_categories *categories) {
    return fl_tally_size(&categories->keys) > categories->frequent;
}
/* Reports that a value was not seen in fitting. `advice` ends the sentence
 * "VALUE is not one of its ...". */
fl_status fl_categories_refuse(fl_bytes key, const char *advice, fl_error *error);

FL_CHECKED fl_status fl_encoder_configure(fl_encoder *encoder, fl_arguments *arguments,
                                          fl_error *error);
const char *fl_encoder_objection(const fl_fitted *step, const fl_type *type);
bool fl_encoder_suits(const fl_fitted *step, const fl_type *type);
unsigned fl_encoder_needs(const fl_fitted *step);
fl_status fl_encoder_learn(const fl_fitted *step, const fl_type *type, fl_summary *summary,
                           json_t *entry, fl_error *error);
fl_status fl_encoder_recall(fl_fitted *step, const json_t *entry, void *state, fl_error *error);
void fl_encoder_forget(void *state);

/* The part of a class that OneHotEncoder and OrdinalEncoder have in common. */
#define FL_ENCODER_FUNCTIONS                                                                       \
    .state_size = sizeof(fl_categories), .suits = fl_encoder_suits, .needs = fl_encoder_needs,     \
    .learn = fl_encoder_learn, .recall = fl_encoder_recall, .forget = fl_encoder_forget
