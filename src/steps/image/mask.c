#include "steps/image/mask.h"

#include "image/canvas/warp.h"
#include "steps/image/jpeg_indexes.h"
#include "steps/image/painter.h"

extern const fl_step_class fl_mask_start_class;
extern const fl_image_step_class fl_mask_follower_class;

enum { MASK_INPUT, IMAGE_INPUT };

static fl_status bind_start(const fl_step *step, const fl_bind_context *context, fl_schema *results,
                            fl_step_traits *traits, fl_error *error) {
    const fl_schema *inputs = context->inputs;
    if (fl_schema_count(inputs) != 2)
        return FL_DAMAGED_DATASET(error);
    const fl_type *given = fl_schema_type(inputs, MASK_INPUT);
    fl_image_type mask, image;
    fl_status status = fl_image_type_of(given, &mask, error);
    if (status != FL_OK) {
        fl_error_prefix(error, "the mask \"%s\"", fl_schema_name(inputs, MASK_INPUT));
        return status;
    }
    FL_TRY(fl_image_type_of(fl_schema_type(inputs, IMAGE_INPUT), &image, error));
    traits->loader_state = given->dtype == FL_BYTES ? &fl_jpeg_index_state : NULL;
    mask.channels = given->dtype == FL_BYTES ? 1 : mask.channels;
    fl_type type = fl_type_of_image(&mask);
    return fl_schema_add(results, fl_schema_name(inputs, MASK_INPUT), &type, error);
}

/* The image's width or height once it has been turned upright. */
static int64_t side_of(const fl_image *image, fl_direction direction) {
    return (direction == FL_DOWN) != (image->orientation >= 5) ? image->height : image->width;
}

static fl_status start_row(fl_painter *painter, fl_error *error) {
    fl_column *const *inputs = painter->work->inputs;
    fl_image mask, image;
    FL_TRY(fl_open_frames(inputs[IMAGE_INPUT], painter->slot, &image, &painter->frames, error));
    FL_TRY(fl_open_frames(inputs[MASK_INPUT], painter->slot, &mask, &painter->frames, error));
    if (side_of(&mask, FL_ACROSS) != side_of(&image, FL_ACROSS) ||
        side_of(&mask, FL_DOWN) != side_of(&image, FL_DOWN))
        return FL_FAIL(error, FL_ERROR_DATA, "the mask is %lldx%lld, but the image is %lldx%lld",
                       (long long)side_of(&mask, FL_ACROSS), (long long)side_of(&mask, FL_DOWN),
                       (long long)side_of(&image, FL_ACROSS), (long long)side_of(&image, FL_DOWN));
    if (inputs[MASK_INPUT]->type.dtype == FL_BYTES)
        FL_TRY(fl_image_take_as_labels(&mask, error));
    return fl_paint_frames(painter, mask, error);
}

static fl_status run_start(const fl_step *step, fl_step_work *work, fl_error *error) {
    return fl_paint_rows(work, start_row, error);
}

static void save_start(const fl_step *step, bool portable, fl_vector *out) {}

static fl_status load_start(fl_reader *in, fl_step **out, fl_error *error) {
    return fl_mask_start_create(out, error);
}

fl_status fl_mask_start_create(fl_step **out, fl_error *error) {
    fl_step *step = fl_step_allocate(&fl_mask_start_class);
    return step ? fl_step_publish(step, FL_OK, out) : FL_OUT_OF_MEMORY(error);
}

const fl_step_class fl_mask_start_class = {
    .name = "mask",
    .size = sizeof(fl_step),
    .traits = {.is_heavy = true, .runs_chain_of = FL_IMAGE_FAMILY},
    .run = run_start,
    .bind = bind_start,
    .save = save_start,
    .load = load_start,
};

typedef struct follower {
    fl_step base;
    fl_step *leader;
    int64_t channels; /* The number of channels that the image has. */
    uint8_t fill;
} follower;

/* The leader's arguments, such as `fill`, suit the image's channels. So the leader is asked for the
 * size of its result as if the mask had those channels. */
