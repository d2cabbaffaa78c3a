/* The measurement already holds the moved boxes, so this follower only writes them. They are always
 * float32, because whole numbers would lose a part of a pixel at each move. */
#include "steps/annotations/follower.h"

static fl_status bind(const fl_follower *self, fl_type *type, fl_error *error) {
    FL_TRY(fl_check_box_type(type, self->name, error));
    int64_t count = self->drops_boxes ? FL_UNEVEN : self->objects;
    if (type->ndim == 3 && self->drops_boxes)
        return FL_REFUSE(error, "boxes that are given for each frame cannot be dropped; give all "
                                "of a clip's boxes as (N, 4), and their frames as labels");
    if (type->ndim == 3)
        *type = (fl_type){FL_FLOAT32, 3, {type->shape[0], type->shape[1], 4}};
    else if (type->ndim == 1 && count == 1)
        *type = (fl_type){FL_FLOAT32, 1, {4}};
    else
        *type = (fl_type){FL_FLOAT32, 2, {count, 4}};
    return FL_OK;
}

static fl_status replay(const fl_follower *self, const fl_followed_row *row, fl_error *error) {
    const fl_measurement *measurement = &row->measurement;
    int ndim = row->out->type.ndim;
    fl_array result = fl_column_get(row->in, row->slot);
    if (ndim == 2)
        result.shape[0] = measurement->box_count;
    result.shape[ndim - 1] = 4;
    float *out;
    FL_TRY(fl_column_reserve(row->out, row->slot, result.shape, (void **)&out, error));
    for (int64_t i = 0; i < measurement->box_count; i++)
        fl_box_write(&measurement->boxes[i], self->box_format, measurement->geometry.after,
                     out + 4 * i);
    return FL_OK;
}

const fl_follower_class fl_box_follower = {.bind = bind, .replay = replay};
