#include <stdlib.h>

#include "base/json.h"
#include "steps/image/image_step.h"

typedef struct random_apply {
    fl_step base;
    double probability;
    size_t count;
    fl_step **steps;
} random_apply;

static fl_status create_inner(const json_t *entry, fl_step **out, fl_error *error) {
    const char *name = json_string_value(json_array_get(entry, 0));
    if (!name || !json_is_object(json_array_get(entry, 1)))
        return FL_REFUSE(error, "each of transforms must be a name and arguments");
    char *arguments = fl_json_write(json_array_get(entry, 1), 0);
    fl_status status =
        arguments ? fl_step_create(name, arguments, out, error) : FL_OUT_OF_MEMORY(error);
    free(arguments);
    return status;
}

static fl_status create_all(random_apply *self, const json_t *list, fl_error *error) {
    if (json_array_size(list) == 0)
        return FL_REFUSE(error, "transforms must be a list of steps");
    self->steps = (fl_step **)calloc(json_array_size(list), sizeof(fl_step *));
    if (!self->steps)
        return FL_OUT_OF_MEMORY(error);
    for (; self->count < json_array_size(list); self->count++)
        FL_TRY(create_inner(json_array_get(list, self->count), &self->steps[self->count], error));
    return FL_OK;
}

static fl_status configure(fl_step *step, fl_arguments *arguments, fl_error *error) {
    random_apply *self = (random_apply *)step;
    self->probability = 0.5;
    FL_TRY(fl_argument_probability(arguments, &self->probability, error));
    json_t *list = json_incref(json_object_get(arguments->remaining, "transforms"));
    json_object_del(arguments->remaining, "transforms");
    fl_status status = create_all(self, list, error);
    json_decref(list);
    return status;
}

static void destroy(fl_step *step) {
    random_apply *self = (random_apply *)step;
    for (size_t i = 0; i < self->count; i++)
        fl_step_release(self->steps[i]);
    free((void *)self->steps);
}

static fl_status bind_type(const fl_step *step, fl_type *type, fl_error *error) {
    const random_apply *self = (const random_apply *)step;
    FL_TRY(fl_bind_same_size(step, type, error));
    fl_type applied = *type;
    for (size_t i = 0; i < self->count; i++) {
        const fl_step_class *class = self->steps[i]->class;
        FL_TRY(class->bind_type(self->steps[i], &applied, error));
        if (!fl_image_class_of(self->steps[i]) || applied.dtype != type->dtype ||
            applied.layout != type->layout)
            return FL_REFUSE(error, "%s would make some rows unlike the rest; put it outside",
                             class->name);
    }
    for (int i = 0; i < type->ndim; i++)
        type->shape[i] = applied.shape[i] == type->shape[i] ? type->shape[i] : FL_UNEVEN;
    return FL_OK;
}

static fl_status fold(const fl_step *step, fl_canvas *canvas, fl_random *random, fl_error *error) {
    const random_apply *self = (const random_apply *)step;
    size_t count = fl_happens(random, self->probability) ? self->count : 0;
    for (size_t i = 0; i < count; i++)
        FL_TRY(fl_image_class_of(self->steps[i])
                   ->fold(self->steps[i], canvas, &(fl_random){fl_random_bits(random)}, error));
    return FL_OK;
}

const fl_image_step_class fl_random_apply_class = {
    FL_IMAGE_STEP("RandomApply", random_apply),
    .base.traits.is_random = true,
    .base.configure = configure,
    .base.bind_type = bind_type,
    .base.destroy = destroy,
    .fold = fold,
};
