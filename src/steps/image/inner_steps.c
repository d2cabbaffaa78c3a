#include "steps/image/inner_steps.h"

#include <stdlib.h>

#include "base/json.h"

static fl_status create_step(const json_t *entry, fl_step **out, fl_error *error) {
    const char *name = json_string_value(json_array_get(entry, 0));
    if (!name || !json_is_object(json_array_get(entry, 1)))
        return FL_REFUSE(error, "each of transforms must be a name and arguments");
    char *arguments = fl_json_write(json_array_get(entry, 1), 0);
    fl_status status =
        arguments ? fl_step_create(name, arguments, out, error) : FL_OUT_OF_MEMORY(error);
    free(arguments);
    return status;
}

fl_status fl_inner_steps_init(fl_inner_steps *out, const json_t *list, fl_step *outer,
                              fl_error *error) {
    if (!json_is_array(list))
        return FL_REFUSE(error, "transforms must be a list of steps");
    out->items = (fl_step **)calloc(json_array_size(list) + 1, sizeof(fl_step *));
    if (!out->items)
        return FL_OUT_OF_MEMORY(error);
    for (; out->count < json_array_size(list); out->count++) {
        fl_step **step = &out->items[out->count];
        FL_TRY(create_step(json_array_get(list, out->count), step, error));
        outer->traits.needs_boxes |= (*step)->traits.needs_boxes;
        outer->traits.drops_boxes |= (*step)->traits.drops_boxes;
        outer->traits.moves_pixels |= (*step)->traits.moves_pixels;
        outer->traits.flips |= (*step)->traits.flips;
        outer->traits.chooses_shapes |= (*step)->traits.chooses_shapes;
    }
    return FL_OK;
}

void fl_inner_steps_free(fl_inner_steps *steps) {
    for (size_t i = 0; i < steps->count; i++)
        fl_step_release(steps->items[i]);
    free((void *)steps->items);
}

fl_status fl_inner_steps_bind(const fl_inner_steps *steps, fl_type *type, fl_error *error) {
    fl_type before = *type;
    for (size_t i = 0; i < steps->count; i++) {
        const fl_step *step = steps->items[i];
        const fl_step_class *class = step->class;
        FL_TRY(class->bind_type(step, type, error));
        if (!fl_step_class_is_in(class, FL_IMAGE_FAMILY) || type->dtype != before.dtype ||
            type->layout != before.layout ||
            type->pixels.is_normalised != before.pixels.is_normalised)
            return FL_REFUSE(error, "%s would make some rows unlike the rest; put it outside",
                             class->name);
    }
    if (fl_channels_of(type) != fl_channels_of(&before))
        return FL_REFUSE(error, "some rows would have other channels than the rest");
    return FL_OK;
}

void fl_type_allow_alternative(fl_type *type, const fl_type *alternative) {
    for (int axis = 0; axis < type->ndim; axis++)
        if (type->shape[axis] != alternative->shape[axis])
            type->shape[axis] = FL_UNEVEN;
}

fl_status fl_inner_steps_fold(const fl_inner_steps *steps, fl_canvas *canvas, fl_random *random,
                              fl_error *error) {
    for (size_t i = 0; i < steps->count; i++) {
        const fl_step *step = steps->items[i];
        fl_random own = {fl_random_bits(random)};
        FL_TRY(fl_image_class_of(step)->fold(step, canvas, &own, error));
    }
    return FL_OK;
}
