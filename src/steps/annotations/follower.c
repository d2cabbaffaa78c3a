#include "steps/annotations/follower.h"

#include <stdlib.h>

extern const fl_step_class fl_follower_step_class;

static const fl_follower_class *const classes[FL_FOLLOWER_KINDS] = {
    [FL_FOLLOW_MASK] = &fl_mask_follower,          [FL_FOLLOW_BOXES] = &fl_box_follower,
    [FL_FOLLOW_KEYPOINTS] = &fl_keypoint_follower, [FL_FOLLOW_LABELS] = &fl_label_follower,
    [FL_REPORT_ORIGINAL_SIZE] = &fl_size_reporter, [FL_REPORT_SCALE] = &fl_place_reporter,
    [FL_REPORT_OFFSET] = &fl_place_reporter,       [FL_REPORT_MATRIX] = &fl_place_reporter,
};

typedef struct follower_step {
    fl_step base;
    fl_follower follower; /* The step owns its name and its pairs. */
} follower_step;

const fl_follower *fl_follower_of(const fl_step *step) {
    return step->class == &fl_follower_step_class ? &((const follower_step *)step)->follower : NULL;
}

static bool only_reports(const fl_follower *self) { return self->kind >= FL_REPORT_ORIGINAL_SIZE; }

static fl_status name_column(const fl_follower *self, fl_status status, fl_error *error) {
    if (status != FL_OK)
        fl_error_prefix(error, "column \"%s\"", self->name);
    return status;
}

static fl_status bind(const fl_step *step, const fl_bind_context *context, fl_schema *results,
                      fl_step_traits *traits, fl_error *error) {
    const fl_follower *self = fl_follower_of(step);
    int inputs = fl_schema_count(context->inputs);
    if (inputs != 2 - only_reports(self) ||
        fl_schema_type(context->inputs, inputs - 1)->dtype != FL_BYTES)
        return FL_DAMAGED_DATASET(error);
    fl_type type = only_reports(self) ? (fl_type){0} : *fl_schema_type(context->inputs, 0);
    FL_TRY(name_column(self, classes[self->kind]->bind(self, &type, error), error));
    traits->is_heavy = traits->takes_compact_form = self->kind == FL_FOLLOW_MASK;
    traits->takes_nested = traits->keeps_time = self->kind == FL_FOLLOW_LABELS;
    traits->takes_nulls = self->kind == FL_FOLLOW_LABELS || self->kind == FL_FOLLOW_BOXES;
    return fl_schema_add(results, context->into, &type, error);
}

static fl_status run(const fl_step *step, fl_step_work *work, fl_error *error) {
    const fl_follower *self = fl_follower_of(step);
    for (; work->done < work->count; work->done++) {
        int64_t slot = work->slots[work->done];
        fl_followed_row row = {.measurement =
                                   fl_measurement_at(work->inputs[work->input_count - 1], slot),
                               .in = only_reports(self) ? NULL : work->inputs[0],
                               .out = work->outputs[0],
                               .slot = slot,
                               .budget = work->budget};
        FL_TRY(name_column(self, classes[self->kind]->replay(self, &row, error), error));
    }
    return FL_OK;
}

fl_status fl_check_entries(const fl_followed_row *row, int64_t entries, fl_error *error) {
    if (entries == row->measurement.objects)
        return FL_OK;
    return FL_FAIL(error, FL_ERROR_DATA, "it has %lld entries, but the row has %lld boxes",
                   (long long)entries, (long long)row->measurement.objects);
}

fl_array fl_entries_of(const fl_followed_row *row) {
    static const int64_t no_offsets[1] = {sizeof no_offsets};
    const fl_type *type = &row->in->type;
    fl_array value = fl_column_get(row->in, row->slot);
    if (value.data || row->measurement.objects != 0 || type->ndim == 0 ||
        type->shape[0] != FL_UNEVEN)
        return value;
    /* The data is a zeroed table of offsets, so the empty array is also a valid list of strings. */
    value = (fl_array){.dtype = type->dtype, .ndim = type->ndim, .data = (void *)no_offsets};
    for (int i = 1; i < type->ndim; i++)
        value.shape[i] = fl_max(type->shape[i], 0);
    return value;
}

