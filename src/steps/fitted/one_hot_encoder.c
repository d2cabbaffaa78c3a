/* OneHotEncoder replaces each category with a vector that is 1 at the category's number and 0
 * elsewhere. A null becomes all zeros. */
#include "base/numbers.h"
#include "steps/fitted/categories.h"

enum { REFUSE_UNKNOWN, IGNORE_UNKNOWN, UNKNOWN_IS_INFREQUENT };

typedef struct one_hot_encoder {
    fl_encoder base;
    int unknown;
    fl_dtype dtype;
} one_hot_encoder;

static fl_status configure(fl_step *step, fl_arguments *arguments, fl_error *error) {
    static const char *const ways[] = {"error", "ignore", "infrequent_if_exist"};
    one_hot_encoder *self = (one_hot_encoder *)step;
    FL_TRY(fl_encoder_configure(&self->base, arguments, error));
    FL_TRY(fl_argument_choice(arguments, "handle_unknown", (fl_names){ways, FL_COUNT(ways)},
                              &self->unknown, error));
    self->dtype = FL_FLOAT32;
    return fl_argument_dtype(arguments, false, &self->dtype, error);
}

static fl_status bind_column(const fl_fitted *step, const void *state, fl_type *type,
                             fl_error *error) {
    const fl_categories *categories = state;
    *type = (fl_type){.dtype = ((const one_hot_encoder *)step)->dtype,
                      .ndim = 1,
                      .shape = {categories->frequent + fl_categories_have_infrequent(categories)}};
    return FL_OK;
}

static fl_status run_column(const fl_fitted *step, fl_column_work *work, fl_error *error) {
    const one_hot_encoder *self = (const one_hot_encoder *)step;
    const fl_categories *categories = work->state;
    size_t size = (size_t)fl_dtype_size(self->dtype);
    int64_t one;
    fl_cast(&one, self->dtype, &(uint8_t){1}, FL_UINT8, 1, true);
    for (; work->done < work->slots.count; work->done++) {
        fl_key_room room;
        fl_bytes key = fl_key_at(work->in, work->slots.items[work->done], &room);
        int64_t number;
        FL_TRY(fl_categories_find(work, key, &number, error));
        if (number == FL_UNSEEN_CATEGORY && self->unknown == REFUSE_UNKNOWN)
            return fl_categories_refuse(
                key, "categories; pass handle_unknown=\"ignore\" to give such values zeros", error);
        if (number == FL_UNSEEN_CATEGORY && self->unknown == UNKNOWN_IS_INFREQUENT &&
            fl_categories_have_infrequent(categories))
            number = categories->frequent;
        void *row;
        FL_TRY(fl_column_reserve(work->out, work->slots.items[work->done], work->out->type.shape,
                                 &row, error));
        memset(row, 0, size * (size_t)work->out->type.shape[0]);
        if (number >= 0)
            memcpy((uint8_t *)row + size * (size_t)number, &one, size);
    }
    return FL_OK;
}

const fl_fitted_class fl_one_hot_encoder_class = {
    .base = {FL_COLUMNWISE_STEP("OneHotEncoder", one_hot_encoder), .configure = configure},
    FL_ENCODER_FUNCTIONS,
    .objection = fl_encoder_objection,
    .bind_column = bind_column,
    .run_column = run_column,
};
