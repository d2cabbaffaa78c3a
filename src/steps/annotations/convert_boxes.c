#include "steps/annotations/convert_boxes.h"

#include "steps/image/image_step.h"

extern const fl_image_step_class fl_convert_boxes_class;

typedef struct convert_boxes {
    fl_step base;
    fl_box_format format;
} convert_boxes;

const fl_box_format *fl_box_conversion_of(const fl_step *step) {
    return step->class == &fl_convert_boxes_class.base ? &((const convert_boxes *)step)->format
                                                       : NULL;
}

static fl_status configure(fl_step *step, fl_arguments *arguments, fl_error *error) {
    int format = -1;
    bool normalises = false;
    FL_TRY(fl_argument_choice(arguments, "format",
                              (fl_names){fl_box_format_names, FL_XYXY_NORMALISED}, &format, error));
    FL_TRY(fl_argument_flag(arguments, "normalize", &normalises, error));
    ((convert_boxes *)step)->format = (fl_box_format)(format + normalises * FL_XYXY_NORMALISED);
    return FL_OK;
}

/* A transform never binds this step, so only a step that holds others, such as RandomApply, calls
 * this. */
static fl_status bind_type(const fl_step *step, fl_type *type, fl_error *error) {
    return FL_REFUSE(error, "%s would make some rows unlike the rest; put it outside",
                     step->class->name);
}

static fl_status fold(const fl_step *step, fl_canvas *canvas, fl_random *random, fl_error *error) {
    return FL_OK;
}

const fl_image_step_class fl_convert_boxes_class = {
    FL_IMAGE_STEP("ConvertBoundingBoxFormat", convert_boxes),
    .base.traits.needs_boxes = true,
    .base.configure = configure,
    .base.bind_type = bind_type,
    .fold = fold,
    .changes_only_boxes = true,
};