bool fl_begins_with_frames(const fl_follower *self, const fl_type *type) {
    int64_t length = type->shape[0];
    if (self->frames == 0 || type->ndim < 3 || length != self->frames)
        return false;
    if (type->ndim > 3)
        return type->shape[1] != self->frames;
    return !self->drops_boxes || (length != FL_UNEVEN && length != self->objects);
}

fl_status fl_check_objects_are_first(const fl_follower *self, const fl_type *type,
                                     fl_error *error) {
    if (!self->drops_boxes || type->ndim < 4 || type->shape[1] == 1 ||
        !fl_begins_with_frames(self, type))
        return FL_OK;
    return FL_REFUSE(error,
                     "objects are dropped from the first dimension, but in %s that counts the "
                     "clip's frames; put the objects before the frames",
                     fl_type_label(type).text);
}

/* `pairs` may have any alignment. */
static fl_status create(const fl_follower *follower, const void *pairs, fl_step **out,
                        fl_error *error) {
    follower_step *self = fl_step_allocate(&fl_follower_step_class);
    if (!self)
        return FL_OUT_OF_MEMORY(error);
    size_t size = 2 * follower->pair_count * sizeof(int64_t);
    int64_t *copy = malloc(size + 1);
    if (copy && size > 0)
        memcpy(copy, pairs, size);
    self->follower = *follower;
    self->follower.pairs = copy;
    self->follower.name = strdup(follower->name);
    return fl_step_publish(&self->base,
                           copy && self->follower.name ? FL_OK : FL_OUT_OF_MEMORY(error), out);
}

fl_status fl_follower_step_create(const fl_follower *follower, fl_step **out, fl_error *error) {
    return create(follower, follower->pairs, out, error);
}

static void save(const fl_step *step, bool portable, fl_vector *out) {
    const fl_follower *self = fl_follower_of(step);
    int64_t fill;
    memcpy(&fill, &self->mask_fill, sizeof fill);
    const int64_t numbers[] = {self->kind,
                               self->size[0],
                               self->size[1],
                               self->frames,
                               self->objects,
                               self->drops_boxes,
                               self->box_format,
                               self->mask_dtype,
                               fill,
                               self->moves,
                               self->flips_without_pairs};
    for (size_t i = 0; i < FL_COUNT(numbers); i++)
        fl_write_number(out, numbers[i]);
    fl_write_text(out, self->name);
    fl_write_bytes(out, self->pairs, 2 * self->pair_count * sizeof(int64_t));
}

static fl_status load(fl_reader *in, fl_step **out, fl_error *error) {
    fl_follower self = {.kind = (fl_follower_kind)fl_read_bounded(in, 0, FL_FOLLOWER_KINDS - 1)};
    self.size[0] = fl_read_bounded(in, FL_UNEVEN, FL_HUGE_SIZE);
    self.size[1] = fl_read_bounded(in, FL_UNEVEN, FL_HUGE_SIZE);
    self.frames = fl_read_bounded(in, FL_UNEVEN, FL_HUGE_SIZE);
    self.objects = fl_read_bounded(in, FL_NO_OBJECTS, FL_HUGE_SIZE);
    self.drops_boxes = fl_read_bounded(in, 0, 1);
    self.box_format = (fl_box_format)fl_read_bounded(in, 0, FL_BOX_FORMATS - 1);
    self.mask_dtype = (int)fl_read_bounded(in, FL_OWN_DTYPE, FL_FLOAT64);
    memcpy(&self.mask_fill, &(int64_t){fl_read_number(in)}, sizeof self.mask_fill);
    self.moves = fl_read_bounded(in, 0, INT32_MAX);
    self.flips_without_pairs = fl_read_bounded(in, 0, 1);
    self.name = fl_read_text(in);
    size_t size;
    const void *pairs = fl_read_bytes(in, &size);
    FL_TRY(fl_reader_check(in, error));
    self.pair_count = size / (2 * sizeof(int64_t));
    return create(&self, pairs, out, error);
}

static void destroy(fl_step *step) {
    free((void *)fl_follower_of(step)->name);
    free((void *)fl_follower_of(step)->pairs);
}

const fl_step_class fl_follower_step_class = {
    .name = "replay",
    .size = sizeof(follower_step),
    .bind = bind,
    .run = run,
    .save = save,
    .load = load,
    .destroy = destroy,
};
