#include "steps/annotations/measure.h"

#include "steps/image/painter.h"

extern const fl_step_class fl_measure_class;

enum { IMAGE_INPUT, BOXES_INPUT };

typedef struct measure {
    fl_step base;
    fl_vector steps; /* Of pointers to fl_step. */
    fl_box_format format;
} measure;

static size_t step_count(const measure *self) { return FL_VECTOR_COUNT(&self->steps, fl_step *); }

static fl_step *step_at(const measure *self, size_t index) {
    return ((fl_step **)self->steps.data)[index];
}

/* ---- A stored measurement is the struct, followed by its moves and then its boxes. */

static fl_status store(const fl_measurement *measurement, fl_column *column, int64_t slot,
                       fl_error *error) {
    size_t moves = measurement->geometry.move_count * sizeof(fl_move);
    size_t boxes = (size_t)measurement->box_count * sizeof(fl_box);
    uint8_t *out;
    FL_TRY(fl_column_reserve_bytes(column, slot, (int64_t)(sizeof *measurement + moves + boxes),
                                   (void **)&out, error));
    memcpy(out, measurement, sizeof *measurement);
    if (moves > 0)
        memcpy(out + sizeof *measurement, measurement->geometry.moves, moves);
    if (boxes > 0)
        memcpy(out + sizeof *measurement + moves, measurement->boxes, boxes);
    return FL_OK;
}

fl_measurement fl_measurement_at(const fl_column *column, int64_t slot) {
    const fl_measurement *stored = fl_column_get(column, slot).data;
    fl_measurement view = *stored;
    view.geometry.moves = (const fl_move *)(stored + 1);
    view.boxes = (const fl_box *)(view.geometry.moves + view.geometry.move_count);
    return view;
}

/* ---- Running */

/* A step's salt is the number of random steps up to and including it. */
static fl_status fold_steps(const measure *self, const fl_step_work *work, int64_t slot,
                            fl_canvas *canvas, fl_error *error) {
    uint64_t salt = work->chain[0].salt;
    for (size_t i = 0; i < step_count(self); i++) {
        const fl_step *step = step_at(self, i);
        salt += step->traits.is_random;
        fl_random random = {fl_hash(work->keys[slot], salt)};
        FL_TRY(fl_image_class_of(step)->fold(step, canvas, &random, error));
    }
    return fl_image_check_size("would be", fl_canvas_length(canvas, FL_ACROSS),
                               fl_canvas_length(canvas, FL_DOWN), error);
}

static fl_status measure_canvas(const measure *self, const fl_step_work *work, int64_t slot,
                                fl_canvas *canvas, fl_error *error) {
    FL_TRY(fold_steps(self, work, slot, canvas, error));
    fl_vector *boxes;
    FL_TRY(fl_canvas_boxes(canvas, &boxes, error));
    fl_measurement measurement = {.geometry = fl_canvas_geometry(canvas),
                                  .boxes = boxes->data,
                                  .box_count = (int64_t)FL_VECTOR_COUNT(boxes, fl_box),
                                  .objects = FL_NO_OBJECTS};
    const fl_array *given = &canvas->boxes->given;
    if (work->input_count > BOXES_INPUT &&
        fl_objects_in_type(&work->inputs[BOXES_INPUT]->type) != FL_NO_OBJECTS)
        measurement.objects = (int64_t)given->size / (4 * fl_dtype_size(given->dtype));
    return store(&measurement, work->outputs[0], slot, error);
}

static fl_status measure_row(const measure *self, const fl_step_work *work, int64_t slot,
                             fl_error *error) {
    fl_image image;
    FL_TRY(fl_open_frames(work->inputs[IMAGE_INPUT], slot, &image, &(int64_t){0}, error));
    fl_boxes boxes = {0};
    if (work->input_count > BOXES_INPUT)
        FL_TRY(fl_boxes_of_row(work->inputs[BOXES_INPUT], slot, self->format, &boxes, error));
    fl_canvas canvas;
    fl_canvas_init(&canvas, &image, work->budget);
    canvas.only_measures = true;
    fl_canvas_attach_boxes(&canvas, &boxes);
    fl_status status = measure_canvas(self, work, slot, &canvas, error);
    fl_canvas_free(&canvas);
    fl_boxes_free(&boxes);
    return status;
}

