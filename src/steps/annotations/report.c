/* Followers that tell the user where the image went, so that predictions can be mapped back. */
#include <math.h>

#include "steps/annotations/follower.h"

static fl_status bind_size(const fl_follower *self, fl_type *type, fl_error *error) {
    *type = (fl_type){FL_INT64, 1, {2}};
    return FL_OK;
}

static fl_status report_size(const fl_follower *self, const fl_followed_row *row, fl_error *error) {
    int64_t *out;
    FL_TRY(fl_column_reserve(row->out, row->slot, row->out->type.shape, (void **)&out, error));
    out[0] = row->measurement.geometry.before[FL_DOWN];
    out[1] = row->measurement.geometry.before[FL_ACROSS];
    return FL_OK;
}

static fl_status bind_place(const fl_follower *self, fl_type *type, fl_error *error) {
    *type = self->kind == FL_REPORT_MATRIX ? (fl_type){FL_FLOAT32, 2, {2, 3}}
                                           : (fl_type){FL_FLOAT32, 1, {2}};
    return FL_OK;
}

/* A half turn leaves a sine that is not quite zero. */
static bool keeps_axes(const fl_matrix *matrix) {
    const double (*m)[3] = matrix->rows;
    return fabs(m[0][1]) <= 1e-9 * fabs(m[0][0]) && fabs(m[1][0]) <= 1e-9 * fabs(m[1][1]);
}

static fl_status report_place(const fl_follower *self, const fl_followed_row *row,
                              fl_error *error) {
    fl_matrix matrix = fl_geometry_matrix(&row->measurement.geometry);
    if (self->kind != FL_REPORT_MATRIX && !keeps_axes(&matrix))
        return FL_REFUSE(error, "a scale and an offset cannot describe a rotation or a shear; pass "
                                "matrix= in their place");
    float *out;
    FL_TRY(fl_column_reserve(row->out, row->slot, row->out->type.shape, (void **)&out, error));
    for (int axis = 0; axis < 2; axis++) {
        const double *numbers = matrix.rows[axis];
        if (self->kind == FL_REPORT_MATRIX)
            for (int i = 0; i < 3; i++)
                *out++ = (float)numbers[i];
        else
            *out++ = (float)numbers[self->kind == FL_REPORT_SCALE ? axis : 2];
    }
    return FL_OK;
}

const fl_follower_class fl_size_reporter = {.bind = bind_size, .replay = report_size};
const fl_follower_class fl_place_reporter = {.bind = bind_place, .replay = report_place};
