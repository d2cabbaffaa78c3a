#include "collators/filling.h"

#include <jansson.h>

#include "base/numbers.h"

fl_status fl_filling_configure(fl_filling *filling, fl_collator *collator, fl_arguments *arguments,
                               const char *name, fl_error *error) {
    bool is_whole = json_is_integer(json_object_get(arguments->remaining, name));
    filling->given_dtype = is_whole ? FL_INT64 : FL_FLOAT64;
    FL_TRY(is_whole ? fl_argument_integer(arguments, name, &filling->given.whole, error)
                    : fl_argument_real(arguments, name, &filling->given.real, error));
    collator->multiple = 1;
    FL_TRY(fl_argument_integer(arguments, "multiple", &collator->multiple, error));
    if (collator->multiple < 1 || collator->multiple > INT32_MAX)
        return FL_REFUSE(error, "multiple must be from 1 to %d, not %lld", INT32_MAX,
                         (long long)collator->multiple);
    return FL_OK;
}

fl_status fl_filling_bind(fl_filling *filling, fl_dtype dtype, fl_error *error) {
    int64_t item = 0; /* Unlike the filler's bytes, this is aligned for any dtype. */
    if (fl_cast(&item, dtype, &filling->given, filling->given_dtype, 1, true) == 0)
        return FL_REFUSE(error, "the column is %s, which cannot hold %.17g; choose another value",
                         fl_dtype_name(dtype),
                         fl_number_at(&filling->given, filling->given_dtype, 0));
    memcpy(filling->filler.item, &item, sizeof item);
    return FL_OK;
}

void fl_filling_round_up(const fl_collator *collator, int64_t shape[FL_MAX_DIMS]) {
    for (int axis = 0; axis < FL_MAX_DIMS; axis++)
        if (fl_axes_have(collator->rounded_axes, axis) && shape[axis] != FL_UNEVEN)
            shape[axis] = fl_round_up(shape[axis], collator->multiple);
}

void fl_filling_write(const fl_filling *filling, const fl_collator_work *work, int64_t slot,
                      void *block, fl_dtype dtype, const int64_t *shape) {
    fl_array value = fl_column_get(work->rows, slot);
    fl_pad_levels(block, work->rows->type.ndim, shape, &value, fl_dtype_size(dtype),
                  &filling->filler, work->scaling);
}
