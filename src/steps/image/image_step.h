/* The family of image steps. An image step does not touch pixels itself: its `fold` function notes
 * its work on a canvas. Image steps that follow one another form a chain, which is decoded and
 * rendered in one pass. Each of them therefore works on clips and views too, and annotations
 * follow it. */
#pragma once

#include "base/numbers.h"
#include "steps/image/image_arguments.h"
#include "steps/step.h"

#define FL_IMAGE_FAMILY "image"

typedef struct fl_image_step_class {
    fl_step_class base;
    /* Draws the step's random numbers, and notes its work on the canvas. */
    fl_status (*fold)(const fl_step *step, fl_canvas *canvas, fl_random *random, fl_error *error);
    bool changes_only_boxes; /* True if the step leaves the image as it is. */
} fl_image_step_class;

/* Begins the class of an ordinary image step, which then needs only `bind_type` and `fold`. */
#define FL_IMAGE_STEP(step_name, own_struct)                                                       \
    FL_IMAGE_FAMILY_MEMBER(step_name, own_struct), .base.bind = fl_bind_image_step,                \
                                                   .base.run = fl_run_image_steps
/* The same, for a step that annotations must follow. */
#define FL_GEOMETRY_STEP(step_name, own_struct)                                                    \
    FL_IMAGE_STEP(step_name, own_struct), .base.traits.moves_pixels = true
/* Begins the class of an image step that has a `bind` and a `run` of its own. */
#define FL_IMAGE_FAMILY_MEMBER(step_name, own_struct)                                              \
    .base.name = (step_name), .base.size = sizeof(own_struct), .base.family = FL_IMAGE_FAMILY

/* Returns NULL if the step is not an image step. */
static inline const fl_image_step_class *fl_image_class_of(const fl_step *step) {
    return fl_step_class_is_in(step->class, FL_IMAGE_FAMILY)
               ? (const fl_image_step_class *)step->class
               : NULL;
}

/* Binds one column, and declares that the step can both run a chain and join one. */
fl_status fl_bind_image_step(const fl_step *step, const fl_bind_context *context,
                             fl_schema *results, fl_step_traits *traits, fl_error *error);
/* Opens each row's image, and paints it with the work's chain of steps. */
FL_CHECKED fl_status fl_run_image_steps(const fl_step *step, fl_step_work *work, fl_error *error);

/* ---- Types */

/* The type of a column of images or clips, with its dimensions named. */
typedef struct fl_image_type {
    fl_dtype dtype;
    int64_t channels, height, width;
    bool channels_last;
    int64_t frames; /* The length of a clip, or 0 for a single image. */
    fl_pixel_facts pixels;
} fl_image_type;

/* Describes a column as an image step sees it. Encoded images count as RGB. Pixels must be uint8,
 * uint16 or float32, and not yet normalised. `channels_last` is the layout that results will have.
 */
FL_CHECKED fl_status fl_image_type_of(const fl_type *type, fl_image_type *out, fl_error *error);
/* Names the dimensions of one value, which has this shape, in a column of numbers. `channels_last`
 * is the layout in which the value is stored. */
fl_image_type fl_name_dimensions(const fl_type *type, const int64_t *shape);
fl_type fl_type_of_image(const fl_image_type *image);
/* Returns the channels of arrays that have two or more dimensions. It may be FL_UNEVEN. */
int64_t fl_channels_of(const fl_type *type);
/* Returns true if such arrays are 8-bit grey or RGB, and so can take the faster pass over levels.
 */
bool fl_holds_colours(const fl_type *type);

/* ---- Binding a step that only moves pixels, and so takes wide pixels too */

/* The `bind_type` of a step that keeps the image's size. */
FL_CHECKED fl_status fl_bind_any_pixels(const fl_step *step, fl_type *type, fl_error *error);
/* For the `bind_type` of a step whose result has this size. A side that varies is FL_UNEVEN. */
FL_CHECKED fl_status fl_bind_size(fl_type *type, int64_t width, int64_t height, fl_error *error);
/* For the `bind_type` of a step that keeps the size, and whose argument `name` has `count` values.
 * There must be at most one value, or one for each channel. */
FL_CHECKED fl_status fl_bind_channel_count(const char *name, int count, fl_type *type,
                                           fl_error *error);
/* The same, for values that become pixels, and that the pixels' dtype must therefore hold. */
FL_CHECKED fl_status fl_bind_fill(const char *name, fl_channel_values fill, fl_type *type,
                                  fl_error *error);

/* ---- Binding a step that changes colours or warps, and so refuses wide pixels */

/* These are otherwise like fl_bind_any_pixels and fl_bind_channel_count. */
FL_CHECKED fl_status fl_bind_same_size(const fl_step *step, fl_type *type, fl_error *error);
FL_CHECKED fl_status fl_bind_values(const char *name, int count, fl_type *type, fl_error *error);
