/* A last step that only turns each of a pixel's 256 levels into a float can be left out of the
 * route, and applied later as a look-up table. If the caller applies it, the pixels reach a GPU in
 * a quarter of the bytes. If a collator does, the floats are written only once, in their place in
 * the padded batch. The table is made by the step itself, so the values are exactly the step's. */
#include "plan/internal.h"

bool fl_table_can_scale(const fl_type *input, const fl_type *result) {
    return input->dtype == FL_UINT8 && input->ndim >= 2 && fl_dtype_is_float(result->dtype) &&
           input->ndim == result->ndim &&
           memcmp(input->shape, result->shape, (size_t)input->ndim * sizeof(int64_t)) == 0;
}

static int channel_axis(const fl_type *type) {
    return type->ndim - (type->layout == FL_LAYOUT_CHANNELS_LAST ? 1 : 3);
}

/* That happens if grey and colour datasets are joined. One table cannot serve both. */
static bool has_uneven_channels(const fl_type *type) {
    return type->layout != FL_LAYOUT_UNKNOWN && type->ndim >= 3 &&
           type->shape[channel_axis(type)] == FL_UNEVEN;
}

bool fl_scaler_takes(fl_scaler scaler, const fl_variable *output, const fl_type *input) {
    if (scaler == FL_SCALED_ON_DEVICE)
        return output->dense;
    return scaler == FL_SCALED_BY_COLLATOR && !input->nullable && !input->may_be_nested &&
           !has_uneven_channels(&output->type);
}

const fl_level_lookup *fl_plan_lookup(const fl_plan *plan, int output) {
    const fl_deferred_scaling *scaling = &plan->deferred_scalings[output];
    return scaling->scaler == FL_SCALED_BY_COLLATOR ? &scaling->lookup : NULL;
}

fl_status fl_deferred_scaling_tabulate(fl_deferred_scaling *scaling, fl_error *error) {
    const fl_type *result = &scaling->result;
    const fl_step *step = scaling->node->step;
    bool by_channel = scaling->node->traits.level_table == FL_LEVEL_TABLE_PER_CHANNEL;
    scaling->axis = by_channel ? channel_axis(result) : 0;
    fl_type type = {.dtype = FL_UINT8,
                    .ndim = 3,
                    .shape = {by_channel ? result->shape[scaling->axis] : 1, 1, FL_LEVELS},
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
    FL_TRY(status);
    bool has_planes = by_channel && result->layout != FL_LAYOUT_CHANNELS_LAST;
    scaling->lookup = (fl_level_lookup){.table = fl_column_slot(output, 0),
                                        .channels = type.shape[0],
                                        .plane_axis = has_planes ? scaling->axis : -1};
    return FL_OK;
}
