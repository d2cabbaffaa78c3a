/* A last step that only turns each of a pixel's 256 levels into a float can be left to the caller,
 * as a look-up table. The pixels then reach a GPU in a quarter of the bytes. The table is made by
 * the step itself, so the caller gets exactly the values that the CPU would have given. */
#include "plan/internal.h"

enum { LEVELS = 256 };

bool fl_can_scale_on_device(const fl_type *input, const fl_type *result) {
    return input->dtype == FL_UINT8 && input->ndim >= 2 && fl_type_is_fixed(input) &&
           fl_dtype_is_float(result->dtype) && input->ndim == result->ndim &&
           memcmp(input->shape, result->shape, (size_t)input->ndim * sizeof(int64_t)) == 0;
}

fl_status fl_device_scaling_tabulate(fl_device_scaling *scaling, const fl_type *result,
                                     fl_error *error) {
    const fl_step *step = scaling->node->step;
    bool by_channel = scaling->node->traits.level_table == FL_LEVEL_TABLE_PER_CHANNEL;
    scaling->axis = result->layout == FL_LAYOUT_CHANNELS_LAST ? result->ndim - 1 : result->ndim - 3;
    scaling->axis = by_channel ? scaling->axis : 0;
    fl_type type = {.dtype = FL_UINT8,
                    .ndim = 3,
                    .shape = {by_channel ? result->shape[scaling->axis] : 1, 1, LEVELS},
                    .layout = FL_LAYOUT_CHANNELS_FIRST};
    fl_column levels, *input = &levels, *output = &scaling->table;
    FL_TRY(fl_column_init(&levels, &type, 1, true, NULL, error));
    for (int64_t i = 0; i < levels.row_bytes; i++)
        levels.storage->data[i] = (uint8_t)i;
    type.dtype = result->dtype;
    fl_status status = fl_column_init(output, &type, 1, true, NULL, error);
    fl_step_work work = {.count = 1,
                         .slots = &(int64_t){0},
                         .keys = &(uint64_t){0},
                         .inputs = &input,
                         .outputs = &output,
                         .chain = &(fl_placed_step){.step = step},
                         .chain_length = 1};
    if (status == FL_OK)
        status = step->class->run(step, &work, error);
    fl_column_free(&levels);
    return status;
}
