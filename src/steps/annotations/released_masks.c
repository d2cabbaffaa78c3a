/* The steps that release 0.1.0 saved for transform(mask=). Only its saved datasets make them.
 *
 * The step "mask" decodes the labels, and checks their size against the image's. Each of the
 * image's steps is then followed by a "follower", which repeats that step on the mask. A follower
 * is not random itself, so it gets the salt of the step before it. */
#include "steps/annotations/follower.h"
#include "steps/image/painter.h"

extern const fl_step_class fl_released_mask_class, fl_released_follower_class;

typedef struct released_step {
    fl_step base;
    fl_step *leader;  /* The step to repeat. It is NULL in the step "mask". */
    int64_t channels; /* The number of channels that the leader's image has. */
    int64_t fill;
} released_step;

static fl_follower follower_for(const released_step *self, int64_t width, int64_t height) {
    return (fl_follower){.size = {width, height},
                         .objects = FL_NO_OBJECTS,
                         .mask_dtype = FL_OWN_DTYPE,
                         .mask_fill = (double)self->fill};
}

/* The mask is the first input. The last input has the size that the mask must have: it is the image
 * in the step "mask", and the mask itself in a follower. */
static fl_status bind(const fl_step *step, const fl_bind_context *context, fl_schema *results,
                      fl_step_traits *traits, fl_error *error) {
    const released_step *self = (const released_step *)step;
    int inputs = fl_schema_count(context->inputs);
    if (inputs != (self->leader ? 1 : 2) || (self->leader && !fl_image_class_of(self->leader)))
        return FL_DAMAGED_DATASET(error);
    fl_image_type image;
    FL_TRY(fl_image_type_of(fl_schema_type(context->inputs, inputs - 1), &image, error));
    FL_TRY(fl_image_type_of(fl_schema_type(context->inputs, 0), &image, error));
    if (self->leader) {
        /* The leader's arguments, such as `fill`, suit the image's channels. */
        image.channels = self->channels;
        fl_type led = fl_type_of_image(&image);
        FL_TRY(self->leader->class->bind_type(self->leader, &led, error));
        image = fl_name_dimensions(&led, led.shape);
    }
    fl_follower follower = follower_for(self, image.width, image.height);
    fl_type type = *fl_schema_type(context->inputs, 0);
    FL_TRY(fl_mask_follower.bind(&follower, &type, error));
    return fl_schema_add(results, fl_schema_name(context->inputs, 0), &type, error);
}

static fl_status follow(const released_step *self, const fl_step_work *work, int64_t slot,
                        fl_canvas *canvas, fl_error *error) {
    fl_random random = {fl_step_key(work, 0, slot)};
    if (self->leader)
        FL_TRY(fl_image_class_of(self->leader)->fold(self->leader, canvas, &random, error));
    FL_TRY(fl_vector_check(canvas->moves, error));
    fl_followed_row row = {
        .measurement = {.geometry = fl_canvas_geometry(canvas), .objects = FL_NO_OBJECTS},
        .in = work->inputs[0],
        .out = work->outputs[0],
        .slot = slot,
        .budget = work->budget};
    const int64_t *size = row.measurement.geometry.after;
    FL_TRY(fl_image_check_size("would be", size[FL_ACROSS], size[FL_DOWN], error));
    fl_follower follower = follower_for(self, size[FL_ACROSS], size[FL_DOWN]);
    return fl_mask_follower.replay(&follower, &row, error);
}

static fl_status run(const fl_step *step, fl_step_work *work, fl_error *error) {
    for (; work->done < work->count; work->done++) {
        int64_t slot = work->slots[work->done];
        fl_image image;
        FL_TRY(fl_open_frames(work->inputs[work->input_count - 1], slot, &image, &(int64_t){0},
                              error));
        fl_vector moves = {0};
        fl_canvas canvas;
        fl_canvas_init(&canvas, &image, work->budget);
        canvas.only_measures = true;
        canvas.moves = &moves;
        fl_status status = follow((const released_step *)step, work, slot, &canvas, error);
        fl_canvas_free(&canvas);
        fl_vector_free(&moves);
        FL_TRY(status);
    }
    return FL_OK;
}

static void save(const fl_step *step, bool portable, fl_vector *out) {
    const released_step *self = (const released_step *)step;
    if (!self->leader)
        return;
    fl_write_small(out, self->channels);
    fl_write_small(out, self->fill);
    fl_step_save(self->leader, portable, out);
}

static fl_status load_mask(fl_reader *in, fl_step **out, fl_error *error) {
    *out = fl_step_allocate(&fl_released_mask_class);
    return *out ? FL_OK : FL_OUT_OF_MEMORY(error);
}

static fl_status load_follower(fl_reader *in, fl_step **out, fl_error *error) {
    released_step *self = fl_step_allocate(&fl_released_follower_class);
    if (!self)
        return FL_OUT_OF_MEMORY(error);
    self->channels = fl_read_small(in, FL_PIXEL_BYTES);
    self->fill = fl_read_small(in, UINT8_MAX);
    const char *name = fl_read_text(in);
    return fl_step_publish(&self->base,
                           fl_step_create(name, fl_read_text(in), &self->leader, error), out);
}

static void destroy(fl_step *step) { fl_step_release(((released_step *)step)->leader); }

#define RELEASED_CLASS(class_name, load_it)                                                        \
    {.name = (class_name),                                                                         \
     .size = sizeof(released_step),                                                                \
     .traits = {.is_heavy = true},                                                                 \
     .bind = bind,                                                                                 \
     .run = run,                                                                                   \
     .save = save,                                                                                 \
     .load = (load_it),                                                                            \
     .destroy = destroy}

const fl_step_class fl_released_mask_class = RELEASED_CLASS("mask", load_mask);
const fl_step_class fl_released_follower_class = RELEASED_CLASS("follower", load_follower);
