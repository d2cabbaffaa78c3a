/* A last step that only turns each of a pixel's 256 levels into a float can be left out of the
 * route, and applied later with exactly the same results.
 *
 * The caller can apply it on a GPU, which the pixels then reach in a quarter of the bytes. It gets
 * a look-up table that the step itself has made. Or a collator can apply it, so that the floats are
 * written only once, in their place in the padded batch. A collator gets the step's formula,
 * because vector arithmetic is several times as fast as a table on a CPU. */
#include <stdlib.h>

#include "plan/internal.h"

enum { LEVELS = 256 };

bool fl_table_can_scale(const fl_type *input, const fl_type *result) {
    return input->dtype == FL_UINT8 && input->ndim >= 2 && fl_dtype_is_float(result->dtype) &&
           input->ndim == result->ndim &&
           memcmp(input->shape, result->shape, (size_t)input->ndim * sizeof(int64_t)) == 0;
}

static int channel_axis(const fl_type *type) {
    return type->ndim - (type->layout == FL_LAYOUT_CHANNELS_LAST ? 1 : 3);
}

static bool suits_scale_kernels(const fl_type *type) {
    return type->dtype != FL_FLOAT64 && (type->layout == FL_LAYOUT_UNKNOWN || type->ndim < 3 ||
                                         fl_is_channel_count(type->shape[channel_axis(type)]));
}

bool fl_scaler_takes(fl_scaler scaler, const fl_variable *output, const fl_type *input) {
    if (scaler == FL_SCALED_ON_DEVICE)
        return output->dense;
    return scaler == FL_SCALED_BY_COLLATOR && !input->nullable && !input->may_be_nested &&
           suits_scale_kernels(&output->type);
}

const fl_level_scaling *fl_plan_collator_scaling(const fl_plan *plan, int output) {
    return plan->deferred_scalings[output].arithmetic;
}

static fl_status spell_out(fl_deferred_scaling *scaling, int64_t channels, fl_error *error) {
    const fl_step *step = scaling->node->step;
    fl_level_scaling *out = scaling->arithmetic = malloc(sizeof *out);
    if (!out)
        return FL_OUT_OF_MEMORY(error);
    bool has_planes = channels > 1 && scaling->result.layout != FL_LAYOUT_CHANNELS_LAST;
    *out =
        (fl_level_scaling){.kernel = fl_scale_kernel_for(fl_best_kernels(), scaling->result.dtype),
                           .channels = (size_t)channels,
                           .plane_axis = has_planes ? scaling->axis : -1};
    for (int first = 0; first < channels; first++) {
        for (int i = 0; i < FL_SCALING_PERIOD; i++) {
            int channel = has_planes ? first : (first + i) % (int)channels;
            fl_level_formula formula = step->class->level_formula(step, channel);
            out->from_channel[first].to_unit_range = formula.to_unit_range;
            out->from_channel[first].mean[i] = formula.mean;
            out->from_channel[first].deviation[i] = formula.deviation;
        }
    }
    return FL_OK;
}

static fl_status tabulate(fl_deferred_scaling *scaling, int64_t channels, fl_error *error) {
    const fl_step *step = scaling->node->step;
    fl_type type = {.dtype = FL_UINT8,
                    .ndim = 3,
                    .shape = {channels, 1, LEVELS},
                    .layout = FL_LAYOUT_CHANNELS_FIRST};
    fl_column levels, *input = &levels, *output = &scaling->table;
    FL_TRY(fl_column_init(&levels, &type, 1, true, NULL, error));
    for (int64_t i = 0; i < levels.row_bytes; i++)
        levels.storage->data[i] = (uint8_t)i;
    type.dtype = scaling->result.dtype;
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

fl_status fl_deferred_scaling_prepare(fl_deferred_scaling *scaling, fl_error *error) {
    bool by_channel = scaling->node->traits.level_table == FL_LEVEL_TABLE_PER_CHANNEL;
    scaling->axis = by_channel ? channel_axis(&scaling->result) : 0;
    int64_t channels = by_channel ? scaling->result.shape[scaling->axis] : 1;
    return (scaling->scaler == FL_SCALED_ON_DEVICE ? tabulate : spell_out)(scaling, channels,
                                                                           error);
}