static fl_status bind_follower(const fl_step *step, const fl_bind_context *context,
                               fl_schema *results, fl_step_traits *traits, fl_error *error) {
    const fl_schema *inputs = context->inputs;
    const follower *self = (const follower *)step;
    if (fl_schema_count(inputs) != 1 || !fl_image_class_of(self->leader))
        return FL_DAMAGED_DATASET(error);
    fl_image_type mask;
    FL_TRY(fl_image_type_of(fl_schema_type(inputs, 0), &mask, error));
    fl_image_type like = {
        .dtype = FL_UINT8, .channels = self->channels, .height = mask.height, .width = mask.width};
    fl_type type = fl_type_of_image(&like);
    FL_TRY(self->leader->class->bind_type(self->leader, &type, error));
    FL_TRY(fl_image_type_of(&type, &like, error));
    mask.width = like.width;
    mask.height = like.height;
    type = fl_type_of_image(&mask);
    return fl_schema_add(results, fl_schema_name(inputs, 0), &type, error);
}

static fl_status replay(fl_canvas *canvas, const fl_move *move, uint8_t fill, fl_error *error) {
    const int64_t *before = move->before, *after = move->after, *shift = move->shift;
    fl_warp_style style = {.filter = FL_FILTER_NEAREST};
    fl_padding padding = {.left = shift[0],
                          .top = shift[1],
                          .right = after[0] - before[0] - shift[0],
                          .bottom = after[1] - before[1] - shift[1],
                          .mode = move->pad_mode};
    memset(style.fill, fill, sizeof style.fill);
    memset(padding.fill, fill, sizeof padding.fill);
    switch (move->kind) {
    case FL_MOVE_CROP:
        fl_canvas_crop(canvas, (fl_region){-shift[0], -shift[1], after[0], after[1]});
        break;
    case FL_MOVE_FLIP: fl_canvas_flip(canvas, move->flip); break;
    case FL_MOVE_RESIZE:
        return fl_canvas_resize(canvas, after[0], after[1], FL_FILTER_NEAREST, error);
    case FL_MOVE_PAD: return fl_canvas_pad(canvas, &padding, error);
    case FL_MOVE_WARP: return fl_canvas_replay_warp(canvas, move, &style, error);
    }
    return FL_OK;
}

static fl_status follow(const fl_step *step, fl_canvas *canvas, fl_random *random,
                        fl_error *error) {
    const follower *self = (const follower *)step;
    fl_vector moves = {0};
    fl_canvas measured = *canvas;
    measured.held = NULL;
    measured.only_measures = true;
    measured.moves = &moves;
    fl_status status =
        fl_image_class_of(self->leader)->fold(self->leader, &measured, random, error);
    if (status == FL_OK)
        status = fl_vector_check(&moves, error);
    for (size_t i = 0; status == FL_OK && i < FL_VECTOR_COUNT(&moves, fl_move); i++)
        status = replay(canvas, (const fl_move *)moves.data + i, self->fill, error);
    fl_vector_free(&moves);
    return status;
}

fl_status fl_mask_follower_create(fl_step *leader, int64_t channels, uint8_t fill, fl_step **out,
                                  fl_error *error) {
    follower *self = fl_step_allocate(&fl_mask_follower_class.base);
    if (!self)
        return FL_OUT_OF_MEMORY(error);
    self->leader = fl_step_retain(leader);
    self->channels = channels;
    self->fill = fill;
    *out = &self->base;
    return FL_OK;
}

static void save_follower(const fl_step *step, bool portable, fl_vector *out) {
    const follower *self = (const follower *)step;
    fl_write_small(out, self->channels);
    fl_write_small(out, self->fill);
    fl_write_text(out, self->leader->class->name);
    fl_write_text(out, self->leader->arguments);
}

static fl_status load_follower(fl_reader *in, fl_step **out, fl_error *error) {
    int64_t channels = fl_read_small(in, FL_PIXEL_BYTES), fill = fl_read_small(in, UINT8_MAX);
    const char *name = fl_read_text(in);
    fl_step *leader;
    FL_TRY(fl_step_create(name, fl_read_text(in), &leader, error));
    fl_status status = fl_mask_follower_create(leader, channels, (uint8_t)fill, out, error);
    fl_step_release(leader);
    return status;
}

static void destroy_follower(fl_step *step) { fl_step_release(((follower *)step)->leader); }

const fl_image_step_class fl_mask_follower_class = {
    FL_IMAGE_FAMILY_MEMBER("follower", follower),
    .base.traits = {.is_heavy = true, .runs_chain_of = FL_IMAGE_FAMILY, .joins_chain = true},
    .base.bind = bind_follower,
    .base.run = fl_run_image_steps,
    .base.save = save_follower,
    .base.load = load_follower,
    .base.destroy = destroy_follower,
    .fold = follow,
};
