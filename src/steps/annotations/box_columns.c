/* A row of boxes is shaped (N, 4). It may also be a single box, shaped (4), or boxes for each frame
 * of a clip, shaped (T, N, 4). */
#include "steps/annotations/measure.h"

fl_status fl_check_box_type(const fl_type *type, const char *name, fl_error *error) {
    if (fl_dtype_is_number(type->dtype) && type->ndim >= 1 && type->ndim <= 3) {
        int64_t numbers = type->shape[type->ndim - 1];
        if (numbers == 4 || numbers == 0 || numbers == FL_UNEVEN)
            return FL_OK;
    }
    return FL_REFUSE(error, "boxes must be numbers shaped (N, 4), but column \"%s\" is %s", name,
                     fl_type_label(type).text);
}

int64_t fl_objects_in_type(const fl_type *type) {
    if (type->ndim > 2)
        return FL_NO_OBJECTS;
    if (type->nullable)
        return FL_UNEVEN;
    return type->ndim == 1 && type->shape[0] == 4 ? 1 : type->shape[0];
}

fl_status fl_boxes_of_row(const fl_column *column, int64_t slot, fl_box_format format,
                          fl_boxes *out, fl_error *error) {
    fl_array value = fl_column_get(column, slot);
    if (value.dtype == FL_NESTED || value.missing)
        return FL_FAIL(error, FL_ERROR_DATA, "some box is null, or does not have four numbers");
    bool is_empty = !value.data || value.shape[0] == 0 || (value.ndim == 3 && value.shape[1] == 0);
    if (!is_empty && value.shape[value.ndim - 1] != 4)
        return FL_FAIL(error, FL_ERROR_DATA, "boxes must be shaped (N, 4), but these are %s",
                       fl_format_type(value.dtype, value.ndim, value.shape).text);
    *out = (fl_boxes){.given = value, .format = format};
    return FL_OK;
}