static fl_status run(const fl_step *step, fl_step_work *work, fl_error *error) {
    for (; work->done < work->count; work->done++)
        FL_TRY(measure_row((const measure *)step, work, work->slots[work->done], error));
    return FL_OK;
}

/* ---- Building */

/* Pixels of any dtype can be measured. The image steps refuse those that they cannot take. */
static fl_status check_image_type(const fl_type *type, const char *name, fl_error *error) {
    if (fl_dtype_is_number(type->dtype) && type->ndim >= 2 && type->ndim <= 4)
        return FL_OK;
    fl_status status = fl_image_type_of(type, &(fl_image_type){0}, error);
    if (status != FL_OK)
        fl_error_prefix(error, "transform on column \"%s\"", name);
    return status;
}

static fl_status bind(const fl_step *step, const fl_bind_context *context, fl_schema *results,
                      fl_step_traits *traits, fl_error *error) {
    const fl_schema *inputs = context->inputs;
    if (fl_schema_count(inputs) < 1 || fl_schema_count(inputs) > 2)
        return FL_DAMAGED_DATASET(error);
    FL_TRY(check_image_type(fl_schema_type(inputs, IMAGE_INPUT),
                            fl_schema_name(inputs, IMAGE_INPUT), error));
    if (fl_schema_count(inputs) > BOXES_INPUT)
        FL_TRY(fl_check_box_type(fl_schema_type(inputs, BOXES_INPUT),
                                 fl_schema_name(inputs, BOXES_INPUT), error));
    return fl_schema_add(results, context->into, &(fl_type){.dtype = FL_BYTES}, error);
}

static fl_status add_step(measure *self, fl_step *step, fl_error *error) {
    fl_vector_add(&self->steps, (const void *)&step, sizeof(fl_step *));
    FL_TRY(fl_vector_check(&self->steps, error));
    fl_step_retain(step);
    self->base.traits.is_random |= step->traits.is_random;
    self->base.traits.chooses_shapes |= step->traits.chooses_shapes;
    return FL_OK;
}

fl_status fl_measure_step_create(fl_step *const *steps, size_t count, fl_box_format format,
                                 fl_step **out, fl_error *error) {
    measure *self = fl_step_allocate(&fl_measure_class);
    if (!self)
        return FL_OUT_OF_MEMORY(error);
    self->format = format;
    fl_status status = FL_OK;
    for (size_t i = 0; i < count && status == FL_OK; i++)
        status = add_step(self, steps[i], error);
    return fl_step_publish(&self->base, status, out);
}

static void save(const fl_step *step, bool portable, fl_vector *out) {
    const measure *self = (const measure *)step;
    fl_write_small(out, self->format);
    fl_write_number(out, (int64_t)step_count(self));
    for (size_t i = 0; i < step_count(self); i++)
        fl_step_save(step_at(self, i), portable, out);
}

static fl_status load_step(measure *self, fl_reader *in, fl_error *error) {
    fl_step *step;
    FL_TRY(fl_step_load(in, &step, error));
    fl_status status =
        fl_image_class_of(step) ? add_step(self, step, error) : FL_DAMAGED_DATASET(error);
    fl_step_release(step);
    return status;
}

static fl_status load(fl_reader *in, fl_step **out, fl_error *error) {
    fl_box_format format = (fl_box_format)fl_read_small(in, FL_BOX_FORMATS - 1);
    fl_step *step;
    FL_TRY(fl_measure_step_create(NULL, 0, format, &step, error));
    fl_status status = FL_OK;
    for (int64_t left = fl_read_count(in); left > 0 && status == FL_OK; left--)
        status = load_step((measure *)step, in, error);
    return fl_step_publish(step, status, out);
}

static void destroy(fl_step *step) {
    measure *self = (measure *)step;
    for (size_t i = 0; i < step_count(self); i++)
        fl_step_release(step_at(self, i));
    fl_vector_free(&self->steps);
}

const fl_step_class fl_measure_class = {
    .name = "measure",
    .size = sizeof(measure),
    .traits = {.borrows_salts = true, .takes_nulls = true},
    .bind = bind,
    .run = run,
    .save = save,
    .load = load,
    .destroy = destroy,
};
